"""Comparing recordings with every voice of a library, by each kind of model that it has."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import soxr

from kowairo.corpus import Piece, Utterance, map_audio
from kowairo.errors import LibraryError
from kowairo.features.vad import FRAME_RATE
from kowairo.library.store import Store
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress
from kowairo.voices.embeddings import Voiceprints, embed, windows_of
from kowairo.voices.gmm.protocols import Recipe, Summary
from kowairo.voices.gmm.scorer import GmmScorer, summaries
from kowairo.voices.scoring.evidence import Evidence, Tally
from kowairo.voices.speech import NO_SPEECH

_BATCH = 64  # pieces


class Probe(NamedTuple):
    """A piece of speech."""

    frames: int
    summaries: dict[int, Summary]  # in each band that it will be compared in
    windows: list[Array]  # of samples, if there is an encoder


def _probe(recipe: Recipe, bands: set[int], encoded: bool, samples: Array) -> Probe | None:
    if (features := recipe.analyse(samples)) is None:
        return None
    windows = windows_of(samples, features) if encoded else []
    return Probe(features.frames, summaries(recipe, bands, features), windows)


class Scorer:
    """The voices of a library as they were when it was made."""

    def __init__(self, store: Store, recipe: Recipe, encoder: Encoder | None) -> None:
        def load(places: Array, kind: str) -> list[Array]:
            return store.models([voices[i].id for i in places], kind)

        self.recipe, self.encoder = recipe, encoder
        with store.reading():
            self.voices = voices = store.voices()
            if not voices:
                raise LibraryError(f"{store}: nobody is enrolled in it")
            bands = [min(voice.band, len(recipe.bands) - 1) for voice in voices]
            refined_band = (store.setting("refinement") or {}).get("band")
            self._mixtures = GmmScorer(recipe, np.array(bands), load, refined_band)
            encoded = load(np.arange(len(voices)), "embedding") if encoder else None
        self._voiceprints = Voiceprints.of(encoded) if encoded else None
        self._enrolled = np.array([voice.frames / FRAME_RATE for voice in voices])
        self._probe = partial(_probe, recipe, set(bands), bool(encoder))
        self.doubts_encoder = self._voiceprints is not None and self._voiceprints.doubtful

    def weigh(
        self,
        utterances: Sequence[Utterance],
        progress: Progress,
        is_sure: Callable[[Evidence], bool] = lambda evidence: False,
    ) -> Iterator[tuple[Utterance, Evidence | str]]:
        """In order, each utterance's evidence, or the cause of there being none.

        The encoder is spared a clip of one piece if the mixtures' evidence `is_sure`.
        """
        heard = map_audio(utterances, self.recipe.rate, self._probe, progress)
        tallies: dict[int, Tally] = {}
        ready: dict[int, Evidence | str] = {}
        turn = 0
        while batch := list(islice(heard, _BATCH)):
            spoken = [(piece, probe) for piece, probe in batch if probe]
            mixed = self._mixtures.tallies([probe[:2] for _, probe in spoken])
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
        if not (probes := list(filter(None, map(self._probe, resampled)))):
            return None
        first, *rest = self._embedded(
            self._mixtures.tallies([probe[:2] for probe in probes]),
            [probe.windows for probe in probes],
        )
        return sum(rest, first)

    def evidence(self, tally: Tally) -> Evidence:
        prints = self._voiceprints if tally.embedding.size else None
        cosines = prints.levels(tally.embedding) if prints else None
        return Evidence(*self._mixtures.llrs(tally), self._enrolled, tally.seconds, cosines)

    def _embedded(self, tallies: list[Tally], windows: list[list[Array]]) -> Iterator[Tally]:
        found = iter(embed(self.encoder, list(filter(None, windows))) if self.encoder else ())
        for tally, own in zip(tallies, windows, strict=True):
            yield replace(tally, embedding=next(found).sum(axis=0)) if own else tally


def _is_whole(piece: Piece, utterances: Sequence[Utterance]) -> bool:
    return piece.last and piece.start == utterances[piece.index].start
