"""What diarization works with."""

from dataclasses import dataclass, field
from os import PathLike
from typing import Self

from kowairo.diarization.settings import Settings
from kowairo.pretrained.encoder import Encoder
from kowairo.pretrained.segmenter import Segmenter
from kowairo.voices.gmm.map_recipe import MapRecipe


@dataclass(frozen=True)
class Models:
    """Either network may be absent. It can be sent to other processes."""

    segmenter: Segmenter | None = None
    encoder: Encoder | None = None
    background: MapRecipe = field(default_factory=MapRecipe.built_in)
    settings: Settings = field(default_factory=Settings)

    @property
    def pause(self) -> float:
        """The seconds of one that ends a turn."""
        return self.settings.pause if self.segmenter else self.settings.vad_pause

    @property
    def same(self) -> float:
        """The odds from which two clusters are one speaker."""
        is_alone = self.segmenter and not self.encoder
        return self.settings.unheard_same if is_alone else self.settings.same

    @classmethod
    def find(
        cls,
        segmenter: Segmenter | str | PathLike[str] | None = None,
        encoder: Encoder | str | PathLike[str] | None = None,
    ) -> Self:
        """With the networks that were asked for, or else the environment's or the defaults."""
        return cls(Segmenter.find(segmenter), Encoder.find(encoder))
