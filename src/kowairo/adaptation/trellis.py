"""The inner loops of alignment: serial, compiled, and free of the GIL.

A codebook is only evaluated in the frames where a state of it is within the beam, and only its
best few Gaussians count, as in the recogniser.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from kowairo.adaptation.graph import ANY_SOUND, Graph
from kowairo.adaptation.model import AcousticModel
from kowairo.arrays import Array

_ANY_SOUND_PENALTY = 3.0  # a frame, below the best anchor: about what a right transcript costs
_compiled = njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract", "reassoc"})


class Tables(NamedTuple):
    """An `AcousticModel`, laid out so that a codebook's Gaussians are evaluated as vectors."""

    means: Array  # (B, D, K)
    halves: Array  # (B, D, K): half the precisions
    peaks: Array  # (B, streams, K)
    weights: Array  # (S, streams, K)
    codebooks: Array
    members: Array
    bounds: Array
    anchors: Array
    top: int

    @classmethod
    def of(cls, model: AcousticModel) -> "Tables":
        logs = np.log(model.precisions / (2 * math.pi)) / 2
        peaks = np.add.reduceat(logs, model.bounds[:-1], axis=1)
        means, halves, peaks = (
            np.ascontiguousarray(table.astype(np.float32)[model.members].mT)
            for table in (model.means, model.precisions / 2, peaks)
        )
        indices = (model.codebooks, model.members, model.bounds, model.anchors)
        codebooks, members, bounds, anchors = (np.array(part, np.int64) for part in indices)
        weights, top = np.require(model.weights, "f4", ("C", "W")), min(model.top, means.shape[2])
        return cls(means, halves, peaks, weights, codebooks, members, bounds, anchors, top)


class _Cache(NamedTuple):
    """Each codebook's best Gaussians, in the last frame that it was evaluated in."""

    frames: Array  # (B,)
    slots: Array  # (B, streams, top)
    shares: Array  # (B, streams, top): densities, relative to the best
    levels: Array  # (B,): the log-density of the best, summed over the streams
    scores: Array  # (K,)


@_compiled
def _cache(model: Tables) -> _Cache:
    books, streams, k = model.peaks.shape
    shape = books, streams, model.top
    return _Cache(np.full(books, -1), np.zeros(shape, np.int64), np.empty(shape), np.empty(books), np.empty(k, np.float32))


@_compiled
def _evaluate(model: Tables, frames: Array, t: int, book: int, cache: _Cache) -> None:
    scores, slots, shares, last = cache.scores, cache.slots, cache.shares, model.top - 1
    means, halves, peaks, level = model.means, model.halves, model.peaks, 0.0
    for s in range(peaks.shape[1]):
        for k in range(len(scores)):
            scores[k] = peaks[book, s, k]
        for j in range(model.bounds[s], model.bounds[s + 1]):
            x, column = frames[t, j], np.uintp(j)
            for k in range(len(scores)):
                scores[k] -= (x - means[book, column, k]) ** 2 * halves[book, column, k]

        least = np.inf if cache.frames[book] >= 0 else -np.inf  # the last winners set the bar
        for i in range(model.top):
            least, shares[book, s, i] = min(least, scores[slots[book, s, i]]), -np.inf
        for k in range(len(scores)):
            if scores[k] >= least and scores[k] > shares[book, s, last]:
                i = last
                while i and shares[book, s, i - 1] < scores[k]:
                    shares[book, s, i], slots[book, s, i] = shares[book, s, i - 1], slots[book, s, i - 1]
                    i -= 1
                shares[book, s, i], slots[book, s, i] = scores[k], k
        level += shares[book, s, 0]
        for i in range(last, -1, -1):
            shares[book, s, i] = math.exp(shares[book, s, i] - shares[book, s, 0])
    cache.frames[book], cache.levels[book] = t, level


@njit(inline="always")
def _emission(model: Tables, frames: Array, t: int, state: int, cache: _Cache) -> float:
    book, product = model.codebooks[state], 1.0
    if cache.frames[book] != t:
        _evaluate(model, frames, t, book, cache)
    for s in range(model.peaks.shape[1]):
        total = 1e-30
        for i in range(model.top):
            total += cache.shares[book, s, i] * model.weights[state, s, cache.slots[book, s, i]]
        product *= total
    return cache.levels[book] + math.log(product)


@_compiled
def _ceiling(model: Tables, frames: Array, t: int, cache: _Cache) -> float:
    best = -np.inf
    for state in model.anchors:
        best = max(best, _emission(model, frames, t, state, cache))
    return best


@_compiled
def ceilings(model: Tables, frames: Array) -> Array:
    """(T,): the log-likelihood of each frame under the anchor that fits it best."""
    cache, best = _cache(model), np.empty(len(frames))
    for t in range(len(frames)):
        best[t] = _ceiling(model, frames, t, cache)
    return best


@_compiled
def _frames_to_end(graph: Graph) -> Array:
    """The fewest more frames that a path needs from each node. Only loops lead backwards."""
    needs = np.full(len(graph.states), 1 << 30)
    for node in range(len(needs) - 1, -1, -1):
        for arc in range(graph.firsts[node], graph.firsts[node + 1]):
            needs[node] = min(needs[node], needs[graph.targets[arc]] + 1)
        if graph.exits[node] > 0:
            needs[node] = 0
    return needs


@_compiled
def _forward(model: Tables, graph: Graph, frames: Array, beam: float) -> tuple[float, Array, Array]:
    """The log-likelihood, where each frame's tokens start, and the tokens.

    A token is a node, its α normalised over the frame, the factor that took its inflow to α, and
    its log-likelihood.
    """
    cache, needs, n = _cache(model), _frames_to_end(graph), len(graph.states)
    starts, tokens = np.zeros(len(frames) + 1, np.int64), np.empty((32 * len(frames) + n, 4))
    inflow, active, emissions, logs = graph.entries.copy(), np.empty(n, np.int64), np.empty(n), np.empty(n)
    count, total = 0, 0.0
    for node in np.flatnonzero(inflow):
        active[count], count = node, count + 1
    for t in range(len(frames)):
        top, ceiling = -np.inf, np.nan
        for a in range(count):
            node, logs[a] = active[a], -np.inf
            if needs[node] < len(frames) - t:
                if graph.states[node] != ANY_SOUND:
                    emissions[a] = _emission(model, frames, t, graph.states[node], cache)
                else:
                    ceiling = _ceiling(model, frames, t, cache) if np.isnan(ceiling) else ceiling
                    emissions[a] = ceiling - _ANY_SOUND_PENALTY
                logs[a] = math.log(inflow[node]) + emissions[a]
                top = max(top, logs[a])
        if not np.isfinite(top):
            return -np.inf, starts, tokens
        if starts[t] + count > len(tokens):
            tokens = np.concatenate((tokens, tokens))

        end, mass = starts[t], 0.0
        for a in range(count):
            if logs[a] > top - beam:
                alpha = math.exp(logs[a] - top)
                tokens[end, 0], tokens[end, 1] = active[a], alpha
                tokens[end, 2], tokens[end, 3] = alpha / inflow[active[a]], emissions[a]
                end, mass = end + 1, mass + alpha
            inflow[active[a]] = 0
        starts[t + 1], total, count = end, total + top + math.log(mass), 0
        for i in range(starts[t], end):
            node, tokens[i, 1], tokens[i, 2] = int(tokens[i, 0]), tokens[i, 1] / mass, tokens[i, 2] / mass
            for arc in range(graph.firsts[node], graph.firsts[node + 1]):
                target = graph.targets[arc]
                if inflow[target] == 0:
                    active[count], count = target, count + 1
                inflow[target] += tokens[i, 1] * graph.probabilities[arc] + 1e-300
    return total, starts, tokens


@_compiled
def forward_backward(
    model: Tables, graph: Graph, frames: Array, beam: float
) -> tuple[float, Array]:
    """The log-likelihood, and rows of a frame, a node, its posterior and its log-likelihood.

    The log-likelihood is −∞ if the graph needs more frames than there are.
    """
    total, starts, tokens = _forward(model, graph, frames, beam)
    if not np.isfinite(total):
        return total, np.empty((0, 4))
    closing, end = 0.0, len(frames)
    for i in range(starts[end - 1], starts[end]):
        closing += tokens[i, 1] * graph.exits[int(tokens[i, 0])]
    ahead = np.zeros(len(graph.states))  # β of the next frame, times its factor
    for t in range(end - 1, -1, -1):
        for i in range(starts[t], starts[t + 1]):
            node = int(tokens[i, 0])
            beta = graph.exits[node] / closing if t == end - 1 else 0.0
            for arc in range(graph.firsts[node], graph.firsts[node + 1]):
                beta += graph.probabilities[arc] * ahead[graph.targets[arc]]
            tokens[i, 1], tokens[i, 2] = tokens[i, 1] * beta, tokens[i, 2] * beta
        for i in range(starts[t + 1], starts[min(t + 2, end)]):
            ahead[int(tokens[i, 0])] = 0
        for i in range(starts[t], starts[t + 1]):
            ahead[int(tokens[i, 0])] = tokens[i, 2]

    found, count = np.empty(((tokens[: starts[end], 1] > 1e-4).sum(), 4)), 0
    for t in range(end):
        for i in range(starts[t], starts[t + 1]):
            if tokens[i, 1] > 1e-4:
                found[count, 0], found[count, 1] = t, tokens[i, 0]
                found[count, 2], found[count, 3], count = tokens[i, 1], tokens[i, 3], count + 1
    return total + math.log(closing), found


@_compiled
def add_statistics(
    model: Tables,
    frames: Array,
    times: Array,
    states: Array,
    posteriors: Array,
    counts: Array,
    sums: Array,
    choices: Array,
) -> None:
    """Share each state's posterior among its Gaussians, into the arrays of a `Statistics`."""
    cache = _cache(model)
    for n in range(len(times)):
        t, state = times[n], states[n]
        book = model.codebooks[state]
        if cache.frames[book] != t:
            _evaluate(model, frames, t, book, cache)
        for s in range(model.peaks.shape[1]):
            total = 1e-300
            for i in range(model.top):
                total += cache.shares[book, s, i] * model.weights[state, s, cache.slots[book, s, i]]
            for i in range(model.top):
                k = cache.slots[book, s, i]
                mass = posteriors[n] * cache.shares[book, s, i] * model.weights[state, s, k] / total
                gaussian = model.members[book, k]
                counts[s, gaussian] += mass
                choices[state, s, k] += mass
                for j in range(model.bounds[s], model.bounds[s + 1]):
                    sums[gaussian, j] += mass * frames[t, j]
