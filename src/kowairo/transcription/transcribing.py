"""`transcribe`: recordings to text, with times and speakers."""

from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from kowairo.corpus import Source, Utterance, read_source
from kowairo.corpus.phrases import phrases
from kowairo.diarization.models import Models
from kowairo.diarization.offline import Count
from kowairo.diarization.turns import Timeline
from kowairo.errors import UsageError
from kowairo.features.vad import RATE
from kowairo.library.identifier import Identifier
from kowairo.library.naming import fresh_labels
from kowairo.library.speaker_library import SpeakerLibrary, identifier_of, store_of
from kowairo.library.tracking import models_for, tracks, tracks_together
from kowairo.pretrained.encoder import Encoder
from kowairo.pretrained.segmenter import Segmenter
from kowairo.recognisers.sphinx import File, Recogniser, Word
from kowairo.runtime.progress import Progress, silent
from kowairo.transcription.online import OnlineTranscriber
from kowairo.transcription.recognition import Decoded, gathered, segments
from kowairo.transcription.segments import Segment
from kowairo.voices.scoring.decision import STRANGERS

if TYPE_CHECKING:
    from kowairo.transcription.online_adaptation import OnlineAdapter


def transcribe(
    source: Source,
    model: File = None,
    *,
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
) -> Generator[Segment, None, None]:
    """One segment for a short clip, several for a long one, or one with an `error`.

    Parameters
    ----------
    model
        A Sphinx model's folder, such as `adapt` writes. The default is PocketSphinx's English.
    library, strangers, segmenter, encoder
        Find and name the speakers, as `track` does.
    adapt
        Follow the speakers, and adapt the model to each as they go, from past audio alone.
    two_pass
        Adapt to each speaker on all of the source, and then decode it again.
    remember
        Keep what is learned of named speakers in the library. Later adaptation starts from it.
    classes
        The number of MLLR classes, or "mdl".
    grammar, lm, dictionary
        A JSGF grammar, a language model and a dictionary, in the place of the English ones.
    """
    utterances = read_source(source, sample_rate=sample_rate)
    live = any(utterance.is_live for utterance in utterances)
    if live and two_pass:
        raise UsageError("A live stream cannot be heard twice, so it cannot have two passes.")
    recogniser = Recogniser.of(model, grammar, lm, dictionary)
    recogniser.load()
    identifier = identifier_of(library, strangers) if library else None
    adapting = adapter_for(recogniser, adapt or two_pass, classes, library, remember)
    finds = library or ((adapt or two_pass) and not all(u.speaker for u in utterances))
    models = models_for(library, segmenter, encoder) if finds else Models()

    def run() -> Generator[Segment, None, None]:
        with adapting as adapter:
            if adapter and two_pass:
                found = _two_passes(utterances, recogniser, identifier, models, adapter, progress)
            elif adapter or (live and library):
                loop = OnlineTranscriber(recogniser, adapter, identifier, models)
                found = gathered(utterances, _online(utterances, loop), progress)
            elif identifier:
                found = _with_speakers(utterances, recogniser, identifier, models, progress)
            else:
                found = segments(utterances, recogniser, progress)
            yield from (segment for _, segment in found)

    return run()


def adapter_for(
    recogniser: Recogniser | None,
    adapt: bool,
    classes: int | str,
    library: SpeakerLibrary | None,
    remember: bool,
) -> AbstractContextManager["OnlineAdapter | None"]:
    """What is to be remembered is kept when the block ends, also if it is interrupted."""
    if remember and not (adapt and library):
        raise UsageError("Remembering speakers needs a library, and adaptation to them.")
    if classes != "mdl" and not (adapt and isinstance(classes, int) and classes > 0):
        raise UsageError(f"The classes are for adapting: mdl, or a number from 1, not {classes}.")
    if not adapt or recogniser is None:
        return nullcontext()
    from kowairo.transcription.online_adaptation import OnlineAdapter  # loads Numba

    adapter = OnlineAdapter(recogniser, classes, store_of(library) if library else None)
    if remember:
        adapter.callback(adapter.remember)
    return adapter


def _online(utterances: Sequence[Utterance], loop: OnlineTranscriber) -> Iterator[Decoded]:
    for piece in phrases(utterances, RATE):
        yield piece, loop.hear(piece.samples, piece.start, utterances[piece.index].speaker)


def _with_speakers(
    utterances: Sequence[Utterance],
    recogniser: Recogniser,
    identifier: Identifier | None,
    models: Models,
    progress: Progress,
) -> Iterator[tuple[int, Segment]]:
    """By a library's names; else as the source gives them; else by labels for the whole source."""
    if identifier:
        labels = fresh_labels(identifier)
        turns = dict(tracks(utterances, identifier, models, Count(), lambda _: labels, progress))
    elif all(utterance.speaker for utterance in utterances):
        turns = {}
    else:
        turns = tracks_together(utterances, models, progress)
    timelines = {i: Timeline([t for t in own if not t.error]) for i, own in turns.items()}
    for index, segment in segments(utterances, recogniser, progress):
        if segment.error or not turns:
            yield index, segment
        else:
            yield from ((index, part) for part in segment.among(timelines[index]))


def _two_passes(
    utterances: Sequence[Utterance],
    recogniser: Recogniser,
    identifier: Identifier | None,
    models: Models,
    adapter: "OnlineAdapter",
    progress: Progress,
) -> Iterator[tuple[int, Segment]]:
    first = list(_with_speakers(utterances, recogniser, identifier, models, progress))
    spoken = [(index, segment) for index, segment in first if segment.words]
    excerpts = [replace(utterances[i], start=s.start, end=s.end) for i, s in spoken]
    names = set(identifier.names if identifier else ())
    voices = [segment.speaker for _, segment in spoken]
    rate, waiting = recogniser.rate, defaultdict[int, deque[Segment]](deque)
    for index, segment in spoken:
        waiting[index].append(segment)
    for piece in phrases(utterances, rate):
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
