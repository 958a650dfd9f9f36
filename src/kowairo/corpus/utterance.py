"""What a source is read into."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kowairo.errors import UsageError
from kowairo.runtime.arrays import Array
from kowairo.runtime.text import printable

_MAX_CHANNELS = 64


def as_channels(values: Array) -> Array:
    """(channels, n), from a caller's array of that shape or of (n,)."""
    channels = np.atleast_2d(values)
    if channels.ndim > 2 or len(channels) > _MAX_CHANNELS or values.dtype.kind not in "fiu":
        raise UsageError(
            f"Expected samples of the shape (n,) or (n, channels), with up to {_MAX_CHANNELS} "
            f"channels, but the array is {values.dtype} of the shape {values.T.shape}."
        )
    return channels


@dataclass(frozen=True, eq=False)
class Samples:
    """Audio in memory."""

    values: Array  # (channels, n)
    rate: int

    def __str__(self) -> str:
        return "<samples>"


@dataclass(frozen=True)
class Command:
    """A shell command that writes audio to its output, which the user has allowed to run."""

    line: str
    folder: Path | None = None  # to run it in

    def __str__(self) -> str:
        return f"{self.line} |"


@dataclass(frozen=True)
class Live:
    """Standard input, which is heard once, as it arrives."""

    rate: int | None = None  # of raw samples, if it has no header

    def __str__(self) -> str:
        return "-"


@dataclass(frozen=True, eq=False)
class Encoded:
    """The bytes of an audio file."""

    data: bytes
    name: str
    rate: int | None = None  # of raw samples, if it has no header

    def __str__(self) -> str:
        return self.name


type Recording = Path | Samples | Encoded | Command | Live


@dataclass(frozen=True, slots=True)
class Utterance:
    """A stretch of a recording, and what its source says about it. Times are in seconds."""

    id: str
    recording: Recording
    speaker: str | None = None
    text: str | None = None
    start: float = 0.0
    end: float | None = None  # None is the end of the recording
    channel: int | None = None  # from 1; None mixes them
    track: int | None = None  # from 1; None takes the channels of each in turn
    recording_ids: tuple[str, ...] = ()  # what its list calls the recording; RTTM's id is first
    is_side: bool = False  # of a call, so that a mono recording is its `channel` already
    is_numbered: bool = False  # its speaker is a label that holds in this recording alone
    is_filed: bool = False  # its speaker is only the name of the subfolder that it lies in

    @property
    def is_whole(self) -> bool:
        """Whether it is all of its recording."""
        return self.start == 0 and self.end is None

    @property
    def is_excerpt(self) -> bool:
        """Whether only its times tell it from other parts of its recording."""
        return self.id == str(self.recording) and not self.is_whole

    @property
    def is_live(self) -> bool:
        return isinstance(self.recording, Live)

    @property
    def label(self) -> str:
        """For messages. A file's name need not be valid Unicode, and this is."""
        text = printable(self.id)
        return f"{text} at {self.start:g} s" if self.is_excerpt else text

    def anchored(self) -> Utterance:
        """The same from any working directory, as a job for another process must be."""
        recording = self.recording
        if isinstance(recording, Command):
            recording = replace(recording, folder=recording.folder or Path.cwd())
        elif isinstance(recording, Path) and not recording.is_absolute():
            recording = recording.absolute()
        name = str(recording) if self.id == str(self.recording) else self.id
        return self if recording is self.recording else replace(self, id=name, recording=recording)

    def span(self, rate: float) -> slice:
        """Its part of the recording's frames, when there are so many a second."""
        return slice(round(self.start * rate), None if self.end is None else round(self.end * rate))

    def __post_init__(self) -> None:
        if not 0 <= self.start < 1e9:
            raise ValueError(f"the start, {self.start:g} s, is no time in a recording")
        if self.end is not None and not (self.start < self.end and math.isfinite(self.end)):
            raise ValueError(f"the end, {self.end:g} s, is not after the start, {self.start:g} s")
        if self.channel is not None and self.channel < 1:
            raise ValueError(f"channels count from 1, so there is no channel {self.channel}")
        if self.track is not None and self.track < 1:
            raise ValueError(f"tracks count from 1, so there is no track {self.track}")
