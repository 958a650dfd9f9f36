"""Minimum classification error training of a library, from its stored features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kowairo.errors import LibraryError
from kowairo.library.database import ConflictError
from kowairo.library.store import Enrolled, Store
from kowairo.mixture import mce
from kowairo.mixture.mce import MCE, Outcome
from kowairo.mixture.sequences import Sequences
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress
from kowairo.runtime.threads import serial_blas
from kowairo.voices.gmm.map_recipe import MapBand
from kowairo.voices.gmm.paper_recipe import PaperRecipe
from kowairo.voices.gmm.protocols import Recipe, Summary
from kowairo.voices.speech import EnrolmentData

MAX_SPEAKERS = 1000
_MOST_CROPS = 8000  # in all, or 12 a speaker
_MOST_FRAMES = 4_000_000  # in all, for the paper's recipe
_BLOCK, _FOLDS, _STRETCH_FRAMES = 128, 3, 300


def refine(store: Store, recipe: Recipe, options: MCE, progress: Progress) -> Outcome:
    """In the widest band that all the speakers share. Nothing is written until the end."""
    voices = store.voices()
    if not 2 <= len(voices) <= MAX_SPEAKERS:
        raise LibraryError(
            f"{store}: refining takes 2 to {MAX_SPEAKERS} speakers, and it has {len(voices)}"
        )
    index = max(voice.band for voice in voices)
    band = recipe.bands[index]
    with serial_blas():
        if isinstance(band, PaperRecipe):
            models, outcome = _mixtures(store, voices, band, options, progress)
        else:
            assert isinstance(band, MapBand)
            models, outcome = _corrections(store, voices, band, index, options, progress)
    with store.writing():
        if store.voices() != voices:
            raise ConflictError(f"{store}: it was changed meanwhile. Refine it again.")
        store.drop_refinement()
        if outcome.epochs:
            store.replace_models(
                f"mce/{index}", {v.id: m for v, m in zip(voices, models, strict=True)}
            )
            store.put_setting("refinement", {"band": index})
    return outcome


def _mixtures(
    store: Store, voices: Sequence[Enrolled], recipe: PaperRecipe, options: MCE, progress: Progress
) -> tuple[list[Array], Outcome]:
    mixtures, clips, labels = [], [], []
    stride = -(-sum(voice.frames for voice in voices) // _MOST_FRAMES)
    for label, voice in enumerate(voices):
        progress("Learning voices", label, len(voices))
        own = [piece.values for piece in store.enrolment_data(store.clips_of(voice.name))]
        mixtures.append(recipe.fit(np.concatenate(own)))
        clips += own[::stride]
        labels += [label] * len(own[::stride])
    trained, outcome = recipe.refined(
        mixtures, Sequences.of(clips), np.array(labels), options, progress
    )
    return [recipe.model(mixture) for mixture in trained], outcome


@dataclass(frozen=True)
class _Corrections:
    """An `mce.Learner` of changes to adapted models' weights and means. Clips are indices.

    An adapted model all but recites the speech that it was adapted to. So each crop starts from
    its llrs under models that have not heard it, and only the changes are learned from it.
    """

    llrs: Array  # (C, S)
    rows: Array  # (C, L): `standardised`
    changes: Array  # (S, L)

    def scores(self, clips: Array) -> Array:
        return self.llrs[clips] + self.rows[clips] @ self.changes.T

    def stepped(
        self, clips: Array, slopes: Array, size: float, *, normalised: bool
    ) -> _Corrections:
        gradients = slopes.T.astype(np.float32) @ self.rows[clips]
        if normalised:
            size *= np.sqrt(len(gradients)) / (np.linalg.norm(gradients) + 1e-30)
        return replace(self, changes=self.changes - float(size) * gradients)


def _stretches(data: EnrolmentData, band: MapBand, index: int) -> Iterator[tuple[int, Array]]:
    """Rows, a few seconds at a time, with their fold: a third of all the speech, in its order.

    A fold ends with a clip where it can, since the same clip flatters a model.
    """
    position, total = (
        0,
        sum(n for own in data.shapes.values() for n, filled in own if filled <= index),
    )
    for rows in (band.rows(piece) for piece in data if piece.band <= index):
        whole = len(rows) < total // _FOLDS - 1  # so that no fold can be skipped
        middle = position + len(rows) // 2
        size = min(_STRETCH_FRAMES, total / _FOLDS / (1 if whole else 2))
        for part in np.array_split(rows, int(np.ceil(len(rows) / size))):
            yield _FOLDS * (middle if whole else position + len(part) // 2) // total, part
            position += len(part)


def _corrections(
    store: Store,
    voices: Sequence[Enrolled],
    band: MapBand,
    index: int,
    options: MCE,
    progress: Progress,
) -> tuple[list[Array], Outcome]:
    rng, crops, partial = np.random.default_rng(0), [], []
    for label, voice in enumerate(voices):
        progress("Learning voices", label, len(voices))
        share = max(_MOST_CROPS / len(voices), 12) * 2 * options.crop / voice.frames
        folds: dict[int, Summary] = {}
        for fold, rows in _stretches(store.enrolment_data(store.clips_of(voice.name)), band, index):
            folds[fold] = band.pool([band.summarise(rows), *filter(None, [folds.get(fold)])])
            if rng.random() < share:
                held = rng.random() < options.held_out
                parts = np.array_split(
                    rows.astype(np.float16), max(len(rows) // (2 * options.crop), 1)
                )
                crops += [(fold, label, held, part) for part in parts]
        pooled = [folds[fold] for fold in range(_FOLDS)]
        partial.append([band.train(band.pool(pooled[:i] + pooled[i + 1 :])) for i in range(_FOLDS)])

    crops.sort(key=lambda crop: crop[0])
    llrs, standardised = [], list[Array]()
    for fold, models in enumerate(zip(*partial, strict=True)):
        banks = [band.bank(models[i : i + _BLOCK]) for i in range(0, len(models), _BLOCK)]
        own = [rows for at, _, _, rows in crops if at == fold]
        for i in range(0, len(own), _BLOCK):
            progress("Comparing", len(standardised), len(crops))
            summaries = [band.summarise(rows.astype(np.float32)) for rows in own[i : i + _BLOCK]]
            llrs.append(band.llrs(summaries, banks))
            standardised += map(band.standardised, summaries)

    labels, held_out = (np.array([crop[i] for crop in crops]) for i in (1, 2))
    if not held_out.any() or held_out.all():
        raise LibraryError(f"{store}: there is too little speech in it to hold some out")

    def epoch() -> Iterator[mce.Batch]:
        for part in np.array_split(
            rng.permutation(np.flatnonzero(~held_out)), min(mce.BATCHES, (~held_out).sum())
        ):
            yield part, labels[part]

    rows = np.stack(standardised)
    start = _Corrections(np.vstack(llrs), rows, np.zeros((len(voices), rows.shape[1]), np.float32))
    tests = np.flatnonzero(held_out), labels[held_out]
    best, outcome = mce.train(
        start, epoch, tests, options, lambda done: progress("Training", done, options.epochs)
    )
    enrolled = store.models([voice.id for voice in voices], f"gmm/{index}")
    return list(map(band.corrected, enrolled, best.changes, strict=True)), outcome
