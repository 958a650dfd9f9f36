"""From a decision to an answer with a name."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kowairo.corpus import Utterance
from kowairo.library.results import Candidate, Identification, Verification
from kowairo.library.scorer import Scorer
from kowairo.runtime.arrays import Array
from kowairo.voices.scoring.decision import DecisionRule
from kowairo.voices.scoring.evidence import Evidence, Tally


class Identifier:
    """A library's voices as they were when it was made, and its rule for naming them."""

    def __init__(self, scorer: Scorer, rule: DecisionRule) -> None:
        self.scorer, self.rule, self.encoder = scorer, rule, scorer.encoder
        self.names = [voice.name for voice in scorer.voices]

    def tally(self, clips: Sequence[Array], rate: int) -> Tally | None:
        return self.scorer.tally(clips, rate)

    def evidence(self, tally: Tally) -> Evidence:
        return self.scorer.evidence(tally)

    def verdict(self, evidence: Evidence) -> tuple[str | None, float]:
        """The name, or None for a voice that is unknown, and the score."""
        (best,) = self._candidates(evidence, 1)
        return best.speaker if best.score >= self.rule.threshold else None, best.score

    def identify(
        self, utterance: Utterance, evidence: Evidence | str, *, closed_set: bool, top: int
    ) -> Identification:
        if isinstance(evidence, str):
            return Identification(**_place(utterance), error=evidence)
        best, *_ = candidates = self._candidates(evidence, top)
        return Identification(
            **_place(utterance),
            speaker=best.speaker if closed_set or best.score >= self.rule.threshold else None,
            score=best.score,
            candidates=candidates,
            seconds=evidence.seconds,
        )

    def verify(self, utterance: Utterance, evidence: Evidence | str, name: str) -> Verification:
        if isinstance(evidence, str):
            return Verification(**_place(utterance), error=evidence)
        score = float(self.rule.calibrated(evidence).claims[self.names.index(name)])
        speaker = name if score >= self.rule.threshold else None
        return Verification(
            **_place(utterance),
            speaker=speaker,
            accepted=bool(speaker),
            score=score,
            seconds=evidence.seconds,
        )

    def _candidates(self, evidence: Evidence, top: int) -> list[Candidate]:
        calibrated = self.rule.naming(evidence)
        order = np.argsort(-calibrated.evidence.refined, kind="stable")[:top]
        scores = np.minimum.accumulate(calibrated.scores[order]).tolist()
        return list(map(Candidate, [self.names[i] for i in order], scores))


def _place(utterance: Utterance) -> dict[str, Any]:
    """The id, with the times where the id is only the path of a longer recording."""
    if utterance.is_excerpt:
        return {"id": utterance.id, "start": utterance.start, "end": utterance.end}
    return {"id": utterance.id}
