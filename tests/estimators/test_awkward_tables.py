"""Tables that break other mixture libraries."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from support.tables import blobs

from kowairo import FactorMixture, GaussianMixture

MAKERS = {
    **{kind: partial(GaussianMixture, covariance_type=kind) for kind in ("full", "tied", "diag")},
    "spherical": partial(GaussianMixture, covariance_type="spherical"),
    **{tie: partial(FactorMixture, tie=tie) for tie in ("none", "noise", "loadings", "both")},
}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(params=MAKERS)
def make(request):
    return partial(MAKERS[request.param], random_state=0)


def variances(model):
    return model._mixture().covariance.variances


@pytest.mark.parametrize("n", [200, 100_000])
def test_float32_rows_of_9999_and_0_get_the_least_variance(make, n):
    X = np.repeat(np.float32([[9999, 9999, 0], [0, 0, 9999]]), n // 2, axis=0)
    model = make(2).fit(X)
    assert_allclose(np.sort(model.means_[:, 0]), [0, 9999], atol=1e-9)
    assert_allclose(variances(model), 1e-6, rtol=1e-3)


@pytest.mark.parametrize("n", [200, 100_000])
def test_tight_float32_clusters_far_apart_get_the_float64_answer(make, n, rng):
    X = (rng.normal(0, 0.5, (n, 4)) + 1e6 * (np.arange(n)[:, None] % 2)).astype(np.float32)
    model, exact = make(2).fit(X), X.astype(np.float64)
    order = model.means_[:, 0].argsort()
    assert_allclose(
        model.means_[order], [exact[::2].mean(0), exact[1::2].mean(0)], atol=1e-5, rtol=0
    )
    assert variances(model).mean() == pytest.approx(
        (exact[::2].var(0) + exact[1::2].var(0)).mean() / 2, rel=0.01
    )
    assert_allclose(model.score_samples(X), model.score_samples(exact), atol=1e-4)


@pytest.mark.parametrize("kind", ["full", "diag", "none", "loadings"])
def test_columns_in_wildly_different_units_scale_the_model(kind):
    X, units = blobs(40_000, 4, 2, spread=8), np.array([1e-9, 1, 1e4, 1e9])
    options = {"reg_covar": 0, "tol": 1e-4, "random_state": 0}
    plain = MAKERS[kind](2, **options).fit(X)
    scaled = MAKERS[kind](2, means_init=plain.means_ * units, **options).fit(
        (X * units).astype("f4")
    )
    assert scaled.score(X * units) + np.log(units).sum() == pytest.approx(plain.score(X), abs=0.01)


@pytest.mark.parametrize("init", ["kmeans", "lbg", "k-means++", "random_from_data", "random"])
@pytest.mark.parametrize(
    "X",
    [
        np.ones((50, 3)),
        np.tile(np.eye(3)[:2], (25, 1)),
        np.column_stack([blobs(50, 2), np.full(50, 7.0)]),
        blobs(8, 90),
    ],
    ids=["one row", "two rows", "constant column", "wide"],
)
def test_degenerate_tables_give_a_finite_model(make, X, init):
    model = make(4, init_params=init).fit(X)
    assert np.isfinite(model.score_samples(X)).all()
    assert variances(model).min() > 0
    assert model.weights_.sum() == pytest.approx(1)


def test_a_singular_model_is_an_error_that_names_the_remedy(make):
    with pytest.raises(ValueError, match="Raise reg_covar"):
        make(2, reg_covar=0).fit(np.ones((50, 3)))


def test_whole_weights_equal_repeated_rows(make, rng):
    X, weights = blobs(300), rng.integers(0, 4, 300)
    options = {"means_init": X[:3], "max_iter": 10, "tol": 0}
    weighted = make(3, **options).fit(X, sample_weight=weights)
    repeated = make(3, **options).fit(X.repeat(weights, axis=0))
    assert_allclose(weighted.means_, repeated.means_)
    assert_allclose(weighted.covariances_, repeated.covariances_)
    assert weighted.lower_bound_ == pytest.approx(repeated.lower_bound_)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [(np.ones(5), "600 rows"), (-np.ones(600), "negative"), (np.zeros(600), "zero")],
)
def test_wrong_weights_are_refused(weights, cause):
    with pytest.raises(ValueError, match=cause):
        GaussianMixture(2).fit(blobs(), sample_weight=weights)


def test_several_starts_keep_the_best(make, capsys):
    X = blobs(200, 4, 15)
    model = make(4, n_init=6, init_params="random_from_data", tol=1e-6, max_iter=500, verbose=1)
    labels = model.fit_predict(X)
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Start")]
    bounds = [float(line.split()[-1]) for line in lines]
    assert len(set(bounds)) > 1
    assert model.lower_bound_ == pytest.approx(max(bounds), abs=1e-5)
    assert model.score(X) == pytest.approx(max(bounds), abs=1e-4)
    assert_array_equal(labels, model.fit(X).predict(X))


@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("i2", "F")])
def test_memory_does_not_grow_with_a_read_only_map(tmp_path, rng, dtype, order):
    values = rng.integers(0, 100, (6_000_000, 3), dtype="i2").astype(dtype, order)
    np.save(tmp_path / "rows.npy", values)
    X = np.load(tmp_path / "rows.npy", mmap_mode="r")
    GaussianMixture(4, max_iter=2).fit(X[:100_000])  # compiling takes memory too
    tracemalloc.start()
    GaussianMixture(4, max_iter=2).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(X)


def test_running_out_of_iterations_is_not_convergence(make):
    with pytest.warns(ConvergenceWarning, match="did not converge in 2 iterations"):
        model = make(3, max_iter=2, tol=1e-12).fit(blobs(spread=0.5))
    assert not model.converged_


@pytest.mark.parametrize("n", [100, 100_000])
@pytest.mark.parametrize("init", ["kmeans", "lbg", "random"])
def test_infinity_is_refused(make, n, init):
    X = blobs(n)
    X[-3, 1] = np.inf
    with pytest.raises(ValueError, match="contains infinity"):
        make(2, init_params=init).fit(X)


def test_a_data_frame_keeps_its_column_names(make):
    frame = pd.DataFrame(blobs(d=3), columns=["a", "b", "c"])
    model = make(2).fit(frame)
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["c", "b", "a"]])


def test_a_warm_start_continues_the_last_fit(make):
    X = blobs(spread=0.7)
    at_once = make(3, max_iter=6, tol=0).fit(X)
    in_turns = make(3, max_iter=3, tol=0, warm_start=True).fit(X).fit(X)
    assert_allclose(in_turns.means_, at_once.means_)


def test_one_huge_value_in_a_small_table_does_not_blur_the_other_clusters(rng):
    X = rng.normal(size=(301, 2)) + 10 * (np.arange(301) % 3)[:, None]
    X[-1, 0] = 1e30
    means = np.sort(GaussianMixture(4, random_state=0).fit(X).means_[:, 0])
    assert_allclose(means[:3], [0, 10, 20], atol=0.3)
