"""The memory layout that the kernel works on: centred, padded, aligned and in one precision."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from kowairo.mixture import student
from kowairo.mixture.backends.simd import REGISTER_BYTES, STRIP_BYTES
from kowairo.mixture.density import Density
from kowairo.mixture.statistics import Moments, Statistics
from kowairo.runtime.arrays import Array

_BITS = 1 / math.log(2)
_BLOCK_BYTES = 1 << 18  # a block of rows stays in the L2 cache
_BLOCK_ROWS = 1024
BATCH = 48  # rows on a list: enough to repay adding to the totals, and few enough for the L1 cache


def _round_up(n: int, multiple: int) -> int:
    return -(-n // multiple) * multiple


def _aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An uninitialised array that starts on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % 64)


def _padded(values: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    padded = np.zeros(shape, dtype)
    padded[tuple(map(slice, values.shape))] = values
    return padded


class Packed(NamedTuple):
    """A `Density` in bits, and the `Moments` to take under it. D is d in whole registers."""

    centre: Array  # (D,), subtracted from every row
    peaks: Array  # (M,)
    means: Array  # (M, d)
    diagonals: Array  # (⌈M/4⌉, d or 0, 8): the means of four components, and then their scales
    tiles: Array  # (M or 0, ⌈k/4⌉, d, 4): the projection, four rows interleaved
    tails: Array  # (M or 0, 4): for Student's t, −2/ν, −(ν + d)/2, the peak, and 1 + d/ν
    origins: Array  # (M or 0, D)
    probes: Array  # (M or 0, q in eights, D)
    negligible: float  # the share of the best posterior below which a row is not summed

    @classmethod
    def of(cls, density: Density, moments: Moments | None, dtype: DTypeLike) -> "Packed":
        m, d = density.means.shape
        width = _round_up(d, REGISTER_BYTES // np.dtype(dtype).itemsize)
        centre = _padded(density.centre, (width,), dtype)
        means, unit = (density.means - centre[:d]).astype(dtype, "C"), math.sqrt(_BITS / 2)

        pairs = np.zeros((2, _round_up(m, 4), 0 if density.scales is None else d), dtype)
        if density.scales is not None:
            pairs[0, :m], pairs[1, :m] = means, density.scales * unit
        diagonals = np.concatenate(pairs.reshape(2, pairs.shape[1] // 4, 4, -1), axis=1).mT.copy()

        tiles = np.empty((0, 0, 0, 4), dtype)
        if density.projections is not None:
            k = density.projections.shape[1]
            rows = np.zeros((m, _round_up(k, 4), d), dtype)
            np.multiply(density.projections, unit, out=rows[:, -k:])
            tiles = np.ascontiguousarray(rows.reshape(m, -1, 4, d).swapaxes(2, 3))

        origins, probes = np.empty((0, 0), dtype), np.empty((0, 0, 0), dtype)
        if moments is not None:
            origins = _padded(moments.origins - centre[:d], (m, width), dtype)
            if moments.probes is not None:
                depth = _round_up(moments.probes.shape[1], 8)
                probes = _padded(moments.probes, (m, depth, width), dtype)

        peaks, tails = (density.peaks * _BITS).astype(dtype), np.empty((0, 4), dtype)
        if (dof := density.dof) is not None:
            heights = (density.peaks + student.constants(dof, d)[0, :, d]) * _BITS
            tails = np.column_stack([-2 / dof / _BITS, -(dof + d) / 2, heights, 1 + d / dof])
            peaks, tails = np.zeros_like(peaks), tails.astype(dtype)
        negligible = float(np.finfo(centre.dtype).eps) / 2
        return cls(centre, peaks, means, diagonals, tiles, tails, origins, probes, negligible)


class Totals(NamedTuple):
    """The float64 sums of one thread. Those that are not wanted are empty."""

    counts: Array  # (M, lanes), to be summed over the lanes
    sums: Array  # (M, D)
    squares: Array  # (M, D)
    products: Array  # (M, d or q in eights, D)
    tails: Array  # (M or 0, 2, strip): Σr and Σr·log₂w, to be summed over the lanes

    @classmethod
    def zeros(cls, model: Packed, moments: Moments | None) -> "Totals":
        m, width = model.origins.shape
        depth = model.probes.shape[1]
        if moments is not None and moments.dense:
            depth = _round_up(moments.origins.shape[1], 8)
        counts = np.zeros((m, REGISTER_BYTES // model.centre.itemsize))
        tails = np.zeros((len(model.tails), 2, STRIP_BYTES // model.centre.itemsize))
        return cls(counts, *np.zeros((2, m, width)), np.zeros((m, depth, width)), tails)

    def unpack(
        self, density: Density, model: Packed, moments: Moments, log_likelihood: float
    ) -> Statistics:
        d = moments.origins.shape[1]
        products = tails = None
        if density.dof is not None and self.tails.any():  # a hard pass takes none
            tails = self.tails.sum(axis=2)
            tails[:, 1] = (
                tails[:, 0] * student.constants(density.dof, d)[1, :, d] - tails[:, 1] / _BITS
            )
        if moments.probes is not None:
            products = self.products[:, : moments.probes.shape[1], :d]
        elif moments.dense:
            upper = self.products[:, :d, :d]
            products = np.where(np.tri(d, dtype=bool), upper.mT, upper)
        origins = model.origins[:, :d] + model.centre[:d].astype(np.float64)  # as they were rounded
        return Statistics(
            origins,
            self.counts.sum(axis=1),
            self.sums[:, :d],
            self.squares[:, :d],
            products,
            moments.probes,
            log_likelihood,
            tails,
        )


class Scratch(NamedTuple):
    """The working memory of one thread. Its size does not depend on the number of rows."""

    rows: Array  # (block, D): centred rows
    columns: Array  # (D, strip): the latest strip, transposed
    scores: Array  # (M, strip)
    summary: Array  # (3, strip): log-density, label or softmax scale, weight
    stretches: Array  # (2M or 0, strip): for Student's t, w and log₂w
    likelihoods: Array  # (strip,), float64
    members: Array  # (M, batch): each component's rows in the block
    masses: Array  # (M, batch): their weighted posteriors
    lengths: Array  # (M,)
    deviations: Array  # (batch, D): one component's δ = x − origin
    weighted: Array  # (batch, D or more): its rδ, or the projections of rδ

    @classmethod
    def allocate(cls, model: Packed, totals: Totals) -> "Scratch":
        dtype, width, m = model.centre.dtype, len(model.centre), len(model.peaks)
        strip = STRIP_BYTES // dtype.itemsize
        listed, depth = totals.products.shape[:2]
        block = _round_up(min(_BLOCK_ROWS, _BLOCK_BYTES // model.centre.nbytes + 1), strip)
        block = block if listed else strip
        batch = BATCH + strip
        vectors = _aligned((width + m + 3 + 2 * len(model.tails), strip), dtype)
        copies = _aligned((block + 2 * batch, width), dtype)
        weighted = copies[block + batch :]
        if depth > width or len(model.probes):
            weighted = np.zeros((batch, max(depth, width)), dtype)
        return cls(
            copies[:block],
            vectors[:width],
            vectors[width : width + m],
            vectors[width + m : width + m + 3],
            vectors[width + m + 3 :],
            np.zeros(strip),
            np.empty((listed, batch), np.uint32),
            np.empty((listed, batch), dtype),
            np.zeros(listed, np.int64),
            copies[block : block + batch],
            weighted,
        )


class Outputs(NamedTuple):
    """Results by row. Those that are not wanted are empty."""

    log_densities: Array = np.empty(0)  # (n,)
    labels: Array = np.empty(0, np.int64)  # (n,), of a hard pass
    posteriors: Array = np.empty((0, 0))  # (n, M), of a soft pass

    def part(self, rows: slice) -> "Outputs":
        return Outputs(self.log_densities[rows], self.labels[rows], self.posteriors[rows])
