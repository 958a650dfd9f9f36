"""Training data, as the E-step and the starts see it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from kowairo.mixture.statistics import Statistics
from kowairo.runtime.arrays import Array

Result = TypeVar("Result")

SCAN_ROWS = 1 << 18


@dataclass(frozen=True)
class Rows:
    """A table of any numeric type and layout, which is only ever read, and its rows' weights.

    A subclass may hold it on other machines. So only rows that were picked by `[]` are read
    directly, and a pass over all of them goes through `total` or `scan`.
    """

    values: Array  # (n, d)
    weights: Array | None = None  # (n,)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Array) -> "Rows":
        return Rows(self.values[rows], None if self.weights is None else self.weights[rows])

    def total(self, measure: "Callable[[Rows], Statistics]") -> Statistics:
        """The sum of the statistics of its parts."""
        return measure(self)

    def scan(self, look: "Callable[[Rows, int], Result]") -> Iterable[Result]:
        """A result for each of its blocks, which is given with the number of its first row."""
        return (look(self[i : i + SCAN_ROWS], i) for i in range(0, len(self), SCAN_ROWS))

    @cached_property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum(dtype=np.float64))

    @property
    def is_native(self) -> bool:
        """Whether the kernel reads the values as they lie."""
        flags = self.values.flags
        return flags.c_contiguous and flags.aligned and self.values.dtype in ("f4", "f8")

    def native(self) -> "Rows":
        dtype = np.float32 if self.values.dtype == np.float32 else np.float64
        return replace(self, values=np.require(self.values, dtype, ("C", "A", "E")))
