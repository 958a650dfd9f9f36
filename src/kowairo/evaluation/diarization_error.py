"""The diarization error rate (DER) of NIST, with overlapping speech scored."""

from collections.abc import Hashable, Sequence
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from kowairo.runtime.arrays import Array

Labelled = Sequence[tuple[float, float, Hashable]]  # the start, end and speaker of each turn


@dataclass(frozen=True)
class Errors:
    """In seconds, which add up over recordings. Each speaker's speech counts, also in overlap."""

    speech: float = 0
    missed: float = 0
    false: float = 0
    confused: float = 0
    speakers: int = 0
    found: int = 0

    def __add__(self, other: Self) -> Self:
        return type(self)(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def error(self) -> float:
        return self.missed + self.false + self.confused


def diarization_errors(reference: Labelled, found: Labelled, collar: float = 0) -> Errors:
    """Under the best pairing of speakers. `collar` seconds each side of a true border are left out.

    >>> diarization_errors([(0, 4, "ada"), (3, 6, "ben")], [(0, 7, 0)])
    Errors(speech=7.0, missed=1.0, false=1.0, confused=2.0, speakers=2, found=1)
    """
    reference = [turn for turn in reference if turn[0] < turn[1]]
    collars = [(time - collar, time + collar, 0) for turn in reference for time in turn[:2]]
    edges = np.unique([0.0, *(t for turn in (*reference, *found, *collars) for t in turn[:2])])
    truth, guess, unscored = (_speaking(turns, edges) for turns in (reference, found, collars))
    seconds = np.diff(edges) * (unscored.sum(axis=0) == 0)
    shared = ((truth * seconds) @ guess.T).toarray()
    true, guessed = truth.sum(axis=0), guess.sum(axis=0)
    right = shared[linear_sum_assignment(shared, maximize=True)].sum()
    return Errors(
        float(seconds @ true),
        float(seconds @ np.maximum(true - guessed, 0)),
        float(seconds @ np.maximum(guessed - true, 0)),
        max(float(seconds @ np.minimum(true, guessed) - right), 0.0),
        truth.shape[0],
        guess.shape[0],
    )


def _speaking(turns: Labelled, edges: Array) -> csr_array:
    """(speakers, len(edges) - 1): 1 where each speaks between two edges."""
    numbers, rows, columns = dict[Hashable, int](), list[int](), list[int]()
    for start, end, speaker in turns:
        columns += (covered := range(*edges.searchsorted([start, end])))
        rows += [numbers.setdefault(speaker, len(numbers))] * len(covered)
    return csr_array((np.ones(len(rows)), (rows, columns)), (len(numbers), len(edges) - 1)).sign()
