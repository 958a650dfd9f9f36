"""One page of HTML that holds its own sound. A click on a line plays it."""

import base64
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib.resources import files
from itertools import chain, count
from pathlib import Path, PurePath

import jinja2

from kowairo.corpus import Utterance
from kowairo.corpus.encoding import mp3
from kowairo.errors import UsageError
from kowairo.runtime.text import printable
from kowairo.transcription.formats.transcript import Transcript, clock


def page(transcripts: Iterable[Transcript]) -> Iterator[str]:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"printable": printable, "clock": clock, "title": _title}
    source = (files(__package__) / "page.html").read_text("utf-8")
    parts = environment.from_string(source, {"sound": _sound})
    transcripts, numbers = iter(transcripts), defaultdict[str, int](count().__next__)
    first = next(transcripts, None)
    yield from parts.generate(
        title=_title(first.sound) if first else "No speech",
        transcripts=chain([first] if first else [], transcripts),
        number=numbers.__getitem__,
    )


def _title(recording: Utterance) -> str:
    """A page is sent to others, who need not learn where its recording is kept."""
    return PurePath(recording.id).name


def _sound(transcript: Transcript) -> Iterator[str]:
    """In Base64, whose blocks can be joined if each is of a multiple of three bytes."""
    recording = transcript.sound
    if recording.is_live or (isinstance(path := recording.recording, Path) and not path.is_file()):
        raise UsageError(f"{recording.label}: a page needs this sound. Give it as the source.")
    held = b""
    for block in mp3(recording, transcript.parts):
        held += block
        yield base64.b64encode(held[: (whole := len(held) - len(held) % 3)]).decode()
        held = held[whole:]
    yield base64.b64encode(held).decode()
