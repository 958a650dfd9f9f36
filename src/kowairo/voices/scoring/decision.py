"""From evidence to an answer: a name or unknown, accepted or not."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kowairo.corpus import Utterance
from kowairo.errors import UsageError
from kowairo.library.results import Candidate, Identification, Verification
from kowairo.library.scorer import Evidence, Scorer
from kowairo.runtime.arrays import Array
from kowairo.voices.scoring.calibration import Calibration
from kowairo.voices.scoring.fusion import fused

STRANGERS = 0.05
_SURE_SHARE = 0.2  # of the strangers that may be named: so many may be, without the encoder


class Ruling(NamedTuple):
    """Evidence, with the calibration that goes with it."""

    evidence: Evidence
    calibration: Calibration
    ceiling: "Ruling | None" = None  # whose scores these may not exceed

    @property
    def scores(self) -> Array:
        own = self.calibration.scores(self.evidence)
        return np.minimum(own, self.ceiling.scores) if self.ceiling else own

    @property
    def claims(self) -> Array:
        own = self.calibration.claims(self.evidence)
        return np.minimum(own, self.ceiling.claims) if self.ceiling else own


@dataclass(frozen=True)
class Judge:
    """A library's voices, and the share of `strangers` that may be taken for one of them."""

    scorer: Scorer
    limits: dict[str, list[float]]  # the library's own, if it has been calibrated
    strangers: float = STRANGERS

    def __post_init__(self) -> None:
        if not 0 < self.strangers < 1:
            raise UsageError(
                f"The share of strangers must be between 0 and 1, as in 0.05, not {self.strangers}."
            )

    @property
    def pass_mark(self) -> float:
        return 1 - self.strangers

    def ruling(self, evidence: Evidence) -> Ruling:
        """By the mixtures and the encoder, if there is one."""
        if evidence.levels is None:
            return Ruling(
                evidence, Calibration.of(self.scorer.recipe.settings["name"], self.limits)
            )
        doubts = self.scorer.doubts_encoder and not self.limits
        ceiling = _by_mixtures(evidence) if doubts else None
        return Ruling(fused(evidence), Calibration.of("fusion", self.limits), ceiling)

    def naming(self, evidence: Evidence) -> Ruling:
        """The same, but by the mixtures alone where they are sure."""
        if evidence.levels is None or not self.is_sure(evidence):
            return self.ruling(evidence)
        return _by_mixtures(evidence)

    def parts(self, evidence: Evidence) -> dict[str, Ruling]:
        """What each would say alone, in a library that has an encoder."""
        return {
            "mixtures": _by_mixtures(evidence),
            "encoder": Ruling(fused(evidence, alone=True), Calibration.of("encoder")),
        }

    def is_sure(self, evidence: Evidence) -> bool:
        """Whether the mixtures leave so little doubt of a name that the encoder need not run."""
        score = _by_mixtures(evidence).scores[evidence.best]
        return not self.limits and score > 1 - _SURE_SHARE * self.strangers

    def verdict(self, evidence: Evidence) -> tuple[str | None, float]:
        """The name, or None for a voice that is unknown, and the score."""
        (best,) = self._candidates(evidence, 1)
        return best.speaker if best.score >= self.pass_mark else None, best.score

    def identify(
        self, utterance: Utterance, evidence: Evidence | str, *, closed_set: bool, top: int
    ) -> Identification:
        if isinstance(evidence, str):
            return Identification(**_place(utterance), error=evidence)
        best, *_ = candidates = self._candidates(evidence, top)
        return Identification(
            **_place(utterance),
            speaker=best.speaker if closed_set or best.score >= self.pass_mark else None,
            score=best.score,
            candidates=candidates,
            seconds=evidence.seconds,
        )

    def verify(self, utterance: Utterance, evidence: Evidence | str, name: str) -> Verification:
        if isinstance(evidence, str):
            return Verification(**_place(utterance), error=evidence)
        score = float(self.ruling(evidence).claims[self.scorer.speakers.index(name)])
        speaker = name if score >= self.pass_mark else None
        return Verification(
            **_place(utterance),
            speaker=speaker,
            accepted=bool(speaker),
            score=score,
            seconds=evidence.seconds,
        )

    def _candidates(self, evidence: Evidence, top: int) -> list[Candidate]:
        ruling = self.naming(evidence)
        order = np.argsort(-ruling.evidence.merits, kind="stable")[:top]
        scores = np.minimum.accumulate(ruling.scores[order]).tolist()
        return list(map(Candidate, [self.scorer.speakers[i] for i in order], scores))


def _by_mixtures(evidence: Evidence) -> Ruling:
    """In a library that has an encoder, which only the default recipe may."""
    return Ruling(evidence, Calibration.of("default"))


def _place(utterance: Utterance) -> dict[str, Any]:
    """The id, with the times where the id is only the path of a longer recording."""
    if utterance.is_excerpt:
        return {"id": utterance.id, "start": utterance.start, "end": utterance.end}
    return {"id": utterance.id}
