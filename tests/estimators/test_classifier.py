import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.datasets import load_iris
from support.tables import blobs, draw, punched, random_mixture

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


def few_labels(y, rng, each=5):
    kept = np.concatenate([rng.choice(np.flatnonzero(y == k), each, False) for k in np.unique(y)])
    return np.where(np.isin(np.arange(len(y)), kept), y, -1)


def test_unlabelled_rows_help_a_few_labelled_ones(rng):
    X, y = load_iris(return_X_y=True)
    partial, X = few_labels(y, rng), punched(X, rng, 0.05)
    model = MixtureClassifier(semi_supervised=True).fit(X, partial)
    alone = MixtureClassifier().fit(X[partial >= 0], partial[partial >= 0])
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.score(X, y) > max(0.9, alone.score(X, y) + 0.05)
    assert (model.transduction_ == np.where(partial < 0, model.predict(X), partial)).all()
    assert np.diff(model.estimators_[0].lower_bounds_).min() > -1e-8


@pytest.mark.parametrize(
    "estimator", [None, FactorMixture(1, 2), FactorMixture(1, 2, dof="fit")], ids=repr
)
def test_unlabelled_rows_supply_a_column_that_a_class_s_labelled_rows_lack(estimator):
    X, y = load_iris(return_X_y=True)
    partial, holed = np.where(np.arange(150) % 10, -1, y), X.copy()
    holed[partial == 0, 2] = np.nan
    model = MixtureClassifier(estimator, semi_supervised=True, random_state=0).fit(holed, partial)
    assert (model.transduction_ == y).mean() > 0.9
    assert model.estimators_[0].means_[0, 2] == pytest.approx(X[y == 0, 2].mean(), abs=0.05)
    holed[partial == -1, 2] = np.nan
    with pytest.raises(ValueError, match=r"class 0.*no values"):
        model.fit(holed, partial)


def test_partial_labels_end_at_a_fixed_point_of_their_em(rng):
    X, y = load_iris(return_X_y=True)
    partial = few_labels(y, rng)
    estimator = GaussianMixture(tol=1e-12, max_iter=999, reg_covar=0)
    model = MixtureClassifier(estimator, semi_supervised=True).fit(X, partial)
    shares = np.where(partial[:, None] < 0, model.predict_proba(X), np.eye(3)[y])
    np.testing.assert_allclose(model.class_prior_, shares.mean(axis=0), atol=1e-5)
    for fitted, own in zip(model.estimators_, shares.T, strict=True):
        wanted = np.cov(X.T, aweights=own, bias=True)
        np.testing.assert_allclose(fitted.covariances_[0], wanted, atol=1e-5)


def test_minus_one_is_a_class_unless_asked_and_marks_sequences_among_names(rng):
    X = rng.normal(size=(600, 2)) * np.tile(np.repeat([1, 4], 100), 3)[:, None]
    options = {"lengths": [100] * 6}
    assert MixtureClassifier().fit(X, [-1, 1] * 3, **options).classes_.tolist() == [-1, 1]
    names = ["calm", "wild", -1, -1, -1, -1]
    for y in names, np.array(names, object), np.array(names).astype(object):
        model = MixtureClassifier(semi_supervised=True).fit(X, y, **options)
        assert model.transduction_.tolist() == ["calm", "wild"] * 3
    with pytest.raises(ValueError, match="Every label is −1"):
        MixtureClassifier(semi_supervised=True).fit(X, [-1] * 600)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"semi_supervised": True}, "every label"),
        ({"estimator": FactorMixture(dof=4)}, "Student"),
        ({"estimator": GaussianMixture(covariance_type="VEV")}, "VEV"),
    ],
)
def test_mce_refuses_what_it_cannot_train(options, cause):
    with pytest.raises(ValueError, match=cause):
        MixtureClassifier(mce=True, **options).fit(*load_iris(return_X_y=True))
