"""A Sphinx model's definition, as text or binary: the senones and transitions of each triphone."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from kowairo.adaptation.model import Hmm
from kowairo.adaptation.sphinx.binary import Reader, read_array
from kowairo.runtime.arrays import Array

_POSITIONS = "ibes"
_RECORD = np.dtype([("sequence", "i4"), ("matrix", "i4"), ("context", "u1", 4)])


@dataclass(frozen=True, eq=False)
class Definition:
    """A `Topology`. The first of its P rows are the base phones, and the rest are triphones."""

    phones: dict[str, int]
    fillers: Array  # (phones,)
    contexts: Array  # (P, 4): position, base, left and right
    senones: Array  # (P, states)
    matrices: Array  # (P,): indices of `transitions`
    transitions: Array  # (·, states + 2, states + 2)
    _hmms: dict[tuple[str, str, str, str], Hmm] = field(default_factory=dict)
    silence = "SIL"
    pause = None

    def across(self, phone: str) -> str:
        return self.silence if self.fillers[self.phones[phone]] else phone

    def hmm(self, phone: str, left: str, right: str, position: str) -> Hmm:
        key = phone, left, right, position
        if key not in self._hmms:
            row = self._nearest(*key)
            self._hmms[key] = Hmm(self.senones[row].tolist(), self.transitions[self.matrices[row]])
        return self._hmms[key]

    def _nearest(self, phone: str, left: str, right: str, position: str) -> int:
        """The decoder's search: other positions, then silence beyond the word, then no context."""
        left, right = self.across(left), self.across(right)
        quiet = (
            self.silence if position in "bs" else left,
            self.silence if position in "es" else right,
        )
        for before, after in (left, right), quiet:
            rows = self._rows[:, self.phones[phone], self.phones[before], self.phones[after]]
            for row in rows[_POSITIONS.index(position)], *rows:
                if row:
                    return int(row)
        return self.phones[phone]

    @cached_property
    def _rows(self) -> Array:
        n = len(self.phones)
        rows = np.zeros((len(_POSITIONS), n, n, n), np.int32)
        rows[tuple(self.contexts[n:].T)] = np.arange(n, len(self.contexts))
        return rows


def read_definition(path: Path, transitions_path: Path) -> Definition:
    file, counts = Reader(path), read_array(transitions_path)
    try:
        parse = _binary if file.data[:4] in (b"BMDF", b"FDMB") else _text
        names, fillers, contexts, senones, matrices = parse(file)
    except ValueError, LookupError, OverflowError:
        file.check(False, "this is not a Sphinx model definition, or it is damaged")
    n = len(names)
    contexts[:n] = np.outer(np.arange(n), [0, 1, 0, 0])
    valid = (
        n < 256
        and contexts[:, 0].max() < 4
        and contexts.max() < max(n, 4)
        and contexts[:, 1:].max() < n
    )
    file.check(valid and senones.min() >= 0 and matrices.min() >= 0, "it is damaged")
    file.check(Definition.silence in names, f"it has no phone {Definition.silence}")
    states = senones.shape[1]
    fits = counts.shape[1:] == (states, states + 1) and matrices.max() < len(counts)
    file.check(
        fits and counts.min() >= 0 and counts.any(axis=2).all(),
        f"it does not agree with {transitions_path}",
    )
    transitions = np.pad(counts / counts.sum(axis=2, keepdims=True), ((0, 0), (1, 1), (1, 0)))
    transitions[:, 0, 1] = 1
    phones = {name: i for i, name in enumerate(names)}
    return Definition(phones, fillers, contexts, senones, matrices, transitions)


def _binary(file: Reader) -> tuple[list[str], Array, Array, Array, Array]:
    file.order, file.at = "<" if file.data.startswith(b"BMDF") else ">", 8
    file.take("u1", *file.counts(1))  # a description of the format
    n, rows, states, _, _, _, sequences, _, nodes, _ = file.counts(10)
    if not (0 < n <= rows and states > 0):
        raise ValueError
    names = file.data[file.at :].split(b"\0", n)[:n]
    file.take("u1", -(-(len(b"".join(names)) + n) // 4) * 4)
    file.take("i4", nodes, 2)  # a search tree of the rows that follow
    records = file.take(_RECORD, rows)
    file.counts(1)
    senones = file.take("u2", sequences, states)[records["sequence"]].astype(int)
    contexts = records["context"].astype(int)
    return (
        [name.decode() for name in names],
        contexts[:n, 0] > 0,
        contexts,
        senones,
        records["matrix"],
    )


def _text(file: Reader) -> tuple[list[str], Array, Array, Array, Array]:
    lines = (line.split() for line in file.data.decode("utf-8-sig").splitlines())
    version, *rest = (fields for fields in lines if fields and not fields[0].startswith("#"))
    sizes, rows = {name: int(size) for size, name in rest[:6]}, rest[6:]
    n = sizes["n_base"]
    if version != ["0.3"] or not 0 < n <= len(rows) == n + sizes["n_tri"] or rows[-1][-1] != "N":
        raise ValueError
    phones = {row[0]: i for i, row in enumerate(rows[:n])}
    contexts = [[0] * 4] * n + [
        [_POSITIONS.index(r[3]), *map(phones.__getitem__, r[:3])] for r in rows[n:]
    ]
    numbers = np.array([row[5:-1] for row in rows], int)
    fillers = np.array([row[4] == "filler" for row in rows[:n]])
    return list(phones), fillers, np.array(contexts), numbers[:, 1:], numbers[:, 0]
