"""Adaptation: word error of the stock decoder on the written model, and time beside sphinxtrain."""

import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import KOWAIRO, corpus, heading, row, run
from kowairo import adapt
from kowairo.adaptation.formats import open_model
from kowairo.corpus import read_source, stream
from kowairo.evaluation.metrics import Rate
from kowairo.evaluation.word_error import word_errors, words_of
from kowairo.transcription import Sphinx
from tests.support import sphinxtrain
from tests.support.sounds import write

DIGITS = "#JSGF V1.0; grammar d; public <d> = zero|one|two|three|four|five|six|seven|eight|nine;"


@cache
def _lexicon():
    return open_model(None).lexicon(None)


def _error(name, folder, **options):
    """Each speaker is adapted to alone. Without options, the model is not adapted."""
    tests = [
        replace(u, text=words_of(u.text, _lexicon())) for u in read_source(corpus(name) / "test")
    ]
    grammar, errors, words = folder / "digits.gram" if name == "digits" else None, [], []
    options |= {"grammar": grammar} if "unsupervised" in options else {}
    for speaker in dict.fromkeys(u.speaker for u in tests):
        if options:
            adapt(
                corpus(name) / "adapt", folder / "model", speaker=speaker, overwrite=True, **options
            )
        own = [u for u in tests if u.speaker == speaker]
        errors += word_errors(Sphinx.of(folder / "model" if options else None, grammar), own)
        words += [len(u.text.split()) for u in own]
    return Rate.of(errors, np.arange(len(errors)), np.array(words))


def _table(name, limits, unsupervised):
    heading(f"Word error on {name}", "Utterances adapted on", "Word error", "Words")
    cases = {"None": {}, **{f"{limit or 'All'}": {"limit": limit} for limit in limits}}
    cases[f"{unsupervised}, unsupervised"] = {"limit": unsupervised, "unsupervised": True}
    with TemporaryDirectory() as folder:
        Path(folder, "digits.gram").write_text(DIGITS)
        for label, options in cases.items():
            rate = _error(name, Path(folder), **options)
            row(label, str(rate), rate.total)


def digits():
    _table("digits", [10, 50, None], 200)


def dictation():
    _table("dictation", [1, 10, 100, None], 100)


def accents():
    _table("accents", [10], 10)


def speed():
    heading(
        "Seconds to adapt, as whole processes",
        "Speech",
        "`kowairo adapt`",
        "sphinxtrain",
        "Speed-up",
    )
    lexicon = _lexicon()
    utterances = [
        u
        for u in read_source(corpus("dictation/adapt"))
        if all(w for _, w in lexicon.spell(u.text))
    ]
    utterances = [u for u in utterances if not any(c.isdigit() for c in u.text)]
    for count in 20, 180, len(utterances):
        with TemporaryDirectory() as name:
            folder, chosen = Path(name), utterances[:count]
            for piece in stream(chosen, 16000):
                write(folder / f"{chosen[piece.index].id}.wav", piece.samples)
            sphinxtrain.prepare(folder, {u.id: words_of(u.text, lexicon) for u in chosen})
            (folder / "ids").rename(folder / "ids.fileids")
            (folder / "ids").symlink_to("ids.fileids")
            ours = run(
                *KOWAIRO,
                "adapt",
                folder / "ids.fileids",
                "--transcripts",
                folder / "texts",
                "--out",
                folder / "new",
            )[0]
            began = time.perf_counter()
            options = (
                "-samprate 16000 -c ids -di . -do . -ei wav -eo mfc -mswav yes -remove_silence no"
            )
            sphinxtrain.run(
                folder,
                "sphinx_fe",
                f"-lowerf 130 -upperf 6800 -nfilt 25 -transform dct -lifter 22 {options}",
            )
            sphinxtrain.baum_welch(folder)
            sphinxtrain.solve(folder)
            sphinxtrain.baum_welch(folder, "-mllrmat mllr")
            sphinxtrain.map_adapt(folder)
            theirs = time.perf_counter() - began
            row(
                f"{sum(u.end - u.start for u in chosen) / 60:.0f} min",
                ours,
                theirs,
                f"{theirs / ours:.1f}×",
            )


TABLES = [digits, dictation, accents, speed]
