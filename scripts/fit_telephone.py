"""Fit the transforms that take the English model to telephone speech.

python scripts/fit_telephone.py CORPORA/background/readers

It needs no transcripts: each frame's Gaussians are found in the wide-band recording, and are given
the same frame as it comes through a channel.
"""

import sys

import numpy as np
import soxr
from scipy.signal import butter, sosfilt
from scipy.special import logsumexp, softmax

from kowairo.adaptation.alignment import Accumulator
from kowairo.adaptation.mllr import Regression
from kowairo.adaptation.sphinx import SphinxModel, default_folder
from kowairo.adaptation.sphinx.telephone import TRANSFORMS
from kowairo.corpus import read_source, stream

PRIOR = 100.0  # frames


def resampled(samples):
    """16 kHz samples as a file of 16 bits at 8 kHz gives them back."""
    return soxr.resample(np.rint(32768 * soxr.resample(samples, 16000, 8000)) / 32768, 8000, 16000)


def landline(samples):
    """The same through 300 to 3,400 Hz and 8 bits of μ-law."""
    band = butter(6, [300, 3400], "band", fs=8000, output="sos")
    sent = sosfilt(band, soxr.resample(samples, 16000, 8000))
    steps = np.rint(127 * np.log1p(255 * np.abs(sent)) / np.log(256))
    return soxr.resample(np.sign(sent) * (256 ** (steps / 127) - 1) / 255, 8000, 16000)


def gaussians_of(model, frames):
    """(streams, T, G): posteriors, if a frame is of one codebook and any of its Gaussians."""
    logs = []
    for columns, movable in zip(model.streams, model.movable, strict=True):
        x, means, precisions = (a[:, columns] for a in (frames, model.means, model.precisions))
        constants = (np.log(precisions) - precisions * means**2).sum(axis=1) / 2
        own = x @ (precisions * means).T - x**2 @ precisions.T / 2 + constants
        logs.append(np.where(movable, own, -1e30)[:, model.members])
    books = softmax(logsumexp(logs, axis=3).sum(axis=0), axis=1)
    return (softmax(logs, axis=3) * books[..., None]).reshape(len(logs), len(frames), -1)


def main(sources):
    stored = SphinxModel(default_folder())
    model, front_end = stored.model, stored.front_end
    statistics = Accumulator.zeros(model)
    for n, piece in enumerate(stream(read_source(sources), 16000)):
        channel = (resampled, landline)[n % 2]
        wide, narrow = (
            front_end.frames(front_end.cepstra(x)) for x in (piece.samples, channel(piece.samples))
        )
        for s, posteriors in enumerate(gaussians_of(model, wide[: len(narrow)])):
            statistics.counts[s] += posteriors.sum(axis=0)
            columns = model.streams[s]
            statistics.sums[:, columns] += posteriors.T @ narrow[: len(posteriors), columns]

    regression = Regression(model, "full")
    transforms = regression.solve(regression.equations(statistics), PRIOR)
    leaves = regression.tree.leaves[0, model.members[:, 0]]  # of each codebook
    nodes = regression.tree.classes(regression.tree.n_leaves)[leaves]
    np.save(TRANSFORMS, np.stack([v[nodes, 0].mT for v in transforms], axis=1).astype(np.float32))


if __name__ == "__main__":
    main(sys.argv[1:])
