"""Adaptation: word error of the stock decoder on the written model, beside sphinxtrain's."""

import json
import shutil
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rapidfuzz.distance import Levenshtein

from benchmarks.timing import KOWAIRO, corpus, heading, row, run
from kowairo import adapt, transcribe
from kowairo.adaptation.sphinx import default_folder
from kowairo.corpus import read_source, stream
from kowairo.corpus.utterance import Samples
from kowairo.evaluation.word_error import word_errors, words_of
from kowairo.records.rates import Rate
from kowairo.transcription import Sphinx
from kowairo.transcription.checking import Comparison
from scripts.fit_telephone import landline, resampled
from tests.support import sphinxtrain, stock
from tests.support.sounds import write

FOLDS = 5
CHANNELS = ("8 kHz", resampled), ("300 to 3,400 Hz, μ-law", landline)


def _ours(utterances, folder, **options):
    adapt(utterances, folder / "ours", check=False, overwrite=True, **options)
    return folder / "ours"


def _theirs(utterances, folder):
    """sphinxtrain's best variant, which keeps only the new means."""
    shutil.rmtree(folder := folder / "theirs", ignore_errors=True)
    _prepare(_in_dictionary(utterances), folder)
    _sphinxtrain(folder)
    shutil.copytree(default_folder(), folder / "new")
    shutil.copy(folder / "means", folder / "new")
    return folder / "new"


def _in_dictionary(utterances):
    """sphinxtrain can use no others."""
    known = (u for u in utterances if all(word for _, word in stock.english().spell(u.text)))
    return [u for u in known if not any(c.isdigit() for c in u.text)]


def _prepare(utterances, folder):
    for piece in stream(utterances, 16000):
        write(folder / f"{utterances[piece.index].id}.wav", piece.samples)
    sphinxtrain.prepare(folder, {u.id: words_of(u.text, stock.english()) for u in utterances})


def _sphinxtrain(folder):
    files = "-samprate 16000 -c ids -di . -do . -ei wav -eo mfc -mswav yes -remove_silence no"
    front_end = "-lowerf 130 -upperf 6800 -nfilt 25 -transform dct -lifter 22"
    sphinxtrain.run(folder, "sphinx_fe", f"{front_end} {files}")
    sphinxtrain.baum_welch(folder)
    sphinxtrain.solve(folder)
    sphinxtrain.baum_welch(folder, "-mllrmat mllr")
    sphinxtrain.map_adapt(folder)


def _rate(errors):
    return Rate.of(errors[0], np.arange(errors.shape[1]), errors[1])


def _change(before, after):
    found = Comparison.of(before[0], after[0], before[1])
    return f"{100 * found.change:+.1f} ({100 * found.low:+.1f} to {100 * found.high:+.1f})"


def _table(name, limits, unsupervised):
    """Each speaker is adapted to alone."""
    heading(f"Word error on {name}", "Utterances adapted on", "Word error", "Words")
    training, tests = (read_source(corpus(name) / part) for part in ("adapt", "test"))
    with TemporaryDirectory() as place:
        folder = Path(place)
        if grammar := folder / "digits.gram" if name == "digits" else None:
            grammar.write_text(stock.DIGITS)
        cases = {"None": None, **{f"{limit or 'All'}": {"limit": limit} for limit in limits}}
        alone = {"limit": unsupervised, "unsupervised": True, "grammar": grammar}
        for label, options in (cases | {f"{unsupervised}, unsupervised": alone}).items():
            errors = []
            for speaker in dict.fromkeys(u.speaker for u in tests):
                model = options and _ours(training, folder, speaker=speaker, **options)
                errors += [stock.errors(model, [u for u in tests if u.speaker == speaker], grammar)]
            row(label, str(rate := _rate(np.hstack(errors))), rate.total)


def digits():
    _table("digits", [10, 50, None], 200)


def dictation():
    _table("dictation", [10, 100, None], 100)


def accents():
    _table("accents", [10], 10)


def crossvalidated(amounts=(10, 100, None)):
    """Each fifth of all the sentences is decoded by a model adapted on those that follow it."""
    columns = "Word error", "Less unadapted", "sphinxtrain", "Less sphinxtrain's"
    heading("Word error on all of dictation", "Sentences adapted on", *columns)
    sentences = read_source([corpus("dictation/adapt"), corpus("dictation/test")])
    cuts = np.linspace(0, len(sentences), FOLDS + 1).astype(int)
    row("None", str(_rate(unadapted := stock.errors(None, sentences))), "", "", "")

    def errors(system, amount):
        for start, end in pairwise(cuts):
            with TemporaryDirectory() as folder:
                model = system((sentences[end:] + sentences[:start])[:amount], Path(folder))
                yield stock.errors(model, sentences[start:end])

    for amount in amounts:
        ours, theirs = (np.hstack(list(errors(system, amount))) for system in (_ours, _theirs))
        cells = _rate(ours), _change(unadapted, ours), _rate(theirs), _change(theirs, ours)
        row(f"{amount or 'All'}", *map(str, cells))


def telephone(channels=CHANNELS):
    heading("Dictation by telephone, unadapted", "Channel", "Stock decoder", "Ours", "Won back")
    tests = read_source(corpus("dictation/test"))
    row("None", str(_rate(wide := stock.errors(None, tests))), "", "")
    for name, channel in channels:
        calls = [
            replace(u, recording=Samples(channel(p.samples)[None], 16000), start=0, end=None)
            for u, p in zip(tests, stream(tests, 16000), strict=True)
        ]
        theirs = stock.errors(None, calls)
        spelled = [replace(u, text=words_of(u.text, stock.english())) for u in calls]
        ours = np.array([word_errors(Sphinx.of(), spelled), theirs[1]])
        share = (theirs[0] - ours[0]).sum() / (theirs[0] - wide[0]).sum()
        row(name, str(_rate(theirs)), str(_rate(ours)), f"{share:.0%}")


def under_a_grammar():
    heading("Errors in each speaker's 100 digits", "Options", "By speaker", "In all")
    tests = read_source(corpus("digits/test"))
    speakers = np.unique([u.speaker for u in tests], return_inverse=True)[1]
    with TemporaryDirectory() as folder:
        (grammar := Path(folder, "digits.gram")).write_text(stock.DIGITS)
        for options in {}, {"adapt": True}, {"two_pass": True}:
            heard = {s.id: s.text for s in transcribe(tests, grammar=grammar, **options)}
            wrong = np.bincount(speakers, [heard[u.id] != u.text for u in tests]).astype(int)
            row(", ".join(options) or "None", ", ".join(map(str, wrong)), int(wrong.sum()))


def online():
    heading("`transcribe` on programme, on all the cores", "Options", "Errors", "Seconds", "CPU")
    right = " ".join(u.text for u in read_source(corpus("programme"))).lower().split()
    command = "transcribe", corpus("programme/programme.ogg"), "--model", "sphinx"
    for options in [], ["--adapt"]:
        wall, cpu, output = run(*KOWAIRO, *command, "--format", "jsonl", *options)
        heard = " ".join(json.loads(line)["text"] for line in output.splitlines()).lower().split()
        row(" ".join(options) or "None", Levenshtein.distance(right, heard), wall, cpu)


def speed(counts=(20, 180, None)):
    columns = "Speech", "`kowairo adapt --no-check`", "sphinxtrain", "Speed-up"
    heading("Seconds to adapt, as whole processes", *columns)
    utterances = _in_dictionary(read_source(corpus("dictation/adapt")))
    for count in counts:
        with TemporaryDirectory() as name:
            _prepare(chosen := utterances[:count], folder := Path(name))
            (listed := folder / "ids.fileids").symlink_to("ids")
            command = *KOWAIRO, "adapt", listed, "--transcripts", folder / "texts", "--force"
            command += "--out", folder / "new"
            ours, theirs = [], []
            for _ in range(5 if len(chosen) < 100 else 1):
                ours.append(run(*command, "--no-check")[0])
                began = time.perf_counter()
                _sphinxtrain(folder)
                theirs.append(time.perf_counter() - began)
            label = f"{sum(u.end - u.start for u in chosen) / 60:.0f} min"
            row(label, min(ours), min(theirs), f"{min(theirs) / min(ours):.1f}×")
            if count == counts[0]:
                row(f"{label}, with the check", run(*command)[0], "", "")
                cold = "env", f"NUMBA_CACHE_DIR={folder / 'empty'}"
                row(f"{label}, the first run", run(*cold, *command, "--no-check")[0], "", "")


TABLES = [digits, dictation, accents, crossvalidated, telephone, under_a_grammar, online, speed]
