"""The inner loops of the E-step: serial, compiled, and free of the GIL.

Rows are scored a strip at a time, with one row in each lane of a vector, so that the softmax is
plain vector arithmetic for any number of components. Each component then lists the rows on which
its posterior is above rounding error, usually a small share. When its list is long enough, or
the block of rows is full, they are summed about its own origin, now with one column in each lane.

`packing.py` lays out the arguments. Scores are in bits, since 2ˣ is cheaper than eˣ.
"""

import math

import numpy as np
from numba import njit

from kowairo.mixture.backends.packing import BATCH, Outputs, Packed, Scratch, Totals
from kowairo.mixture.backends.simd import (
    add_to,
    count_bits,
    exp2,
    fill_register,
    fill_strip,
    fma,
    item,
    lanes_above,
    load_minus,
    load_register,
    load_strip,
    log2,
    lowest_bit,
    maximum,
    prefetch,
    register_lanes,
    store,
    strip_lanes,
    sum_lanes,
    transpose,
    where_above,
)
from kowairo.runtime.arrays import Array
from kowairo.runtime.compiling import compiled

_LN2 = math.log(2)

# Nothing here allocates, so arrays are passed without Numba's reference counting.
_inner = njit(_nrt=False, error_model="numpy", forceinline=True, no_cpython_wrapper=True)


@_inner
def _fetch(
    singles: Array, doubles: Array, start: int, count: int, centre: Array, work: Scratch, at: int
) -> None:
    """Centre a strip of rows into the block at row `at`, and transpose it into `work.columns`."""
    rows, columns = work.rows, work.columns
    d, lanes = singles.shape[1], register_lanes(rows)
    for j in range(0, d, lanes):
        shift = load_register(centre, (j,))
        for t in range(strip_lanes(rows)):
            row = start + min(t, count - 1)  # a short strip repeats its last row
            if len(singles):
                store(rows, (at + t, j), load_minus(singles, (row, j), d - j, shift))
            else:
                store(rows, (at + t, j), load_minus(doubles, (row, j), d - j, shift))
        for t in range(0, strip_lanes(rows), lanes):
            transpose(rows, (at + t, j), columns, (j, t))


@_inner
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


@_inner
def _stretch(tails: Array, scores: Array, stretches: Array) -> None:
    """Turn −½·distance² into the scores of Student's t, and keep w = 1 + distance²/ν and log₂w."""
    for m in range(len(tails)):
        stretch = fma(load_strip(scores, (m, 0)), tails[m, 0], 1)
        bits = fma(stretch, 0, log2(stretch))  # `log2` alone would lose a NaN
        store(scores, (m, 0), fma(bits, tails[m, 1], tails[m, 2]))
        store(stretches, (2 * m, 0), stretch)
        store(stretches, (2 * m + 1, 0), bits)


@_inner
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


@_inner
def _argmax(scores: Array, summary: Array) -> None:
    """`summary` gets each row's best score, and the component that gave it."""
    top, best = load_strip(scores, (0, 0)), fill_strip(scores, 0)
    for m in range(1, len(scores)):
        score = load_strip(scores, (m, 0))
        top, best = maximum(score, top), where_above(score, top, m, best)
    store(summary, (0, 0), top * _LN2)
    store(summary, (1, 0), best)


@_inner
def _enlist(model: Packed, work: Scratch, totals: Totals, count: int, at: int, hard: bool) -> None:
    """Append the strip's rows, with their weighted posteriors, to their components' lists."""
    scores, summary = work.scores, work.summary
    members, masses, lengths = work.members, work.masses, work.lengths
    if hard:
        for t in range(count):
            m = int(summary[1, t])
            members[m, lengths[m]], masses[m, lengths[m]] = at + t, summary[2, t]
            lengths[m] += 1
        return
    scale = load_strip(summary, (1, 0)) * load_strip(summary, (2, 0))
    present = -1 if count == 64 else (1 << count) - 1
    for m in range(len(scores)):
        shares = load_strip(scores, (m, 0))
        lanes, length = lanes_above(shares, model.negligible) & present, lengths[m]
        shares = shares * scale
        if len(model.tails):  # a row counts for u = (1 + d/ν) / w
            add_to(totals.tails, (m, 0, 0), shares)
            add_to(totals.tails, (m, 1, 0), shares * load_strip(work.stretches, (2 * m + 1, 0)))
            shares = shares * model.tails[m, 3] / load_strip(work.stretches, (2 * m, 0))
        if 3 * count_bits(lanes) > 2 * strip_lanes(scores):  # picking would cost more than it saves
            for t in range(strip_lanes(scores)):
                members[m, np.uintp(length + t)] = at + t
            store(masses, (m, length), shares)
            lengths[m] = length + count
            continue
        store(scores, (m, 0), shares)
        while lanes:
            t, end = lowest_bit(lanes), np.uintp(length)
            members[m, end], masses[m, end] = at + t, item(scores, (m, t))
            lanes, length = lanes & (lanes - 1), length + 1
        lengths[m] = length


@_inner
def _add_moments(m: int, n: int, origins: Array, work: Scratch, totals: Totals) -> None:
    """Add Σr, Σrδ and Σrδ² over component m's n rows, and leave δ and rδ for the products."""
    rows, members, masses = work.rows, work.members[m], work.masses[m]
    keep = totals.products.size > 0
    for t in range(0, n, register_lanes(rows)):
        add_to(totals.counts, (m, 0), load_minus(masses, (t,), n - t, fill_register(rows, 0)))
    for j in range(0, rows.shape[1], register_lanes(rows)):
        origin = load_register(origins, (m, j))
        sums = even = odd = fill_register(rows, 0)
        for pair in range((n + 1) // 2):
            t = 2 * pair
            r, s = item(masses, (t,)), item(masses, (t + 1,))
            a = load_register(rows, (item(members, (t,)), j)) - origin
            b = load_register(rows, (item(members, (t + 1,)), j)) - origin
            ra, sb = r * a, s * b
            sums, even, odd = sums + (ra + sb), fma(ra, a, even), fma(sb, b, odd)
            if keep:
                store(work.deviations, (t, j), a)
                store(work.deviations, (t + 1, j), b)
                store(work.weighted, (t, j), ra)
                store(work.weighted, (t + 1, j), sb)
        add_to(totals.sums, (m, j), sums)
        add_to(totals.squares, (m, j), even + odd)


@_inner
def _probe(m: int, n: int, probes: Array, work: Scratch) -> None:
    """Replace each listed row's rδ by its few projections on the component's probes."""
    deviations, lanes = work.deviations, register_lanes(probes)
    for t in range(n):
        for k in range(0, probes.shape[1], 4):
            z0 = z1 = z2 = z3 = fill_register(probes, 0)
            for j in range(0, probes.shape[2], lanes):
                x = load_register(deviations, (t, j))
                z0 = fma(x, load_register(probes, (m, k, j)), z0)
                z1 = fma(x, load_register(probes, (m, k + 1, j)), z1)
                z2 = fma(x, load_register(probes, (m, k + 2, j)), z2)
                z3 = fma(x, load_register(probes, (m, k + 3, j)), z3)
            for i, z in enumerate((z0, z1, z2, z3)):
                work.weighted[t, k + i] = work.masses[m, t] * sum_lanes(z)


@_inner
def _add_products(m: int, n: int, work: Scratch, products: Array, symmetric: bool) -> None:
    """products[m] += weightedᵀ·deviations, eight rows at a time; if symmetric, its upper part."""
    left, right, lanes = work.weighted, work.deviations, register_lanes(work.rows)
    for i in range(0, products.shape[1], 8):
        for j in range(i // lanes * lanes if symmetric else 0, products.shape[2], lanes):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = fill_register(right, 0)
            for t in range(n):
                x = load_register(right, (t, j))
                s0, s1 = fma(x, item(left, (t, i)), s0), fma(x, item(left, (t, i + 1)), s1)
                s2, s3 = fma(x, item(left, (t, i + 2)), s2), fma(x, item(left, (t, i + 3)), s3)
                s4, s5 = fma(x, item(left, (t, i + 4)), s4), fma(x, item(left, (t, i + 5)), s5)
                s6, s7 = fma(x, item(left, (t, i + 6)), s6), fma(x, item(left, (t, i + 7)), s7)
            for k, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                add_to(products, (m, i + k, j), total)


@_inner
def _flush(model: Packed, work: Scratch, totals: Totals, least: int) -> None:
    """Sum and empty the lists that hold at least so many rows."""
    for m in range(len(work.lengths)):
        n = work.lengths[m]
        if n >= least:
            work.members[m, n], work.masses[m, n], work.lengths[m] = 0, 0, 0  # taken in pairs
            _add_moments(m, n, model.origins, work, totals)
            if len(model.probes):
                _probe(m, n, model.probes, work)
            _add_products(m, n, work, totals.products, not len(model.probes))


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
        count = min(strip, n - start)
        _fetch(singles, doubles, start, count, model.centre, work, at)
        ahead = address + (start + strip) * stride
        _score(model, work.columns, work.scores, ahead, ahead + strip * stride)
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

        for t in range(count if len(out.log_densities) else 0):
            out.log_densities[start:][t] = summary[0, t]
        for t in range(count if len(out.labels) else 0):
            out.labels[start:][t] = summary[1, t]
        for t in range(count if len(out.posteriors) else 0):
            for m in range(len(work.scores)):
                out.posteriors[start + t, m] = work.scores[m, t] * summary[1, t]
        if not len(totals.counts):
            continue

        _enlist(model, work, totals, count, at, hard)
        at = (at + strip) % len(work.rows)
        _flush(model, work, totals, BATCH if at and start + strip < n else 1)
    for t in range(strip):
        log_likelihood += work.likelihoods[t]
    return log_likelihood
