"""Diarization of a stream by the same stages, which settle each second shortly after it has passed.

Who a turn belongs to is decided when it ends, on all of its speech. Until then it is a cluster of
its own, beside one for each speaker so far.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from kowairo.diarization.channels import HOP, MIXED, Lane, lanes_of
from kowairo.diarization.clustering import APART, Linkage
from kowairo.diarization.hearing import Listener
from kowairo.diarization.models import Models
from kowairo.diarization.representation import Blocks, Speech, band_of, speech_of, typical_power
from kowairo.diarization.resegmentation import resegment, speakers_of
from kowairo.diarization.segmentation import WINDOW, Window, window_starts, windows_of
from kowairo.diarization.settings import MAX_SPEAKERS
from kowairo.diarization.statistics import Clusters, renumbered
from kowairo.diarization.turns import LEAST_SECONDS, Span, bridged, spans_of
from kowairo.features.vad import FRAME_RATE
from kowairo.runtime.arrays import Array

# In frames. A turn is announced within a step and a lag of its end.
_STEP, _LAG = 100, 170
_LONGEST_SECONDS = 20  # of a turn


class Spoken(NamedTuple):
    turn: Span
    clip: Array  # its samples that have no overlap


@dataclass
class _Row:
    """What goes with one of the clusters: a speaker, or turns that have not ended."""

    speaker: int | None = None
    turns: list[tuple[float, float]] = field(default_factory=list)
    sounds: list[Array] = field(default_factory=list)


class OnlineDiarizer:
    """Either `feed` it and `finish`, or give it each `phrase`. It keeps 30 s of audio at most."""

    def __init__(self, models: Models) -> None:
        self.joined: dict[int, int] = {}  # speakers who turned out to be others
        self._models, self._settings = models, models.settings
        self._listener = Listener(models.encoder, models.settings) if models.encoder else None
        self._band: int | None = None
        self._rows, self._clusters, self._neighbours = list[_Row](), list[Clusters](), np.zeros(2)
        self._past = np.empty((0, 4))  # the settled blocks' starts, ends, channels and rows
        self._held: Array | None = None  # the mix and then any channels, from frame `_first`
        self._first = self._now = self._settled = self._n_speakers = 0
        self._windows = deque[tuple[int, Window]]()  # each with its channel

    def feed(self, mixed: Array, channels: Array | None = None) -> list[Spoken]:
        """The turns that end with these samples at `RATE`. Their number changes nothing."""
        rows = mixed[None] if channels is None else np.vstack([mixed, channels])
        self._held, ended = rows if self._held is None else np.hstack([self._held, rows]), []
        while self._first + self._held.shape[1] // HOP >= (now := self._now + _STEP):
            ended += self._advance(now, now - _LAG)
        return ended

    def finish(self) -> list[Spoken]:
        now = self._first + (0 if self._held is None else self._held.shape[1] // HOP)
        return self._advance(now, now + 1)

    def phrase(self, samples: Array, start: float) -> list[Spoken]:
        """The turns of a phrase at `RATE`, which begins at `start` seconds."""
        starts, segmenter = (
            window_starts(len(samples) // HOP, self._settings),
            self._models.segmenter,
        )
        windows = windows_of(segmenter, samples, starts) if segmenter else []
        return self._step(self._speech([(Lane(MIXED, samples), windows)], start), 0, np.inf)

    def current(self, speaker: int) -> int:
        while speaker in self.joined:
            speaker = self.joined[speaker]
        return speaker

    def _advance(self, now: int, horizon: int) -> list[Spoken]:
        """Hear the window that ends at frame `now`, and settle what lies before the `horizon`."""
        self._now, first = now, max(now - WINDOW, 0)
        if self._held is None or horizon <= self._settled:
            return []
        self._held, self._first = self._held[:, (first - self._first) * HOP :], first
        heard, lanes = self._held[:, : (now - first) * HOP], []
        while self._windows and self._windows[0][1].start + WINDOW <= first:
            self._windows.popleft()
        for lane in lanes_of(heard[0], heard[1:]):
            if segmenter := self._models.segmenter:
                (window,) = windows_of(segmenter, lane.samples, [0])
                self._windows.append(
                    (lane.channel, Window(first, window.posteriors[: now - first]))
                )
            own = [w for channel, w in self._windows if channel == lane.channel]
            lanes.append((lane, [window._replace(start=window.start - first) for window in own]))
        borders = self._settled - first, min(horizon, now) - first
        speech = self._speech(lanes, first / FRAME_RATE, borders)
        settled, self._settled = self._settled, horizon
        return self._step(speech, settled / FRAME_RATE, horizon / FRAME_RATE)

    def _speech(
        self, lanes: Sequence[tuple[Lane, list[Window]]], start: float, borders: Sequence[int] = ()
    ) -> Speech | None:
        if self._band is None:
            self._band = band_of(lanes[0][0].samples)
        if self._band is None:
            return None
        return speech_of(lanes, start, self._band, self._models, borders)

    def _step(self, speech: Speech | None, settled: float, horizon: float) -> list[Spoken]:
        """Blocks before `settled` seconds have their rows, and only link them to the others."""
        known, turns = len(self._rows), list[Span]()
        groups, gained, sounds = np.arange(known), None, dict[int, list[Array]]()
        if speech and (fresh := speech.blocks.spans.mean(axis=1) > settled).any():
            blocks, labels = self._segments(speech, fresh)
            clusters = self._of(blocks, labels, fresh, labels.max(initial=known - 1) + 1)
            if known:
                clusters += self._clusters[0].grouped(groups, len(clusters))
            groups = self._groups(clusters)
            clusters, labels = clusters.grouped(groups), renumbered(labels, groups)
            labels = np.where(fresh, resegment(blocks, labels, clusters, self._settings), labels)
            speakers = speakers_of(blocks, labels, clusters, self._settings)
            turns = spans_of(blocks.spans[fresh], speakers[fresh])

            labels[blocks.spans.mean(axis=1) > horizon] = -1
            gained = self._of(blocks, labels, fresh, len(clusters))
            for i in np.flatnonzero(fresh & (labels >= 0)):
                sounds.setdefault(labels[i], []).append(speech.sounds[i].copy())
            past = np.column_stack([blocks.spans, blocks.channels, known + labels])[labels >= 0]
            self._past = past if horizon < np.inf else past[:0]
        for row, group in zip(self._rows, groups.tolist(), strict=False):
            turns += [Span(start, end, group) for start, end in row.turns]
        return self._settle(bridged(turns, self._models.pause), groups, gained, sounds, horizon)

    def _segments(self, speech: Speech, fresh: Array) -> tuple[Blocks, Array]:
        """The blocks, silent but for the `fresh`, and their rows or else their segments."""
        blocks, known = speech.blocks, len(self._rows)
        self._neighbours += blocks.neighbours() * blocks.seconds[fresh].sum() / blocks.seconds.sum()
        blocks = replace(
            blocks,
            opens=blocks.opens | np.diff(fresh, prepend=False),
            weights=blocks.weights * fresh,
            vectors=blocks.vectors * fresh[:, None],
        )
        labels = blocks.segments() if known or blocks.segments().max() >= 0 else fresh - 1
        if self._listener:
            clips = self._listener.clips(blocks, labels, np.inf)
            blocks = self._listener.hear(blocks, clips, speech.sounds)
        labels = np.where(labels < 0, -1, known + labels)
        starts, ends, channels, rows = self._past.T
        middles, own = blocks.spans.mean(axis=1, keepdims=True), blocks.channels[:, None]
        agree = (channels == own) | (channels == MIXED) | (own == MIXED)
        old, places = np.nonzero((starts <= middles) & (middles < ends) & agree)
        labels[old] = rows[places]
        return blocks, labels

    def _of(self, blocks: Blocks, labels: Array, fresh: Array, count: int) -> Clusters:
        seconds = Clusters.of(blocks, np.where(fresh, labels, -1), count, self._settings).seconds
        return replace(Clusters.of(blocks, labels, count, self._settings), seconds=seconds)

    def _groups(self, clusters: Clusters) -> Array:
        """Speakers are slow to be joined, and nobody is new without enough speech."""
        linkage = Linkage(clusters, typical_power(self._neighbours), self._settings)
        named = np.zeros(len(clusters), bool)
        named[: len(self._rows)] = [row.speaker is not None for row in self._rows]
        for i, j, odds in linkage.best():
            if odds < self._settings.resumption:
                break
            if named[i] and named[j] and odds < self._settings.reunion:
                linkage.part(i, j)
            else:
                linkage.join(i, j)
                named[i] |= named[j]
        enough = self._settings.newcomer_seconds if named.sum() < MAX_SPEAKERS else np.inf
        for k in np.argsort(linkage.sizes):
            is_slight = linkage.alive[k] and not named[k] and linkage.sizes[k] < enough
            if is_slight and linkage.odds[k].max() > -APART / 2:
                linkage.join(int(linkage.odds[k].argmax()), k)
        return linkage.groups

    def _settle(
        self,
        turns: list[Span],
        groups: Array,
        gained: Clusters | None,
        sounds: dict[int, list[Array]],
        horizon: float,
    ) -> list[Spoken]:
        """Each group is left with a row for its speaker, and one for any turns that go on."""
        known, n_groups = len(self._rows), groups.max(initial=-1) + 1
        rows, places, ended = list[_Row](), np.full(known + n_groups, -1), list[Spoken]()
        for group in range(n_groups):
            members = np.flatnonzero(groups[:known] == group).tolist()
            speakers = [i for i in members if self._rows[i].speaker is not None]
            pending = [i for i in members if i not in speakers] + [known + group]
            heard = [s for i in members for s in self._rows[i].sounds] + sounds.get(group, [])
            own = [(a, min(b, horizon)) for a, b, g in turns if g == group and a < horizon]
            going = [(a, b) for a, b in own if b == horizon and b - a < _LONGEST_SECONDS]
            over = [(a, b) for a, b in own if (a, b) not in going and b - a >= LEAST_SECONDS]

            if speakers or over:
                speaker = self._speaker([self._rows[i].speaker or 0 for i in speakers])
                places[speakers], rows = len(rows), [*rows, _Row(speaker)]
                for start, end in over:
                    clip = np.concatenate([np.empty(0, np.float32), *heard])
                    ended.append(Spoken(Span(round(start, 3), round(end, 3), speaker), clip))
                    heard = []
                if not (going and heard):
                    places[pending], rows[-1].turns, going = len(rows) - 1, going, []
            if going:
                places[pending], rows = len(rows), [*rows, _Row(None, going, heard)]
        parts = self._clusters + [gained] * (gained is not None)
        if parts:
            whole = Clusters.joined(parts)  # type: ignore[arg-type]
            self._clusters = [whole.grouped(places[: len(whole)], len(rows))]
        self._past[:, 3] = renumbered(self._past[:, 3].astype(int), places)
        self._rows = rows
        return sorted(ended, key=lambda spoken: spoken.turn)

    def _speaker(self, numbers: list[int]) -> int:
        """The first of some who have turned out to be one, or else a new one."""
        if not numbers:
            self._n_speakers += 1
            return self._n_speakers - 1
        self.joined |= dict.fromkeys(sorted(numbers)[1:], min(numbers))
        return min(numbers)
