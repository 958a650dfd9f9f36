"""Speech in the forms that voices are trained on and compared with."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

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


@dataclass(frozen=True)
class EnrolmentData:
    """Clips, by any keys. Their pieces are read when needed, or all at once to be sent."""

    read: Callable[[int], Iterable[Features]]
    shapes: Mapping[int, list[tuple[int, int]]]  # each piece's frames of speech, and its band
    embeddings: Mapping[int, Array]  # the sum of its windows', where an encoder has heard it

    @classmethod
    def of(cls, pieces: Sequence[Features], embedding: Array | None) -> Self:
        """One clip."""
        shapes = {0: [(piece.frames, piece.band) for piece in pieces]}
        return cls(lambda _: pieces, shapes, {} if embedding is None else {0: embedding})

    def __iter__(self) -> Iterator[Features]:
        return (piece for clip in self.shapes for piece in self.read(clip))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"read": {clip: list(self.read(clip)) for clip in self.shapes}.get}

    def among(self, clips: Container[int]) -> Self:
        shapes = {clip: own for clip, own in self.shapes.items() if clip in clips}
        embeddings = {clip: own for clip, own in self.embeddings.items() if clip in clips}
        return type(self)(self.read, shapes, embeddings)

    @property
    def frames(self) -> int:
        return sum(frames for pieces in self.shapes.values() for frames, _ in pieces)

    @property
    def seconds(self) -> float:
        return self.frames / FRAME_RATE


@dataclass(frozen=True)
class Tally:
    """What has been heard of one speaker. Each field is a sum over the frames, so these add up."""

    frames: Array  # (bands,): those compared in each
    llrs: Array  # (bands, 2, S): for scores and for the order, or 0 where a voice has no model
    seconds: float
    narrow: float  # seconds
    dynamic_range: float  # times the seconds
    embedding: Array | float = 0.0

    def __add__(self, other: Self) -> Self:
        return type(self)(*(own + vars(other)[name] for name, own in vars(self).items()))
