"""Fusion with the encoder in KOWAIRO_ENCODER, and its cost beside that encoder in PyTorch.

KOWAIRO_TORCH_ENCODER is the same network as TorchScript, from filterbanks to embeddings.
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import KOWAIRO, corpus, heading, row, run
from kowairo import Encoder, SpeakerLibrary, evaluate
from kowairo.corpus import read_source, stream
from kowairo.evaluation.metrics import sign_test

ENCODER, PEER = map(os.environ.get, ("KOWAIRO_ENCODER", "KOWAIRO_TORCH_ENCODER"))


def accuracy():
    heading(
        "Closed-set error, and speakers missed (strangers named), with everybody enrolled",
        *("Corpus", "Mixtures", "Encoder", "Fused", "p, beside the better part"),
        *("Mixtures", "Encoder", "Fused"),
    )
    for name in "words", "crowd", "chapters":
        with SpeakerLibrary(encoder=ENCODER) as library:
            library.enroll_all(corpus(name) / "enroll")
            fused = evaluate(library, corpus(name) / "test")
        parts = [*fused.parts.values(), fused]
        better = min(parts[:2], key=lambda part: part.error.value)
        wrong = (np.array([c.answer != c.speaker for c in p.known]) for p in (better, fused))
        row(
            name,
            *(f"{part.error.value:.1%}" for part in parts),
            sign_test(*wrong),
            *(f"{part.missed.value:.0%} ({part.admitted.value:.1%})" for part in parts),
        )


def speed():
    heading("crowd's 1,000 test clips, on one core", "System", "CPU seconds", "Least cosine")
    with TemporaryDirectory() as folder:
        library, theirs = Path(folder, "team"), Path(folder, "embeddings.npy")
        run(*KOWAIRO, "enroll", library, corpus("crowd/enroll"), "--encoder", ENCODER)
        row(
            "`identify`", run(*KOWAIRO, "identify", library, corpus("crowd/test"), threads=1)[1], ""
        )
        peer = sys.executable, Path(__file__).with_name("torch_encoder.py"), PEER
        seconds = run(*peer, corpus("crowd/test"), theirs, threads=1)[1]
        clips = [piece.samples for piece in stream(read_source(corpus("crowd/test"))[:100], 16000)]
        cosines = np.vecdot(Encoder.open(ENCODER).embed(clips, 16000), np.load(theirs)[:100])
        row("The encoder alone, in PyTorch", seconds, f"{cosines.min():.6f}")


TABLES = [accuracy] * bool(ENCODER) + [speed] * bool(ENCODER and PEER)
