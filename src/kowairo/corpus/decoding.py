"""Recordings to samples, a chunk at a time."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from queue import Queue
from threading import Thread
from types import SimpleNamespace
from typing import IO, Any, NamedTuple

import av
import numpy as np

from kowairo.corpus.utterance import Command, Live, Recording, Samples
from kowairo.errors import AudioError
from kowairo.runtime.arrays import Array

_CHUNK_SECONDS = 15
_LIVE_SECONDS, _MOST_WAITING = 0.05, 2000  # a chunk of standard input, and the chunks
_RATES = range(4000, 768_001)

_OPTIONS = {
    # Playlists and scripts are formats too, and would have FFmpeg open other files and addresses.
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,loas,matroska,mov,mp3,"
    "mpeg,mpegts,nistsphere,ogg,w64,wav,wv",
    "protocol_whitelist": "none",
}
# These state their codec in the header, so FFmpeg need not decode ahead to find it out.
_SELF_DESCRIBING = (b"RIFF", b"OggS", b"fLaC")


class Chunk(NamedTuple):
    samples: Array  # (channels, n), float32 with a full scale of 1
    rate: int
    duration: float | None  # of the whole recording, in seconds, if it says


def decode(recording: Recording) -> Generator[Chunk, None, None]:
    """The recording in order. An `AudioError` names the cause, and may come after some chunks."""
    try:
        if isinstance(recording, Samples):
            yield from _slices(recording)
        elif isinstance(recording, Live):
            yield from _arriving()
        else:
            with _opened(recording) as file:
                yield from _decoded(file, _CHUNK_SECONDS)
    except av.FFmpegError as error:
        raise AudioError(f"not audio, or damaged ({error.strerror})") from None
    except OSError as error:
        raise AudioError(error.strerror or str(error)) from None


def chunk_of(values: Array, rate: int, duration: float | None) -> Chunk:
    _check_rate(rate)
    with np.errstate(over="ignore"):
        samples = values.astype(np.float32, copy=False)
    if values.dtype.kind in "iu":
        # No audio has 64 bits. Python's own integers do, and hold 16.
        full_scale = 2.0 ** (15 if values.itemsize == 8 else 8 * values.itemsize - 1)
        samples = samples / full_scale - (values.dtype.kind == "u")
    return Chunk(samples, rate, duration)


def _check_rate(rate: int) -> None:
    if rate not in _RATES:
        raise AudioError(f"a sample rate of {rate} Hz is outside {_RATES[0]} to {_RATES[-1]} Hz")


def _slices(audio: Samples) -> Iterator[Chunk]:
    n, size = audio.values.shape[1], _CHUNK_SECONDS * max(audio.rate, 1)
    for start in range(0, n, size):
        yield chunk_of(audio.values[:, start : start + size], audio.rate, n / max(audio.rate, 1))


@contextmanager
def _opened(recording: "os.PathLike[str] | Command") -> Iterator[IO[bytes]]:
    if not isinstance(recording, Command):
        with open(recording, "rb") as file:  # noqa: PTH123
            yield file
        return
    with tempfile.TemporaryFile() as output:
        done = subprocess.run(
            recording.line,
            shell=True,
            cwd=recording.folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
        )
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()[-200:]
            raise AudioError(f"the command failed with status {done.returncode}: {said}")
        output.seek(0)
        yield output


def _arriving() -> Iterator[Chunk]:
    """Standard input, decoded on a thread of its own.

    So a microphone's pipe does not overflow while a phrase is worked on, and Ctrl-C is heard
    while waiting, where FFmpeg would swallow it.
    """
    if sys.stdin is None or sys.stdin.isatty():
        raise AudioError("nothing is piped to standard input")
    queue = Queue[Chunk | Exception | None](_MOST_WAITING)

    def listen() -> None:
        try:
            # A reader of its own, since Python locks `sys.stdin` as it exits
            with open(sys.stdin.fileno(), "rb", closefd=False) as file:
                pipe = SimpleNamespace(read=file.read1, peek=file.peek, seekable=lambda: False)
                for chunk in _decoded(pipe, _LIVE_SECONDS):
                    queue.put(chunk)
        except av.FFmpegError as error:
            queue.put(AudioError(f"not audio that can be piped, as m4a is not ({error.strerror})"))
        except Exception as error:
            queue.put(error)
        queue.put(None)

    Thread(target=listen, daemon=True).start()
    while (item := queue.get()) is not None:
        if isinstance(item, Exception):
            raise item
        yield item


def _decoded(file: Any, chunk_seconds: float) -> Iterator[Chunk]:
    head = file.peek(8)[:8]
    if not head:
        raise AudioError("the file is empty")
    options = _OPTIONS | ({"probesize": "32"} if head.startswith(_SELF_DESCRIBING) else {})
    with av.open(file, "r", container_options=options) as container:
        if not container.streams.audio or container.streams.audio[0].codec_context is None:
            raise AudioError("the file has no sound that can be decoded")
        stream = container.streams.audio[0]
        duration = container.duration / av.time_base if container.duration else None
        seconds = 0.0
        for frame in _joined(_frames(container, stream), chunk_seconds):
            values = frame.to_ndarray()
            if not frame.format.is_planar:
                values = values.reshape(frame.samples, -1).T
            yield chunk_of(values, frame.sample_rate, duration)
            seconds += frame.samples / frame.sample_rate
        if _lacks_bytes(file, head) or seconds < 0.9 * _promised_seconds(container, stream) - 0.1:
            raise AudioError(f"the file is cut off after {seconds:.1f} s; its header promises more")


def _frames(container: Any, stream: Any) -> Iterator[av.AudioFrame]:
    """Decoded frames. A few bad packets are passed over, as the tags at the end of an MP3 are."""
    good = bad = 0
    for packet in container.demux(stream):
        try:
            yield from packet.decode()
            good += 1
        except av.InvalidDataError:
            bad += 1
            if bad > 3 + good // 100:
                raise


def _joined(frames: Iterator[av.AudioFrame], seconds: float) -> Iterator[av.AudioFrame]:
    """Long frames from a codec's short ones, all in the rate and layout of the first."""
    queue, converter = av.AudioFifo(), None
    for frame in frames:
        _check_rate(frame.sample_rate)
        frame.pts = None
        try:
            queue.write(frame)
        except ValueError:  # files of different kinds were joined
            kind = frame.format.name, frame.layout.name, frame.sample_rate
            if converter is None or converter[0] != kind:
                converter = kind, av.AudioResampler(queue.format, queue.layout, queue.sample_rate)
            for converted in converter[1].resample(frame):
                converted.pts = None
                queue.write(converted)
        if queue.samples >= seconds * frame.sample_rate and (long := queue.read()):
            yield long
    if rest := queue.read():
        yield rest


def _lacks_bytes(file: IO[bytes], head: bytes) -> bool:
    """Whether a WAV file is shorter than it says. From a pipe, it says 2 GiB or more instead."""
    if not head.startswith(b"RIFF") or not file.seekable():
        return False
    promised = int.from_bytes(head[4:], "little")
    return os.fstat(file.fileno()).st_size + 1024 < promised < 0x7FFF0000


def _promised_seconds(container: Any, stream: Any) -> float:
    """The length in the header, for the formats where it is a count and not an estimate."""
    name = container.format.name
    counted = name.startswith(("flac", "mov", "aiff")) or (name == "mp3" and stream.start_time)
    return float(stream.duration * stream.time_base) if counted and stream.duration else 0.0
