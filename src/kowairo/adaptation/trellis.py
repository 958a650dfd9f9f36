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
from kowairo.runtime.arrays import Array
from kowairo.runtime.compiling import compiled

_ANY_SOUND_PENALTY = 3.0  # a frame, below the best anchor: about what a right transcript costs
_LEAST_LOG_POSTERIOR = math.log(1e-4)
_compiled = compiled(nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})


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
    return _Cache(
        np.full(books, -1),
        np.zeros(shape, np.int64),
        np.empty(shape),
        np.empty(books),
        np.empty(k, np.float32),
    )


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
                    shares[book, s, i], slots[book, s, i] = (
                        shares[book, s, i - 1],
                        slots[book, s, i - 1],
                    )
                    i -= 1
                shares[book, s, i], slots[book, s, i] = scores[k], k
        level += shares[book, s, 0]
        for i in range(last, -1, -1):
            shares[book, s, i] = math.exp(shares[book, s, i] - shares[book, s, 0])
    cache.frames[book], cache.levels[book] = t, level


@njit(inline="always")
def _mixed(model: Tables, state: int, stream: int, cache: _Cache) -> float:
    """A state's density in one stream, relative to its codebook's best Gaussian."""
    book, total = model.codebooks[state], 1e-30
    for i in range(model.top):
        weight = model.weights[state, stream, cache.slots[book, stream, i]]
        total += cache.shares[book, stream, i] * weight
    return total


@njit(inline="always")
def _emission(model: Tables, frames: Array, t: int, state: int, cache: _Cache) -> float:
    book, product = model.codebooks[state], 1.0
    if cache.frames[book] != t:
        _evaluate(model, frames, t, book, cache)
    for s in range(model.peaks.shape[1]):
        product *= _mixed(model, state, s, cache)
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
        if graph.exits[node] > -np.inf:
            needs[node] = 0
    return needs


@_compiled
def _log_add(a: float, b: float) -> float:
    high, low = max(a, b), min(a, b)
    return high + math.log1p(math.exp(low - high)) if low > high - 30 else high


@_compiled
def _forward(model: Tables, graph: Graph, frames: Array, beam: float) -> tuple[Array, Array]:
    """Where each frame's tokens start, and the tokens: a node, its log α and its log-likelihood."""
    cache, needs, n = _cache(model), _frames_to_end(graph), len(graph.states)
    starts, tokens = np.zeros(len(frames) + 1, np.int64), np.empty((32 * len(frames) + n, 3))
    inflow, active, emissions = graph.entries.copy(), np.empty(n, np.int64), np.empty(n)
    count = 0
    for entry in np.flatnonzero(inflow > -np.inf):
        active[count], count = entry, count + 1
    for t in range(len(frames)):
        top, ceiling = -np.inf, np.nan
        for node in active[:count]:
            if needs[node] >= len(frames) - t:
                emissions[node] = -np.inf
            elif graph.states[node] != ANY_SOUND:
                emissions[node] = _emission(model, frames, t, graph.states[node], cache)
            else:
                ceiling = _ceiling(model, frames, t, cache) if np.isnan(ceiling) else ceiling
                emissions[node] = ceiling - _ANY_SOUND_PENALTY
            top = max(top, inflow[node] + emissions[node])
        if starts[t] + count > len(tokens):
            tokens = np.concatenate((tokens, tokens))

        end = starts[t]
        for node in active[:count]:
            alpha = inflow[node] + emissions[node]
            if alpha > top - beam:
                tokens[end, 0], tokens[end, 1], tokens[end, 2] = node, alpha, emissions[node]
                end += 1
            inflow[node] = -np.inf
        starts[t + 1], count = end, 0
        for i in range(starts[t], end):
            source = int(tokens[i, 0])
            for arc in range(graph.firsts[source], graph.firsts[source + 1]):
                target = graph.targets[arc]
                if inflow[target] == -np.inf:
                    active[count], count = target, count + 1
                inflow[target] = _log_add(
                    inflow[target], tokens[i, 1] + graph.log_probabilities[arc]
                )
    return starts, tokens[: starts[-1]]


@_compiled
def forward_backward(
    model: Tables, graph: Graph, frames: Array, beam: float
) -> tuple[float, Array]:
    """The log-likelihood, and rows of a frame, a node, its posterior and its log-likelihood.

    There are no rows if the graph needs more frames than there are.
    """
    starts, tokens = _forward(model, graph, frames, beam)
    total, last = -np.inf, len(frames) - 1
    for i in range(starts[last], len(tokens)):
        total = _log_add(total, tokens[i, 1] + graph.exits[int(tokens[i, 0])])
    ahead = np.full((2, len(graph.states)), -np.inf)  # log β with the emission, of two frames
    found, count = np.empty((4 * len(frames) + len(graph.states), 4)), 0
    for t in range(last if total > -np.inf else -1, -1, -1):
        if count + starts[t + 1] - starts[t] > len(found):
            found = np.concatenate((found, found))
        for i in range(starts[t], starts[t + 1]):
            node = int(tokens[i, 0])
            beta = graph.exits[node] if t == last else -np.inf
            for arc in range(graph.firsts[node], graph.firsts[node + 1]):
                beta = _log_add(
                    beta, graph.log_probabilities[arc] + ahead[1 - t % 2, graph.targets[arc]]
                )
            ahead[t % 2, node] = beta + tokens[i, 2]
            share = tokens[i, 1] + beta - total
            if share > _LEAST_LOG_POSTERIOR:
                found[count, 0], found[count, 1], found[count, 2] = t, node, math.exp(share)
                found[count, 3], count = tokens[i, 2], count + 1
        for i in range(starts[t + 1], starts[min(t + 2, last + 1)]):
            ahead[1 - t % 2, int(tokens[i, 0])] = -np.inf
    return total, found[:count][::-1]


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
    """Share each state's posterior among its Gaussians, into the arrays of a `Accumulator`."""
    cache = _cache(model)
    for n in range(len(times)):
        t, state = times[n], states[n]
        book = model.codebooks[state]
        if cache.frames[book] != t:
            _evaluate(model, frames, t, book, cache)
        for s in range(model.peaks.shape[1]):
            total = _mixed(model, state, s, cache)
            for i in range(model.top):
                k = cache.slots[book, s, i]
                mass = posteriors[n] * cache.shares[book, s, i] * model.weights[state, s, k] / total
                gaussian = model.members[book, k]
                counts[s, gaussian] += mass
                choices[state, s, k] += mass
                for j in range(model.bounds[s], model.bounds[s + 1]):
                    sums[gaussian, j] += mass * frames[t, j]
