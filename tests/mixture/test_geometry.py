"""mclust's fourteen models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.optimize import minimize
from sklearn.datasets import load_iris
from support.mclust import MCLUST, in_r
from support.tables import blobs, matrices_of

from kowairo import GaussianMixture
from kowairo.mixture import em, starts
from kowairo.mixture.families import GAUSSIAN_KINDS, GaussianFamily
from kowairo.mixture.geometry import CODES, oriented
from kowairo.mixture.rows import Rows


@pytest.mark.parametrize("code", CODES)
def test_components_share_what_the_code_says_and_nothing_else(code):
    model = GaussianMixture(3, covariance_type=code, random_state=0).fit(blobs(spread=4))
    matrices = matrices_of(model._mixture())
    volumes = np.linalg.det(matrices) ** (1 / 5)
    shapes = np.linalg.eigvalsh(matrices) / volumes[:, None]
    assert np.allclose(volumes, volumes[0]) == (code[0] == "E")
    assert np.allclose(shapes, shapes[0]) == (code[1] != "V")
    assert np.allclose(shapes, 1) == (code[1] == "I")
    assert np.allclose(matrices @ matrices[0], matrices[0] @ matrices) == (code[2] != "V")
    assert np.allclose(matrices, matrices * np.eye(5)) == (code[2] == "I")
    assert model.covariances_.shape == ((3, 5) if code[2] == "I" else (3, 5, 5))


@pytest.mark.parametrize(("name", "code"), GAUSSIAN_KINDS.items())
def test_scikit_learn_s_names_are_four_of_the_codes(name, code):
    X = blobs()
    a, b = (
        GaussianMixture(3, covariance_type=kind, random_state=0).fit(X) for kind in (name, code)
    )
    assert_allclose(a.score_samples(X), b.score_samples(X))
    assert a.n_parameters_ == b.n_parameters_


@pytest.mark.needs(MCLUST)
@pytest.mark.parametrize("table", ["iris", "blobs"])
def test_from_the_same_start_each_reaches_mclust_s_likelihood_and_count(table, tmp_path):
    X, labels = load_iris(return_X_y=True)
    if table == "blobs":
        X = blobs(400, 3, 4, seed=5)
        labels = GaussianMixture(4, covariance_type="spherical", random_state=0).fit_predict(X)
    np.savetxt(tmp_path / "table", np.column_stack([labels, X]))
    lines = in_r(f"""
        T <- as.matrix(read.table('{tmp_path / "table"}')); X <- T[, -1]; z <- unmap(T[, 1])
        for (code in mclust.options('emModelNames')) {{
            fit <- me(X, code, z, control=emControl(tol=c(1e-11, 1e-11)))
            cat(code, fit$loglik, nMclustParams(code, ncol(X), ncol(z)), fill=TRUE)
        }}""")
    assert sorted(line[0] for line in lines) == sorted(CODES)
    rows, origins = Rows(X, portable=True), np.zeros((labels.max() + 1, X.shape[1]))
    for code, likelihood, count in lines:
        family = GaussianFamily(code)
        first = family.update(starts.labelled(rows, labels, family.moments(origins)))
        ours = len(X) * em.fit(family, first, rows, max_iter=3000, tol=1e-10).bound
        assert family.n_parameters(*origins.shape) == int(count)
        if code == "VVE":  # mclust stops short of a maximum; the next test judges our update
            assert 0 < ours - float(likelihood) < 2
        else:
            assert ours == pytest.approx(float(likelihood), abs=1e-3), code


def test_the_common_axes_of_vve_are_those_that_an_optimiser_finds():
    X, labels = load_iris(return_X_y=True)
    scatter = np.array([np.cov(X[labels == k].T, bias=True) for k in range(3)])
    first, upper = np.linalg.eigh(scatter.sum(axis=0))[1], np.triu_indices(4, 1)

    def spreads(angles):
        skew = np.zeros((4, 4))
        skew[upper] = angles
        axes = first @ expm(skew - skew.T)
        return np.log(np.einsum("mii->mi", axes.T @ scatter @ axes)).sum()

    found = oriented("VVE", np.full(3, 1 / 3), scatter, scatter, cycles=200)
    assert np.linalg.slogdet(found)[1].sum() == pytest.approx(minimize(spreads, np.zeros(6)).fun)


@pytest.mark.parametrize("code", ["EEV", "VEV", "EVE", "VVE"])
def test_axes_are_found_among_columns_of_very_different_units(code, rng):
    X = blobs(300, 12) * rng.permutation(np.logspace(-1, 11, 12))
    wanted = GaussianMixture().fit(X).score(X)  # one component is held to nothing
    assert GaussianMixture(covariance_type=code).fit(X).score(X) == pytest.approx(wanted, abs=1e-6)
