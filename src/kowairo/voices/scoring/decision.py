"""The decision rule: which calibration a clip's evidence gets, and the threshold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kowairo.errors import UsageError
from kowairo.runtime.arrays import Array
from kowairo.voices.scoring.calibration import Calibration
from kowairo.voices.scoring.evidence import Evidence
from kowairo.voices.scoring.fusion import fused

STRANGERS = 0.05
_SURE_SHARE = 0.2  # of the strangers that may be named: so many may be, without the encoder


class Calibrated(NamedTuple):
    """Evidence, with the calibration that goes with it."""

    evidence: Evidence
    calibration: Calibration
    ceiling: "Calibrated | None" = None  # whose scores these may not exceed

    @property
    def scores(self) -> Array:
        own = self.calibration.scores(self.evidence)
        return np.minimum(own, self.ceiling.scores) if self.ceiling else own

    @property
    def claims(self) -> Array:
        own = self.calibration.claims(self.evidence)
        return np.minimum(own, self.ceiling.claims) if self.ceiling else own


@dataclass(frozen=True)
class DecisionRule:
    """It lets a share of `strangers` be taken for an enrolled speaker: the false accepts."""

    recipe: str
    doubts_encoder: bool
    limits: dict[str, list[float]]  # the library's own, if it has been calibrated
    strangers: float = STRANGERS

    def __post_init__(self) -> None:
        if not 0 < self.strangers < 1:
            raise UsageError(
                f"The share of strangers must be between 0 and 1, as in 0.05, not {self.strangers}."
            )

    @property
    def threshold(self) -> float:
        return 1 - self.strangers

    def calibrated(self, evidence: Evidence) -> Calibrated:
        """By the mixtures and the encoder, if there is one."""
        if evidence.cosines is None:
            return Calibrated(evidence, Calibration.of(self.recipe, self.limits))
        doubts = self.doubts_encoder and not self.limits
        ceiling = _by_mixtures(evidence) if doubts else None
        return Calibrated(fused(evidence), Calibration.of("fusion", self.limits), ceiling)

    def naming(self, evidence: Evidence) -> Calibrated:
        """The same, but by the mixtures alone where they are sure."""
        if evidence.cosines is None or not self.is_sure(evidence):
            return self.calibrated(evidence)
        return _by_mixtures(evidence)

    def parts(self, evidence: Evidence) -> dict[str, Calibrated]:
        """What each would say alone, in a library that has an encoder."""
        return {
            "mixtures": _by_mixtures(evidence),
            "encoder": Calibrated(fused(evidence, alone=True), Calibration.of("encoder")),
        }

    def is_sure(self, evidence: Evidence) -> bool:
        """Whether the mixtures leave so little doubt of a name that the encoder need not run."""
        score = _by_mixtures(evidence).scores[evidence.best]
        return not self.limits and score > 1 - _SURE_SHARE * self.strangers


def _by_mixtures(evidence: Evidence) -> Calibrated:
    """In a library that has an encoder, which only the default recipe may."""
    return Calibrated(evidence, Calibration.of("default"))
