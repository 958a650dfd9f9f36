"""Who spoke when, beside other diarizers, and transcription that adapts as it goes.

The peers run if KOWAIRO_PEERS is the Python of an environment that has them: see peers.py.
"""

import json
import os
import wave
from pathlib import Path
from tempfile import TemporaryDirectory

import jiwer
import numpy as np
from pyannote.core import Annotation, Segment, Timeline
from pyannote.database.util import load_rttm
from pyannote.metrics.diarization import DiarizationErrorRate
from pyannote.metrics.identification import IdentificationErrorRate

from benchmarks.timing import KOWAIRO, corpus, heading, row, run, watched
from kowairo import Encoder, Segmenter, SpeakerLibrary, Stream, track, transcribe
from kowairo.corpus import read_source
from tests.support.examples import samples_of

PARTS = "missed detection", "false alarm", "confusion"
CORPORA = "talks", "meetings", "panels"
# senko's compiled filterbanks die of an illegal instruction on a processor with only AVX2.
_ONLY_AVX2 = "X86_V4" in np.show_config("dicts")["SIMD Extensions"].get("not found", ())
PEERS = ["sherpa-onnx"] + ["senko"] * (not _ONLY_AVX2) if "KOWAIRO_PEERS" in os.environ else []
NETWORKS = {
    "Both networks": {},
    "The segmenter": {"encoder": "none"},
    "No network": {"segmenter": "none", "encoder": "none"},
}


def _annotation(turns):
    annotation = Annotation()
    for n, turn in enumerate(turns):
        annotation[Segment(turn.start, turn.end), n] = turn.speaker
    return annotation


def _write(path, samples, times=1):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        for _ in range(times):
            file.writeframes((32767 * samples.clip(-1, 1)).astype("<i2").tobytes())
    return path


def _peer(name):
    script = Path(__file__).with_name("peers.py")
    return os.environ["KOWAIRO_PEERS"], script, name, Segmenter.find().path, Encoder.find().path


def _scored(title, guess, names=CORPORA):
    """With overlap, and a collar of 0.25 s on each side. `guess` takes all of a corpus's files."""
    for name in names:
        files, metric = sorted(corpus(name).glob("*.ogg")), DiarizationErrorRate(collar=0.5)
        counts = np.zeros(2, int)
        for file, found in zip(files, guess(files), strict=True):
            (truth,) = load_rttm(file.with_suffix(".rttm")).values()
            metric(truth, found, uem=Timeline([Segment(0, len(samples_of(file)) / 16000)]))
            counts += len(found.labels()), len(truth.labels())
        shares = (f"{metric[part] / metric['total']:.1%}" for part in PARTS)
        row(title, name, f"{abs(metric):.1%}", *shares, "{} of {}".format(*counts))


def _heading(title):
    heading(title, "System", "Corpus", "Error", "Missed", "False", "Confused", "Speakers")


def diarization():
    _heading("Diarization error")
    for title, networks in NETWORKS.items():
        _scored(
            title,
            lambda files, networks=networks: (_annotation(track(f, **networks)) for f in files),
            (*CORPORA, "programme"),
        )


def live():
    def followed(file):
        stream = Stream(16000, text=False)
        return _annotation(stream.feed(samples_of(file)) + stream.finish())

    _heading("Diarization error, live")
    _scored("Both networks", lambda files: map(followed, files))


def peers():
    def guess(peer, files):
        with TemporaryDirectory() as folder:
            copies = [_write(Path(folder, f"{f.stem}.wav"), samples_of(f)) for f in files]
            (rttm := Path(folder, "found.rttm")).write_text(run(*_peer(peer), *copies)[2])
            found = load_rttm(rttm)
        return [found.get(file.stem, Annotation()) for file in files]

    _heading("Diarization error of other tools")
    for peer in PEERS:
        _scored(peer, lambda files, peer=peer: guess(peer, files))


def crowd():
    heading("crowd's 125 speakers, joined one after another", "System", "Speakers found")
    samples = samples_of(corpus("crowd/enroll"))
    for title, networks in NETWORKS.items():
        row(title, len({turn.speaker for turn in track((samples, 16000), **networks)}))


def naming():
    heading(
        "Speech named, with chapters enrolled",
        "Library",
        "Corpus",
        "Rightly",
        "Wrongly",
        "Labelled",
    )
    for encoder in "none", None:
        with SpeakerLibrary(encoder=encoder) as library:
            library.enroll_all(corpus("chapters/enroll"))
            for name in "panels", "programme":
                metric, unnamed = (
                    IdentificationErrorRate(collar=0.5),
                    IdentificationErrorRate(collar=0.5),
                )
                for file in sorted(corpus(name).glob("*.ogg")):
                    (truth,), turns = (
                        load_rttm(file.with_suffix(".rttm")).values(),
                        list(track(file, library)),
                    )
                    for each, labelled in (metric, False), (unnamed, True):
                        own = _annotation(
                            t for t in turns if t.speaker.startswith("speaker-") == labelled
                        )
                        each(truth, own, uem=truth.get_timeline().support())
                seconds = metric["correct"], metric["confusion"], unnamed["confusion"]
                row(
                    "Mixtures" if encoder else "With the encoder",
                    name,
                    *(f"{s / metric['total']:.1%}" for s in seconds),
                )


def _errors(texts, heard):
    found = jiwer.process_words([text.lower() for text in texts], heard)
    return found.substitutions + found.deletions + found.insertions


def _ten_minutes():
    panels = sorted(corpus("panels").glob("*.ogg"))[:3]
    return np.concatenate([samples_of(file) for file in panels])[: 600 * 16000]


def speed():
    heading(
        "Ten minutes of panels, as a whole process", "System", "Threads", "Seconds", "CPU seconds"
    )
    with TemporaryDirectory() as folder:
        file = _write(Path(folder, "panels.wav"), _ten_minutes())
        for title, networks in NETWORKS.items():
            options = [word for name, value in networks.items() for word in (f"--{name}", value)]
            for threads in 1, 2:
                runs = (run(*KOWAIRO, "track", file, *options, threads=threads) for _ in range(3))
                row(title, threads, *min(runs)[:2])
        for peer in PEERS:
            row(peer, 1, *run(*_peer(peer), file, threads=1)[:2])


def long():
    """It needs a POSIX system."""
    heading("Those ten minutes again and again", "Hours", "CPU seconds an hour", "Peak MB")
    with TemporaryDirectory() as folder:
        for hours in 1, 10:
            file = _write(Path(folder, "long.wav"), _ten_minutes(), 6 * hours)
            _, seconds, peak = watched(*KOWAIRO, "track", file)
            row(hours, seconds / hours, peak)


def online():
    heading(
        "`transcribe` on programme, on one core", "Options", "Word errors", "Fewer", "CPU seconds"
    )
    text, plain = " ".join(u.text for u in read_source(corpus("programme"))), None
    for options in "", "--adapt", "--two-pass", "--adapt --classes 1", "--adapt --classes 7":
        command = "transcribe", corpus("programme/programme.ogg"), "--format", "jsonl"
        command += "--model", "sphinx", "--no-speakers"
        _, seconds, output = run(*KOWAIRO, *command, *options.split(), threads=1)
        errors = _errors([text], [" ".join(json.loads(s)["text"] for s in output.splitlines())])
        plain = plain or errors
        row(f"`{options}`" if options else "None", errors, f"{1 - errors / plain:.1%}", seconds)


def accents():
    heading("`transcribe` on accents", "Options", "Word errors", "Words")
    utterances = read_source([corpus("accents/adapt"), corpus("accents/test")])
    for adapt in False, True:
        heard = {
            segment.id: segment.text for segment in transcribe(utterances, "sphinx", adapt=adapt)
        }
        errors = _errors([u.text for u in utterances], [heard[u.id] for u in utterances])
        words = np.sum([len(u.text.split()) for u in utterances]).item()
        row("`--adapt`" if adapt else "None", errors, words)


TABLES = [diarization, live, peers, crowd, naming, speed, long, online, accents]
