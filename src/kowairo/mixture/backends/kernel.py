"""The inner loops of the E-step: serial, compiled, and free of the GIL.

Rows are scored a strip at a time, with one row in each lane of a vector, so that the softmax is
plain vector arithmetic for any number of components. `summing.py` then adds up the statistics.

`packing.py` lays out the arguments. Scores are in bits, since 2ˣ is cheaper than eˣ.
"""

import math

import numpy as np

from kowairo.mixture.backends.packing import BATCH, PANEL, Outputs, Packed, Scratch, Totals
from kowairo.mixture.backends.simd import (
    add_to,
    exp2,
    fill_strip,
    fma,
    inner,
    item,
    load_minus,
    load_register,
    load_strip,
    log2,
    maximum,
    prefetch,
    register_lanes,
    store,
    strip_lanes,
    transpose,
    where_above,
)
from kowairo.mixture.backends.summing import close_panel, enlist, flush, gather_lanes
from kowairo.runtime.arrays import Array
from kowairo.runtime.compiling import compiled

_LN2 = math.log(2)


@inner
def _fetch(
    singles: Array,
    doubles: Array,
    start: int,
    count: int,
    centre: Array,
    work: Scratch,
    at: int,
    slot: int,
) -> None:
    """Centre a strip of rows into the block at row `at`, and transpose it into `work.columns`."""
    rows, columns = work.rows, work.columns[slot]
    d, lanes = singles.shape[1], register_lanes(rows)
    for j in range(0, d, lanes):
        shift = load_register(centre, (j,))
        if len(singles) and count == strip_lanes(rows):
            for t in range(strip_lanes(rows)):
                store(rows, (at + t, j), load_minus(singles, (start + t, j), d - j, shift))
        for t in range(0 if len(singles) and count == strip_lanes(rows) else strip_lanes(rows)):
            row = start + min(t, count - 1)  # a short strip repeats its last row
            if len(singles):
                store(rows, (at + t, j), load_minus(singles, (row, j), d - j, shift))
            else:
                store(rows, (at + t, j), load_minus(doubles, (row, j), d - j, shift))
        for t in range(0, strip_lanes(rows), lanes):
            transpose(rows, (at + t, j), columns, (j, t))


@inner
def _score(model: Packed, columns: Array, scores: Array, ahead: int, ahead_end: int) -> None:
    """scores[m] = peak − ½·distance², in the forms that `Density` describes, for one strip.

    A few diagonal components take less time than memory does, so the next strip, which lies
    between the two addresses, is asked for meanwhile.
    """
    peaks, means, diagonals, tiles = model.peaks, model.means, model.diagonals, model.tiles
    zero = fill_strip(scores, 0)
    for k in range(len(diagonals)):  # four components at a time
        s0 = s1 = s2 = s3 = zero
        for j in range(diagonals.shape[1]):
            x = load_strip(columns, (j, 0))
            y0 = (x - diagonals[k, j, 0]) * diagonals[k, j, 4]
            y1 = (x - diagonals[k, j, 1]) * diagonals[k, j, 5]
            s0, s1 = fma(y0, y0, s0), fma(y1, y1, s1)
            y2 = (x - diagonals[k, j, 2]) * diagonals[k, j, 6]
            y3 = (x - diagonals[k, j, 3]) * diagonals[k, j, 7]
            s2, s3 = fma(y2, y2, s2), fma(y3, y3, s3)
            prefetch(ahead)
            ahead = min(ahead + 64, ahead_end)
        for i, total in enumerate((s0, s1, s2, s3)):
            if 4 * k + i < len(peaks):
                store(scores, (4 * k + i, 0), peaks[4 * k + i] - total)

    triangular = diagonals.shape[1] == 0
    for m in range(len(tiles)):
        total = zero
        for k in range(tiles.shape[1]):  # four rows of the projection at a time
            y0 = y1 = y2 = y3 = zero
            # The short tile of a triangle is its first, where the padding wastes least.
            skipped = 4 * (tiles.shape[1] - 1 - k) if triangular else 0
            for j in range(tiles.shape[2] - skipped):
                x = load_strip(columns, (j, 0)) - means[m, j]
                y0, y1 = fma(x, tiles[m, k, j, 0], y0), fma(x, tiles[m, k, j, 1], y1)
                y2, y3 = fma(x, tiles[m, k, j, 2], y2), fma(x, tiles[m, k, j, 3], y3)
            total = fma(y0, y0, fma(y1, y1, fma(y2, y2, fma(y3, y3, total))))
        store(scores, (m, 0), fma(total, -1 if triangular else 1, load_strip(scores, (m, 0))))


@inner
def _score_spheres(spheres: Array, columns: Array, scores: Array) -> None:
    """The same for round components, as in k-means, where expanding the square halves the work."""
    d, norms = spheres.shape[1] - 2, fill_strip(scores, 0)
    for j in range(d):
        norms = fma(load_strip(columns, (j, 0)), load_strip(columns, (j, 0)), norms)
    for k in range(len(spheres)):  # four components at a time
        a, b = spheres[k, d], spheres[k, d + 1]
        s0, s1 = fma(norms, a[0], b[0]), fma(norms, a[1], b[1])
        s2, s3 = fma(norms, a[2], b[2]), fma(norms, a[3], b[3])
        for j in range(d):
            x = load_strip(columns, (j, 0))
            s0, s1 = fma(x, spheres[k, j, 0], s0), fma(x, spheres[k, j, 1], s1)
            s2, s3 = fma(x, spheres[k, j, 2], s2), fma(x, spheres[k, j, 3], s3)
        for i, total in enumerate((s0, s1, s2, s3)):
            if 4 * k + i < len(scores):
                store(scores, (4 * k + i, 0), total)


@inner
def _stretch(tails: Array, scores: Array, stretches: Array) -> None:
    """Turn −½·distance² into the scores of Student's t, and keep w = 1 + distance²/ν and log₂w."""
    for m in range(len(tails)):
        stretch = fma(load_strip(scores, (m, 0)), tails[m, 0], 1)
        bits = fma(stretch, 0, log2(stretch))  # `log2` alone would lose a NaN
        store(scores, (m, 0), fma(bits, tails[m, 1], tails[m, 2]))
        store(stretches, (2 * m, 0), stretch)
        store(stretches, (2 * m + 1, 0), bits)


@inner
def _softmax(scores: Array, summary: Array) -> None:
    """Scale scores to at most 1. `summary` gets each row's log-density, and 1 / their sum."""
    top = load_strip(scores, (0, 0))
    for m in range(1, len(scores)):
        top = maximum(load_strip(scores, (m, 0)), top)
    total = fill_strip(scores, 0)
    for m in range(len(scores)):
        share = exp2(load_strip(scores, (m, 0)) - top)
        store(scores, (m, 0), share)
        total = total + share
    store(summary, (0, 0), (top + log2(total)) * _LN2)
    store(summary, (1, 0), 1 / total)


@inner
def _argmax(scores: Array, summary: Array) -> None:
    """`summary` gets each row's best score, and the component that gave it."""
    top, best = load_strip(scores, (0, 0)), fill_strip(scores, 0)
    for m in range(1, len(scores)):
        score = load_strip(scores, (m, 0))
        top, best = maximum(score, top), where_above(score, top, m, best)
    store(summary, (0, 0), top * _LN2)
    store(summary, (1, 0), best)


@compiled(_nrt=False, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
def sweep(
    singles: Array,
    doubles: Array,
    weights: Array,
    model: Packed,
    hard: bool,
    work: Scratch,
    totals: Totals,
    out: Outputs,
) -> float:
    """Pass over the rows, fill whichever totals and outputs are not empty, and return Σ w·log p.

    The rows are in `singles` or in `doubles`, so that one compilation serves both types.
    """
    n, strip, summary = len(singles) + len(doubles), strip_lanes(work.rows), work.summary
    address = np.intp(singles.ctypes.data if len(singles) else doubles.ctypes.data)
    stride = singles.shape[1] * (4 if len(singles) else 8)
    log_likelihood, at = 0.0, 0
    for start in range(0, n, strip):
        count, slot = min(strip, n - start), at % PANEL // strip if len(work.lanes) else 0
        _fetch(singles, doubles, start, count, model.centre, work, at, slot)
        ahead = address + (start + strip) * stride
        if len(model.spheres):
            _score_spheres(model.spheres, work.columns[slot], work.scores)
        else:
            _score(model, work.columns[slot], work.scores, ahead, ahead + strip * stride)
        _stretch(model.tails, work.scores, work.stretches)
        if hard:
            _argmax(work.scores, summary)
        else:
            _softmax(work.scores, summary)

        store(summary, (2, 0), fill_strip(summary, 1))
        for t in range(count if len(weights) else 0):
            summary[2, t] = weights[start:][t]
        for t in range(count, strip):
            summary[2, t] = 0
        add_to(work.likelihoods, (0,), load_strip(summary, (0, 0)) * load_strip(summary, (2, 0)))

        if len(out.log_densities) >= start + strip:
            store(out.log_densities, (start,), load_strip(summary, (0, 0)))
        else:
            for t in range(count if len(out.log_densities) else 0):
                out.log_densities[start + t] = summary[0, t]
        for t in range(count if len(out.labels) else 0):
            out.labels[np.uintp(start + t)] = item(summary, (1, t))
        for t in range(count if len(out.posteriors) else 0):
            for m in range(len(work.scores)):
                out.posteriors[start + t, m] = work.scores[m, t] * summary[1, t]
        if not len(totals.counts):
            continue

        enlist(model, work, totals, count, at, hard)
        at = (at + strip) % len(work.rows)
        ends = not at or start + strip >= n
        flush(model, work, totals, 1 if ends else BATCH)
        if ends or not at % PANEL:
            close_panel((at - 1) % PANEL + 1, model.origins, work)
        if ends:
            gather_lanes(work, totals)
    for t in range(strip):
        log_likelihood += work.likelihoods[t]
    return log_likelihood
