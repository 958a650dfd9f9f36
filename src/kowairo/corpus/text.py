"""What the readers of lists and tables share."""

import errno
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from kowairo.errors import SourceError

MAX_BYTES = 1 << 29  # of any file that is read whole

_HTK_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2})|(.))")


def whole(path: Path) -> Path:
    """The path of a file that is to be read whole, unless it is too large for that."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise OSError(
            errno.EFBIG, f"it has {size >> 20:,} MB, and the limit is {MAX_BYTES >> 20}", path
        )
    return path


def read_text(path: Path) -> str:
    try:
        text = whole(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SourceError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise SourceError(f"{path}: this is not UTF-8 text. Save it again as UTF-8.")
    return text


@contextmanager
def at_line(path: Path, number: int) -> Iterator[None]:
    """Turn a `ValueError` into an error that says where it arose."""
    try:
        yield
    except ValueError as error:
        raise SourceError(f"{path}, line {number}: {error}") from None


def htk_unescaped(word: str) -> str:
    r"""A word as HTK writes it: perhaps in quotes, and with bytes over 127 in octal.

    >>> htk_unescaped(r"CAF\303\211"), htk_unescaped(r"\'EM"), htk_unescaped("'42'")
    ('CAFÉ', "'EM", '42')
    """
    if len(word) > 2 and word[0] == word[-1] in "'\"":
        word = word[1:-1]
    data = _HTK_ESCAPE.sub(lambda match: match[2] or bytes([int(match[1], 8)]), word.encode())
    return data.decode(errors="backslashreplace")


def locate(written: str, bases: Sequence[Path]) -> Path:
    """A path as a list has it, taken from the first of `bases` where it exists."""
    spellings = dict.fromkeys([written, written.replace("\\", "/")])
    candidates = [base / spelling for spelling in spellings for base in bases]
    return next(filter(os.path.exists, candidates), candidates[0])
