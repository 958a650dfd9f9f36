"""Comparing two systems, and the errors of detection."""

from dataclasses import dataclass

import numpy as np

from kowairo.runtime.arrays import Array

TARGET_PRIOR = 0.01  # of the detection cost, as in the VoxCeleb challenges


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
    def of(cls, targets: Array, others: Array) -> Detection:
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
