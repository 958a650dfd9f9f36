"""HTK's parameter files: frames of features."""

import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kowairo.corpus.text import whole
from kowairo.errors import AudioError
from kowairo.features import deltas
from kowairo.runtime.arrays import Array

BASES = (
    "WAVEFORM",
    "LPC",
    "LPREFC",
    "LPCEPSTRA",
    "LPDELCEP",
    "IREFC",
    "MFCC",
    "FBANK",
    "MELSPEC",
    "USER",
    "DISCRETE",
    "PLP",
)
_FLAGS = "ENDACZK0VT"  # from bit 6 up


@dataclass(frozen=True)
class Kind:
    """Such as MFCC_0_D_A. How a file is stored, _C and _K, is no part of it."""

    base: str
    flags: frozenset[str]

    @classmethod
    def named(cls, name: str) -> Kind:
        base, *flags = name.split("_")
        return cls(base, frozenset(flags) - {"C", "K"})

    def __str__(self) -> str:
        return "_".join([self.base, *(flag for flag in "0ENDATZ" if flag in self.flags)])

    @property
    def windows(self) -> int:
        return 1 + len(self.flags & {"D", "A", "T"})


def read_parameters(path: Path) -> tuple[Array, Kind, float]:
    """The frames, their kind, and how many there are a second."""
    data = whole(path).read_bytes()
    count, period, size, code = struct.unpack(">iihH", data[:12].ljust(12))
    flags = {flag for i, flag in enumerate(_FLAGS) if code >> (6 + i) & 1}
    unit = 2 if "C" in flags else 4
    valid = 0 < code & 63 < len(BASES) and period > 0 and size > 0 and size % unit == 0
    if (
        not valid
        or count <= 4 * ("C" in flags)
        or len(data) != 12 + count * size + 2 * ("K" in flags)
    ):
        raise AudioError(
            "this is not an HTK parameter file, or it is cut off. An HTK model takes HCopy's output"
        )
    frames = np.frombuffer(
        data, ">i2" if "C" in flags else ">f4", count * size // unit, 12
    ).reshape(count, -1)
    with np.errstate(all="ignore"):
        if "C" in flags:
            scales, offsets = np.frombuffer(data, ">f4", size, 12).reshape(2, -1)
            frames = (frames[4:] + offsets) / scales
    if not np.isfinite(frames).all():
        raise AudioError("it holds NaN or infinity")
    return (
        frames.astype(np.float32),
        Kind(BASES[code & 63], frozenset(flags - {"C", "K"})),
        1e7 / period,
    )


def converted(frames: Array, kind: Kind, wanted: Kind) -> Array:
    """With the means removed and the deltas added that HTK would on loading, by its defaults."""
    if kind == wanted:
        return frames
    if (
        kind.base != wanted.base
        or not kind.flags <= wanted.flags <= kind.flags | set("DATZN")
        or "N" in kind.flags
    ):
        raise AudioError(f"it holds {kind}, and the model takes {wanted}")
    parts = np.hsplit(frames.copy(), kind.windows)
    if "Z" in wanted.flags - kind.flags:
        cepstra = parts[0][:, : -1 if "E" in kind.flags else None]
        cepstra -= cepstra.mean(axis=0)
    while len(parts) < wanted.windows:
        parts.append(deltas(parts[-1]))
    return np.hstack([parts[0][:, : -1 if "N" in wanted.flags else None], *parts[1:]])
