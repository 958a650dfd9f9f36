"""What adaptation needs of a model's files, whatever their format."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from kowairo.adaptation.lexicon import Lexicon
from kowairo.adaptation.model import AcousticModel
from kowairo.corpus import Utterance
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress

MAX_FRAMES = 180_000  # half an hour, of one utterance
TOO_LONG = "it is longer than 30 minutes. Give it in parts, each with its transcript"


class Heard(NamedTuple):
    number: int  # of the utterance
    frames: Array | str  # as the recogniser sees them, or an error
    narrowband: bool = False


class StoredModel(Protocol):
    @property
    def path(self) -> Path: ...

    @property
    def model(self) -> AcousticModel: ...

    @property
    def narrowed(self) -> AcousticModel:
        """Its form for telephone speech, or itself if it has none."""

    def lexicon(self, dictionary: Path | None) -> Lexicon:
        """The user's dictionary, and the one that goes with the model if there is one."""

    def features(self, utterances: Sequence[Utterance], progress: Progress) -> Iterator[Heard]:
        """Of each utterance, in any order."""

    def write(self, model: AcousticModel, target: Path) -> None:
        """A copy of the files, with this model's means and mixture weights."""
