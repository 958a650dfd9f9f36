"""The compiled backend: the rows in parts, and each part through the kernel on a thread."""

import math

import numpy as np
from numba.core.errors import NumbaError

from kowairo.mixture.backends.kernel import sweep
from kowairo.mixture.backends.packing import Outputs, Packed, Scratch, Totals
from kowairo.mixture.backends.protocol import NotFiniteError, Wanted
from kowairo.mixture.density import Density
from kowairo.mixture.rows import Rows
from kowairo.mixture.statistics import Moments, Statistics
from kowairo.runtime.arrays import Array
from kowairo.runtime.threads import in_waves, thread_count

# Sizes of a pass, in multiplications
_WORTH_A_THREAD = 8e6
_LONGEST_PART = 1e10  # so that Ctrl-C is heard

_LARGEST_COPY = 1 << 23  # bytes of rows that a thread converts at a time


def statistics(
    density: Density, rows: Rows, moments: Moments, hard: bool, float32: bool
) -> Statistics:
    model = Packed.of(density, moments, np.float32 if float32 else np.float64)
    totals, log_likelihood = _pass(density, model, rows, moments, Outputs(), hard)
    return totals.unpack(density, model, moments, log_likelihood)


def by_row(density: Density, rows: Rows, wanted: Wanted, float32: bool) -> tuple[Array, ...]:
    n, model = len(rows), Packed.of(density, None, np.float32 if float32 else np.float64)
    hard = wanted in ("labels", "best")
    out = Outputs(
        np.empty(n if wanted in ("log_densities", "best") else 0),
        np.empty(n if hard else 0, np.int64),
        np.empty((n if wanted == "posteriors" else 0, len(density.peaks))),
    )
    _pass(density, model, rows, None, out, hard)
    return (out.labels, out.log_densities) if wanted == "best" else (getattr(out, wanted),)


def _pass(
    density: Density, model: Packed, rows: Rows, moments: Moments | None, out: Outputs, hard: bool
) -> tuple[Totals, float]:
    def run(part: slice) -> tuple[Totals, float]:
        totals = Totals.zeros(model, moments)
        work = Scratch.allocate(model, totals, hard)
        try:
            return totals, sweep(*_arguments(rows[part]), model, hard, work, totals, out.part(part))
        except NumbaError as error:
            raise NotImplementedError(str(error)) from error

    parts, threads = _split(density, rows, 1 if moments is None else 2)
    results = in_waves(run, parts, threads)
    totals, log_likelihood = next(results)
    for more, more_likelihood in results:
        log_likelihood += more_likelihood
        for total, addend in zip(totals, more, strict=True):
            total += addend
    if not math.isfinite(log_likelihood) or not np.isfinite(totals.squares).all():
        raise NotFiniteError
    return totals, log_likelihood


def _split(density: Density, rows: Rows, effort: int) -> tuple[list[slice], int]:
    """Equal parts of the rows, and the number of threads to give them to."""
    n, d = rows.values.shape
    work = effort * n * (density.cost + 8 * d)
    threads = 1 if work < 2 * _WORTH_A_THREAD else min(thread_count(), int(work / _WORTH_A_THREAD))
    copied = 8 * n * (0 if rows.is_native else d) + 8 * n * (rows.weights is not None)
    count = threads * math.ceil(max(work / _LONGEST_PART, copied / _LARGEST_COPY, 1) / threads)
    return [slice(n * i // count, n * (i + 1) // count) for i in range(count)], threads


def _arguments(rows: Rows) -> list[Array]:
    """Singles, doubles and weights, all read-only so that they have one type for Numba."""
    values = rows.native().values
    arrays = [
        values if values.dtype == dtype else np.empty((0, values.shape[1]), dtype)
        for dtype in (np.float32, np.float64)
    ]
    arrays.append(
        np.empty(0) if rows.weights is None else np.require(rows.weights, "f8", ("C", "A", "E"))
    )
    views = [array.view() for array in arrays]
    for view in views:
        view.flags.writeable = False
    return views
