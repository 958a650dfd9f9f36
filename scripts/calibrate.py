"""Fit the back end that the package ships, and print how it does on corpora left out of the fit.

    python scripts/calibrate.py CORPORA CAMPPLUS.onnx [CACHE [SYSTEM...]]

A condition is a corpus, perhaps with less enrolment, other lengths of clip, a room or a telephone.
The weights are those that miss the fewest speakers while no condition admits more than a few
strangers. Each limit then comes from the worst condition. The corpus distant is only reported on.
CACHE is a folder that keeps the features and embeddings for the next run.
"""

import json
import pickle
import sys
from collections import defaultdict
from dataclasses import asdict, replace
from functools import cache, partial, reduce
from operator import add
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import numpy as np
import soxr
from scipy.optimize import minimize
from scipy.signal import butter, fftconvolve, sosfilt
from scipy.special import expit

from kowairo import Encoder
from kowairo.corpus import read_source, stream
from kowairo.features.vad import RATE
from kowairo.voices import embeddings
from kowairo.voices.gmm.recipes import recipe_named
from kowairo.voices.gmm.scorer import probe_of
from kowairo.voices.scoring import calibration
from kowairo.voices.scoring.calibration import (
    CHANNEL,
    ENCODER,
    LEAD,
    LENGTH,
    MIXTURES,
    SHARES,
    SIZES,
    Calibration,
    claimed,
    terms,
)
from kowairo.voices.scoring.evidence import Evidence
from kowairo.voices.scoring.scorer import Scorer
from kowairo.voices.speech import EnrolmentData
from kowairo.voices.training import train

TRIALS = 1500
FACTORS, FACTOR_SHARE = 32, 0.3  # of the embeddings' covariance, which is whitened
# The terms that each system may use
SYSTEMS = {
    "default": [*MIXTURES, *LENGTH, *CHANNEL],
    "paper": [*MIXTURES, *LENGTH],
    "encoder": [*ENCODER, *LENGTH, *CHANNEL],
    "fusion": [*ENCODER, *LEAD, *LENGTH, *CHANNEL],
}


class Part(NamedTuple):
    folder: str
    clips: int = 999  # a speaker, evenly spread
    channel: str = "as_it_is"


class Condition(NamedTuple):
    corpus: str
    variant: str
    enrol: Part
    test: Part
    joined: int = 1  # clips make one


def aim(case, columns):
    """The part of each share of strangers that it may use. The rest is left for harder corpora.

    Mixtures carry over less well than the encoder, and a lone voice has no cohort to show how hard
    its corpus is, so those leave more.
    """
    real = (
        (0.7 if ENCODER[0] in columns else 0.6) if case.condition.test.channel == "as_it_is" else 1
    )
    return min(real, 0.35) if case.size == 1 else real


def conditions(recipe):
    chapters, crowd = Part("chapters/enroll"), Part("crowd/enroll")
    words, five = Part("words/enroll", 40), Part("words/enroll", 5)
    for corpus, enrol, test, joined in (
        ("chapters", chapters, Part("chapters/test"), 5),
        ("crowd", crowd, Part("crowd/test"), 4),
        ("words", five, Part("words/test", 28), 5),
        ("reading", Part("reading/enroll", 20), Part("reading/test", 15), 5),
        ("digits", Part("digits/adapt", 20), Part("digits/test", 40), 5),
    ):
        enrol = words if (corpus, recipe) == ("words", "paper") else enrol
        yield Condition(corpus, "", enrol, test)
        yield Condition(corpus, "long clips", enrol, test, joined)
    if recipe == "paper":
        return
    yield Condition("chapters", "distant", chapters, Part("distant/test"))
    yield Condition(
        "chapters", "one clip enrolled", chapters._replace(clips=1), Part("chapters/test")
    )
    yield Condition("crowd", "two clips enrolled", crowd._replace(clips=2), Part("crowd/test"))
    yield Condition("crowd", "short", crowd._replace(clips=2), Part("crowd/test", 3, "one_second"))
    yield Condition(
        "crowd",
        "all short",
        Part("crowd/enroll", 5, "one_second"),
        Part("crowd/test", 3, "one_second"),
    )
    yield Condition("words", "40 enrolled", words, Part("words/test", 28))
    yield Condition("words", "40 enrolled, long", words, Part("words/test", 28), 7)
    for corpus, enrol, clips in ("chapters", chapters, 8), ("crowd", crowd, 2), ("words", five, 12):
        room, phone = (Part(f"{corpus}/test", clips, channel) for channel in ("room", "telephone"))
        yield Condition(corpus, "room", enrol, room)
        yield Condition(corpus, "telephone", enrol, phone)
        shared = Part(enrol.folder, 8 if corpus == "words" else 2, "one_room")
        yield Condition(corpus, "all in one room", shared, room._replace(channel="one_room"))
        calls = Part(enrol.folder, 8 if corpus == "words" else 3, "telephone")
        yield Condition(corpus, "all telephone", calls, phone)


# Channels


def as_it_is(samples, rng):
    return samples


def one_second(samples, rng):
    return samples[int(np.convolve(samples[::8] ** 2, np.ones(RATE // 8), "valid").argmax()) * 8 :][
        :RATE
    ]


def coloured(count, slope, rng):
    spectrum = np.fft.rfft(rng.normal(size=count + 1))
    noise = np.fft.irfft(spectrum / np.arange(len(spectrum)).clip(20) ** (slope / 2), count)
    return noise / noise.std()


def room(samples, rng, place=None):
    place = place or rng
    length = int(place.uniform(0.25, 0.9) * RATE)
    response = coloured(length, place.uniform(0, 1), place) * np.geomspace(1, 1e-3, length)
    response *= 10 ** (place.uniform(-6, 6) / 20) / np.linalg.norm(response)
    response[:40] = np.eye(1, 40)
    heard = fftconvolve(samples, response)[: len(samples)]
    noise = coloured(len(heard), place.uniform(0, 2), rng) * 10 ** (-place.uniform(10, 25) / 20)
    return (heard / heard.std() + noise) * samples.std()


def one_room(samples, rng):
    return room(samples, rng, np.random.default_rng(1))


def telephone(samples, rng):
    narrow = soxr.resample(samples, RATE, 8000)
    if rng.random() < 0.5:
        narrow = sosfilt(butter(6, [300, 3400], "band", fs=8000, output="sos"), narrow)
    return soxr.resample(narrow * (1 + 0.012 * rng.normal(size=len(narrow))), 8000, RATE)


# Evidence


def kept(name, make):
    if not (file := CACHE / name.replace("/", "-")).exists():
        file.write_bytes(pickle.dumps(make()))
    return pickle.loads(file.read_bytes())


@cache
def heard(part, name):
    """For each speaker, clips as their pieces' features and the sum of their embeddings."""

    def make():
        recipe, rng, by_speaker = recipe_named(name), np.random.default_rng(0), defaultdict(list)
        for utterance in read_source(CORPORA / part.folder):
            by_speaker[utterance.speaker].append(utterance)
        chosen = [u for own in by_speaker.values() for u in spread(own, part.clips)]
        found = defaultdict(list)
        for piece in stream(chosen, recipe.rate):
            samples = globals()[part.channel](piece.samples, rng).astype(np.float32)
            if features := recipe.analyse(samples):
                windows = [embeddings.windows_of(samples, features)] if name == "default" else []
                embedding = [own.sum(axis=0) for own in embeddings.embed(NETWORK, windows)]
                found[chosen[piece.index].speaker].append((features, embedding))
        return dict(found)

    return kept(f"{name} {part}", make)


def spread(items, count):
    return items[:: max(len(items) // count, 1)][:count]


def data_of(clips):
    shapes = {i: [(features.frames, features.band)] for i, (features, _) in enumerate(clips)}
    vectors = {i: vector for i, (_, own) in enumerate(clips) for vector in own}
    return EnrolmentData(lambda i: [clips[i][0]], shapes, vectors)


def evidence_in(condition, name):
    """Each test clip's speaker, and the table of all their evidence."""
    recipe, enrol = recipe_named(name), condition.enrol
    is_part = enrol.channel == "as_it_is" and enrol.folder in ("chapters/enroll", "crowd/enroll")
    pool = heard(Part(enrol.folder) if is_part else enrol, name)  # those are heard in full anyway
    voices = {s: train(recipe, data_of(spread(clips, enrol.clips))) for s, clips in pool.items()}
    voices = {speaker: voice for speaker, voice in voices.items() if voice}
    scorer = Scorer.of(recipe, NETWORK if name == "default" else None, list(voices.values()))
    own, tables, rng, n = [], [], np.random.default_rng(0), condition.joined
    for place, speaker in enumerate(voices):
        clips = heard(condition.test, name).get(speaker, [])
        probes = [probe_of(recipe, set(scorer.bands.tolist()), features) for features, _ in clips]
        pairs = zip(scorer.mixtures.tallies(probes), clips, strict=True)
        tallies = [replace(tally, embedding=sum(vectors)) for tally, (_, vectors) in pairs]
        for group in rng.permutation(len(clips))[: len(clips) // n * n].reshape(-1, n):
            own.append(place)
            tables.append(scorer.evidence(reduce(add, (tallies[i] for i in group))).table)
    return np.array(own), np.stack(tables, axis=1).astype(np.float32)


class Case:
    """One condition at one size: random libraries with the clip's speaker first, and without."""

    def __init__(self, condition, own, table, size, rng):
        self.condition, self.size = condition, size
        clips = rng.integers(len(own), size=TRIALS)
        keys = rng.random((TRIALS, table.shape[2]))
        keys[np.arange(TRIALS), own[clips]] = -1
        members = keys.argsort(axis=1)
        self.known, self.unknown = (
            terms(Evidence(*table[:, clips[:, None], members[:, first : first + size]]))
            for first in (0, 1)
        )


# The fit


def fit(cases, columns):
    """The weights. Each size has an offset of its own, which the limits then take over."""
    sizes = sorted({case.size for case in cases})
    places = [sizes.index(case.size) for case in cases]
    scales = np.concatenate([case.known[:, 0] for case in cases]).std(axis=0)[columns] + 1e-6
    known, unknown = (
        [getattr(case, side)[..., columns] / scales for case in cases]
        for side in ("known", "unknown")
    )

    def loss(values, strictness, strangers):
        weights, offsets = np.split(values.astype(np.float32), [len(columns)])
        value, slope = 0, np.zeros(len(values))
        for case, at, own, best in zip(cases, places, known, strangers, strict=True):
            worth = 0.3 if case.condition.variant else 1
            named, admitted = (expit(2 * (x @ weights + offsets[at])) for x in (own[:, 0], best))
            excess = max(admitted.mean() - 0.05 * aim(case, columns), 0)
            value += worth * (1 - named.mean()) + strictness * excess**2
            for x, p, gain in (own[:, 0], named, -worth), (best, admitted, 2 * strictness * excess):
                pulls = 2 * gain * p * (1 - p) / TRIALS
                slope[: len(columns)] += pulls @ x
                slope[len(columns) + at] += pulls.sum()
        slope[: len(columns)] += 4e-4 * len(cases) * weights
        return value / len(cases) + 2e-4 * weights @ weights, slope / len(cases)

    weights = np.array([3.0 * (c == columns[0]) - 0.5 * (c == columns[1]) for c in columns])
    offsets = [
        -np.quantile((unknown[places.index(i)] @ weights).max(axis=1), 0.99)
        for i in range(len(sizes))
    ]
    values = np.r_[weights, offsets]
    for strictness in 30, 300, 3000:
        strangers = [
            x[np.arange(TRIALS), (x @ values[: len(columns)]).argmax(axis=1)] for x in unknown
        ]
        values = minimize(
            loss,
            values,
            (strictness, strangers),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": 100},
        ).x
    weights = np.zeros(cases[0].known.shape[-1])
    weights[columns] = values[: len(columns)] / scales
    return weights


def calibrated(cases, columns):
    weights = fit(cases, columns)
    found = defaultdict(list)
    for case in cases:
        matches, shares = (
            case.unknown @ weights,
            1 - SHARES * np.where(SHARES < 0.5, aim(case, columns), 1),
        )
        found[case.size].append(
            [np.quantile(m, shares) for m in (matches.max(axis=1), claimed(matches))]
        )
    tables = [np.max(found[size], axis=0) for size in SIZES if size in found]
    if len(tables) < len(SIZES):  # without crowd, nothing is so large
        tables.append(tables[-1] + 1.3 * np.maximum(tables[-1] - tables[-2], 0).mean())
    return Calibration(weights, *np.swapaxes(tables, 0, 1))


def report(system, cases, shipped, without):
    print(f"\n{system}: speakers missed (strangers named), fitted without the corpus / with it")
    print(" " * 30, *(f"{size:<21}" for size in SIZES))
    rows = defaultdict(list)
    for case in cases:
        cell = []
        for rule in without[case.condition.corpus], shipped:
            known, unknown = case.known @ rule.weights, case.unknown @ rule.weights
            right = (rule.scores(known[:, 0], case.size) >= 0.95) & (known.argmax(axis=1) == 0)
            named = rule.scores(unknown.max(axis=1), case.size) >= 0.95
            cell.append(f"{100 - 100 * right.mean():2.0f} ({100 * named.mean():.1f})")
        rows[case.condition].append(f"{' / '.join(cell):21}")
    for condition, cells in rows.items():
        print(f"{condition.corpus:9}{condition.variant:21}", *cells)


def fit_encoder():
    """The leading factors of the background's speakers, and what tells this encoder from others."""
    parts = Part("background/readers"), Part("background/callers")
    voices = [
        sum(own[0] for _, own in clips) for p in parts for clips in heard(p, "default").values()
    ]
    voices = embeddings.unit(np.array(voices))
    powers, directions = np.linalg.eigh(voices.T @ voices * voices.shape[1] / len(voices))
    loadings = (directions * np.sqrt(FACTOR_SHARE * powers.clip(0)))[:, -FACTORS:].astype(
        np.float32
    )
    file = Path(embeddings.__file__).with_name("campplus.npz")
    np.savez(file, loadings=loadings, fingerprint=embeddings.fingerprint(NETWORK))


def main(systems):
    fit_encoder()
    file = Path(calibration.__file__).with_suffix(".json")
    rules = json.loads(file.read_bytes())
    for system in systems:
        name, rng, cases = "paper" if system == "paper" else "default", np.random.default_rng(0), []
        for condition in conditions(name):
            own, table = kept(
                f"evidence {name} {condition[:2]}", partial(evidence_in, condition, name)
            )
            cases += [Case(condition, own, table, n, rng) for n in SIZES if n < table.shape[2]]
        usable = [case for case in cases if case.condition.variant != "distant"]
        shipped = calibrated(usable, SYSTEMS[system])
        without = {
            corpus: calibrated([c for c in usable if c.condition.corpus != corpus], SYSTEMS[system])
            for corpus in ("chapters", "crowd", "words")
        }
        report(system, [c for c in cases if c.condition.corpus in without], shipped, without)
        rules[system] = {key: value.round(3).tolist() for key, value in asdict(shipped).items()}
    lines = ",\n".join(f' "{name}": {json.dumps(rule)}' for name, rule in rules.items())
    file.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    CORPORA, NETWORK = Path(sys.argv[1]), Encoder.open(sys.argv[2])
    CACHE = Path(sys.argv[3] if sys.argv[3:] else mkdtemp())
    main(sys.argv[4:] or SYSTEMS)
