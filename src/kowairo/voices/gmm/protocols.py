"""What a recipe is: a front end, and a way to model and compare voices in each band."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol, Self

from kowairo.runtime.arrays import Array
from kowairo.voices.speech import Features

type Summary = tuple[Array, ...]


class Band(Protocol):
    """Voices as they are modelled in one range of frequencies. A model is one array."""

    @property
    def name(self) -> str: ...

    def rows(self, features: Features) -> Array:
        """One for each frame of speech."""

    def summarise(self, rows: Array) -> Summary:
        """All that training and scoring need of some rows."""

    def pool(self, summaries: Sequence[Summary]) -> Summary:
        """The summary of all their rows together."""

    def train(self, summary: Summary) -> Array:
        """A speaker's model."""

    def supervector(self, summary: Summary) -> Array:
        """A cheap likeness of the voice, for cosines. It may be empty."""

    def bank(self, models: Sequence[Array]) -> Any:
        """Models in the form that `llrs` takes."""

    def llrs(self, summaries: Sequence[Summary], banks: Iterable[Any]) -> Array:
        """(summaries, models): the mean log-likelihood llr (LLR) of a frame, to the UBM."""

    def distance(self, summary: Summary) -> float:
        """How far a few seconds of speech lie from the UBM. All its LLRs grow with that."""

    def divergences(self, bank: Any) -> Array:
        """(models,): the same for models."""


class Recipe(Protocol):
    @classmethod
    def built_in(cls) -> Self:
        """With the settings and the UBM that come with the package."""

    @classmethod
    def recorded(cls, settings: dict[str, Any], arrays: dict[str, Array]) -> Self:
        """Raises `ValueError`, or the like, unless the settings and the arrays fit together."""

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

    def copies(self, features: Features, frames: int) -> list[Features]:
        """What a voice of so many `frames` is trained on, besides the speech itself."""

    def dynamic_range(self, features: Features) -> float:
        """In dB. Noise and reverberation lessen it."""
