"""Files that are written whole or not at all, and only over others of their kind."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from kowairo.errors import UsageError, naming

DRAFTS = ".kowairo-"  # how the names of unfinished outputs begin
_SEARCHED_BYTES = 1 << 24


class Kind(NamedTuple):
    """What an output is, and how to know one that an earlier run wrote."""

    name: str
    matches: Callable[[Path], bool]

    @classmethod
    def beginning(cls, name: str, pattern: bytes) -> Kind:
        def matches(path: Path) -> bool:
            with path.open("rb") as file:
                return bool(re.match(pattern, file.read(_SEARCHED_BYTES), re.DOTALL))

        return cls(name, matches)


def holds_data(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def check_output(path: Path, kind: Kind, inputs: Iterable[object] = ()) -> None:
    """Refuse, before any long work, a file that could not or should not be written after it."""
    if path.is_dir():
        raise UsageError(f"{path}: this is a folder. Name a file.")
    if not _is_stream(path):
        check_folder_of(path)
    if path.is_file() and is_among(path, inputs):
        raise UsageError(f"{path}: this is one of the inputs. Write to another file.")
    if holds_data(path) and not kind.matches(path):
        raise UsageError(f"{path}: this exists, and is not {kind.name}. Write to another file.")
    if path.exists() and not os.access(path, os.W_OK):
        raise UsageError(f"{path}: this file is read-only")


def check_folder_of(path: Path) -> None:
    if not path.parent.is_dir():
        raise UsageError(f"{path}: there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK):
        raise UsageError(f"{path}: the folder {path.parent} is read-only")


def is_among(path: Path, inputs: Iterable[object]) -> bool:
    files = filter(os.path.exists, (each for each in inputs if isinstance(each, str | os.PathLike)))
    return path.exists() and any(map(path.samefile, files))


def growing(path: Path) -> Callable[[str], None]:
    """What adds text to a file at once. A file that is there stays until the first of it comes."""
    mode = "w"

    def add(text: str) -> None:
        nonlocal mode
        with naming(path), path.open(mode, encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
        mode = "a"

    return add


@contextmanager
def replacing(path: Path, kind: Kind) -> Iterator[Path]:
    """A place to write, which takes the place of `path` if the block succeeds."""
    check_output(path, kind)
    if _is_stream(path):
        with naming(path), TemporaryDirectory() as folder:
            yield (draft := Path(folder, path.name))
            path.write_bytes(draft.read_bytes())
        return
    path = path.resolve()
    with naming(path), TemporaryDirectory(prefix=DRAFTS, dir=path.parent) as folder:
        yield (draft := Path(folder, path.name))
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def _is_stream(path: Path) -> bool:
    """A pipe or a device, which is written to and never replaced."""
    return path.exists() and not path.is_file()
