"""Mixtures of several sizes, blended by how well they guess cells that were hidden from them.

The criteria are a poor guide to imputing: a model that is too large for them still predicts well
once its covariances are shrunk, and a blend beats its best member. Columns must be standardised.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from kowairo.mixture import em, starts
from kowairo.mixture.clustering import greedy_k_means
from kowairo.mixture.covariance import MAX_DENSE_COLUMNS, Covariance, Full, identity, pooled
from kowairo.mixture.expectations import conditional_means
from kowairo.mixture.families import FactorFamily, Family, GaussianFamily
from kowairo.mixture.model import Mixture
from kowairo.mixture.rows import Rows
from kowairo.mixture.statistics import Statistics
from kowairo.runtime.arrays import Array

MOST_ROWS = 100_000  # to learn from

_TRIAL_ROWS = 4096  # on which the sizes are compared
_POLISHING = 250_000  # rows times components in the last pass
_SETTLING = 2000  # steps times columns in the first fit
_HIDDEN = 0.1  # of the cells
_SIZES = (1, 2, 4, 8, 16, 32, 64)
_ALWAYS_TRIED = 16  # on a small table, whose few hidden cells cannot rule a size out
_WORTH_THE_TIME = 0.01  # the least share of the squared error that more components must save
_EVENNESS = 60  # hidden cells' worth of belief that the members deserve equal shares
_WILD = 3  # standard deviations; larger errors count as this, or a few cells would decide
_MOST_FACTORS = 16
_FLOOR = 1e-4


class Member(NamedTuple):
    family: Family
    fit: em.Fit
    guesses: Array  # of the hidden cells


@dataclass(frozen=True)
class Shrunk(GaussianFamily):
    """Full covariances, drawn to their mean by 3d rows' worth, and that to its diagonal by two."""

    def update(
        self, statistics: Statistics, previous: Covariance | None = None, cycles: int = 0
    ) -> Mixture:
        mixture, counts = super().update(statistics), statistics.counts[:, None, None]
        matrices, d = mixture.covariance.matrices, mixture.means.shape[1]
        common = pooled(mixture.weights, matrices) * (counts.sum() + 2 * identity(d))
        matrices = counts * matrices + 3 * d * common / (counts.sum() + 2)
        return replace(mixture, covariance=Full(matrices / (counts + 3 * d)))


def blend(values: Array, rng: np.random.Generator) -> tuple[list[Member], Array, Array]:
    """The members, their shares, and the limits of a guess. The rows must be in random order."""
    trial, large = values[:_TRIAL_ROWS], len(values) > _TRIAL_ROWS
    hidden = (rng.random(trial.shape) < _HIDDEN) & ~np.isnan(trial)
    members = _grown(np.where(hidden, np.nan, trial), hidden, trial[hidden], large, rng)
    shares, error = _shares(members, trial[hidden])
    limits = _limits(values, members[0].fit.mixture)
    for member in members[::-1] if large else ():  # each costs a pass over every row to fill
        others = [other for other in members if other is not member]
        if others and (found := _shares(others, trial[hidden]))[1] <= error * (1 + _WORTH_THE_TIME):
            members, shares = others, found[0]
    members = [member for member, share in zip(members, shares, strict=True) if share > 0]
    size = sum(len(member.fit.mixture.weights) for member in members)
    rows = Rows(values[: max(_POLISHING // size, _TRIAL_ROWS)], portable=True)
    fits = (_fit(member.family, member.fit.mixture, rows, 1 if large else 3) for member in members)
    members = [m._replace(fit=fit) for m, fit in zip(members, fits, strict=True)]
    return members, shares[shares > 0], limits


def _limits(values: Array, gaussian: Mixture) -> Array:
    """(2, d): each column's range, widened to where its missing values are likely to lie.

    A column that lacks one end has a mean and a spread, under one Gaussian, that are not those of
    the values seen, and its range moves with them. Where holes are random they are near 0 and 1.
    A freak value is no measure of the spread, so it moves only as far as a `_WILD` one.
    """
    limits = np.array([np.fmin.reduce(values, initial=0), np.fmax.reduce(values, initial=0)])
    growth = np.sqrt(gaussian.covariance.variances) - 1
    moved = limits + gaussian.means + growth * limits.clip(-_WILD, _WILD)
    return np.array([np.minimum(limits[0], moved[0]), np.maximum(limits[1], moved[1])])


def _grown(
    values: Array, hidden: Array, truth: Array, large: bool, rng: np.random.Generator
) -> list[Member]:
    """Ever larger mixtures, each started from the rows as the last one filled them in."""
    (n, d), members = values.shape, list[Member]()
    rows, filled, least = Rows(values, portable=True), np.nan_to_num(values), np.inf
    for size in _SIZES:
        if size > 1 and size * (8 if size <= _ALWAYS_TRIED else d) > n:
            break
        family: Family = Shrunk("full", _FLOOR)
        if d > MAX_DENSE_COLUMNS:
            family = FactorFamily("UCU", min(n // (8 * size) + 1, _MOST_FACTORS), _FLOOR)
        complete = replace(rows, values=filled)
        cells = greedy_k_means(complete, size, rng).density
        start = starts.from_cells(family, cells, complete, rng)
        if size == 1:  # EM is slow where a column lacks one end, and the others start from this
            fit = em.fit(family, start, rows, max_iter=min(max(_SETTLING // d, 60), 200), tol=1e-6)
            limits = _limits(values, fit.mixture)
        else:
            fit = _fit(family, start, rows, 3 if large else 6)
        filled = conditional_means(fit.mixture.density, values).clip(*limits)
        members.append(Member(family, fit, filled[hidden]))
        before, least = least, _shares(members, truth)[1]
        if least >= before * (1 - _WORTH_THE_TIME) and size >= (4 if large else _ALWAYS_TRIED):
            break
    return members


def _fit(family: Family, mixture: Mixture, rows: Rows, steps: int) -> em.Fit:
    return em.fit(family, mixture, rows, max_iter=steps, tol=1e-2)


def _shares(members: list[Member], truth: Array) -> tuple[Array, float]:
    """Those of least squared error that sum to 1, kept near equal ones; and that error."""
    errors = np.column_stack([member.guesses - truth for member in members])
    sizes = np.abs(errors).max(axis=1, keepdims=True) + 1e-12
    errors *= np.minimum(_WILD / sizes, 1)
    prior = _EVENNESS * (errors**2).sum(axis=0).min() / max(len(truth), 1) + 1e-12
    root = np.linalg.cholesky(errors.T @ errors / prior + identity(len(members)))
    shares = nnls(root.T, np.linalg.solve(root, np.ones(len(members))))[0]
    shares /= shares.sum()
    return shares, float(((errors @ shares) ** 2).sum())
