"""--out: transcripts as files, written as their lines come."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from kowairo.errors import UsageError, naming
from kowairo.runtime.outputs import check_folder_of, holds_data, is_among


def places(recordings: Sequence[str], folder: Path, suffix: str) -> list[Path]:
    """A file for each recording, named as it is, and in subfolders as the recordings are."""
    paths = [Path(os.path.abspath("live" if name == "-" else name)) for name in recordings]  # noqa: PTH100
    root = os.path.commonpath([path.parent for path in paths])
    stems = Counter(str(path.with_suffix("")).casefold() for path in paths)
    names = (p.stem if stems[str(p.with_suffix("")).casefold()] == 1 else p.name for p in paths)
    return [
        folder / path.parent.relative_to(root) / (name + suffix)
        for path, name in zip(paths, names, strict=True)
    ]


def check_free(files: Iterable[Path], force: bool, inputs: Sequence[object]) -> None:
    """People correct transcripts by hand, so none is replaced unasked."""
    for file in files:
        if file.is_dir():
            raise UsageError(f"{file}: this is a folder")
        if is_among(file, inputs):
            raise UsageError(f"{file}: this is one of the inputs. Write to another place.")
        if holds_data(file) and not force:
            raise UsageError(f"{file}: this exists. Write to another place, or add --force.")
        if not file.exists():
            check_folder_of(next(p for p in (file, *file.parents) if p.parent.exists()))
        elif not os.access(file, os.W_OK):
            raise UsageError(f"{file}: this file is read-only")


def save(file: Path, blocks: Iterable[str]) -> None:
    with naming(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        opened = file.open("w", encoding="utf-8", errors="backslashreplace")
    with opened:
        for block in blocks:
            with naming(file):
                opened.write(block)
                opened.flush()
