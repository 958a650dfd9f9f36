"""How a clip fits each enrolled voice, before any calibration."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from kowairo.runtime.arrays import Array


@dataclass(frozen=True)
class Evidence:
    """Every field is (..., S), for S voices.

    Scores come from the models as they were enrolled, for which they are calibrated, so refining
    never lets more strangers in.
    """

    llrs: Array  # to the UBM, divided by how far the clip and the voice lie from it
    ranking: Array  # the LLRs that decide the order: of the refined models, where there are any
    cosines: Array  # NaN where the encoder has not heard the clip, or the voice
    enrolled: Array  # the seconds of speech in the voice
    seconds: Array  # and in the clip
    narrow: Array  # how many of the two are of narrow-band audio
    enrolled_range: Array  # the dynamic range of the voice's speech, in dB; NaN if it is not known
    dynamic_range: Array  # and of the clip

    def among(self, voices: Array) -> Self:
        """As if only these were enrolled."""
        return type(self)(*self.table[..., voices])

    @property
    def table(self) -> Array:
        """(fields, ..., S)"""
        return np.array([getattr(self, field.name) for field in fields(self)])
