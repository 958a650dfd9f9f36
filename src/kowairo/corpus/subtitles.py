"""Subtitles in SRT and WebVTT: writing them, and putting speakers on those of others."""

import html
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from kowairo.corpus.labels import is_numbered
from kowairo.corpus.text import read_text
from kowairo.errors import SourceError
from kowairo.runtime.text import printable

_TIME = r"((?:\d{1,6}:)?\d{1,2}:\d{1,2}[.,]\d{1,3})"
_CUE = re.compile(
    rf"(?m)^[ \t]*{_TIME}[ \t]*-->[ \t]*{_TIME}.*\n"
    # YouTube's first line of one space, which is not one that parts an empty cue from the next
    r"(?:(?:[ \t]+\n)+(?!(?:.*\n)?[ \t]*[\d:.,]+[ \t]*-->))?"
    r"(?=[ \t]*\S)(?:\{\\[^}\n]*\})*"  # tags of SRT that place the cue must stay first
)
# A speaker as we write one. We give a voice of WebVTT no class, no end and no second voice.
_VOICES = {
    "srt": re.compile(r"\[([^]\n]+)\] (?=[ \t]*\S)"),
    "vtt": re.compile(r"<v ([^>\n]+)>(?!(?:.+\n)*?.*?</?v[ .>])"),
}
_FORMS = {"srt": "[{}] ", "vtt": "<v {}>"}
_AND = " / "  # between the speakers of one cue
_SOUNDS = re.compile(
    r"(?i)\b(?:music|laugh(?:s|ing|ter)?|applause|(?:cheer|chuckle?|clap|cough|gasp|groan|scream|sigh"
    r"|sob|whisper)(?:s|ing)?|sing(?:s|ing)|inaudible|crosstalk|noise|silence)\b|♪"
)
_NAMED_SHARE = 0.9  # of the spoken cues, in a file that has been given speakers
_UNTAGGED = str.maketrans("<>{}", "‹›()")  # SRT has no escapes, and players obey tags
_UNBRACKETED = str.maketrans("[]", "()")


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
        return cls.parse(read_text(path), path)

    @classmethod
    def parse(cls, text: str, path: Path) -> Self:
        if not _CUE.search(text):
            raise SourceError(f"{path}: it has no cues of SRT or WebVTT, and is not Whisper's JSON")
        return cls(text)

    def with_speakers(self, speakers_during: Callable[[float, float], Sequence[str]]) -> str:
        """Each cue's speakers go before its text, in place of an earlier run's.

        A cue keeps its tags where they say more. Nothing else changes.
        """
        text, form = self.text, "vtt" if self.text.lstrip().startswith("WEBVTT") else "srt"
        speakers = {
            cue.end(): speakers_during(_seconds(cue[1]), _seconds(cue[2]))
            for cue in _CUE.finditer(text)
        }
        earlier, parts, done = self._earlier(speakers, form), [], 0
        for place, own in speakers.items():
            parts.append(text[done:place])
            done, given = place, list[str]()
            while (tag := _VOICES[form].match(text, done)) and (
                tag[0] in earlier
                or all(
                    is_numbered(n) or _FORMS[form].format(n) in earlier for n in tag[1].split(_AND)
                )
            ):
                done, given = tag.end(), given + tag[1].split(_AND)
            if says_more(given, own):
                done = place
            elif not (form == "vtt" and text.startswith(("<v ", "<v."), done)):
                parts.append(_voice(_AND.join(own), form))
        return "".join(parts) + text[done:]

    def _earlier(self, speakers: dict[int, Sequence[str]], form: str) -> set[str]:
        """The tags that name speakers, where others are the author's: [laughs], [door slams].

        They are those of this run, and those that start the spoken cues if nearly all have one.
        """
        tags = {place: _VOICES[form].match(self.text, place) for place in speakers}
        names = {place: tag[0] for place, tag in tags.items() if tag and not _SOUNDS.search(tag[1])}
        spoken = [place for place, speaker in speakers.items() if speaker]
        named = [names[place] for place in spoken if place in names]
        earlier = {_voice(speaker, form) for own in speakers.values() for speaker in own}
        earlier |= {_voice(_AND.join(own), form) for own in speakers.values()}
        # One tag alone may be a sound, so it counts only where there is no name to replace it.
        is_nameless = all(is_numbered(speaker) for own in speakers.values() for speaker in own)
        if len(named) >= max(_NAMED_SHARE * len(spoken), 1 if form == "vtt" or is_nameless else 2):
            earlier.update(named if form == "srt" else names.values())
        return earlier


def says_more(given: Iterable[str], found: Sequence[str]) -> bool:
    """Whether a name that a file has would give way to a numbered label, or to nobody."""
    is_lost = any(not is_numbered(name) and name not in found for name in given)
    return is_lost and (not found or any(map(is_numbered, found)))


def _voice(speaker: str | None, form: str) -> str:
    name = _plain(printable(" ".join((speaker or "").split())), form)
    return name and _FORMS[form].format(name if form == "vtt" else name.translate(_UNBRACKETED))


def _plain(text: str, form: str) -> str:
    return html.escape(text, quote=False) if form == "vtt" else text.translate(_UNTAGGED)


def _seconds(clock: str) -> float:
    parts = clock.replace(",", ".").split(":")
    return sum(float(part) * 60**power for power, part in enumerate(reversed(parts)))


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
