"""A list that waits in a temporary file, so that memory does not grow with it."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from threading import Lock
from typing import Self

from kowairo.errors import naming


class Spool[Item]:
    """The file has no name, so nothing else reads it, and it goes when the process does."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._places, self._lock = list[int](), Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # a failed write has been told already
            self._file.close()

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Item:
        with self._lock:
            self._file.seek(self._places[index])
            return pickle.load(self._file)

    def add(self, item: Item) -> int:
        """Returns its index."""
        with self._lock, naming(tempfile.gettempdir()):
            self._places.append(self._file.seek(0, 2))
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
            return len(self._places) - 1
