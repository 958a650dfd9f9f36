"""Moving Gaussians one by one: MAP of means and of mixture weights, and vector field smoothing."""

import numpy as np

from kowairo.adaptation.alignment import Accumulator
from kowairo.adaptation.model import AcousticModel
from kowairo.runtime.arrays import Array

_NEIGHBOURS = 8
_MOST_TRAINED = 1024
_BLOCK = 4096
_POOLED_PRIOR = 2.0  # frames of each Gaussian


def residuals(model: AcousticModel, means: Array, statistics: Accumulator) -> tuple[Array, Array]:
    """(G, D) twice: each Gaussian's frames, and the sum of their deviations from these means."""
    widths = np.diff(model.bounds)
    counts = (statistics.counts * model.movable).T.repeat(widths, axis=1)
    return counts, np.where(counts > 0, statistics.sums - counts * means, 0)


def map_means(model: AcousticModel, means: Array, statistics: Accumulator, prior: float) -> Array:
    """(τμ + f) / (τ + n), with τ the `prior`."""
    counts, deviations = residuals(model, means, statistics)
    return means + deviations / (counts + prior)


def map_weights(weights: Array, choices: Array, prior: float) -> Array:
    """The same for mixture weights. Each mixture keeps its sum, which rounding leaves under 1."""
    frames = choices.sum(axis=-1, keepdims=True)
    shares = choices * weights.sum(axis=-1, keepdims=True)
    return weights + (shares - frames * weights) / (frames + prior)


def pooled_weights(model: AcousticModel, choices: Array) -> Array:
    """Each Gaussian's weight times one factor in all the states that share its codebook.

    The factor is the ratio of the frames that it took to those that its weights predict. So states
    that were never heard also learn which Gaussians this speaker uses.
    """
    weights = model.weights.copy()
    if len(model.members) == len(weights):  # each state has a codebook of its own
        return weights
    for book in range(len(model.members)):
        states = np.flatnonzero(model.codebooks == book)
        old, taken = weights[states], choices[states]
        sums, frames = old.sum(axis=2, keepdims=True), taken.sum(axis=2, keepdims=True)
        predicted = (old * (frames / sums)).sum(axis=0)
        new = old * ((taken.sum(axis=0) + _POOLED_PRIOR) / (predicted + _POOLED_PRIOR))
        weights[states] = new * (sums / new.sum(axis=2, keepdims=True))
    return weights


class VectorField:
    """Each Gaussian's nearest neighbours among those that some statistics have trained."""

    def __init__(self, model: AcousticModel, statistics: Accumulator) -> None:
        self._model, self._neighbours = model, list[tuple[Array, Array]]()
        for columns, counts in zip(model.streams, statistics.counts * model.movable, strict=True):
            trained = np.argsort(-counts)[: np.clip((counts > 0.5).sum(), 1, _MOST_TRAINED)]
            points = model.means[:, columns] / np.sqrt(
                np.median(model.variances[:, columns], axis=0)
            )
            parts = [
                _nearest(points[i : i + _BLOCK], points[trained])
                for i in range(0, len(points), _BLOCK)
            ]
            nearest, distances = map(np.concatenate, zip(*parts, strict=True))
            reach = np.median(distances) + 1e-9
            self._neighbours.append((trained[nearest], np.exp(-distances / reach)))

    def smoothed(self, means: Array, statistics: Accumulator, prior: float) -> Array:
        """Means moved by their neighbours' shifts, weighted by frames and exp(−distance²/s).

        Standing still counts for `prior` frames.
        """
        model, smoothed = self._model, means.copy()
        counts, deviations = residuals(model, means, statistics)
        for columns, movable, (neighbours, weights) in zip(
            model.streams, model.movable, self._neighbours, strict=True
        ):
            pulls = (weights[:, None] @ deviations[:, columns][neighbours])[:, 0]
            frames = np.vecdot(weights, counts[:, columns.start][neighbours])
            smoothed[:, columns] += pulls * (movable / (frames + prior))[:, None]
        return smoothed


def _nearest(points: Array, others: Array) -> tuple[Array, Array]:
    distances = (others**2).sum(axis=1) - 2 * points @ others.T
    count = min(_NEIGHBOURS, len(others))
    nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
    return nearest, np.take_along_axis(distances, nearest, 1) + (points**2).sum(
        axis=1, keepdims=True
    )
