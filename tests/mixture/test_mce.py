from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.tables import STRUCTURES, draw, random_mixture, random_noise, scipy_log_densities

from kowairo.mixture import mce
from kowairo.mixture.classes import Classes
from kowairo.mixture.covariance import Diagonal, Factored, Full
from kowairo.mixture.families import family_named
from kowairo.mixture.model import Mixture
from kowairo.mixture.sequences import Sequences

M, D, GAMMA = 3, 5, 0.7


def naive_loss(mixtures, clips, labels, eta):
    """Equations 15 to 17."""
    total = 0
    for clip, label in zip(clips, labels, strict=True):
        g = np.array([scipy_log_densities(mixture, clip).mean() for mixture in mixtures])
        rivals = np.delete(g, label)
        rival = rivals.max() if np.isinf(eta) else np.log(np.exp(eta * rivals).mean()) / eta
        total += 1 / (1 + np.exp(-GAMMA * (rival - g[label])))
    return total


def problem(structure, rng):
    mixtures = [random_mixture(structure, M, D, rng, spread=0.5) for _ in range(3)]
    labels = np.arange(9) % 3
    clips = [draw(mixtures[label], rng.integers(1, 9), rng) for label in labels]
    return Classes(family_named(structure, 2, 0.0), mixtures), clips, labels


def nudges(structure, mixture, rng):
    """For each parameter: a direction that the family allows, and the mixture moved along it."""
    weights, means, covariance = mixture.weights, mixture.means, mixture.covariance
    a, b = rng.normal(size=M), rng.normal(size=(M, D))
    yield (
        "logits",
        a,
        lambda h: replace(mixture, weights=weights * np.exp(h * a) / (weights @ np.exp(h * a))),
    )
    yield "means", b, lambda h: replace(mixture, means=means + h * b)

    def with_covariance(make):
        return lambda h: Mixture(weights, means, make(h))

    if isinstance(covariance, Diagonal):
        c = rng.normal(size=(M, D if structure == "diag" else 1)) * np.ones(D)
        yield (
            "log_noise",
            c,
            with_covariance(lambda h: Diagonal(covariance.variances * np.exp(h * c))),
        )
    elif isinstance(covariance, Full):
        root = np.linalg.cholesky(covariance.matrices)
        w = rng.normal(size=root.shape)
        yield "loadings", w, with_covariance(lambda h: Full((root + h * w) @ (root + h * w).mT))
    else:
        w, c = (
            rng.normal(size=covariance.loadings.shape),
            np.log(random_noise(structure, M, D, rng)),
        )
        yield (
            "loadings",
            w,
            with_covariance(lambda h: Factored(covariance.loadings + h * w, covariance.noise)),
        )
        yield (
            "log_noise",
            c,
            with_covariance(
                lambda h: Factored(covariance.loadings, covariance.noise * np.exp(h * c))
            ),
        )


@pytest.mark.parametrize("eta", [np.inf, 2.0])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_the_gradient_matches_finite_differences(structure, eta, rng):
    classes, clips, labels = problem(structure, rng)
    sequences = Sequences.of(clips)
    value, slopes = mce.loss(classes.scores(sequences), labels, eta, GAMMA)
    assert value == pytest.approx(naive_loss(classes.mixtures, clips, labels, eta))
    gradient = classes.gradients(sequences, slopes)[0]
    for name, direction, moved in nudges(structure, classes.mixtures[0], rng):
        up, down = (
            naive_loss([moved(h), *classes.mixtures[1:]], clips, labels, eta) for h in (1e-5, -1e-5)
        )
        assert np.vdot(getattr(gradient, name), direction) == pytest.approx(
            (up - down) / 2e-5, rel=1e-5, abs=1e-8
        ), name


@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_a_small_step_lowers_the_loss_and_stays_in_the_family(structure, normalised, rng):
    classes, clips, labels = problem(structure, rng)
    sequences = Sequences.of(clips)
    before, slopes = mce.loss(classes.scores(sequences), labels, np.inf, GAMMA)
    later = classes.stepped(sequences, slopes, 0.003, normalised=normalised)
    assert naive_loss(later.mixtures, clips, labels, np.inf) < before
    if isinstance(covariance := later.mixtures[0].covariance, Factored):
        noise, weights = covariance.noise * np.ones((M, 1)), np.full(M, 1 / M)
        assert_allclose(classes.family.fit_noise(weights, noise, noise), covariance.noise)
        assert covariance.loadings.shape == classes.mixtures[0].covariance.loadings.shape


@pytest.mark.parametrize("structure", ["diag", "full", "UCU", "CUU"])
def test_a_normalised_step_does_not_depend_on_the_units(structure, rng):
    classes, clips, labels = problem(structure, rng)
    units, sequences = np.geomspace(1e-3, 1e3, D), Sequences.of(clips)

    def scaled(mixture):
        match mixture.covariance:
            case Diagonal(variances):
                covariance = Diagonal(variances * units**2)
            case Full(matrices):
                covariance = Full(matrices * np.outer(units, units))
            case Factored(loadings, noise):
                covariance = Factored(loadings * units[:, None], noise * units**2)
        return Mixture(mixture.weights, mixture.means * units, covariance)

    _, slopes = mce.loss(classes.scores(sequences), labels, np.inf, GAMMA)
    plain = classes.stepped(sequences, slopes, 0.1, normalised=True).mixtures[0]
    other = replace(classes, mixtures=[scaled(mixture) for mixture in classes.mixtures])
    other = other.stepped(
        Sequences(sequences.values * units, sequences.lengths), slopes, 0.1, normalised=True
    )
    assert_allclose(other.mixtures[0].means, scaled(plain).means)
    assert_allclose(other.mixtures[0].covariance.variances, scaled(plain).covariance.variances)
