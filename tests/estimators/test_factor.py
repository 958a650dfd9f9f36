import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from sklearn.decomposition import FactorAnalysis
from sklearn.exceptions import ConvergenceWarning
from support import paper
from support.tables import blobs, draw, joint_log_densities, random_mixture

from kowairo import FactorMixture
from kowairo.mixture.families import TIES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def table(tie, d, n=500):
    rng = np.random.default_rng(1)
    return draw(random_mixture(TIES[tie], 2, d, rng, spread=3 / np.sqrt(d)), n, rng)


def parameters(model):
    return model.weights_, model.means_, model.loadings_, model.noise_variance_


@pytest.mark.parametrize("d", [8, 70])
@pytest.mark.parametrize("tie", TIES)
def test_the_equations_of_the_paper_leave_a_converged_model_as_it_is(tie, d):
    X = table(tie, d)
    model = FactorMixture(2, 2, tie=tie, tol=1e-14, max_iter=3000, random_state=0).fit(X)
    for after, before in zip(
        paper.em_step(X, *parameters(model), tie), parameters(model), strict=True
    ):
        assert_allclose(after, before, atol=1e-6)


@pytest.mark.parametrize("tie", TIES)
def test_a_fixed_point_of_the_paper_is_one_of_ours(tie):
    X = table(tie, 12)
    point = parameters(FactorMixture(2, 2, tie=tie, max_iter=4, random_state=0).fit(X))
    for _ in range(600):
        point = paper.em_step(X, *point, tie)
    names = "weights_init", "means_init", "loadings_init", "noise_variance_init"
    model = FactorMixture(2, 2, tie=tie, max_iter=1, **dict(zip(names, point, strict=True))).fit(X)
    for after, before in zip(parameters(model), point, strict=True):
        assert_allclose(after, before, atol=1e-4)


@pytest.mark.parametrize("d", [5, 20, 150])
@pytest.mark.parametrize("tie", TIES)
def test_log_density_equals_scipy(tie, d):
    X = table(tie, d)
    model = FactorMixture(3, 2, tie=tie, max_iter=3, random_state=0).fit(X)
    matrices = [
        w @ w.T + np.diag(psi)
        for w, psi in zip(model.loadings_, model.noise_variance_, strict=True)
    ]
    joint = joint_log_densities(model.weights_, model.means_, matrices, X)
    assert_allclose(model.score_samples(X), logsumexp(joint, axis=1))
    assert_allclose(model.covariances_, matrices)
    assert_allclose(model.precisions_, np.linalg.inv(matrices), atol=1e-9)


@pytest.mark.parametrize("tie", TIES)
def test_only_what_is_tied_is_shared(tie):
    model = FactorMixture(2, 2, tie=tie, random_state=0).fit(table("none", 8))
    assert np.array_equal(*model.loadings_) == (tie in ("loadings", "both"))
    assert np.array_equal(*model.noise_variance_) == (tie in ("noise", "both"))


def test_one_component_is_factor_analysis(rng):
    X = draw(random_mixture("UUU", 1, 10, rng), 500, rng)
    theirs = FactorAnalysis(2, tol=1e-8, svd_method="lapack").fit(X)
    ours = FactorMixture(1, 2, tol=1e-12, max_iter=2000, random_state=0).fit(X)
    assert_allclose(ours.covariances_[0], theirs.get_covariance(), atol=1e-3)


def test_as_many_factors_as_columns_are_refused():
    with pytest.raises(ValueError, match="n_factors=5 must be below the number of columns"):
        FactorMixture(2, 5).fit(blobs(d=5))


def test_a_fit_that_has_collapsed_says_so(rng):
    X = rng.normal(size=(200, 4))
    with warnings.catch_warnings(action="error"):
        assert not FactorMixture(2, random_state=0).fit(X).collapsed_
    with pytest.warns(ConvergenceWarning, match="collapsed"):
        assert FactorMixture(2, random_state=0).fit(np.vstack([X, [[50] * 4] * 2])).collapsed_


def test_a_model_of_assigned_attributes(rng):
    X, built = rng.normal(size=(200, 4)), FactorMixture(2)
    fitted = FactorMixture(2, random_state=0).fit(X)
    for name in "weights_", "means_", "loadings_", "noise_variance_":
        setattr(built, name, getattr(fitted, name).tolist())
    np.testing.assert_allclose(built.transform(X), fitted.transform(X))
    assert built.bic(X) == fitted.bic(X)
