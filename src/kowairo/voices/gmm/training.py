"""A speaker's models from their clips, and how well they fit speech that they have not heard."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kowairo.features.vad import FRAME_RATE
from kowairo.runtime.arrays import Array
from kowairo.voices.gmm.protocols import Band, Recipe, Summary
from kowairo.voices.speech import EnrolmentData

LEAST_SECONDS = 2.0  # of speech, to enrol
FOLDS = 3
_TRIAL_FRAMES = 3 * FRAME_RATE
_MOST_TRIALS = 48
_LUMP_FRAMES = 1500


@dataclass(frozen=True)
class Trial:
    """A few seconds of a clip, and their llr under a model trained without that clip."""

    clip: int
    frames: int
    summary: Summary
    llr: float


@dataclass(frozen=True)
class Learned:
    """A speaker in one band."""

    model: Array
    trials: list[Trial]
    mean: Array  # of the rows

    @property
    def expected(self) -> float:
        llrs, frames = zip(*((trial.llr, trial.frames) for trial in self.trials), strict=True)
        return float(np.average(llrs, weights=frames))


def train(recipe: Recipe, data: EnrolmentData) -> dict[int, Learned]:
    """In each band that has enough of the voice: the least speech, and a fair share of it all."""
    frames, bands = np.array(data.shapes, int).reshape(-1, 2).T
    filling = np.bincount(bands, frames, len(recipe.bands)).cumsum()  # a wide band fills the others
    enough = filling >= max(LEAST_SECONDS * FRAME_RATE, min(data.frames / 3, 20 * FRAME_RATE))
    return {i: learn(data, band, i) for i, band in enumerate(recipe.bands) if enough[i]}


def learn(data: EnrolmentData, band: Band, index: int) -> Learned:
    """Train on the clips that fill the band at this `index`, and cross-validate in three folds."""
    sizes = [frames for frames, filled in data.shapes if filled <= index]
    stride = -(-max(len(sizes), sum(sizes) // _TRIAL_FRAMES) // _MOST_TRIALS)
    folds, total = [Fold(band) for _ in range(FOLDS)], np.zeros(1)
    for n, (clip, i, rows) in enumerate(stretches(data, band, index)):
        folds[i].add(clip, rows, tried=n % stride == 0)
        total = total + rows.sum(axis=0)

    pooled, trials = [fold.pooled() for fold in folds], []
    for i, fold in enumerate(folds):
        bank = band.bank([band.train(band.pool(pooled[:i] + pooled[i + 1 :]))])
        llrs = band.llrs([summary for _, _, summary in fold.tried], [bank])[:, 0]
        trials += [Trial(*tried, llrs[n]) for n, tried in enumerate(fold.tried)]
    return Learned(band.train(band.pool(pooled)), trials, total / sum(sizes))


class Fold:
    """Stretches that will be tried keep their own summaries. The rest are summed up in lumps."""

    def __init__(self, band: Band) -> None:
        self.tried: list[tuple[int, int, Summary]] = []
        self._band, self._rest, self._waiting = band, list[Summary](), list[Array]()

    def add(self, clip: int, rows: Array, *, tried: bool) -> None:
        if tried or not self.tried:
            self.tried.append((clip, len(rows), self._band.summarise(rows)))
            return
        self._waiting.append(rows)
        if sum(map(len, self._waiting)) > _LUMP_FRAMES:
            self._flush()

    def pooled(self) -> Summary:
        self._flush()
        return self._band.pool(self._rest + [summary for _, _, summary in self.tried])

    def _flush(self) -> None:
        if self._waiting:
            lump = self._band.summarise(np.concatenate(self._waiting))
            self._rest, self._waiting = [self._band.pool([*self._rest, lump])], []


def stretches(data: EnrolmentData, band: Band, index: int) -> Iterator[tuple[int, int, Array]]:
    """Rows, a few seconds at a time, with their fold: a third of all the speech, in its order.

    A fold ends with a clip where it can, since the same clip flatters a model.
    """
    position, total = 0, sum(frames for frames, filled in data.shapes if filled <= index)
    for clip, piece in data:
        if piece.band > index:
            continue
        rows = band.rows(piece)
        whole = len(rows) < total // FOLDS - 1  # so that no fold can be skipped
        middle = position + len(rows) // 2
        size = min(_TRIAL_FRAMES, total / FOLDS / (1 if whole else 2))
        for part in np.array_split(rows, int(np.ceil(len(rows) / size))):
            yield clip, FOLDS * (middle if whole else position + len(part) // 2) // total, part
            position += len(part)
