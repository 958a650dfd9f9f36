"""A speaker's models from their clips, and how well they fit speech that they have not heard."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kowairo.features.speech import FRAME_RATE
from kowairo.library.store import Clip, Store
from kowairo.runtime.arrays import Array
from kowairo.voices.gmm.protocols import Band, Features, Summary

LEAST_SECONDS = 2.0  # of speech, to enrol
FOLDS = 3
_TRIAL_FRAMES = 3 * FRAME_RATE
_MOST_TRIALS = 48
_LUMP_FRAMES = 1500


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


class Lessons:
    """A speaker's clips, read from the library a piece at a time, or all at once to be sent."""

    def __init__(self, store: Store, clips: Sequence[Clip]) -> None:
        self.clips, self.shapes, self._store = clips, store.shapes(clips), store
        self._pieces: list[tuple[Clip, Features]] | None = None

    def __iter__(self) -> Iterator[tuple[Clip, Features]]:
        if self._pieces is not None:
            return iter(self._pieces)
        return ((clip, piece) for clip in self.clips for piece in self._store.features(clip))

    def __getstate__(self) -> dict[str, object]:
        return {"clips": self.clips, "shapes": self.shapes, "_pieces": list(self)}

    def frames_by_band(self, n_bands: int) -> Array:
        """The frames that fill each band. Wide-band audio fills the narrower ones too."""
        frames, bands = np.array(self.shapes, int).reshape(-1, 2).T
        return np.bincount(bands, frames, n_bands).cumsum().astype(int)


def learn(lessons: Lessons, band: Band, index: int) -> Learned:
    """Train on the clips that fill the band at this `index`, and cross-validate in three folds."""
    sizes = [frames for frames, filled in lessons.shapes if filled <= index]
    stride = -(-max(len(sizes), sum(sizes) // _TRIAL_FRAMES) // _MOST_TRIALS)
    folds, total = [Fold(band) for _ in range(FOLDS)], np.zeros(1)
    for n, (clip, i, rows) in enumerate(stretches(lessons, band, index)):
        folds[i].add(clip, rows, tried=n % stride == 0)
        total = total + rows.sum(axis=0)

    pooled, trials = [fold.pooled() for fold in folds], []
    for i, fold in enumerate(folds):
        bank = band.bank([band.train(band.pool(pooled[:i] + pooled[i + 1 :]))])
        ratios = band.ratios([summary for _, _, summary in fold.tried], [bank])[:, 0]
        trials += [Trial(*tried, ratios[n]) for n, tried in enumerate(fold.tried)]
    return Learned(band.train(band.pool(pooled)), trials, total / sum(sizes))


class Fold:
    """Stretches that will be tried keep their own summaries. The rest are summed up in lumps."""

    def __init__(self, band: Band) -> None:
        self.tried: list[tuple[Clip, int, Summary]] = []
        self._band, self._rest, self._waiting = band, list[Summary](), list[Array]()

    def add(self, clip: Clip, rows: Array, *, tried: bool) -> None:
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


def stretches(lessons: Lessons, band: Band, index: int) -> Iterator[tuple[Clip, int, Array]]:
    """Rows, a few seconds at a time, with their fold: a third of all the speech, in its order.

    A fold ends with a clip where it can, since the same clip flatters a model.
    """
    position, total = 0, sum(frames for frames, filled in lessons.shapes if filled <= index)
    for clip, piece in lessons:
        if piece.band > index:
            continue
        rows = band.rows(piece.values)
        whole = len(rows) < total // FOLDS - 1  # so that no fold can be skipped
        middle = position + len(rows) // 2
        size = min(_TRIAL_FRAMES, total / FOLDS / (1 if whole else 2))
        for part in np.array_split(rows, int(np.ceil(len(rows) / size))):
            yield clip, FOLDS * (middle if whole else position + len(part) // 2) // total, part
            position += len(part)
