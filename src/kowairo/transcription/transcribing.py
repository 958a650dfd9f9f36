"""`transcribe`: recordings to text, with times and speakers."""

from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from kowairo.corpus import Source, Utterance, read_source
from kowairo.corpus.phrases import phrases
from kowairo.diarization.models import Models
from kowairo.diarization.offline import Count
from kowairo.diarization.turns import Turn
from kowairo.errors import UsageError
from kowairo.features.vad import RATE
from kowairo.library.speaker_library import SpeakerLibrary, identifier_of, store_of
from kowairo.library.tracking import linked_tracks, models_for
from kowairo.pretrained.encoder import Encoder
from kowairo.pretrained.segmenter import Segmenter
from kowairo.recognisers.choice import choose
from kowairo.recognisers.protocol import File, Recogniser, Word
from kowairo.recognisers.sphinx import Sphinx
from kowairo.recognisers.whisper import Whisper
from kowairo.runtime.progress import Progress, silent
from kowairo.transcription.attribution import Timeline
from kowairo.transcription.online import OnlineTranscriber
from kowairo.transcription.recognition import Decoded, gathered, segments
from kowairo.transcription.segments import Segment
from kowairo.transcription.speakers import Tracker
from kowairo.transcription.whispering import whispered
from kowairo.voices.scoring.decision import STRANGERS

if TYPE_CHECKING:
    from kowairo.transcription.online_adaptation import OnlineAdapter

_TRACKING_SHARE = 0.3  # of the work, beside Whisper's


def transcribe(
    source: Source,
    model: File = None,
    *,
    language: str | None = None,
    speakers: bool | int = True,
    library: SpeakerLibrary | None = None,
    adapt: bool = False,
    two_pass: bool = False,
    remember: bool = False,
    classes: int | str = "mdl",
    strangers: float = STRANGERS,
    segmenter: Segmenter | File = None,
    encoder: Encoder | File = None,
    grammar: File = None,
    lm: File = None,
    dictionary: File = None,
    sample_rate: int | None = None,
    progress: Progress = silent,
) -> Generator[Segment]:
    """Who said what. One speaker's short clip is one segment, and a failure one with an `error`.

    Parameters
    ----------
    model
        A Whisper on Hugging Face, such as "openai/whisper-small", or its folder; "sphinx", or a
        Sphinx model's folder. The default is `KOWAIRO_MODEL`'s, or else whisper-base.
    language
        A code such as "de". By default Whisper detects that of each recording.
    speakers
        Whether to give them, or how many there are in each recording.
    library, strangers, segmenter, encoder
        Find and name the speakers, as `track` does.
    adapt
        Follow the speakers, and adapt Sphinx to each as they go, from past audio alone.
    two_pass
        Adapt Sphinx to each speaker on all of the source, and then decode it again.
    remember
        Keep what is learned of named speakers in the library. Later adaptation starts from it.
    classes
        The number of MLLR classes, or "mdl".
    grammar, lm, dictionary
        For Sphinx: a JSGF grammar, a language model and a dictionary, in place of the English.
    """
    utterances = [
        replace(u, speaker=None) if library or u.is_filed else u
        for u in read_source(source, sample_rate=sample_rate)
    ]
    once, count = any(map(is_heard_once, utterances)), None if speakers is True else speakers
    if once and two_pass:
        raise UsageError("A live stream cannot be heard twice, so it cannot have two passes.")
    if count is not False and count is not None and (once or adapt or two_pass):
        raise UsageError("Live, and in adapting, speakers are found as they come. Give no number.")
    recogniser = choose(
        model, language, grammar, lm, dictionary, adapting=adapt or two_pass or remember
    )
    recogniser.load()
    adapting = adapter_for(recogniser, adapt or two_pass, classes, library, remember)
    # Without speakers to tell apart, Whisper still needs to know where the speech is.
    finds = (speakers is not False or adapt or two_pass) and not all(u.speaker for u in utterances)
    packs = isinstance(recogniser, Whisper) and not once
    tracker = Tracker(
        identifier_of(library, strangers) if library and finds else None,
        models_for(library, segmenter, encoder)
        if finds
        else Models.find(segmenter if packs else "none", "none"),
        Count.of(None if count is False else count, None, None),
    )

    def run() -> Generator[Segment]:
        with adapting as adapter:
            if adapter and two_pass and isinstance(recogniser, Sphinx):
                found = _two_passes(utterances, recogniser, tracker, adapter, progress)
            elif adapter or (once and finds):
                loop = OnlineTranscriber(recogniser, adapter, tracker.identifier, tracker.models)
                found = gathered(utterances, _online(utterances, loop), progress)
            elif packs and isinstance(recogniser, Whisper):
                found = _by_windows(utterances, recogniser, tracker, finds, progress)
            elif finds:
                turns = dict(tracker.turns(utterances, progress))
                found = _by_phrases(utterances, recogniser, turns, progress)
            else:
                found = segments(utterances, recogniser, progress)
            for _, segment in found:
                yield replace(segment, speaker=None) if speakers is False else segment

    return run()


def is_heard_once(utterance: Utterance) -> bool:
    """Standard input, or a named pipe."""
    with suppress(OSError):  # which reading it will report
        return utterance.is_live or (
            isinstance(path := utterance.recording, Path) and path.is_fifo()
        )
    return False


def adapter_for(
    recogniser: Recogniser | None,
    adapt: bool,
    classes: int | str,
    library: SpeakerLibrary | None,
    remember: bool,
) -> AbstractContextManager[OnlineAdapter | None]:
    """What is to be remembered is kept when the block ends, also if it is interrupted."""
    if remember and not (adapt and library):
        raise UsageError("Remembering speakers needs a library, and adaptation to them.")
    if classes != "mdl" and not (adapt and isinstance(classes, int) and classes > 0):
        raise UsageError(f"The classes are for adapting: mdl, or a number from 1, not {classes}.")
    if not (adapt and isinstance(recogniser, Sphinx)):
        return nullcontext()
    from kowairo.transcription.online_adaptation import OnlineAdapter  # loads Numba

    adapter = OnlineAdapter(recogniser, classes, store_of(library) if library else None)
    if remember:
        adapter.callback(adapter.remember)
    return adapter


def _online(utterances: Sequence[Utterance], loop: OnlineTranscriber) -> Iterator[Decoded]:
    heard = ((piece, utterances[piece.index].speaker) for piece in phrases(utterances, RATE))
    return loop.hear_all(heard, live=any(map(is_heard_once, utterances)))


def _by_windows(
    utterances: Sequence[Utterance],
    whisper: Whisper,
    tracker: Tracker,
    finds: bool,
    progress: Progress,
) -> Iterator[tuple[int, Segment]]:
    """Tracking and Whisper take turns, recording by recording, under one bar."""
    done = dict[str, float]()

    def both(stage: str, own: float, total: float) -> None:
        done[stage] = own * (1 - _TRACKING_SHARE if stage == "Transcribing" else _TRACKING_SHARE)
        progress("Transcribing", sum(done.values()), total)

    tracked = tracker.turns(utterances, both)
    return gathered(utterances, whispered(utterances, tracked, whisper, speakers=finds), both)


def _by_phrases(
    utterances: Sequence[Utterance],
    recogniser: Recogniser,
    turns: dict[int, list[Turn]],
    progress: Progress,
) -> Iterator[tuple[int, Segment]]:
    timelines = {index: Timeline(own) for index, own in turns.items()}
    for index, segment in segments(utterances, recogniser, progress):
        if segment.error or segment.speaker:
            yield index, segment
        else:
            yield from ((index, part) for part in segment.among(timelines[index]))


def _two_passes(
    utterances: Sequence[Utterance],
    recogniser: Sphinx,
    tracker: Tracker,
    adapter: OnlineAdapter,
    progress: Progress,
) -> Iterator[tuple[int, Segment]]:
    """Speakers go by a library's names, or the source's, or else labels for the whole source."""
    if identifier := tracker.identifier:
        turns = dict(tracker.turns(utterances, progress))
    elif all(utterance.speaker for utterance in utterances):
        turns = {}
    else:
        turns = linked_tracks(utterances, tracker.models, progress)
    first = list(_by_phrases(utterances, recogniser, turns, progress))
    spoken = [(index, segment) for index, segment in first if segment.words]
    excerpts = [replace(utterances[i], start=s.start, end=s.end) for i, s in spoken]
    names = set(identifier.names if identifier else ())
    voices = [segment.speaker for _, segment in spoken]
    rate, waiting = recogniser.rate, defaultdict[int, deque[Segment]](deque)
    for index, segment in spoken:
        waiting[index].append(segment)
    for piece in phrases(utterances, rate):  # whatever the turns, so that a repeat is known
        progress("Adapting", piece.index, len(utterances))
        adapter.begin(piece.samples)
        own, end = waiting[piece.index], piece.start + len(piece.samples) / rate
        while own and (own[0].start + own[0].end) / 2 < end:
            segment = own.popleft()
            start, stop = (
                round((time - piece.start) * rate) for time in (segment.start, segment.end)
            )
            adapter.learn(segment.speaker, piece.samples[start:stop], segment.words)
    adapted = {
        voice: adapter.recogniser(voice, voice if voice in names else None, last=True)
        for voice in dict.fromkeys(voices)
    }
    again: list[list[Word]] = [[] for _ in spoken]
    for n, segment in segments(excerpts, recogniser, progress, lambda n: adapted[voices[n]]):
        again[n] += segment.words
    rest = iter(again)
    for index, segment in first:
        yield index, replace(segment, words=segment.words and (next(rest) or segment.words))
