"""Dask arrays as training data and as rows to score. Dask itself is only loaded by their owner."""

import operator
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kowairo.mixture.rows import Rows
from kowairo.mixture.statistics import Statistics
from kowairo.runtime.arrays import Array

_FAN_IN = 8


def is_scattered(X: object) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(X, module.Array)


def in_whole_rows(X: Any) -> Any:
    """The array in chunks of known length that have every column."""
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()
    return X.rechunk({1: -1}) if X.ndim == 2 else X


def by_row(
    work: Callable[[Array], Array], X: Any, width: int | None = None, dtype: Any = float
) -> Any:
    """`work` on the rows. That of a Dask array is one too, and is lazy."""
    if not is_scattered(X):
        return work(X)
    meta = np.empty((0,) if width is None else (0, width), dtype)
    shape = {"drop_axis": 1} if width is None else {"chunks": (X.chunks[0], (width,))}
    return X.map_blocks(lambda block: work(block) if len(block) else meta, meta=meta, **shape)


@dataclass(frozen=True)
class ScatteredRows(Rows):
    """The values are a Dask array `in_whole_rows`. Any weights are in memory."""

    def __getitem__(self, rows: slice | Array) -> Rows:
        weights = None if self.weights is None else self.weights[rows]
        if isinstance(rows, slice):
            return Rows(np.asarray(self.values[rows]), weights)
        import dask

        # Dask's own indexing would bring whole chunks together first. The indices are sorted.
        ends = np.searchsorted(rows, self._starts)
        picks = [
            dask.delayed(np.take)(block, rows[a:b] - start, axis=0)
            for block, start, a, b in zip(self._blocks, self._starts, ends, ends[1:], strict=False)
            if b > a
        ]
        return Rows(np.concatenate(dask.compute(*picks)), weights)

    def total(self, measure: Callable[[Rows], Statistics]) -> Statistics:
        """Added in a tree, so that no machine gets more than a few."""
        import dask

        once = dask.delayed(measure, traverse=False)  # the model is in the graph only once
        level = [dask.delayed(operator.call)(once, part) for part, _ in self._parts]
        while len(level) > 1:
            groups = (level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN))
            level = [dask.delayed(_added)(*group) for group in groups]
        return level[0].compute()

    def scan[Result](self, look: Callable[[Rows, int], Result]) -> Iterable[Result]:
        import dask

        return dask.compute(*(dask.delayed(look)(part, start) for part, start in self._parts))

    @cached_property
    def _starts(self) -> list[int]:
        return np.cumsum([0, *self.values.chunks[0]]).tolist()  # type: ignore[attr-defined]

    @cached_property
    def _blocks(self) -> list[Any]:
        return list(self.values.to_delayed().ravel())  # type: ignore[attr-defined]

    @cached_property
    def _parts(self) -> list[tuple[Any, int]]:
        import dask

        return [
            (dask.delayed(Rows)(block, None if self.weights is None else self.weights[a:b]), a)
            for block, a, b in zip(self._blocks, self._starts, self._starts[1:], strict=False)
            if b > a
        ]


def _added(first: Statistics, *rest: Statistics) -> Statistics:
    return sum(rest, first)
