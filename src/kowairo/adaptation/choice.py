"""Choosing the class count and the priors, and the model that follows from them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kowairo.adaptation.alignment import Accumulator
from kowairo.adaptation.mllr import SHAPES, Regression
from kowairo.adaptation.model import AcousticModel
from kowairo.adaptation.smoothing import VectorField, map_means, map_weights, residuals
from kowairo.errors import UsageError
from kowairo.runtime.arrays import Array

CRITERIA = ("heldout", "mdl", "textbook")
STAGES = ("mllr", "vfs", "map", "weights")
ALPHA = 30.0  # amid those that `study adaptation` found on digits and on dictation

# The priors that held-out data chooses among, in frames. The first serves when there is none.
_PRIORS = {
    "mllr": (300.0, 100.0, 1000.0, 3000.0),
    "map": (10.0, 2.0, 5.0, 25.0, 60.0),
    "vfs": (20.0, 5.0, 80.0),
    "weights": (20.0, 5.0, 10.0, 50.0, 150.0),
}


@dataclass(frozen=True)
class Method:
    """How to adapt.

    Parameters
    ----------
    classes
        The number of MLLR classes, or how to choose it: "mdl" is the criterion of Zhang and Furui,
        "heldout" cross-validates, and "textbook" is MDL with the true number of parameters.
    alpha
        α of "mdl".
    transform
        "full", "block" (statics and deltas apart) or "diagonal".
    stages
        Those that may be used, of "mllr", "vfs", "map" (of the means) and "weights" (MAP of the
        mixture weights). One that does not help on held-out speech is left out. By default
        they all may, but "weights" only for a small vocabulary.
    """

    classes: int | str = "mdl"
    alpha: float = ALPHA
    transform: str = "block"
    stages: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.classes not in CRITERIA and not (
            isinstance(self.classes, int) and self.classes > 0
        ):
            raise UsageError(
                f"The classes must be a number from 1, or one of {', '.join(CRITERIA)}, "
                f"not {self.classes}."
            )
        if self.transform not in SHAPES:
            raise UsageError(
                f"The transform must be one of {', '.join(SHAPES)}, not {self.transform}."
            )
        if self.stages is not None and not (self.stages and set(self.stages) <= set(STAGES)):
            raise UsageError(f"The stages must be some of {', '.join(STAGES)}, not {self.stages}.")
        if not 0 <= self.alpha < math.inf:
            raise UsageError(f"Alpha must be 0 or more, not {self.alpha}.")

    def allows(self, stage: str) -> bool:
        return self.stages is None or stage in self.stages


@dataclass(frozen=True)
class Settings:
    """What was chosen: the class count, and the prior of each stage that is used."""

    classes: int
    priors: dict[str, float]


def mdl_count(gains: Array, frames: float, alpha: float) -> int:
    """The paper's criterion, from the log-likelihood that 1, 2, ... classes gain."""
    penalties = alpha * np.log(np.arange(1, len(gains) + 1)) / 2 * math.log(max(frames, 2))
    return int(np.argmin(penalties - gains)) + 1


class Estimator:
    """Adapted models from statistics that are kept in folds, so that each can be held out."""

    def __init__(self, regression: Regression, folds: Sequence[Accumulator]) -> None:
        self._regression, self._model, self._folds = regression, regression.model, folds
        self.total = sum(folds[1:], folds[0])
        self._equations = regression.equations(self.total)
        self._held = [regression.equations(fold) for fold in folds if len(folds) > 1]
        self._rests = [self.total - fold for fold in folds if len(folds) > 1]
        self._seen = np.flatnonzero(self.total.choices[:, 0].any(axis=1))
        self._solved: dict[tuple[int | None, float], list[Array]] = {}

    def choose(self, method: Method) -> Settings:
        """A stage at a time. With nothing to hold out, each has its usual prior."""
        settings = Settings(0, {})
        if method.allows("mllr"):
            settings = self._choose_regression(method)
        for stage in "map", "vfs", "weights":
            if method.allows(stage):
                settings = self._choose_prior(settings, stage)
        return settings

    def bolder(self, settings: Settings, factor: float) -> Settings:
        """With lighter MAP priors, unless that costs half of the held-out gain."""
        light = {k: p / factor for k, p in settings.priors.items() if k in ("map", "weights")}
        bold = replace(settings, priors=settings.priors | light)
        before, after = (
            sum(self._mean_gain(s, f) + self._weight_gain(s, f) for f in range(len(self._held)))
            for s in (settings, bold)
        )
        return bold if after > before / 2 else settings

    def guess(self, method: Method) -> Settings:
        """MLLR as `choose` would have it, and the usual priors for the rest. It is far quicker."""
        settings = self._choose_regression(method) if method.allows("mllr") else Settings(0, {})
        others = {stage: _PRIORS[stage][0] for stage in ("map", "weights") if method.allows(stage)}
        return replace(settings, priors=settings.priors | others)

    def adapted(self, settings: Settings, without: int | None = None) -> AcousticModel:
        """From all the statistics, or from all but one fold."""
        weights = self._model.weights
        if "weights" in settings.priors:
            choices = (self.total if without is None else self._rests[without]).choices[self._seen]
            weights = weights.copy()
            weights[self._seen] = map_weights(
                weights[self._seen], choices, settings.priors["weights"]
            )
        return replace(self._model, means=self._means(settings, without), weights=weights)

    def gains(self, prior: float) -> Array:
        """The log-likelihood that 1, 2, ... classes gain on the speech that they were fitted to."""
        return self._regression.tree.by_count(self._equations.gains(self._transforms(None, prior)))

    def count(self, method: Method, prior: float) -> int:
        if isinstance(method.classes, int):
            return min(method.classes, self._regression.tree.n_leaves)
        if method.classes == "mdl":
            return mdl_count(self.gains(prior), self.total.frames, method.alpha)
        if method.classes == "textbook":
            gains = self.gains(prior)
            sizes = self._regression.n_parameters * np.arange(len(gains))
            return int(np.argmin(sizes / 2 * math.log(max(self.total.frames, 2)) - gains)) + 1
        return int(self._held_out_gains(prior).argmax()) + 1

    def _choose_regression(self, method: Method) -> Settings:
        counts = {prior: self.count(method, prior) for prior in _PRIORS["mllr"]}
        gains = {prior: self._held_out_gains(prior)[count - 1] for prior, count in counts.items()}
        prior = max(gains, key=gains.__getitem__)
        return Settings(counts[prior], {"mllr": prior}) if gains[prior] >= 0 else Settings(0, {})

    def _choose_prior(self, settings: Settings, stage: str) -> Settings:
        measure: Callable[[Settings, int], float] = (
            self._weight_gain if stage == "weights" else self._mean_gain
        )
        tried = [replace(settings, priors=settings.priors | {stage: p}) for p in _PRIORS[stage]]
        return max(
            [*tried, settings], key=lambda s: sum(measure(s, f) for f in range(len(self._held)))
        )

    def _held_out_gains(self, prior: float) -> Array:
        gains = np.zeros(len(self._regression.tree.parents))
        for fold, held in enumerate(self._held):
            gains += held.gains(self._transforms(fold, prior))
        return self._regression.tree.by_count(gains)

    def _mean_gain(self, settings: Settings, fold: int) -> float:
        counts, deviations = self._residuals[fold]
        moves = self._means(settings, fold) - self._model.means
        return float(np.vdot(moves * self._model.precisions, deviations - counts * moves / 2))

    def _weight_gain(self, settings: Settings, fold: int) -> float:
        if "weights" not in settings.priors:
            return 0.0
        choices, ratios, frames = self._weight_trials[fold]
        return float(
            choices @ np.log1p((ratios - 1) * frames / (frames + settings.priors["weights"]))
        )

    def _transforms(self, without: int | None, prior: float) -> list[Array]:
        if (without, prior) not in self._solved:
            equations = (
                self._equations if without is None else self._equations - self._held[without]
            )
            self._solved[without, prior] = self._regression.solve(equations, prior)
        return self._solved[without, prior]

    def _means(self, settings: Settings, without: int | None) -> Array:
        """MLLR gives the prior of VFS, and that the prior of MAP."""
        statistics, priors = (
            self.total if without is None else self._rests[without],
            settings.priors,
        )
        means = self._model.means.astype(np.float64)
        if "mllr" in priors:
            means = self._regression.means(
                self._transforms(without, priors["mllr"]), settings.classes
            )
        if "vfs" in priors:
            means = self._field.smoothed(means, statistics, priors["vfs"])
        return (
            map_means(self._model, means, statistics, priors["map"]) if "map" in priors else means
        )

    @cached_property
    def _field(self) -> VectorField:
        return VectorField(self._model, self.total)

    @cached_property
    def _residuals(self) -> list[tuple[Array, Array]]:
        return [residuals(self._model, self._model.means, fold) for fold in self._folds]

    @cached_property
    def _weight_trials(self) -> list[tuple[Array, ...]]:
        """For each weight that a fold uses: the fold's frames of it, its ratio to the old weight if
        the other folds alone set it, and their frames of its state.
        """
        trials, old = list[tuple[Array, ...]](), self._model.weights[self._seen]
        for held, rest in zip(self._folds, self._rests, strict=True):
            choices, others = held.choices[self._seen], rest.choices[self._seen]
            used = np.nonzero(choices)
            ratios = map_weights(old, others, 1e-9)[used] / old[used]
            trials.append((choices[used], ratios, others.sum(axis=2)[used[:2]]))
        return trials
