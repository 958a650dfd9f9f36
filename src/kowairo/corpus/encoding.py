"""A recording as sound that every browser plays."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.stream import Disposition

from kowairo.corpus.decoding import container_of
from kowairo.corpus.stream import stream
from kowairo.corpus.utterance import Utterance

_RATE, _BITS_A_SECOND = 16000, 32000
_PLAYED = {  # by container: the media type, and the codecs
    "mov": ("audio/mp4", {"aac"}),
    "mp3": ("audio/mpeg", {"mp3"}),
    "ogg": ("audio/ogg", {"vorbis", "opus"}),
    "flac": ("audio/flac", {"flac"}),
    "wav": ("audio/wav", {"pcm_s16le", "pcm_s24le", "pcm_f32le"}),
}


def media_type(path: Path) -> str | None:
    """If the file is one track of sound, which browsers play and seek in on our clock.

    In an MP3 they seek by its bit rate, so that must be constant.
    """
    with suppress(av.FFmpegError), path.open("rb") as file, container_of(file, {}) as container:
        kind, codecs = _PLAYED.get(container.format.name.partition(",")[0], ("", ()))
        tracks = [s for s in container.streams if not s.disposition & Disposition.attached_pic]
        if (
            len(tracks) != 1
            or tracks[0].type != "audio"
            or tracks[0].codec_context.codec.canonical_name not in codecs
        ):
            return None
        sizes = [packet.size for packet in islice(container.demux(tracks), 500) if packet.size]
        is_even = kind != "audio/mpeg" or np.ptp(sizes or [0]) <= 1
        if is_even and (container.start_time or 0) < 0.2 * av.time_base:
            return kind
    return None


def mp3(whole: Utterance, parts: Sequence[Utterance]) -> Iterator[bytes]:
    """Mono, on the recording's clock, as far as it can be read, and silent outside `parts`.

    The bit rate is constant, so a player seeks to the very moment with no index.
    """
    codec: Any = av.CodecContext.create("libmp3lame", "w")
    codec.sample_rate, codec.layout, codec.format = _RATE, "mono", "fltp"
    codec.bit_rate, codec.options = _BITS_A_SECOND, {"compression_level": "7"}
    spans = np.array([(part.start, np.inf if part.end is None else part.end) for part in parts])
    for piece in stream([whole], _RATE):
        if count := len(piece.samples):
            samples = np.zeros((1, count), np.float32)
            within = np.clip((spans - piece.start) * _RATE, 0, count).round().astype(int)
            for start, end in within[within[:, 0] < within[:, 1]]:
                samples[0, start:end] = np.clip(piece.samples[start:end], -1, 1)
            frame = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
            frame.sample_rate = _RATE
            yield b"".join(map(bytes, codec.encode(frame)))
    yield b"".join(map(bytes, codec.encode(None)))
