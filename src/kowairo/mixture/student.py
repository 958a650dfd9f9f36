"""Student's t components, whose heavy tails keep outliers from pulling on them.

A row is drawn from a Gaussian whose covariance is divided by u, and u from Gamma(ν/2, ν/2). With p
columns observed, and w = 1 + distance²/ν:

    log density = the Gaussian's peak + c₀ − ½(ν + p)·log w
    E[u] = (1 + p/ν) / w                E[log u] = c₁ − log w

So the statistics are a Gaussian's with each row weighted by E[u], and any family can fit them.
SciPy is loaded late, as the Gaussians never need it.
"""

from dataclasses import replace

import numpy as np

from kowairo.mixture.statistics import Statistics
from kowairo.runtime.arrays import Array

FIRST_DOF = 8.0
_LEAST_DOF, _MOST_DOF = 1.0, 200.0  # Cauchy's, and as good as a Gaussian
_LONGEST_LEAP = 4.0  # times ν


def constants(dof: Array, d: int) -> Array:
    """(2, M, d + 1): c₀ and c₁, for each number of observed columns."""
    from scipy.special import digamma, gammaln

    halves, columns = dof[:, None] / 2, np.arange(d + 1) / 2
    shapes, logs = halves + columns, np.log(halves)
    return np.array([gammaln(shapes) - gammaln(halves) - columns * logs, digamma(shapes) - logs])


def as_gaussian(statistics: Statistics) -> Statistics:
    """Those of Gaussians that have the best means and scale matrices for their own."""
    assert statistics.tails is not None
    masses, products = statistics.counts[:, None], None
    if statistics.products is not None:
        products = masses[..., None] * statistics.covariances
    return replace(
        statistics,
        origins=statistics.means,
        counts=statistics.tails[:, 0],
        sums=np.zeros_like(statistics.sums),
        squares=masses * statistics.variances,
        products=products,
        tails=None,
    )


def fit_tails(statistics: Statistics, dof: Array | None, own_volumes: bool) -> tuple[Array, Array]:
    """(M,): ν, unless it is given. And (M or 1,): what to multiply the scale matrices by.

    That is parameter expansion (Liu, Rubin and Wu, 1998): the mean of u is fitted too, and folded
    into the scale. It is 1 at a fixed point, and elsewhere it saves most of EM's steps.
    """
    assert statistics.tails is not None
    counts, logs = statistics.tails.T + np.array([[1e-100], [0]])
    means = (statistics.counts + 1e-100) / counts
    if dof is None:
        gaps = (np.log(means) if own_volumes else means - 1) - logs / counts
        dof = np.clip(2 * _gamma_shapes(np.maximum(gaps, 1e-6)), _LEAST_DOF, _MOST_DOF)
    return dof, 1 / (means if own_volumes else np.average(means, 0, dof * counts, keepdims=True))


def leap(
    statistics: Statistics, dof: Array, stepped: Array, own_volumes: bool
) -> tuple[Array, Array]:
    """As `fit_tails`, by Fisher scoring on 1/ν from `dof`. The factors follow EM's, to `stepped`.

    EM moves ν as if u had been seen. But a row says little of its u once ν is large, so that step
    is far too short. Here the information is that of distance²/ν, a beta prime with shapes d/2 and
    ν/2. The scale moves with ν, along the ridge of the likelihood.
    """
    from scipy.special import digamma, zeta

    assert statistics.tails is not None
    counts, logs = statistics.tails.T + np.array([[1e-100], [0]])
    a, h = dof / 2, statistics.origins.shape[1] / 2
    lacks = 1 - (statistics.counts + 1e-100) / counts
    slopes = np.log(a) - digamma(a) + logs / counts + lacks
    information = zeta(2, a) - zeta(2, a + h) - h * (a + h + 1) / (a * (a + h) ** 2)
    slopes += (lacks if own_volumes else np.average(lacks, 0, dof * counts)) / (a + h)
    ratios = np.clip(1 - slopes / (a * information), 1 / _LONGEST_LEAP, _LONGEST_LEAP)
    dof = np.clip(dof / ratios, _LEAST_DOF, _MOST_DOF)
    factors = ((1 + 2 * h / stepped) / (1 + 2 * h / dof)) ** (1 / h)
    return dof, factors if own_volumes else np.average(factors, 0, counts, keepdims=True)


def _gamma_shapes(gaps: Array) -> Array:
    """The a for which log a − ψ(a) is each gap, by Newton's method on 1/a (Minka, 2002)."""
    from scipy.special import digamma, zeta

    shapes = (3 - gaps + np.sqrt((gaps - 3) ** 2 + 24 * gaps)) / (12 * gaps)
    for _ in range(2):
        excess = np.log(shapes) - digamma(shapes) - gaps
        shapes = 1 / (1 / shapes + excess / (shapes - shapes**2 * zeta(2, shapes)))
    return shapes
