"""A recording whose file has changed: which of its new turns are the old ones.

A new tag changes no turn, and trimming the start moves them all alike. Other audio matches none.
"""

from collections.abc import Sequence

import numpy as np

from kowairo.runtime.arrays import Array

_SLACK = 0.4  # seconds, at either end of a turn
_VOTERS, _LEAST_VOTES, _LEAST_SHARE = 300, 3, 0.25


def matched(old: Sequence[Sequence[float]], new: Sequence[Sequence[float]]) -> list[int | None]:
    """For each new span, the old one that it is. Both are by their starts."""
    before, after = (np.array([span[:2] for span in spans]).reshape(-1, 2) for spans in (old, new))
    if not (len(before) and len(after)):
        return [None] * len(after)
    found = max(
        (_same(before + shift, after) for shift in (0, *_shifts(before, after))), key=_count
    )
    return found if _count(found) >= _LEAST_SHARE * min(len(old), len(new)) else [None] * len(new)


def _shifts(before: Array, after: Array) -> list[float]:
    """The one on which most turns of equal length agree, if more do than would by chance."""
    moves = (after - before[:: 1 + len(before) // _VOTERS, None]).reshape(-1, 2)
    moves = np.sort(moves[np.ptp(moves, axis=1) < _SLACK].mean(axis=1))
    votes = moves.searchsorted(moves + _SLACK) - np.arange(len(moves))
    if votes.max(initial=0) < _LEAST_VOTES:
        return []
    return [float(moves[votes.argmax() + votes.max() // 2])]


def _same(before: Array, after: Array) -> list[int | None]:
    found = list[int | None]()
    for span in after:
        first, end = before[:, 0].searchsorted([span[0] - _SLACK, span[0] + _SLACK])
        errors = abs(before[first:end] - span).max(axis=1)
        found.append(int(first + errors.argmin()) if errors.min(initial=np.inf) < _SLACK else None)
    return found


def _count(found: list[int | None]) -> int:
    return len(found) - found.count(None)
