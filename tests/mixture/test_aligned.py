import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import softmax
from support.tables import draw, joint_log_densities, matrices_of, random_mixture

from kowairo.mixture import prior
from kowairo.mixture.aligned import UBM
from kowairo.mixture.estep import accumulate
from kowairo.mixture.rows import Rows
from kowairo.mixture.statistics import Moments


def joint(mixture, rows):
    return joint_log_densities(mixture.weights, mixture.means, matrices_of(mixture), rows)


def masses(background, rows):
    """Posteriors times Student's weights, from their definitions."""
    best = joint(background, rows).argmax(axis=1)
    deviations = rows - background.means[best]
    distances = np.vecdot(
        deviations, np.linalg.solve(matrices_of(background)[best], deviations[..., None])[..., 0]
    )
    shares, d = softmax(joint(background, rows), axis=1), rows.shape[1]
    return shares * (shares > 0.01) * ((1 + d) / (1 + distances.clip(d / 4)))[:, None]


@pytest.fixture(params=[6, 20], ids=["triangular", "Woodbury"])
def background(request, rng):
    return random_mixture("UCU", 4, request.param, rng, spread=0.7)


def ratio(aligner, model, rows):
    bank = aligner.bank(aligner.coefficients(model).reshape(1, -1))
    return aligner.expand([aligner.moments(rows.astype("f4"))]).llrs(bank).item()


def test_without_offsets_a_ratio_is_the_weighted_mean_over_rows(background, rng):
    model = random_mixture("full", *background.means.shape, rng)
    rows = draw(background, 200, rng)
    weights = masses(background, rows)
    expected = (weights * (joint(model, rows) - joint(background, rows))).sum() / weights.sum()
    assert ratio(UBM(background, 1e-12 * np.eye(3)), model, rows) == pytest.approx(
        expected, rel=1e-4
    )


def test_with_offsets_each_side_gets_its_best_one(background, rng):
    """Where the model has the background's covariances, one Newton step is exact."""
    model = type(background)(background.weights, background.means + 0.5, background.covariance)
    rows, spread = draw(model, 200, rng), np.diag([0.5, 1.0, 2.0])
    weights = masses(background, rows) / masses(background, rows).sum()

    def best(mixture):
        def loss(offset):
            moved = rows - np.pad(offset, (0, rows.shape[1] - 3))
            return (
                offset @ np.linalg.solve(spread, offset) / 2
                - (weights * joint(mixture, moved)).sum()
            )

        return -minimize(loss, np.zeros(3)).fun

    expected = best(model) - best(background)
    assert ratio(UBM(background, spread), model, rows) == pytest.approx(expected, abs=1e-4)


def test_map_blends_moments_about_the_new_mean(background, rng):
    rows = draw(background, 100, rng) + 0.3
    statistics = accumulate(background.density, Rows(rows), Moments(background.means, dense=True))
    adapted = prior.adapt(background, statistics, 16, 50)
    for m, shares in enumerate(softmax(joint(background, rows), axis=1).T):
        mean = (shares @ rows + 16 * background.means[m]) / (shares.sum() + 16)
        move = background.means[m] - mean
        scatter = (rows - mean).T * shares @ (rows - mean)
        scatter += 50 * (matrices_of(background)[m] + np.outer(move, move))
        assert_allclose(adapted.means[m], mean)
        assert_allclose(adapted.covariance.matrices[m], scatter / (shares.sum() + 50))
