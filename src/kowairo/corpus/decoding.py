"""Recordings to samples, a chunk at a time."""

import io
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from queue import Queue
from threading import Thread
from types import SimpleNamespace
from typing import IO, Any, NamedTuple

import av
import numpy as np

from kowairo.corpus.tracks import Timeline, check_rate, chosen_streams, scaled
from kowairo.corpus.utterance import Command, Encoded, Live, Recording, Samples
from kowairo.errors import AudioError
from kowairo.runtime.arrays import Array

_CHUNK_SECONDS = 15
_LIVE_SECONDS, _MOST_WAITING = 0.05, 2000  # a chunk of standard input, and the chunks
_PATIENCE, _LIVE_PATIENCE = 10, 1  # seconds for which a jump in time must hold

_OPTIONS = {
    # Playlists and scripts are formats too, and would have FFmpeg open other files and addresses.
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,loas,matroska,mov,mp3,"
    "mpeg,mpegts,nistsphere,ogg,w64,wav,wv",
    "protocol_whitelist": "none",
}
# These state their codec in the header, so FFmpeg need not decode ahead to find it out.
_SELF_DESCRIBING = (b"RIFF", b"OggS", b"fLaC")
# Before version 19, PyAV refuses a file whose tags are not UTF-8.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
)


class Chunk(NamedTuple):
    samples: Array  # (channels, n), float32 with a full scale of 1
    rate: int
    duration: float | None  # of the whole recording, in seconds, if it says
    tracks: tuple[int, ...] = ()  # how many of the channels each track of a file has


def decode(recording: Recording, track: int | None = None) -> Generator[Chunk]:
    """The recording on the player's clock, with the channels of one `track` or of each in turn.

    An `AudioError` names the cause, and may come after some chunks.
    """
    try:
        if isinstance(recording, Samples):
            if track not in (None, 1):
                raise AudioError(f"there is no track {track}: the recording has 1")
            yield from _slices(recording)
        elif isinstance(recording, Live):
            yield from _arriving(track, recording.rate)
        else:
            with _opened(recording) as file:
                yield from _decoded(
                    file, track, _CHUNK_SECONDS, _PATIENCE, getattr(recording, "rate", None)
                )
    except OSError as error:
        if re.search(r"\.ark:\d+$", str(recording)):
            raise AudioError(
                "this is a place in a Kaldi archive, and those are not read. "
                "Write the recordings out as files with Kaldi's wav-copy."
            ) from None
        raise AudioError(error.strerror or str(error)) from None


def first_chunk(recording: Recording, track: int | None) -> Chunk | None:
    """To learn its channels and its length. None if it cannot be read, or only once."""
    if not isinstance(recording, Live):
        with suppress(AudioError), closing(decode(recording, track)) as chunks:
            return next(chunks, None)
    return None


def buffered(recording: Recording) -> Recording:
    """The same, in a form that can be decoded twice."""
    if isinstance(recording, Live) and sys.stdin and not sys.stdin.isatty():
        return Encoded(sys.stdin.buffer.read(), str(recording), recording.rate)
    return recording


def chunk_of(values: Array, rate: int, duration: float | None) -> Chunk:
    check_rate(rate)
    # Arrays of 64 bits come from Python's own integers, and hold 16.
    return Chunk(
        scaled(values, 16 if values.itemsize == 8 else 8 * values.itemsize), rate, duration
    )


def _slices(audio: Samples) -> Iterator[Chunk]:
    n, size = audio.values.shape[1], _CHUNK_SECONDS * max(audio.rate, 1)
    for start in range(0, n, size):
        yield chunk_of(audio.values[:, start : start + size], audio.rate, n / max(audio.rate, 1))


@contextmanager
def _opened(recording: os.PathLike[str] | Encoded | Command) -> Iterator[IO[bytes]]:
    if isinstance(recording, Encoded):
        yield io.BufferedReader(io.BytesIO(recording.data))
        return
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


def _arriving(track: int | None, rate: int | None) -> Iterator[Chunk]:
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
                for chunk in _decoded(pipe, track, _LIVE_SECONDS, _LIVE_PATIENCE, rate):
                    queue.put(chunk)
        except Exception as error:
            queue.put(error)
        queue.put(None)

    Thread(target=listen, daemon=True).start()
    while (item := queue.get()) is not None:
        if isinstance(item, Exception):
            raise item
        yield item


def _decoded(
    file: Any, track: int | None, step: float, patience: float, raw_rate: int | None
) -> Iterator[Chunk]:
    head = file.peek(1024)[:1024]
    if not head:
        raise AudioError("the file is empty")
    if raw_rate is not None and not head.startswith(_SELF_DESCRIBING):
        yield from _raw(file, raw_rate, step)
        return
    quick = head.startswith(_SELF_DESCRIBING) and head[8:11] != b"AVI"
    try:
        with container_of(file, {"probesize": "32"} if quick else {}) as container:
            streams = chosen_streams(container.streams.audio, track)
            timeline = Timeline(container, streams, step, patience)
            duration = container.duration / av.time_base if container.duration else None
            for samples in _played(container, streams, timeline):
                widths = tuple(each.channels for each in timeline.tracks.values())
                yield Chunk(samples, timeline.rate, duration, widths)
            if not timeline.rate and file.seekable():
                raise AudioError("there are no samples in it")
            for stream in streams:
                seconds = timeline.tracks[stream.index].reached
                promised = _promised_seconds(container, stream)
                if _lacks_bytes(file, head) or seconds < 0.9 * promised - 0.1:
                    raise AudioError(
                        f"the file is cut off after {seconds:.1f} s; its header promises more"
                    )
    except Exception as error:  # on damaged files, PyAV raises more than its own errors
        raise AudioError(_cause(error, head, piped=not file.seekable())) from None


def container_of(file: Any, options: dict[str, str]) -> Any:
    return av.open(file, "r", container_options=_OPTIONS | options, **_ANY_TAGS)


def _raw(file: Any, rate: int, step: float) -> Iterator[Chunk]:
    check_rate(rate)
    data = b""
    while more := file.read(2 * int(step * rate)):
        data = data[len(data) // 2 * 2 :] + more  # a pipe may end a read within a sample
        yield chunk_of(np.frombuffer(data, "<i2", len(data) // 2)[None], rate, None)


def _cause(error: Exception, head: bytes, *, piped: bool) -> str:
    if head.startswith(b"NIST_1A") and b"embedded-shorten" in head:
        return "this SPHERE file is compressed with Shorten. Convert it with sph2pipe -f wav."
    if isinstance(error, AudioError):
        return str(error)
    said = getattr(error, "strerror", None) or error
    if not piped:
        return f"not audio, or damaged ({said})"
    if head[4:8] == b"ftyp":
        return f"an m4a, mp4 or mov file can seldom be piped. Give its path ({said})"
    return f"not audio, or damaged. For raw samples, give their rate with --rate ({said})"


def _played(container: Any, streams: list[Any], timeline: Timeline) -> Iterator[Array]:
    """A few bad packets are passed over, as the tags at the end of an MP3 are."""
    # FFmpeg starts a first page of Vorbis at 0, also where it is from the middle of a broadcast.
    is_plain_ogg = container.format.name == "ogg" and len(container.streams) == 1
    unsure, page, bad = is_plain_ogg and "opus" not in streams[0].codec_context.name, None, 0
    try:
        for count, packet in enumerate(container.demux(streams)):
            track = timeline.tracks[packet.stream.index]
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                bad += 1
                if bad > 3 + count // 100:
                    raise
                continue
            if unsure:
                page = page or packet.pos
                unsure = packet.pos in (None, page)
            if unsure:
                for frame in frames:
                    frame.pts = None
            length = track.length
            for frame in frames:
                track.add(frame)
            if track.length > length:
                yield from timeline.ready()
    except av.FFmpegError:
        yield from timeline.ready(at_end=True)
        raise
    yield from timeline.ready(at_end=True)


def _lacks_bytes(file: IO[bytes], head: bytes) -> bool:
    """Whether a WAV file is shorter than it says. From a pipe, it says 2 GiB or more instead."""
    if not head.startswith(b"RIFF") or not file.seekable():
        return False
    promised = int.from_bytes(head[4:8], "little")
    return file.seek(0, os.SEEK_END) + 1024 < promised < 0x7FFF0000


def _promised_seconds(container: Any, stream: Any) -> float:
    """The length in the header, for the formats where it is a count and not an estimate."""
    name, seconds = container.format.name, float((stream.duration or 0) * stream.time_base)
    if name == "mp3" and stream.start_time:  # of joined files, it is their size over a bit rate
        return (
            seconds
            if seconds * (stream.codec_context.bit_rate or 0) / 8 > 1.05 * container.size
            else 0.0
        )
    return seconds if name.startswith(("flac", "mov", "aiff")) else 0.0
