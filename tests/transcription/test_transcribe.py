import csv
import re

import numpy as np
import pytest
from support.commands import kowairo
from support.examples import CLIPS, VOICES
from support.sounds import write
from support.spoken import TESTDATA, needs_testdata

from kowairo import transcribe
from kowairo.corpus.subtitles import Cue, subtitles

GRAMMAR = (
    "\ufeff#JSGF V1.0;\r\ngrammar g;\r\npublic <a> = (go (forward|back) (two|ten) meters)+;\r\n"
)


@pytest.fixture
def grammar(tmp_path):
    (tmp_path / "moves.gram").write_bytes(GRAMMAR.encode())
    return tmp_path / "moves.gram"


@pytest.fixture
def command():
    return np.fromfile(TESTDATA / "goforward.raw", "<i2") / 32768


@needs_testdata
def test_a_clip_under_each_kind_of_language(command, grammar, tmp_path):
    clip = write(tmp_path / "clip.m4a", command, codec="aac")
    turtle = "--lm", TESTDATA / "turtle.lm.bin", "--dict", TESTDATA / "turtle.dic"
    for options in (), ("--grammar", grammar), turtle:
        assert (
            kowairo("transcribe", clip, *options, "--no-speakers", "--format", "lines").out
            == "go forward ten meters\n"
        )
    (line,) = kowairo("transcribe", clip, "--format", "jsonl").lines
    assert list(line) == ["id", "start", "end", "speaker", "text", "words"]


@needs_testdata
def test_a_long_recording_is_cut_at_pauses_and_keeps_its_times(command, grammar, tmp_path):
    period = np.r_[command, np.resize(command[:6000], 70_000 - len(command))]
    clip = write(tmp_path / "long.flac", np.tile(period, 25), codec="flac")
    words = [word for segment in transcribe(clip, grammar=grammar) for word in segment.words]
    assert [word.text for word in words] == ["go", "forward", "ten", "meters"] * 25
    assert np.allclose(
        [word.start for word in words[1::4]], 0.64 + 4.375 * np.arange(25), atol=0.05
    )
    srt = kowairo("transcribe", clip, "--grammar", grammar, "--format", "srt").out
    assert re.search(
        r"\n25\n00:01:45,\d{3} --> 00:01:47,\d{3}\n\[speaker-1\] go forward ten meters\n\n$", srt
    )


def test_subtitles_keep_text_as_text():
    cues = [Cue(3599.9996, 3601.5, "<b> & -->")]
    assert (
        "".join(subtitles(cues, "vtt"))
        == "WEBVTT\n\n01:00:00.000 --> 01:00:01.500\n&lt;b&gt; &amp; --&gt;\n\n"
    )
    assert "".join(subtitles(cues, "srt")) == "1\n01:00:00,000 --> 01:00:01,500\n‹b› & --›\n\n"


def test_silence_gets_a_message_and_the_others_go_on(grammar, tmp_path):
    silent = write(tmp_path / "silent.wav", np.zeros(32000))
    run = kowairo(
        "transcribe", silent, CLIPS / "ada-1.ogg", "--grammar", grammar, "--format", "jsonl"
    )
    assert (run.status, run.lines[0], "text" in run.lines[1]) == (
        1,
        {"id": str(silent), "error": "no speech"},
        True,
    )


@pytest.mark.parametrize(
    ("option", "text", "cause"),
    [
        (
            "--grammar",
            "#JSGF V1.0; grammar g; public <a> = hello | zxqv;",
            "the dictionary lacks zxqv",
        ),
        ("--grammar", "hello", "not a valid JSGF grammar"),
        ("--lm", "hello", "cannot load"),
        ("--dict", "hello HH XX", "the phone XX"),
        ("--model", "hello", "not the folder of a Sphinx model"),
    ],
)
def test_a_bad_file_is_named(tmp_path, option, text, cause):
    (tmp_path / "bad").write_text(text)
    run = kowairo("transcribe", CLIPS / "ada-1.ogg", option, tmp_path / "bad")
    assert (run.status, "bad: " in run.err, cause in run.err) == (1, True, True)


def test_the_adaptation_study(tmp_path):
    sentences = "|".join(
        re.sub(r"[^a-z ]", "", f.read_text().lower()) for f in (VOICES / "ben").glob("*.txt")
    )
    (tmp_path / "g").write_text(f"#JSGF V1.0; grammar g; public <s> = {sentences};")
    options = (
        "--speaker",
        "ben",
        "--grammar",
        tmp_path / "g",
        "--report",
        tmp_path / "page.html",
        "--quick",
    )
    assert kowairo("study", "adaptation", VOICES, VOICES, *options).status == 0
    rows = list(csv.DictReader((tmp_path / "page.csv").read_text().splitlines()))
    grid = [*["fixed"] * 3, "heldout", "mdl", "textbook"]
    assert [row["system"] for row in rows] == ["unadapted", *grid, *grid, "default", "dependent"]
    assert [row["estimator"] for row in rows[1:-2]] == ["map"] * 6 + ["ml"] * 6
    assert (rows[-1]["errors"], rows[-1]["words"]) == ("0", "52")
    assert (tmp_path / "page.html").read_text("utf-8").count("<img") == 3
