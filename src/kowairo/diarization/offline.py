"""Diarization of a whole recording, in memory that does not grow with it.

Each *piece* of a minute becomes blocks by itself, so pieces can go to other cores. A *stretch* of
several pieces is heard by the encoder, and its segments join the clusters so far. The stretches
then wait on disk for resegmentation.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from kowairo.diarization.clustering import Linkage, agglomerate, least_seconds
from kowairo.diarization.excerpts import Excerpt, excerpts_of
from kowairo.diarization.hearing import Listener
from kowairo.diarization.models import Models
from kowairo.diarization.representation import Blocks, Speech, typical_power
from kowairo.diarization.resegmentation import resegment, speakers_of
from kowairo.diarization.settings import MAX_SPEAKERS
from kowairo.diarization.statistics import Clusters, renumbered
from kowairo.diarization.turns import LEAST_SECONDS, Span, bridged, spans_of
from kowairo.errors import UsageError
from kowairo.features.vad import RATE
from kowairo.runtime.arrays import Array
from kowairo.runtime.spool import Spool

_STRETCH_SECONDS = 8 * 60  # of speech
_STRETCH_PIECES = 12
_FIRST_SHARE = 0.75  # of the encoder's allowance; the rest waits for what it shows
_CLIP_SECONDS, _KEPT_SECONDS = 6, 1800  # of clean speech: at a time, and of all speakers


@dataclass(frozen=True)
class Count:
    """How many speakers a recording may have."""

    least: int = 1
    most: int = MAX_SPEAKERS

    @classmethod
    def of(cls, exactly: int | None, least: int | None, most: int | None) -> Self:
        for number in exactly, least, most:
            if number is not None and not 1 <= number <= MAX_SPEAKERS:
                raise UsageError(f"The speakers must number 1 to {MAX_SPEAKERS}, not {number}.")
        if exactly and (least or most):
            raise UsageError("Give the number of speakers, or its limits, and not both.")
        if least and most and least > most:
            raise UsageError(f"There cannot be at least {least} speakers and at most {most}.")
        return cls(exactly or least or 1, exactly or most or MAX_SPEAKERS)


class Kept(NamedTuple):
    """The most seconds of each speaker's clean speech that are returned, in either form."""

    clips: float = 0
    excerpts: float = 0


class Diarization(NamedTuple):
    """Speakers are numbered from 0, in the order that they first speak."""

    turns: list[Span]  # by their starts. They may overlap.
    clips: list[list[Array]]  # of each speaker alone, at `RATE`, from all through the recording
    excerpts: list[list[Excerpt]]  # of their longest turns
    embeddings: list[Array]  # a sum for each, which is empty or 0 if the encoder heard nothing


class Diarizer:
    """`add` each piece's speech in turn, and then `finish` and `close`."""

    def __init__(
        self, models: Models, count: Count | None = None, kept: Kept | None = None
    ) -> None:
        self._settings, self._count, self._kept = models.settings, count or Count(), kept or Kept()
        self._listener = Listener(models.encoder, models.settings) if models.encoder else None
        self._spent, self._waiting = 0.0, list[Speech]()
        self._files, self._pause, self._same = ExitStack(), models.pause, models.same
        self._stretches = self._files.enter_context(Spool[Blocks]())
        self._audio = self._files.enter_context(Spool[list[Array]]())
        self._labels, self._clusters = list[Array](), list[Clusters]()
        self._neighbours, self._seconds = np.zeros(2), 0.0

    def close(self) -> None:
        self._files.close()

    def add(self, speech: Speech | None) -> None:
        if speech:
            self._waiting.append(speech)
        spoken = sum(each.blocks.seconds.sum() for each in self._waiting)
        if spoken > _STRETCH_SECONDS or len(self._waiting) >= _STRETCH_PIECES:
            self._take_stretch()

    def finish(self) -> Diarization:
        self._take_stretch()
        if not self._clusters:
            return Diarization([], [], [], [])
        (clusters,), (least, most) = self._clusters, vars(self._count).values()
        enough = least_seconds(self._seconds, self._settings)
        for fewest, limit in (0, np.inf), (enough, most):
            clusters = self._resegmented(clusters, fewest)
            groups = agglomerate(self._linkage(clusters), self._same, least, limit, enough)
            clusters = self._regrouped(clusters, groups)
        return self._result(self._resegmented(clusters, enough))

    def _take_stretch(self) -> None:
        if not self._waiting:
            return
        speech, self._waiting = Speech.joined(self._waiting), []
        blocks = speech.blocks
        if (labels := blocks.segments()).max() < 0 and not self._clusters:
            labels = np.zeros(len(blocks), int)
        self._neighbours += blocks.neighbours()
        self._seconds += blocks.seconds.sum()
        if self._listener and labels.max() >= 0:
            blocks, labels = self._heard(self._listener, blocks, labels, speech.sounds)
        self._stretches.add(blocks)
        self._audio.add(speech.sounds if any(self._kept) else [])

        before = sum(map(len, self._clusters))
        clusters = Clusters.joined([*self._clusters, self._of(blocks, labels)])
        self._labels.append(np.where(labels < 0, -1, before + labels))
        least, enough = 2 * self._count.least - 1, self._settings.speaker_seconds[0]
        linkage = self._linkage(clusters)
        groups = agglomerate(linkage, self._settings.likely, least, 2 * MAX_SPEAKERS, enough)
        self._clusters = [self._regrouped(clusters, groups)]

    def _heard(
        self, listener: Listener, blocks: Blocks, labels: Array, sounds: Sequence[Array]
    ) -> tuple[Blocks, Array]:
        """Segments are joined, surest first, until the encoder can afford a clip of each cluster.

        The rest of its allowance goes to clusters that it has still heard little of.
        """
        settings, least = self._settings, 2 * self._count.least - 1
        total = max(settings.allowance[0], settings.allowance[1] * self._seconds)

        linkage = self._linkage(self._of(blocks, labels))
        for i, j, odds in linkage.best():
            cost = np.minimum(linkage.sizes, settings.clip_seconds).sum()
            limit = (
                settings.certain
                if cost < _FIRST_SHARE * (total - self._spent)
                else settings.probable
            )
            if odds < limit or linkage.alive.sum() <= least:
                break
            linkage.join(i, j)
        labels = groups = renumbered(labels, linkage.groups)
        for share in _FIRST_SHARE, 1:
            if share == 1:
                linkage = self._linkage(self._of(blocks, labels))
                groups = renumbered(labels, agglomerate(linkage, settings.probable))
            clips = listener.clips(blocks, groups, share * (total - self._spent))
            self._spent += sum(blocks.seconds[clip].sum() for clip in clips)
            blocks = listener.hear(blocks, clips, sounds)
        return blocks, labels

    def _resegmented(self, clusters: Clusters, fewest: float) -> Clusters:
        """Clusters with under `fewest` seconds are dropped, unless too few would be left."""
        sizes, least = clusters.sizes, self._count.least
        kept = sizes >= min(fewest, np.sort(sizes)[-least:][0])
        sides = clusters.seconds[:, 1:]
        kept[sides.argmax(axis=0)[sides.max(axis=0) > 0.3]] = True  # somebody on each channel
        clusters = self._regrouped(clusters, np.where(kept, kept.cumsum() - 1, -1))
        paths, total = [], None
        for blocks, labels in zip(self._stretches, self._labels, strict=True):
            paths.append(resegment(blocks, labels, clusters, self._settings))
            part = Clusters.of(blocks, paths[-1], len(clusters), self._settings)
            total = part if total is None else total + part
        assert total is not None
        if (used := total.sizes > 0).sum() < min(least, len(clusters)):
            return clusters
        self._labels = paths
        return self._regrouped(total, np.where(used, used.cumsum() - 1, -1))

    def _result(self, clusters: Clusters) -> Diarization:
        spans = []
        for blocks, labels in zip(self._stretches, self._labels, strict=True):
            speakers = speakers_of(blocks, labels, clusters, self._settings)
            spans += bridged(spans_of(blocks.spans, speakers), self._pause)
        turns = [t for t in bridged(spans, self._pause) if t.end - t.start >= LEAST_SECONDS]
        order = {speaker: n for n, speaker in enumerate(dict.fromkeys(t.speaker for t in turns))}
        clips = self._clips(clusters.sizes)
        excerpts = excerpts_of(
            turns, self._stretches, self._labels, self._audio, self._kept.excerpts
        )
        return Diarization(
            [turn._replace(speaker=order[turn.speaker]) for turn in turns],
            [clips[k] for k in order],
            [excerpts[k] for k in order],
            [clusters.embeddings[k] for k in order],
        )

    def _clips(self, sizes: Array) -> list[list[Array]]:
        """Each speaker's, spread evenly over their speech."""
        clips = [list[Array]() for _ in sizes]
        if not (seconds := min(self._kept.clips, _KEPT_SECONDS / len(sizes))):
            return clips
        shares, owed = seconds / sizes, np.zeros(len(sizes))
        for sounds, labels in zip(self._audio, self._labels, strict=True):
            for speaker in np.unique(labels[labels >= 0]):
                sound = np.concatenate([sounds[i] for i in np.flatnonzero(labels == speaker)])
                for clip in np.array_split(sound, len(sound) // (_CLIP_SECONDS * RATE) + 1):
                    if is_due := owed[speaker] >= 0:
                        clips[speaker].append(clip.copy())
                    owed[speaker] += (shares[speaker] - is_due) * len(clip)
        return clips

    def _of(self, blocks: Blocks, labels: Array) -> Clusters:
        return Clusters.of(blocks, labels, labels.max() + 1, self._settings)

    def _linkage(self, clusters: Clusters) -> Linkage:
        return Linkage(clusters, typical_power(self._neighbours), self._settings)

    def _regrouped(self, clusters: Clusters, groups: Array) -> Clusters:
        self._labels = [renumbered(labels, groups) for labels in self._labels]
        return clusters.grouped(groups)
