"""Arrays as a library stores them."""

import io
import math
import sqlite3
import zlib
from tokenize import TokenError

import numpy as np

from kowairo.runtime.arrays import Array


def to_blob(array: Array) -> bytes:
    """NumPy's .npy form, and then its CRC-32, which format 1 did not have."""
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue() + zlib.crc32(buffer.getbuffer()).to_bytes(4)


def from_blob(blob: bytes) -> Array:
    try:
        file = io.BytesIO(blob)
        np.lib.format.read_magic(file)
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
        array = np.frombuffer(blob, dtype, math.prod(shape), file.tell())
        end = file.tell() + array.nbytes
        if dtype.kind in "fb" and blob[end:] in (
            b"",
            zlib.crc32(memoryview(blob)[:end]).to_bytes(4),
        ):
            return array.reshape(shape, order="F" if by_column else "C")
    except (ValueError, TypeError, SyntaxError, OverflowError, TokenError):
        pass
    raise damaged("an array")


def damaged(what: str) -> sqlite3.DatabaseError:
    return sqlite3.DatabaseError(f"{what} in it is damaged")
