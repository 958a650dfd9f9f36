"""The kernel's second half: from a strip's posteriors to the totals.

Each component lists the rows on which its posterior is not negligible, usually a small share. When
its list is long enough, or the block of rows is full, they are summed about its own origin, with
one column in each lane. A busy diagonal component, in which many rows count, keeps no list: it sums
a whole panel of strips, with one row in each lane.
"""

import numpy as np

from kowairo.mixture.backends.packing import PANEL, Packed, Scratch, Totals
from kowairo.mixture.backends.simd import (
    add_to,
    count_bits,
    fill_register,
    fma,
    inner,
    item,
    lanes_above,
    load_minus,
    load_register,
    load_strip,
    lowest_bit,
    register_lanes,
    store,
    strip_lanes,
    sum_lanes,
)
from kowairo.runtime.arrays import Array


@inner
def _add_by_lane(m: int, n: int, origins: Array, work: Scratch) -> None:
    """Add rδ, rδ² and r over the first n rows of the panel to component m's sums by lane."""
    columns, masses, lanes = work.columns, work.panel, work.lanes
    last, width = lanes.shape[1] - 1, register_lanes(lanes)
    for j in range(0, last // 2, 2):  # two columns at a time
        first, second = item(origins, (m, j)), item(origins, (m, j + 1))
        s0, q0 = load_register(lanes, (m, 2 * j, 0)), load_register(lanes, (m, 2 * j + 1, 0))
        s1, q1 = load_register(lanes, (m, 2 * j + 2, 0)), load_register(lanes, (m, 2 * j + 3, 0))
        s2 = q2 = s3 = q3 = fill_register(lanes, 0)
        for g in range(n // strip_lanes(lanes)):
            for t in range(0, strip_lanes(lanes), width):
                r = load_register(masses, (m, g * strip_lanes(lanes) + t))
                a = load_register(columns, (g, j, t)) - first
                b = load_register(columns, (g, j + 1, t)) - second
                ra, rb = r * a, r * b
                s0, q0, s2, q2 = s2, q2, s0 + ra, fma(ra, a, q0)  # in turns, so that none waits
                s1, q1, s3, q3 = s3, q3, s1 + rb, fma(rb, b, q1)
        for k, total in enumerate((s0 + s2, q0 + q2, s1 + s3, q1 + q3)):
            store(lanes, (m, 2 * j + k, 0), total)
    total = load_register(lanes, (m, last, 0))
    for t in range(0, n, width):
        total = total + load_register(masses, (m, t))
    store(lanes, (m, last, 0), total)


@inner
def close_panel(n: int, origins: Array, work: Scratch) -> None:
    """Sum the busy components, and judge from this panel which will be busy in the next."""
    d = work.lanes.shape[1] // 2
    for m in range(len(work.lanes)):
        if work.busy[m]:
            _add_by_lane(m, n, origins, work)
            work.touched[m] = True
        # Listing a row costs about as much as summing 60 + 3d cells by lane.
        work.busy[m], work.hits[m] = work.hits[m] * (60 + 3 * d) > n * d, 0


@inner
def gather_lanes(work: Scratch, totals: Totals) -> None:
    """Move the sums by lane into the totals, before single precision loses their digits."""
    lanes, d, zero = work.lanes, work.lanes.shape[1] // 2, fill_register(work.lanes, 0)
    for m in range(len(lanes)):
        if work.touched[m]:
            for j in range(d):
                totals.sums[m, j] += sum_lanes(load_register(lanes, (m, 2 * j, 0)))
                totals.squares[m, j] += sum_lanes(load_register(lanes, (m, 2 * j + 1, 0)))
            add_to(totals.counts, (m, 0), load_register(lanes, (m, 2 * d, 0)))
            for j in range(2 * d + 1):
                store(lanes, (m, j, 0), zero)
            work.touched[m] = False


@inner
def enlist(model: Packed, work: Scratch, totals: Totals, count: int, at: int, hard: bool) -> None:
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
        if len(work.lanes):
            work.hits[m] += count_bits(lanes)
            if work.busy[m]:
                store(work.panel, (m, at % PANEL), shares)
                continue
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


@inner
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


@inner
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


@inner
def _add_four(n: int, left: Array, i: int, right: Array, j: int, products: Array) -> None:
    """A last tile of four rows. The listed rows go in pairs, so that eight sums are under way."""
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = fill_register(right, 0)
    for t in range(0, n, 2):
        x, y = load_register(right, (t, j)), load_register(right, (t + 1, j))
        s0, s1 = fma(x, item(left, (t, i)), s0), fma(x, item(left, (t, i + 1)), s1)
        s2, s3 = fma(x, item(left, (t, i + 2)), s2), fma(x, item(left, (t, i + 3)), s3)
        s4, s5 = fma(y, item(left, (t + 1, i)), s4), fma(y, item(left, (t + 1, i + 1)), s5)
        s6, s7 = fma(y, item(left, (t + 1, i + 2)), s6), fma(y, item(left, (t + 1, i + 3)), s7)
    for k, total in enumerate((s0 + s4, s1 + s5, s2 + s6, s3 + s7)):
        add_to(products, (i + k, j), total)


@inner
def _add_products(m: int, n: int, work: Scratch, products: Array, symmetric: bool) -> None:
    """products[m] += weightedᵀ·deviations, eight rows at a time; if symmetric, its lower part."""
    left, right, lanes = work.weighted, work.deviations, register_lanes(work.rows)
    for i in range(0, products.shape[1], 8):
        for j in range(0, min(i + 8, right.shape[1]) if symmetric else right.shape[1], lanes):
            if i + 4 == products.shape[1]:
                _add_four(n, left, i, right, j, products[m])
                continue
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = fill_register(right, 0)
            for t in range(n):
                x = load_register(right, (t, j))
                s0, s1 = fma(x, item(left, (t, i)), s0), fma(x, item(left, (t, i + 1)), s1)
                s2, s3 = fma(x, item(left, (t, i + 2)), s2), fma(x, item(left, (t, i + 3)), s3)
                s4, s5 = fma(x, item(left, (t, i + 4)), s4), fma(x, item(left, (t, i + 5)), s5)
                s6, s7 = fma(x, item(left, (t, i + 6)), s6), fma(x, item(left, (t, i + 7)), s7)
            for k, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                add_to(products, (m, i + k, j), total)


@inner
def flush(model: Packed, work: Scratch, totals: Totals, least: int) -> None:
    """Sum and empty the lists that hold at least so many rows."""
    for m in range(len(work.lengths)):
        n = work.lengths[m]
        if n >= least:
            work.members[m, n], work.masses[m, n], work.lengths[m] = 0, 0, 0  # taken in pairs
            _add_moments(m, n, model.origins, work, totals)
            if len(model.probes):
                _probe(m, n, model.probes, work)
            _add_products(m, n, work, totals.products, not len(model.probes))
