"""The trials of an evaluation, and their error rates."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kowairo.evaluation.metrics import Detection
from kowairo.records.rates import Rate
from kowairo.runtime.arrays import Array


class Known(NamedTuple):
    """A clip of an enrolled speaker. One that could not be used has no answer."""

    speaker: str
    answer: str | None = None  # the likeliest speaker
    score: float = 0.0
    claim: float = 0.0  # the score of verifying it as its own speaker's
    seconds: float = 0.0


class Stranger(NamedTuple):
    """A clip against the library without its speaker."""

    speaker: str
    score: float
    claims: Array


@dataclass(frozen=True)
class Trials:
    """Every test clip also serves as a stranger's, with its speaker taken out of the library."""

    n_speakers: int
    threshold: float  # the score that a name needs
    failures: list[tuple[str, str]]
    known: list[Known] = field(default_factory=list)
    strangers: list[Stranger] = field(default_factory=list)
    parts: dict[str, Trials] = field(default_factory=dict)  # "mixtures" and "encoder", alone

    @cached_property
    def error(self) -> Rate:
        """Closed-set error."""
        return Rate.of([c.answer != c.speaker for c in self.known], [c.speaker for c in self.known])

    @cached_property
    def missed(self) -> Rate:
        """Enrolled speakers who are called unknown, or misnamed."""
        wrong = [c.answer != c.speaker or c.score < self.threshold for c in self.known]
        return Rate.of(wrong, [c.speaker for c in self.known])

    @cached_property
    def admitted(self) -> Rate:
        """Strangers who are given a name."""
        named = [c.score >= self.threshold for c in self.strangers]
        return Rate.of(named, [c.speaker for c in self.strangers])

    @cached_property
    def verification(self) -> Detection | None:
        if not self.strangers:
            return None
        false_claims = np.concatenate([clip.claims for clip in self.strangers])
        return Detection.of(np.array([clip.claim for clip in self.known]), false_claims)

    @cached_property
    def confusions(self) -> list[tuple[str, str, int]]:
        """A speaker, whom they were taken for, and how often. The most frequent come first."""
        pairs = Counter(
            (c.speaker, c.answer) for c in self.known if c.answer and c.answer != c.speaker
        )
        return [(speaker, answer, n) for (speaker, answer), n in pairs.most_common()]

    def summary(self) -> list[tuple[str, str, str, Any]]:
        """Rows of a measure, its value, its interval and its clips."""
        rates = {
            f"Closed-set error among {self.n_speakers}": self.error,
            "Speakers missed or misnamed": self.missed,
            "Strangers given a name": self.admitted,
        }
        rows: list[tuple[str, str, str, Any]] = [
            (name, f"{r.value:.1%}", r.interval, r.total) for name, r in rates.items() if r.total
        ]
        if self.verification:
            rows.append(("Equal error rate", f"{self.verification.equal_error:.1%}", "", ""))
            rows.append(("Minimum detection cost", f"{self.verification.least_cost:.3f}", "", ""))
        return rows

    def comparison(self) -> tuple[list[str], list[tuple[str, ...]]]:
        """With an encoder: a header, and rows of a measure with its value for each part."""
        parts = self.parts | {"fusion": self}
        summaries = zip(*(part.summary() for part in parts.values()), strict=True)
        return ["measure", *parts], [(rows[0][0], *(row[1] for row in rows)) for rows in summaries]

    def record(self) -> dict[str, Any]:
        """The figures as plain values. A part's have its name before theirs."""
        own = "error_rate", "missed", "strangers_named", "equal_error_rate"
        parts = {name: part.record() for name, part in self.parts.items()}
        return {
            "speakers": self.n_speakers,
            "clips": self.error.total,
            "errors": self.error.errors,
            "error_rate": self.error.value,
            "error_low": self.error.low,
            "error_high": self.error.high,
            "missed": self.missed.value,
            "strangers_named": self.admitted.value if self.strangers else None,
            "equal_error_rate": self.verification and self.verification.equal_error,
            "min_detection_cost": self.verification and self.verification.least_cost,
            **{f"{name}_{key}": part[key] for name, part in parts.items() for key in own},
            "confusions": [
                {"speaker": s, "taken_for": a, "clips": n} for s, a, n in self.confusions
            ],
        }
