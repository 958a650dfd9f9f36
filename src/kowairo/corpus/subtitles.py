"""Subtitles in SRT and WebVTT: writing them, and putting speakers on those of others."""

import html
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from kowairo.corpus.text import read_text
from kowairo.errors import SourceError

_TIME = r"((?:\d{1,6}:)?\d{1,2}:\d{1,2}[.,]\d{1,3})"
# A cue's line of times, and then any tags of SRT that place the cue and must stay first
_CUE = re.compile(rf"(?m)^[ \t]*{_TIME}[ \t]*-->[ \t]*{_TIME}.*\n(?=[ \t]*\S)(?:\{{\\[^}}\n]*\}})*")
_UNTAGGED = str.maketrans("<>{}", "‹›()")  # SRT has no escapes, and players obey tags


class Cue(NamedTuple):
    start: float
    end: float
    text: str
    speaker: str | None = None


def subtitles(cues: Iterable[Cue], form: str) -> Iterator[str]:
    """A file of the form "srt" or "vtt", a block at a time. The text stays text."""
    if form == "vtt":
        yield "WEBVTT\n\n"
    for number, cue in enumerate(cues, 1):
        times = f"{_clock(cue.start)} --> {_clock(cue.end)}"
        head = times if form == "vtt" else f"{number}\n{times.replace('.', ',')}"
        yield f"{head}\n{_voice(cue.speaker, form)}{_plain(cue.text, form)}\n\n"


@dataclass(frozen=True)
class SubtitleFile:
    text: str

    @classmethod
    def read(cls, path: Path) -> Self:
        if not _CUE.search(text := read_text(path)):
            raise SourceError(f"{path}: there are no cues of SRT or WebVTT in it")
        return cls(text)

    def with_speakers(self, speaker_during: Callable[[float, float], str | None]) -> str:
        """Each cue's speaker goes before its text. Nothing else changes."""
        form = "vtt" if self.text.lstrip().startswith("WEBVTT") else "srt"

        def named(cue: re.Match[str]) -> str:
            if form == "vtt" and self.text.startswith(("<v ", "<v."), cue.end()):
                return cue[0]
            return cue[0] + _voice(speaker_during(_seconds(cue[1]), _seconds(cue[2])), form)

        return _CUE.sub(named, self.text)


def _voice(speaker: str | None, form: str) -> str:
    name = _plain(" ".join((speaker or "").split()), form)
    return name and (f"<v {name}>" if form == "vtt" else f"[{name}] ")


def _plain(text: str, form: str) -> str:
    return html.escape(text, quote=False) if form == "vtt" else text.translate(_UNTAGGED)


def _seconds(clock: str) -> float:
    parts = clock.replace(",", ".").split(":")
    return sum(float(part) * 60**power for power, part in enumerate(reversed(parts)))


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
