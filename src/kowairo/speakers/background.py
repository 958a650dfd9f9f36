"""Background models in files: the built-in ones, and those that users train."""

import json
import zipfile
from functools import cache
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

import numpy as np

from kowairo.arrays import Array
from kowairo.errors import ModelError
from kowairo.outputs import replacing

FORMAT_VERSION = 1


@cache
def built_in(name: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """The settings and arrays of a background that comes with the package."""
    with as_file(files("kowairo.speakers") / f"{name}.npz") as path:
        return load(path)


def load(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    try:
        with np.lib.npyio.NpzFile(path.open("rb"), own_fid=True) as saved:
            arrays = dict(saved)
        version, settings = arrays.pop("format").item(), json.loads(arrays.pop("settings").item())
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror or error}") from None
    except (zipfile.BadZipFile, LookupError, ValueError, TypeError, EOFError, MemoryError):
        raise ModelError(f"{path}: this is not a background model, or it is damaged") from None
    if version != FORMAT_VERSION:
        raise ModelError(f"{path}: it has format {version}, which is newer. Upgrade kowairo.")
    return settings, arrays


def save(path: Path, settings: dict[str, Any], arrays: dict[str, Any]) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, format=FORMAT_VERSION, settings=json.dumps(settings), **arrays)
