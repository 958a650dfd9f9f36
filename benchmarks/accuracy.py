"""Identification error of the default recipe's mixtures alone."""

from dataclasses import replace

from benchmarks.timing import corpus, heading, row
from kowairo import SpeakerLibrary, evaluate
from kowairo.corpus import read_source, stream
from kowairo.corpus.utterance import Samples
from tests.support.sounds import telephone

CORPORA = {
    "words": "enroll",
    "crowd": "enroll",
    "chapters": "enroll",
    "digits": "adapt",
    "reading": "enroll",
}


def closed_set():
    heading(
        "Identification",
        "Corpus",
        "Speakers",
        "Clips",
        "Closed-set error",
        "Equal error rate",
        "minDCF",
    )
    for name, part in CORPORA.items():
        result = evaluate(corpus(name) / part, corpus(name) / "test", encoder="none")
        curve = result.verification
        row(
            name,
            result.n_speakers,
            result.error.total,
            str(result.error),
            f"{curve.equal_error:.1%}",
            curve.least_cost,
        )


def _on_the_telephone(source, band_pass):
    utterances = read_source(source)
    return [
        replace(
            utterances[p.index],
            recording=Samples(telephone(p.samples, band_pass)[None], 8000),
            start=0,
            end=None,
        )
        for p in stream(utterances, 16000)
    ]


def bandwidth():
    heading(
        "Closed-set error of clips through an 8 kHz µ-law channel",
        *(
            "Corpus",
            "Enrolled wide",
            "Enrolled on it",
            "With 300–3400 Hz: enrolled wide",
            "Enrolled on it",
        ),
    )
    for name in "words", "crowd", "chapters":
        errors = []
        with SpeakerLibrary(encoder="none") as wide:
            wide.enroll_all(corpus(name) / "enroll")
            for band_pass in False, True:
                enroll, test = (
                    _on_the_telephone(corpus(name) / part, band_pass) for part in ("enroll", "test")
                )
                errors += [
                    f"{evaluate(voices, test, encoder='none').error.value:.1%}"
                    for voices in (wide, enroll)
                ]
        row(name, *errors)


TABLES = [closed_set, bandwidth]
