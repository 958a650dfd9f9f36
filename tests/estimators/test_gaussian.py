import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture as peer
from support.tables import blobs

from kowairo import GaussianMixture

KINDS = ["full", "tied", "diag", "spherical"]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def fitted_pair(kind, X, iterations):
    first = peer.GaussianMixture(4, covariance_type=kind, max_iter=1, random_state=0).fit(X)
    options = {
        "covariance_type": kind,
        "weights_init": first.weights_,
        "means_init": first.means_,
        "precisions_init": first.precisions_,
        "max_iter": iterations,
        "tol": 0,
    }
    return GaussianMixture(4, **options).fit(X), peer.GaussianMixture(4, **options).fit(X)


@pytest.mark.parametrize("iterations", [1, 2, 15])
@pytest.mark.parametrize("kind", KINDS)
def test_follows_the_iterates_of_scikit_learn(kind, iterations):
    ours, theirs = fitted_pair(kind, blobs(spread=1), iterations)
    for name in (
        *("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"),
        *("lower_bound_", "lower_bounds_", "n_iter_", "converged_", "n_features_in_"),
    ):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9, err_msg=name)
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))


@pytest.mark.parametrize("kind", KINDS)
def test_follows_them_on_a_table_large_enough_for_float32(kind):
    ours, theirs = fitted_pair(kind, blobs(40_000, 12, 4, spread=1), 5)
    assert_allclose(ours.means_, theirs.means_, atol=1e-4)
    assert_allclose(ours.covariances_, theirs.covariances_, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_methods_equal_those_of_scikit_learn(kind):
    ours, theirs = fitted_pair(kind, blobs(), 3)
    X = blobs(seed=1)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    for name in "predict_proba", "score_samples", "score", "bic", "aic":
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-9, err_msg=name)


def test_has_the_parameters_and_defaults_of_scikit_learn():
    assert GaussianMixture().get_params() == peer.GaussianMixture().get_params()


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_its_own_start_is_no_worse_than_that_of_scikit_learn(kind):
    gains = []
    for seed in range(4):
        X = blobs(3000, 8, 12, seed)
        ours, theirs = (
            make(12, covariance_type=kind, random_state=seed).fit(X).score(X)
            for make in (GaussianMixture, peer.GaussianMixture)
        )
        gains.append(ours - theirs)
    assert np.mean(gains) > -0.005


@pytest.mark.parametrize("kind", KINDS)
def test_samples_have_the_fitted_moments(kind):
    model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(blobs(d=3))
    X, labels = model.sample(40_000)
    again = GaussianMixture(2, covariance_type=kind, means_init=model.means_, tol=1e-6).fit(X)
    assert_allclose(np.bincount(labels) / len(X), model.weights_, atol=0.01)
    assert_allclose(again.covariances_, model.covariances_, atol=0.15)


@pytest.mark.parametrize("covariances", ["right", "stale", "absent"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("lower", [False, True])
def test_a_model_of_assigned_attributes_scores_as_in_scikit_learn(kind, covariances, lower):
    X = blobs(spread=1)
    fitted = peer.GaussianMixture(4, covariance_type=kind, random_state=0).fit(X)
    given = {name: getattr(fitted, name) for name in ("weights_", "means_", "precisions_cholesky_")}
    if lower and kind in ("full", "tied"):
        given["precisions_cholesky_"] = np.linalg.cholesky(fitted.precisions_)
    if covariances != "absent":
        given["covariances_"] = fitted.covariances_ * (1 if covariances == "right" else 400)
    ours, theirs = (c(4, covariance_type=kind) for c in (GaussianMixture, peer.GaussianMixture))
    for model in ours, theirs:
        vars(model).update(given, random_state=0)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X))
    assert_allclose(ours.predict_proba(X.tolist()), theirs.predict_proba(X), atol=1e-9)
    assert ours.bic(X) == pytest.approx(theirs.bic(X))
    if covariances != "absent":
        assert_allclose(ours.sample(4000)[0].std(), theirs.sample(4000)[0].std(), rtol=0.05)
    with pytest.raises(ValueError, match="features"):
        ours.predict(X[:, 1:])
    assert ours.partial_fit(X).score(X) >= fitted.score(X) - 1e-6


def test_a_seed_is_its_value_whatever_its_type():
    fits = [
        GaussianMixture(4, init_params="random", max_iter=1, random_state=seed).fit(blobs()).means_
        for seed in (1, np.int64(1), np.uint8(1), 2)
    ]
    assert [np.array_equal(fit, fits[0]) for fit in fits] == [True, True, True, False]
