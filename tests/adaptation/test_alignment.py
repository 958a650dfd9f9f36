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
from kowairo.adaptation.graph import graph_of
from kowairo.adaptation.mllr import Regression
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


@needs_testdata
@pytest.mark.needs(str(sphinxtrain.PROGRAMS))
def test_statistics_and_transform_agree_with_sphinxtrain(english, lexicon, tmp_path):
    utterances = read_source(TESTDATA / "librivox" / "fileids")
    texts = {u.id: " ".join(word for word, _ in lexicon.spell(u.text)) for u in utterances}
    sphinxtrain.prepare(tmp_path, texts)
    model, front_end = english.model, english.front_end
    aligner, ours = ForcedAligner(model), Accumulator.zeros(model)
    for utterance, piece in zip(utterances, stream(utterances, 16000), strict=True):
        sphinxtrain.write_cepstra(
            tmp_path / f"{utterance.id}.mfc", cepstra := front_end.cepstra(piece.samples)
        )
        first_only = [word[:1] for _, word in lexicon.spell(utterance.text)]  # as bw takes them
        frames = front_end.frames(cepstra)
        aligner.accumulate(
            frames, aligner.align(graph_of(first_only, model.topology), frames), ours
        )
    sphinxtrain.baum_welch(tmp_path)
    sphinxtrain.solve(tmp_path)

    # Ours may also put a silence between two words, which moves a few frames.
    assert np.abs(ours.counts - sphinxtrain.read_counts(tmp_path)).sum() < 0.1 * ours.counts.sum()
    regression = Regression(model, "full")
    means = regression.means(regression.solve(regression.equations(ours), 1e-6), 1)
    for columns, counts, (a, b) in zip(
        model.streams, ours.counts, sphinxtrain.read_transform(tmp_path), strict=True
    ):
        theirs, seen = model.means[:, columns] @ a.T + b, counts > 0.5
        gap, move = (
            np.linalg.norm((theirs - other[:, columns])[seen]) for other in (means, model.means)
        )
        assert gap < 0.2 * move
