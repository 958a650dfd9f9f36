"""Choosing the class count, and the model that follows from it and from the priors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kowairo.adaptation.alignment import Accumulator
from kowairo.adaptation.mllr import SHAPES, Equations, Regression, Transforms
from kowairo.adaptation.model import AcousticModel
from kowairo.adaptation.smoothing import VectorField, map_means, map_weights, pooled_weights
from kowairo.errors import UsageError
from kowairo.runtime.arrays import Array

CRITERIA = ("heldout", "mdl", "textbook")
ESTIMATORS = ("map", "ml")
STAGES = ("mllr", "vfs", "map", "weights")


class Defaults(NamedTuple):
    """Set by word error (scripts/fit_adaptation.py), for which likelihood is a poor guide."""

    alpha: float
    priors: dict[str, float]  # of each stage, in frames


# Many classes, and a state's own mixture weights, favour the words that were heard. That helps
# commands, and harms dictation until there is much speech.
FREE_TEXT = Defaults(1000.0, {"mllr": 300.0, "vfs": 20.0, "map": 4.0, "weights": 50.0})
COMMANDS = Defaults(30.0, {"mllr": 100.0, "vfs": 20.0, "map": 1.0, "weights": 1.0})
_ML_ALPHA = 2500.0  # from the study: with no prior, too many classes do great harm


@dataclass(frozen=True)
class Method:
    """How to adapt.

    Parameters
    ----------
    classes
        The number of MLLR classes, or how to choose it: "mdl" is the criterion of Zhang and Furui,
        "heldout" cross-validates, and "textbook" is MDL with the true number of parameters.
    alpha
        α of "mdl". The default is 1,000, 30 for a small vocabulary, and 2,500 for "ml".
    transform
        "full", "block" (statics and deltas apart) or "diagonal".
    stages
        Those to use, of "mllr", "vfs", "map" (of the means) and "weights" (MAP of the mixture
        weights). The default is all but "vfs", or "mllr" alone with the paper's estimator.
    estimator
        Of the transforms. "map" draws each class towards its parent. "ml" is the paper's:
        maximum likelihood, with no prior.
    """

    classes: int | str = "mdl"
    alpha: float | None = None
    transform: str = "block"
    stages: Sequence[str] | None = None
    estimator: str = "map"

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
        if self.alpha is not None and not 0 <= self.alpha < math.inf:
            raise UsageError(f"Alpha must be 0 or more, not {self.alpha}.")
        if self.estimator not in ESTIMATORS:
            raise UsageError(
                f"The estimator must be one of {', '.join(ESTIMATORS)}, not {self.estimator}."
            )

    def priors(self, usual: dict[str, float]) -> dict[str, float]:
        """Those of its stages, from the `usual` ones."""
        is_ml = self.estimator == "ml"
        stages = self.stages or (["mllr"] if is_ml else ["mllr", "map", "weights"])
        return {s: 0.0 if is_ml and s == "mllr" else usual[s] for s in STAGES if s in stages}


@dataclass(frozen=True)
class Settings:
    """What was chosen: the class count, and the prior of each stage that is used."""

    classes: int
    priors: dict[str, float]


def description_lengths(gains: Array, frames: float, alpha: float) -> Array:
    """The paper's criterion, from the log-likelihood that 1, 2, ... classes gain."""
    return alpha * np.log(np.arange(1, len(gains) + 1)) / 2 * math.log(max(frames, 2)) - gains


class Estimator:
    """Adapted models from statistics that are kept in folds, so that each can be held out."""

    def __init__(self, regression: Regression, folds: Sequence[Accumulator]) -> None:
        self._regression, self._model, self._folds = regression, regression.model, folds
        self.total = sum(folds[1:], folds[0])
        self._solved: dict[tuple[int | None, float], Transforms] = {}

    def choose(self, method: Method, defaults: Defaults) -> Settings:
        priors = method.priors(defaults.priors)
        if "mllr" not in priors:
            return Settings(0, priors)
        if isinstance(method.classes, int):
            return Settings(min(method.classes, self._regression.tree.n_leaves), priors)
        usual = _ML_ALPHA if method.estimator == "ml" else defaults.alpha
        alpha = usual if method.alpha is None else method.alpha
        return Settings(int(self.costs(method.classes, priors["mllr"], alpha).argmin()) + 1, priors)

    def adapted(self, settings: Settings, without: int | None = None) -> AcousticModel:
        """From all the statistics, or from all but one fold. Each stage is the next one's prior."""
        model, priors = self._model, settings.priors
        statistics = self.total if without is None else self.total - self._folds[without]
        means, weights = model.means.astype(np.float64), model.weights
        if "mllr" in priors:
            transforms = self._transforms(without, priors["mllr"])
            means = self._regression.means(transforms, settings.classes)
        if "vfs" in priors:
            means = VectorField(model, statistics).smoothed(means, statistics, priors["vfs"])
        if "map" in priors:
            means = map_means(model, means, statistics, priors["map"])
        if "weights" in priors:
            weights = pooled_weights(model, statistics.choices)
            seen = statistics.choices[:, 0].any(axis=1)
            weights[seen] = map_weights(weights[seen], statistics.choices[seen], priors["weights"])
        return replace(model, means=means, weights=weights)

    def gains(self, prior: float) -> Array:
        """The log-likelihood that 1, 2, ... classes gain on the speech that they were fitted to."""
        return self._regression.tree.by_count(self._equations.gains(self._transforms(None, prior)))

    def held_out_gains(self, prior: float) -> Array:
        """The same, on each fold in turn when it is held out. A single fold gives zeros."""
        gains = np.zeros(len(self._regression.tree.parents))
        for fold, held in enumerate(self._held):
            gains += held.gains(self._transforms(fold, prior))
        return self._regression.tree.by_count(gains)

    def costs(self, criterion: str, prior: float, alpha: float) -> Array:
        """What one of the `CRITERIA` minimises, for 1, 2, ... classes."""
        if criterion == "heldout":
            return -self.held_out_gains(prior)
        gains, frames = self.gains(prior), self.total.frames
        if criterion == "mdl":
            return description_lengths(gains, frames, alpha)
        sizes = self._regression.n_parameters * np.arange(len(gains))
        return sizes / 2 * math.log(max(frames, 2)) - gains

    def _transforms(self, without: int | None, prior: float) -> Transforms:
        if (without, prior) not in self._solved:
            equations = (
                self._equations if without is None else self._equations - self._held[without]
            )
            self._solved[without, prior] = self._regression.solve(equations, prior)
        return self._solved[without, prior]

    @cached_property
    def _equations(self) -> Equations:
        return self._regression.equations(self.total)

    @cached_property
    def _held(self) -> list[Equations]:
        return [self._regression.equations(fold) for fold in self._folds if len(self._folds) > 1]
