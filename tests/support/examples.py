"""The synthetic speech in examples/."""

from pathlib import Path

import numpy as np

from kowairo.corpus import read_source, stream

ROOT = Path(__file__).parents[2]
VOICES, CLIPS = ROOT / "examples" / "voices", ROOT / "examples" / "clips"
TALK, TALK_RTTM = ROOT / "examples" / "talk.ogg", ROOT / "examples" / "talk.rttm"


def samples_of(source, rate=16000):
    pieces = list(stream(read_source(source), rate))
    assert not any(piece.error for piece in pieces), pieces[-1].error
    return np.concatenate([piece.samples for piece in pieces])
