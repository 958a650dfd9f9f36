"""Variational Bayes that chooses the numbers of components and of factors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kowairo.mixture.em import Fit
from kowairo.mixture.estep import accumulate, posteriors
from kowairo.mixture.model import Mixture
from kowairo.mixture.rows import Rows
from kowairo.mixture.statistics import Moments, Statistics
from kowairo.mixture.variational import Posterior, Prior
from kowairo.runtime.arrays import Array

_CYCLES = 2  # updates for one pass over the data
_TRIAL_STEPS = 12
_MOST_REFUSALS = 4
_SAMPLE_ROWS = 4096


@dataclass(frozen=True)
class BayesFit(Fit):
    factors: Array  # (M,): the columns of W that each component uses


@dataclass(frozen=True)
class _State:
    posterior: Posterior
    statistics: Statistics
    bound: float  # a row

    @classmethod
    def of(cls, posterior: Posterior, rows: Rows) -> _State:
        statistics = accumulate(posterior.density, rows, Moments(posterior.means, dense=True))
        return cls(
            posterior,
            statistics,
            (statistics.log_likelihood - posterior.divergence) / rows.total_weight,
        )

    def next(self, rows: Rows) -> _State:
        posterior = self.posterior
        for _ in range(_CYCLES):
            posterior = posterior.updated(self.statistics)
        return self.of(posterior, rows)


def fit(
    first: Mixture,
    rows: Rows,
    floor: float | Array,
    *,
    max_iter: int,
    tol: float,
    report: Callable[[int, float], None] | None = None,
) -> BayesFit:
    """Raise the bound from a mixture of factor analyzers that is too large.

    Steps alone leave two components sharing one cluster. So whenever they settle, or have run
    for a while, smaller models are tried, and one is taken only if its bound is higher.
    """
    state = _State.of(Posterior.near(_prior(first, floor), first, rows.total_weight), rows)
    bounds, converged = [state.bound], False
    while len(bounds) <= max_iter and not converged:
        state = state.next(rows)
        converged = state.bound - bounds[-1] < tol
        if converged or len(bounds) % 20 == 0:
            smaller = _smallest(state, rows)
            state, converged = smaller, converged and smaller is state
        if report is not None:
            report(len(bounds), state.bound - bounds[-1])
        bounds.append(state.bound)
    factors = np.resize(state.posterior.active.sum(axis=1), len(state.posterior.counts))
    return BayesFit(state.posterior.mixture, bounds[1:], converged, factors)


def _prior(first: Mixture, floor: float | Array) -> Prior:
    variances = np.broadcast_to(first.covariance.variances, first.means.shape)
    centre, within = first.weights @ first.means, np.maximum(first.weights @ variances, floor)
    return Prior(centre, first.weights @ (first.means - centre) ** 2 + within, within, floor)


def _smallest(state: _State, rows: Rows) -> _State:
    """Drop components, the most redundant first, and then columns of W, while the bound rises."""
    refusals, order = 0, _by_redundancy(state, rows)
    while refusals < min(_MOST_REFUSALS, len(order)) and len(order) > 1:
        if better := _tried(state.posterior.without_component(order[refusals]), state, rows):
            state, refusals, order = better, 0, _by_redundancy(better, rows)
        else:
            refusals += 1
    while (q := state.posterior.loadings.shape[2]) > 1:
        if not (better := _tried(state.posterior.with_factors(q - 1), state, rows)):
            break
        state = better
    return state


def _tried(posterior: Posterior, old: _State, rows: Rows) -> _State | None:
    """The new posterior once it beats the old, or None when it is not on course to."""
    state = _State.of(posterior, rows)
    for _ in range(_TRIAL_STEPS):
        state, before = state.next(rows), state.bound
        if state.bound > old.bound:
            return state
        if state.bound + 2 * _TRIAL_STEPS * (state.bound - before) < old.bound:
            break
    return None


def _by_redundancy(state: _State, rows: Rows) -> list[int]:
    """The components, by how little likelihood the rows would lose without each."""
    sample = rows[:: max(len(rows) // _SAMPLE_ROWS, 1)]
    shares = posteriors(state.posterior.density, sample)
    losses = -np.log(np.maximum(1 - shares, 1e-12))
    return np.argsort(
        np.average(losses, axis=0, weights=sample.weights if sample.total_weight else None)
    ).tolist()
