import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from sklearn import datasets
from sklearn.base import clone
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.preprocessing import scale
from support.tables import (
    blobs,
    conditional,
    draw,
    matrices_of,
    observed_joint,
    punched,
    random_mixture,
)

from kowairo import (
    BayesianFactorMixture,
    FactorMixture,
    GaussianMixture,
    MixtureClassifier,
    MixtureImputer,
    MixtureOutlierDetector,
    StudentMixture,
    load_estimator,
    select_mixture,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
MODELS = [
    GaussianMixture(2),
    GaussianMixture(2, covariance_type="diag"),
    StudentMixture(2, dof=9),
    FactorMixture(2, 2, dof=9),
    BayesianFactorMixture(3, 2),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_scores_and_fillings_are_those_of_the_observed_columns(model, rng):
    X = punched(blobs(200, 10, 2, spread=0.6), rng)
    X[0] = np.nan
    imputer = MixtureImputer(model, random_state=0).fit(X)
    fitted, rows = imputer.estimators_[0], X[:30]
    joint = observed_joint(mixture := fitted._mixture(), rows)
    assert_allclose(fitted.score_samples(rows), logsumexp(joint, axis=1), atol=1e-9)
    assert_allclose(fitted.predict_proba(rows)[0], fitted.weights_)
    parts = list(zip(mixture.means, matrices_of(mixture), strict=True))
    each = np.array([[conditional(*part, row)[0] for part in parts] for row in rows])
    shares = softmax(joint, axis=1)
    assert_allclose(imputer.transform(rows), np.einsum("nm,nmd->nd", shares, each), atol=1e-9)
    if hasattr(fitted, "loadings_"):
        regressions = np.linalg.solve(fitted.covariances_, fitted.loadings_)
        wanted = np.einsum("nm,nmd,mdq->nq", shares, each - fitted.means_, regressions)
        assert_allclose(fitted.transform(rows), wanted, atol=1e-9)


@pytest.mark.parametrize("model", MODELS[:4], ids=repr)
def test_draws_have_the_conditional_mean_and_covariance(model, rng):
    X = blobs(400, 10, 1)
    model = clone(model).set_params(n_components=1)
    imputer = MixtureImputer(model, sample_posterior=True, random_state=0).fit(X)
    row, mixture = np.where(np.arange(10) % 3, 2 * X[0], np.nan), imputer.estimators_[0]._mixture()
    mean, covariance, distance = conditional(mixture.means[0], matrices_of(mixture)[0], row)
    if mixture.dof is not None:
        covariance *= (9 + distance) / (9 + 6 - 2)
    draws = imputer.transform(np.tile(row, (30_000, 1)))
    assert_allclose(draws.mean(axis=0), mean, atol=0.04)
    assert_allclose(np.cov(draws.T), covariance, atol=0.04 * covariance.max())


def test_draws_keep_both_modes_where_the_mean_falls_between(rng):
    X = np.column_stack([rng.normal(size=900), rng.normal(size=900) + 20 * (np.arange(900) < 300)])
    imputer = MixtureImputer(GaussianMixture(2), sample_posterior=True, random_state=0).fit(X)
    draws = imputer.transform(np.tile([0, np.nan], (3000, 1)))[:, 1]
    assert np.mean(abs(draws - 20) < 5) == pytest.approx(1 / 3, abs=0.05)
    assert np.mean(abs(draws) < 5) == pytest.approx(2 / 3, abs=0.05)


def test_values_missing_at_random_get_the_closed_form_estimate(rng):
    """The second column is lost wherever the first is high. The estimate is then a regression."""
    X = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 1000)
    x, y = X[X[:, 0] < 0].T
    X[X[:, 0] > 0, 1] = np.nan
    model = GaussianMixture(tol=1e-14, reg_covar=0, max_iter=999).fit(X)
    slope, intercept = np.polyfit(x, y, 1)
    line = np.array([1, slope])
    wanted = X[:, 0].var() * np.outer(line, line) + np.diag([0, np.var(y - slope * x)])
    assert_allclose(model.means_[0], X[:, 0].mean() * line + [0, intercept], atol=1e-5)
    assert_allclose(model.covariances_[0], wanted, atol=1e-5)


def test_factors_with_holes_stay_linear_in_the_columns_and_climb(rng):
    d = 3000
    X = punched(rng.normal(size=(60, 2)) @ rng.normal(size=(2, d)) + rng.normal(size=(60, d)), rng)
    model = FactorMixture(1, 2, max_iter=5, tol=0, random_state=0)
    model.fit(X)  # its start loads the compiler, which must not count
    tracemalloc.start()
    model.fit(X).transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * d * d / 4
    assert np.diff(model.lower_bounds_).min() > 0


@pytest.mark.parametrize("name", ["iris", "wine", "diabetes"])
def test_by_default_it_imputes_no_worse_than_scikit_learn(name, rng):
    X = scale(getattr(datasets, f"load_{name}")().data)
    holed = punched(X, rng, 0.2)
    ours, *theirs = (
        np.linalg.norm(imputer.fit_transform(holed) - X)
        for imputer in (MixtureImputer(random_state=0), IterativeImputer(), KNNImputer())
    )
    assert ours <= min(theirs)


@pytest.mark.parametrize(("n", "d"), [(6000, 6), (300, 70)], ids=["long", "wide"])
def test_by_default_it_nears_the_true_model_in_any_units(n, d, rng):
    truth, units = random_mixture("UCU", 3, d, rng), np.geomspace(1e-8, 1e8, d)
    holed = punched(X := draw(truth, n, rng), rng, 0.2)
    ours = MixtureImputer(random_state=0).fit_transform(holed * units) / units
    true = MixtureImputer(FactorMixture(3, 2, tie="noise", n_init=3), random_state=0)
    assert np.linalg.norm(ours - X) < 1.15 * np.linalg.norm(true.fit_transform(holed) - X)


def test_by_default_it_follows_a_regression_where_holes_depend_on_another_column(rng):
    X = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 3000)
    holed, lost = X.copy(), X[:, 0] > -0.3
    holed[lost, 1] = np.nan
    imputer = MixtureImputer(random_state=0).fit(holed)
    errors = (imputer.transform(holed) - X)[lost, 1]
    assert abs(errors.mean()) < 0.15  # the column's mean would be 1.5 too low
    assert np.sqrt(np.mean(errors**2)) < 0.48  # the true regression's is 0.44
    usual, freak = imputer.transform([[2, np.nan], [100, np.nan]])[:, 1]
    assert np.nanmax(holed[:, 1]) < usual < freak < 5


def test_a_freak_value_does_not_stretch_the_limits(rng):
    X = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 3000)
    X[X[:, 0] > -0.3, 1] = np.nan
    X[0] = -20
    assert -22 < MixtureImputer(random_state=0).fit(X).limits_[0, 1] < -19.9


def test_a_constant_column_is_drawn_as_that_constant(rng):
    holed = punched(np.column_stack([blobs(100, 3), np.full(100, 7.0)]), rng)
    drawn = MixtureImputer(sample_posterior=True, random_state=0).fit_transform(holed)
    assert_allclose(drawn[:, 3], 7)


def test_a_frame_keeps_its_names_and_values_and_the_imputer_is_saved(rng, tmp_path):
    frame = pd.DataFrame(punched(blobs(100, 3), rng), columns=list("abc")).assign(d=7.0)
    frame = frame.astype({"a": "Float64"})
    imputer = MixtureImputer(random_state=0).set_output(transform="pandas").fit(frame)
    filled, has = imputer.transform(frame), frame.notna().to_numpy()
    assert filled.columns.tolist() == list("abcd")
    assert np.isfinite(filled.to_numpy()).all()
    assert_array_equal(filled.to_numpy()[has], frame.to_numpy()[has])
    imputer.save(tmp_path / "imputer")
    assert_allclose(load_estimator(tmp_path / "imputer").transform(frame), filled)


@pytest.mark.parametrize(
    "fit",
    [
        GaussianMixture(2).fit,
        FactorMixture(2, dof="fit").fit,
        MixtureImputer().fit,
        MixtureOutlierDetector().fit,
        lambda X: MixtureClassifier().fit(X, np.arange(len(X)) % 2),
        select_mixture,
    ],
)
def test_an_empty_column_and_infinity_are_named(fit, rng):
    frame = pd.DataFrame(punched(blobs(100, 3), rng), columns=list("abc"))
    with pytest.raises(ValueError, match=r"no values.*\['b'\]"):
        fit(frame.assign(b=np.nan))
    frame.iloc[5, 2] = -np.inf
    with pytest.raises(ValueError, match="infinity"):
        fit(frame)
