import shutil
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
import soxr
from support.commands import kowairo
from support.encoders import write_encoder
from support.examples import CLIPS, TALK, VOICES, samples_of
from support.sounds import write

from kowairo import SpeakerLibrary
from kowairo.corpus import read_source


def test_a_call_is_refused_unless_one_side_is_picked(tmp_path):
    sides = [samples_of(VOICES / name) for name in ("ada", "ben")]
    call = write(
        tmp_path / "call.wav", [np.r_[sides[0], 0 * sides[1]], np.r_[0 * sides[0], sides[1]]]
    )
    run = kowairo("enroll", tmp_path / "team", call, "--speaker", "agent")
    assert (run.status, run.out) == (1, "")
    assert "2 people speak in it" in run.err
    assert (
        kowairo("enroll", tmp_path / "team", call, "--speaker", "agent", "--channel", 1).status == 0
    )
    lines = kowairo("verify", tmp_path / "team", "agent", CLIPS, "--format", "jsonl").lines
    assert [line["accepted"] for line in lines] == [True] * 2 + [False] * 5


def test_a_conversation_is_refused_unless_by_force():
    library = SpeakerLibrary()
    assert "3 people speak in it" in library.enroll_all(TALK, speaker="all").failures[0][1]
    assert (library.speakers(), library.unfinished()) == ([], {})
    assert library.enroll_all(TALK, speaker="all", force=True).speakers


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdin")
def test_a_conversation_is_refused_from_a_pipe_too(tmp_path):
    command = ["enroll", tmp_path / "team", "/dev/stdin", "--speaker", "all"]
    arguments = [sys.executable, "-m", "kowairo", *command]
    run = subprocess.run(arguments, input=TALK.read_bytes(), capture_output=True, check=False)
    assert b"3 people speak in it" in run.stderr


def test_an_encoder_of_unknown_scale_does_not_count_the_people(tmp_path):
    library = SpeakerLibrary(encoder=write_encoder(tmp_path / "tiny.onnx"))
    narrow = soxr.resample(samples_of(VOICES / "ben"), 16000, 8000)
    assert library.enroll_all((narrow, 8000), speaker="ben").failures == []
    assert "3 people speak in it" in library.enroll_all(TALK, speaker="all").failures[0][1]


def test_of_a_recording_that_is_nearly_all_one_persons_that_part_is_used():
    ada, ben = (
        samples_of([VOICES / "ada", *CLIPS.glob("ada-*")]),
        samples_of(VOICES / "ben" / "1.ogg"),
    )
    library = SpeakerLibrary()
    report = library.enroll_all((np.r_[ada, np.zeros(8000), ben], 16000), speaker="ada")
    assert "2 people speak in it" in report.notes[0]
    assert 10 < report.speakers[0].seconds < len(ada) / 16000
    assert not library.verify("ada", CLIPS / "ben-2.ogg")


@pytest.mark.parametrize("first", [True, False])
def test_a_clip_of_somebody_else_is_left_out(first, encoder):
    library = SpeakerLibrary(encoder=encoder)
    if not first:
        library.enroll("ben", VOICES / "ben")
    report = library.enroll_all([VOICES / "ben", CLIPS / "ada-1.ogg"], speaker="ben")
    assert [what for what, _ in report.failures] == [str(CLIPS / "ada-1.ogg")]
    assert "somebody else than the rest of ben" in report.failures[0][1]
    assert report.speakers[0].clips == 4


def test_mixtures_cannot_tell_that_from_another_microphone_and_so_ask():
    (note,) = (
        SpeakerLibrary().enroll_all([VOICES / "ben", CLIPS / "ada-1.ogg"], speaker="ben").notes
    )
    assert "ada-1.ogg does not sound like the rest of ben" in note


@pytest.mark.parametrize("encoded", [False, True])
def test_days_are_not_taken_for_people(encoded, request, tmp_path):
    encoder = request.getfixturevalue("encoder").path if encoded else "none"
    for name in "ada", "ben":
        for n, day in enumerate(["monday", "tuesday"] * 2, 1):
            (tmp_path / "L" / name / day).mkdir(parents=True, exist_ok=True)
            shutil.copy(VOICES / name / f"{n}.ogg", tmp_path / "L" / name / day)
    run = kowairo("enroll", tmp_path / "team", *(tmp_path / "L").iterdir(), "--encoder", encoder)
    assert (run.status, run.out) == (1, "")
    assert run.err.count("Left out monday") == run.err.count("Left out tuesday") == 1
    assert "Enrol the folder above" in run.err
    assert kowairo("enroll", tmp_path / "team", tmp_path / "L").status == 0


def test_real_pairs_are_refused_and_one_person_in_two_rooms_is_not(corpora, encoder):
    near, far = (read_source(corpora / part) for part in ("chapters/enroll", "distant/test"))
    readers, library = sorted({u.speaker for u in near})[:9], SpeakerLibrary(encoder=encoder)
    library.enroll_all([u for u in far if u.speaker in readers[:4]])
    report = library.enroll_all([u for u in near if u.speaker in readers[:4]])
    assert (len(report.speakers), report.failures) == (4, [])
    for pair in pairwise(readers[4:]):
        report = SpeakerLibrary(encoder=encoder).enroll_all(
            [u for u in near if u.speaker in pair], speaker="two"
        )
        assert not report.speakers
