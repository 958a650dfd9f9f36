"""Files that are written whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from kowairo.errors import UsageError


def check_writable(path: Path) -> None:
    """Refuse, before any long work, a file that could not be written after it."""
    if path.is_dir():
        raise UsageError(f"{path}: this is a folder. Name a file.")
    if not path.parent.is_dir():
        raise UsageError(f"{path}: there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK):
        raise UsageError(f"{path}: the folder {path.parent} is read-only")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to write, which takes the place of `path` if the block succeeds."""
    path = path.resolve()
    try:
        with TemporaryDirectory(prefix=".kowairo-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            yield draft
            if draft.is_dir() and path.exists():  # a folder cannot be renamed over another
                old = path.rename(Path(folder, f"old {path.name}"))
                try:
                    draft.rename(path)
                except BaseException:
                    old.rename(path)
                    raise
            else:
                draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
