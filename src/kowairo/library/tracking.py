"""`track`: the turns of every recording of a source."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike

import numpy as np

from kowairo.corpus import Piece, Source, Utterance, read_source, stream
from kowairo.corpus.mapping import reported
from kowairo.corpus.phrases import phrases
from kowairo.diarization.offline import Diarizer
from kowairo.diarization.settings import MAX_SPEAKERS
from kowairo.diarization.turns import Span, Turn
from kowairo.errors import UsageError
from kowairo.features.vad import RATE
from kowairo.library.identifier import Identifier
from kowairo.library.live import LiveTracker
from kowairo.library.naming import AMPLE_SECONDS, Namer, fresh_labels
from kowairo.library.speaker_library import SpeakerLibrary, identifier_of
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress, silent
from kowairo.runtime.spool import Spool
from kowairo.runtime.threads import serial_blas
from kowairo.voices.scoring.decision import STRANGERS

_CLIP_SECONDS = 6
_APART = 1e6  # seconds


def track(
    source: Source,
    library: SpeakerLibrary | None = None,
    *,
    speakers: int | None = None,
    encoder: Encoder | str | PathLike[str] | None = None,
    strangers: float = STRANGERS,
    sample_rate: int | None = None,
    progress: Progress = silent,
) -> Iterator[Turn]:
    """Who spoke when, in each recording. One that fails ends with a turn that has an `error`.

    A recording with no speech has no turns. The source "-" is standard input, whose turns come
    as it arrives.

    Parameters
    ----------
    library
        Gives enrolled voices their names. Others are "speaker-1" and so on, in each recording.
    speakers
        How many there are in each recording. By default that is found.
    encoder
        A pretrained encoder, to tell voices apart with. By default it is the library's, if any.
    strangers
        The share of strangers that may be given a name.
    """
    utterances = read_source(source, sample_rate=sample_rate)
    if speakers is not None and not 1 <= speakers <= MAX_SPEAKERS:
        raise UsageError(f"The speakers must number 1 to {MAX_SPEAKERS}, not {speakers}.")
    identifier = identifier_of(library, strangers) if library else None
    chosen = Encoder.of(encoder) or (identifier.encoder if identifier else None)
    if utterances and utterances[0].is_live:
        if speakers:
            raise UsageError("A live stream's speakers are found as they come. Give no number.")
        return _followed(utterances[0], LiveTracker(identifier, chosen))
    labels = defaultdict[object, Iterator[str]](lambda: fresh_labels(identifier))
    found = tracks(
        utterances, identifier, chosen, speakers, lambda u: labels[u.recording], progress
    )
    return (turn for _, turns in found for turn in turns)


def tracks(
    utterances: Sequence[Utterance],
    identifier: Identifier | None,
    encoder: Encoder | None,
    count: int | None,
    labels: Callable[[Utterance], Iterator[str]],
    progress: Progress,
) -> Iterator[tuple[int, list[Turn]]]:
    """Each utterance's index with its turns. Voices with no name draw on its `labels`."""
    begun: dict[int, _Recording] = {}
    pieces = ((piece, None) for piece in stream(utterances, RATE))
    try:
        for piece, _ in reported(pieces, len(utterances), progress, "Tracking"):
            utterance = utterances[piece.index]
            if piece.index not in begun:
                begun[piece.index] = _Recording(utterance.id, piece.start, identifier, encoder)
            with serial_blas():
                begun[piece.index].add(piece)
                turns = begun[piece.index].turns(count, labels(utterance)) if piece.last else []
            if piece.last:
                begun.pop(piece.index).close()
                failed = [Turn(utterance.id, error=piece.error)] * bool(piece.error)
                yield piece.index, [replace(t, channel=utterance.channel) for t in turns] + failed
    finally:
        for recording in begun.values():
            recording.close()


def tracks_together(utterances: Sequence[Utterance], progress: Progress) -> dict[int, list[Turn]]:
    """With labels that hold across the utterances, as if they lay far apart in one recording."""
    turns: dict[int, list[Turn]] = {index: [] for index in range(len(utterances))}
    pieces = ((piece, None) for piece in stream(utterances, RATE))
    with _Recording("", 0.0, None, None) as whole, serial_blas():
        for piece, _ in reported(pieces, len(utterances), progress, "Tracking"):
            whole.add(replace(piece, start=piece.start + (piece.index + 0.5) * _APART))
        for turn in whole.turns(None, fresh_labels(None)):
            index = int(turn.start // _APART)
            start, end = (time - (index + 0.5) * _APART for time in (turn.start, turn.end))
            turns[index].append(replace(turn, start=start, end=end))
    return turns


def _followed(utterance: Utterance, tracker: LiveTracker) -> Iterator[Turn]:
    for piece in phrases([utterance], RATE):
        for heard in tracker.turns(piece.samples, piece.start):
            yield Turn(utterance.id, heard.start, heard.end, heard.speaker, heard.score)
        if piece.error:
            yield Turn(utterance.id, error=piece.error)


class _Recording(ExitStack):
    """What has been heard of one. Its blocks, and any audio to name them by, wait on disk."""

    def __init__(
        self, name: str, start: float, identifier: Identifier | None, encoder: Encoder | None
    ) -> None:
        super().__init__()
        self._id, self._identifier = name, identifier
        self._diarizer = Diarizer(self.enter_context(Spool()), start, encoder)
        self._audio, self._starts = self.enter_context(Spool[Array]()), list[float]()

    def add(self, piece: Piece) -> None:
        if self._diarizer.add(piece.samples, piece.start) and self._identifier:
            self._audio.add(piece.samples)
            self._starts.append(piece.start)

    def turns(self, count: int | None, unused: Iterator[str]) -> list[Turn]:
        self._diarizer.cluster(count)
        namer, spans = Namer(self._identifier, unused), self._diarizer.turns()
        if self._identifier:
            self._listen(namer, spans)
        verdicts = {voice: namer.name(voice) for voice in dict.fromkeys(s.speaker for s in spans)}
        # Voices of one name are one speaker. If their number is given, only the surest has it.
        surest = dict[str, int]()
        for voice in sorted(verdicts, key=lambda voice: -(verdicts[voice][1] or 0)):
            if (name := verdicts[voice][0]) and surest.setdefault(name, voice) != voice:
                verdicts[voice] = None, None
                if not count:
                    self._diarizer.join(surest[name], voice)
        return [
            Turn(self._id, start, end, verdicts[voice][0] or namer.label(voice), verdicts[voice][1])
            for start, end, voice in self._diarizer.turns()
        ]

    def _listen(self, namer: Namer, turns: list[Span]) -> None:
        """Clips from all through each voice's turns."""
        clips = defaultdict[int, list[list[float]]](list)
        for start, end, voice in turns:
            edges = np.linspace(start, end, int((end - start) / _CLIP_SECONDS) + 2)
            clips[voice] += np.column_stack([edges[:-1], edges[1:]]).tolist()
        for voice, own in clips.items():
            stride = int(np.diff(own).sum() / AMPLE_SECONDS) + 1
            namer.listen(voice, [self._samples(*span) for span in own[::stride]])

    def _samples(self, start: float, end: float) -> Array:
        """As much of a span as lies in the piece that has its middle."""
        index = max(int(np.searchsorted(self._starts, (start + end) / 2)) - 1, 0)
        first, last = (max(round((time - self._starts[index]) * RATE), 0) for time in (start, end))
        return self._audio[index][first:last].copy()
