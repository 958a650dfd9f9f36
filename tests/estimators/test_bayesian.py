import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax
from support.tables import blobs, draw, random_mixture

from kowairo import BayesianFactorMixture
from kowairo.mixture import bayes
from kowairo.mixture.families import TIES
from kowairo.mixture.rows import Rows
from kowairo.mixture.variational import Posterior

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("tie", TIES)
@settings(max_examples=5)
@given(st.integers(1, 6), st.integers(4, 9), st.sampled_from([30, 400]), st.integers(0, 999))
def test_the_bound_never_falls(tie, m, d, n, seed):
    model = BayesianFactorMixture(m, 3, tie=tie, tol=1e-9, max_iter=45, random_state=seed)
    assert np.diff(model.fit(blobs(n, d, 3, seed, spread=1)).lower_bounds_).min() > -1e-10


@pytest.mark.parametrize("tie", TIES)
def test_it_finds_the_true_size(tie):
    found = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = draw(random_mixture(TIES[tie], 3, 10, rng, q=2, spread=5), 900, rng)
        model = BayesianFactorMixture(8, 5, tie=tie, random_state=seed).fit(X)
        found.append((model.n_components_, model.n_factors_))
        assert model.loadings_.shape == (found[-1][0], 10, found[-1][1])
    assert found.count((3, 2)) >= 9


def test_components_may_use_different_numbers_of_factors(rng):
    parts = [rng.normal(size=(400, q)) @ rng.normal(size=(q, 12)) + 20 * q for q in (1, 2, 4)]
    X = np.concatenate(parts) + 0.3 * rng.normal(size=(1200, 12))
    assert sorted(BayesianFactorMixture(6, 6, random_state=0).fit(X).component_factors_) == [
        1,
        2,
        4,
    ]


def test_the_bound_equals_a_monte_carlo_estimate_of_its_definition(rng):
    """E[log p(X, components, factors, parameters) − log q], with SciPy's densities."""
    first, n = random_mixture("UUU", 2, 3, rng, q=1), 40_000
    rows, prior = Rows(draw(first, 12, rng)), bayes._prior(first, 0.0)
    state = bayes._State.of(Posterior.near(prior, first, 12), rows).next(rows)
    q, scale = state.posterior, prior.scale

    def sampled(posterior, prior_of):
        values = posterior.rvs((n, *np.shape(posterior.mean())), random_state=rng)
        return values, (prior_of.logpdf(values) - posterior.logpdf(values)).reshape(n, -1).sum(
            axis=1
        )

    share, a = sampled(stats.beta(*(q.counts + 1)), stats.beta(1, 1))
    mu, b = sampled(
        stats.norm(q.means, q.mean_variances**0.5), stats.norm(prior.centre, prior.breadth**0.5)
    )
    tau, c = sampled(
        stats.gamma(q.precisions.shape, scale=1 / q.precisions.rate),
        stats.gamma(0.5, scale=100 / scale),
    )
    nu, d = sampled(
        stats.gamma(q.relevances.shape, scale=1 / q.relevances.rate), stats.gamma(1e-2, scale=1e4)
    )
    w, e = sampled(
        stats.norm(q.loadings[..., 0], q.loading_covariances[..., 0, 0] ** 0.5),
        stats.norm(0, (scale / nu) ** 0.5),
    )
    total = (a + b + c + d + e).mean()
    precision = 1 + (tau * w * w).sum(axis=2).mean(axis=0)
    for x in rows.values:
        factor = stats.norm(
            (tau * w * (x - mu)).sum(axis=2).mean(axis=0) / precision, precision**-0.5
        )
        z = factor.rvs((n, 2), random_state=rng)
        terms = stats.norm(mu + w * z[..., None], tau**-0.5).logpdf(x).sum(axis=2)
        terms = (
            terms + np.log([share, 1 - share]).T + stats.norm.logpdf(z) - factor.logpdf(z)
        ).mean(axis=0)
        total += softmax(terms) @ terms + stats.entropy(softmax(terms))
    assert 12 * state.bound == pytest.approx(total, abs=0.25)


@pytest.mark.parametrize("X", [np.ones((50, 3)), blobs(8, 30), blobs() * [1e-6, 1, 1, 1e3, 1e9]])
def test_awkward_tables_give_a_finite_model(X):
    assert np.isfinite(BayesianFactorMixture(4, 2, random_state=0).fit(X).score(X))
