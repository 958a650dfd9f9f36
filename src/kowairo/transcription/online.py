"""The online system of Zhang and Furui: follow the speakers, and adapt to each as they go."""

from collections import Counter, deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import soxr

from kowairo.corpus import Piece
from kowairo.diarization.models import Models
from kowairo.diarization.turns import Turn
from kowairo.features.vad import RATE, detect_speech
from kowairo.library.identifier import Identifier
from kowairo.library.live import LiveTracker
from kowairo.recognisers.protocol import Recogniser
from kowairo.runtime.arrays import Array
from kowairo.runtime.workers import cluster, spread
from kowairo.transcription.attribution import Timeline
from kowairo.transcription.listening import Hearing, Listener
from kowairo.transcription.recognition import Decoded
from kowairo.transcription.segments import Segment

if TYPE_CHECKING:
    from kowairo.transcription.online_adaptation import OnlineAdapter

# A turn's model has not yet learned from the speaker's last few turns, so those can be decoded on
# other cores meanwhile. The lag owes nothing to the number of cores, and so nor do the words.
_LEAST_LAG, _LAG_SHARE = 2, 0.2  # in turns, and as a share of the speaker's so far
_MOST_WAITING = 64  # turns, of all speakers


@dataclass
class _Turn:
    """One speaker's share of a phrase."""

    segment: Segment
    voice: Hashable
    samples: Array  # at the recogniser's rate
    listener: Listener
    phrase: bytes | None  # as `OnlineAdapter.begin` gave it
    hearing: Hearing | None = None  # until it is decoded

    def heard(self, hearing: Hearing) -> Segment:
        self.hearing = hearing
        return replace(self.segment, words=hearing.words)


class OnlineTranscriber:
    """Each phrase is given to a speaker, decoded by that speaker's model, and then learned from.

    With no `adapter` it is decoded whole, and its words are shared out. With no `models` either,
    it has no speaker.
    """

    def __init__(
        self,
        recogniser: Recogniser,
        adapter: OnlineAdapter | None,
        identifier: Identifier | None,
        models: Models | None,
    ) -> None:
        self._recogniser, self._adapter = recogniser, adapter
        self._tracker = models and LiveTracker(identifier, models)
        self._waiting, self._counts = deque[_Turn](), Counter[Hashable]()  # to be learned from
        if adapter and identifier:
            adapter.callback(self._learn_the_rest, adapter)

    def hear(self, samples: Array, start: float, speaker: str | None = None) -> list[Segment]:
        """A phrase at `RATE`. A `speaker` from the source holds."""
        if not detect_speech(samples, RATE).any():
            return []
        if not self._adapter:
            words = self._recogniser.recognise(self._resampled(samples), start)
            end, language = start + len(samples) / RATE, self._recogniser.language
            return self._shared(Segment("", start, end, speaker, words, language=language), samples)
        turns = self._turns(self._adapter, samples, start, speaker)
        return [turn.heard(*_decoded(turn)) for turn in turns if turn]

    def hear_all(
        self, phrases: Iterable[tuple[Piece, str | None]], *, live: bool
    ) -> Iterator[Decoded]:
        """What `hear` would give. With an adapter it takes all the cores, unless `live`."""
        sent = deque[tuple[Piece, _Turn | None]]()

        def jobs(adapter: OnlineAdapter) -> Iterator[_Turn | None]:
            for piece, speaker in phrases:
                part = replace(piece, samples=piece.samples[:0].copy(), channels=None)
                if detect_speech(piece.samples, RATE).any():
                    for turn in self._turns(adapter, piece.samples, piece.start, speaker):
                        sent.append((replace(part, share=0, last=False, error=None), turn))
                        yield turn  # an empty job pushes the oldest result out
                sent.append((part, None))
                yield None

        # A cluster's workers would not see the adapted models.
        if live or not self._adapter or cluster.get():
            yield from ((p, self.hear(p.samples, p.start, speaker)) for p, speaker in phrases)
            return
        for hearing in spread(_decoded, jobs(self._adapter), stays=lambda job: job is None):
            piece, turn = sent.popleft()
            yield piece, [turn.heard(hearing)] if turn else []

    def _shared(self, whole: Segment, samples: Array) -> list[Segment]:
        if not whole.words and self._recogniser.knows_speech:
            return []
        if whole.speaker or not self._tracker:
            return [whole]
        shares = self._tracker.shares(samples, whole.start)
        return whole.among(Timeline(Turn("", own.start, own.end, own.speaker) for own in shares))

    def _turns(
        self, adapter: OnlineAdapter, samples: Array, start: float, speaker: str | None
    ) -> Iterator[_Turn | None]:
        """A phrase's turns, and None for as long as the next one waits for earlier words."""
        phrase = adapter.begin(samples)
        shares: list[tuple[float, float, Hashable, str | None, bool]]
        if speaker is not None or not self._tracker:
            shares = [(start, start + len(samples) / RATE, speaker, speaker, False)]
        else:
            shares = [share[:5] for share in self._tracker.shares(samples, start)]
        for begin, end, voice, label, named in shares:
            while self._is_behind(voice):
                if self._waiting[0].hearing is None:
                    yield None
                else:
                    self._learn(adapter)
            self._join(adapter)
            own = samples[round((begin - start) * RATE) : round((end - start) * RATE)]
            listener = adapter.listener(voice, label if named else None)
            turn = _Turn(
                Segment("", begin, end, label), voice, self._resampled(own), listener, phrase
            )
            self._waiting.append(turn)
            self._counts[voice] += 1
            yield turn

    def _is_behind(self, voice: Hashable) -> bool:
        lag = max(_LEAST_LAG, _LAG_SHARE * self._counts[voice])
        own = sum(turn.voice == voice for turn in self._waiting)
        return own > lag or len(self._waiting) > _MOST_WAITING

    def _learn(self, adapter: OnlineAdapter) -> None:
        turn = self._waiting.popleft()
        adapter.phrase = turn.phrase
        adapter.learn(turn.voice, turn.samples, turn.hearing.lesson if turn.hearing else [])

    def _join(self, adapter: OnlineAdapter) -> None:
        if self._tracker:
            for voice in self._tracker.diarizer.joined:
                adapter.join(self._tracker.diarizer.current(voice), voice)

    def _learn_the_rest(self, adapter: OnlineAdapter) -> None:
        """For the library to remember, if it is to."""
        while self._waiting:
            self._learn(adapter)
        self._join(adapter)

    def _resampled(self, samples: Array) -> Array:
        rate = self._recogniser.rate
        return samples if rate == RATE else soxr.resample(samples, RATE, rate)


def _decoded(turn: _Turn | None) -> list[Hearing]:
    return [turn.listener.hear(turn.samples, turn.segment.start) if turn else Hearing([], [])]
