"""A container's audio tracks, laid side by side on the player's clock."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import av
import numpy as np
import soxr

from kowairo.errors import AudioError
from kowairo.runtime.arrays import Array

_RATES = range(4000, 768_001)
_DTYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
# These store timestamps. FFmpeg makes up those of the others.
_TIMED = ("asf", "avi", "flac", "flv", "matroska", "mov", "mpeg", "ogg")

# In seconds
CODEC_DELAY = 0.15  # the most that a codec puts before the sound, unless the file says so
_LEAST_GAP = 0.1  # less is rounding or jitter, until it adds up
_LONGEST_GAP = 1800  # more is a change of clock
_LONGEST_OVERLAP = 1  # and so is more of this, as where files were joined
_SILENCE_PER_SOUND = 100  # so that a small file cannot ask for days of gaps

_Disposition = av.stream.Disposition
_OTHER_VERSIONS = (
    _Disposition.dub
    | _Disposition.comment
    | _Disposition.hearing_impaired
    | _Disposition.visual_impaired
)


def check_rate(rate: int) -> None:
    if rate not in _RATES:
        raise AudioError(f"a sample rate of {rate} Hz is outside {_RATES[0]} to {_RATES[-1]} Hz")


def scaled(values: Array, bits: int) -> Array:
    """Float32 with a full scale of 1, from floats or from integers of so many bits."""
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return values.astype(np.float32, copy=False)
    samples = np.multiply(values, 2.0 ** (1 - bits), dtype=np.float32)
    return samples - 1 if values.dtype.kind == "u" else samples


def chosen_streams(streams: Sequence[Any], track: int | None) -> list[Any]:
    """That track, or else all but the dubs and commentaries, which would talk over the rest."""
    if track is not None:
        if track > len(streams):
            raise AudioError(f"there is no track {track}: the recording has {len(streams)}")
        streams = [streams[track - 1]]
    if not (streams := [stream for stream in streams if stream.codec_context is not None]):
        raise AudioError("the file has no sound that can be decoded")
    streams = [s for s in streams if not s.disposition & _OTHER_VERSIONS] or streams[:1]
    default_first = sorted(streams, key=lambda s: not s.disposition & _Disposition.default)
    language = next((s.language for s in default_first if s.language not in (None, "und")), None)
    return [stream for stream in streams if stream.language in (None, "und", language)]


class Timeline:
    """The channels of every track, with silence wherever one has no sound.

    Samples come `step` seconds at a time. A jump of the timestamps is believed once it has held
    for `patience` seconds of sound.
    """

    def __init__(
        self, container: Any, streams: Sequence[Any], step: float, patience: float
    ) -> None:
        self._step, self._slack = step, step + 3 * patience
        timed = container.format.name.startswith(_TIMED)
        start = container.start_time if len(container.streams) > 1 else None
        clock = _Clock(None if start is None else start / av.time_base) if timed else None
        self.tracks = {stream.index: Track(clock, step, patience) for stream in streams}
        if len(streams) > 1:  # one of them may be needed before it has begun
            check_rate(rate := max(stream.codec_context.sample_rate for stream in streams))
            for stream, track in zip(streams, self.tracks.values(), strict=True):
                track.rate, track.channels = rate, stream.codec_context.layout.nb_channels or 1
        self._given = 0

    @property
    def rate(self) -> int:
        return max(track.rate for track in self.tracks.values())

    def ready(self, *, at_end: bool = False) -> Iterator[Array]:
        """(channels, n) each. No track is waited for longer than a file's interleaving explains."""
        tracks, rate = self.tracks.values(), self.rate
        slack = 0 if at_end else round(self._slack * rate)
        furthest = max(track.length for track in tracks)
        behind = [track for track in tracks if track.length <= furthest - slack]
        for track in behind:
            track.flush(at_end=at_end)
        furthest = max(track.length for track in tracks)
        for track in behind:
            track.pad(furthest - slack - track.length)
        while count := min(min(t.length for t in tracks) - self._given, int(2 * self._step * rate)):
            self._given += count
            parts = [track.take(count) for track in tracks]
            yield np.vstack(parts) if len(parts) > 1 else parts[0]


class _Clock:
    """The timestamp at which the player shows 0:00."""

    def __init__(self, start: float | None) -> None:
        self._start, self._begun = start, False

    def origin(self, first: float) -> float:
        """Given a track's first timestamp. Sound that starts with the file is not moved."""
        if self._start is None or (not self._begun and first - self._start < CODEC_DELAY):
            self._start = first
        self._begun = True
        return self._start


class Track:
    """One stream's frames as samples, all at one rate and in so many channels.

    A frame's lag is its timestamp less the seconds of sound before it. That grows at a gap.
    """

    def __init__(self, clock: _Clock | None, step: float, patience: float) -> None:
        self.rate = self.channels = 0  # of the first frame, unless they are set
        self.length = 0  # samples that were made ready
        self._clock, self._step, self._patience = clock, step, patience
        self._sound = self._silence = 0.0  # seconds decoded, and seconds put in
        self._allowance = float(_LONGEST_GAP)  # of silence, beyond what the sound has earned
        self._origin = 0.0  # the lag of sound that has no silence before it
        self._lag, self._is_timed = 0.0, False
        self._doubted = deque[tuple[av.AudioFrame, float, float]]()  # with lag and sound before
        self._fifo, self._fifo_channels, self._due = av.AudioFifo(), 0, step
        self._resampler: Any = None
        self._ready = deque[Array]()

    @property
    def reached(self) -> float:
        """The last timestamp, or else the seconds of sound."""
        return self._sound + max(self._lag, 0)

    def add(self, frame: av.AudioFrame) -> None:
        if not self.rate:
            self.rate, self.channels = frame.sample_rate, frame.layout.nb_channels
        before = self._sound
        self._sound += frame.samples / frame.sample_rate
        if self._clock and (time := frame.time) is not None:
            self._lag = lag = time - before
            if not self._is_timed:
                self._is_timed, self._origin = True, self._clock.origin(lag)
                if (late := self._gap(lag)) <= _LEAST_GAP:  # than another track
                    self.pad(round(late * self.rate))
        if self._doubted or not self._fits(self._lag):
            self._doubted.append((frame, self._lag, before))
            self._settle(self._sound - self._patience)
        else:
            self._write(frame)

    def flush(self, *, at_end: bool) -> None:
        self._settle(np.inf)
        self._drain(last=at_end)

    def pad(self, count: int) -> None:
        if count > 0:
            self._drain(last=True)
            self._keep(np.broadcast_to(np.float32(0), (self.channels, count)))  # takes no memory
            self._silence += count / self.rate

    def take(self, count: int) -> Array:
        parts = []
        while count:
            part = self._ready.popleft()
            if part.shape[1] > count:
                self._ready.appendleft(part[:, count:])
            parts.append(part[:, :count])
            count -= parts[-1].shape[1]
        return parts[0] if len(parts) == 1 and parts[0].flags.writeable else np.hstack(parts)

    def _gap(self, lag: float) -> float:
        return lag - self._origin - self._silence

    def _fits(self, lag: float) -> bool:
        return -_LONGEST_OVERLAP <= lag - self._origin - self._silence <= _LEAST_GAP

    def _settle(self, until: float) -> None:
        """Place the frames that wait. A jump counts only as far as all that follow it agree."""
        while self._doubted:
            frame, lag, before = self._doubted[0]
            if not self._fits(lag):
                if before > until:
                    return
                lags = [later for _, later, _ in self._doubted]
                gap = max(self._gap(min(lags)), 0) + min(self._gap(max(lags)), 0)
                allowed = min(self._allowance + _SILENCE_PER_SOUND * before, _LONGEST_GAP)
                if not -_LONGEST_OVERLAP <= gap <= max(allowed, _LEAST_GAP):
                    self._origin += gap
                elif gap > _LEAST_GAP:
                    self.pad(round(gap * self.rate))
                    self._allowance -= gap
            self._doubted.popleft()
            self._write(frame)

    def _write(self, frame: av.AudioFrame) -> None:
        frame.pts = None
        try:
            if frame.layout.nb_channels != self._fifo_channels:  # not every PyAV checks these
                raise ValueError
            self._fifo.write(frame)
        except ValueError:  # the first frame, or files of different kinds were joined
            check_rate(frame.sample_rate)
            self._drain(last=True)
            self._fifo, self._fifo_channels = av.AudioFifo(), frame.layout.nb_channels
            self._fifo.write(frame)
        if self._sound >= self._due:
            self._drain(last=False)
            self._due = self._sound + self._step

    def _drain(self, *, last: bool) -> None:
        """A codec's short frames are converted many at a time."""
        if self._fifo.samples and (frame := self._fifo.read()):
            samples = _samples(frame)
            if len(samples) != self.channels:
                samples = np.tile(samples.mean(axis=0), (self.channels, 1))
            if frame.sample_rate != self.rate:
                self._resampler = self._resampler or soxr.ResampleStream(
                    frame.sample_rate, self.rate, self.channels
                )
                samples = self._resampler.resample_chunk(np.ascontiguousarray(samples.T)).T
            self._keep(samples)
        if last and self._resampler:
            nothing = np.empty((0, self.channels), np.float32)
            self._keep(self._resampler.resample_chunk(nothing, last=True).T)
            self._resampler = None

    def _keep(self, samples: Array) -> None:
        self._ready.append(samples)
        self.length += samples.shape[1]


def _samples(frame: Any) -> Array:
    """PyAV's `to_ndarray` knows no integers of 64 bits."""
    dtype = np.dtype(_DTYPES[frame.format.name.removesuffix("p")])
    channels, n = frame.layout.nb_channels, frame.samples
    if frame.format.is_planar:
        planes: Any = (av.audio.plane.AudioPlane(frame, index) for index in range(channels))
        values = np.vstack([np.frombuffer(plane, dtype, n) for plane in planes])
    else:
        values = np.frombuffer(frame.planes[0], dtype, channels * n).reshape(n, channels).T
    return scaled(values, 8 * dtype.itemsize)
