"""First models for EM, which only ever climbs the hill that it starts on."""

from dataclasses import replace

import numpy as np

from kowairo.mixture import em
from kowairo.mixture.clustering import METHODS, sample_of
from kowairo.mixture.density import Density
from kowairo.mixture.estep import accumulate, best
from kowairo.mixture.families import Family, GaussianFamily
from kowairo.mixture.model import Mixture
from kowairo.mixture.rows import Rows
from kowairo.mixture.statistics import Moments, Statistics
from kowairo.runtime.arrays import Array


def by_method(family: Family, rows: Rows, m: int, method: str, rng: np.random.Generator) -> Mixture:
    """From one of `clustering.METHODS`."""
    return from_cells(family, METHODS[method](rows, m, rng).density, rows, rng)


def from_cells(family: Family, cells: Density, rows: Rows, rng: np.random.Generator) -> Mixture:
    """Fitted to the rows that fall to each component of a density."""
    moments = family.moments(cells.means)
    if isinstance(family, GaussianFamily):
        return em.step(cells, rows, moments, family.update, hard=True, float32=True)[0]

    statistics = accumulate(cells, rows, moments, hard=True)
    mixture = family.guess(statistics, rng.spawn(1)[0])  # whatever the clustering has drawn
    if moments.dense:
        return family.update(statistics, mixture.covariance, cycles=10)
    for _ in range(3):  # turn the random loadings to their cells before they may move any row
        moments = family.moments(mixture.means, mixture.covariance)
        statistics = accumulate(cells, rows, moments, hard=True, float32=True)
        mixture = family.update(statistics, mixture.covariance)
    return mixture


def another(
    family: Family, rows: Rows, leader: Mixture, attempt: int, rng: np.random.Generator
) -> Mixture:
    """A start unlike those before it, of which `leader` has come out best.

    k-means gives much the same cells every time, and lets the widest column decide them. So later
    starts take turns: k-means and then random rows with every column at one scale, and twice the
    leader with a part of it shaken.
    """
    sample, m = sample_of(rows, len(leader.weights), rng), len(leader.weights)
    if attempt % 4 in (3, 0):
        return _shaken(family, sample, leader, rng)
    centre = np.average(sample.values, axis=0, weights=sample.weights)
    variances = np.average((sample.values - centre) ** 2, axis=0, weights=sample.weights)
    spreads = np.sqrt(np.where(variances > 0, variances, 1))
    scaled = replace(sample, values=(sample.values - centre) / spreads)
    book = METHODS["kmeans" if attempt % 8 == 1 else "random_from_data"](scaled, m, rng)
    cells = Density(
        np.zeros(m), centre + book.centres * spreads, spreads[None] ** 2, 1 / spreads[None], None
    )
    return from_cells(family, cells, rows, rng)


def _shaken(family: Family, rows: Rows, leader: Mixture, rng: np.random.Generator) -> Mixture:
    """Fitted to the leader's cells, with some rows moved at random and, at times, new loadings."""
    m, labels = len(leader.weights), best(leader.density, rows.values)[0]
    moved = rng.random(len(rows)) < rng.uniform(0, 0.6)
    labels[moved] = rng.integers(m, size=moved.sum())
    covariance = leader.covariance
    if isinstance(family, GaussianFamily):
        return family.update(_labelled(rows, labels, family.moments(leader.means)))
    if rng.random() < 0.7:
        covariance = family.guess(_labelled(rows, labels, Moments(leader.means)), rng).covariance
    statistics = _labelled(rows, labels, family.moments(leader.means, covariance))
    return family.update(statistics, covariance, cycles=10)


def _labelled(rows: Rows, labels: Array, moments: Moments) -> Statistics:
    """The statistics of rows whose components are given."""
    total, flat = None, np.ones((1, rows.values.shape[1]))
    for m in np.unique(labels):
        peaks = np.where(np.arange(len(moments.origins)) == m, 0, -np.inf)
        only = Density(peaks, moments.origins, flat, 0 * flat, None)
        part = accumulate(only, rows[labels == m], moments, hard=True, exact=False)
        total = part if total is None else total + part
    assert total is not None
    return total
