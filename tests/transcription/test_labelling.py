"""Speakers on other tools' transcripts."""

import json
import shutil

import pytest
from support.commands import kowairo
from support.examples import TALK, VOICES

from kowairo import add_speakers
from kowairo.diarization.turns import Turn

TURNS = [Turn("", 0, 4, "ada"), Turn("", 4, 9, "ben")]
CUE = "1\n00:00:00,500 --> 00:00:09,000\n{}Is it?\nIt is.\n"


def named(tmp_path, document):
    (tmp_path / "a.json").write_text(json.dumps(document, indent=1), "utf-8-sig")
    return json.loads(add_speakers(tmp_path / "a.json", TURNS))


def test_whispers_json_gains_speakers_and_nothing_else(tmp_path):
    segments = [
        {"start": a, "end": b, "text": " é", "tokens": [1]} for a, b in [(0, 4), (2, 9), (30, 31)]
    ]
    gained = [{"speaker": "ada"}, {"speaker": "ben", "speakers": ["ada", "ben"]}, {}]
    assert named(tmp_path, {"segments": segments, "language": "fr"}) == {
        "segments": [own | more for own, more in zip(segments, gained, strict=True)],
        "language": "fr",
    }


def test_whisperxs_words_get_speakers_also_without_times(tmp_path):
    words = [
        {"word": "12"},
        {"word": "then?", "start": 3, "end": 3.9, "speaker": "SPEAKER_07"},
        {"word": "No,", "start": 3.7, "end": 4.4},
        {"word": "13", "start": float("nan"), "end": float("nan")},
        {"word": "now.", "start": 5, "end": 5.4},
    ]
    segment = {"start": 2, "end": 6, "text": "", "words": words, "speaker": "SPEAKER_07"}
    found = named(tmp_path, {"segments": [segment], "word_segments": words})
    (segment,) = found["segments"]
    assert (segment["speaker"], segment["speakers"]) == ("ben", ["ada", "ben"])
    for run in segment["words"], found["word_segments"]:
        assert [word["speaker"] for word in run] == ["ada", "ada", "ben", "ben", "ben"]


def test_no_numbered_label_replaces_a_name_in_json(tmp_path):
    segments = [{"start": 0, "end": 2, "speaker": name} for name in ("Alice", "SPEAKER_00")]
    (tmp_path / "a.json").write_text(json.dumps({"segments": segments}))
    found = json.loads(add_speakers(tmp_path / "a.json", [Turn("", 0, 4, "speaker-1")]))
    assert [segment["speaker"] for segment in found["segments"]] == ["Alice", "speaker-1"]


@pytest.mark.parametrize(("head", "tag"), [("", "[{}] "), ("WEBVTT\n\n", "<v {}>")])
def test_a_cue_of_two_speakers_shows_both_also_when_run_again(tmp_path, head, tag):
    for earlier in "", *map(tag.format, ("speaker-1 / speaker-2", "ben / ada")):
        (tmp_path / "a").write_text(head + CUE.format(earlier))
        assert add_speakers(tmp_path / "a", TURNS) == head + CUE.format(tag.format("ada / ben"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"segments": [', "line 1"),
        ('{"transcription": []}', 'no "segments"'),
        ("[]", 'no "segments"'),
        ('{"segments": [3]}', "not a list of objects"),
        ('{"segments": [{"start": "0:01", "end": 2}]}', "'0:01' is no number"),
    ],
)
def test_other_json_is_refused(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    run = kowairo("track", TALK, "--subtitles", tmp_path / "a.json")
    assert (run.status, "a.json: " in run.err, cause in run.err) == (1, True, True)


def test_a_folder_is_paired_by_name(tmp_path):
    cue = "1\n00:00:01,000 --> 00:00:03,000\n{}Hi\n"
    sounds = {"2019/a": "ada", "2020/a": "ben", "2020/b.c": "chiyo", "alone": "ada"}
    cues = {"2019/a.srt": "ada", "2020/a.en.srt": "ben", "b.c.ogg.SRT": "chiyo", "b.c.srt": "chiyo"}
    for name in *(f"in/{name}.ogg" for name in sounds), *(f"cues/{name}" for name in cues):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(cue.format(""))
    for name, speaker in sounds.items():
        shutil.copy(VOICES / speaker / "1.ogg", tmp_path / f"in/{name}.ogg")
    command = "track", tmp_path / "in", "--library", VOICES, "--subtitles", tmp_path / "cues"
    assert kowairo(*command).status == 2
    assert kowairo(*command, "--out", tmp_path / "cues", "--force").status == 2
    run = kowairo(*command, "--out", tmp_path / "out")
    assert (run.status, "alone.ogg: " in run.err) == (1, True)
    for name, speaker in cues.items():
        assert (tmp_path / "out" / name).read_text() == cue.format(f"[{speaker}] ")
