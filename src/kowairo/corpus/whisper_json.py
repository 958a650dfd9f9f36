"""The JSON of Whisper, of WhisperX and of OpenAI's service, kept whole so it can be given back."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from kowairo.errors import SourceError

type Entry = dict[str, Any]  # a segment or a word, as the file has it


@dataclass(frozen=True)
class WhisperFile:
    document: Entry

    @classmethod
    def parse(cls, text: str, path: Path) -> Self:
        try:
            file = cls(document := json.loads(text))
            if not (isinstance(document, dict) and {"segments", "words"} & document.keys()):
                raise ValueError('it has no "segments"')
            for entry in *file.segments, *(word for run in file.runs() for word in run):
                span_of(entry)
        except (ValueError, RecursionError) as error:
            raise SourceError(f"{path}: this is not Whisper's JSON: {error}") from None
        return file

    @property
    def segments(self) -> list[Entry]:
        return _entries(self.document, "segments")

    def runs(self) -> Iterator[list[Entry]]:
        """The segments' words, and then any list of all the words that stands beside them."""
        yield [word for segment in self.segments for word in words_of(segment)]
        yield from (_entries(self.document, key) for key in ("word_segments", "words"))

    def __str__(self) -> str:
        return json.dumps(self.document, ensure_ascii=False) + "\n"


def words_of(segment: Entry) -> list[Entry]:
    return _entries(segment, "words")


def span_of(entry: Entry) -> tuple[float, float] | None:
    """WhisperX gives no times to a word that it could not align, such as a number."""
    times = [entry.get("start"), entry.get("end")]
    if any(time is None or time != time for time in times):  # or NaN
        return None
    start, end = map(_seconds, times)
    return start, max(start, end)


def _seconds(time: Any) -> float:
    if isinstance(time, bool) or not (isinstance(time, int | float) and abs(time) < 1e8):
        raise ValueError(f"{str(time)[:20]!r} is no number of seconds")
    return float(time)


def _entries(owner: Entry, key: str) -> list[Entry]:
    entries = owner.get(key) or []
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        raise ValueError(f'"{key}" is not a list of objects')
    return entries
