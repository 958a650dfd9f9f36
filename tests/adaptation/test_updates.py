from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import ward
from support.acoustic import random_model, statistics_of

from kowairo.adaptation.alignment import Accumulator
from kowairo.adaptation.choice import (
    COMMANDS,
    FREE_TEXT,
    Estimator,
    Method,
    Settings,
    description_lengths,
)
from kowairo.adaptation.mllr import Regression
from kowairo.adaptation.smoothing import VectorField, map_weights, pooled_weights
from kowairo.adaptation.tree import _ward


def affine(means, rng, mask=1):
    d = means.shape[1]
    return means + means @ (0.3 * rng.normal(size=(d, d)) * mask) + rng.normal(size=d)


def gain(model, means, statistics):
    """The change in Σ posterior · log-density."""
    counts, sums = statistics.counts[0][:, None], statistics.sums
    return (
        (sums * (means - model.means) - counts * (means**2 - model.means**2) / 2) / model.variances
    ).sum()


@pytest.mark.parametrize(
    ("shape", "mask"),
    [("full", 1), ("block", np.kron(np.eye(2), np.ones((3, 3)))), ("diagonal", np.eye(6))],
)
def test_a_known_affine_change_is_recovered_even_for_unseen_gaussians(shape, mask, rng):
    model = random_model(rng, k=8, bounds=(0, 6), windows=2)
    truth = affine(model.means, rng, mask)
    statistics = statistics_of(model, truth, 1e6 * (np.arange(96) % 2), rng)
    regression = Regression(model, shape)
    assert_allclose(
        regression.means(regression.solve(regression.equations(statistics), 1.0), 1),
        truth,
        atol=5e-3,
    )
    assert regression.n_parameters == 6 + np.count_nonzero(mask * np.ones((6, 6)))


def test_one_pass_prices_every_class_count(rng):
    model = random_model(rng, k=8, bounds=(0, 2, 5))
    statistics = statistics_of(model, model.means + rng.normal(size=model.means.shape), 20, rng)
    estimator = Estimator(Regression(model), [statistics])
    models = (estimator.adapted(Settings(count, {"mllr": 30})) for count in range(1, 7))
    assert_allclose(estimator.gains(30), [gain(model, m.means, statistics) for m in models])


def test_a_class_without_data_takes_the_transform_of_its_parent(rng):
    model = random_model(rng, k=8)
    regression = Regression(model)
    statistics = statistics_of(model, affine(model.means, rng), 50 * (np.arange(96) >= 16), rng)
    (transforms,) = regression.solve(regression.equations(statistics), 100)
    leaf = regression.tree.classes(6)[0]
    assert_allclose(transforms[leaf], transforms[regression.tree.parents[leaf]], atol=1e-9)


@pytest.mark.parametrize("criterion", ["heldout", "mdl", "textbook"])
@pytest.mark.parametrize("count", [1, 3])
def test_each_criterion_finds_the_true_class_count(criterion, count, rng):
    model = random_model(rng, k=8)
    regression, truth = Regression(model), model.means.copy()
    classes = regression.tree.classes(count)[regression.tree.leaves[0]]
    for node in np.unique(classes):
        truth[classes == node] = affine(truth[classes == node], rng)
    folds = [statistics_of(model, truth, 200, rng) for _ in range(5)]
    assert (
        Estimator(regression, folds).choose(Method(criterion, alpha=30), COMMANDS).classes == count
    )


def test_the_criterion_of_the_paper_by_hand():
    # With log N = 2, the penalty is α·log C: 0, 6.9, 11.0 and 13.9.
    lengths = description_lengths(np.array([0, 8, 13, 15]), np.exp(2), alpha=10)
    assert_allclose(lengths, [0, -1.1, -2.0, -1.1], atol=0.05)


def test_map_follows_its_formulas(rng):
    model = random_model(rng)
    statistics = statistics_of(model, model.means + 1, 3, rng)
    adapted = Estimator(Regression(model), [statistics]).adapted(
        Settings(0, {"map": 5, "weights": 7})
    )
    assert_allclose(adapted.means, (5 * model.means + statistics.sums) / (5 + statistics.counts.T))
    expected = (7 * model.weights + statistics.choices) / (
        7 + statistics.choices.sum(axis=2, keepdims=True)
    )
    assert_allclose(adapted.weights, expected, atol=1e-6)
    assert_allclose(
        map_weights(0.9 * model.weights, statistics.choices, 7).sum(axis=2), 0.9, atol=1e-6
    )


def test_smoothing_gives_unseen_gaussians_the_shifts_of_their_neighbours(rng):
    model = random_model(rng, k=16)
    model.means[96:] += 50
    shifts, seen = np.where(np.arange(192) < 96, 1.0, -2.0)[:, None], np.arange(192) % 2
    statistics = statistics_of(model, model.means + shifts, 1e7 * seen, rng)
    assert_allclose(
        VectorField(model, statistics).smoothed(model.means, statistics, 1e-3),
        model.means + shifts,
        atol=0.02,
    )


def test_held_out_speech_shows_a_gain_only_if_it_is_of_the_same_speaker(rng):
    model = random_model(rng, k=8)
    change = affine(model.means, rng) - model.means
    for signs in (1, 1), (1, -1):
        folds = [statistics_of(model, model.means + sign * change, 50, rng) for sign in signs]
        assert (np.sign(Estimator(Regression(model), folds).held_out_gains(300)) == signs[1]).all()


@given(st.integers(0, 999), st.integers(1, 6))
def test_the_papers_estimator_is_each_class_s_weighted_least_squares(seed, count):
    rng = np.random.default_rng(seed)
    model = random_model(rng, k=8)
    statistics = statistics_of(model, model.means + rng.normal(size=model.means.shape), 9, rng)
    estimator = Estimator(regression := Regression(model, "full"), [statistics])
    settings = estimator.choose(Method(count, estimator="ml"), FREE_TEXT)
    found, counts = estimator.adapted(settings).means, statistics.counts[0]
    classes = regression.tree.classes(count)[regression.tree.leaves[0]]
    for own in (classes == node for node in np.unique(classes)):
        extended = np.insert(model.means[own], 0, 1, axis=1)
        for i in range(4):
            weights = np.sqrt(counts[own] / model.variances[own, i])
            heard = statistics.sums[own, i] / counts[own].clip(1)
            row = np.linalg.lstsq(extended * weights[:, None], heard * weights)[0]
            assert_allclose(found[own, i], extended @ row, atol=1e-4)


def test_with_no_prior_a_class_without_data_stands_still(rng):
    model = random_model(rng, k=8)
    statistics = statistics_of(model, affine(model.means, rng), 50 * (np.arange(96) >= 16), rng)
    means = Estimator(Regression(model), [statistics]).adapted(Settings(6, {"mllr": 0})).means
    assert_allclose(means[:16], model.means[:16])


@given(st.integers(0, 999))
def test_a_state_that_was_never_heard_learns_from_the_others_of_its_codebook(seed):
    rng = np.random.default_rng(seed)
    model = random_model(rng, k=5)
    model = replace(model, members=model.members[::2], codebooks=np.arange(12) // 2)
    truth = model.weights * rng.uniform(0.2, 5, (6, 1, 5)).repeat(2, axis=0)
    truth /= truth.sum(axis=2, keepdims=True)
    choices = 1e9 * truth * (np.arange(12) % 2)[:, None, None]
    assert_allclose(pooled_weights(model, choices), truth, atol=1e-3)
    assert_allclose(pooled_weights(model, 0 * choices), model.weights, atol=1e-6)


@given(st.integers(0, 999), st.integers(2, 20))
def test_wards_method_agrees_with_scipy(seed, n):
    points, groups = np.random.default_rng(seed).normal(size=(n, 3)), [(i,) for i in range(n)]
    for ours, theirs in zip(_ward(points), ward(points).astype(int), strict=True):
        assert ours == [groups[i] for i in theirs[:2]]
        groups.append(tuple(sorted(ours[0] + ours[1])))


def test_gaussians_under_the_floor_stay_where_they_are(english, rng):
    model = english.model
    counts = np.full(model.movable.shape, 5.0)
    statistics = Accumulator(counts, 5.0 * (model.means + 1), np.zeros_like(model.weights))
    means = (
        Estimator(Regression(model), [statistics])
        .adapted(Settings(3, {"mllr": 1e-3, "vfs": 5, "map": 5}))
        .means
    )
    assert (~model.movable).sum() == 18
    assert_allclose(means - model.means, model.movable.T.repeat(13, axis=1), atol=1e-3)
