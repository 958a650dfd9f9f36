"""What every recogniser takes and gives."""

from collections.abc import Iterable
from os import PathLike
from typing import NamedTuple, Protocol

from kowairo.runtime.arrays import Array

type File = str | PathLike[str] | None


class Word(NamedTuple):
    text: str  # with its punctuation
    start: float  # seconds
    end: float
    confidence: float = 1.0  # a posterior; 1 under a grammar, which gives none
    spaced: bool = True  # from the word before, as it is not in Chinese or Japanese


def text_of(words: Iterable[Word]) -> str:
    return "".join(" " * word.spaced + word.text for word in words).lstrip()


class Recogniser(Protocol):
    """It holds only paths and settings, so it can be sent to other processes."""

    @property
    def rate(self) -> int: ...

    @property
    def language(self) -> str | None:
        """Of what it has heard, where it knows."""

    @property
    def knows_speech(self) -> bool:
        """Whether no words mean no speech, and not only that no word of a grammar was said."""

    def load(self) -> object:
        """Read the model now, so that a fault in it shows before any work."""

    def recognise(self, samples: Array, start: float = 0.0) -> list[Word]:
        """One phrase at `rate`, which begins at `start` seconds."""
