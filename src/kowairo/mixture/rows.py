"""Training data, as the E-step and the starts see it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from kowairo.mixture.statistics import Statistics
from kowairo.runtime.arrays import Array

SCAN_ROWS = 1 << 18


@dataclass(frozen=True)
class Rows:
    """A table of any numeric type and layout, which is only ever read, and its rows' weights.

    A subclass may hold it on other machines. So only rows that were picked by `[]` are read
    directly, and a pass over all of them goes through `total` or `scan`.
    """

    values: Array  # (n, d)
    weights: Array | None = None  # (n,)
    portable: bool = False  # whether to spare them the compiler

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Array) -> Rows:
        weights = None if self.weights is None else self.weights[rows]
        return Rows(self.values[rows], weights, self.portable)

    def total(self, measure: Callable[[Rows], Statistics]) -> Statistics:
        """The sum of the statistics of its parts."""
        return measure(self)

    def scan[Result](self, look: Callable[[Rows, int], Result]) -> Iterable[Result]:
        """A result for each of its blocks, which is given with the number of its first row."""
        return (look(self[i : i + SCAN_ROWS], i) for i in range(0, len(self), SCAN_ROWS))

    @cached_property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum(dtype=np.float64))

    @cached_property
    def has_holes(self) -> bool:
        """Whether any value is missing, as NaN."""
        return any(self.scan(lambda block, _: math.isnan(block.values.min())))

    @cached_property
    def observed(self) -> tuple[Array, Array]:
        """(d,) twice: the weight of the values that each column has, and their weighted sum."""
        counts, sums = np.sum(list(self.scan(_observed)), axis=0)
        return counts, sums

    @cached_property
    def variances(self) -> Array:
        """(d,): those of the values that each column has."""
        counts, sums = self.observed
        counts = np.where(counts > 0, counts, 1)
        return np.sum(list(self.scan(partial(_squares, sums / counts))), axis=0) / counts

    @property
    def is_native(self) -> bool:
        """Whether the kernel reads the values as they lie."""
        flags = self.values.flags
        return flags.c_contiguous and flags.aligned and self.values.dtype in ("f4", "f8")

    def native(self) -> Rows:
        dtype = np.float32 if self.values.dtype == np.float32 else np.float64
        return replace(self, values=np.require(self.values, dtype, ("C", "A", "E")))


def _observed(block: Rows, start: int) -> tuple[Array, Array]:
    present = ~np.isnan(block.values)
    weights = np.ones(len(block)) if block.weights is None else block.weights
    with np.errstate(invalid="ignore"):  # infinity is reported later
        sums = np.einsum("n,nd->d", weights, np.where(present, block.values, 0))
    return np.einsum("n,nd->d", weights, present), sums


def _squares(means: Array, block: Rows, start: int) -> Array:
    return _observed(replace(block, values=(block.values - means) ** 2), start)[1]
