"""A speaker's models from their clips, and how well they fit speech that they have not heard."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kowairo.arrays import Array
from kowairo.features.speech import FRAME_RATE
from kowairo.speakers.recipe import Band, Summary
from kowairo.speakers.store import Clip, Store

LEAST_SECONDS = 2.0  # of speech, to enrol
_FOLDS = 3
_TRIAL_FRAMES = 3 * FRAME_RATE
_MOST_TRIALS = 96


@dataclass(frozen=True)
class Trial:
    """A few seconds of a clip, and their ratio under a model trained without that clip."""

    clip: Clip
    frames: int
    summary: Summary
    ratio: float


@dataclass(frozen=True)
class Learned:
    """A speaker in one band."""

    model: Array
    trials: list[Trial]
    mean: Array  # of the rows

    @property
    def expected(self) -> float:
        ratios, frames = zip(*((trial.ratio, trial.frames) for trial in self.trials), strict=True)
        return float(np.average(ratios, weights=frames))


def frames_by_band(store: Store, clips: Sequence[Clip], n_bands: int) -> Array:
    """The frames that fill each band. Wide-band audio fills the narrower ones too."""
    frames, bands = np.array(store.shapes(clips), int).reshape(-1, 2).T
    return np.bincount(bands, frames, n_bands).cumsum().astype(int)


def learn(store: Store, clips: Sequence[Clip], band: Band, index: int) -> Learned:
    """Train on the clips that fill the band at this `index`, and cross-validate in three folds."""
    sizes = [frames for frames, filled in store.shapes(clips) if filled <= index]
    stride = -(-max(len(sizes), sum(sizes) // _TRIAL_FRAMES) // _MOST_TRIALS)
    folds: list[list[Summary]] = [[] for _ in range(_FOLDS)]
    kept: list[list[tuple[Clip, int, Summary]]] = [[] for _ in range(_FOLDS)]
    total = np.zeros(1)
    for n, (clip, fold, rows) in enumerate(_stretches(store, clips, band, index, sum(sizes))):
        summary = band.summarise(rows)
        folds[fold].append(summary)
        if len(folds[fold]) > 16:
            folds[fold] = [band.pool(folds[fold])]
        if n % stride == 0 or not kept[fold]:
            kept[fold].append((clip, len(rows), summary))
        total = total + rows.sum(axis=0)

    pooled = [band.pool(summaries) for summaries in folds]
    trials = []
    for fold, held in enumerate(kept):
        bank = band.bank([band.train(band.pool(pooled[:fold] + pooled[fold + 1 :]))])
        ratios = band.ratios([summary for _, _, summary in held], [bank])[:, 0]
        trials += [Trial(*stretch, ratio) for stretch, ratio in zip(held, ratios, strict=True)]
    return Learned(band.train(band.pool(pooled)), trials, total / sum(sizes))


def _stretches(
    store: Store, clips: Sequence[Clip], band: Band, index: int, total: int
) -> Iterator[tuple[Clip, int, Array]]:
    """Rows, a few seconds at a time, with their fold: a third of all the speech, in its order.

    A fold ends with a clip where it can, since the same clip flatters a model.
    """
    position = 0
    for clip in clips:
        for piece in store.features(clip):
            if piece.band > index:
                continue
            rows = band.rows(piece.values)
            whole = len(rows) <= total / _FOLDS
            middle = position + len(rows) // 2
            size = min(_TRIAL_FRAMES, total / _FOLDS / (1 if whole else 2))
            for part in np.array_split(rows, int(np.ceil(len(rows) / size))):
                yield clip, _FOLDS * (middle if whole else position + len(part) // 2) // total, part
                position += len(part)
