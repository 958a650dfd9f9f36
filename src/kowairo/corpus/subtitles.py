"""Subtitles in SRT and WebVTT."""

import html
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Cue(NamedTuple):
    start: float
    end: float
    text: str


def subtitles(cues: Iterable[Cue], form: str) -> Iterator[str]:
    """A file of the form "srt" or "vtt", a block at a time. The text stays text."""
    if form == "vtt":
        yield "WEBVTT\n\n"
    for number, cue in enumerate(cues, 1):
        times = f"{_clock(cue.start)} --> {_clock(cue.end)}"
        if form == "vtt":
            yield f"{times}\n{html.escape(cue.text, quote=False)}\n\n"
        else:  # SRT has no escapes, and players obey what looks like a tag
            yield f"{number}\n{times.replace('.', ',')}\n{cue.text.translate(_UNTAGGED)}\n\n"


_UNTAGGED = str.maketrans("<>{}", "‹›()")


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
