"""The portable backend: array operations on blocks of rows, wherever those rows are.

It keeps to the array API, with `einsum`, `bincount` and a few methods that NumPy, PyTorch and CuPy
all add. Only the model goes to the device, and only the statistics come back.
"""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from kowairo.mixture import student
from kowairo.mixture.backends.expansion import Expanded
from kowairo.mixture.backends.holes import Holes, holes_of, second_moments
from kowairo.mixture.backends.protocol import NotFiniteError, Wanted
from kowairo.mixture.covariance import SingularCovarianceError
from kowairo.mixture.density import Density
from kowairo.mixture.devices import NUMPY, is_on_cpu, namespace, to_numpy
from kowairo.mixture.rows import SCAN_ROWS, Rows
from kowairo.mixture.statistics import Moments, Statistics
from kowairo.runtime.arrays import Array
from kowairo.runtime.threads import in_waves, thread_count

# Deviations in a block: few enough for a processor's cache, or enough to fill an accelerator
_CELLS_ON_CPU = 1 << 17
_CELLS_ELSEWHERE = 1 << 27
_LEAST_ROWS = 256
_WORTH_EXPANDING = 30_000  # deviations
_MAX_EXPANSION = 1e3  # a mean's squared distance from zero; float64 allows a hundred times this


class Block:
    """Rows under a density. Arrays have the components first and the rows last."""

    def __init__(self, placed: _Placed, values: Array, weights: Array | None) -> None:
        self.xp, self.placed, self.weights = placed.xp, placed, weights
        xp, density = self.xp, placed.density
        if placed.centre is not None:
            values = values - placed.centre
        self.values = xp.asarray(values, dtype=placed.dtype)
        self.holes: Holes | None = None
        self.observed: Any = values.shape[1]  # (n,), if there are holes
        peaks = density.peaks[:, None]
        if math.isnan(xp.max(self.values)):
            missing = xp.isnan(self._columns())
            self.deviations = xp.where(missing, 0.0, self.deviations)
            self.holes, lacking = holes_of(xp, density, missing), xp.sum(missing, axis=0)
            if not math.isfinite(xp.sum(self.holes.log_determinants)):
                raise SingularCovarianceError
            self.holes.fill(self.deviations)
            self.observed = self.observed - lacking
            widths = xp.astype(lacking, placed.dtype) * math.log(2 * math.pi)
            peaks = peaks + (widths - self.holes.log_determinants) / 2
        self._expanded = placed.expanded if self.holes is None else None
        self.distances = self._distances()
        if density.dof is None:
            self.scores = peaks - 0.5 * self.distances
        else:
            self.shapes = (density.dof[:, None] + self.observed) / 2
            self.stretches = xp.log1p(self.distances / density.dof[:, None])
            self.scores = peaks + self._tails(0) - self.shapes * self.stretches

    def _columns(self) -> Array:
        """(d, n), each contiguous."""
        return self.values.mT.flatten().reshape(-1, len(self.values))

    @cached_property
    def deviations(self) -> Array:
        """(M, d, n), with the holes filled in."""
        return self._columns() - self.placed.density.means[..., None]

    def _distances(self) -> Array:
        """(M, n): squared, in the forms that `Density` describes."""
        if self._expanded is not None:
            return self._expanded.distances(self.xp, self.values).mT
        xp, deviations, density = self.xp, self.deviations, self.placed.density
        if density.scales is not None:
            lengths = ((density.scales**2)[:, None] @ (deviations * deviations))[:, 0]
            if density.projections is None:
                return lengths
        projected = density.projections @ deviations
        along = xp.einsum("mkn,mkn->mn", projected, projected)
        return along if density.scales is None else lengths - along

    def _tails(self, constant: int) -> Array:
        """One of `student.constants`, for each component and row."""
        table = self.placed.constants[constant]
        return table[:, -1:] if self.holes is None else self.xp.take(table, self.observed, axis=1)

    def soft(self) -> tuple[Array, Array]:
        """(M, n) and (n,): the posteriors, and the log-densities."""
        xp = self.xp
        top = xp.max(self.scores, axis=0)
        shares = xp.exp(xp.maximum(self.scores - top, self.placed.least_exponent))
        total = xp.sum(shares, axis=0)
        shares /= total
        return shares, top + xp.log(total)

    def hard(self) -> tuple[Array, Array]:
        """(n,) twice: the best components, and their scores."""
        return self.xp.argmax(self.scores, axis=0), self.xp.max(self.scores, axis=0)

    def statistics(self, moments: Moments, hard: bool) -> Statistics:
        xp, placed = self.xp, self.placed
        masses, scores = self.hard() if hard else self.soft()
        if hard:
            components = xp.arange(len(self.scores), device=masses.device)
            masses = xp.astype(components[:, None] == masses, placed.dtype)
        if self.weights is not None:
            masses, scores = masses * self.weights, scores * self.weights
        trusted, tails = masses, None
        if (dof := placed.density.dof) is not None and not hard:
            trusted = masses * 2 * self.shapes / (dof[:, None] + self.distances)
            logs = xp.vecdot(masses, self._tails(1) - self.stretches)
            tails = to_numpy(xp.stack([xp.sum(masses, axis=1), logs], axis=1))

        counts, likelihood = to_numpy(xp.sum(trusted, axis=1)), float(xp.sum(scores))
        if self._expanded is not None and placed.is_diagonal(moments):
            sums, squares = (to_numpy(trusted @ x) for x in (self.values, self.values**2))
            zero = np.broadcast_to(placed.zero, sums.shape)
            found = Statistics(zero, counts, sums, squares, None, None, likelihood, tails)
            return found.about(moments.origins)

        deviations, origins = self.deviations, placed.means
        if moments.origins is not placed.given.means:
            deviations = deviations + placed.put(origins - moments.origins)[..., None]
            origins = moments.origins
        wanted = moments.dense, None if moments.probes is None else placed.put(moments.probes)
        squares, products = second_moments(xp, deviations, deviations * trusted[:, None], *wanted)
        if self.holes is not None:
            more = self.holes.spread(masses, *wanted)
            squares, products = squares + more[0], None if products is None else products + more[1]
        return Statistics(
            origins,
            counts,
            to_numpy((deviations @ trusted[..., None])[..., 0]),
            to_numpy(squares),
            None if products is None else to_numpy(products),
            moments.probes,
            likelihood,
            tails,
        )


class _Placed:
    """A density on the device of some rows, in the precision to work in."""

    def __init__(self, density: Density, values: Array, float32: bool) -> None:
        self.xp = xp = namespace(values)
        self.dtype, self.device = xp.float32 if float32 else xp.float64, values.device
        self.given = self.density = density
        self.centre, self.means, self.zero = None, density.means, np.zeros(1)
        self.least_exponent: Any = -80.0 if float32 else -640.0  # subnormal numbers are slow
        if density.dof is not None:
            self.constants = self.put(student.constants(density.dof, values.shape[1]))
        if float32:
            centre = density.centre.astype(np.float32)
            density = replace(density, means=(density.means - centre).astype(np.float32))
            self.centre, self.zero = self.put(centre), centre.astype(np.float64)
            self.means = density.means + self.zero
        self.expanded = None
        if len(values) * density.means.size > _WORTH_EXPANDING:
            reach = (density.means**2 * density.precisions).sum(axis=1).max()
            if reach < _MAX_EXPANSION * (1 if float32 else 100):
                self.expanded = Expanded(density, self.put)
        if float32 or xp is not NUMPY:
            self.least_exponent = self.put(self.least_exponent)
            names = "peaks", "means", "scales", "projections", "dof"
            parts = {name: getattr(density, name) for name in names}
            self.density = replace(
                density,
                **{name: self.put(part) for name, part in parts.items() if part is not None},
            )

    def is_diagonal(self, moments: Moments) -> bool:
        """Whether only squares are wanted, about the means.

        Other origins are asked for once the variances have proved far smaller than the density's,
        and expanding would lose them.
        """
        return not moments.dense and moments.probes is None and moments.origins is self.given.means

    def put(self, array: Any) -> Array:
        return self.xp.asarray(np.array(array, order="C"), dtype=self.dtype, device=self.device)


def statistics(
    density: Density, rows: Rows, moments: Moments, hard: bool, float32: bool
) -> Statistics:
    parts = _blocks(density, rows, lambda block: block.statistics(moments, hard), float32)
    total = reduce(operator.add, map(operator.itemgetter(1), parts))
    if not math.isfinite(total.log_likelihood + total.squares.sum()):
        raise NotFiniteError
    return total


def by_row(density: Density, rows: Rows, wanted: Wanted, float32: bool) -> tuple[Array, ...]:
    def results(block: Block) -> tuple[Array, ...]:
        if wanted in ("labels", "best"):
            return block.hard()[: 1 if wanted == "labels" else 2]
        shares, scores = block.soft()
        return (shares.mT if wanted == "posteriors" else scores,)

    return mapped(density, rows.values, results, float32)


def mapped(
    density: Density,
    values: Array,
    work: Callable[[Block], tuple[Array, ...]],
    float32: bool = False,
    *,
    in_turn: bool = False,
) -> tuple[Array, ...]:
    """Results of `work`, which have the rows first, for all the rows in their own order."""

    def checked(block: Block) -> tuple[Array, ...]:
        if not math.isfinite(xp.sum(xp.max(block.scores, axis=0))):
            raise NotFiniteError
        return work(block)

    xp, wholes = namespace(values), list[Array]()
    for chosen, parts in _blocks(density, Rows(values), checked, float32, in_turn):
        wholes = wholes or [
            xp.empty((len(values), *p.shape[1:]), dtype=p.dtype, device=p.device) for p in parts
        ]
        for whole, part in zip(wholes, parts, strict=True):
            whole[chosen] = part
    return tuple(wholes)


def _blocks[Result](
    density: Density,
    rows: Rows,
    work: Callable[[Block], Result],
    float32: bool,
    in_turn: bool = False,
) -> Iterator[tuple[Any, Result]]:
    """The rows of each block, and its result."""
    values = rows.values
    placed = _Placed(density, values, float32 and _suits_float32(values))
    weights = (
        rows.weights if rows.weights is None or placed.xp is NUMPY else placed.put(rows.weights)
    )

    def run(chosen: Any) -> tuple[Any, Result]:
        own = None if weights is None else weights[chosen]
        with np.errstate(all="ignore"):  # they reach the log-likelihood
            return chosen, work(Block(placed, values[chosen], own))

    cells = _CELLS_ON_CPU if is_on_cpu(values) else _CELLS_ELSEWHERE
    m, d = density.means.shape
    flat = placed.expanded and density.projections is None and not math.isnan(placed.xp.max(values))
    size = max(cells // (m + d if flat else m * d), _LEAST_ROWS)
    if len(values) <= size:
        return iter([run(slice(None))])
    threads = thread_count() if placed.xp is NUMPY and not in_turn else 1
    return in_waves(run, _alike(values, size), threads)


def _suits_float32(values: Array) -> bool:
    """Filling holes cancels more digits than `Density.fits_float32` allows for."""
    xp = namespace(values)
    return values.dtype == xp.float32 and not math.isnan(xp.max(values))


def _alike(values: Array, size: int) -> Iterator[Any]:
    """Blocks of rows with about as many holes each, since the most holes set a block's cost."""
    xp, span = namespace(values), max(SCAN_ROWS, size)
    for start in range(0, len(values), span):
        part = values[start : start + span]
        if not math.isnan(xp.max(part)):
            end = start + len(part)
            yield from (slice(i, min(i + size, end)) for i in range(start, end, size))
            continue
        order = start + xp.argsort(xp.sum(xp.isnan(part), axis=1), stable=True)
        yield from (order[i : i + size] for i in range(0, len(part), size))
