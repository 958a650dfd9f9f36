"""Segments as documents for people and for other programs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from kowairo.corpus import Source, Utterance, read_source
from kowairo.corpus.subtitles import subtitles
from kowairo.errors import UsageError
from kowairo.transcription.formats.cues import cues
from kowairo.transcription.formats.text import lines, text
from kowairo.transcription.formats.transcript import Transcript
from kowairo.transcription.formats.whisper_json import whisper_json
from kowairo.transcription.segments import Segment

FORMATS = "txt", "lines", "srt", "vtt", "json", "html"
SINGLE = "srt", "vtt", "json"  # these hold one recording


def render(segments: Iterable[Segment], form: str = "txt", source: Source = ()) -> Iterator[str]:
    """A transcript in blocks of text, each as soon as its segment has come.

    Parameters
    ----------
    form
        "txt", "lines", "srt", "vtt", "json" or "html".
    source
        What was transcribed. It gives a page its sound, and tells which ids are parts of one
        recording. By default each id is the path of one.
    """
    if form not in FORMATS:
        raise UsageError(f"There is no format {form}. There are {', '.join(FORMATS)}.")
    found = _transcripts((segment for segment in segments if segment.words), read_source(source))
    if form == "html":
        from kowairo.transcription.formats.page import page

        return page(found)
    if form in SINGLE:
        return whisper_json(_only(found)) if form == "json" else subtitles(cues(_only(found)), form)
    return text(found) if form == "txt" else lines(found)


def _transcripts(segments: Iterable[Segment], source: Iterable[Utterance]) -> Iterator[Transcript]:
    recordings: dict[str, object] = {}
    parts = defaultdict[object, list[Utterance]](list)
    for utterance in source:
        recordings[utterance.id] = utterance.recording
        parts[utterance.recording].append(utterance)
    for recording, own in groupby(segments, lambda each: recordings.get(each.id, each.id)):
        yield Transcript.of(next(own), own, parts[recording])  # noqa: B031


def _only(transcripts: Iterator[Transcript]) -> Iterator[Segment]:
    for count, transcript in enumerate(transcripts):
        if count:
            raise UsageError("Subtitles and Whisper's JSON hold one recording each.")
        yield from transcript.segments
