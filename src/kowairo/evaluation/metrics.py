"""Error rates, with their confidence intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kowairo.runtime.arrays import Array

_Z = 1.959964  # for 95%
TARGET_PRIOR = 0.01  # of the detection cost, as in the VoxCeleb challenges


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
    ) -> "Rate":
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


def sign_test(first: Array, second: Array) -> float:
    """The two-sided p-value that two systems' errors on the same items differ only by chance."""
    from scipy.special import bdtr

    better, worse = int((second < first).sum()), int((second > first).sum())
    return min(2 * float(bdtr(min(better, worse), better + worse, 0.5)), 1.0)


@dataclass(frozen=True)
class Detection:
    """The two kinds of error at every threshold, from the strictest down."""

    false_accepts: Array
    misses: Array

    @classmethod
    def of(cls, targets: Array, others: Array) -> "Detection":
        """From the scores of true claims and of false ones."""
        thresholds = np.append(np.inf, np.unique(np.concatenate([targets, others]))[::-1])
        accepted = 1 - np.searchsorted(np.sort(others), thresholds) / len(others)
        return cls(accepted, np.searchsorted(np.sort(targets), thresholds) / len(targets))

    @property
    def equal_error(self) -> float:
        return float(np.interp(0, self.false_accepts - self.misses, self.misses))

    @property
    def least_cost(self) -> float:
        """minDCF, with equal costs: 1 is no better than refusing everybody."""
        return float((self.misses + self.false_accepts * (1 / TARGET_PRIOR - 1)).min())
