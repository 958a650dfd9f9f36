"""The variational posterior of a Bayesian mixture of factor analyzers (Ghahramani and Beal, 1999).

The weights have a Dirichlet prior, the means a Gaussian one, and the noise precisions τ a Gamma
one. Each column of W has a Gaussian prior with its own Gamma precision ν, so that a column that the
data does not need shrinks to nothing. The posterior is a product over all of these, and over the
rows of W.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from kowairo.mixture.covariance import Factored, inverse_root, summed_like
from kowairo.mixture.density import Density
from kowairo.mixture.model import Mixture
from kowairo.mixture.statistics import Statistics
from kowairo.runtime.arrays import Array

_CONCENTRATION = 1.0  # of the Dirichlet prior, for each component


class Gamma(NamedTuple):
    shape: Array
    rate: Array

    @property
    def mean(self) -> Array:
        return self.shape / self.rate

    @property
    def mean_log(self) -> Array:
        return digamma(self.shape) - np.log(self.rate)

    def divergence(self, prior: Gamma) -> float:
        (a, b), (a0, b0) = self, prior
        terms = (
            (a - a0) * digamma(a)
            - gammaln(a)
            + gammaln(a0)
            + a0 * np.log(b / b0)
            + a * (b0 / b - 1)
        )
        return float(terms.sum())


_RELEVANCE = Gamma(np.array(1e-2), np.array(1e-4))


@dataclass(frozen=True)
class Prior:
    """Broad beliefs, in the units of the data."""

    centre: Array  # (d,), of the means
    breadth: Array  # (d,), their variance
    scale: Array  # (d,), a typical variance within a component
    floor: float | Array  # the least noise variance

    @property
    def noise(self) -> Gamma:
        return Gamma(np.array(0.5), 0.01 * self.scale)


@dataclass(frozen=True)
class Posterior:
    """A first axis of length 1 is shared by all components."""

    prior: Prior
    counts: Array  # (M,): the Dirichlet's parameters, less the prior's
    means: Array  # (M, d)
    mean_variances: Array  # (M, d)
    loadings: Array  # (M or 1, d, q)
    loading_covariances: Array  # (M or 1, d, q, q), of each row
    relevances: Gamma  # (M or 1, q): ν
    precisions: Gamma  # (M or 1, d): τ

    @classmethod
    def near(cls, prior: Prior, mixture: Mixture, n_rows: float) -> Posterior:
        """A first posterior, around a point estimate."""
        assert isinstance(mixture.covariance, Factored)
        loadings, noise = mixture.covariance.loadings, mixture.covariance.noise
        k, _, q = loadings.shape
        spread = (1e-4 * prior.scale)[:, None, None] * np.eye(q) * np.ones((k, 1, 1, 1))
        relevances = Gamma(np.ones((k, q)), np.ones((k, q)))
        precisions = Gamma(np.ones_like(noise), np.maximum(noise, 1e-3 * prior.scale))
        variances = 1e-4 * prior.scale * np.ones_like(mixture.means)
        counts = n_rows * mixture.weights
        return cls(
            prior, counts, mixture.means, variances, loadings, spread, relevances, precisions
        )

    @property
    def mixture(self) -> Mixture:
        """The posterior means, as a plain mixture."""
        weights = self.counts + _CONCENTRATION
        covariance = Factored(self.loadings, 1 / self.precisions.mean)
        return Mixture(weights / weights.sum(), self.means, covariance)

    @property
    def active(self) -> Array:
        """(M or 1, q): which columns of W stand out from their own uncertainty."""
        scale = self.prior.scale[:, None]
        uncertainty = np.einsum("mdqq->mdq", self.loading_covariances) / scale
        return (self.loadings**2 / scale).sum(axis=1) > uncertainty.sum(axis=1)

    @cached_property
    def density(self) -> Density:
        """exp E[log p(row, component, factors)], with the factors integrated out.

        It has the Woodbury form, so the one E-step gives the posterior of the components.
        """
        precisions, d = self.precisions.mean, self.means.shape[1]
        weights = self.counts + _CONCENTRATION
        peaks = digamma(weights) - digamma(weights.sum()) - d * math.log(2 * math.pi) / 2
        peaks += (self.precisions.mean_log - precisions * self.mean_variances).sum(axis=1) / 2
        peaks += np.log(np.einsum("mqq->mq", self._factor_roots)).sum(axis=1)
        variances = (self.loadings**2).sum(axis=2) + 1 / precisions
        projections = self._factor_roots @ (self.loadings.mT * precisions[:, None, :])
        return Density(peaks, self.means, variances, np.sqrt(precisions), projections)

    @cached_property
    def divergence(self) -> float:
        """From the prior. The bound is the log-likelihood under `density`, less this."""
        prior, weights, m = self.prior, self.counts + _CONCENTRATION, len(self.counts)
        total = gammaln(weights.sum()) - gammaln(m * _CONCENTRATION)
        total += m * gammaln(_CONCENTRATION) - gammaln(weights).sum()
        total += self.counts @ (digamma(weights) - digamma(weights.sum()))

        shares = self.mean_variances / prior.breadth
        total += (
            (self.means - prior.centre) ** 2 / prior.breadth + shares - np.log(shares) - 1
        ).sum() / 2

        d = len(prior.scale)
        scaled = self.loading_covariances / prior.scale[:, None, None]
        total += (
            self.relevances.mean * self._column_sizes - d * (self.relevances.mean_log + 1)
        ).sum() / 2
        total -= np.linalg.slogdet(scaled)[1].sum() / 2
        return float(
            total + self.relevances.divergence(_RELEVANCE) + self.precisions.divergence(prior.noise)
        )

    def objective(self, statistics: Statistics) -> float:
        """The bound, up to the entropy of the components' posteriors that gave the statistics."""
        density, scatter = self.density, self._scatter(statistics)
        assert density.projections is not None
        distances = (self.precisions.mean * np.einsum("mdd->md", scatter)).sum(axis=1)
        distances -= ((density.projections @ scatter) * density.projections).sum(axis=(1, 2))
        return float(statistics.counts @ (density.peaks - distances / 2)) - self.divergence

    def updated(self, statistics: Statistics) -> Posterior:
        """Each part in turn at its best, given the others. None can lower the `objective`."""
        new = replace(self, counts=statistics.counts)._with_means(statistics)
        scatter = new._scatter(statistics)
        assert new.density.projections is not None
        regressions = new._factor_roots.mT @ new.density.projections  # (M, q, d)
        cross = scatter @ regressions.mT  # (M, d, q): the mean of δzᵀ
        second = new._factor_roots.mT @ new._factor_roots + regressions @ cross  # and of zzᵀ
        new = new._with_loadings(cross, second)._with_noise(
            np.einsum("mdd->md", scatter), cross, second
        )
        plain, turned = new._with_relevances(), new._turned(second)._with_relevances()
        return max(plain, turned, key=lambda posterior: posterior.objective(statistics))

    def without_component(self, m: int) -> Posterior:
        def rest(array: Array) -> Array:
            return np.delete(array, m, axis=0) if len(array) > 1 else array

        return Posterior(
            self.prior,
            rest(self.counts),
            rest(self.means),
            rest(self.mean_variances),
            rest(self.loadings),
            rest(self.loading_covariances),
            Gamma(*map(rest, self.relevances)),
            Gamma(*map(rest, self.precisions)),
        )

    def with_factors(self, q: int) -> Posterior:
        """Only the q largest columns of each W."""
        kept = np.argsort(-self._column_sizes, axis=1)[:, :q]
        turn = np.eye(self.loadings.shape[2])[kept].mT
        relevances = Gamma(*(np.take_along_axis(part, kept, axis=1) for part in self.relevances))
        return replace(self._times(turn), relevances=relevances)

    @cached_property
    def _row_seconds(self) -> Array:
        """(M or 1, d, q, q): E[wwᵀ] for each row w of W."""
        return self.loadings[..., :, None] * self.loadings[..., None, :] + self.loading_covariances

    @cached_property
    def _column_sizes(self) -> Array:
        return np.einsum("mdqq,d->mq", self._row_seconds, 1 / self.prior.scale)

    @cached_property
    def _factor_roots(self) -> Array:
        """L⁻¹, where LLᵀ is the precision of a row's factors."""
        seen = (self.precisions.mean[:, :, None, None] * self._row_seconds).sum(axis=1)
        return inverse_root(np.eye(self.loadings.shape[2]) + seen)

    def _scatter(self, statistics: Statistics) -> Array:
        gaps = statistics.means - self.means
        return statistics.covariances + gaps[:, :, None] * gaps[:, None, :]

    def _with_means(self, statistics: Statistics) -> Posterior:
        """Jointly with the factors, since alone each would only creep along W."""
        prior, counts, projections = self.prior, self.counts[:, None], self.density.projections
        assert projections is not None
        direct = counts * self.precisions.mean + 1 / prior.breadth
        system = direct[:, :, None] * np.eye(direct.shape[1]) - counts[:, None] * (
            projections.mT @ projections
        )
        pulls = np.linalg.solve(
            system, ((prior.centre - statistics.means) / prior.breadth)[..., None]
        )
        return replace(self, means=statistics.means + pulls[..., 0], mean_variances=1 / direct)

    def _with_loadings(self, cross: Array, second: Array) -> Posterior:
        trust = (self.counts[:, None] * self.precisions.mean)[..., None]  # (M, d, 1)
        targets = summed_like(trust * cross, self.loadings)
        normal = summed_like(trust[..., None] * second[:, None], self.loadings)
        np.einsum("mdqq->mdq", normal)[:] += (
            self.relevances.mean[:, None] / self.prior.scale[:, None]
        )
        covariances = np.linalg.inv(normal)
        loadings = (covariances @ targets[..., None])[..., 0]
        return replace(self, loadings=loadings, loading_covariances=covariances)

    def _with_noise(self, variances: Array, cross: Array, second: Array) -> Posterior:
        residuals = variances + self.mean_variances - 2 * (self.loadings * cross).sum(axis=2)
        residuals += (self._row_seconds * second[:, None]).sum(axis=(2, 3))
        counts, like = self.counts[:, None] * np.ones_like(residuals), self.precisions.rate
        shape = self.prior.noise.shape + summed_like(counts, like) / 2
        rate = self.prior.noise.rate + summed_like(counts * np.maximum(residuals, 0), like) / 2
        return replace(self, precisions=Gamma(shape, np.maximum(rate, shape * self.prior.floor)))

    def _with_relevances(self) -> Posterior:
        rate = _RELEVANCE.rate + self._column_sizes / 2
        shape = np.full_like(rate, _RELEVANCE.shape + len(self.prior.scale) / 2)
        return replace(self, relevances=Gamma(shape, rate))

    def _turned(self, second: Array) -> Posterior:
        """Whiten the factors and make W's columns orthogonal, which saves hundreds of steps."""
        masses = (self.counts + 1e-9)[:, None, None]
        root = np.linalg.cholesky(
            summed_like(masses * second, self.loadings) / summed_like(masses, self.loadings)
        )
        gram = np.einsum("mdpq,d->mpq", self._row_seconds, 1 / self.prior.scale)
        return self._times(root @ np.linalg.eigh(root.mT @ gram @ root)[1][:, :, ::-1])

    def _times(self, turn: Array) -> Posterior:
        covariances = turn.mT[:, None] @ self.loading_covariances @ turn[:, None]
        return replace(self, loadings=self.loadings @ turn, loading_covariances=covariances)
