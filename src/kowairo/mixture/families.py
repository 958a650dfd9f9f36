"""Covariance structures: what each needs from the E-step, its update, and its parameter count."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from kowairo.mixture.covariance import MAX_DENSE_COLUMNS, Covariance, Diagonal, Factored, Full
from kowairo.mixture.model import Mixture
from kowairo.mixture.statistics import Moments, Statistics
from kowairo.runtime.arrays import Array

GAUSSIAN_KINDS = ("full", "tied", "diag", "spherical")

# The paper's structures, by their names in R's pgmm
TIES = {"none": "UUU", "noise": "UCU", "loadings": "CUU", "both": "CCU"}

Noise: TypeAlias = Literal["own", "shared", "own_level", "shared_level", "own_scale", "own_shape"]

# pgmm's first letter says whether the loadings are common (C) or unconstrained (U). The rest
# describe the noise Ψ: a level is a multiple of I, and a shape is diagonal with determinant 1.
_NOISES: dict[str, Noise] = {
    "CC": "shared_level",
    "CU": "shared",
    "UC": "own_level",
    "UU": "own",
    "CUU": "own_scale",
    "UCU": "own_shape",
}
FACTOR_CODES = tuple(loadings + noise for noise in _NOISES for loadings in "CU")

_CYCLES = 3  # updates of W and Ψ for one pass over the data, where the full scatter is at hand


def _weights(statistics: Statistics) -> Array:
    counts = statistics.counts + 1e-15 * statistics.counts.mean()  # an empty one may revive
    return counts / counts.sum()


def _row_means(values: Array) -> Array:
    return values.mean(axis=1, keepdims=True).repeat(values.shape[1], axis=1)


def pooled(weights: Array, values: Array) -> Array:
    """The weighted mean over components, with a first axis of length 1."""
    return (weights @ values.reshape(len(values), -1)).reshape(1, *values.shape[1:])


@dataclass(frozen=True)
class GaussianFamily:
    """Gaussians of one of `GAUSSIAN_KINDS`. `ridge` is added to every variance."""

    kind: str
    ridge: float | Array = 0.0

    def n_parameters(self, m: int, d: int) -> int:
        pairs = d * (d + 1) // 2
        spread = {"full": m * pairs, "tied": pairs, "diag": m * d, "spherical": m}[self.kind]
        return m - 1 + m * d + spread

    def moments(self, means: Array, covariance: Covariance | None = None) -> Moments:
        return Moments(means, dense=self.kind in ("full", "tied"))

    def constrained(self, change: Array) -> Array:
        """The part of a change in the log variances that stays within the family."""
        return _row_means(change) if self.kind == "spherical" else change

    def update(self, statistics: Statistics, previous: Covariance | None = None) -> Mixture:
        weights = _weights(statistics)
        if self.kind in ("diag", "spherical"):
            variances = statistics.variances + self.ridge
            if self.kind == "spherical":
                variances[:] = variances.mean(axis=1, keepdims=True)
            return Mixture(weights, statistics.means, Diagonal(variances))
        matrices = statistics.covariances
        matrices = pooled(weights, matrices) if self.kind == "tied" else matrices.copy()
        np.einsum("mii->mi", matrices)[:] += self.ridge
        return Mixture(weights, statistics.means, Full(matrices))


@dataclass(frozen=True)
class FactorFamily:
    """Factor analyzers tied as one of `FACTOR_CODES`. No noise variance falls below `floor`."""

    code: str
    n_factors: int
    floor: float | Array = 0.0

    @property
    def shares_loadings(self) -> bool:
        return self.code[0] == "C"

    @property
    def noise(self) -> Noise:
        return _NOISES[self.code[1:]]

    def n_parameters(self, m: int, d: int) -> int:
        q = self.n_factors
        loadings = d * q - q * (q - 1) // 2  # less the rotations, which leave WWᵀ as it is
        noise = {
            "own": m * d,
            "shared": d,
            "own_level": m,
            "shared_level": 1,
            "own_scale": m + d - 1,
            "own_shape": 1 + m * (d - 1),
        }[self.noise]
        return m - 1 + m * d + loadings * (1 if self.shares_loadings else m) + noise

    def moments(self, means: Array, covariance: Covariance | None = None) -> Moments:
        """The full scatter S where columns are few, and otherwise only βS."""
        m, d = means.shape
        if d <= MAX_DENSE_COLUMNS:
            return Moments(means, dense=True)
        if not isinstance(covariance, Factored):
            return Moments(means)
        probes = np.broadcast_to(covariance.regressions, (m, self.n_factors, d))
        return Moments(means, probes=probes)

    def guess(self, statistics: Statistics, rng: np.random.Generator) -> Mixture:
        """The paper's start: Ψ from the variances, and W from random numbers scaled by them."""
        weights, variances = _weights(statistics), statistics.variances
        noise = self.fit_noise(weights, variances, np.ones_like(variances))
        spread = np.sqrt(pooled(weights, variances) if self.shares_loadings else variances)
        loadings = rng.standard_normal((*spread.shape, self.n_factors)) * spread[..., None]
        covariance = Factored(loadings / np.sqrt(2 * self.n_factors), noise)
        return Mixture(weights, statistics.means, covariance)

    def update(
        self, statistics: Statistics, previous: Covariance | None, cycles: int = _CYCLES
    ) -> Mixture:
        """Move each mean to its weighted mean, then improve W and Ψ against the scatter about it.

        This has the fixed points of the paper's equations 8 to 14, and reaches them sooner.
        """
        assert isinstance(previous, Factored)
        weights, scatter, covariance = _weights(statistics), statistics.covariances, previous
        if statistics.probes is not None:
            covariance = self._cycle(weights, statistics.variances, scatter, covariance)
        else:
            for _ in range(cycles):
                projected = covariance.regressions @ scatter
                covariance = self._cycle(weights, statistics.variances, projected, covariance)
        return Mixture(weights, statistics.means, covariance)

    def _cycle(self, weights: Array, variances: Array, projected: Array, old: Factored) -> Factored:
        """One EM step on W and Ψ, from diag S and βS."""
        cross = projected.mT  # (M, d, q): Sβᵀ, the mean of δzᵀ
        second = old.factor_covariances + old.regressions @ cross  # (M, q, q): Z, the mean of zzᵀ
        if self.shares_loadings:
            trust = weights[:, None] / old.noise  # (M, d); equation 12, one row of W at a time
            normal = np.tensordot(trust, second, axes=(0, 0))
            target = np.einsum("md,mdq->dq", trust, cross)
            loadings = np.linalg.solve(normal, target[..., None])[None, ..., 0]
            residuals = variances + np.einsum(
                "mdq,mdq->md", loadings @ second - 2 * cross, loadings
            )
            second = pooled(weights, second)
        else:
            loadings = cross @ np.linalg.inv(second)
            residuals = variances - np.einsum("mdq,mdq->md", cross, loadings)
        # Parameter expansion: let the factors' covariance be fitted too, and fold it into W. It is
        # I at a fixed point, and elsewhere it saves the many steps that W's length would take.
        loadings = loadings @ np.linalg.cholesky(second)
        return replace(old, loadings=loadings, noise=self.fit_noise(weights, residuals, old.noise))

    def has_collapsed(self, mixture: Mixture) -> bool:
        """Whether some component has shrunk to the floor in a column that varies.

        Such a component has a few rows, or equal values, and its likelihood has no limit. Noise
        that is at the floor only because the factors explain a column is no collapse.
        """
        weights, means, density = mixture.weights, mixture.means, mixture.density
        assert density.projections is not None
        precisions = (density.projections**2).sum(axis=1)
        if density.scales is not None:
            precisions = density.scales**2 - precisions
        overall = weights @ ((means - weights @ means) ** 2 + density.variances)
        return bool(((precisions * self.floor > 0.05) & (overall > 1e3 * self.floor)).any())

    def constrained(self, change: Array) -> Array:
        """The part of a change in log Ψ that stays within the family."""
        if self.noise in ("own", "shared"):
            return change
        scales = _row_means(change)
        if self.noise == "own_scale":
            return scales + (change - scales).mean(axis=0)
        return scales.mean() + change - scales if self.noise == "own_shape" else scales

    def fit_noise(self, weights: Array, residuals: Array, previous: Array) -> Array:
        """The family's most likely Ψ, given each component's (M, d) unexplained variances."""
        kind = self.noise
        if kind in ("own_scale", "own_shape"):
            residuals = np.maximum(residuals, np.maximum(self.floor, 1e-300))
            if kind == "own_shape":
                scales = np.exp(np.log(residuals).mean(axis=1, keepdims=True))
                return residuals / scales * pooled(weights, scales)
            scales = (residuals / previous[0]).mean(axis=1, keepdims=True)
            return scales * pooled(weights, residuals / scales)
        if kind in ("shared", "shared_level"):
            residuals = pooled(weights, residuals)
        if kind in ("own", "shared"):
            return np.maximum(residuals, self.floor)
        levels = np.maximum(residuals.mean(axis=1, keepdims=True), np.max(self.floor))
        return levels.repeat(residuals.shape[1], axis=1)


Family: TypeAlias = GaussianFamily | FactorFamily


def family_named(structure: str, n_factors: int, floor: float | Array) -> Family:
    """The family for a kind of Gaussian, a tie, or one of pgmm's codes."""
    if structure in GAUSSIAN_KINDS:
        return GaussianFamily(structure, floor)
    if TIES.get(structure, structure) not in FACTOR_CODES:
        known = ", ".join([*TIES, *GAUSSIAN_KINDS, *FACTOR_CODES])
        raise ValueError(f"There is no structure {structure!r}. The structures are {known}.")
    return FactorFamily(TIES.get(structure, structure), n_factors, floor)
