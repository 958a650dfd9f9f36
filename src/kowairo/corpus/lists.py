"""Sphinx's and HTK's lists of recordings."""

import os
import re
from pathlib import Path

from kowairo.corpus.text import at_line, locate, read_text
from kowairo.corpus.transcripts import with_transcripts
from kowairo.corpus.utterance import Utterance

_FRAME_RATE = 100  # lists count in frames
_SUFFIXES = (".wav", ".WAV", ".flac", ".sph", ".ogg", ".mp3", ".m4a", ".mfc", "")
_HTK_ENTRY = re.compile(r"(?:([^=/\\]+)=)?(.*?)(?:\[(\d+),(\d+)\])?")


def is_list(path: Path) -> bool:
    return _is_sphinx(path) or path.suffix.lower() == ".scp"


def _is_sphinx(path: Path) -> bool:
    return path.name.lower() == "fileids" or path.suffix.lower() in (".fileids", ".ctl")


def read_list(path: Path) -> list[Utterance]:
    """With the transcripts of a file beside it: a .transcription, .lsn or .mlf of the same name."""
    utterances = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if line.strip():
            with at_line(path, number):
                utterances.append(
                    (_sphinx if _is_sphinx(path) else _htk)(line.strip(), path.parent)
                )
    names = [path.with_suffix(suffix) for suffix in (".transcription", ".lsn", ".mlf")]
    found = next(filter(Path.is_file, [*names, path.with_name("transcription")]), None)
    return with_transcripts(utterances, found) if found else utterances


def _sphinx(line: str, folder: Path) -> Utterance:
    """A path without its extension, and perhaps a first frame, a last one and an id."""
    match = re.fullmatch(r"(.+?)\s+(\d+)\s+(-1|\d+)(?:\s+(\S+))?", line)
    name, first, last, key = match.groups() if match else (line, "0", "-1", None)
    bases = [folder, folder / "wav", folder.absolute().parent / "wav", Path()]
    candidates = (locate(name + suffix, bases) for suffix in _SUFFIXES)
    recording = next(filter(os.path.isfile, candidates), folder / f"{name}.wav")
    end = None if last == "-1" else int(last) / _FRAME_RATE
    return Utterance(key or name, recording, start=int(first) / _FRAME_RATE, end=end)


def _htk(line: str, folder: Path) -> Utterance:
    """A path, or name=path[first frame,last frame]."""
    match = _HTK_ENTRY.fullmatch(line.strip('"'))
    assert match is not None
    key, name, first, last = match.groups()
    recording = locate(name, [Path(), folder, folder.absolute().parent])
    end = (int(last) + 1) / _FRAME_RATE if last else None
    return Utterance(key or str(recording), recording, start=int(first or 0) / _FRAME_RATE, end=end)
