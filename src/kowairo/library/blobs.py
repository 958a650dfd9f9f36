"""Arrays as a library stores them."""

import io
import math
import sqlite3
import zlib
from functools import lru_cache
from tokenize import TokenError
from typing import Any

import numpy as np

from kowairo.runtime.arrays import Array


def to_blob(array: Array) -> bytes:
    """NumPy's .npy form, and then its CRC-32, which format 1 did not have."""
    data = _header(array.shape, array.dtype) + array.tobytes()
    return data + zlib.crc32(data).to_bytes(4)


def from_blob(blob: bytes) -> Array:
    try:
        start = 10 + int.from_bytes(blob[8:10], "little")
        shape, by_column, dtype = _parsed(blob[:start])
        array = np.frombuffer(blob, dtype, math.prod(shape), start)
        end = start + array.nbytes
        if dtype.kind in "fb" and blob[end:] in (
            b"",
            zlib.crc32(memoryview(blob)[:end]).to_bytes(4),
        ):
            return array.reshape(shape, order="F" if by_column else "C")
    except ValueError, TypeError, SyntaxError, OverflowError, TokenError:
        pass
    raise damaged("an array")


@lru_cache(1024)
def _header(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    """Headers take longer than small arrays do, to write and to read, and most recur."""
    fields = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), fields)
    return file.getvalue()


@lru_cache(1024)
def _parsed(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    np.lib.format.read_magic(file := io.BytesIO(header))
    return np.lib.format.read_array_header_1_0(file)


def damaged(what: str) -> sqlite3.DatabaseError:
    return sqlite3.DatabaseError(f"{what} in it is damaged")
