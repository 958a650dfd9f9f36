"""Minimum classification error training, by generalised probabilistic descent."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from kowairo.runtime.arrays import Array

# Some clips, in whatever form the learner takes, and their classes
type Batch = tuple[Any, Array]

BATCHES = 8  # an epoch
_PATIENCE = 3  # epochs
_NORMAL_STEP = 0.07  # standard deviations, at first


class Learner(Protocol):
    """The models of all S classes."""

    def scores(self, clips: Any) -> Array:
        """(C, S): g, the mean log-likelihood of each clip under each model."""

    def stepped(self, clips: Any, slopes: Array, size: float, *, normalised: bool) -> Self:
        """The models after a step down Σ slopes · g.

        A normalised step has this `size` in standard deviations, whatever the gradient's.
        """


@dataclass(frozen=True)
class MCE:
    """The options of minimum classification error training.

    Parameters
    ----------
    eta
        η: how much the nearest rivals outweigh the others. The paper's ∞ heeds only the nearest.
    gamma
        γ: the slope of the sigmoid loss. By default it follows the spread of the margins.
    step
        ε of the first update, for the paper's form: whole clips, the paper's parameters, and a
        step that falls to 0. By default, steps are normalised and clips are cropped at random.
    epochs
        The most passes over the data.
    held_out
        The share of the clips that decides when to stop. With 0, all the epochs are run.
    crop
        The mean rows in a crop. The default is the length of a short word, at 100 frames a second.
    """

    eta: float = math.inf
    gamma: float | None = None
    step: float | None = None
    epochs: int = 12
    held_out: float = 0.2
    crop: int = 30

    def __post_init__(self) -> None:
        for name in "eta", "gamma", "step", "epochs", "crop":
            if (value := getattr(self, name)) is not None and not value > 0:
                raise ValueError(f"MCE's {name} must be positive, not {value}.")
        if not 0 <= self.held_out < 1:
            raise ValueError(f"MCE's held_out must be from 0 to below 1, not {self.held_out}.")


@dataclass(frozen=True)
class Outcome:
    """What the held-out clips showed. With no `epochs`, the starting models were the best."""

    epochs: int
    clips: int
    errors_before: int
    errors_after: int

    @property
    def rates(self) -> tuple[float, float]:
        """The error rates before and after. They are NaN if nothing was held out."""
        total = self.clips or math.nan
        return self.errors_before / total, self.errors_after / total


def misclassification(scores: Array, labels: Array, eta: float) -> tuple[Array, Array]:
    """(C,): d of equations 15 and 16, and (C, S): its derivatives in the scores."""
    own = np.arange(len(labels)), labels
    rivals = scores.copy()
    rivals[own] = -np.inf
    best = rivals.max(axis=1)
    if math.isinf(eta):
        shares = (np.arange(scores.shape[1]) == rivals.argmax(axis=1)[:, None]).astype(float)
    else:
        shares = np.exp(eta * (rivals - best[:, None]))
        best = best + np.log(shares.sum(axis=1) / (scores.shape[1] - 1)) / eta
        shares /= shares.sum(axis=1, keepdims=True)
    shares[own] = -1
    return best - scores[own], shares


def loss(scores: Array, labels: Array, eta: float, gamma: float) -> tuple[float, Array]:
    """The sum of equation 17 over the clips, and (C, S): its derivatives in the scores."""
    measures, derivatives = misclassification(scores, labels, eta)
    losses = (1 + np.tanh(gamma * measures / 2)) / 2
    return float(losses.sum()), (gamma * losses * (1 - losses))[:, None] * derivatives


def descend[Models: Learner](
    models: Models, epoch: Callable[[], Iterable[Batch]], options: MCE
) -> Iterator[Models]:
    """The models after each epoch."""
    gamma = options.gamma
    for done in range(options.epochs):
        size = (options.step or _NORMAL_STEP) * (1 - done / options.epochs)
        for clips, labels in epoch():
            scores = models.scores(clips)
            gamma = gamma or _fitting_gamma(scores, labels, options.eta)
            _, slopes = loss(scores, labels, options.eta, gamma)
            models = models.stepped(clips, slopes, size, normalised=options.step is None)
        yield models


def train[Models: Learner](
    models: Models,
    epoch: Callable[[], Iterable[Batch]],
    held_out: Batch,
    options: MCE,
    report: Callable[[int], None],
) -> tuple[Models, Outcome]:
    """Descend while the held-out loss falls. The best models make no more errors than the first."""
    clips, labels = held_out
    first = models.scores(clips)
    gamma = 2 * _fitting_gamma(first, labels, math.inf)  # a count of errors, a little smoothed

    def judged(scores: Array) -> tuple[float, int]:
        return loss(scores, labels, math.inf, gamma)[0], int(
            (scores.argmax(axis=1) != labels).sum()
        )

    least, before = judged(first)
    best, outcome, stale = models, Outcome(0, len(labels), before, before), 0
    for done, later in enumerate(descend(models, epoch, options), 1):
        report(done)
        smooth, errors = judged(later.scores(clips))
        if smooth < least and errors <= before:
            best, least, stale = later, smooth, 0
            outcome = replace(outcome, epochs=done, errors_after=errors)
        elif (stale := stale + 1) == _PATIENCE:
            break
    return best, outcome


def _fitting_gamma(scores: Array, labels: Array, eta: float) -> float:
    """A slope at which the typical clip is a few widths of the sigmoid from the boundary."""
    return 3 / max(float(np.median(np.abs(misclassification(scores, labels, eta)[0]))), 1e-9)
