"""From evidence to an answer: a name or unknown, accepted or not."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kowairo.arrays import Array
from kowairo.corpus import Utterance
from kowairo.errors import UsageError
from kowairo.speakers.calibration import Calibration
from kowairo.speakers.results import Candidate, Identification, Verification
from kowairo.speakers.scoring import Evidence, Scorer

STRANGERS = 0.05


@dataclass(frozen=True)
class Judge:
    """A library's voices, and the share of `strangers` that may be taken for one of them."""

    scorer: Scorer
    calibration: Calibration
    strangers: float = STRANGERS

    def __post_init__(self) -> None:
        if not 0 < self.strangers < 1:
            raise UsageError(
                f"The share of strangers must be between 0 and 1, as in 0.05, not {self.strangers}."
            )

    def passes(self, score: float | Array) -> Any:
        return score >= 1 - self.strangers

    def identify(
        self, utterance: Utterance, evidence: Evidence | str, *, closed_set: bool, top: int
    ) -> Identification:
        if isinstance(evidence, str):
            return Identification(**_place(utterance), error=evidence)
        order = np.argsort(-evidence.merits, kind="stable")[:top]
        scores = np.minimum.accumulate(self.calibration.scores(evidence)[order]).tolist()
        names = [self.scorer.speakers[i] for i in order]
        return Identification(
            **_place(utterance),
            speaker=names[0] if closed_set or self.passes(scores[0]) else None,
            score=scores[0],
            candidates=list(map(Candidate, names, scores)),
            seconds=evidence.seconds,
        )

    def verify(self, utterance: Utterance, evidence: Evidence | str, name: str) -> Verification:
        if isinstance(evidence, str):
            return Verification(**_place(utterance), error=evidence)
        score = float(self.calibration.claims(evidence)[self.scorer.speakers.index(name)])
        speaker = name if self.passes(score) else None
        return Verification(
            **_place(utterance),
            speaker=speaker,
            accepted=bool(speaker),
            score=score,
            seconds=evidence.seconds,
        )


def _place(utterance: Utterance) -> dict[str, Any]:
    """The id, with the times where the id is only the path of a longer recording."""
    if utterance.is_excerpt:
        return {"id": utterance.id, "start": utterance.start, "end": utterance.end}
    return {"id": utterance.id}
