"""A recording as sound that every browser plays."""

from collections.abc import Iterator, Sequence
from typing import Any

import av
import numpy as np

from kowairo.corpus.stream import stream
from kowairo.corpus.utterance import Utterance

_RATE, _BITS_A_SECOND = 16000, 32000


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
