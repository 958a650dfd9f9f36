"""What a recipe is: a front end, and a way to model and compare voices in each band."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from kowairo.features.speech import FRAME_RATE
from kowairo.runtime.arrays import Array

NO_SPEECH = "no speech"

Summary: TypeAlias = tuple[Array, ...]


@dataclass(frozen=True)
class Features:
    """What a library keeps of a piece of audio that has speech in it."""

    values: Array
    frames: int  # of speech
    band: int  # the widest of the recipe's bands that the audio fills

    @property
    def seconds(self) -> float:
        return self.frames / FRAME_RATE

    @property
    def is_whole(self) -> bool:
        """The values are the frames of speech alone, or else have a last column that marks them."""
        values = self.values
        return values.ndim == 2 and self.frames in (len(values), (values[:, -1] > 0).sum())


class Band(Protocol):
    """Voices as they are modelled in one range of frequencies. A model is one array."""

    @property
    def name(self) -> str: ...

    def rows(self, values: Array) -> Array:
        """One row for each frame of speech, from the `values` of some `Features`."""

    def summarise(self, rows: Array) -> Summary:
        """All that training and scoring need of some rows."""

    def pool(self, summaries: Sequence[Summary]) -> Summary:
        """The summary of all their rows together."""

    def train(self, summary: Summary) -> Array:
        """A speaker's model."""

    def bank(self, models: Sequence[Array]) -> Any:
        """Models in the form that `ratios` takes."""

    def ratios(self, summaries: Sequence[Summary], banks: Iterable[Any]) -> Array:
        """(summaries, models): each mean log-likelihood ratio to the background."""


class Recipe(Protocol):
    @property
    def rate(self) -> int:
        """In Hz."""

    @property
    def bands(self) -> Sequence[Band]:
        """From the widest to the narrowest."""

    @property
    def settings(self) -> dict[str, Any]:
        """Plain values, with the recipe's `name`. With `arrays`, they are all that it is."""

    @property
    def arrays(self) -> dict[str, Array]: ...

    def analyse(self, samples: Array) -> Features | None:
        """None if there is no speech."""
