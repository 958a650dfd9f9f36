"""Evidence from each kind of model that some voices have."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from kowairo.features.vad import FRAME_RATE
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array
from kowairo.voices.embeddings import EmbeddingScorer
from kowairo.voices.gmm.protocols import Recipe
from kowairo.voices.gmm.scorer import GmmScorer, probe_of
from kowairo.voices.scoring.evidence import Evidence
from kowairo.voices.speech import EnrolmentData, Tally
from kowairo.voices.training import Voice

# What the calibration's voices get on their own speech, at most. A more uniform voice, such as a
# synthetic one, gives strangers on its channel larger LLRs too, so those are scaled down.
_MOST_OWN_LLR = 15


class Scorer:
    """Mixtures are large, so they are not taken from the `voices`, but by `load` when needed."""

    def __init__(
        self,
        recipe: Recipe,
        encoder: Encoder | None,
        voices: Sequence[Voice],
        load: Callable[[Array, str], list[Array]],
        refined_band: int | None = None,
    ) -> None:
        self.recipe, self.encoder = recipe, encoder
        self.bands = np.array([min(voice.band, len(recipe.bands) - 1) for voice in voices])
        self._enrolled = np.array([voice.frames / FRAME_RATE for voice in voices])
        self._ranges = np.array([voice.models.get("dynamic range", np.nan) for voice in voices])
        own = np.array([voice.models.get("own llr", 0) for voice in voices], float)
        self._scales = (_MOST_OWN_LLR / own.clip(_MOST_OWN_LLR)) ** 2
        self.mixtures = GmmScorer(recipe, self.bands, load, refined_band)
        embeddings = [voice.models.get("embedding") for voice in voices]
        self.embeddings = EmbeddingScorer(encoder, embeddings) if encoder else None

    @classmethod
    def of(cls, recipe: Recipe, encoder: Encoder | None, voices: Sequence[Voice]) -> Self:
        """For voices that hold their mixtures."""
        return cls(recipe, encoder, voices, lambda at, kind: [voices[i].models[kind] for i in at])

    def tally(self, data: EnrolmentData) -> Tally:
        probes = [probe_of(self.recipe, set(self.bands.tolist()), piece) for piece in data]
        first, *rest = self.mixtures.tallies(probes)
        return replace(sum(rest, first), embedding=sum(data.embeddings.values(), start=0.0))

    def evidence(self, tally: Tally) -> Evidence:
        cosines: Array | float = np.nan
        if self.embeddings and isinstance(tally.embedding, np.ndarray):
            cosines = self.embeddings.cosines(tally.embedding)
        llrs, ranking = self.mixtures.llrs(tally)
        narrow = (self.bands > 0) + tally.narrow / tally.seconds
        clip = tally.seconds, narrow, self._ranges, tally.dynamic_range / tally.seconds
        return Evidence(
            *np.broadcast_arrays(self._scales * llrs, ranking, cosines, self._enrolled, *clip)
        )
