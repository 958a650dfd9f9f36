from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm
from support import sphinxtrain
from support.acoustic import random_model
from support.spoken import TESTDATA, needs_testdata

from kowairo.adaptation.alignment import Accumulator, ForcedAligner
from kowairo.adaptation.graph import BETWEEN, graph_of
from kowairo.adaptation.mllr import Regression
from kowairo.adaptation.sphinx import binary
from kowairo.corpus import read_source, stream


def densities(model, frames):
    """(T, S, streams, K): weight times density, with all but the top few set to 0."""
    logs = norm(model.means, np.sqrt(model.variances)).logpdf(frames[:, None])
    by_slot = np.exp(np.add.reduceat(logs, model.bounds[:-1], axis=2))[:, model.members].swapaxes(
        2, 3
    )
    return by_slot * (by_slot >= np.sort(by_slot)[..., -model.top, None]) * model.weights


def by_definition(model, phones, emissions):
    """The likelihood of one string of phones, and that times each state's posterior."""
    hmms = [model.topology.hmms[phone] for phone in phones]
    states, n = [s for hmm in hmms for s in hmm.states], 2 * len(hmms)
    a, start, end = np.zeros((n, n)), np.zeros(n), np.zeros(n)
    for i, hmm in enumerate(hmms):
        own, p = slice(2 * i, 2 * i + 2), hmm.transitions
        a[own, own] = p[1:3, 1:3]
        if i:
            a[2 * i - 2 : 2 * i, own] = np.outer(hmms[i - 1].transitions[1:3, 3], p[0, 1:3])
    start[:2], end[-2:], b = (
        hmms[0].transitions[0, 1:3],
        hmms[-1].transitions[1:3, 3],
        emissions[:, states],
    )
    alphas, betas = [start * b[0]], [end]
    for t in range(1, len(b)):
        alphas.append(alphas[-1] @ a * b[t])
        betas.insert(0, a @ (b[-t] * betas[0]))
    return alphas[-1] @ end, (np.array(alphas) * betas) @ np.eye(emissions.shape[1])[states]


@given(st.integers(0, 999), st.sampled_from([(0, 4), (0, 2, 5)]), st.sampled_from([2, 5]))
def test_statistics_sum_over_every_pronunciation_and_silence(seed, bounds, top):
    rng = np.random.default_rng(seed)
    model = random_model(rng, k=5, bounds=bounds, top=top)
    words, frames = (
        [[("a", "b"), ("c",)], [("d", "a", "e"), ("b",)]],
        rng.normal(size=(14, bounds[-1])),
    )
    shares = densities(model, frames)
    pause = [(), ("sil",)]
    paths = (sum(parts, ()) for parts in product(pause, words[0], pause, words[1], pause))
    likelihoods, masses = zip(
        *(by_definition(model, p, shares.sum(axis=3).prod(axis=2)) for p in paths), strict=True
    )
    choices = (
        (sum(masses) / sum(likelihoods))[..., None, None]
        * shares
        / shares.sum(axis=3, keepdims=True)
    )

    aligner, found = ForcedAligner(model), Accumulator.zeros(model)
    alignment = aligner.align(graph_of(words, model.topology), frames)
    aligner.accumulate(frames, alignment, found)
    assert alignment.log_likelihood == pytest.approx(np.log(sum(likelihoods)), abs=1e-3)
    assert_allclose(found.choices, choices.sum(axis=0), atol=2e-3)
    for s, columns in enumerate(model.streams):
        assert_allclose(
            found.sums[:, columns],
            choices[:, :, s].reshape(14, -1).T @ frames[:, columns],
            atol=4e-3,
        )


def test_a_transcript_that_needs_more_frames_does_not_align(rng):
    model = random_model(rng)
    assert (
        ForcedAligner(model).align(graph_of([[("a", "b", "c")]], model.topology), np.zeros((2, 4)))
        is None
    )


def test_a_beam_that_keeps_more_tokens_than_there_was_room_for(rng):
    """One word with 300 equal pronunciations is 300 times as likely."""
    model, frames = random_model(rng), rng.normal(size=(40, 4))
    one, many = (
        ForcedAligner(model).align(graph_of([[("a", "b")] * n], model.topology), frames)
        for n in (1, 300)
    )
    assert many.log_likelihood == pytest.approx(one.log_likelihood + np.log(300))


def as_bw_reads_it(words, topology):
    """First pronunciations, with a silence at each end and none between."""
    graph = graph_of([word[:1] for _, word in words], topology)
    silent, sources = (
        graph.words == BETWEEN,
        np.arange(len(graph.words)).repeat(np.diff(graph.firsts)),
    )
    pauses = silent[graph.targets] & ~silent[sources] & (graph.words[sources] < len(words) - 1)
    return graph._replace(
        log_probabilities=graph.log_probabilities - 1e4 * pauses,
        entries=np.where(silent, graph.entries, -np.inf),
        exits=np.where(silent, graph.exits, -np.inf),
    )


@needs_testdata
@pytest.mark.needs(str(sphinxtrain.PROGRAMS))
def test_under_its_settings_statistics_and_means_equal_sphinxtrains(english, lexicon, tmp_path):
    utterances = read_source(TESTDATA / "librivox" / "fileids")
    texts = {u.id: " ".join(word for word, _ in lexicon.spell(u.text)) for u in utterances}
    sphinxtrain.prepare(tmp_path, texts)
    model, front_end = english.model, english.front_end
    floored = (model.weights / model.weights.sum(axis=2, keepdims=True)).clip(1e-5)
    model = replace(model, weights=floored / floored.sum(axis=2, keepdims=True))
    aligner, ours = ForcedAligner(model), Accumulator.zeros(model)
    for utterance, piece in zip(utterances, stream(utterances, 16000), strict=True):
        cepstra = front_end.cepstra(piece.samples)
        sphinxtrain.write_cepstra(tmp_path / f"{utterance.id}.mfc", cepstra)
        frames = front_end.frames(cepstra)
        graph = as_bw_reads_it(lexicon.spell(utterance.text), model.topology)
        aligner.accumulate(frames, aligner.align(graph, frames), ours)
    sphinxtrain.baum_welch(tmp_path)
    sphinxtrain.solve(tmp_path)
    sphinxtrain.map_adapt(tmp_path)
    assert np.abs(ours.counts - sphinxtrain.read_counts(tmp_path)).sum() < 1e-3 * ours.counts.sum()

    regression = Regression(model, "full")
    means = regression.means(regression.solve(regression.equations(ours), 0), 1)
    mapped = binary.read_gaussians(tmp_path / "means")[0].reshape(means.shape)
    for columns, counts, (a, b) in zip(
        model.streams,
        ours.counts * model.movable,
        sphinxtrain.read_transform(tmp_path),
        strict=True,
    ):
        old, seen = model.means[counts > 5, columns], counts > 5
        assert_allclose(means[seen, columns], old @ a.T + b, atol=0.02)
        # Its MAP has a prior of s²/σ² frames, where s² is the variance of a Gaussian's own frames.
        whole_way = ours.sums[seen, columns] / counts[seen, None] - old
        priors = counts[seen, None] * (whole_way / (mapped[seen, columns] - old) - 1)
        assert np.quantile(priors, 0.02) > 0
        assert 0.3 < np.median(priors) < 1
