"""The inner loops of alignment: serial, compiled, and free of the GIL.

A codebook is only evaluated in the frames where a state of it is within the beam, and only its
best few Gaussians count, as in the recogniser.

The compiled loops allocate nothing, so Numba need not count references. That, and giving the inner
ones no wrapper for Python, is most of what keeps the first run's compiling short.
"""

import math
from typing import NamedTuple

import numpy as np

from kowairo.adaptation.graph import ANY_SOUND, Graph
from kowairo.adaptation.model import AcousticModel
from kowairo.runtime.arrays import Array
from kowairo.runtime.compiling import compiled

_ANY_SOUND_PENALTY = 3.0  # a frame, below the best anchor: about what a right transcript costs
_LEAST_LOG_POSTERIOR = math.log(1e-4)
_OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
_outer = compiled(nogil=True, **_OPTIONS)
_inner = compiled(no_cpython_wrapper=True, **_OPTIONS)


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
    def of(cls, model: AcousticModel) -> Tables:
        logs = np.log(model.precisions / (2 * math.pi)) / 2
        peaks = np.add.reduceat(logs, model.bounds[:-1], axis=1)
        means, halves, peaks = (
            np.ascontiguousarray(table.astype(np.float32)[model.members].mT)
            for table in (model.means, model.precisions / 2, peaks)
        )
        indices = (model.codebooks, model.members, model.bounds, model.anchors)
        codebooks, members, bounds, anchors = (np.array(part, np.int64) for part in indices)
        weights = np.require(model.weights, "f4", ("C", "W"))
        return cls(means, halves, peaks, weights, codebooks, members, bounds, anchors, model.top)


class _Cache(NamedTuple):
    """Each codebook's best Gaussians, in the last frame that it was evaluated in."""

    frames: Array  # (B,)
    slots: Array  # (B, streams, top)
    shares: Array  # (B, streams, top): densities, relative to the best
    levels: Array  # (B,): the log-density of the best, summed over the streams
    scores: Array  # (K,)
    mixed: Array  # (streams,): the last state's densities, relative to its best Gaussians

    @classmethod
    def of(cls, model: Tables) -> _Cache:
        books, streams, k = model.peaks.shape
        slots = np.zeros((books, streams, min(model.top, k)), np.int64)
        room = np.empty(slots.shape), np.empty(books), np.empty(k, np.float32), np.empty(streams)
        return cls(np.full(books, -1), slots, *room)


def ceilings(model: Tables, frames: Array) -> Array:
    """(T,): the log-likelihood of each frame under the anchor that fits it best."""
    best = np.full(len(frames), -np.inf)
    _ceilings(model, _Cache.of(model), frames, best, (0, len(frames)))
    return best


def forward_backward(
    model: Tables, graph: Graph, frames: Array, beam: float
) -> tuple[float, Array]:
    """The log-likelihood, and rows of a frame, a node, its posterior and its log-likelihood.

    There are no rows if the graph needs more frames than there are.
    """
    n, starts = len(graph.states), np.zeros(len(frames) + 1, np.int64)
    nodes, room = np.empty((2, n), np.int64), 256 * len(frames) + n
    best = np.full(len(frames), -np.inf)
    while True:  # memory that is never touched costs nothing, so the first try nearly always fits
        tokens, flows = np.empty((room, 3)), graph.entries.copy()
        if _forward(
            model, _Cache.of(model), graph, frames, beam, nodes, flows, best, starts, tokens
        ):
            break
        room *= 4
    tokens = tokens[: starts[-1]]
    _backward(graph, starts, tokens, np.full((2, n), -np.inf))
    total = float(np.logaddexp.reduce(tokens[starts[-2] :, 1], initial=-np.inf))
    kept = np.flatnonzero(tokens[:, 1] > total + _LEAST_LOG_POSTERIOR)
    times, (places, joints, scores) = starts.searchsorted(kept, "right") - 1, tokens[kept].T
    return total, np.column_stack([times, places, np.exp(joints - total), scores])


def add_statistics(
    model: Tables, frames: Array, listed: tuple[Array, Array, Array], *statistics: Array
) -> None:
    """Share out the posteriors that are `listed` with their times and states, among Gaussians.

    The `statistics` are the arrays of an `Accumulator`.
    """
    _accumulate(model, _Cache.of(model), frames, *listed, *statistics)


@_inner
def _evaluate(model: Tables, cache: _Cache, frames: Array, t: int, book: int) -> None:
    scores, slots, shares, top = cache.scores, cache.slots, cache.shares, cache.slots.shape[2]
    means, halves, peaks, level = model.means, model.halves, model.peaks, 0.0
    for s in range(peaks.shape[1]):
        for k in range(len(scores)):
            scores[k] = peaks[book, s, k]
        for j in range(model.bounds[s], model.bounds[s + 1]):
            x, column = frames[t, j], np.uintp(j)
            for k in range(len(scores)):
                gap = x - means[book, column, k]
                scores[k] -= gap * gap * halves[book, column, k]

        least = np.inf if cache.frames[book] >= 0 else -np.inf  # the last winners set the bar
        for i in range(top):
            score, shares[book, s, i] = scores[slots[book, s, i]], -np.inf
            least = score if score < least else least
        for k in range(len(scores)):
            if scores[k] >= least and scores[k] > shares[book, s, top - 1]:
                i = top - 1
                while i and shares[book, s, i - 1] < scores[k]:
                    shares[book, s, i] = shares[book, s, i - 1]
                    slots[book, s, i] = slots[book, s, i - 1]
                    i -= 1
                shares[book, s, i], slots[book, s, i] = scores[k], k
        best = shares[book, s, 0]
        level += best
        for i in range(top):
            shares[book, s, i] = math.exp(shares[book, s, i] - best)
    cache.frames[book], cache.levels[book] = t, level


@_inner
def _emission(model: Tables, cache: _Cache, frames: Array, t: int, state: int) -> float:
    """The log-likelihood of a frame. Each stream's part of it is left in `cache.mixed`."""
    book, product = model.codebooks[state], 1.0
    if cache.frames[book] != t:
        _evaluate(model, cache, frames, t, book)
    for s in range(len(cache.mixed)):
        total = 1e-30
        for i in range(cache.slots.shape[2]):
            total += cache.shares[book, s, i] * model.weights[state, s, cache.slots[book, s, i]]
        cache.mixed[s] = total
        product *= total
    return cache.levels[book] + math.log(product)


@_inner
def _log_add(a: float, b: float) -> float:
    high, low = (a, b) if a > b else (b, a)
    return high + math.log1p(math.exp(low - high)) if low > high - 30 else high


@_outer
def _ceilings(
    model: Tables, cache: _Cache, frames: Array, best: Array, span: tuple[int, int]
) -> None:
    """Raise `best`, in a span of frames, to the log-likelihood of each anchor."""
    for t in range(span[0], span[1]):
        for i in range(len(model.anchors)):
            score = _emission(model, cache, frames, t, model.anchors[i])
            best[t] = score if score > best[t] else best[t]


@_outer
def _forward(
    model: Tables,
    cache: _Cache,
    graph: Graph,
    frames: Array,
    beam: float,
    nodes: Array,
    inflow: Array,
    best: Array,
    starts: Array,
    tokens: Array,
) -> bool:
    """Fill in where each frame's tokens start, and the tokens: a node, log α and the emission.

    `inflow` comes as the graph's entries. `nodes`, and `best` for `_ceilings`, are room to work in.
    Returns False if the tokens overflow.
    """
    active, needs, count = nodes[0], nodes[1], 0
    for node in range(len(inflow) - 1, -1, -1):  # only loops lead backwards
        needs[node] = 0 if graph.exits[node] > -np.inf else 1 << 30  # the fewest frames to the end
        for arc in range(graph.firsts[node], graph.firsts[node + 1]):
            if graph.targets[arc] > node and needs[graph.targets[arc]] < needs[node]:
                needs[node] = needs[graph.targets[arc]] + 1
        if inflow[node] > -np.inf:
            active[count], count = node, count + 1
    for t in range(len(frames)):
        first, top = starts[t], -np.inf
        if first + count > len(tokens):
            return False
        for i in range(count):
            node, emission = active[i], -np.inf
            if needs[node] < len(frames) - t and graph.states[node] != ANY_SOUND:
                emission = _emission(model, cache, frames, t, graph.states[node])
            elif needs[node] < len(frames) - t:
                if best[t] == -np.inf:
                    _ceilings(model, cache, frames, best, (t, t + 1))
                emission = best[t] - _ANY_SOUND_PENALTY
            alpha, inflow[node] = inflow[node] + emission, -np.inf
            tokens[first + i, 1], tokens[first + i, 2] = alpha, emission
            top = alpha if alpha > top else top

        end = first
        for i in range(count):
            if tokens[first + i, 1] > top - beam:
                tokens[end, 0] = active[i]
                tokens[end, 1], tokens[end, 2] = tokens[first + i, 1], tokens[first + i, 2]
                end += 1
        starts[t + 1], count = end, 0
        for i in range(first, end):
            source = np.int64(tokens[i, 0])
            for arc in range(graph.firsts[source], graph.firsts[source + 1]):
                target, flow = graph.targets[arc], tokens[i, 1] + graph.log_probabilities[arc]
                if inflow[target] == -np.inf:
                    active[count], count = target, count + 1
                inflow[target] = _log_add(inflow[target], flow)
    return True


@_outer
def _backward(graph: Graph, starts: Array, tokens: Array, ahead: Array) -> None:
    """Add log β to each token's log α. `ahead` holds log β with the emission, of two frames."""
    last = len(starts) - 2
    for t in range(last, -1, -1):
        now, later = t & 1, 1 - (t & 1)
        for i in range(starts[t], starts[t + 1]):
            node = np.int64(tokens[i, 0])
            beta = graph.exits[node] if t == last else -np.inf
            for arc in range(graph.firsts[node], graph.firsts[node + 1]):
                flow = graph.log_probabilities[arc] + ahead[later, graph.targets[arc]]
                beta = _log_add(beta, flow)
            ahead[now, node] = beta + tokens[i, 2]
            tokens[i, 1] += beta
        for i in range(starts[t + 1], starts[t + 2] if t < last else 0):
            ahead[later, np.int64(tokens[i, 0])] = -np.inf


@_outer
def _accumulate(
    model: Tables,
    cache: _Cache,
    frames: Array,
    times: Array,
    states: Array,
    posteriors: Array,
    counts: Array,
    sums: Array,
    choices: Array,
) -> None:
    for n in range(len(times)):
        t, state = times[n], states[n]
        book = model.codebooks[state]
        _emission(model, cache, frames, t, state)
        for s in range(len(cache.mixed)):
            for i in range(cache.slots.shape[2]):
                k, share = cache.slots[book, s, i], cache.shares[book, s, i] / cache.mixed[s]
                mass = posteriors[n] * share * model.weights[state, s, k]
                gaussian = model.members[book, k]
                counts[s, gaussian] += mass
                choices[state, s, k] += mass
                for j in range(model.bounds[s], model.bounds[s + 1]):
                    sums[gaussian, j] += mass * frames[t, j]
