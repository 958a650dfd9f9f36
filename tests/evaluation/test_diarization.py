import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate
from support.commands import kowairo
from support.examples import TALK, TALK_RTTM, VOICES

from kowairo.evaluation.diarization_error import diarization_errors


def random_turns(rng):
    """A speaker's own turns do not overlap."""
    return [
        (start, end, speaker)
        for speaker in range(rng.integers(5))
        for start, end in np.sort(rng.uniform(0, 30, 2 * rng.integers(1, 5))).reshape(-1, 2)
    ]


def annotation(turns):
    return Annotation.from_records((Segment(a, b), n, who) for n, (a, b, who) in enumerate(turns))


@given(st.integers(0, 10_000), st.sampled_from([0, 0.25]))
def test_the_errors_are_pyannotes(seed, collar):
    rng = np.random.default_rng(seed)
    reference, found = random_turns(rng), random_turns(rng)
    theirs = DiarizationErrorRate(collar=2 * collar)(
        annotation(reference), annotation(found), uem=Timeline([Segment(0, 30)]), detailed=True
    )
    ours = diarization_errors(reference, found, collar)
    assert [ours.speech, ours.missed, ours.false, ours.confused] == pytest.approx(
        [theirs[part] for part in ("total", "missed detection", "false alarm", "confusion")],
        abs=1e-4,
    )


def test_the_right_turns_may_be_beside_a_recording_in_a_file_or_in_a_folder():
    usual = kowairo("evaluate", TALK, "--format", "jsonl").lines
    assert [line["id"] for line in usual] == [str(TALK), "total"]
    assert (usual[0]["speakers"], usual[0]["found"]) == (3, 3)
    for arguments in (
        [TALK, "--rttm", TALK_RTTM],
        [TALK, TALK_RTTM],
        [TALK, "--rttm", TALK.parent],
        [VOICES, TALK, "--rttm", TALK_RTTM],
    ):
        assert kowairo("evaluate", *arguments, "--format", "jsonl").lines == usual
    (_, strict) = kowairo("evaluate", TALK, "--collar", "0", "--format", "jsonl").lines
    assert 0 < usual[1]["der"] < strict["der"] < 0.12
    assert f"{usual[1]['der']:.1%}" in kowairo("evaluate", TALK).out


def test_a_missing_reference_is_named_and_a_bad_recording_is_missed(tmp_path):
    (tmp_path / "bad.wav").write_text("hello")
    assert "bad.rttm, which is missing" in kowairo("evaluate", tmp_path).err
    shutil.copy(TALK_RTTM, tmp_path / "bad.rttm")
    run = kowairo("evaluate", tmp_path, "--format", "jsonl")
    assert (run.status, run.lines[-1]["missed"]) == (1, 1)
    assert kowairo("evaluate", TALK, "--collar", "-1").status == 2
