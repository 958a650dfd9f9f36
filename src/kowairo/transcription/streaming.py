"""Turns and text from chunks of samples, as they arrive."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from typing import Self

import numpy as np

from kowairo.corpus.decoding import chunk_of
from kowairo.corpus.phrases import Feed, Hop
from kowairo.corpus.utterance import as_channels
from kowairo.diarization.models import Models
from kowairo.errors import UsageError
from kowairo.features.endpointing import Endpointer
from kowairo.features.vad import RATE
from kowairo.library.live import LiveTracker
from kowairo.library.speaker_library import SpeakerLibrary, identifier_of
from kowairo.library.tracking import models_for
from kowairo.pretrained.encoder import Encoder
from kowairo.pretrained.segmenter import Segmenter
from kowairo.recognisers.choice import choose
from kowairo.recognisers.protocol import File
from kowairo.runtime.arrays import Array
from kowairo.transcription.online import OnlineTranscriber
from kowairo.transcription.segments import Segment
from kowairo.transcription.transcribing import adapter_for
from kowairo.voices.scoring.decision import STRANGERS


class Stream:
    """Give it chunks with `feed`, and then call `finish`. Their sizes do not change the result.

    With `text=False` it only follows the speakers. The other options are those of `transcribe`.
    """

    def __init__(
        self,
        sample_rate: int,
        model: File = None,
        *,
        text: bool = True,
        language: str | None = None,
        speakers: bool = True,
        library: SpeakerLibrary | None = None,
        adapt: bool = False,
        remember: bool = False,
        classes: int | str = "mdl",
        strangers: float = STRANGERS,
        segmenter: Segmenter | File = None,
        encoder: Encoder | File = None,
        grammar: File = None,
        lm: File = None,
        dictionary: File = None,
    ) -> None:
        self._rate = chunk_of(np.empty((1, 0)), int(sample_rate), None).rate
        self._feed: Feed | None = Feed(self._rate, RATE)
        recogniser, self._is_named = None, speakers or not text
        if text:
            recogniser = choose(
                model, language, grammar, lm, dictionary, adapting=adapt or remember
            )
            recogniser.load()
        identifier = identifier_of(library, strangers) if library else None
        models = models_for(library, segmenter, encoder) if self._is_named or adapt else None
        self._resources = ExitStack()
        adapter = self._resources.enter_context(
            adapter_for(recogniser, adapt, classes, library, remember)
        )
        self._loop = (
            OnlineTranscriber(recogniser, adapter, identifier, models) if recogniser else None
        )
        self._endpointer, self._tracker = (
            Endpointer(RATE),
            LiveTracker(identifier, models or Models()),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Give up what `finish` has not returned, and keep what is to be remembered."""
        self._feed = None
        self._resources.close()

    def feed(self, samples: Array) -> list[Segment]:
        """The segments that a chunk completes: (n,) or (n, channels), of floats or integers."""
        channels = as_channels(np.asarray(samples).T)
        if self._feed is None:
            raise UsageError("The stream is finished.")
        return self._heard(self._feed.add(chunk_of(channels, self._rate, None).samples))

    def finish(self) -> list[Segment]:
        """The segments that are left. The stream is then closed."""
        with self:
            return self._heard(self._feed.finish(), last=True) if self._feed else []

    def _heard(self, hops: Iterable[Hop], *, last: bool = False) -> list[Segment]:
        if self._loop is None:
            turns = [turn for hop in hops for turn in self._tracker.feed(*hop)]
            turns += self._tracker.finish() if last else []
            return [Segment("-", turn.start, turn.end, turn.speaker) for turn in turns]
        phrases = [phrase for hop in hops for phrase in self._endpointer.feed(hop.mixed)]
        phrases += self._endpointer.finish() if last else []
        heard = (self._loop.hear(samples, start) for start, samples in phrases)
        return [
            replace(segment, id="-", speaker=segment.speaker if self._is_named else None)
            for segments in heard
            for segment in segments
        ]
