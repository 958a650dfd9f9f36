"""The online system of Zhang and Furui: follow the speakers, and adapt to each as they go."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import soxr

from kowairo.diarization.models import Models
from kowairo.diarization.turns import Turn
from kowairo.features.vad import RATE, detect_speech
from kowairo.library.identifier import Identifier
from kowairo.library.live import LiveTracker
from kowairo.recognisers.protocol import Recogniser
from kowairo.runtime.arrays import Array
from kowairo.transcription.attribution import Timeline
from kowairo.transcription.segments import Segment

if TYPE_CHECKING:
    from kowairo.transcription.online_adaptation import OnlineAdapter


class OnlineTranscriber:
    """Each phrase is given to a speaker, decoded by that speaker's model, and then learned from.

    With no `adapter` it is decoded whole, and its words are shared out. With no `models` either,
    it has no speaker.
    """

    def __init__(
        self,
        recogniser: Recogniser,
        adapter: "OnlineAdapter | None",
        identifier: Identifier | None,
        models: Models | None,
    ) -> None:
        self._recogniser, self._adapter = recogniser, adapter
        self._tracker = models and LiveTracker(identifier, models)

    def hear(self, samples: Array, start: float, speaker: str | None = None) -> list[Segment]:
        """A phrase at `RATE`. A `speaker` from the source holds."""
        if not detect_speech(samples, RATE).any():
            return []
        if not self._adapter:
            return self._shared(self._segment(samples, start, None, speaker, named=False), samples)
        self._adapter.begin(samples)
        if speaker is not None or not self._tracker:
            return [self._segment(samples, start, speaker, speaker, named=False)]
        turns = self._tracker.shares(samples, start)
        for voice in self._tracker.diarizer.joined:
            self._adapter.join(self._tracker.diarizer.current(voice), voice)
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

    def _shared(self, whole: Segment, samples: Array) -> list[Segment]:
        if not whole.words and self._recogniser.knows_speech:
            return []
        if whole.speaker or not self._tracker:
            return [whole]
        shares = self._tracker.shares(samples, whole.start)
        return whole.among(Timeline(Turn("", own.start, own.end, own.speaker) for own in shares))

    def _segment(
        self, samples: Array, start: float, voice: Hashable, speaker: str | None, *, named: bool
    ) -> Segment:
        end, recogniser = start + len(samples) / RATE, self._recogniser
        if recogniser.rate != RATE:
            samples = soxr.resample(samples, RATE, recogniser.rate)
        if self._adapter:
            recogniser = self._adapter.recogniser(voice, speaker if named else None)
        words = recogniser.recognise(samples, start)
        if self._adapter:
            self._adapter.learn(voice, samples, words)
        return Segment("", start, end, speaker, words, language=recogniser.language)
