from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kowairo.diarization.clustering import cluster
from kowairo.diarization.representation import Blocks
from kowairo.diarization.resegmentation import best_path
from kowairo.diarization.statistics import ClusterStatistics


def blocks_of(labels, rng, clusters):
    vectors = 0.3 * clusters[labels] + rng.normal(size=(len(labels), clusters.shape[1]))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    times, opens = np.arange(len(labels)) / 5, np.arange(len(labels)) % 7 == 0
    spans = np.column_stack([times, times + 0.2])
    return Blocks(vectors.astype("f4"), np.ones(len(labels), "f4"), spans, opens)


@given(st.integers(0, 1000))
def test_viterbi_finds_the_best_of_all_paths(seed):
    rng = np.random.default_rng(seed)
    scores, pauses = rng.normal(size=(6, 3)), rng.choice([0, 1], 6)

    def total(path):
        costs = np.where(pauses, 0.4, 1)[1:] @ (np.diff(path) != 0)
        return scores[range(6), path].sum() - 0.8 * costs

    best = max(map(total, product(range(3), repeat=6)))
    assert total(best_path(scores, pauses, 0.8)) == pytest.approx(best)


@pytest.mark.parametrize("length", [40, 400, 4000])
def test_similarity_does_not_depend_on_the_amount_of_speech(rng, length):
    clusters = rng.normal(size=(2, 900))
    statistics = [
        ClusterStatistics.of(blocks_of(np.full(length, v), rng, clusters)) for v in (0, 0, 1)
    ]
    a, b, c = (p.grouped(np.zeros(len(p), int)).directions(0.08)[0] for p in statistics)
    assert a @ b == pytest.approx(1, abs=0.1)
    assert a @ c == pytest.approx(0, abs=0.15)


@pytest.mark.parametrize("count", [1, 2, 5, 12])
@pytest.mark.parametrize("stretches", [1, 4])
def test_speakers_and_their_borders_are_found(rng, count, stretches):
    truth = np.repeat(np.tile(np.arange(count), 4), rng.integers(20, 50, 4 * count))
    clusters = rng.normal(size=(count, 900))
    parts = [blocks_of(part, rng, clusters) for part in np.array_split(truth, stretches)]
    found = np.concatenate(cluster(parts))
    assert len(set(found)) == count
    assert np.mean([np.bincount(truth[found == v]).argmax() for v in found] != truth) < 0.02


@pytest.mark.parametrize("count", [1, 2, 3, 4, 6])
def test_a_given_number_of_speakers_holds(rng, count):
    blocks = blocks_of(np.repeat(np.arange(4), 70), rng, rng.normal(size=(4, 900)))
    assert len(set(cluster([blocks], count)[0])) == count
