"""Comparing speech with every voice of a library, on the band that they share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np
import soxr

from kowairo.corpus import Piece, Utterance, map_audio
from kowairo.errors import LibraryError
from kowairo.features.speech import FRAME_RATE
from kowairo.library.store import ENCODED, Store
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress
from kowairo.runtime.threads import serial_blas
from kowairo.voices.embeddings import Voiceprints, embed, windows_of
from kowairo.voices.gmm.protocols import NO_SPEECH, Recipe, Summary

_BANK_SIZE = 128  # voices
_KEPT_BANKS = 3  # a larger library is read again for each batch, so that memory stays bounded
_BATCH = 64  # pieces


class Probe(NamedTuple):
    """A piece of speech."""

    frames: int
    summaries: dict[int, Summary]  # in each band that it will be compared in
    windows: list[Array]  # of samples, if there is an encoder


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
    levels: Array | None = None  # (S,): the encoder's, if it has run

    @property
    def best(self) -> int:
        return int(self.merits.argmax())

    def among(self, speakers: Array) -> "Evidence":
        """As if only these were enrolled."""
        fields = self.ratios, self.merits, self.expected, self.enrolled
        ratios, merits, expected, enrolled = (field[speakers] for field in fields)
        levels = None if self.levels is None else self.levels[speakers]
        return Evidence(ratios, merits, expected, enrolled, self.seconds, levels)


@dataclass(frozen=True)
class Tally:
    """The frames of speech compared in each band, and their summed ratios. These add up."""

    frames: Array  # (bands,)
    totals: Array  # (bands, 2, S): ratios and merits, or 0 where a speaker has no model
    seconds: float
    embedding: Array  # the sum of the windows'; (0,) if the encoder has not run

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(own + vars(other)[name] for name, own in vars(self).items()))


@dataclass(frozen=True)
class Prober:
    """Sums up speech for a library whose voices fill these widest `bands`."""

    recipe: Recipe
    bands: frozenset[int]
    encoded: bool

    def listen(self, samples: Array) -> Probe | None:
        if (features := self.recipe.analyse(samples)) is None:
            return None
        shared = {i: self.recipe.bands[i] for i in {max(b, features.band) for b in self.bands}}
        summaries = {i: band.summarise(band.rows(features.values)) for i, band in shared.items()}
        windows = windows_of(samples, features) if self.encoded else []
        return Probe(features.frames, summaries, windows)


class Scorer:
    """The voices of a library as they were when it was made."""

    def __init__(self, store: Store, recipe: Recipe, encoder: Encoder | None) -> None:
        self.recipe, self.encoder, self._store = recipe, encoder, store
        with store.reading():
            voices = store.voices()
            encoded = store.models([v.speaker for v in voices], ENCODED) if encoder else []
        if not voices:
            raise LibraryError(f"{store}: nobody is enrolled in it")
        self.speakers = [voice.speaker for voice in voices]
        self._expected = np.array([voice.expected for voice in voices], float).T  # (bands, S)
        self._enrolled = np.array([voice.frames / FRAME_RATE for voice in voices])
        self._refined_band = (store.setting("refinement") or {}).get("band")
        self._own_bands = np.array([voice.band for voice in voices])
        self._prober = Prober(recipe, frozenset(voice.band for voice in voices), bool(encoder))
        self._voiceprints = Voiceprints.of(encoded) if encoder else None
        self.doubts_encoder = self._voiceprints is not None and self._voiceprints.doubtful
        self._banks: dict[int, list[Any]] = {}

    def weigh(
        self,
        utterances: Sequence[Utterance],
        progress: Progress,
        is_sure: Callable[[Evidence], bool] = lambda evidence: False,
    ) -> Iterator[tuple[Utterance, Evidence | str]]:
        """In order, each utterance's evidence, or the cause of there being none.

        The encoder is spared a clip of one piece if the mixtures' evidence `is_sure`.
        """
        heard = map_audio(utterances, self.recipe.rate, self._prober.listen, progress)
        tallies: dict[int, Tally] = {}
        ready: dict[int, Evidence | str] = {}
        turn = 0
        while batch := list(islice(heard, _BATCH)):
            spoken = [(piece, probe) for piece, probe in batch if probe]
            mixed = self._tallies([probe for _, probe in spoken])
            wanted = [
                []
                if self.encoder and _is_whole(piece, utterances) and is_sure(self.evidence(tally))
                else probe.windows
                for (piece, probe), tally in zip(spoken, mixed, strict=True)
            ]
            scored = self._embedded(mixed, wanted)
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

    def tally(self, clips: Sequence[Array], rate: int) -> Tally | None:
        """Of some samples that are one speaker's. None if they have no speech."""
        own = self.recipe.rate
        resampled = (clip if rate == own else soxr.resample(clip, rate, own) for clip in clips)
        if not (probes := list(filter(None, map(self._prober.listen, resampled)))):
            return None
        first, *rest = self._embedded(self._tallies(probes), [probe.windows for probe in probes])
        return sum(rest, first)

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
        prints = self._voiceprints if tally.embedding.size else None
        levels = prints.levels(tally.embedding) if prints else None
        return Evidence(means[0], means[1], expected, self._enrolled, tally.seconds, levels)

    def _tallies(self, probes: Sequence[Probe]) -> list[Tally]:
        frames = np.zeros((len(probes), len(self._expected)))
        totals = np.zeros((*frames.shape, 2, len(self.speakers)))
        for index, band in enumerate(self.recipe.bands):
            members = [i for i, probe in enumerate(probes) if index in probe.summaries]
            if not members:
                continue
            with serial_blas():
                ratios = band.ratios(
                    [probes[i].summaries[index] for i in members], self._banks_in(index)
                )
            modelled = self._own_bands <= index
            for i, own in zip(members, ratios, strict=True):
                frames[i, index] = probes[i].frames
                totals[i, index][:, modelled] = probes[i].frames * own.reshape(-1, modelled.sum())
        return [
            Tally(f, t, probe.frames / FRAME_RATE, np.empty(0))
            for f, t, probe in zip(frames, totals, probes, strict=True)
        ]

    def _embedded(self, tallies: list[Tally], windows: list[list[Array]]) -> Iterator[Tally]:
        found = iter(embed(self.encoder, list(filter(None, windows))) if self.encoder else ())
        for tally, own in zip(tallies, windows, strict=True):
            yield replace(tally, embedding=next(found).sum(axis=0)) if own else tally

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


def _is_whole(piece: Piece, utterances: Sequence[Utterance]) -> bool:
    return piece.last and piece.start == utterances[piece.index].start
