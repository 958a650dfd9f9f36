"""Files of plain arrays with a format version: NumPy's .npz, with no pickle."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import numpy as np

from kowairo.errors import ModelError
from kowairo.runtime.outputs import Kind, replacing

_DAMAGE = (
    *(BadZipFile, ZlibError, EOFError, MemoryError, RuntimeError, SyntaxError),
    *(LookupError, ValueError, TypeError, AttributeError),
)


def archive_kind(name: str, *entries: str) -> Kind:
    """Archives that have these entries."""

    def matches(path: Path) -> bool:
        try:
            with ZipFile(path) as file:
                return {f"{entry}.npy" for entry in entries} <= set(file.namelist())
        except _DAMAGE:
            return False

    return Kind(name, matches)


def write_archive(path: Path, kind: Kind, entries: dict[str, Any]) -> None:
    with replacing(path, kind) as draft, draft.open("wb") as file:
        np.savez(file, **entries)


@contextmanager
def archive(path: Path, kind: Kind) -> Iterator[Any]:
    """Its entries. What goes wrong in making sense of them shows that it is not of this `kind`."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as entries:
            yield entries
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror or error}") from None
    except _DAMAGE:
        raise ModelError(f"{path}: this is not {kind.name}, or it is damaged") from None


def check_format(path: Path, found: object, known: int) -> None:
    if found != known:
        raise ModelError(f"{path}: it has format {found}, which is newer. Upgrade kowairo.")
