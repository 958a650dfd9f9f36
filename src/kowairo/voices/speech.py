"""Speech in the forms that voices are trained on, and that a library keeps."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kowairo.features.vad import FRAME_RATE
from kowairo.runtime.arrays import Array

NO_SPEECH = "no speech"


@dataclass(frozen=True)
class Features:
    """What a library keeps of a piece of audio that has speech in it."""

    values: Array  # (T, d)
    speech: Array  # (T,): the VAD's mask
    band: int  # the widest of the recipe's bands that the audio fills

    @property
    def frames(self) -> int:
        """Of speech."""
        return int(np.count_nonzero(self.speech))

    @property
    def seconds(self) -> float:
        return self.frames / FRAME_RATE


class Embedded(NamedTuple):
    """What a library keeps of one piece of audio."""

    windows: Array  # (k, D): embeddings, each as long as its window is in seconds
    decoys: Array  # (0 or 2, D)


@dataclass(frozen=True)
class EnrolmentData:
    """Pieces with the keys of their clips. They are read one by one, or at once to be sent."""

    read: Callable[[], Iterable[tuple[int, Features]]]
    shapes: list[tuple[int, int]]  # each piece's frames of speech, and its band
    embedded: list[Embedded]

    def __iter__(self) -> Iterator[tuple[int, Features]]:
        return iter(self.read())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"read": partial(iter, list(self))}

    @property
    def frames(self) -> int:
        return sum(frames for frames, _ in self.shapes)
