"""The online system of Zhang and Furui: follow the speakers, and adapt to each as they go."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import soxr

from kowairo.arrays import Array
from kowairo.features.speech import detect_speech
from kowairo.speakers.judge import Judge
from kowairo.speakers.tracking.blocks import RATE
from kowairo.speakers.tracking.following import Follower
from kowairo.transcription.recogniser import Recogniser
from kowairo.transcription.segments import Segment

if TYPE_CHECKING:
    from kowairo.transcription.learning import Tutor


class Loop:
    """Each phrase is given to a speaker, decoded by that speaker's model, and then learned from.

    With no `tutor` nothing is adapted, and with no `recogniser` the segments have no words.
    """

    def __init__(
        self, recogniser: Recogniser | None, tutor: "Tutor | None", judge: Judge | None
    ) -> None:
        self._recogniser, self._tutor, self._has_names = recogniser, tutor, judge is not None
        self._follower = Follower(judge, judge.scorer.encoder if judge else None)

    def hear(self, samples: Array, start: float, speaker: str | None = None) -> list[Segment]:
        """A phrase at `RATE`. A `speaker` from the source holds, unless there is a library."""
        if not detect_speech(samples, RATE).any():
            return []
        if speaker is not None and not self._has_names:
            return [self._segment(samples, start, speaker, speaker, named=False)]
        follow = self._follower.shares if self._recogniser else self._follower.hear
        turns = follow(samples, start)
        if self._tutor:
            for voice in self._follower.joined:
                self._tutor.join(self._follower.current(voice), voice)
        return [
            self._segment(
                samples[round((heard.start - start) * RATE) : round((heard.end - start) * RATE)],
                heard.start,
                heard.voice,
                heard.speaker,
                named=heard.named,
            )
            for heard in turns
        ]

    def _segment(
        self, samples: Array, start: float, voice: Hashable, speaker: str, *, named: bool
    ) -> Segment:
        end, recogniser = start + len(samples) / RATE, self._recogniser
        if recogniser is None:
            return Segment("", start, end, speaker)
        if recogniser.rate != RATE:
            samples = soxr.resample(samples, RATE, recogniser.rate)
        if self._tutor:
            recogniser = self._tutor.recogniser(voice, speaker if named else None)
        words = recogniser.recognise(samples, start)
        if self._tutor:
            self._tutor.learn(voice, samples, words)
        return Segment("", start, end, speaker, words)
