import json
import shutil
import sqlite3
from pathlib import Path

import numpy as np
from support.archives import HOSTILE
from support.commands import kowairo
from support.examples import CLIPS, TALK, samples_of
from support.sounds import RATE

from kowairo import SpeakerLibrary
from kowairo.corpus.rttm import read_rttm


def test_each_word_is_found_in_the_turn_that_it_was_said_in(archive):
    turns = list(archive.find(recording="a talk.ogg"))
    for turn in turns:
        middle = round(turn.start + turn.end)
        assert list(archive.find(text=f"W{middle}X", recording="a talk.ogg")) == [turn]


def test_words_are_text_and_never_syntax(archive):
    there = "cafe", "CAFÉ!", '"café', "café w3x", "東京", HOSTILE, "-café", "NEAR(zebrafish)"
    absent = "café OR w3x", "caf*", "text:café", "*", '"', "", "'; --", "\0", "\ud800", "京東"
    counts = {text: len(list(archive.find(text=text))) for text in there + absent}
    assert counts == dict.fromkeys(there, 2) | dict.fromkeys(absent, 0)


def test_by_name_and_by_a_sample(archive, stored):
    for name, label in ("ada", "speaker-1"), ("ben", "speaker-2"), ("chiyo", "speaker-4"):
        run = kowairo("find", stored, "--like", CLIPS / f"{name}-2.ogg", "--format", "jsonl")
        assert run == kowairo("find", stored, "--speaker", label, "--format", "jsonl")
        assert {"id", "start", "end", "speaker", "text"} <= run.lines[0].keys()
    archive.library.remove("speaker-2")
    assert kowairo("find", stored, "--like", CLIPS / "ben-2.ogg") == (0, "", "No turn was found.\n")
    assert "Did you mean speaker-" in kowairo("find", stored, "--speaker", "speaker1").err


def test_it_takes_the_formats_of_track(archive, stored, tmp_path):
    archive.library.rename("speaker-1", "=Ada L.")
    (file := tmp_path / "a.rttm").write_text(kowairo("find", stored, "--format", "rttm").out)
    assert [len(labels) for labels in read_rttm(file).values()] == [7, 6]
    assert ",'=Ada L.," in kowairo("find", stored, "--format", "csv").out
    assert len(kowairo("find", stored).out.splitlines()) == 14


def test_audio_is_the_turns_own_and_a_recording_that_has_gone_is_named(
    archive, tapes, stored, tmp_path
):
    archive.library.rename("speaker-1", "../<Ada>")
    (tapes / "more.wav").unlink()
    command = (
        "find",
        stored,
        "--speaker",
        "../<Ada>",
        "--audio",
        tmp_path / "out",
        "--format",
        "jsonl",
    )
    run, whole = kowairo(*command), samples_of(TALK)
    assert (run.status, "more.wav: this has gone" in run.err) == (1, True)
    written = [line for line in run.lines if "audio" in line]
    assert sorted((tmp_path / "out").iterdir()) == [Path(line["audio"]) for line in written]
    for line in written:
        own = whole[round(line["start"] * RATE) : round(line["end"] * RATE)]
        np.testing.assert_allclose(samples_of(line["audio"]), own, atol=1e-3)
    assert (len(written), kowairo(*command)) == (3, run)
    Path(written[0]["audio"]).write_text("notes")
    assert kowairo(*command).status == 2
    assert Path(written[0]["audio"]).read_text() == "notes"


def test_transcripts_have_todays_names_in_every_format(archive, tapes, stored, tmp_path):
    archive.library.rename("speaker-1", "Ada")
    for form in "table", "txt", "lines", "jsonl", "csv", "srt", "vtt", "json", "html":
        run = kowairo("recordings", "transcripts", stored, "a talk.ogg", "--format", form)
        assert (run.status, "Ada" in run.out, "speaker-1" in run.out) == (0, True, False), form
    assert HOSTILE not in run.out
    command = "recordings", "transcripts", stored, "--out", tmp_path / "out", "--format"
    assert kowairo(*command, "json").status == 0
    segments = json.loads((tmp_path / "out/more.json").read_text())["segments"]
    assert [segment["start"] for segment in segments] == sorted(s["start"] for s in segments)
    assert kowairo(*command, "json").status == 2
    (tapes / "more.wav").unlink()
    assert "more.wav: this has gone" in kowairo(*command, "html").err
    assert [file.name for file in (tmp_path / "out").glob("*.html")] == ["a talk.html"]


def test_an_older_library_has_nothing_indexed_until_it_is(tmp_path):
    path = shutil.copy(Path(__file__).parents[1] / "fixtures/format-1.kowairo", tmp_path)
    assert "nothing is indexed" in kowairo("find", path).err
    assert kowairo("recordings", "list", path).status == 0
    assert sqlite3.connect(path).execute("PRAGMA user_version").fetchone() == (1,)
    assert kowairo("index", path, TALK).status == 0
    with SpeakerLibrary(path) as library:
        assert [(s.name, s.recordings) for s in library.speakers()][:2] == [("ada", 1), ("ben", 1)]
