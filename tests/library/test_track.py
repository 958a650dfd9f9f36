import json
import signal
import subprocess
import time
from xml.etree import ElementTree

import numpy as np
import pytest
from pyannote.core import Segment, Timeline
from pyannote.database.util import load_rttm
from pyannote.metrics.diarization import DiarizationErrorRate
from support.commands import kowairo
from support.examples import CLIPS, TALK, TALK_RTTM, VOICES, samples_of
from support.processes import finish, start
from support.sounds import not_speech, telephone, write

from kowairo import SpeakerLibrary, track
from kowairo.corpus import read_source, stream

ORDER = ["ada", "ben", "ada", "speaker-1", "ben", "speaker-1", "ada"]


def errors(reference, found, seconds):
    (truth,), (guess,) = (load_rttm(file).values() for file in (reference, found))
    return DiarizationErrorRate()(truth, guess, uem=Timeline([Segment(0, seconds)]), detailed=True)


def test_the_turns_of_a_conversation_are_found(tmp_path):
    run = kowairo("track", TALK, "--rttm", tmp_path / "found.rttm", "--format", "jsonl")
    assert [line["speaker"] for line in run.lines] == [f"speaker-{n}" for n in "1213231"]
    assert list(run.lines[0]) == ["id", "start", "end", "speaker"]
    found = errors(TALK_RTTM, tmp_path / "found.rttm", 36)
    assert found["confusion"] < 0.02 * found["total"]
    assert found["diarization error rate"] < 0.1
    assert kowairo("track", TALK, "--format", "rttm").out == (tmp_path / "found.rttm").read_text()


def test_enrolled_voices_get_their_names():
    lines = kowairo("track", TALK, "--library", VOICES, "--format", "jsonl").lines
    assert [line["speaker"] for line in lines] == ORDER


def test_a_label_is_never_an_enrolled_name():
    with SpeakerLibrary() as library:
        library.enroll("speaker-1", VOICES / "chiyo")
        assert {turn.speaker for turn in track(TALK, library)} == {f"speaker-{n}" for n in "234"}


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_the_number_of_speakers_may_be_given(count):
    assert len({turn.speaker for turn in track(TALK, speakers=count)}) == count


def test_level_rate_and_long_silences_do_not_matter():
    samples = samples_of(TALK)
    quiet, integers = np.pad(samples / 30, 16000 * 70), (32767 * samples).astype(np.int64)
    for audio in (quiet, 16000), (telephone(samples), 8000), (integers, 16000):
        assert "".join(turn.speaker[-1] for turn in track(audio)) == "1213231"


@pytest.mark.parametrize("sound", ["silence", "pink noise", "a piano", "chords", "beeps"])
def test_no_speech_gives_an_empty_result_and_a_message(tmp_path, rng, sound):
    file = write(tmp_path / "sound.wav", not_speech(rng, 12)[sound])
    run = kowairo("track", file, "--rttm", tmp_path / "a.rttm", "--plot", tmp_path / "a.png")
    assert (run.status, run.out) == (0, "")
    assert "sound.wav: no speech" in run.err
    assert (tmp_path / "a.rttm").read_text() == ""


def test_a_bad_file_is_named_and_the_others_go_on(tmp_path):
    (tmp_path / "bad.wav").write_text("hello")
    run = kowairo("track", tmp_path / "bad.wav", CLIPS / "ada-1.ogg", "--format", "jsonl")
    assert run.status == 1
    assert ["error" in line for line in run.lines] == [True, False]


def test_no_output_replaces_an_input_or_an_older_result_after_a_failure(tmp_path):
    file = write(tmp_path / "a.wav", samples_of(CLIPS / "ada-1.ogg"))
    before = file.read_bytes()
    assert kowairo("track", file, "--rttm", file).status == 2
    older, line = tmp_path / "a.rttm", "SPEAKER a 1 0 1 <NA> <NA> speaker-1 <NA> <NA>\n"
    older.write_text(line)
    assert kowairo("track", tmp_path / "missing.wav", "--rttm", older).status == 1
    assert older.read_text() == line
    with file.open("rb") as audio:
        assert finish(start("track", "-", "--rttm", file, stdin=audio)).status == 2
    assert file.read_bytes() == before


def test_names_stay_text_in_rttm_subtitles_and_plots(tmp_path):
    name, library = "<b>Ada</b> $x^$ & {\\an8} 声", tmp_path / "team"
    kowairo("enroll", library, VOICES / "ada", "--speaker", name)
    (cues := tmp_path / "a.vtt").write_text("WEBVTT\n\n00:01.000 --> 00:02.000\nHello\n")
    outputs = "--rttm", tmp_path / "a.rttm", "--plot", tmp_path / "a.svg", "--subtitles", cues
    run = kowairo("track", TALK, "--library", library, *outputs)
    assert "<v &lt;b&gt;Ada&lt;/b&gt; $x^$ &amp; {\\an8} 声>Hello" in run.out
    assert (tmp_path / "a.rttm").read_text("utf-8").split()[7] == name.replace(" ", "_")
    assert name in ElementTree.parse(tmp_path / "a.svg").getroot().itertext()


def test_voices_are_learned_from_a_labelled_recording(tmp_path):
    run = kowairo("enroll", tmp_path / "team", TALK, "--rttm", TALK_RTTM, "--format", "jsonl")
    assert {line["speaker"]: line["clips"] for line in run.lines} == {
        "ada": 3,
        "ben": 2,
        "stranger": 2,
    }
    lines = kowairo("identify", tmp_path / "team", CLIPS, "--format", "jsonl").lines
    assert [line["speaker"] for line in lines] == [
        *["ada"] * 2,
        *["ben"] * 2,
        *[None] * 3,
    ]


@pytest.mark.parametrize("ending", ["interrupted", "cut off"])
def test_a_stream_is_answered_before_it_ends_and_keeps_what_was_written(tmp_path, ending):
    audio = write(tmp_path / "talk.wav", samples_of(TALK)).read_bytes()
    command = ["track", "-", "--format", "jsonl", "--rttm", tmp_path / "live.rttm"]
    with start(*command, stdin=subprocess.PIPE) as process:
        process.stdin.buffer.write(audio[: 14 * 32000 + 1])
        process.stdin.flush()
        first = [json.loads(process.stdout.readline())]
        while first[-1]["end"] < 10:
            first.append(json.loads(process.stdout.readline()))
        if ending == "interrupted":
            time.sleep(1)  # until it waits for more
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        rest = finish(process).out
    assert [first[0]["speaker"], first[-1]["speaker"]] == ["speaker-1", "speaker-2"]
    assert len((tmp_path / "live.rttm").read_text().splitlines()) == len(first) + len(
        rest.splitlines()
    )
    assert ending == "interrupted" or json.loads(rest.splitlines()[0])["speaker"] == "speaker-1"


def test_the_speakers_of_a_real_programme(corpora, tmp_path):
    kowairo("track", corpora / "programme/programme.ogg", "--rttm", tmp_path / "found.rttm")
    found = errors(corpora / "programme/programme.rttm", tmp_path / "found.rttm", 1086)
    assert 4 <= len(load_rttm(tmp_path / "found.rttm")["programme"].labels()) <= 6
    assert found["confusion"] < 0.08 * found["total"]


def test_one_real_speaker_is_one(corpora):
    pieces = stream(read_source(corpora / "dictation/test"), 16000)
    joined = np.concatenate([piece.samples for piece in pieces])
    assert {turn.speaker for turn in track((joined, 16000))} == {"speaker-1"}
