"""Comparing speech with every voice of a library, on the band that they share."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any, TypeAlias

import numpy as np

from kowairo.arrays import Array
from kowairo.corpus import Utterance, hear
from kowairo.errors import LibraryError
from kowairo.features.speech import FRAME_RATE
from kowairo.progress import Progress
from kowairo.speakers.recipe import NO_SPEECH, Features, Recipe, Summary
from kowairo.speakers.store import Store
from kowairo.threads import serial_blas

_BANK_SIZE = 128  # voices
_KEPT_BANKS = 3  # a larger library is read again for each batch, so that memory stays bounded
_BATCH = 64  # pieces

# A piece of speech: its frames, and its summary in each band that it will be compared in
Probe: TypeAlias = tuple[int, dict[int, Summary]]


@dataclass(frozen=True)
class Evidence:
    """How one clip fits each of the S speakers.

    Refined models only decide the order. Scores come from the models as they were enrolled, for
    which they are calibrated, so refining never lets more strangers in.
    """

    ratios: Array  # (S,): mean log-likelihood ratios to the background
    merits: Array  # (S,): the same under the refined models, where there are any
    expected: Array  # (S,): the ratio that each speaker's own held-out speech got
    enrolled: Array  # (S,): the seconds of speech that each was learned from
    seconds: float

    @property
    def best(self) -> int:
        return int(self.merits.argmax())

    def among(self, speakers: Array) -> "Evidence":
        """As if only these were enrolled."""
        fields = self.ratios, self.merits, self.expected, self.enrolled
        ratios, merits, expected, enrolled = (field[speakers] for field in fields)
        return Evidence(ratios, merits, expected, enrolled, self.seconds)


@dataclass(frozen=True)
class Tally:
    """The frames of speech compared in each band, and their summed ratios. These add up."""

    frames: Array  # (bands,)
    totals: Array  # (bands, 2, S): ratios and merits, or 0 where a speaker has no model
    heard: int

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.frames + other.frames, self.totals + other.totals, self.heard + other.heard
        )


@dataclass(frozen=True)
class Prober:
    """Sums up speech for a library whose voices fill these widest `bands`."""

    recipe: Recipe
    bands: frozenset[int]

    def listen(self, samples: Array) -> Probe | None:
        features = self.recipe.analyse(samples)
        return None if features is None else self.probe(features)

    def probe(self, features: Features) -> Probe:
        shared = {
            index: self.recipe.bands[index] for index in {max(b, features.band) for b in self.bands}
        }
        return features.frames, {i: b.summarise(b.rows(features.values)) for i, b in shared.items()}


class Scorer:
    """The voices of a library as they were when it was made."""

    def __init__(self, store: Store, recipe: Recipe) -> None:
        self.recipe, self._store = recipe, store
        voices = store.voices()
        if not voices:
            raise LibraryError(f"{store}: nobody is enrolled in it")
        self.speakers = [voice.speaker for voice in voices]
        self._expected = np.array([voice.expected for voice in voices], float).T  # (bands, S)
        self._enrolled = np.array([voice.frames / FRAME_RATE for voice in voices])
        self._refined_band = (store.setting("refinement") or {}).get("band")
        self._own_bands = np.array([voice.band for voice in voices])
        self.prober = Prober(recipe, frozenset(voice.band for voice in voices))
        self._banks: dict[int, list[Any]] = {}

    def weigh(
        self, utterances: Sequence[Utterance], progress: Progress
    ) -> Iterator[tuple[Utterance, Evidence | str]]:
        """In order, each utterance's evidence, or the cause of there being none."""
        heard = hear(utterances, self.recipe.rate, self.prober.listen, progress)
        tallies: dict[int, Tally] = {}
        ready: dict[int, Evidence | str] = {}
        turn = 0
        while batch := list(islice(heard, _BATCH)):
            scored = iter(self.tallies([probe for _, probe in batch if probe]))
            for piece, probe in batch:
                if probe:
                    tally = next(scored)
                    tallies[piece.index] = (
                        tallies[piece.index] + tally if piece.index in tallies else tally
                    )
                if piece.last:
                    whole = tallies.pop(piece.index, None)
                    ready[piece.index] = piece.error or (
                        self.evidence(whole) if whole else NO_SPEECH
                    )
            while turn in ready:
                yield utterances[turn], ready.pop(turn)
                turn += 1

    def tallies(self, probes: Sequence[Probe]) -> list[Tally]:
        frames = np.zeros((len(probes), len(self._expected)))
        totals = np.zeros((*frames.shape, 2, len(self.speakers)))
        for index, band in enumerate(self.recipe.bands):
            members = [i for i, (_, summaries) in enumerate(probes) if index in summaries]
            if not members:
                continue
            with serial_blas():
                ratios = band.ratios([probes[i][1][index] for i in members], self._banks_in(index))
            modelled = self._own_bands <= index
            for i, own in zip(members, ratios, strict=True):
                frames[i, index] = probes[i][0]
                totals[i, index][:, modelled] = probes[i][0] * own.reshape(-1, modelled.sum())
        return [Tally(f, t, probe[0]) for f, t, probe in zip(frames, totals, probes, strict=True)]

    def evidence(self, tally: Tally) -> Evidence:
        """The ratios in the widest band that the clip shares with its likeliest speaker.

        Those whom that band leaves out are placed by how far behind they were in the last.
        """
        index, *wider = np.flatnonzero(tally.frames >= tally.frames.max() / 2)[::-1]
        means, expected = tally.totals[index] / tally.frames[index], self._expected[index]
        for index in wider:
            best, absent = means[1].argmax(), self._own_bands > index
            if absent[best]:
                break
            own = tally.totals[index] / tally.frames[index]
            means = np.where(absent, means + (own - means)[:, best, None], own)
            expected = np.where(absent, expected, self._expected[index])
        return Evidence(means[0], means[1], expected, self._enrolled, tally.heard / FRAME_RATE)

    def _banks_in(self, index: int) -> Iterable[Any]:
        """The enrolled models, and then the refined ones if this band has any."""
        if index in self._banks:
            return self._banks[index]
        names = [self.speakers[i] for i in np.flatnonzero(self._own_bands <= index)]
        starts = range(0, len(names), _BANK_SIZE)
        blocks = list(product([False, True][: 1 + (index == self._refined_band)], starts))
        banks = (
            self.recipe.bands[index].bank(
                self._store.models(names[i : i + _BANK_SIZE], index, refined=refined)
            )
            for refined, i in blocks
        )
        return banks if len(blocks) > _KEPT_BANKS else self._banks.setdefault(index, list(banks))
