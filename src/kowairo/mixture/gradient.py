"""The gradient of the log-likelihood, from the same statistics as EM, and steps along it.

Every covariance is written WWᵀ + Ψ here: a diagonal one has no W, and a full one has no Ψ and
its Cholesky factor for W. So the paper's equations 24 to 28 serve for them all.
"""

from typing import NamedTuple

import numpy as np

from kowairo.mixture.covariance import Covariance, Diagonal, Factored, Full, summed_like
from kowairo.mixture.families import Family
from kowairo.mixture.model import Mixture
from kowairo.mixture.statistics import Moments, Statistics
from kowairo.runtime.arrays import Array


class Direction(NamedTuple):
    """A change of parameters, or a gradient in them. A shared one has a first axis of 1."""

    logits: Array  # (M,): log c, before the softmax
    means: Array  # (M, d)
    loadings: Array  # (M or 1, d, q); q is 0 or d for a Gaussian
    log_noise: Array  # (M or 1, d), or empty

    def dot(self, other: Direction) -> float:
        return float(sum(np.vdot(a, b) for a, b in zip(self, other, strict=True)))


def parts(covariance: Covariance) -> tuple[Array, Array]:
    """W and the diagonal of Ψ, either of which may be empty."""
    if isinstance(covariance, Factored):
        return covariance.loadings, covariance.noise
    if isinstance(covariance, Full):
        return np.linalg.cholesky(covariance.matrices), np.empty((1, 0))
    return np.empty((*covariance.variances.shape, 0)), covariance.variances


def moments_for(mixture: Mixture) -> Moments:
    return Moments(mixture.means, dense=not isinstance(mixture.covariance, Diagonal))


def gradient(family: Family, mixture: Mixture, statistics: Statistics) -> Direction:
    """Of Σ weight · log p(row), for any signed weights, within the family's constraints."""
    statistics, covariance = statistics.about(mixture.means), mixture.covariance
    counts, (loadings, noise) = statistics.counts, parts(covariance)
    if isinstance(covariance, Diagonal):
        by_mean, by_loading = statistics.sums / noise, loadings
        by_variance = (statistics.squares - counts[:, None] * noise) / noise**2 / 2
    else:
        precisions = np.linalg.inv(covariance.matrices)
        excess = statistics.products - counts[:, None, None] * covariance.matrices
        by_matrix = precisions @ excess @ precisions / 2
        by_mean = (precisions @ statistics.sums[:, :, None])[:, :, 0]
        by_loading = summed_like(2 * by_matrix @ loadings, loadings)
        by_variance = np.einsum("mii->mi", by_matrix)
    by_noise = family.constrained(summed_like(by_variance * noise, noise)) if noise.size else noise
    return Direction(counts - mixture.weights * counts.sum(), by_mean, by_loading, by_noise)


def as_in_the_paper(mixture: Mixture, slope: Direction) -> Direction:
    """The change that follows the gradient in log c, μᵢ/Σᵢᵢ, W and log Ψ."""
    return slope._replace(means=slope.means * mixture.covariance.variances**2)


def without_units(mixture: Mixture, slope: Direction) -> Direction:
    """The change that follows the gradient where each component is a standard normal.

    Unlike the paper's, it does not depend on the units of the columns.
    """
    covariance = mixture.covariance
    if isinstance(covariance, Diagonal):
        return slope._replace(means=slope.means * covariance.variances)
    matrices = covariance.matrices
    common = matrices if len(slope.loadings) == len(matrices) else matrices.mean(axis=0)
    means = (matrices @ slope.means[:, :, None])[:, :, 0]
    return slope._replace(means=means, loadings=common @ slope.loadings / 2)


def moved(mixture: Mixture, change: Direction, size: float) -> Mixture:
    loadings, noise = parts(mixture.covariance)
    loadings, noise = loadings + size * change.loadings, noise * np.exp(size * change.log_noise)
    covariance: Covariance = Factored(loadings, noise)
    if not noise.size:
        covariance = Full(loadings @ loadings.mT)
    elif not loadings.size:
        covariance = Diagonal(noise)
    weights = mixture.weights * np.exp(size * change.logits)
    return Mixture(weights / weights.sum(), mixture.means + size * change.means, covariance)
