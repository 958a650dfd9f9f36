"""Sphinx's binary files of parameters. Either byte order is read."""

import math
import re
from pathlib import Path

import numpy as np

from kowairo.corpus.text import whole
from kowairo.errors import ModelError
from kowairo.runtime.arrays import Array

_MARK = 0x11223344
_WIDEBAND = b"speech wideband\n"  # a line of a header, which Sphinx's own readers pass over
_LOG_STEP = 1024 * math.log(1.0001)  # of a weight in a sendump


class Reader:
    """A file's bytes, taken in order. A false count cannot make it take more than there is."""

    def __init__(self, path: Path) -> None:
        self.path, self.at, self.order = path, 0, "<"
        try:
            self.data = whole(path).read_bytes()
        except OSError as error:
            raise ModelError(f"{path}: {error.strerror}") from None

    def take(self, kind: str | np.dtype[np.void], *shape: int) -> Array:
        dtype, count = np.dtype(kind).newbyteorder(self.order), math.prod(map(int, shape))  # type: ignore[arg-type]
        self.check(
            min(shape) >= 0 and self.at + count * dtype.itemsize <= len(self.data),
            "it is cut off, or damaged",
        )
        array = np.frombuffer(self.data, dtype, count, self.at).reshape(shape)
        self.at += array.nbytes
        return array

    def counts(self, n: int) -> list[int]:
        return self.take("i4", n).tolist()

    def check(self, condition: object, cause: str) -> None:
        if not condition:
            raise ModelError(f"{self.path}: {cause}")


def _opened(path: Path) -> Reader:
    file = Reader(path)
    file.at = file.data.find(b"endhdr\n", 0, 10_000) + 7
    file.check(
        file.data.startswith(b"s3") and file.at > 7, "this is not a file of Sphinx parameters"
    )
    file.order = "<" if file.counts(1) == [_MARK] else ">"
    return file


def _values(file: Reader, *shape: int) -> Array:
    file.check(min(shape) > 0 and file.counts(1) == [math.prod(shape)], "its sizes do not agree")
    values = file.take("f4", *shape).astype(np.float32)
    file.check(np.isfinite(values).all(), "it holds NaN or infinity")
    return values


def _write(path: Path, counts: list[int], values: Array, note: bytes = b"") -> None:
    header = b"s3\nversion 1.0\n%s  endhdr\n" % note  # padded to a multiple of 4 bytes
    sizes = np.array([_MARK, *counts, values.size], "<i4")
    path.write_bytes(header + sizes.tobytes() + values.astype("<f4").tobytes())


def read_array(path: Path) -> Array:
    """One of three dimensions: mixture weights, transition matrices or a feature transform."""
    file = _opened(path)
    return _values(file, *file.counts(3))


def write_array(path: Path, values: Array) -> None:
    _write(path, list(values.shape), values)


def read_gaussians(path: Path) -> tuple[Array, list[int]]:
    """Means or variances as (B, K, D), and where the streams begin and end."""
    file = _opened(path)
    books, streams, k = file.counts(3)
    widths = file.counts(streams)
    file.check(widths and min(widths) > 0 and k > 0, "its sizes do not agree")
    bounds = np.cumsum([0, *widths])
    parts = np.hsplit(_values(file, books, k * sum(widths)), k * bounds[1:-1])
    return np.concatenate([part.reshape(books, k, -1) for part in parts], axis=2), bounds.tolist()


def is_wideband(path: Path) -> bool:
    """Whether `write_gaussians` said so of them."""
    file = _opened(path)
    return _WIDEBAND in file.data[: file.at]


def write_gaussians(path: Path, values: Array, bounds: list[int], wideband: bool = False) -> None:
    parts = [part.reshape(len(part), -1) for part in np.split(values, bounds[1:-1], axis=2)]
    _write(
        path,
        [len(values), len(parts), values.shape[1], *np.diff(bounds)],
        np.hstack(parts),
        _WIDEBAND * wideband,
    )


def read_sendump(path: Path, states: int, streams: int, k: int) -> Array:
    """(S, streams, K): mixture weights, from their logarithms in 8 bits or clustered in 4."""
    file, header = Reader(path), b""
    file.order = "<" if 0 < int.from_bytes(file.data[:4], "little") < 1000 else ">"
    while length := file.counts(1)[0]:
        header += file.take("u1", length).tobytes()
    settings = dict(re.findall(rb"\0(\w+) (\d+)(?=\0)", header))
    if int(settings.get(b"cluster_count", 0)):
        centres = file.take("u1", 16)
        if settings.get(b"cluster_bits") == b"4":
            pairs = file.take("u1", streams, k, (states + 1) // 2, 1)
            steps = centres[
                np.concatenate([pairs & 15, pairs >> 4], axis=3).reshape(streams, k, -1)
            ]
        else:
            steps = file.take("u1", streams, k, states)
    else:
        rows, columns = file.counts(2)
        file.check(rows == k and columns >= states, "it is not of the same model as the means")
        steps = file.take("u1", streams, k, columns)
    levels = np.exp(-_LOG_STEP * np.arange(256), dtype=np.float32)
    return levels[np.ascontiguousarray(steps[:, :, :states].transpose(2, 0, 1))]


def write_sendump(path: Path, weights: Array) -> None:
    states, streams, k = weights.shape
    lines = [
        "BEGIN FILE FORMAT DESCRIPTION",
        "END FILE FORMAT DESCRIPTION",
        "cluster_count 0",
        "codebook_count 1",
        f"feature_count {streams}",
    ]
    header = b"".join(
        (len(line) + 1).to_bytes(4, "little") + line.encode() + b"\0" for line in lines
    )
    # The decoder's tables for adding logarithms end at 159 steps.
    steps = np.rint(np.log(weights.clip(math.exp(-159 * _LOG_STEP), 1)) / -_LOG_STEP).astype(
        np.uint8
    )
    path.write_bytes(
        header + np.array([0, k, states], "<i4").tobytes() + steps.transpose(1, 2, 0).tobytes()
    )
