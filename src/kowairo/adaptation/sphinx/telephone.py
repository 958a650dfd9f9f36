"""The English model as it would be for telephone speech, by an MLLR transform of each phone.

scripts/fit_telephone.py fits the transforms to speech that is heard both ways. They also suit a
model that has been adapted from the English one.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from kowairo.adaptation.model import VARIANCE_FLOOR
from kowairo.adaptation.sphinx.binary import is_wideband, read_gaussians
from kowairo.adaptation.sphinx.decoder import default_folder
from kowairo.adaptation.sphinx.features import read_front_end
from kowairo.runtime.arrays import Array

TRANSFORMS = Path(__file__).with_name("telephone.npy")  # (B, streams, d + 1, d)

# In Hz, on either side of where an 8 kHz channel ends. From one to the other, the power of speech
# falls by up to 25 dB or so, and that of such a channel by 40 or more.
_BELOW, _ABOVE = (2400, 3400), (4400, 6800)
_LEAST_FALL = 10 ** (33 / 10)
_WINDOW = 512
_LEAST_RANGE = 0.92  # telephone speech leaves 0.6 to 0.9 of it, and most other speech 0.95 to 1.3


def is_narrowband(samples: Array, rate: int) -> bool:
    """Whether there is next to nothing above 4 kHz, at a `rate` that has room for it."""
    if rate < 2 * _ABOVE[1]:
        return False
    windows = samples[: len(samples) - len(samples) % _WINDOW].reshape(-1, _WINDOW)
    power = (np.abs(np.fft.rfft(windows * np.hanning(_WINDOW))) ** 2).sum(axis=0)
    hertz = np.fft.rfftfreq(_WINDOW, 1 / rate)
    below, above = (power[(low < hertz) & (hertz < high)].mean() for low, high in (_BELOW, _ABOVE))
    return bool(below > _LEAST_FALL * above)


def narrowed(folder: Path) -> Array | None:
    """(B, K, D): a model's means for telephone speech, or None if it is no kin of the English one.

    Means that were adapted to such speech stay as they are.
    """
    english, means = _English.read(), read_gaussians(folder / "means")[0]
    if means.shape != english.means.shape or not (
        english.options.items() <= read_front_end(folder).options.items()
    ):
        return None
    is_narrowed = not is_wideband(folder / "means") and english.is_narrowed(means)
    return means if is_narrowed else means + english.moves(means)


@dataclass(frozen=True)
class _English:
    means: Array
    precisions: Array
    movable: Array
    options: dict[str, str]  # that shape its features
    transforms: Array

    @staticmethod
    @cache
    def read() -> _English:
        folder, transforms = default_folder(), np.load(TRANSFORMS)
        means, variances = (read_gaussians(folder / name)[0] for name in ("means", "variances"))
        by_stream = variances.reshape(*variances.shape[:2], transforms.shape[1], -1)
        movable = by_stream.min(axis=3, keepdims=True) >= VARIANCE_FLOOR
        options = read_front_end(folder).options
        shaping = {k: options[k] for k in ("lowerf", "upperf", "nfilt", "lifter", "svspec")}
        return _English(means, 1 / variances.clip(VARIANCE_FLOOR), movable, shaping, transforms)

    def is_narrowed(self, means: Array) -> bool:
        """Whether means went half of the transforms' way, or else lost their range above 4 kHz.

        The second is the mark of adaptation that did not start from the transforms.
        """
        way = self.moves(self.means)
        if np.vdot(self.precisions * way, means - self.means - way / 2) > 0:
            return True
        orders, filters = np.arange(13), np.arange(25)[:, None]
        spectrum = np.cos(np.pi * orders * (filters + 0.5) / 25) / (
            1 + 11 * np.sin(np.pi * orders / 22)
        )
        step = spectrum[20:].mean(axis=0) - spectrum[14:18].mean(axis=0)  # from below 3.4 kHz
        ranges = [(each[..., :13] @ step).std() for each in (means, self.means)]
        return bool(ranges[0] < _LEAST_RANGE * ranges[1])

    def moves(self, means: Array) -> Array:
        extended = np.insert(means.reshape(*self.movable.shape[:3], -1), 0, 1, axis=3)
        moves = (extended.swapaxes(1, 2) @ self.transforms).swapaxes(1, 2)
        return (moves * self.movable).reshape(means.shape)
