"""First models for EM, which only ever climbs the hill that it starts on."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kowairo.mixture import em, estep, student
from kowairo.mixture.clustering import METHODS, sample_of
from kowairo.mixture.covariance import MAX_DENSE_COLUMNS, Full, picked, pooled
from kowairo.mixture.density import Density
from kowairo.mixture.estep import accumulate, not_finite
from kowairo.mixture.families import Family, GaussianFamily, with_tails
from kowairo.mixture.model import Mixture
from kowairo.mixture.rows import Rows
from kowairo.mixture.statistics import Moments, Statistics
from kowairo.runtime.arrays import Array

_MOST_CHANGES = 3  # components to try splitting, or pairs to try merging
_CLOUD = 64  # draws that show a component's length, without a d×d matrix
_REFERENCES = 256, 1024  # the fewest and most rows among which to look for neighbours
_ISOLATION = 2  # how much further a stray row's neighbours are than their own


def tidied(family: Family, rows: Rows, m: int, rng: np.random.Generator) -> Rows:
    """Rows that k-means can take, and that every start is made from.

    Where there are holes, they are a sample with the columns' means filled in. For Student's t
    they are a sample without its stray rows, which k-means would give components of their own.
    """
    if not rows.has_holes and family.dof is None:
        return rows
    sample = sample_of(rows, m, rng)
    values = sample.values.astype(np.float64)
    if np.isinf(values).any():
        raise not_finite(values)
    if rows.has_holes:
        counts, sums = rows.observed
        if not np.isfinite(sums).all():
            raise not_finite(sums)
        values = np.where(np.isnan(values), sums / counts, values)
    sample = replace(sample, values=values)
    return sample if family.dof is None else sample[np.flatnonzero(~_strays(values, m, rng))]


def _strays(values: Array, m: int, rng: np.random.Generator) -> Array:
    """(n,): the rows that belong to no group of a quarter of a component's share.

    As with the local outlier factor, a row is judged beside its neighbours, so a cluster is kept
    however wide it is.
    """
    chosen = rng.permutation(len(values))[: np.clip(16 * m, *_REFERENCES)]
    if len(values) < 8 * m:
        return np.zeros(len(values), bool)
    k = max(len(chosen) // (4 * m), 2)
    low, middle, high = np.percentile(values[chosen], [10, 50, 90], axis=0)
    points = (values - middle) / np.where(high > low, high - low, np.ptp(values, axis=0) + 1e-300)
    norms = np.vecdot(points, points)
    gaps = norms[chosen] - 2 * points @ points[chosen].T
    neighbours = np.argpartition(gaps, k, axis=1)[:, : k + 1]
    reaches = np.take_along_axis(gaps, neighbours[:, k:], axis=1)[:, 0] + norms
    usual = np.sort(reaches[chosen][neighbours], axis=1)[:, k // 4]
    return reaches > _ISOLATION**2 * np.maximum(usual, np.median(reaches))


def settled(family: Family, mixture: Mixture, rows: Rows) -> Mixture:
    """After some steps on `tidied` rows, so that the clusters form before the strays return."""
    return em.fit(family, with_tails(family, mixture), rows, max_iter=20, tol=1e-2).mixture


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


def from_statistics(family: Family, statistics: Statistics) -> Mixture:
    """Roughly fitted to another model's statistics. For factors, they must be dense."""
    if statistics.tails is not None:
        statistics = student.as_gaussian(statistics)
    if isinstance(family, GaussianFamily):
        return family.update(statistics, cycles=1)
    return family.update(statistics, family.principal(statistics).covariance, cycles=1)


def splits(mixture: Mixture, rng: np.random.Generator) -> Iterator[Mixture]:
    """With one more component, by cutting one in two across its length. The heaviest goes first."""
    m, d = mixture.means.shape
    overall = np.sqrt(pooled(mixture.weights, np.resize(mixture.covariance.variances, (m, d))))
    for parent in np.argsort(-mixture.weights)[:_MOST_CHANGES]:
        cloud = _only(mixture, np.array([parent])).sample(_CLOUD, rng)[0] - mixture.means[parent]
        _, lengths, axes = np.linalg.svd(cloud / overall, full_matrices=False)
        step = 0.8 * lengths[0] / _CLOUD**0.5 * axes[0] * overall[0]
        wider = _only(mixture, np.append(np.arange(m), parent))
        wider.weights[[parent, m]] /= 2
        wider.means[[parent, m]] += [-step, step]
        yield wider


def merges(mixture: Mixture) -> Iterator[Mixture]:
    """With one component less, by joining two. The pair that loses least likelihood goes first.

    Where columns are too many for d×d matrices, a light component is dropped instead.
    """
    weights, means, (m, d) = mixture.weights, mixture.means, mixture.means.shape
    if d > MAX_DENSE_COLUMNS:
        for light in np.argsort(weights)[:_MOST_CHANGES]:
            yield _only(mixture, np.delete(np.arange(m), light))
        return
    matrices, (a, b) = np.resize(mixture.covariance.matrices, (m, d, d)), np.triu_indices(m, 1)
    totals, gaps = weights[a] + weights[b], means[b] - means[a]
    shares = (weights[b] / totals)[:, None, None]
    between = shares * gaps[:, None] * gaps[..., None]
    joined = (1 - shares) * (matrices[a] + between) + shares * matrices[b]

    def costs(weights: Array, matrices: Array) -> Array:
        return weights * (np.linalg.slogdet(matrices)[1] / 2 - np.log(weights))

    apart = costs(weights, matrices)
    for k in np.argsort(costs(totals, joined) - apart[a] - apart[b])[:_MOST_CHANGES]:
        rest = np.delete(np.arange(m), [a[k], b[k]])
        yield Mixture(
            np.append(weights[rest], totals[k]),
            np.vstack([means[rest], means[a[k]] + shares[k, 0] * gaps[k]]),
            Full(np.concatenate([matrices[rest], joined[k : k + 1]])),
        )


def _only(mixture: Mixture, chosen: Array) -> Mixture:
    """These components, with the weights that they had."""
    dof = None if mixture.dof is None else mixture.dof[chosen]
    return Mixture(
        mixture.weights[chosen], mixture.means[chosen], picked(mixture.covariance, chosen), dof
    )


def another(
    family: Family, rows: Rows, leader: Mixture, attempt: int, rng: np.random.Generator
) -> Mixture:
    """A start unlike those before it, of which `leader` has come out best.

    k-means gives much the same cells every time, and lets the widest column decide them. So later
    starts take turns: k-means and then random rows with every column at one scale, and twice the
    leader with a part of it shaken.
    """
    m = len(leader.weights)
    if attempt % 4 in (3, 0):
        return _shaken(family, sample_of(rows, m, rng), leader, rng)
    return rescaled(family, rows, m, "kmeans" if attempt % 8 == 1 else "random_from_data", rng)


def rescaled(family: Family, rows: Rows, m: int, method: str, rng: np.random.Generator) -> Mixture:
    """As `by_method`, with every column at one scale."""
    sample = sample_of(rows, m, rng)
    centre = np.average(sample.values, axis=0, weights=sample.weights)
    variances = np.average((sample.values - centre) ** 2, axis=0, weights=sample.weights)
    spreads = np.sqrt(np.where(variances > 0, variances, 1))
    scaled = replace(sample, values=(sample.values - centre) / spreads)
    book = METHODS[method](scaled, m, rng)
    cells = Density(
        np.zeros(m), centre + book.centres * spreads, spreads[None] ** 2, 1 / spreads[None], None
    )
    return from_cells(family, cells, rows, rng)


def _shaken(family: Family, rows: Rows, leader: Mixture, rng: np.random.Generator) -> Mixture:
    """Fitted to the leader's cells, with some rows moved at random and, at times, new loadings."""
    m, labels = len(leader.weights), estep.labels(leader.density, rows)
    moved = rng.random(len(rows)) < rng.uniform(0, 0.6)
    labels[moved] = rng.integers(m, size=moved.sum())
    covariance = leader.covariance
    if isinstance(family, GaussianFamily):
        return family.update(labelled(rows, labels, family.moments(leader.means)))
    if rng.random() < 0.7:
        covariance = family.guess(labelled(rows, labels, Moments(leader.means)), rng).covariance
    statistics = labelled(rows, labels, family.moments(leader.means, covariance))
    return family.update(statistics, covariance, cycles=10)


def labelled(rows: Rows, labels: Array, moments: Moments) -> Statistics:
    """The statistics of rows whose components are given."""
    total, flat = None, np.ones((1, rows.values.shape[1]))
    for m in np.unique(labels):
        peaks = np.where(np.arange(len(moments.origins)) == m, 0, -np.inf)
        only = Density(peaks, moments.origins, flat, 0 * flat, None)
        part = accumulate(only, rows[labels == m], moments, hard=True, exact=False)
        total = part if total is None else total + part
    assert total is not None
    return total
