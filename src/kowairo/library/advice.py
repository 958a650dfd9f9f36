"""What to tell somebody who is enrolling: too little speech, a stray clip, two names for one."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kowairo.features.vad import FRAME_RATE
from kowairo.library.store import Clip, Store
from kowairo.runtime.arrays import Array
from kowairo.runtime.spool import Spool
from kowairo.voices.gmm.protocols import Recipe
from kowairo.voices.gmm.training import Learned, Trial

GOOD_SECONDS = 8  # of speech
_NEIGHBOURS = 4
_STRAY = 0.3  # of the ratio that the speaker's other clips get
_TWIN = 0.85  # of the ratio that both speakers get on their own speech


class _Sketches:
    """Each voice's mean row, in the narrowest band. They only guide advice."""

    def __init__(self, stored: Mapping[str, Array], width: int) -> None:
        self._names, self._places = list[str](), dict[str, int]()
        self._table = np.empty((0, width))
        for name, sketch in stored.items():
            if sketch.shape == (width,):
                self.put(name, np.nan_to_num(sketch))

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

    def __init__(self, store: Store, recipe: Recipe, waiting: Spool[Any]) -> None:
        self._store, self._recipe, self._waiting = store, recipe, waiting
        with store.reading():
            self._voices, means = (
                {voice.name: voice for voice in store.voices()},
                store.every_model("mean"),
            )
        self._stored = {name: means[v.id] for name, v in self._voices.items() if v.id in means}
        self._new: dict[str, int] = {}
        self._nearby: _Sketches | None = None

    def review(
        self, name: str, place: int, bands: Mapping[int, Learned], new: Sequence[Clip]
    ) -> list[str]:
        """The advice on the voice that waits at this place. Later ones are compared with it too."""
        voice, notes = self._waiting[place], []
        sketch = voice.models["mean"]
        if (seconds := voice.frames / FRAME_RATE) < GOOD_SECONDS:
            notes.append(
                f"{name} has {seconds:.1f} s of speech. With more speech, {GOOD_SECONDS} s or "
                "better 30, the voice is recognised far more often."
            )
        self._nearby = self._nearby or _Sketches(self._stored, len(sketch))
        nearest = self._nearby.nearest(sketch, besides=name)
        others = {other: self._llrs(other, voice.band, bands) for other in nearest}
        for other, (learned, llrs, expected) in others.items():
            if np.median(llrs) > _TWIN * max(learned.expected, expected, 1):
                notes.append(f"{name} and {other} sound like one person.")
        notes.extend(
            _strays(name, bands[voice.band].trials, others, {clip.id: clip.label for clip in new})
        )
        self._new[name] = place
        self._nearby.put(name, sketch)
        return notes

    def _llrs(
        self, other: str, own: int, bands: Mapping[int, Learned]
    ) -> tuple[Learned, Array, float]:
        """In their shared band: the voice, its trials under the other, and the other's own."""
        theirs: Any = self._waiting[self._new[other]] if other in self._new else self._voices[other]
        index = max(own, theirs.band)
        model, expected = (
            theirs.models[kind] if other in self._new else self._store.models([theirs.id], kind)[0]
            for kind in (f"gmm/{index}", "held-out")
        )
        band, learned = self._recipe.bands[index], bands[index]
        llrs = band.llrs([trial.summary for trial in learned.trials], [band.bank([model])])[:, 0]
        return learned, llrs, expected[index]


def _strays(
    name: str,
    trials: Sequence[Trial],
    others: Mapping[str, tuple[Learned, Array, float]],
    new: dict[int, str],
) -> Iterator[str]:
    by_clip = defaultdict(list)
    for trial in trials:
        by_clip[trial.clip].append(trial)
    llrs = {clip: np.mean([trial.llr for trial in own]) for clip, own in by_clip.items()}
    usual = np.median(list(llrs.values()))
    for clip, ratio in llrs.items():
        long_enough = sum(trial.frames for trial in by_clip[clip]) >= FRAME_RATE
        if (
            clip not in new
            or not long_enough
            or len(llrs) < 3
            or usual < 1
            or ratio > _STRAY * usual
        ):
            continue
        like = [
            other
            for other, (learned, theirs, expected) in others.items()
            if any(
                r > max(t.llr, expected / 2)
                for t, r in zip(learned.trials, theirs, strict=True)
                if t.clip == clip
            )
        ]
        if like:
            yield f"{new[clip]} sounds more like {like[0]} than like the rest of {name}."
        else:
            yield f"{new[clip]} does not sound like the rest of {name}. Is it somebody else?"
