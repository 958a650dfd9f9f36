"""What each component expects of the cells that a block of rows lacks.

Under a precision matrix P, the missing part m of a deviation δ has the covariance Pₘₘ⁻¹, and the
mean that makes the distance least. That least distance is the observed part's own, so a row that
is filled in is scored as any other, and its peak is corrected by the determinant of Pₘₘ.

Each row has its own small matrix. Rows lie along the last axis, so that one array operation works
on all of them.
"""

from typing import Any, Protocol

from kowairo.mixture.density import Density
from kowairo.runtime.arrays import Array


class Holes(Protocol):
    log_determinants: Array  # (M or 1, n), of Pₘₘ

    def fill(self, deviations: Array) -> None:
        """Put the conditional means into (M, d, n) deviations, which are 0 in the holes."""

    def spread(self, masses: Array, dense: bool, probes: Array | None) -> tuple[Array, Any]:
        """What the holes' covariances, by (M, n) masses, add to the squares and the products."""

    def noise(self, white: Array) -> Array:
        """(M or 1, d, n): a draw about the conditional means, from (2, d, n) standard normals."""


def holes_of(xp: Any, density: Density, missing: Array) -> Holes:
    """`missing` is (d, n)."""
    return (_Dense if density.scales is None else _Woodbury)(xp, density, missing)


def _inverse_roots(xp: Any, matrices: Array) -> tuple[Array, Array]:
    """L⁻¹ for each LLᵀ of (M, k, k, n), a row at a time, and (M, n): the log-determinants."""
    roots = xp.zeros_like(matrices)
    for j in range(matrices.shape[1]):
        done = roots[:, :j, :j]
        row = xp.einsum("mabn,mbn->man", done, matrices[:, j, :j])
        roots[:, j, j] = pivot = 1 / xp.sqrt(matrices[:, j, j] - xp.einsum("man,man->mn", row, row))
        roots[:, j, :j] = xp.einsum("mabn,man->mbn", done, row * -pivot[:, None])
    return roots, -2 * xp.sum(xp.log(xp.einsum("maan->man", roots)), axis=1)


def _solved(xp: Any, roots: Array, vectors: Array) -> Array:
    return xp.einsum("mabn,man->mbn", roots, xp.einsum("mabn,mbn->man", roots, vectors))


class _Dense:
    """Pₘₘ is picked out of P. A row with fewer holes than the most, k, is padded with I."""

    def __init__(self, xp: Any, density: Density, missing: Array) -> None:
        assert density.projections is not None
        (d, n), device = missing.shape, missing.device
        counts = xp.sum(missing, axis=0)
        slots = xp.arange(int(xp.max(counts)), device=device)[:, None]
        columns = xp.argsort(xp.astype(~missing, xp.int8), axis=0, stable=True)[: len(slots)]
        self.xp, self.real = xp, slots < counts  # (k, n)
        self.cells = xp.reshape(columns * n + xp.arange(n, device=device), (-1,))
        padding = (d * d + (slots == slots.mT))[..., None]  # where a 0 and a 1 follow P
        both = self.real[:, None] & self.real
        self.pairs = xp.reshape(xp.where(both, columns[:, None] * d + columns, padding), (-1,))

        self.precisions = density.projections.mT @ density.projections
        flat = xp.reshape(self.precisions, (-1, d * d))
        flat = xp.concat([flat, xp.zeros_like(flat[:, :1]), xp.ones_like(flat[:, :1])], axis=1)
        picked = xp.reshape(xp.take(flat, self.pairs, axis=1), (-1, *both.shape))
        self.roots, self.log_determinants = _inverse_roots(xp, picked)

    def fill(self, deviations: Array) -> None:
        xp, m = self.xp, len(deviations)
        pulls = xp.take(xp.reshape(self.precisions @ deviations, (m, -1)), self.cells, axis=1)
        self._add(deviations, -_solved(xp, self.roots, xp.reshape(pulls, (m, *self.real.shape))))

    def spread(self, masses: Array, dense: bool, probes: Array | None) -> tuple[Array, Any]:
        xp, d = self.xp, self.precisions.shape[1]
        covariances = xp.zeros(
            (len(masses), *self.roots.shape[1:]), dtype=masses.dtype, device=masses.device
        )
        for b in range(self.roots.shape[1]):  # only the lower triangle
            column = self.roots[:, b:, b] * masses[:, None]
            covariances[:, b, : b + 1] = xp.einsum(
                "man,macn->mcn", column, self.roots[:, b:, : b + 1]
            )
        sums = [
            xp.bincount(self.pairs, xp.reshape(own, (-1,)), d * d)[: d * d] for own in covariances
        ]
        lower = xp.reshape(xp.stack(sums), (-1, d, d))
        total = lower + xp.triu(lower.mT, k=1)
        return total.diagonal(0, 1, 2), total if probes is None else probes @ total

    def noise(self, white: Array) -> Array:
        noise = self.xp.zeros((len(self.roots), *white.shape[1:]))
        self._add(noise, self.xp.einsum("mabn,an->mbn", self.roots, white[0, : len(self.real)]))
        return noise

    def _add(self, deviations: Array, values: Array) -> None:
        xp = self.xp
        for own, added in zip(deviations, values * self.real, strict=True):
            xp.reshape(own, (-1,), copy=False)[self.cells] += xp.reshape(added, (-1,))


class _Woodbury:
    """P = S² − VᵀV, so Pₘₘ⁻¹ = Sₘ⁻² + GₘᵀK⁻¹Gₘ, with G = VS⁻² and the q×q K = I − GₘVₘᵀ.

    A diagonal density has no V.
    """

    def __init__(self, xp: Any, density: Density, missing: Array) -> None:
        assert density.scales is not None
        self.xp, self.projections = xp, density.projections
        self.missing, self.variances = xp.astype(missing, density.scales.dtype), density.scales**-2
        self.log_determinants = -xp.log(self.variances) @ self.missing
        if self.projections is not None:
            self.gains = self.projections * self.variances[:, None]
            lost = (self.gains[:, :, None] * self.projections[:, None]) @ self.missing
            identity = xp.eye(lost.shape[1], dtype=lost.dtype, device=lost.device)
            self.roots, log_determinants = _inverse_roots(xp, identity[..., None] - lost)
            self.log_determinants = self.log_determinants + log_determinants

    def fill(self, deviations: Array) -> None:
        if self.projections is not None:
            factors = _solved(self.xp, self.roots, self.projections @ deviations)
            deviations += (self.gains.mT @ factors) * self.missing

    def spread(self, masses: Array, dense: bool, probes: Array | None) -> tuple[Array, Any]:
        xp = self.xp
        squares = (masses @ self.missing.mT) * self.variances
        products = None if probes is None else probes * squares[:, None]
        if dense:
            identity = xp.eye(squares.shape[1], dtype=squares.dtype, device=squares.device)
            products = identity * squares[:, None]
        for a in range(0 if self.projections is None else self.projections.shape[1]):
            terms = (self.gains.mT @ self.roots[:, a]) * self.missing  # a root of GₘᵀK⁻¹Gₘ
            more = second_moments(xp, terms, terms * masses[:, None], dense, probes)
            squares, products = squares + more[0], None if products is None else products + more[1]
        return squares, products

    def noise(self, white: Array) -> Array:
        noise = white[0] * self.variances[..., None] ** 0.5
        if self.projections is not None:
            factors = self.xp.einsum("mabn,an->mbn", self.roots, white[1, : self.roots.shape[1]])
            noise = noise + self.gains.mT @ factors
        return noise * self.missing


def second_moments(
    xp: Any, terms: Array, weighted: Array, dense: bool, probes: Array | None
) -> tuple[Array, Any]:
    """The squares, and any products, of (M, d, n) terms, as `Statistics` holds them."""
    if dense:
        products = weighted @ terms.mT
        return products.diagonal(0, 1, 2), products
    return xp.vecdot(weighted, terms), None if probes is None else (probes @ weighted) @ terms.mT
