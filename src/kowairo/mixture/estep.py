"""The E-step: one blocked, threaded pass over rows, for statistics or for results by row.

NaN marks a value that is missing at random. Complete rows go to the compiled backend, unless they
are `portable` or it cannot run here, and the others to the portable one.
"""

import math
import operator
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from importlib import import_module
from typing import Any

import numpy as np

from kowairo.mixture.backends import portable
from kowairo.mixture.backends.protocol import Backend, NotFiniteError, Wanted
from kowairo.mixture.density import Density
from kowairo.mixture.devices import is_foreign, on_host
from kowairo.mixture.rows import SCAN_ROWS, Rows
from kowairo.mixture.statistics import Moments, Statistics
from kowairo.runtime.arrays import Array

_WORTH_FLOAT32 = 2e6  # multiplications in a pass
_WORTH_COMPILING = 1.5e5  # steps in a pass: the portable one then takes twice as long
_SOFTMAX = 6  # steps for a row and a component, beside one for each column
_MAX_DRIFT = 0.999  # the mean's share of the squares, at about 30 standard deviations
_GLANCE = 64  # rows in which to look for NaN, before a pass that would find it anyway

_failures: list[Exception] = []  # of the compiled backend, in this process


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
    if exact and _has_drifted(statistics):
        moments = replace(moments, origins=statistics.means)
        statistics = rows.total(partial(_measured, density, moments, hard, float32))
    return statistics


def log_densities(density: Density, rows: Rows | Array, *, float32: bool = False) -> Array:
    """(n,): the log-density of the values that each row has."""
    return _by_row(density, rows, "log_densities", float32)[0]


def labels(density: Density, rows: Rows | Array, *, float32: bool = False) -> Array:
    """(n,): the most probable component of each row."""
    return _by_row(density, rows, "labels", float32)[0]


def best(density: Density, rows: Rows | Array, *, float32: bool = False) -> tuple[Array, Array]:
    """(n,) twice: the `labels`, and log(its weight · its density)."""
    components, scores = _by_row(density, rows, "best", float32)
    return components, scores


def posteriors(density: Density, rows: Rows | Array, *, float32: bool = False) -> Array:
    """(n, M): the probability of each component, given each row."""
    return _by_row(density, rows, "posteriors", float32)[0]


def uses_float32(density: Density, n_rows: int) -> bool:
    """Whether a pass that may use single precision does."""
    return n_rows * density.cost > _WORTH_FLOAT32 and density.fits_float32


def is_small(values: Array, n_components: int) -> bool:
    """Whether a table's passes would never repay loading the compiler."""
    n, d = values.shape
    return n * n_components * (d + _SOFTMAX) <= _WORTH_COMPILING


def not_finite(values: Array) -> ValueError:
    """The error for rows that gave a result that is not finite."""
    values = on_host(values)
    low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    if np.isinf(low) or np.isinf(high):
        return ValueError("Input X contains infinity. Only NaN marks a missing value.")
    return ValueError(
        f"Input X has values from {low:.3g} to {high:.3g}, whose squared distances overflow "
        "float64. Rescale the columns."
    )


def _has_drifted(statistics: Statistics) -> bool:
    """Whether some mean lies so many standard deviations from its origin that squares cancel."""
    shifts = statistics.shifts
    far = shifts * statistics.sums > _MAX_DRIFT * statistics.squares
    return bool(far.any() and (far & (np.abs(shifts) > 1e-15 * np.abs(statistics.origins))).any())


def _measured(
    density: Density, moments: Moments, hard: bool, float32: bool, rows: Rows
) -> Statistics:
    def work(backend: Backend, part: Rows, single: bool) -> Statistics:
        return backend.statistics(density, part, moments, hard, single)

    return reduce(operator.add, (found for _, found in _routed(work, density, rows, float32)))


def _by_row(
    density: Density, given: Rows | Array, wanted: Wanted, float32: bool
) -> tuple[Array, ...]:
    def work(backend: Backend, part: Rows, single: bool) -> tuple[Array, ...]:
        return backend.by_row(density, part, wanted, single)

    rows, wholes = given if isinstance(given, Rows) else Rows(given), tuple[Array, ...]()
    for chosen, parts in _routed(work, density, rows, float32):
        if chosen is None:
            return parts
        wholes = wholes or tuple(np.empty((len(rows), *p.shape[1:]), p.dtype) for p in parts)
        for whole, part in zip(wholes, parts, strict=True):
            whole[chosen] = part
    return wholes


def _is_refused() -> bool:
    """A way round a compiler that ends the process, which no handler can catch."""
    return os.environ.get("KOWAIRO_BACKEND") == "portable"


def _routed[Result](
    work: Callable[[Backend, Rows, bool], Result], density: Density, rows: Rows, float32: bool
) -> Iterator[tuple[Array | None, Result]]:
    """The result for all the rows; or, where some have holes, for each part, with its rows."""

    def attempt(backend: Backend, part: Rows) -> Result:
        if float32 and uses_float32(density, len(part)):
            try:
                return work(backend, part, True)
            except NotFiniteError:
                pass
        return work(backend, part, False)

    def compiled(part: Rows) -> Result:
        try:
            backend: Any = import_module("kowairo.mixture.backends.compiled")
            return attempt(backend, part)
        except (ImportError, NotImplementedError) as error:
            _failures.append(error)
            warnings.warn(f"The compiled E-step cannot run here: {error}", stacklevel=2)
            return attempt(portable, part)

    try:
        if rows.portable or _failures or _is_refused() or is_foreign(rows.values):
            yield None, attempt(portable, rows)
            return
        if not math.isnan(rows.values[:_GLANCE].max(initial=0)):
            try:
                yield None, compiled(rows)
                return
            except NotFiniteError:
                if not rows.has_holes:
                    raise
        for start in range(0, len(rows), SCAN_ROWS):
            whole: Any = ~np.isnan(rows.values[start : start + SCAN_ROWS]).any(axis=1)
            if 8 * whole.sum() < len(whole) or is_small(rows.values, len(density.peaks)):
                whole[:] = False
            if len(chosen := start + np.flatnonzero(whole)):
                yield chosen, compiled(rows[chosen])
            if len(chosen := start + np.flatnonzero(~whole)):
                yield chosen, attempt(portable, rows[chosen])
    except NotFiniteError:
        raise not_finite(rows.values) from None
