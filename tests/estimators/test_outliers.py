import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale
from support.tables import blobs, punched

from kowairo import (
    FactorMixture,
    GaussianMixture,
    MixtureOutlierDetector,
    StudentMixture,
    load_estimator,
    select_mixture,
)


def test_one_component_is_scipy_s_maximum_likelihood_t(rng):
    x = stats.t.rvs(3.5, 10, 2, 2000, random_state=rng)
    model = StudentMixture(tol=1e-10, max_iter=999).fit(x[:, None])
    found = model.dof_[0], model.means_.item(), model.covariances_.item() ** 0.5
    assert_allclose(found, stats.t.fit(x, 3, loc=10, scale=2), rtol=1e-3)
    assert model.n_parameters_ == 3


@pytest.mark.parametrize("dof", [15, 30, 1000])
@pytest.mark.parametrize("kind", ["full", "tied"])
def test_light_tails_are_fitted_at_the_default_tolerance(kind, dof, rng):
    X = stats.multivariate_t(np.zeros(5), df=dof).rvs(5000, random_state=rng)
    model = StudentMixture(covariance_type=kind).fit(X)
    converged = clone(model).set_params(tol=1e-9, max_iter=999).fit(X)
    assert 1 / model.dof_ == pytest.approx(1 / converged.dof_, abs=0.004)
    assert np.diff(converged.lower_bounds_).min() > -1e-10
    chosen = select_mixture(X, 1, families=kind, dof="fit", random_state=0).best
    assert 1 / chosen.dof_ == pytest.approx(1 / converged.dof_, abs=0.001)


@pytest.mark.parametrize("n", [3000, 40_000], ids=["portable", "compiled"])
def test_a_model_is_recovered_from_its_own_samples(n):
    truth = StudentMixture(2, random_state=0)
    truth.weights_, truth.means_ = np.array([0.5, 0.5]), np.array([[0.0] * 4, [30.0] * 4])
    truth.covariances_, truth.dof_ = np.array([np.eye(4), np.eye(4) + 1]), np.array([2.5, 7])
    model = clone(truth).set_params(tol=1e-5).fit(truth.sample(n)[0])
    order = model.means_[:, 0].argsort()
    assert_allclose(model.dof_[order], truth.dof_, rtol=0.2)
    assert_allclose(model.covariances_[order], truth.covariances_, atol=0.25)


@pytest.mark.filterwarnings("ignore:A component has collapsed")
@pytest.mark.parametrize("model", [StudentMixture(3), FactorMixture(3, 2, dof="fit")], ids=repr)
def test_gross_outliers_ruin_gaussians_on_wine_and_not_t_components(model):
    X, cultivars = load_wine(return_X_y=True)
    X, indices = scale(X), []
    for seed in range(5):
        dirty = np.vstack([X, np.random.default_rng(seed).uniform(-10, 10, (9, 13))])
        fits = (
            clone(model).set_params(dof=dof, random_state=seed).fit(rows)
            for dof, rows in [(None, X), (None, dirty), ("fit", dirty)]
        )
        indices.append([adjusted_rand_score(cultivars, fit.predict(X)) for fit in fits])
    clean, ruined, robust = np.mean(indices, axis=0)
    assert ruined < clean - 0.2
    assert robust > clean - 0.05


@pytest.mark.parametrize("share", [0, 0.05])
def test_collapse_onto_a_rare_flag_is_reported_and_a_constant_is_none(share, rng, tmp_path):
    X = punched(np.column_stack([rng.normal(size=(2000, 4)), rng.random(2000) < 0.1]), rng, share)
    with pytest.warns(ConvergenceWarning, match="collapsed"):
        StudentMixture().fit(X).save(tmp_path / "model")
    assert load_estimator(tmp_path / "model").collapsed_
    with pytest.warns(ConvergenceWarning, match="collapsed"):
        MixtureOutlierDetector().fit(X)
    best, table = select_mixture(X, 1, families=["VVI", "VII"], dof="fit", random_state=0)
    assert [(row["family"], row["collapsed"]) for row in table] == [("VII", False), ("VVI", True)]
    assert not best.collapsed_
    X[:, 4] = 1e6 + 0.1
    assert not StudentMixture().fit(X).collapsed_


def test_a_small_wide_cluster_is_not_taken_for_strays(rng):
    X = np.vstack([rng.normal(size=(850, 6)), rng.normal(40, 8, size=(150, 6))])
    assert StudentMixture(2, random_state=0).fit(X).weights_.min() == pytest.approx(0.15, abs=0.01)


@pytest.mark.parametrize("share", [0, 0.2])
def test_planted_outliers_are_flagged_and_few_other_rows(share, rng):
    X = blobs(3000, 8, 3, spread=5)
    X[:150] = rng.uniform(-40, 40, (150, 8))
    detector = MixtureOutlierDetector(StudentMixture(3), contamination="auto", random_state=0)
    flags = detector.fit_predict(X := punched(X, rng, share))
    assert (flags[:150] == -1).all()
    assert (flags[150:] == -1).mean() < 0.005
    assert detector.score_samples(X[150:]).std() == pytest.approx(1, abs=0.1)
    assert detector.predict(np.full((1, 8), np.nan)) == 1
    assert (detector.set_params(contamination=0.1).fit_predict(X) == -1).sum() == 300


@pytest.mark.parametrize("share", [0, 0.2])
def test_constant_columns_raise_no_false_alarms(share, rng):
    X = punched(np.hstack([rng.normal(size=(3000, 2)), np.ones((3000, 3))]), rng, share)
    detector = MixtureOutlierDetector(contamination="auto")
    assert (detector.fit_predict(X) == -1).mean() < 0.005
    assert detector.predict([[0, 0, 1, 1, 2]]) == -1


@pytest.mark.filterwarnings("error")
def test_the_detector_s_mixture_knows_a_frame_s_names():
    frame = pd.DataFrame(blobs(100, 3), columns=list("abc"))
    mixture = MixtureOutlierDetector(random_state=0).fit(frame).estimator_
    assert mixture.feature_names_in_.tolist() == list("abc")
    assert np.isfinite(mixture.score(frame))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (StudentMixture(dof=0), "dof must be"),
        (FactorMixture(dof="auto"), "dof must be"),
        (GaussianMixture(covariance_type="VIV"), "'VVV', not 'VIV'"),
        (MixtureOutlierDetector(contamination=0.9), "contamination"),
        (MixtureOutlierDetector("t"), "one of kowairo's mixtures"),
    ],
)
def test_bad_parameters_are_named(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(blobs())
