"""Transcripts that are kept apart from their recordings. They are joined by id, never by order."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from kowairo.corpus.text import read_text
from kowairo.corpus.utterance import Utterance
from kowairo.errors import SourceError

_SPHINX_LINE = re.compile(r"(.*)\(([^()]+)\)")
_LABEL_LINE = re.compile(r"(?:\d+\s+\d+\s+)?(\S+).*")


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
        and utterance.is_whole
        and isinstance(path := utterance.recording, Path)
        and path.name
    ):
        for suffix in ".txt", ".TXT", ".lab", ".LAB":
            for file in path.with_suffix(suffix), path.with_name(path.name + suffix):
                if os.path.isfile(file):  # noqa: PTH113  (a name too long is no error here)
                    lines = [line.strip() for line in read_text(file).splitlines() if line.strip()]
                    timed = all(re.match(r"\d+\s+\d{4,}\s", line) for line in lines)
                    return replace(utterance, text=_labels(lines) if timed else " ".join(lines))
    return utterance


def _keys(utterance: Utterance) -> Iterator[str]:
    """Its id, and then ever less of its path, without the extension."""
    yield utterance.id
    parts = PurePosixPath(utterance.id.replace("\\", "/")).parts
    for first in range(len(parts)):
        yield (name := "/".join(parts[first:]))
        yield name.rpartition(".")[0]


def _labels(lines: Sequence[str]) -> str:
    return " ".join(_LABEL_LINE.sub(r"\1", line).strip('"').replace("\\", "") for line in lines)


def _entries(path: Path) -> Iterator[tuple[str, str]]:
    lines = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    if lines[:1] == ["#!MLF!#"]:
        start = 1
        for end in (i for i, line in enumerate(lines) if line == "."):
            name = lines[start].strip('"').replace("\\", "/").removeprefix("*/").lstrip("/")
            yield name.rpartition(".")[0] or name, _labels(lines[start + 1 : end])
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
