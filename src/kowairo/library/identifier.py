"""Comparing recordings with the voices of a library, and answering with names."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Self

import numpy as np
import soxr

from kowairo.corpus import Piece, Utterance, map_audio
from kowairo.corpus.mapping import map_utterances, reported
from kowairo.errors import LibraryError
from kowairo.library import calibrating
from kowairo.library.results import Candidate, Identification, Verification
from kowairo.library.store import Store
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress, silent
from kowairo.runtime.threads import serial_blas
from kowairo.runtime.workers import cluster
from kowairo.voices.embeddings import embed, windows_of
from kowairo.voices.gmm.protocols import Recipe
from kowairo.voices.gmm.scorer import Probe, probe_of
from kowairo.voices.scoring.decision import DecisionRule
from kowairo.voices.scoring.evidence import Evidence
from kowairo.voices.scoring.scorer import Scorer
from kowairo.voices.speech import NO_SPEECH, Tally
from kowairo.voices.training import Voice

_BATCH = 64  # pieces

Heard = tuple[Probe, list[Array]]  # a piece, for the mixtures and as the encoder's windows


@dataclass(frozen=True)
class Identifier:
    """A library's voices as they were when it was made, and its rule for naming them."""

    names: list[str]
    ids: list[int]
    rule: DecisionRule
    labels: int = 0  # that its index has given out

    @classmethod
    def of(cls, store: Store, recipe: Recipe, encoder: Encoder | None) -> Self:
        def load(places: Array, kind: str) -> list[Array]:
            return store.models([speakers[i].id for i in places], kind)

        with store.reading():
            if not (speakers := store.voices()):
                hint = ". Name a voice with `kowairo speakers rename`." * store.has_index()
                raise LibraryError(f"{store}: nobody is enrolled in it{hint}")
            small = {
                kind: store.every_model(kind) for kind in ("embedding", "dynamic range", "own llr")
            }
            voices = [
                Voice(s.frames, s.band, {k: own[s.id] for k, own in small.items() if s.id in own})
                for s in speakers
            ]
            scorer = Scorer(
                recipe, encoder, voices, load, (store.setting("refinement") or {}).get("band")
            )
            rule = DecisionRule(scorer, impostors=calibrating.impostors(store))
            labels = store.last_label()
        return cls([s.name for s in speakers], [s.id for s in speakers], rule, labels)

    def allowing(self, strangers: float) -> Self:
        return replace(self, rule=replace(self.rule, strangers=strangers))

    @property
    def encoder(self) -> Encoder | None:
        return self.rule.scorer.encoder

    def weigh(
        self, utterances: Sequence[Utterance], progress: Progress
    ) -> Iterator[tuple[Utterance, Evidence | str]]:
        """In order, each utterance's evidence, or the cause of there being none."""
        return zip(utterances, self._answers(utterances, progress, _itself, False), strict=True)

    def identify(
        self, utterances: Sequence[Utterance], progress: Progress, *, closed_set: bool, top: int
    ) -> Iterator[Identification]:
        answer = partial(self._identification, closed_set, top)
        return map(
            _placed, utterances, self._answers(utterances, progress, answer, True), strict=True
        )

    def verify(
        self, utterances: Sequence[Utterance], progress: Progress, name: str
    ) -> Iterator[Verification]:
        answer = partial(self._verification, name)
        return map(
            _placed, utterances, self._answers(utterances, progress, answer, False), strict=True
        )

    def tally(self, clips: Sequence[Array], rate: int) -> Tally | None:
        """Of some samples that are one speaker's. None if they have no speech."""
        own = self.rule.scorer.recipe.rate
        resampled = (clip if rate == own else soxr.resample(clip, rate, own) for clip in clips)
        heard = list(filter(None, map(self._listener(), resampled)))
        tallies = self._tallies(heard, [False] * len(heard))
        return sum(tallies[1:], tallies[0]) if tallies else None

    def evidence(self, tally: Tally) -> Evidence:
        return self.rule.scorer.evidence(tally)

    def verdict(self, evidence: Evidence) -> tuple[str | None, float]:
        """The name, or None for a voice that is unknown, and the score."""
        (best,) = self._candidates(evidence, 1)
        return best.speaker if best.score >= self.rule.threshold else None, best.score

    def _answers[Answer](
        self,
        utterances: Sequence[Utterance],
        progress: Progress,
        answer: Callable[[Evidence | str], Answer],
        thrifty: bool,
    ) -> Iterator[Answer]:
        """In order. A cluster is sent the models once, and does all of the work.

        This machine's other processes only listen, since each would need a copy of the models.
        If `thrifty`, the encoder is spared a clip of one piece of which the mixtures are sure.
        """
        work = partial(self._answered, answer, thrifty)
        pieces = map_utterances(utterances, work) if cluster.get() else work(utterances)
        ready, turn = dict[int, Answer](), 0
        for piece, result in reported(pieces, len(utterances), progress, "Listening"):
            if result is not None:
                ready[piece.index] = result
            while turn in ready:
                yield ready.pop(turn)
                turn += 1

    def _answered[Answer](
        self,
        answer: Callable[[Evidence | str], Answer],
        thrifty: bool,
        utterances: Sequence[Utterance],
    ) -> Iterator[tuple[Piece, Answer | None]]:
        pieces = map_audio(utterances, self.rule.scorer.recipe.rate, self._listener(), silent)
        tallies = dict[int, Tally]()
        for batch in batched(pieces, _BATCH, strict=False):
            spoken = [(piece, heard) for piece, heard in batch if heard]
            spare = [thrifty and p.last and p.start == utterances[p.index].start for p, _ in spoken]
            scored = self._tallies([heard for _, heard in spoken], spare)
            for (piece, _), tally in zip(spoken, scored, strict=True):
                tallies[piece.index] = (
                    tallies[piece.index] + tally if piece.index in tallies else tally
                )
            for piece, _ in batch:
                if piece.last:
                    whole = tallies.pop(piece.index, None)
                    yield (
                        piece,
                        answer(piece.error or (self.evidence(whole) if whole else NO_SPEECH)),
                    )
                else:
                    yield piece, None

    def _identification(
        self, closed_set: bool, top: int, evidence: Evidence | str
    ) -> Identification:
        if isinstance(evidence, str):
            return Identification("", error=evidence)
        best, *_ = candidates = self._candidates(evidence, top)
        speaker = best.speaker if closed_set or best.score >= self.rule.threshold else None
        return Identification("", speaker, best.score, candidates, float(evidence.seconds[0]))

    def _verification(self, name: str, evidence: Evidence | str) -> Verification:
        if isinstance(evidence, str):
            return Verification("", error=evidence)
        score = float(self.rule.scores(evidence).claims[self.names.index(name)])
        accepted = score >= self.rule.threshold
        return Verification(
            "", name if accepted else None, accepted, score, float(evidence.seconds[0])
        )

    def _listener(self) -> partial[Heard | None]:
        scorer = self.rule.scorer
        return partial(_heard, scorer.recipe, set(scorer.bands.tolist()), bool(scorer.encoder))

    def _tallies(self, heard: Sequence[Heard], spare: Sequence[bool]) -> list[Tally]:
        with serial_blas():
            tallies = self.rule.scorer.mixtures.tallies([probe for probe, _ in heard])
            if self.encoder:
                places = [
                    i
                    for i, t in enumerate(tallies)
                    if not (spare[i] and self.rule.is_sure(self.evidence(t)))
                ]
                for i, own in zip(
                    places, embed(self.encoder, [heard[i][1] for i in places]), strict=True
                ):
                    tallies[i] = replace(tallies[i], embedding=own.sum(axis=0))
        return tallies

    def _candidates(self, evidence: Evidence, top: int) -> list[Candidate]:
        order, scores, _ = self.rule.scores(evidence)
        falling = np.minimum.accumulate(scores[order[:top]]).tolist()
        return list(map(Candidate, [self.names[i] for i in order[:top]], falling, strict=True))


def _heard(recipe: Recipe, bands: set[int], encoded: bool, samples: Array) -> Heard | None:
    if (features := recipe.analyse(samples)) is None:
        return None
    return probe_of(recipe, bands, features), windows_of(samples, features) if encoded else []


def _itself(evidence: Evidence | str) -> Evidence | str:
    return evidence


def _placed[Result: (Identification, Verification)](utterance: Utterance, result: Result) -> Result:
    """With its id, and with its times where that is only the path of a longer recording."""
    if utterance.is_excerpt:
        return replace(result, id=utterance.id, start=utterance.start, end=utterance.end)
    return replace(result, id=utterance.id)
