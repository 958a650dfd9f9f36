"""The E-step: one blocked, threaded pass over rows, for statistics or for results by row."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from kowairo.mixture.density import Density
from kowairo.mixture.kernel import sweep
from kowairo.mixture.packing import Outputs, Packed, Scratch, Totals
from kowairo.mixture.rows import Rows
from kowairo.mixture.statistics import Moments, Statistics
from kowairo.runtime.arrays import Array
from kowairo.runtime.threads import in_waves, thread_count

# Sizes of a pass, in multiplications
_WORTH_FLOAT32 = 2e6
_WORTH_A_THREAD = 8e6
_LONGEST_PART = 1e10  # so that Ctrl-C is heard

_LARGEST_COPY = 1 << 23  # bytes of rows that a thread converts at a time
_MAX_DRIFT = 30  # standard deviations from origin to mean, past which squares cancel


def accumulate(
    density: Density,
    rows: Rows,
    moments: Moments,
    *,
    hard: bool = False,
    float32: bool = False,
    exact: bool = True,
) -> Statistics:
    """The statistics of the rows under each component's posterior.

    `hard` gives each row wholly to its best component. `float32` allows single precision, which
    is then used if the job is large and the density well conditioned. Totals are always float64.
    `exact` passes again if a mean turns out so far from its origin that its variance is lost.
    """
    statistics = rows.total(partial(_measured, density, moments, hard, float32))
    if not exact:
        return statistics
    rounding = 1e-15 * np.abs(statistics.origins)
    if (np.abs(statistics.shifts) > _MAX_DRIFT * np.sqrt(statistics.variances) + rounding).any():
        moments = replace(moments, origins=statistics.means)
        statistics = rows.total(partial(_measured, density, moments, hard, float32))
    return statistics


def log_densities(density: Density, values: Array, *, float32: bool = False) -> Array:
    """(n,): the log-density of each row."""
    out = Outputs(log_densities=np.empty(len(values)))
    _pass(density, Rows(values), None, out, False, float32)
    return out.log_densities


def best(density: Density, values: Array, *, float32: bool = False) -> tuple[Array, Array]:
    """(n,) twice: the most probable component of each row, and log(its weight · its density)."""
    out = Outputs(np.empty(len(values)), np.empty(len(values), np.int64))
    _pass(density, Rows(values), None, out, True, float32)
    return out.labels, out.log_densities


def posteriors(density: Density, values: Array, *, float32: bool = False) -> Array:
    """(n, M): the probability of each component, given each row."""
    out = Outputs(posteriors=np.empty((len(values), len(density.peaks))))
    _pass(density, Rows(values), None, out, False, float32)
    return out.posteriors


def uses_float32(density: Density, n_rows: int) -> bool:
    """Whether a pass that may use single precision does."""
    return n_rows * density.cost > _WORTH_FLOAT32 and density.fits_float32


def _measured(
    density: Density, moments: Moments, hard: bool, float32: bool, rows: Rows
) -> Statistics:
    statistics = _pass(density, rows, moments, Outputs(), hard, float32)
    assert statistics is not None
    return statistics


def _pass(
    density: Density, rows: Rows, moments: Moments | None, out: Outputs, hard: bool, float32: bool
) -> Statistics | None:
    float32 = float32 and uses_float32(density, len(rows))
    model = Packed.of(density, moments, np.float32 if float32 else np.float64)

    def run(part: slice) -> tuple[Totals, float]:
        totals = Totals.zeros(model, moments)
        work = Scratch.allocate(model, totals)
        return totals, sweep(*_arguments(rows[part]), model, hard, work, totals, out.part(part))

    parts, threads = _split(density, rows)
    results = in_waves(run, parts, threads)
    totals, log_likelihood = next(results)
    for more, more_likelihood in results:
        log_likelihood += more_likelihood
        for total, addend in zip(totals, more, strict=True):
            total += addend

    # Any NaN, infinity or overflow reaches this sum, which saves a pass to look for them.
    if not math.isfinite(log_likelihood) or not np.isfinite(totals.squares).all():
        if float32:
            return _pass(density, rows, moments, out, hard, float32=False)
        raise not_finite(rows.values)
    return None if moments is None else totals.unpack(model, moments, log_likelihood)


def _split(density: Density, rows: Rows) -> tuple[list[slice], int]:
    """Equal parts of the rows, and the number of threads to give them to."""
    n, d = rows.values.shape
    work = n * (density.cost + 8 * d)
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


def not_finite(values: Array) -> ValueError:
    """The error for rows that gave a result that is not finite."""
    low, high = values.min(), values.max()
    if np.isnan(low):
        return ValueError("Input X contains NaN. Drop or impute the missing values first.")
    if np.isinf(low) or np.isinf(high):
        return ValueError("Input X contains infinity.")
    return ValueError(
        f"Input X has values from {low:.3g} to {high:.3g}, whose squared distances overflow "
        "float64. Rescale the columns."
    )
