"""Covariance structures: what each needs from the E-step, its update, and its parameter count."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from kowairo.mixture import geometry, student
from kowairo.mixture.covariance import (
    MAX_DENSE_COLUMNS,
    Covariance,
    Diagonal,
    Factored,
    Full,
    SingularCovarianceError,
    identity,
    pooled,
)
from kowairo.mixture.model import Mixture
from kowairo.mixture.rows import Rows
from kowairo.mixture.statistics import Moments, Statistics
from kowairo.runtime.arrays import Array

# scikit-learn's structures, by their codes in R's mclust
GAUSSIAN_KINDS = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII"}
GAUSSIAN_NAMES = (*GAUSSIAN_KINDS, *geometry.CODES)

# The paper's structures, by their names in R's pgmm
TIES = {"none": "UUU", "noise": "UCU", "loadings": "CUU", "both": "CCU"}

# pgmm's first letter says whether the loadings are common (C) or unconstrained (U). The rest
# describe the noise Ψ, whose volume and shape are given here in mclust's letters.
_NOISES = {"CC": "EI", "CU": "EE", "UC": "VI", "UU": "VV", "CUU": "VE", "UCU": "EV"}
FACTOR_CODES = tuple(loadings + noise for noise in _NOISES for loadings in "CU")

# Student's degrees of freedom: none for a Gaussian, a number, or fitted for each component
type Dof = float | Literal["fit"] | None

_CYCLES = 3  # updates of W and Ψ for one pass over the data, where the full scatter is at hand
_TURNS = 1  # of an update of mclust's that has no closed form, for one pass
_FIRST_TURNS = 30  # where there is no earlier covariance to go on from


def _weights(statistics: Statistics) -> Array:
    counts = statistics.counts
    return counts / sum(counts.tolist()) + 1e-15 / len(counts)  # an empty one may revive


def _n_others(m: int, d: int, dof: Dof) -> int:
    """The weights, the means and the degrees of freedom."""
    return m - 1 + m * d + (m if dof == "fit" else 0)


@dataclass(frozen=True)
class GaussianFamily:
    """Covariances of one of `GAUSSIAN_NAMES`. `floor` is added to every variance."""

    kind: str
    floor: float | Array = 0.0
    dof: Dof = None

    @property
    def code(self) -> str:
        return GAUSSIAN_KINDS.get(self.kind, self.kind)

    @property
    def own_volumes(self) -> bool:
        return self.code[0] == "V"

    def n_parameters(self, m: int, d: int) -> int:
        return _n_others(m, d, self.dof) + geometry.n_parameters(self.code, m, d)

    def moments(self, means: Array, covariance: Covariance | None = None) -> Moments:
        return Moments(means, dense=self.code[2] != "I")

    def constrained(self, change: Array) -> Array:
        """The part of a change in the log variances that stays within the family."""
        return geometry.constrained(self.code, change)

    def update(
        self, statistics: Statistics, previous: Covariance | None = None, cycles: int = 0
    ) -> Mixture:
        weights, code = _weights(statistics), self.code
        cycles = cycles or (_TURNS if previous else _FIRST_TURNS)
        if code[2] == "I":
            variances = statistics.variances + self.floor
            if code != "VVI":
                before = previous.variances if previous else pooled(weights, variances) + 1e-100
                variances = geometry.aligned(code, weights, variances, before, cycles)
            return Mixture(weights, statistics.means, Diagonal(variances))
        matrices = statistics.covariances
        matrices = pooled(weights, matrices) if code == "EEE" else matrices
        matrices = matrices + self.floor * identity(matrices.shape[1])
        before = previous.matrices if previous else pooled(weights, matrices)
        matrices = geometry.oriented(code, weights, matrices, before, cycles)
        return Mixture(weights, statistics.means, Full(matrices))


@dataclass(frozen=True)
class FactorFamily:
    """Factor analyzers tied as one of `FACTOR_CODES`. No noise variance falls below `floor`."""

    code: str
    n_factors: int
    floor: float | Array = 0.0
    dof: Dof = None

    @property
    def shares_loadings(self) -> bool:
        return self.code[0] == "C"

    @property
    def shares_noise(self) -> bool:
        return self._noise in ("EE", "EI")

    @property
    def own_volumes(self) -> bool:
        return self._noise[0] == "V" and not self.shares_loadings

    @property
    def _noise(self) -> str:
        return _NOISES[self.code[1:]]

    def n_parameters(self, m: int, d: int) -> int:
        q = self.n_factors
        loadings = d * q - q * (q - 1) // 2  # less the rotations, which leave WWᵀ as it is
        loadings *= 1 if self.shares_loadings else m
        return _n_others(m, d, self.dof) + loadings + geometry.n_parameters(self._noise, m, d)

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

    def principal(self, statistics: Statistics) -> Mixture:
        """A start from the full scatter: W along the principal axes of its correlations."""
        weights, scatter, q = _weights(statistics), statistics.covariances, self.n_factors
        scatter = pooled(weights, scatter) if self.shares_loadings else scatter
        spread = np.sqrt(np.maximum(scatter.diagonal(axis1=1, axis2=2), 0) + self.floor + 1e-300)
        values, axes = np.linalg.eigh(scatter / spread[:, None] / spread[..., None])
        rest = np.clip(values[:, :-q].mean(axis=1, keepdims=True), 1e-3, None)
        lengths = np.sqrt(np.maximum(values[:, -q:] - rest, 1e-3))
        residuals = statistics.variances * rest
        noise = self.fit_noise(weights, residuals, pooled(weights, residuals) + 1e-100)
        loadings = spread[..., None] * axes[..., -q:] * lengths[:, None]
        return Mixture(weights, statistics.means, Factored(loadings, noise))

    def update(
        self, statistics: Statistics, previous: Covariance | None, cycles: int = _CYCLES
    ) -> Mixture:
        """Move each mean to its weighted mean, then improve W and Ψ against the scatter about it.

        This has the fixed points of the paper's equations 8 to 14, and reaches them sooner.
        """
        assert isinstance(previous, Factored)
        weights, scatter, covariance = _weights(statistics), statistics.covariances, previous
        dense = statistics.probes is None
        try:
            for _ in range(cycles if dense else 1):
                projected = covariance.regressions @ scatter if dense else scatter
                covariance = self._cycle(weights, statistics.variances, projected, covariance)
        except np.linalg.LinAlgError:
            raise SingularCovarianceError from None
        return Mixture(weights, statistics.means, covariance)

    def _cycle(self, weights: Array, variances: Array, projected: Array, old: Factored) -> Factored:
        """One EM step on W and Ψ, from diag S and βS."""
        cross = projected.mT  # (M, d, q): Sβᵀ, the mean of δzᵀ
        second = old.factor_covariances + old.regressions @ cross  # (M, q, q): Z, the mean of zzᵀ
        if self.shares_loadings:
            trust = weights[:, None] / old.noise  # (M, d); equation 12, one row of W at a time
            normal = (trust.T @ second.reshape(len(second), -1)).reshape(-1, *second.shape[1:])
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
        return Factored(loadings, self.fit_noise(weights, residuals, old.noise))

    def constrained(self, change: Array) -> Array:
        """The part of a change in log Ψ that stays within the family."""
        return geometry.constrained(self._noise, change)

    def fit_noise(self, weights: Array, residuals: Array, previous: Array) -> Array:
        """The family's most likely Ψ, given each component's (M, d) unexplained variances."""
        return geometry.diagonals(self._noise, weights, residuals, previous, self.floor)


type Family = GaussianFamily | FactorFamily


def updated(family: Family, statistics: Statistics, previous: Mixture) -> Mixture:
    """The M-step, for Gaussians or for Student's t."""
    if statistics.tails is None:
        return family.update(statistics, previous.covariance)
    mixture = family.update(student.as_gaussian(statistics), previous.covariance)
    fixed = None if family.dof == "fit" else previous.dof
    dof, factors = student.fit_tails(statistics, fixed, family.own_volumes)
    return replace(mixture, covariance=mixture.covariance.times(factors), dof=dof)


def leapt(family: Family, statistics: Statistics, previous: Mixture, stepped: Mixture) -> Mixture:
    """Further than the model that `updated` stepped to, in ν. It may prove less likely."""
    assert previous.dof is not None
    assert stepped.dof is not None
    dof, factors = student.leap(statistics, previous.dof, stepped.dof, family.own_volumes)
    return replace(stepped, covariance=stepped.covariance.times(factors), dof=dof)


def with_tails(family: Family, mixture: Mixture) -> Mixture:
    """A start of Gaussians, as one of the family's components."""
    if family.dof is None:
        return mixture
    dof = student.FIRST_DOF if family.dof == "fit" else float(family.dof)
    return replace(mixture, dof=np.full(len(mixture.weights), dof))


def unseen_variances(family: Family, mixture: Mixture, rows: Rows) -> Array | float:
    """The columns' variances, if `has_collapsed` needs them, and otherwise 0, which saves a pass.

    Gaussians account for all of a column's variance. t components can leave it to their tails, as
    they do with a rare flag, and the column then looks constant in the model.
    """
    return rows.variances if mixture.dof is not None and _floored(family, mixture).any() else 0.0


def _floored(family: Family, mixture: Mixture) -> Array:
    return mixture.density.precisions * family.floor > 0.05


def has_collapsed(family: Family, mixture: Mixture, unseen: Array | float) -> bool:
    """Whether some component has shrunk to the floor in a column that varies.

    Such a component has a few rows, or equal values, and its likelihood has no limit. Noise
    that is at the floor only because the factors explain a column is no collapse.
    """
    weights, means, density = mixture.weights, mixture.means, mixture.density
    overall = weights @ ((means - weights @ means) ** 2 + density.variances)
    floored = _floored(family, mixture) & (np.maximum(overall, unseen) > 1e3 * family.floor)
    rounded = (density.precisions * density.variances).max() > 1e13
    return bool(floored.any() or rounded)


def family_named(structure: str, n_factors: int, floor: float | Array, dof: Dof = None) -> Family:
    """The family for a kind of Gaussian, a tie, or a code of mclust's or pgmm's."""
    if structure in GAUSSIAN_NAMES:
        return GaussianFamily(structure, floor, dof)
    if TIES.get(structure, structure) not in FACTOR_CODES:
        known = ", ".join([*TIES, *GAUSSIAN_NAMES, *FACTOR_CODES])
        raise ValueError(f"There is no structure {structure!r}. The structures are {known}.")
    return FactorFamily(TIES.get(structure, structure), n_factors, floor, dof)
