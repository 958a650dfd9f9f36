"""Voices as an encoder's embeddings, compared by their cosine.

For CAM++ we know the directions in which people are often alike, such as that of sex: they are the
loadings of a factor analyzer of many people's embeddings. Cosines are taken once they are whitened.
Any other encoder's cosines are brought to the same scale by those of impostors.
"""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from importlib.resources import files

import numpy as np

from kowairo.features.vad import FRAME_RATE, RATE, EnergyVAD, near
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array
from kowairo.voices.speech import Features

_WINDOW_SECONDS = 6
_SPEECH, _REACH = EnergyVAD(0.4, 3, 10), 7  # the encoder hears loud frames, and so many beside them
_LEAST_FRAMES = 150  # and more, up to this, since it does poorly on a word with no room around it
_LEAST_LEVEL = 0.02  # quieter speech would sink under the floor of Kaldi's filterbanks
_USUAL_MEAN, _USUAL_SPREAD = 0.08, 0.1  # of CAM++'s whitened cosines between two people
_LEAST_IMPOSTORS, _MOST_VOICES = (
    10,
    200,
)  # cosines that show another's scale; voices to take them of


def windows_of(samples: Array, features: Features) -> list[Array]:
    """The speech of samples at `RATE`, without its pauses, in windows of a few seconds."""
    levels = 10 * np.log10(np.exp(features.values, dtype=np.float32).sum(axis=1))
    loud = features.speech & (levels > _SPEECH.threshold(levels))
    reach = max(_REACH, (_LEAST_FRAMES - int(loud.sum())) // 4)
    kept = near(np.pad(loud if loud.any() else features.speech, (1, 2)), reach) > 0
    kept = np.repeat(kept, RATE // FRAME_RATE)
    speech = samples[: len(kept)][kept[: len(samples)]]
    return np.array_split(speech, -(-len(speech) // (_WINDOW_SECONDS * RATE)))


def embed(encoder: Encoder, clips: Sequence[Sequence[Array]]) -> list[Array]:
    """For each clip, (windows, D): embeddings, each as long as its window is in seconds."""
    if not (windows := [window for clip in clips for window in clip]):
        return []
    seconds = np.array([[len(window) / RATE] for window in windows], np.float32)
    audible = [
        window * np.float32(max(1, _LEAST_LEVEL / (window.std() + 1e-12))) for window in windows
    ]
    ends = np.cumsum([len(clip) for clip in clips[:-1]], dtype=int)
    return np.split(seconds * encoder.embed(audible, RATE), ends)


def unit(vectors: Array) -> Array:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


@cache
def fingerprint(encoder: Encoder) -> Array:
    """Its embedding of a fixed pattern. Unlike a hash, any export of the weights has it."""
    frames, filters = np.mgrid[:40, : encoder.n_filters]
    return encoder.embed_frames([np.sin(frames * filters / 7, dtype=np.float32)])[0]


@cache
def _campplus() -> Mapping[str, Array]:
    with (files(__package__) / "campplus.npz").open("rb") as file:
        return dict(np.load(file))


def is_calibrated(encoder: Encoder) -> bool:
    own, known = fingerprint(encoder), _campplus()["fingerprint"]
    same = own.shape == known.shape and float(own @ known) > 0.98
    return same and encoder.conventions == "3d-speaker"


def whitened(embeddings: Array, loadings: Array) -> Array:
    """Of unit length, after (I + WWᵀ)^(−1/2), for a W whose columns are orthogonal."""
    powers = np.vecdot(loadings.T, loadings.T)
    return unit(
        embeddings - embeddings @ loadings * ((1 - (1 + powers) ** -0.5) / powers) @ loadings.T
    )


def placed(embeddings: Array) -> Array:
    """CAM++'s, ready for their cosines."""
    return whitened(embeddings, _campplus()["loadings"])


class EmbeddingScorer:
    """`voices` are sums of embeddings, or None for those whom the encoder has not heard."""

    def __init__(self, encoder: Encoder, voices: Sequence[Array | None]) -> None:
        self._encoder, self._heard = encoder, np.array([voice is not None for voice in voices])
        self._voices = np.array([voice for voice in voices if voice is not None])

    def cosines(self, embedding: Array) -> Array:
        """(S,), with NaN where it has no voice."""
        cosines = np.full(len(self._heard), np.nan)
        if self._heard.any():
            cosines[self._heard] = self._centres @ self._placed(embedding)
        return cosines

    def scale(self, impostors: Array | None) -> tuple[float, float] | None:
        """The gain and offset that make its cosines like CAM++'s, or None if nothing shows them.

        `impostors` are strangers' cosines. By default they are those among the voices.
        """
        if is_calibrated(self._encoder):
            return 1.0, 0.0
        impostors = self._mutual if impostors is None else impostors[np.isfinite(impostors)]
        if len(impostors) < _LEAST_IMPOSTORS:
            return None
        doubt = 3 / np.sqrt(len(impostors))  # few of them may understate both figures
        gain = _USUAL_SPREAD / (impostors.std() * (1 + doubt) + 1e-9)
        return float(gain), float(_USUAL_MEAN * (1 - doubt) - gain * impostors.mean())

    @cached_property
    def _centres(self) -> Array:
        return self._placed(self._voices)

    @cached_property
    def _mutual(self) -> Array:
        some = unit(self._voices[:: 1 + len(self._voices) // _MOST_VOICES])
        return (some @ some.T)[np.triu_indices(len(some), 1)] if len(some) else some

    def _placed(self, embeddings: Array) -> Array:
        return placed(embeddings) if is_calibrated(self._encoder) else unit(embeddings)
