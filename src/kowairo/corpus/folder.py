"""Folders of recordings."""

import os
from collections.abc import Iterator
from pathlib import Path

from kowairo.corpus.utterance import Utterance
from kowairo.errors import SourceError

_SUFFIXES = """
    3g2 3gp aac ac3 aif aifc aiff amr ape asf au avi awb caf flac flv m2ts m4a m4b m4v mka mkv mov
    mp2 mp3 mp4 mpeg mpg mts nist oga ogg ogv opus rf64 snd sph spx ts w64 wav wave weba webm wma
    wmv wv
"""
AUDIO_SUFFIXES = frozenset(_SUFFIXES.split())


_FEATURE_SUFFIXES = frozenset(["mfc", "mfcc", "htk", "plp", "fbank", "fea"])


def read_folder(folder: Path, *, features: bool = False) -> list[Utterance]:
    """Every recording at any depth. The subfolder that it lies under names its speaker.

    With `features`, files of features stand for the recordings in a folder that has no audio.
    """
    files = list(_walk(folder, None, (folder.resolve(),)))
    audio, others = (
        [
            Utterance(str(path), path, speaker, is_filed=True)
            for path, speaker in files
            if path.suffix[1:].lower() in suffixes
        ]
        for suffixes in (AUDIO_SUFFIXES, _FEATURE_SUFFIXES if features else ())
    )
    return audio or others


def _walk(
    folder: Path, speaker: str | None, ancestors: tuple[Path, ...]
) -> Iterator[tuple[Path, str | None]]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise SourceError(f"{folder}: {error.strerror}") from None
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        path = folder / entry.name
        if not entry.is_dir():
            yield path, speaker
        elif (real := path.resolve()) not in ancestors:  # a link may lead back up
            yield from _walk(path, speaker or entry.name, (*ancestors, real))
