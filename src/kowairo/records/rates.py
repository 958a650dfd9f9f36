"""Error rates, with their confidence intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kowairo.runtime.arrays import Array

_Z = 1.959964  # for 95%


@dataclass(frozen=True)
class Rate:
    """So many errors in a total, and a 95% interval for the rate."""

    errors: int
    total: int
    low: float
    high: float

    @classmethod
    def of(
        cls,
        errors: Sequence[int] | Array,
        groups: Sequence[Any] | Array,
        sizes: Array | None = None,
    ) -> Rate:
        """Wilson's interval, widened as far as errors come in `groups`, such as speakers.

        Each item is one trial, or has so many `sizes`, as a sentence has words.
        """
        members = np.unique(groups, return_inverse=True)[1]
        wrong, tried = np.bincount(members, errors), np.bincount(members, sizes)
        total = n = float(tried.sum())
        if not total:
            return cls(0, 0, 0.0, 1.0)
        p, k = min(wrong.sum() / total, 1), len(tried)
        if k > 1 and 0 < p < 1:
            variance = ((wrong - p * tried) ** 2).sum() / total**2 * k / (k - 1)
            n = p * (1 - p) / max(variance, p * (1 - p) / total)
        centre, scale = p + _Z**2 / (2 * n), 1 + _Z**2 / n
        reach = _Z * math.sqrt(p * (1 - p) / n + _Z**2 / (4 * n * n))
        low, high = max((centre - reach) / scale, 0), min((centre + reach) / scale, 1)
        return cls(round(wrong.sum()), round(total), float(low), float(high))

    @property
    def value(self) -> float:
        return self.errors / max(self.total, 1)

    @property
    def interval(self) -> str:
        return f"{self.low:.1%} to {self.high:.1%}"

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.interval})"

    def record(self, unit: str = "clips") -> dict[str, float]:
        counts = {"errors": self.errors, unit: self.total}
        return counts | {"error": self.value, "low": self.low, "high": self.high}
