"""Who spoke when, and transcription that adapts as it goes."""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import jiwer
import numpy as np
from pyannote.core import Annotation, Segment, Timeline
from pyannote.database.util import load_rttm
from pyannote.metrics.diarization import DiarizationErrorRate
from pyannote.metrics.identification import IdentificationErrorRate

from benchmarks.timing import KOWAIRO, corpus, heading, row, run
from kowairo import SpeakerLibrary, Stream, track, transcribe
from kowairo.corpus import read_source
from tests.support.examples import samples_of

ENCODER = os.environ.get("KOWAIRO_ENCODER")
PARTS = "missed detection", "false alarm", "confusion"


def _annotation(turns, speaker=None):
    annotation = Annotation()
    for n, turn in enumerate(turns):
        annotation[Segment(turn.start, turn.end), n] = speaker or turn.speaker
    return annotation


def _live(samples):
    stream = Stream(16000, text=False)
    return stream.feed(samples) + stream.finish()


def diarization():
    """With no collar, and with overlapping speech counted."""
    heading(
        "Diarization error", "Corpus", "System", "Error", "Missed", "False", "Confused", "Found"
    )
    systems = {
        "All of it one speaker": lambda x: Timeline([Segment(0, len(x) / 16000)]).to_annotation(),
        "Our speech, as one speaker": lambda x: _annotation(track((x, 16000)), "one"),
        "`track`": lambda x: _annotation(track((x, 16000))),
        "`track -`, live": lambda x: _annotation(_live(x)),
    }
    if ENCODER:
        systems["`track --encoder`"] = lambda x: _annotation(track((x, 16000), encoder=ENCODER))
    for name in "programme", "meetings":
        recordings = [
            (samples_of(file), *load_rttm(file.with_suffix(".rttm")).values())
            for file in sorted(corpus(name).glob("*.ogg"))
        ]
        for system, guess in systems.items():
            metric, found = DiarizationErrorRate(), 0
            for samples, truth in recordings:
                metric(
                    truth, own := guess(samples), uem=Timeline([Segment(0, len(samples) / 16000)])
                )
                found += len(own.labels())
            shares = (f"{metric[part] / metric['total']:.1%}" for part in PARTS)
            speakers = sum(len(truth.labels()) for _, truth in recordings)
            row(name, system, f"{abs(metric):.1%}", *shares, f"{found} of {speakers}")


def naming():
    heading("programme, with chapters enrolled", "Library", "Named rightly", "Wrongly", "Labelled")
    (truth,) = load_rttm(corpus("programme/programme.rttm")).values()
    for encoder in dict.fromkeys([None, ENCODER]):
        with SpeakerLibrary(encoder=encoder) as library:
            library.enroll_all(corpus("chapters/enroll"))
            turns = list(track(corpus("programme/programme.ogg"), library))
        named = _annotation(turn for turn in turns if not turn.speaker.startswith("speaker-"))
        found = IdentificationErrorRate()(
            truth, named, uem=truth.get_timeline().support(), detailed=True
        )
        unnamed = sum(t.end - t.start for t in turns if t.speaker.startswith("speaker-"))
        shares = (
            f"{s / found['total']:.1%}" for s in (found["correct"], found["confusion"], unnamed)
        )
        row("With the encoder" if encoder else "Mixtures", *shares)


def _errors(texts, heard):
    found = jiwer.process_words([text.lower() for text in texts], heard)
    return found.substitutions + found.deletions + found.insertions


def speed():
    heading("`track` on programme, as a whole process", "Options", "Seconds", "Times real time")
    with TemporaryDirectory() as folder:
        run(*KOWAIRO, "enroll", library := Path(folder, "team"), corpus("chapters/enroll"))
        options = {"None": [], "`--library`": ["--library", library]}
        options |= {"`--encoder`": ["--encoder", ENCODER]} if ENCODER else {}
        for name, extra in options.items():
            wall = run(*KOWAIRO, "track", corpus("programme/programme.ogg"), *extra)[0]
            row(name, wall, read_source(corpus("programme"))[-1].end / wall)


def online():
    heading(
        "`transcribe` on programme, on one core", "Options", "Word errors", "Fewer", "CPU seconds"
    )
    text, plain = " ".join(u.text for u in read_source(corpus("programme"))), None
    for options in "", "--adapt", "--two-pass", "--adapt --classes 1", "--adapt --classes 7":
        command = "transcribe", corpus("programme/programme.ogg"), "--format", "jsonl"
        _, seconds, output = run(*KOWAIRO, *command, *options.split(), threads=1)
        errors = _errors([text], [" ".join(json.loads(s)["text"] for s in output.splitlines())])
        plain = plain or errors
        row(f"`{options}`" if options else "None", errors, f"{1 - errors / plain:.1%}", seconds)


def accents():
    heading("`transcribe` on accents", "Options", "Word errors", "Words")
    utterances = read_source([corpus("accents/adapt"), corpus("accents/test")])
    for adapt in False, True:
        heard = {segment.id: segment.text for segment in transcribe(utterances, adapt=adapt)}
        errors = _errors([u.text for u in utterances], [heard[u.id] for u in utterances])
        words = np.sum([len(u.text.split()) for u in utterances]).item()
        row("`--adapt`" if adapt else "None", errors, words)


TABLES = [diarization, naming, speed, online, accents]
