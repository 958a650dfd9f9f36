"""UBMs in files: the built-in ones, and those that users train."""

import json
from functools import cache
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

from kowairo.runtime.archives import archive, archive_kind, check_format, write_archive
from kowairo.runtime.arrays import Array

FORMAT_VERSION = 1
KIND = archive_kind("a background model", "format", "settings")


@cache
def built_in(name: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """The settings and arrays of a background that comes with the package."""
    with as_file(files(__package__) / f"{name}.npz") as path:
        return load(path)


def load(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    with archive(path, KIND) as entries:
        check_format(path, (arrays := dict(entries)).pop("format").item(), FORMAT_VERSION)
        return json.loads(arrays.pop("settings").item()), arrays


def save(path: Path, settings: dict[str, Any], arrays: dict[str, Array]) -> None:
    entries = {"format": FORMAT_VERSION, "settings": json.dumps(settings), **arrays}
    write_archive(path, KIND, entries)
