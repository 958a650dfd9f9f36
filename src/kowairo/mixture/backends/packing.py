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
_NEGLIGIBLE = {4: 1e-6, 8: 1e-16}  # by the bytes of a float
_MAX_EXPANSION = 500  # bits of score that may cancel: float32 then errs by under 10⁻⁴
PANEL = 128  # rows that a busy component sums at once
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


def _spheres(density: Density, peaks: Array, means: Array) -> Array:
    """Empty, unless the components are round, and so near the centre that little cancels."""
    (m, d), scales = means.shape, density.scales
    if scales is not None and density.projections is None and (scales == scales[:, :1]).all():
        precisions = scales[:, 0] ** 2 * (_BITS / 2)
        reaches = precisions * np.vecdot(means, means, dtype=np.float64)
        if reaches.max() < _MAX_EXPANSION:
            terms = np.zeros((_round_up(m, 4), d + 2), means.dtype)
            terms[:m, :d] = 2 * precisions[:, None] * means
            terms[:m, d], terms[:m, d + 1] = -precisions, peaks - reaches
            return terms.reshape(-1, 4, d + 2).mT.copy()
    return np.empty((0, 0, 4), means.dtype)


class Packed(NamedTuple):
    """A `Density` in bits, and the `Moments` to take under it. D is d in whole registers."""

    centre: Array  # (D,), subtracted from every row
    peaks: Array  # (M,)
    means: Array  # (M, d)
    diagonals: Array  # (⌈M/4⌉, d or 0, 8): the means of four components, and then their scales
    spheres: Array  # (⌈M/4⌉ or 0, d + 2, 4): in their place, the coefficients of x, ‖x‖² and 1
    tiles: Array  # (M or 0, ⌈k/4⌉, d, 4): the projection, four rows interleaved
    tails: Array  # (M or 0, 4): for Student's t, −2/ν, −(ν + d)/2, the peak, and 1 + d/ν
    origins: Array  # (M or 0, D)
    probes: Array  # (M or 0, q in eights, D)
    negligible: float  # the share of the best posterior below which a row is not summed

    @classmethod
    def of(cls, density: Density, moments: Moments | None, dtype: DTypeLike) -> Packed:
        m, d = density.means.shape
        width = _round_up(d, REGISTER_BYTES // np.dtype(dtype).itemsize)
        centre = _padded(density.centre, (width,), dtype)
        means, unit = (density.means - centre[:d]).astype(dtype, "C"), math.sqrt(_BITS / 2)

        peaks, tails = density.peaks * _BITS, np.empty((0, 4))
        if (dof := density.dof) is not None:
            heights = (density.peaks + student.constants(dof, d)[0, :, d]) * _BITS
            tails = np.column_stack([-2 / dof / _BITS, -(dof + d) / 2, heights, 1 + d / dof])
            peaks = np.zeros(m)

        spheres = _spheres(density, peaks, means)
        diagonals = np.empty((_round_up(m, 4) // 4, 0, 8), dtype)
        if density.scales is not None and not len(spheres):
            pairs = np.zeros((2, _round_up(m, 4), d), dtype)
            pairs[0, :m], pairs[1, :m] = means, density.scales * unit
            diagonals = np.concatenate(pairs.reshape(2, -1, 4, d), axis=1).mT.copy()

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

        negligible = _NEGLIGIBLE[centre.itemsize]
        return cls(
            centre,
            peaks.astype(dtype),
            means,
            diagonals,
            spheres,
            tiles,
            tails.astype(dtype),
            origins,
            probes,
            negligible,
        )


class Totals(NamedTuple):
    """The float64 sums of one thread. Those that are not wanted are empty."""

    counts: Array  # (M, lanes), to be summed over the lanes
    sums: Array  # (M, D)
    squares: Array  # (M, D)
    products: Array  # (M, d in fours or q in eights, D)
    tails: Array  # (M or 0, 2, strip): Σr and Σr·log₂w, to be summed over the lanes

    @classmethod
    def zeros(cls, model: Packed, moments: Moments | None) -> Totals:
        m, width = model.origins.shape
        depth = model.probes.shape[1]
        if moments is not None and moments.dense:
            depth = _round_up(moments.origins.shape[1], 4)
        counts = np.zeros((m, REGISTER_BYTES // model.centre.itemsize))
        tails = np.zeros((len(model.tails), 2, STRIP_BYTES // model.centre.itemsize))
        sums, squares = np.zeros((2, m, width))
        return cls(counts, sums, squares, np.zeros((m, depth, width)), tails)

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
            lower = self.products[:, :d, :d]
            products = np.where(np.tri(d, dtype=bool), lower, lower.mT)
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
    columns: Array  # (strips, D, strip): the latest strips, transposed
    scores: Array  # (M, strip)
    summary: Array  # (3, strip): log-density, label or softmax scale, weight
    stretches: Array  # (2M or 0, strip): for Student's t, w and log₂w
    likelihoods: Array  # (strip,), float64
    members: Array  # (M, batch): each component's rows in the block
    masses: Array  # (M, batch): their weighted posteriors
    lengths: Array  # (M,)
    lanes: Array  # (M or 0, 2d + 1, lanes): Σrδ and Σrδ² of each column, then Σr
    panel: Array  # (M or 0, panel): the weighted posteriors in busy components
    hits: Array  # (M or 0,): the rows of this panel that count in each component
    busy: Array  # (M or 0,)
    touched: Array  # (M or 0,): whether it has anything in `lanes`
    deviations: Array  # (batch, D): one component's δ = x − origin
    weighted: Array  # (batch, D or more): its rδ, or the projections of rδ

    @classmethod
    def allocate(cls, model: Packed, totals: Totals, hard: bool) -> Scratch:
        dtype, width, m = model.centre.dtype, len(model.centre), len(model.peaks)
        strip = STRIP_BYTES // dtype.itemsize
        listed, depth = totals.products.shape[:2]
        by_lane = 0 if depth or hard else listed
        block = _round_up(
            min(_BLOCK_ROWS, _BLOCK_BYTES // model.centre.nbytes + 1), PANEL if by_lane else strip
        )
        block = block if listed else strip
        batch = BATCH + strip
        vectors = _aligned((m + 3 + 2 * len(model.tails), strip), dtype)
        copies = _aligned((block + 2 * batch, width), dtype)
        weighted = copies[block + batch :]
        if depth > width or len(model.probes):
            weighted = np.zeros((batch, max(depth, width)), dtype)
        lanes = _aligned(
            (by_lane, 2 * _round_up(model.means.shape[1], 2) + 1, REGISTER_BYTES // dtype.itemsize),
            dtype,
        )
        lanes[:] = 0
        return cls(
            copies[:block],
            _aligned((PANEL // strip if by_lane else 1, width, strip), dtype),
            vectors[:m],
            vectors[m : m + 3],
            vectors[m + 3 :],
            np.zeros(strip),
            np.empty((listed, batch), np.uint32),
            np.empty((listed, batch), dtype),
            np.zeros(listed, np.int64),
            lanes,
            _aligned((by_lane, PANEL), dtype),
            np.zeros(by_lane, np.int64),
            np.zeros(by_lane, bool),
            np.zeros(by_lane, bool),
            copies[block : block + batch],
            weighted,
        )


class Outputs(NamedTuple):
    """Results by row. Those that are not wanted are empty."""

    log_densities: Array = np.empty(0)  # (n,)
    labels: Array = np.empty(0, np.int64)  # (n,), of a hard pass
    posteriors: Array = np.empty((0, 0))  # (n, M), of a soft pass

    def part(self, rows: slice) -> Outputs:
        return Outputs(self.log_densities[rows], self.labels[rows], self.posteriors[rows])
