"""How a clip fits each enrolled voice, before any calibration."""

from dataclasses import dataclass

from kowairo.runtime.arrays import Array


@dataclass(frozen=True)
class Evidence:
    """How one clip fits each of the S speakers.

    Refined models only decide the order. Scores come from the models as they were enrolled, for
    which they are calibrated, so refining never lets more strangers in.
    """

    llrs: Array  # (S,): mean log-likelihood ratios to the UBM
    refined: Array  # (S,): the same under the refined models, where there are any
    expected: Array  # (S,): the ratio that each speaker's own held-out speech got
    enrolled: Array  # (S,): the seconds of speech that each was learned from
    seconds: float
    cosines: Array | None = None  # (S,): the encoder's, if it has run

    @property
    def best(self) -> int:
        return int(self.refined.argmax())

    def among(self, speakers: Array) -> "Evidence":
        """As if only these were enrolled."""
        fields = self.llrs, self.refined, self.expected, self.enrolled
        llrs, refined, expected, enrolled = (field[speakers] for field in fields)
        cosines = None if self.cosines is None else self.cosines[speakers]
        return Evidence(llrs, refined, expected, enrolled, self.seconds, cosines)


@dataclass(frozen=True)
class Tally:
    """The frames of speech compared in each band, and their summed LLRs. These add up."""

    frames: Array  # (bands,)
    totals: Array  # (bands, 2, S): llrs and refined, or 0 where a speaker has no model
    seconds: float
    embedding: Array  # the sum of the windows'; (0,) if the encoder has not run

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(own + vars(other)[name] for name, own in vars(self).items()))
