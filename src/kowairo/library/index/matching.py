"""Guessing who a speaker is: any voice by its print, and the enrolled as `identify` does too."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kowairo.library.identifier import Identifier
from kowairo.library.index import assigning
from kowairo.library.index.catalogue import Voice
from kowairo.library.index.prints import linker_of, print_of
from kowairo.library.index.samples import ENOUGH_SECONDS, Index, first_seconds, samples_of
from kowairo.library.results import Suggestion
from kowairo.runtime.threads import serial_blas
from kowairo.voices.linking import AGAIN, POSSIBLE, SURE
from kowairo.voices.scoring.decision import DecisionRule
from kowairo.voices.scoring.scorer import Scorer
from kowairo.voices.speech import EnrolmentData
from kowairo.voices.training import bands_of, train

_SHORTLIST, _SHORTLIST_SECONDS = 4, 15  # voices that the mixtures are asked about; of each
_USUAL_STRANGERS = 10  # beside the enrolled, for whom `strangers` holds as it is
_OVERRULING = 0.1  # of that share, to name one who surely has a label already
_BLOCK = 256


class Verdict(NamedTuple):
    """The likeliest enrolled speaker, by id, and `identify`'s score."""

    speaker: int
    score: float


def verdict_on(identifier: Identifier, data: EnrolmentData) -> Verdict:
    with serial_blas():
        scores = identifier.rule.scores(identifier.evidence(identifier.rule.scorer.tally(data)))
    return Verdict(identifier.ids[scores.best], float(scores.names[scores.best]))


@dataclass(frozen=True)
class Chooser:
    """The more voices have no name, the less likely a speaker is to be one of those that do."""

    voices: Mapping[int, Voice]
    enrolled: Mapping[int, Voice]  # by the speakers' ids
    strangers: float

    @classmethod
    def of(cls, index: Index, voices: Mapping[int, Voice], strangers: float) -> Chooser:
        query = "SELECT speakers.id, voices.id FROM speakers JOIN voices USING (name)"
        pairs = index.store.select(query)
        return cls(voices, {key: voices[own] for key, own in pairs if own in voices}, strangers)

    def choose(
        self, linked: int | None, verdict: Verdict | None
    ) -> tuple[Voice | None, float | None]:
        """The voice, if it is a known one, with the score if that is what named it."""
        voice = None if linked is None else self.voices[linked]
        share = self.strangers * (len(self.enrolled) + _USUAL_STRANGERS)
        share /= len(self.voices) + _USUAL_STRANGERS
        share *= _OVERRULING if voice else 1
        named = verdict and self.enrolled.get(verdict.speaker)
        if verdict and named and (voice == named or verdict.score >= 1 - share):
            return named, verdict.score
        return voice, None


def name_labels(
    index: Index, identifier: Identifier, names: Collection[str]
) -> list[tuple[str, str]]:
    """Give the turns of labels to these, who have just been enrolled. Returns each label and name.

    Only the prints and the samples are needed, and no recording.
    """
    store, found = index.store, list[tuple[str, str]]()
    with store.writing():
        linker, voices = linker_of(index)
        listed = [voices[key] for key in linker.voices]
        labels = [voice for voice in listed if not voice.named]
        new = [voice for voice in listed if voice.named and voice.name in names]
        if not (labels and new):
            return found
        chooser = Chooser.of(index, voices, identifier.rule.strangers)
        named = np.array([voice.named for voice in listed], bool)
        odds = linker.odds([linker[voice.id] for voice in new], together=False)[:, ~named]
        near = odds.max(axis=0) > SURE
        near[np.argsort(-odds, axis=1)[:, :_SHORTLIST]] = True
        for label in (labels[n] for n in np.argsort(-odds.max(axis=0)) if near[n]):
            own = np.where(named, linker.odds([linker[label.id]], together=False)[0], -np.inf)
            clips = first_seconds(store, samples_of(store, label.id), ENOUGH_SECONDS)
            verdict = verdict_on(identifier, store.enrolment_data(clips)) if clips else None
            voice, score = chooser.choose(
                listed[own.argmax()].id if own.max() > SURE else None, verdict
            )
            query = "SELECT 1 FROM apart WHERE voice = ? AND other = ?"
            if voice and voice in new and not store.select(query, label.id, voice.id):
                assigning.join(store, label, voice, confirmed=False, score=score)
                found.append((label.name, voice.name))
    return found


def suggestions(index: Index, count: int) -> list[Suggestion]:
    """For each label the voice that it is most like, of the names and the longer-heard labels."""
    linker, voices = linker_of(index)
    listed, found = [voices[key] for key in linker.voices], list[Suggestion]()
    ranks = np.array([np.inf if v.named else linker[v.id].seconds - 1e-6 * v.id for v in listed])
    rows = {voice.id: row for row, voice in enumerate(listed)}
    apart = np.array(
        [
            (rows[a], rows[b])
            for a, b in index.store.select("SELECT * FROM apart")
            if {a, b} <= rows.keys()
        ],
        int,
    ).reshape(-1, 2)
    labels = np.flatnonzero(np.isfinite(ranks))
    for start in range(0, len(labels), _BLOCK):
        block = labels[start : start + _BLOCK]
        odds = linker.odds([linker[listed[row].id] for row in block], together=False)
        odds[ranks <= ranks[block, None]] = -np.inf
        own = apart[np.isin(apart[:, 0], block)]
        odds[block.searchsorted(own[:, 0]), own[:, 1]] = -np.inf
        for row, like, best in zip(block, odds.argmax(axis=1), odds.max(axis=1), strict=True):
            first, second = listed[row], listed[like]
            if best > POSSIBLE and (best := best - AGAIN * _met(index, first, second)) > POSSIBLE:
                found.append(Suggestion(first.name, second.name, float(1 / (1 + np.exp(-best)))))
    return sorted(found, key=lambda each: -each.probability)[:count]


def _met(index: Index, first: Voice, second: Voice) -> int:
    """The recordings in which both speak."""
    query = """SELECT count() FROM talk AS own JOIN talk AS other USING (recording)
        WHERE own.voice = ? AND other.voice = ?"""
    return index.store.select(query, first.id, second.id)[0][0]


def voices_like(index: Index, data: EnrolmentData, strangers: float) -> list[int]:
    """Those that a clip is surely of by their prints, and the one that `identify` would name.

    For that, the nearest few are enrolled for the moment, from their samples.
    """
    linker, voices = linker_of(index)
    if not (keys := np.array(linker.voices)).size:
        return []
    (odds,) = linker.odds([print_of(index, data)], together=False)
    found = keys[odds > SURE].tolist()
    if not found:
        nearest = [voices[key] for key in keys[np.argsort(-odds)[:_SHORTLIST]].tolist()]
        found = _identified(
            index, nearest, data, strangers * len(nearest) / max(len(keys) / 4, len(nearest))
        )
    return found


def _identified(
    index: Index, voices: Sequence[Voice], data: EnrolmentData, share: float
) -> list[int]:
    store, models = index.store, {}
    narrowest = max(band for pieces in data.shapes.values() for _, band in pieces)
    with serial_blas():
        for voice in voices:
            clips = store.clips_of(voice.name) or samples_of(store, voice.id)
            own = store.enrolment_data(first_seconds(store, clips, _SHORTLIST_SECONDS))
            if bands := bands_of(index.recipe, own):
                models[voice.id] = train(index.recipe, own, only=max(bands[0], narrowest))
        if not (models := {key: model for key, model in models.items() if model}):
            return []
        scorer = Scorer.of(index.recipe, index.encoder(), list(models.values()))
        scores = DecisionRule(scorer).scores(scorer.evidence(scorer.tally(data)))
    return [list(models)[scores.best]] * bool(scores.names[scores.best] >= 1 - share)
