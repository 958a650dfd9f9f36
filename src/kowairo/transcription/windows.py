"""A recording's speech, with all else left out, packed into windows for Whisper."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kowairo.corpus import Piece
from kowairo.diarization.channels import HOP, Lane, lanes_of
from kowairo.diarization.turns import Turn
from kowairo.features.vad import RATE
from kowairo.recognisers.protocol import Word
from kowairo.recognisers.whisper import WINDOW_SECONDS, best_pause
from kowairo.runtime.arrays import Array

_MARGIN_SECONDS = 0.4  # around each turn, so that no word is clipped and a pause stays a pause
_SHORTEST, _LONGEST = 20 * RATE, (WINDOW_SECONDS - 1) * RATE  # samples of a full window
_MOST_WAITED = 300 * RATE  # for more speech on a channel, while the others' lines are held back


@dataclass(frozen=True)
class Window:
    samples: Array
    clock: Array  # the place of each sample in the recording
    turns: list[Turn]  # of those who speak in it

    def __add__(self, other: Window) -> Window:
        return Window(
            np.r_[self.samples, other.samples],
            np.r_[self.clock, other.clock],
            list(dict.fromkeys(self.turns + other.turns)),
        )

    def __getitem__(self, span: slice) -> Window:
        clock = self.clock[span]
        return Window(self.samples[span], clock, _during(self.turns, clock[0], clock[-1]))

    def placed(self, word: Word) -> Word:
        """With the recording's times. One that lies across a splice keeps its longer side."""
        first = min(round(word.start * RATE), len(self.clock) - 1)
        clock = self.clock[first : max(round(word.end * RATE), first + 1)]
        side = max(np.split(clock, np.flatnonzero(np.diff(clock) > 2) + 1), key=len)
        start, end = (round(int(side[n]) / RATE, 3) for n in (0, -1))
        return word._replace(start=start, end=end)


class Packer:
    """Of one utterance. Channels that hold different people fill windows of their own."""

    def __init__(self, turns: Sequence[Turn]) -> None:
        self._turns, self._held, self._now = turns, dict[int, Window](), 0.0

    @property
    def settled(self) -> float:
        """The seconds before which no later window has anything."""
        return min([self._now, *(int(window.clock[0]) for window in self._held.values())]) / RATE

    def add(self, piece: Piece) -> Iterator[Window]:
        """Those that a piece at `RATE` completes. Each is cut at the best pause near its end."""
        clock = round(piece.start * RATE) + np.arange(len(piece.samples))
        turns = _during(self._turns, clock[0], clock[-1]) if len(clock) else []
        lanes = lanes_of(piece.samples, piece.channels) if turns else []
        for lane, own in zip(lanes, _shared_out(turns, lanes, clock), strict=True):
            if (spoken := _speaking(own, clock, _MARGIN_SECONDS)).any():
                window = Window(lane.samples[spoken], clock[spoken], own)
                if lane.channel in self._held:
                    window = self._held[lane.channel] + window
                while len(window.samples) > WINDOW_SECONDS * RATE:
                    cut = best_pause(window.samples, _SHORTEST, _LONGEST)
                    yield window[:cut]
                    window = window[cut:]
                self._held[lane.channel] = window
        self._now = np.inf if piece.last else clock[-1]
        for channel, window in list(self._held.items()):
            if self._now - window.clock[0] > _MOST_WAITED:
                yield self._held.pop(channel)


def _during(turns: Sequence[Turn], first: int, last: int) -> list[Turn]:
    start, end = first / RATE - _MARGIN_SECONDS, last / RATE + _MARGIN_SECONDS
    return [turn for turn in turns if turn.start <= end and turn.end >= start]


def _speaking(turns: Sequence[Turn], clock: Array, margin: float = 0) -> Array:
    """Whether each of some samples, which are in order, lies in a turn."""
    inside = np.zeros(len(clock), bool)
    for turn in turns:
        edges = round((turn.start - margin) * RATE), round((turn.end + margin) * RATE)
        inside[slice(*clock.searchsorted(edges))] = True
    return inside


def _shared_out(turns: list[Turn], lanes: list[Lane], clock: Array) -> list[list[Turn]]:
    """Each speaker is on the channel that opens when they speak, and closes when they stop."""
    if len(lanes) < 2:
        return [turns] * len(lanes)
    gates, shares = np.array([lane.open for lane in lanes]), [list[Turn]() for _ in lanes]
    frames = clock[::HOP][: gates.shape[1]]
    for speaker in dict.fromkeys(turn.speaker for turn in turns):
        speaks = _speaking(own := [turn for turn in turns if turn.speaker == speaker], frames)
        during, besides = (gates[:, on].sum(axis=1) / max(on.sum(), 1) for on in (speaks, ~speaks))
        shares[np.argmax(2 * during - besides)] += own
    return shares
