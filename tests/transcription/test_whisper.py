"""The whole job, with the smallest real Whisper."""

import shutil

import numpy as np
import pytest
from support.commands import kowairo
from support.examples import CLIPS, TALK, VOICES, samples_of
from support.processes import finish, start
from support.sounds import write

from kowairo import Stream, evaluate_transcription, on_cluster, transcribe
from kowairo.evaluation.transcript_error import transcript_errors

TURNS = [
    ("ada", "Good morning. Today we talk about the new bridge, and what it will cost the town."),
    ("ben", "Thank you for having me. The work began last spring, and it is going well."),
]


@pytest.fixture(scope="module")
def opening(tmp_path_factory):
    end = float(TALK.with_suffix(".rttm").read_text().splitlines()[2].split()[3])
    return write(tmp_path_factory.mktemp("talk") / "a.wav", samples_of(TALK)[: int(16000 * end)])


def check(lines):
    errors = transcript_errors(TURNS, lines)
    assert errors.cpwer == errors.wer < 0.3, lines


def test_a_recording_in_and_named_words_out(whisper, opening):
    command = "transcribe", opening, "--model", whisper, "--format", "jsonl"
    lines = kowairo(*command, "--library", VOICES).lines
    check([(line["speaker"], line["text"]) for line in lines])
    assert [(line["speaker"], line["language"]) for line in lines] == [("ada", "en"), ("ben", "en")]
    for line in lines:
        times = [time for word in line["words"] for time in (word["start"], word["end"])]
        assert (times, times[0], times[-1]) == (sorted(times), line["start"], line["end"])
        assert " ".join(word["text"] for word in line["words"]) == line["text"]
    assert [line["speaker"] for line in kowairo(*command, "--no-speakers").lines] == [None]


def test_a_subfolder_is_no_speaker_but_a_lists_name_is(whisper, opening, tmp_path):
    (tmp_path / "all/2019").mkdir(parents=True)
    shutil.copy(opening, tmp_path / "all/2019")
    assert [line.speaker for line in transcribe(tmp_path / "all", whisper)] == [
        "speaker-1",
        "speaker-2",
    ]
    (tmp_path / "a.csv").write_text(f"path,speaker\n{CLIPS / 'ada-1.ogg'},Ada L\n")
    assert [line.speaker for line in transcribe(tmp_path / "a.csv", whisper)] == ["Ada L"]


def test_a_pipe_and_a_stream(whisper, opening):
    with opening.open("rb") as file:
        lines = finish(
            start("transcribe", "-", "--model", whisper, "--format", "jsonl", stdin=file)
        ).lines
    check([(line["speaker"], line["text"]) for line in lines])
    with Stream(16000, whisper) as live:
        heard = [s for chunk in np.array_split(samples_of(opening), 9) for s in live.feed(chunk)]
        assert heard
        assert [s.text for s in heard + live.finish()] == [line["text"] for line in lines]


def test_noise_and_a_tune_give_no_text(whisper, rng):
    tune = np.sin(np.cumsum(np.repeat(rng.choice([0.1, 0.15, 0.2, 0.3], 80), 4000)))
    bursts = rng.normal(0, 0.1, 320_000) * np.repeat(rng.random(100) ** 4, 3200)
    found = transcribe([(sound, 16000) for sound in (np.zeros(320_000), tune, bursts)], whisper)
    assert [segment.error for segment in found] == ["no speech"] * 3


def test_an_unknown_language_and_a_broken_file_are_named(whisper, tmp_path):
    run = kowairo("transcribe", TALK, "--model", whisper, "--language", "klingon")
    assert (run.status, "no language klingon. It has af, am" in run.err) == (2, True)
    (tmp_path / "a.mp3").write_text("nothing")
    broken, heard = transcribe([tmp_path / "a.mp3", CLIPS / "ada-1.ogg"], whisper)
    assert (bool(broken.error), "morning" in heard.text) == (True, True)


def test_a_cluster_gives_the_same(whisper):
    distributed = pytest.importorskip("distributed")
    clips = [CLIPS / "ada-1.ogg", CLIPS / "ben-2.ogg"]
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(**options) as client, on_cluster(client):
        spread = list(transcribe(clips, whisper))
        loaded = client.run(lambda: "faster_whisper" in __import__("sys").modules)
    assert (spread, [*loaded.values()]) == (list(transcribe(clips, whisper)), [True])


def test_a_real_meeting(whisper, segmenter, encoder, corpora):
    networks = {"model": whisper, "segmenter": segmenter, "encoder": encoder}
    errors = evaluate_transcription(corpora / "talks/ES2004a.ogg", **networks).total
    assert (errors.wer < 0.45, errors.cpwer - errors.wer < 0.08) == (True, True)
