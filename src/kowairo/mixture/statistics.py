"""Sufficient statistics: what one pass over rows yields, and all that an update needs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kowairo.runtime.arrays import Array


@dataclass(frozen=True)
class Moments:
    """Which statistics to take.

    Sums and squares are always taken. `dense` adds the products of all pairs of columns, and
    `probes` only those of each column with a few projections, which is linear in the columns.
    """

    origins: Array  # (M, d), best placed near the means
    dense: bool = False
    probes: Array | None = None  # (M, q, d)


@dataclass(frozen=True)
class Statistics:
    """Posterior-weighted sums of δ = x − origin for each component, in float64.

    They add up: the statistics of parts of the data sum to those of the whole.

    A missing cell adds its expectation. Under Student's t, r is the posterior times u, the weight
    that the component gives the row, and only `tails` has the posterior p itself.
    """

    origins: Array  # (M, d)
    counts: Array  # (M,): Σr
    sums: Array  # (M, d): Σrδ
    squares: Array  # (M, d): Σrδ²
    products: Array | None = None  # (M, d, d): Σrδδᵀ; with probes B, (M, q, d): Σr(Bδ)δᵀ
    probes: Array | None = None  # (M, q, d)
    log_likelihood: float = 0.0
    tails: Array | None = None  # (M, 2): Σp and Σp·E[log u]

    def __add__(self, other: Statistics) -> Statistics:
        other = other.about(self.origins)
        return replace(
            self,
            counts=self.counts + other.counts,
            sums=self.sums + other.sums,
            squares=self.squares + other.squares,
            products=None if self.products is None else self.products + other.products,
            log_likelihood=self.log_likelihood + other.log_likelihood,
            tails=None if self.tails is None else self.tails + other.tails,
        )

    def __mul__(self, factor: float) -> Statistics:
        return replace(
            self,
            counts=factor * self.counts,
            sums=factor * self.sums,
            squares=factor * self.squares,
            products=None if self.products is None else factor * self.products,
            log_likelihood=factor * self.log_likelihood,
            tails=None if self.tails is None else factor * self.tails,
        )

    def about(self, origins: Array) -> Statistics:
        """The same statistics, as if they had been taken about other origins."""
        if origins is self.origins or np.array_equal(origins, self.origins):
            return self
        step = self.origins - origins
        sums = self.sums + self.counts[:, None] * step
        products = self.products
        if products is not None:
            products = products + self._outer(step, sums) + self._outer(self.sums, step)
        squares = self.squares + step * (self.sums + sums)
        return replace(self, origins=origins, sums=sums, squares=squares, products=products)

    def _outer(self, left: Array, right: Array) -> Array:
        column = left[:, :, None] if self.probes is None else self.probes @ left[:, :, None]
        return column * right[:, None, :]

    @cached_property
    def _divisors(self) -> Array:
        return (self.counts + (self.counts == 0))[:, None]

    @cached_property
    def shifts(self) -> Array:
        """(M, d): each weighted mean, less its origin."""
        return self.sums / self._divisors

    @property
    def means(self) -> Array:
        return self.origins + self.shifts

    @cached_property
    def variances(self) -> Array:
        """(M, d), about the weighted means."""
        return np.maximum(self.squares / self._divisors - self.shifts**2, 0)

    @cached_property
    def covariances(self) -> Array:
        """(M, d, d): S, about the weighted means. With probes B it is BS, (M, q, d)."""
        assert self.products is not None
        return self.products / self._divisors[:, None] - self._outer(self.shifts, self.shifts)
