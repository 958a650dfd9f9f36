"""Where to put the components at first: k-means, LBG, and their cruder relatives.

All of them run on the E-step, with equal round components and each row given to the nearest.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kowairo.mixture.density import Density
from kowairo.mixture.estep import accumulate, best, is_small, not_finite
from kowairo.mixture.rows import SCAN_ROWS, Rows
from kowairo.mixture.statistics import Moments, Statistics
from kowairo.runtime.arrays import Array

_SAMPLE_ROWS = 4096  # or this many a component, if that is more
_SAMPLE_ROWS_EACH = 32
_SETTLING_ROWS_EACH = 256
_RUNS, _CANDIDATES = 3, 3


@dataclass(frozen=True)
class Codebook:
    centres: Array  # (M, d)
    distortion: float  # about the mean squared error a column; it sets the precision to work in

    @classmethod
    def around(cls, centres: Array, rows: Rows) -> Codebook:
        """Given centres, with the distortion that they leave in the first rows."""
        rows = replace(rows[:SCAN_ROWS], weights=None)
        if not np.isfinite(centres).all():
            raise not_finite(rows.values)
        _, scores = best(cls(centres, 1.0).density, rows)
        return _measured(centres, rows, -2 * scores)

    @cached_property
    def density(self) -> Density:
        variances = np.full((1, self.centres.shape[1]), self.distortion)
        return Density(np.zeros(len(self.centres)), self.centres, variances, variances**-0.5, None)

    def nearest(self, rows: Rows) -> tuple[Array, Array]:
        """(n,) twice: each row's nearest centre, and its squared distance to it."""
        cells, scores = best(self.density, rows, float32=True)
        return cells, np.maximum(-2 * self.distortion * scores, 0)

    def cells(self, rows: Rows) -> Statistics:
        moments = Moments(self.centres)
        return accumulate(self.density, rows, moments, hard=True, float32=True, exact=False)


def k_means(rows: Rows, m: int, rng: np.random.Generator) -> Codebook:
    """k-means that breathes: it adds centres where the error is large, and merges the closest.

    Lloyd's steps cannot move a centre across a gap, so alone they leave two centres in one
    cluster and one across two. A few breaths mend that for less than seeding greedily costs.
    """
    if is_small(rows.values, m):
        book = greedy_k_means(rows[:], m, rng)
        if book.distortion > 1e-12 * np.ptp(book.centres, axis=0).max() ** 2:  # or its sums cancel
            return book
    pilot = sample_of(rows, m, rng)
    book = _grown(_first_centre(pilot, rng), pilot, m, rng)
    sample = (
        pilot if len(pilot) == len(rows) else _importance_sample(rows, pilot, book, rng, len(pilot))
    )
    for size in (2 * m, m + m // 2 + 1, m + m // 4 + 1) if m > 1 else ():
        book, cells = _lloyd(_grown(book, sample, size, rng), sample, steps=2)
        book = replace(book, centres=_merged(book.centres, cells.counts, m))
    book = _lloyd(replace(book, centres=book.centres[:m]), sample, steps=15)[0]
    if len(sample) < min(len(rows), _SETTLING_ROWS_EACH * m):  # too few to place each centre well
        sample = (
            rows
            if len(rows) <= 4 * _SETTLING_ROWS_EACH * m
            else _importance_sample(rows, pilot, book, rng, 2 * _SETTLING_ROWS_EACH * m)
        )
        book = _lloyd(book, sample, steps=6)[0]
    return book


def greedy_k_means(rows: Rows, m: int, rng: np.random.Generator) -> Codebook:
    """The best of several runs from greedy k-means++ seeds, all made at once.

    On a small table a step costs what its calls do, so the other runs come almost free.
    """
    (n, d), runs = rows.values.shape, np.arange(_RUNS)
    weights, terms = np.ones(n) if rows.weights is None else rows.weights, np.ones((n, d + 1))
    with np.errstate(over="ignore", invalid="ignore"):
        origin = weights @ rows.values / rows.total_weight
        points = np.subtract(rows.values, origin, out=terms[:, :d])
        norms = np.vecdot(points, points)
    if not np.isfinite(total := weights @ norms):
        raise not_finite(rows.values)
    seeds, lifted = terms.copy(), terms.T.copy()
    seeds[:, d], lifted[:d] = norms, -2 * points.T  # [c, ‖c‖²] times `lifted` is distance² − ‖x‖²
    clocks = weights / rng.standard_exponential((m, _RUNS, _CANDIDATES, n))
    centres, errors = np.empty((_RUNS, m, d + 1)), np.full((_RUNS, 1, n), norms.max() * 4 + 1e-300)
    for k in range(m):
        drawn = seeds[(clocks[k] * errors).argmax(axis=2)]
        left = np.minimum(drawn @ lifted + norms, errors)
        kept = (left @ weights).argmin(axis=1) if k else 0
        centres[:, k], errors = drawn[runs, kept], left[runs, kept, None]
    cells, least, terms = np.arange(m)[:, None], np.inf, terms * weights[:, None]
    for _ in range(30):
        sums = ((lifted.T @ centres.mT).argmin(axis=2)[:, None] == cells) @ terms
        np.divide(sums, counts := sums[..., d:], out=centres, where=counts > 0)
        centres[..., d] = np.vecdot(centres[..., :d], centres[..., :d])
        left = total - np.vecdot(counts[..., 0], centres[..., d])
        before, least = least, left.min()
        if before - least <= 5e-3 * least:
            break
    distortion = max(least, 1e-14 * total) / rows.total_weight / d
    return Codebook(origin + centres[left.argmin(), :, :d], distortion or 1.0)


def lbg(rows: Rows, m: int, rng: np.random.Generator) -> Codebook:
    """Linde, Buzo and Gray: from one centre, split the cells in two and settle, until there are m.

    The cells of most error split first, and a centre that no row chooses is given up.
    """
    sample = sample_of(rows, 32 * m, rng)
    book, cells = _lloyd(_first_centre(sample, rng), sample, steps=2)
    for _ in range(2 * m.bit_length()):
        alive = cells.counts > 0
        if alive.sum() == m:
            break
        errors = (cells.counts * cells.variances.sum(axis=1))[alive]
        parents = np.argsort(-errors)[: m - len(errors)]
        centres, spread = book.centres[alive], np.sqrt(cells.variances[alive][parents])
        nudges = 0.05 * spread * rng.standard_normal(spread.shape)
        centres[parents] -= nudges
        centres = np.concatenate([centres, centres[parents] + 2 * nudges])
        book, cells = _lloyd(replace(book, centres=centres), sample, steps=20)
    return replace(book, centres=np.resize(book.centres, (m, book.centres.shape[1])))


def spread_rows(rows: Rows, m: int, rng: np.random.Generator) -> Codebook:
    """k-means++: rows drawn by their squared distance from those drawn before."""
    sample = sample_of(rows, m, rng)
    return _grown(_first_centre(sample, rng), sample, m, rng, growth=1.1)


def random_rows(rows: Rows, m: int, rng: np.random.Generator) -> Codebook:
    """m different rows."""
    sample = sample_of(rows, m, rng)
    chosen = _draw(_weighted(sample, np.ones(len(sample))), m, rng)
    return replace(_first_centre(sample, rng), centres=sample.values[chosen].astype(np.float64))


def random_groups(rows: Rows, m: int, rng: np.random.Generator) -> Codebook:
    """The means of m random groups of rows, which lie close together."""
    sample = sample_of(rows, m, rng)
    shares = _weighted(sample, rng.random((m, len(sample))))
    centres = shares @ sample.values / shares.sum(axis=1, keepdims=True)
    return replace(_first_centre(sample, rng), centres=centres)


METHODS: dict[str, Callable[[Rows, int, np.random.Generator], Codebook]] = {
    "kmeans": k_means,
    "lbg": lbg,
    "k-means++": spread_rows,
    "random_from_data": random_rows,
    "random": random_groups,
}


def _weighted(rows: Rows, values: Array) -> Array:
    return values if rows.weights is None else values * rows.weights


def _draw(odds: Array, count: int, rng: np.random.Generator) -> Array:
    """Indices drawn without replacement, by a race of exponential clocks."""
    speeds = odds / (rng.standard_exponential(len(odds)) + 1e-30)
    return np.resize(np.argpartition(-speeds, min(count, len(odds)) - 1)[:count], count)


def sample_of(rows: Rows, m: int, rng: np.random.Generator) -> Rows:
    """Enough of the rows to place m components."""
    size = max(_SAMPLE_ROWS, _SAMPLE_ROWS_EACH * m)
    if len(rows) <= 2 * size:
        return rows[:]
    chances = None if rows.weights is None else rows.weights / rows.total_weight
    return replace(rows[np.sort(rng.choice(len(rows), size, p=chances))], weights=None).native()


def _importance_sample(
    rows: Rows, pilot: Rows, book: Codebook, rng: np.random.Generator, size: int
) -> Rows:
    """A weighted sample of about this size, with the rare clusters in it.

    It favours rows that are far from the pilot's centres, and rows whose centre has few others.
    """
    typical = book.distortion * rows.values.shape[1]
    sizes = np.bincount(book.nearest(pilot)[0], minlength=len(book.centres))
    rarities = (1 + sizes.mean() / np.maximum(sizes, 1)) / 2
    rate = size / rows.total_weight / 2
    seed = rng.integers(1 << 62)

    def drawn(block: Rows, start: int) -> tuple[Array, Array]:
        cells, errors = book.nearest(block)
        chances = np.minimum(_weighted(block, rate * (rarities[cells] + errors / typical)), 1)
        # Each row has its own number, however the rows are split.
        lots = np.random.Generator(np.random.PCG64(seed).advance(start)).random(len(block))
        kept = np.flatnonzero(lots < chances)
        return block.values[kept], _weighted(block[kept], 1 / chances[kept])

    values, weights = map(np.concatenate, zip(*rows.scan(drawn), strict=True))
    return Rows(values, weights, rows.portable).native()


def _first_centre(rows: Rows, rng: np.random.Generator) -> Codebook:
    centre = rows.values[_draw(_weighted(rows, np.ones(len(rows))), 1, rng)]
    return Codebook.around(centre.astype(np.float64), rows)


def _measured(centres: Array, rows: Rows, errors: Array) -> Codebook:
    distortion = _weighted(rows, errors).sum() / rows.total_weight / centres.shape[1]
    return Codebook(centres, distortion if distortion > 1e-290 else 1.0)


def _grown(
    book: Codebook, rows: Rows, size: int, rng: np.random.Generator, growth: float = 3
) -> Codebook:
    """Add rows as centres, in growing batches drawn by squared error."""
    errors, newest = np.full(len(rows), np.inf), book
    while (missing := size - len(book.centres)) > 0:
        errors = np.minimum(errors, newest.nearest(rows)[1])
        batch = min(missing, max(1, int(len(book.centres) * (growth - 1))))
        drawn = rows.values[_draw(_weighted(rows, errors), batch, rng)].astype(np.float64)
        newest = _measured(drawn, rows, errors)
        book = replace(newest, centres=np.concatenate([book.centres, drawn]))
    return book


def _lloyd(book: Codebook, rows: Rows, steps: int) -> tuple[Codebook, Statistics]:
    """Move each centre to the mean of its cell, until that gains under a 2000th of the error."""
    for _ in range(steps):
        cells = book.cells(rows)
        before, after = cells.squares.sum(), cells.counts @ cells.variances.sum(axis=1)
        distortion = after / rows.total_weight / book.centres.shape[1]
        book = Codebook(cells.means, distortion if distortion > 1e-290 else book.distortion)
        if before - after <= 5e-4 * after:
            break
    return book, cells


def _merged(centres: Array, counts: Array, m: int) -> Array:
    """Ward's method: join the cells whose union adds least error, many pairs a round."""
    centres, counts = centres.copy(), counts + 1e-12 * counts.mean()
    while (excess := len(centres) - m) > 0:
        costs, partners = _nearest_cells(centres, counts)
        cells = np.arange(len(centres))
        mutual = partners[partners] == cells
        costs[mutual] = np.minimum(costs, costs[partners])[mutual]  # they differ by rounding
        cheap = costs <= np.partition(costs, excess - 1)[excess - 1]
        first = np.flatnonzero(mutual & (cells < partners) & cheap)[:excess]
        if not len(first):  # rounding has broken the symmetry of a tie
            first = costs.argmin(axis=0, keepdims=True)
        second = partners[first]
        counts[first] += counts[second]
        centres[first] += (centres[second] - centres[first]) * (counts[second] / counts[first])[
            :, None
        ]
        kept = np.ones(len(centres), bool)
        kept[second] = False
        centres, counts = centres[kept], counts[kept]
    return centres


def _nearest_cells(centres: Array, counts: Array) -> tuple[Array, Array]:
    """For each cell, the least error that joining another would add, and that other."""
    centres = centres - centres[counts.argmax()]
    norms, sparseness, ones = np.vecdot(centres, centres), 1 / counts, np.ones(len(centres))
    left, right = np.column_stack([centres, norms, ones]), np.vstack([-2 * centres.T, ones, norms])
    costs, partners = np.empty(len(centres)), np.empty(len(centres), np.intp)
    for start in range(0, len(centres), 64):  # small products stay in cache, and on this thread
        block = slice(start, start + 64)
        added = left[block] @ right
        added /= sparseness[block, None] + sparseness
        np.fill_diagonal(added[:, block], np.inf)
        partners[block] = added.argmin(axis=1)
        costs[block] = added[np.arange(len(added)), partners[block]]
    return costs, partners
