import dask.array as da
import numpy as np
import pytest
from sklearn.base import clone
from support.tables import punched

from kowairo import (
    BayesianFactorMixture,
    FactorMixture,
    GaussianMixture,
    MixtureClassifier,
    MixtureImputer,
    MixtureOutlierDetector,
    select_mixture,
)

OPTIONS = {"random_state": 0, "tol": 1e-6}  # which works in float64


@pytest.fixture
def table(rng):
    labels = rng.integers(3, size=12_000)
    return rng.normal(size=(12_000, 2)) @ rng.normal(size=(2, 5)) + rng.normal(
        6 * labels[:, None], size=(12_000, 5)
    ), labels


@pytest.mark.parametrize(
    "estimator",
    [
        GaussianMixture(3, **OPTIONS),
        GaussianMixture(3, covariance_type="diag", init_params="lbg", **OPTIONS),
        GaussianMixture(3, means_init=6.0 * np.arange(3)[:, None] * np.ones(5), **OPTIONS),
        FactorMixture(3, 2, tie="noise", n_init=4, max_iter=8, **OPTIONS),
        BayesianFactorMixture(4, 2, max_iter=5, random_state=0),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_dask_array_gives_the_model_and_scores_of_its_numpy_array(estimator, table, rng):
    (X, _), weights = table, rng.integers(3, size=12_000)
    chunked = da.from_array(X, chunks=((0, 1, 4999, *[700] * 10), (2, 3)))
    local, spread = (clone(estimator).fit(data, sample_weight=weights) for data in (X, chunked))
    np.testing.assert_allclose(spread.means_, local.means_, atol=1e-5)
    np.testing.assert_allclose(spread.covariances_, local.covariances_, atol=1e-5)
    for method in "predict", "predict_proba", "score_samples", "transform":
        if hasattr(local, method):
            lazy = getattr(local, method)(chunked)
            assert isinstance(lazy, da.Array)
            assert lazy.shape == getattr(local, method)(X).shape
            np.testing.assert_allclose(lazy.compute(), getattr(local, method)(X), atol=1e-9)
    for method in "score", "bic", "aic", "icl":
        assert getattr(local, method)(chunked) == pytest.approx(getattr(local, method)(X))


def test_t_factors_with_holes_fit_and_fill_a_dask_array_as_they_do_its_numpy_array(table, rng):
    X = punched(table[0], rng, 0.1)
    chunked, model = (
        da.from_array(X, chunks=(5000, 3)),
        FactorMixture(3, 2, dof="fit", random_state=0),
    )
    local, spread = (MixtureImputer(model).fit(data) for data in (X, chunked))
    for name in "means_", "covariances_", "dof_":
        pair = (getattr(imputer.estimators_[0], name) for imputer in (spread, local))
        np.testing.assert_allclose(*pair, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(local.transform(chunked).compute(), local.transform(X))
    flags = MixtureOutlierDetector(model).fit(X)
    np.testing.assert_array_equal(flags.predict(chunked).compute(), flags.predict(X))


def test_chunks_of_unknown_length_and_small_arrays_fit(table):
    X = table[0][:300]
    chunked = da.from_array(X, chunks=50)
    fitted = GaussianMixture(2, **OPTIONS).fit(chunked[chunked[:, 0] > 0])
    np.testing.assert_allclose(
        fitted.means_, GaussianMixture(2, **OPTIONS).fit(X[X[:, 0] > 0]).means_
    )
    best, _ = select_mixture(chunked, [1, 3], 2, "UCU", random_state=0, n_init=1, max_iter=10)
    assert best.n_components == 3


def test_a_classifier_takes_a_dask_array(table):
    X, y = table
    chunked, lengths = da.from_array(X, chunks=2500), [100] * 120
    local, spread = (MixtureClassifier(random_state=0).fit(data, y) for data in (X, chunked))
    for options in {}, {"lengths": lengths}:
        np.testing.assert_allclose(
            spread.predict_log_proba(chunked, **options),
            local.predict_log_proba(X, **options),
            atol=1e-4,
        )


def test_bad_dask_arrays_are_refused(table):
    X = table[0].copy()
    fitted = GaussianMixture(2).fit(X)
    with pytest.raises(ValueError, match="features"):
        fitted.predict(da.from_array(X[:, :4]))
    X[11_111, 2] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        GaussianMixture(2).fit(da.from_array(X, chunks=(1000, 5)))
