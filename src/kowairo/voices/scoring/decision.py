"""The decision rule: which calibration each voice is judged by, and the threshold."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from kowairo.errors import UsageError
from kowairo.runtime.arrays import Array
from kowairo.voices.scoring.calibration import Calibration, claimed, fused_ranking
from kowairo.voices.scoring.evidence import Evidence
from kowairo.voices.scoring.scorer import Scorer

STRANGERS = 0.05
LEAST_SECONDS = 0.2  # of speech, for a name
_SURE_SHARE = 0.2  # of the strangers that may be named: so many may be, without the encoder


def check_share(strangers: float) -> float:
    if not 0 < strangers < 1:
        raise UsageError(
            f"The share of strangers must be between 0 and 1, as in 0.05, not {strangers}."
        )
    return strangers


class Scores(NamedTuple):
    """Each is (S,)."""

    order: Array  # the voices, the likeliest first
    names: Array  # for naming each, out of them all
    claims: Array  # for accepting each, when only that one is claimed

    @property
    def best(self) -> int:
        return int(self.order[0])


@dataclass(frozen=True)
class DecisionRule:
    """It lets a share of `strangers` be taken for an enrolled speaker: the false accepts."""

    scorer: Scorer
    strangers: float = STRANGERS
    impostors: Evidence | None = None  # of the user's own strangers' clips
    _calibrations: dict[str, Calibration] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        check_share(self.strangers)

    @property
    def threshold(self) -> float:
        return 1 - self.strangers

    def scores(self, evidence: Evidence, system: str = "fusion") -> Scores:
        """By "fusion", "encoder" or "mixtures". The last serve wherever the encoder cannot."""
        evidence = self.scaled(evidence) if system != "mixtures" else evidence
        heard, size = np.isfinite(evidence.cosines) & (system != "mixtures"), len(evidence.llrs)
        table = np.empty((2, size))
        if not heard.all():
            table[:] = self._scored(evidence, self.scorer.recipe.settings["name"], size)
        if heard.any():
            table[:, heard] = self._scored(evidence.among(heard), system, size)
        names, claims = table
        ranks = names if heard.any() else evidence.ranking
        if heard.all():
            ranks = fused_ranking(evidence) if system == "fusion" else evidence.cosines
        order = np.argsort(-ranks, kind="stable")
        enough = evidence.seconds >= LEAST_SECONDS
        return Scores(order, names * enough, claims * enough)

    def is_sure(self, evidence: Evidence) -> bool:
        """Whether the mixtures leave so little doubt of a name that the encoder need not run."""
        scores = self.scores(evidence, "mixtures")
        return bool(scores.names[scores.best] > 1 - _SURE_SHARE * self.strangers)

    def scaled(self, evidence: Evidence) -> Evidence:
        """With cosines on the scale that is calibrated, or NaN if they cannot be brought to it."""
        if self.scorer.embeddings is None or np.isnan(evidence.cosines).all():
            return evidence
        impostors = self.impostors.cosines if self.impostors else None
        gain, offset = self.scorer.embeddings.scale(impostors) or (np.nan, np.nan)
        return replace(evidence, cosines=gain * evidence.cosines + offset)

    def _scored(self, evidence: Evidence, system: str, size: int) -> tuple[Array, Array]:
        calibration = self._calibration(system)
        matches = calibration.matches(evidence)
        return (
            calibration.scores(matches, size),
            calibration.scores(claimed(matches), size, claims=True),
        )

    def _calibration(self, system: str) -> Calibration:
        if system not in self._calibrations:
            calibration, impostors = Calibration.of(system), self.impostors
            if impostors and system in ("fusion", "encoder"):
                impostors = self.scaled(impostors)
                heard = np.isfinite(impostors.cosines[0])
                impostors = impostors.among(heard) if heard.any() else None
            self._calibrations[system] = (
                calibration.fitted_to(impostors) if impostors else calibration
            )
        return self._calibrations[system]
