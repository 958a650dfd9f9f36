"""Comparing speech with every voice of a library, on the band that they share."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from kowairo.arrays import Array
from kowairo.corpus import Piece, Utterance
from kowairo.errors import LibraryError
from kowairo.features.speech import FRAME_RATE
from kowairo.progress import Progress
from kowairo.speakers.hearing import NO_SPEECH, hear
from kowairo.speakers.recipe import Features, Recipe, Summary
from kowairo.speakers.store import Store
from kowairo.threads import serial_blas

_BANK_SIZE = 128  # voices
_KEPT_BANKS = 4  # a larger library is read again for each batch, so that memory stays bounded
_BATCH = 64  # pieces

# A piece of speech: its frames, and its summary in each band that it will be compared in
Probe: TypeAlias = tuple[int, dict[int, Summary]]


@dataclass(frozen=True)
class Evidence:
    """How one clip fits each of the S speakers."""

    ratios: Array  # (S,): mean log-likelihood ratios to the background
    expected: Array  # (S,): what each speaker's own held-out speech got
    seconds: float
    band: int


@dataclass(frozen=True)
class Tally:
    """The frames of speech compared in each band, and their summed ratios. These add up."""

    frames: Array  # (bands,)
    totals: Array  # (bands, S); 0 where a speaker has no model
    heard: int

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.frames + other.frames, self.totals + other.totals, self.heard + other.heard)


class Scorer:
    """The voices of a library as they were when it was made."""

    def __init__(self, store: Store, recipe: Recipe) -> None:
        self.recipe, self._store = recipe, store
        voices = store.voices()
        if not voices:
            raise LibraryError(f"{store}: nobody is enrolled in it")
        self.speakers = [voice.speaker for voice in voices]
        self._expected = np.array([voice.expected for voice in voices], float).T  # (bands, S)
        self._own_bands = np.array([voice.band for voice in voices])
        self._banks: dict[int, list[Any]] = {}

    def weigh(
        self, utterances: Sequence[Utterance], progress: Progress
    ) -> Iterator[tuple[Utterance, Evidence | str]]:
        """In order, each utterance's evidence, or the cause of there being none."""

        def work(piece: Piece) -> Probe | None:
            features = None if piece.error else self.recipe.analyse(piece.samples)
            return features and self.probe(features)

        tallies: dict[int, Tally] = {}
        ready: dict[int, Evidence | str] = {}
        turn = 0
        for batch in _batches(hear(utterances, self.recipe.rate, work, progress)):
            scored = iter(self.tallies([probe for _, probe in batch if probe]))
            for piece, probe in batch:
                if probe:
                    tally = next(scored)
                    tallies[piece.index] = tallies[piece.index] + tally if piece.index in tallies else tally
                if piece.last:
                    whole = tallies.pop(piece.index, None)
                    ready[piece.index] = piece.error or (self.evidence(whole) if whole else NO_SPEECH)
            while turn in ready:
                yield utterances[turn], ready.pop(turn)
                turn += 1

    def probe(self, features: Features) -> Probe:
        summaries = {}
        for index in np.unique(np.maximum(self._own_bands, features.band)).tolist():
            band = self.recipe.bands[index]
            summaries[index] = band.summarise(band.rows(features.values))
        return features.frames, summaries

    def tallies(self, probes: Sequence[Probe]) -> list[Tally]:
        frames = np.zeros((len(probes), len(self._expected)))
        totals = np.zeros((len(probes), *self._expected.shape))
        for index, band in enumerate(self.recipe.bands):
            if members := [i for i, (_, summaries) in enumerate(probes) if index in summaries]:
                frames[members, index] = [probes[i][0] for i in members]
                summaries = [probes[i][1][index] for i in members]
                with serial_blas():
                    ratios = band.ratios(summaries, self._banks_in(index))
                modelled = np.flatnonzero(self._own_bands <= index)
                totals[np.c_[members], index, modelled] = ratios * frames[members, index, None]
        return [Tally(*parts, probe[0]) for *parts, probe in zip(frames, totals, probes, strict=True)]

    def evidence(self, tally: Tally) -> Evidence:
        """The ratios in the widest band that the clip shares with its likeliest speaker.

        Those whom that band leaves out are placed by how far behind they were in the last.
        """
        found = None
        for index in reversed(np.flatnonzero(tally.frames >= tally.frames.max() / 2).tolist()):
            ratios, expected = tally.totals[index] / tally.frames[index], self._expected[index]
            absent = self._own_bands > index
            if found is not None:
                best = found.ratios.argmax()
                if absent[best]:
                    break
                ratios = np.where(absent, found.ratios + ratios[best] - found.ratios[best], ratios)
                expected = np.where(absent, found.expected, expected)
            found = Evidence(ratios, expected, tally.heard / FRAME_RATE, index)
        assert found is not None
        return found

    def _banks_in(self, index: int) -> Iterable[Any]:
        if index in self._banks:
            return self._banks[index]
        names = [self.speakers[i] for i in np.flatnonzero(self._own_bands <= index)]
        banks = (
            self.recipe.bands[index].bank(self._store.models(names[i : i + _BANK_SIZE], index))
            for i in range(0, len(names), _BANK_SIZE)
        )
        if len(names) > _KEPT_BANKS * _BANK_SIZE:
            return banks
        return self._banks.setdefault(index, list(banks))


def _batches(heard: Iterator[tuple[Piece, Probe | None]]) -> Iterator[list[tuple[Piece, Probe | None]]]:
    while batch := list(islice(heard, _BATCH)):
        yield batch
