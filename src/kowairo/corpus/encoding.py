"""A recording as sound that every browser plays."""

from collections.abc import Iterator
from typing import Any

import av
import numpy as np

from kowairo.corpus.stream import stream
from kowairo.corpus.utterance import Utterance

_RATE, _BITS_A_SECOND = 16000, 32000


def mp3(utterance: Utterance) -> Iterator[bytes]:
    """Mono, on the recording's clock, as far as it can be read.

    The bit rate is constant, so a player seeks to the very moment with no index.
    """
    codec: Any = av.CodecContext.create("libmp3lame", "w")
    codec.sample_rate, codec.layout, codec.format = _RATE, "mono", "fltp"
    codec.bit_rate, codec.options = _BITS_A_SECOND, {"compression_level": "7"}
    for piece in stream([utterance], _RATE):
        if len(piece.samples):
            samples = np.clip(piece.samples, -1, 1, dtype=np.float32)[None]
            frame = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
            frame.sample_rate = _RATE
            yield b"".join(map(bytes, codec.encode(frame)))
    yield b"".join(map(bytes, codec.encode(None)))
