"""A mixture for each class, trained together to make fewer errors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kowairo.mixture import mce
from kowairo.mixture.estep import accumulate
from kowairo.mixture.families import Family
from kowairo.mixture.gradient import (
    Direction,
    as_in_the_paper,
    gradient,
    moments_for,
    moved,
    without_units,
)
from kowairo.mixture.mce import MCE, Outcome
from kowairo.mixture.model import Mixture
from kowairo.mixture.rows import Rows
from kowairo.mixture.sequences import Sequences
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress, silent

_NEGLIGIBLE = 1e-3  # of the steepest clip's slope


@dataclass(frozen=True)
class Classes:
    """An `mce.Learner` of `Sequences`."""

    family: Family
    mixtures: Sequence[Mixture]
    log_priors: Array | float = 0.0

    def scores(self, clips: Sequences) -> Array:
        return clips.scores(self.mixtures) + self.log_priors / clips.lengths[:, None]

    def gradients(self, clips: Sequences, slopes: Array) -> list[Direction | None]:
        """Of Σ slopes · g: for each model, one E-step with signed weights on the rows."""
        return [
            self._gradient(m, clips, own) for m, own in zip(self.mixtures, slopes.T, strict=True)
        ]

    def stepped(self, clips: Sequences, slopes: Array, size: float, *, normalised: bool) -> Classes:
        slopes = slopes * (np.abs(slopes) > _NEGLIGIBLE * np.abs(slopes).max())
        follow = without_units if normalised else as_in_the_paper
        gradients = self.gradients(clips, slopes)
        changes = [g and follow(m, g) for m, g in zip(self.mixtures, gradients, strict=True)]
        if normalised:
            squares = [
                g.dot(change) / len(g.logits)
                for g, change in zip(gradients, changes, strict=True)
                if g and change
            ]
            size /= np.sqrt(sum(squares) / len(changes)) + 1e-300
        pairs = zip(self.mixtures, changes, strict=True)
        return replace(self, mixtures=[moved(m, c, -size) if c else m for m, c in pairs])

    def _gradient(self, mixture: Mixture, clips: Sequences, slopes: Array) -> Direction | None:
        if not len(heeded := np.flatnonzero(slopes)):
            return None
        clips = clips[heeded]
        weights = np.repeat(slopes[heeded] / clips.lengths, clips.lengths)
        rows = Rows(clips.values, weights, clips.portable)
        single = clips.values.dtype == np.float32
        found = accumulate(mixture.density, rows, moments_for(mixture), float32=single, exact=False)
        return gradient(self.family, mixture, found)


def discriminate(
    start: Classes,
    refit: Callable[[Array], Sequence[Mixture]],
    clips: Sequences,
    labels: Array,
    options: MCE,
    rng: np.random.Generator,
    progress: Progress = silent,
) -> tuple[Classes, Outcome]:
    """Train models, which were fitted to all the clips, by MCE.

    Clips that a model was fitted to cannot judge it. So a rehearsal, on models that `refit` makes
    from the other rows, finds the number of epochs. The real run then uses all the data.
    """
    pieces, classes, held = _hold_out(clips, labels, options, rng)
    outcome = Outcome(options.epochs, 0, 0, 0)
    if held.any():
        trial = replace(start, mixtures=refit(np.repeat(~held, pieces.lengths)))
        _, outcome = mce.train(
            trial,
            _epochs(pieces[~held], classes[~held], options, rng),
            _tests(pieces[held], classes[held], options),
            options,
            lambda done: progress("Rehearsing", done, options.epochs),
        )
    trained, later = start, mce.descend(start, _epochs(clips, labels, options, rng), options)
    for done in range(outcome.epochs):
        progress("Training", done, outcome.epochs)
        trained = next(later)
    return trained, outcome


def _cut(clips: Sequences, labels: Array, counts: Array) -> tuple[Sequences, Array]:
    """Each clip in so many nearly equal parts."""
    owners = np.repeat(np.arange(len(clips)), counts)
    ranks = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
    return replace(clips, lengths=(clips.lengths[owners] + ranks) // counts[owners]), labels[owners]


def _hold_out(
    clips: Sequences, labels: Array, options: MCE, rng: np.random.Generator
) -> tuple[Sequences, Array, Array]:
    """The clips, cut where a class has too few, and which are held out: a share of each class."""
    counts = -(-5 // np.bincount(labels))[labels]
    clips, labels = _cut(clips, labels, np.clip(clips.lengths // options.crop, 1, counts))
    held = np.zeros(len(clips), bool)
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(labels == label))
        held[members[: min(round(options.held_out * len(members)), len(members) - 1)]] = True
    return clips, labels, held


def _tests(clips: Sequences, labels: Array, options: MCE) -> mce.Batch:
    return _cut(clips, labels, np.maximum(clips.lengths // (3 * options.crop // 2), 1))


def _epochs(
    clips: Sequences, labels: Array, options: MCE, rng: np.random.Generator
) -> Callable[[], Iterator[mce.Batch]]:
    def epoch() -> Iterator[mce.Batch]:
        owners, starts, lengths = np.arange(len(clips)), clips.starts, clips.lengths
        if options.step is None:
            owners = np.repeat(owners, np.maximum(lengths // options.crop, 1))
            wanted = np.ceil(options.crop * rng.uniform(0.5, 1.5, len(owners))).astype(int)
            lengths = np.minimum(wanted, lengths[owners])
            starts = starts[owners] + rng.integers(clips.lengths[owners] - lengths + 1)
        for part in np.array_split(rng.permutation(len(owners)), min(mce.BATCHES, len(owners))):
            yield clips.spans(starts[part], lengths[part]), labels[owners[part]]

    return epoch
