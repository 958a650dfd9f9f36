"""Errors that a user can mend. Each message names the file, where there is one, and the cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class KowairoError(Exception):
    """The base of the errors that input can cause."""


class UsageError(KowairoError, ValueError):
    """Options that are wrong, or do not go together."""


class SourceError(KowairoError):
    """A folder, table or list of recordings cannot be read."""


class AudioError(KowairoError):
    """One recording cannot be used. Others may still be."""


class LibraryError(KowairoError):
    """A speaker library cannot be opened, or cannot be changed as asked."""


class ModelError(KowairoError):
    """A saved estimator, an acoustic model or one of its files cannot be used."""


class WorkerError(KowairoError):
    """A cluster cannot be reached, or the processes that had a job were lost."""


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Errors of the system name this path."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
