"""Plain text, with nothing in it that a terminal would obey."""

from collections.abc import Iterable, Iterator

from kowairo.runtime.text import printable
from kowairo.transcription.formats.transcript import Transcript, clock
from kowairo.transcription.segments import Segment


def text(transcripts: Iterable[Transcript]) -> Iterator[str]:
    """A heading for each recording, and a paragraph a line. Live, none waits for the next."""
    for count, transcript in enumerate(transcripts):
        if transcript.sound.is_live:
            yield from (f"[{clock(s.start)}] {_line(s)}\n" for s in transcript.segments)
            continue
        yield "\n" * bool(count) + f"# {printable(transcript.sound.id)}"
        for segment, starts in transcript.paragraphs():
            if starts:
                yield f"\n\n[{clock(segment.start)}] {_line(segment)}"
            else:
                yield " " * segment.words[0].spaced + printable(segment.text)
        yield "\n"


def lines(transcripts: Iterable[Transcript]) -> Iterator[str]:
    return (f"{_line(s)}\n" for transcript in transcripts for s in transcript.segments)


def _line(segment: Segment) -> str:
    return printable(f"{segment.speaker}: " * bool(segment.speaker) + segment.text)
