"""The three ways to hold covariances. A first axis of length 1 is shared by all components."""

from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from kowairo.runtime.arrays import Array

# Up to this many columns, d×d matrices cost about as much as the Woodbury form and are more exact.
MAX_DENSE_COLUMNS = 64

_FEW_PRODUCTS = 50_000  # below this, a loop in Python costs more than LAPACK's needless arithmetic


class SingularCovarianceError(ValueError):
    def __init__(self) -> None:
        super().__init__(
            "A component's covariance is singular: it holds too few distinct rows, or some "
            "columns are constant or dependent in it. Raise reg_covar, or use fewer components."
        )


class Whitening(NamedTuple):
    """Covariances in the forms that `Density` describes."""

    log_determinants: Array  # (M or 1,)
    scales: Array | None
    projections: Array | None


def inverse_root(matrices: Array) -> Array:
    """L⁻¹ for each positive definite LLᵀ, by substitution on the whole stack at once."""
    try:
        lower = np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        raise SingularCovarianceError from None
    if lower.size * lower.shape[1] <= _FEW_PRODUCTS:
        return np.linalg.inv(lower.mT).mT  # which pivots nowhere in an upper triangle
    reciprocals = 1 / np.einsum("mii->mi", lower)
    lower *= -reciprocals[:, :, None]
    inverse = np.zeros_like(lower)
    np.einsum("mii->mi", inverse)[:] = reciprocals
    for i in range(1, lower.shape[1]):
        np.matmul(lower[:, i : i + 1, :i], inverse[:, :i, :i], out=inverse[:, i : i + 1, :i])
    return inverse


def _log_determinants(inverse_roots: Array) -> Array:
    return -2 * np.log(inverse_roots.diagonal(axis1=1, axis2=2)).sum(axis=1)


def summed_like(by_component: Array, parameter: Array) -> Array:
    """Summed over the components, if they share the parameter."""
    return by_component if len(parameter) > 1 else by_component.sum(axis=0, keepdims=True)


def pooled(weights: Array, values: Array) -> Array:
    """The weighted mean over components, with a first axis of length 1."""
    if len(values) == 1:
        return values
    return (weights @ values.reshape(len(values), -1)).reshape(1, *values.shape[1:])


@lru_cache(maxsize=8)
def identity(size: int) -> Array:
    matrix = np.eye(size)
    matrix.flags.writeable = False
    return matrix


def diagonal_matrices(diagonals: Array) -> Array:
    return diagonals[..., None] * identity(diagonals.shape[-1])


@dataclass(frozen=True)
class Diagonal:
    variances: Array  # (M, d)

    @property
    def matrices(self) -> Array:
        return diagonal_matrices(self.variances)

    def times(self, factors: Array) -> Diagonal:
        return Diagonal(self.variances * factors[:, None])

    @cached_property
    def whitening(self) -> Whitening:
        if not self.variances.min() > 0:
            raise SingularCovarianceError
        return Whitening(np.log(self.variances).sum(axis=1), 1 / np.sqrt(self.variances), None)


@dataclass(frozen=True)
class Full:
    matrices: Array  # (M or 1, d, d)
    inverse_roots: Array | None = None  # where they are known already

    @property
    def variances(self) -> Array:
        return self.matrices.diagonal(axis1=1, axis2=2)

    def times(self, factors: Array) -> Full:
        return Full(self.matrices * factors[:, None, None])

    @cached_property
    def whitening(self) -> Whitening:
        roots = inverse_root(self.matrices) if self.inverse_roots is None else self.inverse_roots
        return Whitening(_log_determinants(roots), None, roots)


@dataclass(frozen=True)
class Factored:
    """Σ = WWᵀ + Ψ, in the paper's symbols: `loadings` is W, and `noise` the diagonal of Ψ."""

    loadings: Array  # (M or 1, d, q)
    noise: Array  # (M or 1, d)

    @cached_property
    def variances(self) -> Array:
        return np.einsum("mdq,mdq->md", self.loadings, self.loadings) + self.noise

    @cached_property
    def matrices(self) -> Array:
        return self.loadings @ self.loadings.mT + diagonal_matrices(self.noise)

    def times(self, factors: Array) -> Factored:
        return Factored(
            self.loadings * factors[:, None, None] ** 0.5, self.noise * factors[:, None]
        )

    @cached_property
    def _weighted_loadings(self) -> Array:
        """WᵀΨ⁻¹."""
        if not self.noise.min() > 0:
            raise SingularCovarianceError
        return self.loadings.mT / self.noise[:, None, :]

    @cached_property
    def _factor_precisions(self) -> Array:
        return identity(self.loadings.shape[2]) + self._weighted_loadings @ self.loadings

    @cached_property
    def factor_covariances(self) -> Array:
        """(M or 1, q, q): I − βW, the uncertainty of the factors once a row is seen."""
        return np.linalg.inv(self._factor_precisions)

    @cached_property
    def regressions(self) -> Array:
        """(M or 1, q, d): β = WᵀΣ⁻¹, which takes a deviation to its expected factors."""
        return self.factor_covariances @ self._weighted_loadings

    @cached_property
    def whitening(self) -> Whitening:
        _, d, q = self.loadings.shape
        # The Woodbury form subtracts two large sums when the factors dwarf the noise.
        cancels = not (self.variances < 100 * self.noise).all()
        if d <= MAX_DENSE_COLUMNS and (2 * q + 4 >= d or cancels):
            return Full(self.matrices).whitening
        roots = inverse_root(self._factor_precisions)
        log_determinants = np.log(self.noise).sum(axis=1) + _log_determinants(roots)
        return Whitening(log_determinants, 1 / np.sqrt(self.noise), roots @ self._weighted_loadings)


type Covariance = Diagonal | Full | Factored


def picked(covariance: Covariance, components: Array) -> Covariance:
    """Those of some components."""
    parts = (part for f in fields(covariance) if (part := getattr(covariance, f.name)) is not None)
    return type(covariance)(*(part[components] if len(part) > 1 else part for part in parts))
