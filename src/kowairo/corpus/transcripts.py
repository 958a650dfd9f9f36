"""Transcripts that are kept apart from their recordings. They are joined by id, never by order."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path, PurePosixPath

from kowairo.corpus.decoding import first_chunk
from kowairo.corpus.text import htk_unescaped, read_text
from kowairo.corpus.utterance import Utterance
from kowairo.errors import SourceError

_ROUNDING_SECONDS = 0.5
_SPHINX_LINE = re.compile(r"(.*)\(([^()]+)\)")
_TIMES = re.compile(r"\A(?:\d+\s+){1,2}(?![-+]\d)")
_LABEL = re.compile(r'"(?:\\.|[^"\\])+"(?!\S)|\S+')
_SCORE = re.compile(r"[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?")


def with_transcripts(utterances: Sequence[Utterance], path: Path) -> list[Utterance]:
    """From a master label file, a Sphinx transcription, or lines of an id and its text."""
    texts: dict[str, str] = {}
    for key, text in _entries(path):
        if texts.setdefault(key, text) != text:
            raise SourceError(f"{path}: {key} has two different transcripts")
    return [
        replace(utterance, text=next((texts[k] for k in _keys(utterance) if k in texts), None))
        for utterance in utterances
    ]


def beside(utterance: Utterance) -> Utterance:
    """With the text of a .txt or .lab file beside its recording, if it has none of its own."""
    if (
        utterance.text is None
        and utterance.start == 0
        and isinstance(path := utterance.recording, Path)
        and path.name
    ):
        for suffix in ".txt", ".TXT", ".lab", ".LAB":
            for file in path.with_suffix(suffix), path.with_name(path.name + suffix):
                # A name too long is no error here.
                if os.path.isfile(file) and _reaches_the_end(utterance):  # noqa: PTH113
                    return replace(utterance, text=_text_of(file))
    return utterance


def _reaches_the_end(utterance: Utterance) -> bool:
    """As a table's row does that states the length of its file."""
    if utterance.end is None:
        return True
    chunk = first_chunk(utterance.recording, utterance.track)
    return bool(chunk and chunk.duration and chunk.duration - utterance.end <= _ROUNDING_SECONDS)


def _lines(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def _text_of(path: Path) -> str:
    lines = _lines(path)
    if not all(re.match(r"\d+\s+\d{4,}\s", line) for line in lines):
        return " ".join(lines)
    is_txt = path.suffix.lower() == ".txt"
    # TIMIT has a whole sentence after one pair of times.
    return lines[0].split(maxsplit=2)[2] if len(lines) == 1 and is_txt else _words(lines)


def _keys(utterance: Utterance) -> Iterator[str]:
    """Its id, and then ever less of its path, without the extension."""
    yield utterance.id
    parts = PurePosixPath(utterance.id.replace("\\", "/")).parts
    for first in range(len(parts)):
        yield (name := "/".join(parts[first:]))
        yield name.rpartition(".")[0]


def _words(lines: Sequence[str]) -> str:
    """The top level of HTK's labels. Aligned, a word follows its first state and phone."""
    rows = []
    for line in takewhile("///".__ne__, lines):  # alternatives follow
        first, *rest = _LABEL.findall(_TIMES.sub("", line))
        rows.append([first, *(label for label in rest if not _SCORE.fullmatch(label))])
    levels = max(map(len, rows), default=0)
    return " ".join(htk_unescaped(row[-1]) for row in rows if len(row) == levels)


def _pattern(line: str) -> str:
    """The path that heads an entry. A backslash parts folders, unless it starts a byte over 127."""
    name = re.sub(r"(?:\\[23][0-7]{2}){2,}", lambda match: htk_unescaped(match[0]), line.strip('"'))
    return re.sub(r"\\+", "/", name).removeprefix("*/").lstrip("/")


def _entries(path: Path) -> Iterator[tuple[str, str]]:
    lines = _lines(path)
    if lines[:1] == ["#!MLF!#"]:
        start = 1
        for end in (i for i, line in enumerate(lines) if line == "."):
            name = _pattern(lines[start])
            yield name.rpartition(".")[0] or name, _words(lines[start + 1 : end])
            start = end + 1
        if start < len(lines):
            raise SourceError(
                f"{path}: it is cut off. The entry {lines[start]} has no closing full stop"
            )
    elif 2 * sum(map(bool, matches := [_SPHINX_LINE.fullmatch(line) for line in lines])) > len(
        lines
    ):
        for line, match in zip(lines, matches, strict=True):
            if match is None:
                raise SourceError(f"{path}: the line {line[:40]!r} does not end with its (id)")
            yield match[2].strip(), match[1].strip()
    else:
        for key, *text in map(str.split, lines):
            yield key, " ".join(text)
