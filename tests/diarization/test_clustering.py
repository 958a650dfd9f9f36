from contextlib import closing
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kowairo.diarization import offline
from kowairo.diarization.channels import sliding_max
from kowairo.diarization.clustering import Linkage
from kowairo.diarization.models import Models
from kowairo.diarization.offline import Count, Diarizer
from kowairo.diarization.representation import Blocks, Speech
from kowairo.diarization.resegmentation import best_path
from kowairo.diarization.settings import Settings
from kowairo.diarization.statistics import Clusters
from kowairo.diarization.turns import Span, bridged


def blocks_of(labels, rng, voices, start=0):
    vectors = 0.3 * voices[labels] + rng.normal(size=(n := len(labels), voices.shape[1]))
    vectors /= 5 * np.linalg.norm(vectors, axis=1, keepdims=True)
    times, zeros = (start + np.arange(n)) / 5, np.zeros(n, int)
    return Blocks(
        spans=np.column_stack([times, times + 0.2]),
        channels=zeros,
        overlapped=zeros > 0,
        pauses=zeros,
        opens=np.arange(n) % 7 == 0,
        weights=np.full(n, 0.2, "f4"),
        vectors=vectors.astype("f4"),
        local=np.zeros((n, 0, 3), "f4"),
        clips=zeros - 1,
    )


def found(truth, rng, pieces=1, count=None):
    """Each block's speaker."""
    voices = rng.normal(size=(truth.max() + 1, 900))
    with closing(Diarizer(Models(), count)) as diarizer:
        for part in np.array_split(np.arange(len(truth)), pieces):
            diarizer.add(Speech(blocks_of(truth[part], rng, voices, part[0]), []))
        turns = diarizer.finish().turns
    return np.array([t.speaker for t in turns for _ in range(round(5 * (t.end - t.start)))])


@given(st.integers(0, 1000))
def test_viterbi_finds_the_best_of_all_paths(seed):
    rng = np.random.default_rng(seed)
    scores, costs = rng.normal(size=(6, 3)), rng.uniform(size=6)

    def total(path):
        return scores[range(6), path].sum() - costs[1:] @ (np.diff(path) != 0)

    best = max(map(total, product(range(3), repeat=6)))
    assert total(best_path(scores, costs)) == pytest.approx(best)


@given(st.lists(st.floats(-9, 9), min_size=1), st.integers(0, 9))
def test_the_sliding_maximum(values, reach):
    naive = [max(values[max(i - reach, 0) : i + reach + 1]) for i in range(len(values))]
    assert sliding_max(np.array(values), reach).tolist() == naive


@pytest.mark.parametrize("length", [42, 420, 4200])
def test_likeness_does_not_depend_on_the_amount_of_speech(rng, length):
    blocks = blocks_of(np.repeat([0, 0, 1], length), rng, rng.normal(size=(2, 900)))
    clusters = Clusters.of(blocks, np.repeat([0, 1, 2], length), 3, Settings())
    (likeness,) = Linkage(clusters, 0.08, Settings()).cues(np.array([0]))["likeness"]
    assert likeness[1:] == pytest.approx([1, 0], abs=0.15)


def test_joining_in_the_linkage_equals_pooling_the_blocks(rng):
    blocks = blocks_of(np.repeat([0, 1, 0, 2], 21), rng, rng.normal(size=(3, 900)))
    fields = {"local": rng.random((84, 2, 3), "f4"), "clips": np.arange(84) // 7}
    blocks = Blocks(**vars(blocks) | fields | {"embeddings": rng.normal(size=(12, 50)) / 7})
    apart, pooled = (
        Linkage(Clusters.of(blocks, np.repeat(own, 21), max(own) + 1, Settings()), 0.08, Settings())
        for own in ([0, 1, 2, 3], [0, 1, 0, 2])
    )
    apart.join(0, 2)
    np.testing.assert_allclose(apart.odds[0, [1, 3]], pooled.odds[0, 1:], atol=1e-3)


@pytest.mark.parametrize(("length", "share"), [(3, 1), (210, 0.15)])
def test_the_segmenters_agreement_counts_until_the_encoder_has_heard_much(rng, length, share):
    labels = np.repeat([0, 1], length)
    blocks = replace(
        blocks_of(labels, rng, rng.normal(size=(2, 900))),
        local=np.tile(np.float32([1, 0, 0]), (2 * length, 1, 1)),
        clips=np.arange(2 * length) // 3,
        embeddings=rng.normal(size=(2 * length // 3, 50)) / 7,
    )
    clusters = Clusters.of(blocks, labels, 2, settings := Settings())
    agreed, unknown = (
        Linkage(replace(clusters, links=clusters.links * each), 0.08, settings) for each in (1, 0)
    )
    whole = settings.linkage["heard"]["agreement"] * agreed.cues(np.array([0]))["agreement"][0, 1]
    assert (agreed.odds[0, 1] - unknown.odds[0, 1]) / whole == pytest.approx(share, abs=0.1)


@pytest.mark.parametrize("count", [1, 2, 5, 12])
@pytest.mark.parametrize("stretches", [1, 4])
def test_speakers_and_their_borders_are_found(rng, count, stretches, monkeypatch):
    monkeypatch.setattr(offline, "_STRETCH_PIECES", 1)
    truth = np.repeat(np.tile(np.arange(count), 4), rng.integers(20, 50, 4 * count))
    labels = found(truth, rng, stretches)
    assert len(set(labels)) == count
    assert np.mean(labels != truth) < 0.07  # a border is drawn to the start of a nearby segment


@pytest.mark.parametrize(
    ("least", "most", "right"), [(1, 1, 1), (3, 3, 3), (6, 6, 6), (1, 2, 2), (5, 9, 5), (2, 9, 4)]
)
def test_limits_on_the_number_of_speakers_hold(rng, least, most, right):
    assert len(set(found(np.repeat(np.arange(4), 70), rng, count=Count(least, most)))) == right


def test_a_turn_goes_on_over_a_short_pause_but_not_over_an_answer():
    spans = [Span(0, 2, 0), Span(2.9, 4, 0), Span(4, 4.9, 1), Span(4.9, 6, 0), Span(5, 5.5, 1)]
    assert bridged(spans, 1) == [(0, 4, 0), (4, 5.5, 1), (4.9, 6, 0)]


@pytest.mark.parametrize("scrap", ["a click", "overlap"])
def test_a_last_stretch_may_have_no_segment_to_cluster(rng, scrap, monkeypatch):
    monkeypatch.setattr(offline, "_STRETCH_PIECES", 1)
    voices = rng.normal(size=(2, 900))
    last = blocks_of(np.ones(1 if scrap == "a click" else 5, int), rng, voices, 200)
    last = replace(last, weights=last.weights * 0.9, overlapped=last.overlapped | (len(last) > 1))
    with closing(Diarizer(Models())) as diarizer:
        diarizer.add(Speech(blocks_of(np.repeat([0, 1], 70), rng, voices), []))
        diarizer.add(Speech(last, []))
        turns = diarizer.finish().turns
    assert turns[:2] == [(0, 14, 0), (14, 28, 1)]
    assert {turn.start for turn in turns[2:]} == {40}
