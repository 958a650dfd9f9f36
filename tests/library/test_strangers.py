import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.commands import kowairo
from support.examples import CLIPS, VOICES

from kowairo import SpeakerLibrary
from kowairo.corpus import read_source
from kowairo.library.speaker_library import identifier_of
from kowairo.runtime.progress import silent
from kowairo.voices.scoring.calibration import Calibration
from kowairo.voices.scoring.evidence import Evidence

RULE = Calibration.of("default")


def clip(llrs):
    llrs = np.asarray(llrs, float)
    return Evidence(llrs, llrs, np.full(len(llrs), 5.0), np.full(len(llrs), 30.0), 3.0)


@given(st.sampled_from([1, 2, 10, 5000]), st.integers(0, 99))
def test_a_better_fit_scores_higher_in_a_library_of_any_size(size, seed):
    others = np.random.default_rng(seed).normal(-1, 0.7, size - 1)
    for measure in RULE.scores, RULE.claims:
        scores = [measure(clip([own, *others]))[0] for own in (-1, 2, 3, 7)]
        assert 0 <= scores[0] < 0.95 < scores[-1] <= 1
        assert scores == sorted(scores)


def test_calibrating_on_strangers_admits_the_share_asked_for(rng):
    def strangers(count):  # far more alike than the built-in rule expects
        return [clip(4 + rng.normal(0, 2, 8)) for _ in range(count)]

    own = Calibration(RULE.weights, **RULE.limits_for(strangers(1000))[1])
    best = [(own.scores(c)[c.best], RULE.scores(c)[c.best]) for c in strangers(2000)]
    calibrated, built_in = np.transpose(best)
    assert np.mean(built_in > 0.95) > 0.1
    for share in 0.01, 0.05, 0.2:
        assert np.mean(calibrated > 1 - share) == pytest.approx(share, rel=0.2, abs=0.007)


def test_the_command_calibrates_and_resets(tmp_path):
    library, clips = (
        tmp_path / "team.kowairo",
        [CLIPS / "stranger-1.ogg", VOICES / "ben", VOICES / "chiyo"],
    )
    kowairo("enroll", library, VOICES / "ada", "--speaker", "ada")
    before = kowairo("identify", library, CLIPS, "--format", "jsonl").lines
    assert "needs 20 clips" in kowairo("speakers", "calibrate", library, *clips).err
    assert "27 clips" in kowairo("speakers", "calibrate", library, *clips * 3).err
    assert kowairo("identify", library, CLIPS, "--format", "jsonl").lines != before
    kowairo("speakers", "calibrate", library, "--reset")
    assert kowairo("identify", library, CLIPS, "--format", "jsonl").lines == before


@pytest.mark.parametrize(("name", "most"), [("crowd", 0.05), ("chapters", 0.13)])
def test_real_speakers_are_named_and_real_strangers_are_not(corpora, name, most, rng):
    with SpeakerLibrary() as library:
        library.enroll_all(corpora / name / "enroll")
        identifier = identifier_of(library)
        weighed = list(identifier.scorer.weigh(read_source(corpora / name / "test"), silent))
    clips = [(identifier.names.index(u.speaker), evidence) for u, evidence in weighed]
    assert np.mean([evidence.best != own for own, evidence in clips]) < most
    n = len(identifier.names)
    for size in 1, 10, n // 2:
        strangers = [
            e.among(rng.choice(np.delete(np.arange(n), own), size, replace=False))
            for own, e in clips
        ]
        assert np.mean([identifier.verdict(e)[0] is not None for e in strangers]) <= 0.05
