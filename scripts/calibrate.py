"""Fit the rule for unknown voices that the package ships, and print how it carries over.

    python scripts/calibrate.py CORPORA default|paper|ENCODER.onnx

The weights are those that miss the fewest speakers while no condition admits more than a few
strangers. The limits then come from the worst condition, where each corpus as it is published is
judged by weights that were fitted without it. The paper's recipe tells strangers too poorly for
that: it would name nobody. Its limits hold on these corpora alone. An encoder gives two rules: for
itself alone, and fused with the default recipe.
"""

import json
import sys
from collections import defaultdict
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import soxr
from scipy.optimize import minimize
from scipy.special import expit

from kowairo import Encoder, SpeakerLibrary
from kowairo.corpus import read_source, stream
from kowairo.corpus.utterance import Samples
from kowairo.library.speaker_library import identifier_of
from kowairo.runtime.progress import silent
from kowairo.voices.scoring import calibration
from kowairo.voices.scoring.calibration import SHARES, Calibration, cues
from kowairo.voices.scoring.evidence import Evidence
from kowairo.voices.scoring.fusion import fused

# Each corpus's part to enrol, and the clips of it that make about 7 s a speaker
CORPORA = {
    "words": ("enroll", 10),
    "crowd": ("enroll", 2),
    "chapters": ("enroll", 1),
    "digits": ("adapt", 16),
    "reading": ("enroll", 12),
}
TRIALS = 4000
AIM = 0.035  # of strangers, in the fit


def by_speaker(pairs):
    groups = defaultdict(list)
    for speaker, item in pairs:
        groups[speaker].append(item)
    return groups


def some(utterances, count):
    """So many of each speaker's, evenly spread."""
    groups = by_speaker((u.speaker, u) for u in utterances).values()
    return [u for group in groups for u in group[:: max(len(group) // count, 1)][:count]]


def at_8_khz(utterances):
    return [
        replace(
            utterances[p.index],
            recording=Samples(soxr.resample(p.samples, 16000, 8000)[None], 8000),
            start=0,
            end=None,
        )
        for p in stream(utterances, 16000)
    ]


def weighed(library, utterances):
    identifier = identifier_of(library)
    pairs = identifier.scorer.weigh(
        [u for u in utterances if u.speaker in identifier.names], silent
    )
    return [(identifier.names.index(u.speaker), e) for u, e in pairs if not isinstance(e, str)]


def means(clips):
    names = ["llrs", "refined"] + ["cosines"] * (clips[0].cosines is not None)
    return {name: np.mean([getattr(e, name) for e in clips], axis=0) for name in names}


def joined(clips):
    """Short clips of one speaker as clips of 3 s, so that length cannot stand for the corpus."""
    size = round(3 / np.mean([evidence.seconds for _, evidence in clips]))
    return [
        (own, replace(part[0], seconds=3.0, **means(part)))
        for own, group in by_speaker(clips).items()
        for part in zip(*(group[i::size] for i in range(size)), strict=False)
    ]


def conditions(folder, recipe, encoder):
    """For each corpus and variant, its test clips: the speaker's place, and the evidence."""
    for corpus, (part, few) in CORPORA.items():
        enrol, test = (
            read_source(folder / corpus / part),
            some(read_source(folder / corpus / "test"), 40),
        )
        with SpeakerLibrary(recipe=recipe, encoder=encoder) as library:
            library.enroll_all(some(enrol, 60) if corpus == "reading" else enrol)
            yield corpus, "", (clips := weighed(library, test))
            if corpus in ("words", "digits"):
                yield corpus, "joined", joined(clips)
            if corpus in ("words", "crowd") and recipe == "default":
                yield corpus, "8 kHz", weighed(library, at_8_khz(test))
        if recipe == "default":
            with SpeakerLibrary(encoder=encoder) as library:
                library.enroll_all(some(enrol, few))
                yield corpus, "7 s enrolled", weighed(library, test)


def trials(clips, size, rng, *, present):
    """Random clips against random libraries, with the clip's speaker first or absent."""
    chosen = [clips[i] for i in rng.integers(len(clips), size=TRIALS)]
    keys = rng.random((TRIALS, len(clips[0][1].llrs)))
    keys[np.arange(TRIALS), [own for own, _ in chosen]] = -1 if present else 2
    members = keys.argsort(axis=1)[:, :size]
    fields = {
        name: np.take_along_axis(np.array([getattr(e, name) for _, e in chosen]), members, 1)
        for name, value in vars(clips[0][1]).items()
        if isinstance(value, np.ndarray)
    }
    return Evidence(**fields, seconds=np.array([[e.seconds] for _, e in chosen]))


class Case:
    """One condition at one library size."""

    def __init__(self, corpus, variant, clips, size, rng, view):
        self.corpus, self.variant, self.size = corpus, variant, size
        known, self.unknown = (view(trials(clips, size, rng, present=p)) for p in (True, False))
        self.right = known.llrs.argmax(axis=1) == 0
        self.speakers = cues(known)[:, 0]
        self.strangers = cues(self.unknown)[np.arange(TRIALS), self.unknown.llrs.argmax(axis=1)]


def fit(cases):
    def loss(weights, strictness):
        value, slope = 0, 0
        for case in cases:
            named, worth = expit(case.speakers @ weights) * case.right, 0.3 if case.variant else 1
            admitted = expit(case.strangers @ weights)
            excess = max(admitted.mean() - AIM, 0)
            value += worth * (1 - named.mean()) + strictness * excess**2
            slope -= worth * (named * (1 - named)) @ case.speakers / TRIALS
            slope += 2 * strictness * excess * (admitted * (1 - admitted)) @ case.strangers / TRIALS
        return value / len(cases) + 2e-5 * weights @ weights, slope / len(cases) + 4e-5 * weights

    weights = np.r_[10, -4, np.zeros(cases[0].speakers.shape[1] - 2)]
    for strictness in 300, 5000:
        weights = minimize(loss, weights, (strictness,), jac=True, method="L-BFGS-B").x
    return weights


def calibrated(found, strict, view=lambda evidence: evidence):
    rng, cases = np.random.default_rng(0), []
    for corpus, variant, clips in found:
        n = len(clips[0][1].llrs)
        cases += [
            Case(corpus, variant, clips, size, rng, view)
            for size in sorted({1, 2, 4, 10, n // 2, n - 1})
            if size < n
        ]
    weights = fit(cases)
    without = {corpus: fit([c for c in cases if c.corpus != corpus]) for corpus in CORPORA}
    matches = [
        c.strangers @ w
        for c in cases
        for w in [weights] + [without[c.corpus]] * (strict and not c.variant)
    ]
    rule = Calibration(weights.tolist(), [], [])
    claims = [rule.claim_matches(case.unknown)[:, 0] for case in cases]
    limits, claim_limits = (
        np.quantile(m, 1 - SHARES, axis=1).max(axis=1) for m in (matches, claims)
    )

    limit = limits[SHARES == 0.05].item()
    print(
        "corpus, variant, speakers: strangers named (by weights fitted without it), speakers missed"
    )
    for c in cases:
        named, apart = ((c.strangers @ w > limit).mean() for w in (weights, without[c.corpus]))
        missed = 1 - ((c.speakers @ weights > limit) & c.right).mean()
        print(f"{c.corpus:9}{c.variant:13}{c.size:4}: {named:6.1%} ({apart:6.1%}) {missed:6.1%}")
    return asdict(
        Calibration(*(part.round(3).tolist() for part in (weights, limits, claim_limits)))
    )


def main(folder, recipe):
    if recipe in ("default", "paper"):
        new = {recipe: calibrated(list(conditions(folder, recipe, None)), recipe == "default")}
    else:
        found = list(conditions(folder, "default", Encoder.open(recipe)))
        views = {"encoder": partial(fused, alone=True), "fusion": fused}
        new = {name: calibrated(found, True, view) for name, view in views.items()}
    file = Path(calibration.__file__).with_suffix(".json")
    rules = json.loads(file.read_bytes()) | new
    lines = ",\n".join(f' "{name}": {json.dumps(rule)}' for name, rule in rules.items())
    file.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
