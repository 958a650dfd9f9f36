"""pyannote's segmentation network in an ONNX file: which of up to three people speak, by frame."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from kowairo.errors import ModelError
from kowairo.pretrained.network import Default, Network
from kowairo.pretrained.sessions import digest_of, gist
from kowairo.runtime.arrays import Array

RATE = 16000
WINDOW = 10 * RATE  # samples, as it was trained on
HOP, FIRST_CENTRE, N_FRAMES = 270, 495, 589  # of a window's frames, the first two in samples
# (7, 3): who speaks in each class. The numbers mean nothing outside their window.
POWERSET = np.array([[0, 0, 0], *np.eye(3), [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.float32)

_BATCH = 3  # windows; more take memory, and are no faster


@dataclass(frozen=True)
class Segmenter(Network):
    default = Default(
        "hf://onnx-community/pyannote-segmentation-3.0@733a93b6473d019a773298e08cefa686894b1854"
        "/onnx/model.onnx",
        "057ee564753071c0b09b5b611648b50ac188d50846bff5f01e9f7bbf1591ea25",
        "overlap and quick turns are missed, and noise may count as speech",
    )

    @classmethod
    def open(cls, name: str | os.PathLike[str]) -> Self:
        segmenter = cls(path := cls._located(name), digest_of(path))
        segmenter.posteriors([np.random.default_rng(0).normal(size=WINDOW)])
        return segmenter

    def posteriors(self, windows: Sequence[Array]) -> Array:
        """(windows, `N_FRAMES`, 7): of the `POWERSET`'s classes, for `WINDOW` samples each."""
        batches = (windows[i : i + _BATCH] for i in range(0, len(windows), _BATCH))
        return np.concatenate([self._run(np.stack(batch, dtype=np.float32)) for batch in batches])

    def _run(self, batch: Array) -> Array:
        session = self._session
        batch /= batch.std(axis=1, keepdims=True) + 1e-9  # its own scaling fails on quiet sound
        try:
            logs = np.asarray(session.run(None, {session.get_inputs()[0].name: batch[:, None]})[0])
        except Exception as error:  # onnxruntime's errors have no other base
            raise _unfit(self.path, f"it fails on 10 s of samples ({gist(error)})") from None
        if logs.shape != (wanted := (len(batch), N_FRAMES, len(POWERSET))):
            raise _unfit(self.path, f"it gives an array of {logs.shape}, and not of {wanted}")
        posteriors = np.exp(np.minimum(logs, 1), dtype=np.float32)
        if not np.allclose(posteriors.sum(axis=2), 1, atol=0.01):
            raise _unfit(self.path, "what it gives are no logarithms of probabilities")
        return posteriors


def _unfit(path: Path, cause: str) -> ModelError:
    return ModelError(f"{path}: this is no segmenter like pyannote's segmentation-3.0: {cause}")
