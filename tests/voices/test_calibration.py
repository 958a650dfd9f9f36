import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import fractional_matrix_power

from kowairo.voices.embeddings import unit, whitened
from kowairo.voices.scoring.calibration import Calibration, claimed
from kowairo.voices.scoring.evidence import Evidence

RULE = Calibration.of("fusion")


def clips(cosines):
    fields = cosines / 6 - 0.03, 0, cosines, 30, 3, 0, 40, 40
    return Evidence(*np.broadcast_arrays(*(np.asarray(field, float) for field in fields)))


def best_scores(rule, evidence):
    return rule.scores(rule.matches(evidence).max(axis=1), evidence.llrs.shape[1])


@given(st.sampled_from([1, 2, 3, 10, 5000]), st.integers(0, 99))
def test_a_better_fit_scores_higher_in_a_library_of_any_size(size, seed):
    others = np.random.default_rng(seed).normal(0.08, 0.08, size - 1)
    matches = [RULE.matches(clips(np.r_[own, others])) for own in (0.1, 0.4, 0.6, 0.9)]
    names = [RULE.scores(own, size)[0] for own in matches]
    claims = [RULE.scores(claimed(own), size, claims=True)[0] for own in matches]
    for scores in names, claims:
        assert 0 <= scores[0] < 0.95 < scores[-1] <= 1
        assert scores == sorted(scores)


def test_what_a_clip_shares_with_every_voice_gives_it_no_name():
    assert best_scores(RULE, clips(np.array([[0.55, 0.1, 0.1, 0.1]]))) > 0.95
    assert best_scores(RULE, clips(np.array([[0.55, 0.5, 0.5, 0.5]]))) < 0.9


@pytest.mark.parametrize("spread", [0.05, 0.25])
def test_many_strangers_bring_their_share_to_the_one_asked_for(rng, spread):
    own = RULE.fitted_to(clips(rng.normal(0.1, spread, (5000, 8))))
    others = clips(rng.normal(0.1, spread, (5000, 8)))
    assert not 0.02 < np.mean(best_scores(RULE, others) > 0.95) < 0.1
    for share in 0.01, 0.05, 0.2:
        assert np.mean(best_scores(own, others) > 1 - share) == pytest.approx(
            share, rel=0.2, abs=0.005
        )


def test_a_few_strangers_do_no_harm(rng):
    """Also if one of them is a member by mistake."""
    members = clips(np.c_[rng.normal(0.6, 0.1, 500), rng.normal(0.1, 0.1, (500, 3))])
    strangers, named = (
        clips(rng.normal(0.1, 0.1, (2000, 4))),
        np.mean(best_scores(RULE, members) > 0.95),
    )
    for _ in range(20):
        own = RULE.fitted_to(clips(np.r_[rng.normal(0.1, 0.1, (31, 4)), [[0.8, 0.1, 0.1, 0.1]]]))
        assert np.mean(best_scores(own, members) > 0.95) > named - 0.02
        assert np.mean(best_scores(own, strangers) > 0.95) < 0.05


def test_whitening_is_that_of_the_factor_analyzer(rng):
    loadings = np.linalg.qr(rng.normal(size=(12, 3)))[0] * [3, 1, 0.5]
    embeddings = rng.normal(size=(5, 12))
    root = fractional_matrix_power(np.eye(12) + loadings @ loadings.T, -0.5).real
    np.testing.assert_allclose(whitened(embeddings, loadings), unit(embeddings @ root), atol=1e-9)
