"""Fusion with the default encoder, and its cost beside sherpa-onnx's extractor.

The peer runs if KOWAIRO_PEERS is the Python of an environment that has it.
"""

import os
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import KOWAIRO, corpus, heading, row, run
from kowairo import Encoder, SpeakerLibrary, evaluate
from kowairo.corpus import read_source
from kowairo.evaluation.metrics import sign_test


def accuracy():
    heading(
        "Closed-set error, with everybody enrolled",
        *(
            "Corpus",
            "Speakers",
            "Clips",
            "Mixtures",
            "Encoder",
            "Fused",
            "p, beside the better part",
        ),
    )
    for enrol, tests in (
        ("words", ["words"]),
        ("crowd", ["crowd"]),
        ("chapters", ["chapters", "distant"]),
    ):
        with SpeakerLibrary() as library:
            library.enroll_all(corpus(enrol) / "enroll", force=True)
            for name in tests:
                fused = evaluate(library, corpus(name) / "test")
                parts = [*fused.parts.values(), fused]
                better = min(parts[:2], key=lambda part: part.error.value)
                wrong = (
                    np.array([c.answer != c.speaker for c in p.known]) for p in (better, fused)
                )
                row(
                    name,
                    fused.n_speakers,
                    fused.error.total,
                    *(str(p.error) for p in parts),
                    sign_test(*wrong),
                )


def one_person():
    def by_speaker(name, clips):
        found = {}
        for utterance in read_source(corpus(name)):
            found.setdefault(utterance.speaker, []).append(utterance)
        return [own[:: max(len(own) // clips, 1)][:clips] for own in list(found.values())[:31]]

    near, later, far = (
        by_speaker(n, 6) for n in ("chapters/enroll", "chapters/test", "distant/test")
    )
    crowd = by_speaker("crowd/enroll", 5)
    cases = {
        "One reader, on several days": list(map(list.__add__, near, later, strict=True)),
        "One reader, near and across a room": list(map(list.__add__, near, far, strict=True)),
        "One person of crowd": crowd,
        "Two readers": [a + b for a, b in pairwise(later)],
        "Two people of crowd, on one microphone": [a + b for a, b in pairwise(crowd)],
    }
    heading(
        "Names refused, or enrolled without some clip (and only asked about)",
        "Audio",
        "Names",
        "Mixtures",
        "With the encoder",
    )
    for title, groups in cases.items():
        cells = []
        for encoder in "none", None:
            refused = asked = 0
            for clips in groups:
                with SpeakerLibrary(encoder=encoder) as library:
                    report = library.enroll_all(clips, speaker="somebody")
                refused += bool(report.failures)
                asked += not report.failures and any("somebody else?" in n for n in report.notes)
            cells.append(f"{refused} ({asked})")
        row(title, len(groups), *cells)


def speed():
    heading(
        "crowd, as whole processes on one core", "Job", "CPU seconds", "sherpa-onnx's extractor"
    )
    peer = (
        os.environ["KOWAIRO_PEERS"],
        Path(__file__).with_name("extractor.py"),
        Encoder.find().path,
    )
    with TemporaryDirectory() as folder:
        library = Path(folder, "team")
        for command, part in ("enroll", "crowd/enroll"), ("identify", "crowd/test"):
            ours = run(*KOWAIRO, command, library, corpus(part), threads=1)[1]
            row(f"`{command}`", ours, run(*peer, corpus(part), threads=1)[1])
        clip = next(corpus("chapters/test").glob("*/*"))  # a stranger's, so the encoder runs
        row(
            "`identify`, one clip",
            min(run(*KOWAIRO, "identify", library, clip, threads=1)[1] for _ in range(5)),
            "",
        )


TABLES = [accuracy, one_person] + [speed] * ("KOWAIRO_PEERS" in os.environ)
