"""Replacing several files of a folder as one, and leaving the rest of it alone."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from kowairo.errors import naming
from kowairo.runtime.outputs import DRAFTS

_STAGES = DRAFTS + "folder-"


def contents(folder: Path) -> list[Path]:
    """Without hidden files, and what a killed run has left."""
    return [path for path in folder.iterdir() if path.exists() and not path.name.startswith(".")]


@contextmanager
def updating(folder: Path, own: Collection[str]) -> Iterator[Path]:
    """A place to make a folder, which becomes `folder` if the block succeeds.

    If that exists, its files with the `own` names are replaced or removed, and it gains the
    draft's other files only where it has none of the name.
    """
    folder = folder.resolve()
    home = folder if folder.exists() else folder.parent
    with naming(folder):
        stage = Path(mkdtemp(prefix=_STAGES, dir=home))
        try:
            yield (draft := stage / "new")
            if not folder.exists():
                draft.rename(folder)
                return
            shutil.copymode(folder, stage)  # whoever reads the folder will read through it
            _switch(folder, draft, own)
            for extra in draft.iterdir():
                if not os.path.lexists(folder / extra.name):
                    extra.rename(folder / extra.name)
            for left in folder.glob(_STAGES + "*"):  # a killed run's too
                shutil.rmtree(left, ignore_errors=True)
        finally:
            if not any((folder / name).resolve().is_relative_to(stage) for name in own):
                shutil.rmtree(stage, ignore_errors=True)


def _switch(folder: Path, new: Path, names: Collection[str]) -> None:
    """One rename changes one file, so for a moment all are links that go through one more.

    Where the file system has no links, the files change one after another.
    """
    old, current, link = (new.with_name(name) for name in ("old", "current", "link"))
    names = [name for name in names if (new / name).exists() or os.path.lexists(folder / name)]
    old.mkdir()
    for name in names:
        if (folder / name).exists():
            shutil.copy2(folder / name, old / name)
            if (new / name).exists():
                shutil.copymode(old / name, new / name)
    with suppress(OSError):
        current.symlink_to(old.name, target_is_directory=True)
        for name in names:
            link.symlink_to((current / name).relative_to(folder))
            link.replace(folder / name)
        link.symlink_to(new.name, target_is_directory=True)
        link.replace(current)
    for name in names:
        if (new / name).exists():
            (new / name).replace(folder / name)
        else:
            (folder / name).unlink(missing_ok=True)
