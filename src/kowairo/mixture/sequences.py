"""Sequences of rows, each of which gets one score: its mean log-likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kowairo.mixture.estep import log_densities
from kowairo.mixture.model import Mixture
from kowairo.mixture.rows import Rows
from kowairo.runtime.arrays import Array


@dataclass(frozen=True)
class Sequences:
    values: Array  # (n, d), one sequence after another
    lengths: Array  # (C,), all positive
    portable: bool = False  # as for `Rows`

    @classmethod
    def of(cls, tables: Sequence[Array]) -> Sequences:
        return cls(np.concatenate(tables), np.array([len(table) for table in tables]))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, chosen: Array) -> Sequences:
        return self.spans(self.starts[chosen], self.lengths[chosen])

    def spans(self, starts: Array, lengths: Array) -> Sequences:
        """Runs of the rows, as sequences of their own."""
        jumps = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        return Sequences(self.values[jumps + np.arange(len(jumps))], lengths, self.portable)

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.lengths) - self.lengths

    def scores(self, mixtures: Sequence[Mixture]) -> Array:
        """(C, S): the paper's g, for each sequence under each mixture."""
        totals = np.empty((len(mixtures), len(self)))
        single = self.values.dtype == np.float32
        for mixture, total in zip(mixtures, totals, strict=True):
            by_row = log_densities(
                mixture.density, Rows(self.values, None, self.portable), float32=single
            )
            total[:] = by_row if len(by_row) == len(self) else np.add.reduceat(by_row, self.starts)
        return (totals / self.lengths).T
