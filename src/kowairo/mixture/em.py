"""Maximum likelihood by expectation and maximisation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kowairo.mixture.covariance import SingularCovarianceError
from kowairo.mixture.density import Density
from kowairo.mixture.estep import accumulate, uses_float32
from kowairo.mixture.families import Family, GaussianFamily, leapt, updated
from kowairo.mixture.model import Mixture
from kowairo.mixture.rows import Rows
from kowairo.mixture.statistics import Moments, Statistics

# A finer tolerance than this would measure float32's rounding, so it is worked in float64.
_FLOAT32_TOLERANCE = 1e-5
_MOST_FALLS = 3  # leaps that lose likelihood, and so waste a pass, in one fit


@dataclass(frozen=True)
class Fit:
    mixture: Mixture
    bounds: list[float]  # the mean log-likelihood before each update
    converged: bool

    @property
    def bound(self) -> float:
        return self.bounds[-1] if self.bounds else -np.inf


def allows_float32(tol: float) -> bool:
    return not 0 < tol < _FLOAT32_TOLERANCE


def improve(
    family: Family, mixture: Mixture, rows: Rows, *, float32: bool = False
) -> tuple[Mixture, float]:
    """One iteration: the next model, and the mean log-likelihood of the given one."""

    update = partial(updated, family, previous=mixture)
    moments = family.moments(mixture.means, mixture.covariance)
    return step(mixture.density, rows, moments, update, hard=False, float32=float32)


def blend(family: Family, mixture: Mixture, rows: Rows, share: float) -> tuple[Mixture, float]:
    """One step of online EM: the rows count for this `share`, and the model for the rest."""
    moments = family.moments(mixture.means, mixture.covariance)
    new = accumulate(mixture.density, rows, moments) * (1 / rows.total_weight)
    if isinstance(family, GaussianFamily):  # the model's share has its floor in it already
        family = replace(family, floor=share * family.floor)
    blended = new * share + mixture.statistics(moments) * (1 - share)
    return updated(family, blended, mixture), new.log_likelihood


def fit(
    family: Family,
    mixture: Mixture,
    rows: Rows,
    *,
    max_iter: int,
    tol: float,
    bound: float = -np.inf,
    report: Callable[[int, float], None] | None = None,
) -> Fit:
    """Iterate until the mean log-likelihood, `bound` at first, changes by less than `tol`."""
    bounds: list[float] = []
    steps = _steps(family, mixture, rows, allows_float32(tol))
    for iteration in range(1, max_iter + 1):
        previous = bound
        mixture, bound = next(steps)
        bounds.append(bound)
        if report is not None:
            report(iteration, bound - previous)
        if abs(bound - previous) < tol:
            return Fit(mixture, bounds, converged=True)
    return Fit(mixture, bounds, converged=False)


def _steps(
    family: Family, mixture: Mixture, rows: Rows, float32: bool
) -> Iterator[tuple[Mixture, float]]:
    """`improve`, again and again. Where ν is fitted, each starts from a leap beyond the last.

    The pass that follows a leap measures it. If it lost likelihood, EM's own step is taken instead.
    """

    def improved(start: Mixture) -> tuple[Mixture, float, Mixture]:
        seen: list[Statistics] = []

        def update(statistics: Statistics) -> Mixture:
            seen.append(statistics)
            return updated(family, statistics, start)

        moments = family.moments(start.means, start.covariance)
        stepped, bound = step(start.density, rows, moments, update, hard=False, float32=float32)
        return stepped, bound, leapt(family, seen[-1], start, stepped)

    if family.dof == "fit" and mixture.dof is not None:
        for _ in range(_MOST_FALLS):
            mixture, bound, further = improved(mixture)
            yield mixture, bound
            while (found := improved(further))[1] >= bound:
                mixture, bound, further = found
                yield mixture, bound
    while True:
        mixture, bound = improve(family, mixture, rows, float32=float32)
        yield mixture, bound


def step(
    density: Density,
    rows: Rows,
    moments: Moments,
    update: Callable[[Statistics], Mixture],
    *,
    hard: bool,
    float32: bool,
) -> tuple[Mixture, float]:
    """Accumulate and update, in float32 only if both the old model and the new one allow it."""
    if float32 and uses_float32(density, len(rows)):
        statistics = accumulate(density, rows, moments, hard=hard, float32=True)
        try:
            if (mixture := update(statistics)).density.fits_float32:
                return mixture, statistics.log_likelihood / rows.total_weight
        except SingularCovarianceError:
            pass
    statistics = accumulate(density, rows, moments, hard=hard)
    return update(statistics), statistics.log_likelihood / rows.total_weight
