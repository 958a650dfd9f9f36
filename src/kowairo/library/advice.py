"""What to tell somebody who is enrolling: too little speech, a stray clip, two names for one."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from kowairo.features.speech import FRAME_RATE
from kowairo.library.store import Clip, Store, Voice
from kowairo.runtime.arrays import Array
from kowairo.voices.gmm.protocols import Recipe
from kowairo.voices.gmm.training import Learned, Trial

GOOD_SECONDS = 8  # of speech
_NEIGHBOURS = 4
_STRAY = 0.3  # of the ratio that the speaker's other clips get
_TWIN = 0.85  # of the ratio that both speakers get on their own speech


class _Sketches:
    """Each voice's mean row, in the narrowest band. They only guide advice."""

    def __init__(self, stored: Mapping[str, bytes], width: int) -> None:
        self._names, self._places = list[str](), dict[str, int]()
        self._table = np.empty((0, width))
        for name, sketch in stored.items():
            if len(sketch) == 4 * width:
                self.put(name, np.nan_to_num(np.frombuffer(sketch, "<f4")))

    def put(self, name: str, sketch: Array) -> None:
        if (place := self._places.setdefault(name, len(self._names))) == len(self._names):
            self._names.append(name)
        if place >= len(self._table):
            self._table = np.resize(self._table, (2 * place + 1, len(sketch)))
        self._table[place] = sketch

    def nearest(self, sketch: Array, besides: str) -> list[str]:
        if not len(known := self._table[: len(self._names)]):
            return []
        variances = known[:: 1 + len(known) // 200].var(axis=0) + 1e-12
        order = np.argsort((known - sketch) ** 2 @ (1 / variances))[: _NEIGHBOURS + 1]
        return [name for i in order if (name := self._names[i]) != besides][:_NEIGHBOURS]


class Adviser:
    """Compares each new voice with the few nearest to it, so that a large library costs no more."""

    def __init__(self, store: Store, recipe: Recipe) -> None:
        self._store, self._recipe = store, recipe
        with store.reading():
            self._voices = {voice.speaker: voice for voice in store.voices()}
            self._stored = store.sketches()
        self._nearby: _Sketches | None = None

    def review(
        self, voice: Voice, bands: Mapping[int, Learned], new: Sequence[Clip]
    ) -> tuple[bytes, list[str]]:
        """A voice's sketch, and the advice on it. Later voices are compared with it too."""
        name, sketch, notes = voice.speaker, bands[max(bands)].mean.astype("<f4"), []
        if (seconds := voice.frames / FRAME_RATE) < GOOD_SECONDS:
            notes.append(
                f"{name} has {seconds:.1f} s of speech. With more speech, {GOOD_SECONDS} s or "
                "better 30, the voice is recognised far more often."
            )
        self._nearby = self._nearby or _Sketches(self._stored, len(sketch))
        nearest = self._nearby.nearest(sketch, besides=name)
        others = {other: self._ratios(other, voice, bands) for other in nearest}
        for other, (learned, ratios, expected) in others.items():
            if np.median(ratios) > _TWIN * max(learned.expected, expected, 1):
                notes.append(f"{name} and {other} sound like one person.")
        notes.extend(_strays(name, bands[voice.band].trials, others, {clip.id for clip in new}))
        self._voices[name] = voice
        self._nearby.put(name, sketch)
        return sketch.tobytes(), notes

    def _ratios(
        self, other: str, voice: Voice, bands: Mapping[int, Learned]
    ) -> tuple[Learned, Array, float]:
        """In their shared band: the voice, its trials under the other, and the other's own."""
        index = max(voice.band, self._voices[other].band)
        band, learned = self._recipe.bands[index], bands[index]
        bank = band.bank(self._store.models([other], index, staged=True))
        ratios = band.ratios([trial.summary for trial in learned.trials], [bank])[:, 0]
        return learned, ratios, self._voices[other].expected[index] or 0.0


def _strays(
    name: str,
    trials: Sequence[Trial],
    others: Mapping[str, tuple[Learned, Array, float]],
    new: set[int],
) -> Iterator[str]:
    by_clip = defaultdict(list)
    for trial in trials:
        by_clip[trial.clip].append(trial)
    ratios = {clip: np.mean([trial.ratio for trial in own]) for clip, own in by_clip.items()}
    usual = np.median(list(ratios.values()))
    for clip, ratio in ratios.items():
        long_enough = sum(trial.frames for trial in by_clip[clip]) >= FRAME_RATE
        if (
            clip.id not in new
            or not long_enough
            or len(ratios) < 3
            or usual < 1
            or ratio > _STRAY * usual
        ):
            continue
        like = [
            other
            for other, (learned, theirs, expected) in others.items()
            if any(
                r > max(t.ratio, expected / 2)
                for t, r in zip(learned.trials, theirs, strict=True)
                if t.clip == clip
            )
        ]
        if like:
            yield f"{clip.label} sounds more like {like[0]} than like the rest of {name}."
        else:
            yield f"{clip.label} does not sound like the rest of {name}. Is it somebody else?"
