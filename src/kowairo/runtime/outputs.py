"""Files that are written whole or not at all."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from kowairo.errors import UsageError, naming


def check_writable(path: Path) -> None:
    """Refuse, before any long work, a file that could not be written after it."""
    if path.is_dir():
        raise UsageError(f"{path}: this is a folder. Name a file.")
    check_folder_of(path)


def check_folder_of(path: Path) -> None:
    if not path.parent.is_dir():
        raise UsageError(f"{path}: there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK):
        raise UsageError(f"{path}: the folder {path.parent} is read-only")


def check_output(path: Path, inputs: Iterable[object]) -> None:
    """The same, and refuse to write over one of the `inputs`."""
    check_writable(path)
    files = (Path(each) for each in inputs if isinstance(each, str | Path))
    if path.exists() and any(os.path.exists(file) and path.samefile(file) for file in files):  # noqa: PTH110
        raise UsageError(f"{path}: this is one of the inputs. Write to another file.")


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
def replacing(path: Path) -> Iterator[Path]:
    """A place to write, which takes the place of `path` if the block succeeds."""
    path = path.resolve()
    with naming(path), TemporaryDirectory(prefix=".kowairo-", dir=path.parent) as folder:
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
