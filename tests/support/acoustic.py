"""Small random acoustic models."""

import numpy as np

from kowairo.adaptation.alignment import Accumulator
from kowairo.adaptation.htk.model_set import Names
from kowairo.adaptation.model import AcousticModel, Hmm

PHONES = ["sil", "a", "b", "c", "d", "e"]


def random_model(rng, k=3, bounds=(0, 4), windows=1, top=None):
    """Six phones of two states, each with a codebook of its own."""
    transitions = np.array([[0, 0.7, 0.3, 0], [0, 0.6, 0.3, 0.1], [0, 0.2, 0.5, 0.3], [0, 0, 0, 0]])
    n, d = 2 * len(PHONES), bounds[-1]
    return AcousticModel(
        Names({name: Hmm([2 * i, 2 * i + 1], transitions) for i, name in enumerate(PHONES)}, "sil"),
        rng.normal(size=(n * k, d)) + rng.normal(size=(n // 2, d)).repeat(2 * k, axis=0),
        rng.uniform(0.5, 2, (n * k, d)),
        members=np.arange(n * k).reshape(n, k),
        codebooks=np.arange(n),
        weights=rng.dirichlet(np.ones(k), (n, len(bounds) - 1)).astype(np.float32),
        bounds=bounds,
        state_phones=np.arange(n) // 2,
        anchors=np.arange(n),
        top=top or k,
        windows=windows,
    )


def statistics_of(model, means, frames, rng):
    """As if each Gaussian had seen about so many frames of a speaker with these means."""
    counts = rng.poisson(frames, len(means)).astype(float)
    sums = counts[:, None] * means + rng.normal(size=means.shape) * np.sqrt(
        counts[:, None] * model.variances
    )
    streams = len(model.streams)
    return Accumulator(
        np.tile(counts, (streams, 1)),
        sums,
        counts[model.members][:, None].repeat(streams, 1).astype("f4"),
    )
