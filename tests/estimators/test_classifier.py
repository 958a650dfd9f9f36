import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import multivariate_normal
from support.tables import blobs, draw, random_mixture

from kowairo import MCE, BayesianFactorMixture, FactorMixture, GaussianMixture, MixtureClassifier


def sequences(count, length, seed):
    """Four classes that differ in correlations and shape, which small models cannot follow."""
    mixtures = [
        random_mixture("full", 5, 6, np.random.default_rng(k), spread=0.6) for k in range(4)
    ]
    rng, y = np.random.default_rng(seed), np.arange(count) % 4
    X = np.stack(
        [draw(mixture, count // 4 * length, rng).reshape(-1, length, 6) for mixture in mixtures],
        axis=1,
    )
    return X.reshape(-1, 6) @ (np.eye(6) + 1.0), y, np.full(count, length)


def test_one_gaussian_a_class_is_bayes_rule():
    X, y = blobs(300), np.repeat(["a", "b"], [100, 200])
    densities = [
        multivariate_normal(X[y == k].mean(0), np.cov(X[y == k].T, bias=True)) for k in "ab"
    ]
    by_row = np.column_stack([density.logpdf(X) for density in densities])
    model = MixtureClassifier(GaussianMixture(reg_covar=0)).fit(X, y)
    assert_allclose(model.predict_proba(X), softmax(by_row + np.log([1, 2]), axis=1))
    by_sequence = by_row.reshape(60, 5, 2).sum(axis=1) + np.log([1, 2])
    assert_allclose(model.predict_proba(X, lengths=[5] * 60), softmax(by_sequence, axis=1))


def test_labels_may_be_by_row_or_by_sequence():
    X, y, lengths = sequences(40, 10, 0)
    first, second = (
        MixtureClassifier(random_state=0).fit(X, labels, lengths=lengths)
        for labels in (y, y.repeat(10))
    )
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    assert first.score(X, y, lengths=lengths) == first.score(X, y.repeat(10), lengths=lengths)


@pytest.mark.parametrize("length", [1, 8])
@pytest.mark.parametrize("mce", [True, MCE(eta=2.0)], ids=["default", "finite eta"])
def test_mce_mends_models_that_are_too_simple(mce, length):
    (X, y, lengths), (T, truth, tested) = (
        sequences(8000 // length, length, seed) for seed in (1, 2)
    )
    simple = GaussianMixture(1, covariance_type="diag")
    plain, trained = (
        MixtureClassifier(simple, mce=m, random_state=0).fit(X, y, lengths=lengths)
        for m in (False, mce)
    )
    assert trained.score(T, truth, lengths=tested) > plain.score(T, truth, lengths=tested) + 0.02
    assert trained.held_out_errors_[1] < trained.held_out_errors_[0]


def test_the_form_of_the_paper_lowers_the_training_error():
    X, y, lengths = sequences(400, 8, 1)
    X = X @ np.linalg.inv(np.eye(6) + 1.0)  # this form's steps depend on the columns' scales
    simple, paper = FactorMixture(1, 1), MCE(step=0.03, gamma=2.0, held_out=0)
    plain, trained = (
        MixtureClassifier(simple, mce=m, random_state=0).fit(X, y, lengths=lengths)
        for m in (False, paper)
    )
    assert trained.mce_epochs_ == paper.epochs
    assert trained.score(X, y, lengths=lengths) > plain.score(X, y, lengths=lengths)


def test_the_starting_models_are_kept_when_training_harms():
    X, y, lengths = sequences(400, 8, 1)
    plain, trained = (
        MixtureClassifier(mce=m, random_state=0).fit(X, y, lengths=lengths)
        for m in (False, MCE(step=2.0))
    )
    assert trained.mce_epochs_ == 0
    assert_allclose(trained.predict_proba(X), plain.predict_proba(X))


@pytest.mark.parametrize(
    "estimator", [FactorMixture(2, 1, tie="both"), BayesianFactorMixture(3, 2, tie="both")]
)
def test_mce_keeps_ties_and_works_on_one_sequence_a_class(estimator):
    X, y, lengths = sequences(4, 600, 1)
    model = MixtureClassifier(estimator, mce=MCE(crop=3, epochs=3), random_state=0).fit(
        X, y, lengths=lengths
    )
    assert model.mce_epochs_ > 0
    for mixture in model.estimators_:
        assert not np.ptp(mixture.loadings_, axis=0).any()
        assert not np.ptp(mixture.noise_variance_, axis=0).any()


@pytest.mark.parametrize(
    ("estimator", "y", "lengths", "cause"),
    [
        (None, [0] * 20, None, "only one class"),
        (GaussianMixture(4), ["a"] * 17 + ["b"] * 3, None, "class b, with 3 rows: n_components=4"),
        (FactorMixture(1, 5), [0, 1] * 10, None, "n_factors=5 must be below the number of columns"),
        (None, [0, 1], [10, 9], "lengths add up to 19, but X has 20 rows"),
        (None, [0, 1], [20, 0], "at least 1"),
        (None, [0, 1, 1], [10, 10], "3 labels, but X has 20 rows in 2 sequences"),
        (None, [0, 1] * 10, [10, 10], "changes within a sequence"),
    ],
)
def test_bad_input_names_the_cause(estimator, y, lengths, cause):
    with pytest.raises(ValueError, match=cause):
        MixtureClassifier(estimator).fit(blobs(20), y, lengths=lengths)
