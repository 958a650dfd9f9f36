"""Voices as an encoder's embeddings, on a scale that is the same for any encoder.

Some encoders put all voices on one side of the origin, so that any two look alike. *Decoys* show
which side: speech played slower and faster, which is nobody's voice. Their mean direction is taken
out of every embedding.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from kowairo.features.vad import FRAME_RATE, RATE, near
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array
from kowairo.voices.speech import Embedded, Features

_WINDOW_SECONDS = 6
_REACH = 15  # frames of quiet that are kept beside speech
_LEAST_LEVEL = 0.02  # quieter speech would sink under the floor of Kaldi's filterbanks
_DECOY_SPEEDS, _DECOY_SECONDS = (0.78, 1.28), 3
_KEPT_WINDOWS = 8
_LEAST_WIDTH, _MOST_ALIKE = 64, 0.85  # of a good encoder: its embeddings, and voices with decoys
_COHORT = 10  # voices, which show up a weak encoder by themselves
_USUAL_COSINE = 0.75  # for a voice that has only one window


def windows_of(samples: Array, features: Features) -> list[Array]:
    """The speech of samples at `RATE`, without its long pauses, in windows of a few seconds."""
    kept = np.repeat(near(np.pad(features.speech, (1, 2)), _REACH) > 0, RATE // FRAME_RATE)
    speech = samples[: len(kept)][kept[: len(samples)]]
    return np.array_split(speech, -(-len(speech) // (_WINDOW_SECONDS * RATE)))


def embed(encoder: Encoder, clips: Sequence[Sequence[Array]]) -> list[Array]:
    """The `Embedded.windows` of each clip's windows."""
    windows = [window for clip in clips for window in clip]
    if not windows:
        return []
    seconds = np.array([[len(window) / RATE] for window in windows], np.float32)
    embeddings = seconds * encoder.embed(list(map(_audible, windows)), RATE)
    return np.split(embeddings, np.cumsum([len(clip) for clip in clips[:-1]], dtype=int))


def decoys_of(encoder: Encoder, window: Array) -> Array:
    samples = _audible(window[: _DECOY_SECONDS * RATE])
    frames = [encoder.frames(samples, round(speed * RATE)) for speed in _DECOY_SPEEDS]
    return np.array(encoder.embed_frames(frames))


def apart_from(direction: Array, embeddings: Array) -> Array:
    """Of unit length, with nothing left along the `direction`."""
    direction = unit(direction)
    return unit(embeddings - np.multiply.outer(embeddings @ direction, direction))


def unit(vectors: Array) -> Array:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def voice_model(pieces: Sequence[Embedded]) -> Array:
    """Rows: the mean of the decoys, the sum of the windows, and a few of the windows."""
    windows, decoys = map(np.concatenate, zip(*pieces, strict=True))
    some = windows[:: -(-len(windows) // _KEPT_WINDOWS)] if len(windows) > 1 else windows[:0]
    return np.vstack([decoys.sum(axis=0) / max(len(decoys), 1), windows.sum(axis=0), some])


@dataclass(frozen=True)
class Voiceprints:
    """The S voices of a library."""

    common: Array  # (D,): the decoys' direction
    centres: Array  # (S, D)
    expected: Array  # (S,): the cosine of a window with the centre of its voice's others
    doubtful: bool  # the encoder shows little sign of telling people apart, and few can test it

    @classmethod
    def of(cls, models: Sequence[Array]) -> Self:
        common, expected = np.sum([model[0] for model in models], axis=0), []
        for _, total, *some in models:
            own = np.array(some or [total])
            cosines = np.vecdot(apart_from(common, own), apart_from(common, total - own))
            weights = np.linalg.norm(own, axis=1)
            expected.append(np.average(cosines, weights=weights) if some else _USUAL_COSINE)
        totals = np.array([model[1] for model in models])
        weak = len(common) < _LEAST_WIDTH or np.mean(unit(totals) @ unit(common)) > _MOST_ALIKE
        doubtful = bool(weak) and len(models) < _COHORT
        return cls(common, apart_from(common, totals), np.maximum(expected, 0.3), doubtful)

    def levels(self, embedding: Array) -> Array:
        """(S,): about 1 for a voice's own speech, and about 0 for most others."""
        cosines = self.centres @ apart_from(self.common, embedding)
        return cosines / np.sqrt(self.expected * self.expected.mean())


def _audible(samples: Array) -> Array:
    return samples * np.float32(max(1, _LEAST_LEVEL / (samples.std() + 1e-12)))
