"""Training the default recipe's background mixtures on any audio."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kowairo.corpus import Source, Utterance, map_audio, read_source
from kowairo.errors import SourceError, UsageError
from kowairo.features.vad import FRAME_RATE, RATE
from kowairo.mixture import em, starts
from kowairo.mixture.aligned import UBM
from kowairo.mixture.covariance import Factored
from kowairo.mixture.families import FactorFamily
from kowairo.mixture.rows import Rows
from kowairo.runtime.arrays import Array
from kowairo.runtime.outputs import check_output, holds_data
from kowairo.runtime.progress import Progress, silent
from kowairo.runtime.threads import serial_blas
from kowairo.runtime.workers import alongside
from kowairo.voices.gmm import front_end, ubm_files
from kowairo.voices.gmm.front_end import FeatureStream, rows_of
from kowairo.voices.gmm.map_recipe import PARAMETERS
from kowairo.voices.speech import NO_SPEECH, Features

LEAST_MINUTES, LEAST_SPEAKERS = 5, 10  # of speech in a band
MOST_HOURS = 3  # of audio, which is ample for 32 components
_SPEAKERS_FOR_OFFSETS = 100
_N_FACTORS = 24


class Plan(NamedTuple):
    """How to train the background of one stream."""

    stream: FeatureStream
    n_components: int
    offset_share: float  # of the spread of speakers' offsets, which is put down to their channels


BANDS = {
    "wide": [
        Plan(FeatureStream(0, 8000, 0.12, 41, 23), 32, 0.3),
        Plan(FeatureStream(0, 8000, 0, 37, 20), 16, 0.6),
    ],
    "narrow": [
        Plan(FeatureStream(0, 3700, 0.08, 31, 20), 16, 0.6),
        Plan(FeatureStream(0, 3700, 0, 29, 16), 16, 0.6),
    ],
    "telephone": [Plan(FeatureStream(300, 3600, 0.08, 31, 20), 16, 0.6)],
}


@dataclass(frozen=True)
class Background:
    """What `train_background` used."""

    speakers: int
    seconds: float  # of speech
    bands: list[str]  # those that had enough of it. The others are the built-in model's.
    failures: list[tuple[str, str]]


def train_background(
    source: Source,
    out: str | PathLike[str],
    *,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Background:
    """Train a model of anybody, for `SpeakerLibrary(background=out)`, on audio of many people.

    Where the source names no speakers, each recording counts as one. Of more than three hours, a
    random three are kept, as evenly over the speakers as may be.
    """
    check_output(out := Path(out), ubm_files.KIND)
    if holds_data(out) and not overwrite:
        raise UsageError(f"{out}: this exists already. Replace it with --force.")
    failures: list[tuple[str, str]] = []
    speakers = _sample(read_source(source), failures, progress)
    jobs: dict[str, tuple[Plan, list[list[Features]]]] = {}
    arrays = dict(ubm_files.built_in("default")[1])
    for index, (name, plans) in enumerate(BANDS.items()):
        filling = [own for pieces in speakers if (own := [p for p in pieces if p.band <= index])]
        if len(filling) >= LEAST_SPEAKERS and _seconds(filling) >= 60 * LEAST_MINUTES:
            jobs |= {f"{name}/{i}": (plan, filling) for i, plan in enumerate(plans)}
    if not jobs:
        raise SourceError(
            f"A background needs {LEAST_MINUTES} minutes of speech by {LEAST_SPEAKERS} people, and "
            f"the source has {_seconds(speakers) / 60:.1f} by {len(speakers)}."
        )
    progress("Training", 0, len(jobs))
    with serial_blas():
        for done, (key, found) in enumerate(zip(jobs, alongside(_fit, jobs.values()), strict=True)):
            arrays |= {f"{key}/{name}": value.astype(np.float32) for name, value in found}
            progress("Training", done + 1, len(jobs))
    settings = {
        "name": "default",
        "bands": {name: [asdict(plan.stream) for plan in band] for name, band in BANDS.items()},
        "mean_relevance": 16,
        "covariance_relevance": 200,
    }
    ubm_files.save(out, settings, arrays)
    trained = [name for name in BANDS if f"{name}/0" in jobs]
    return Background(len(speakers), _seconds(speakers), trained, failures)


def _seconds(speakers: Sequence[Sequence[Features]]) -> float:
    return sum(piece.seconds for pieces in speakers for piece in pieces)


def _sample(
    utterances: Sequence[Utterance], failures: list[tuple[str, str]], progress: Progress
) -> list[list[Features]]:
    """Each speaker's pieces. Past the limit, those go first that came after most of their own."""
    rng, heard, spoken = np.random.default_rng(0), Counter[Hashable](), set[int]()
    kept, frames = list[tuple[float, int, Hashable, Features]](), 0
    for n, (piece, features) in enumerate(map_audio(utterances, RATE, front_end.analyse, progress)):
        utterance = utterances[piece.index]
        if features:
            spoken.add(piece.index)
            speaker: Hashable = utterance.speaker or utterance.recording
            heapq.heappush(kept, (-heard[speaker] - rng.random(), n, speaker, features))
            heard[speaker] += len(features.values)
            frames += len(features.values)
        while frames > MOST_HOURS * 3600 * FRAME_RATE:
            frames -= len(heapq.heappop(kept)[3].values)
        if piece.error or (piece.last and piece.index not in spoken):
            failures.append((utterance.label, piece.error or NO_SPEECH))
    speakers = defaultdict(list)
    for _, _, speaker, features in sorted(kept, key=lambda entry: entry[1]):
        speakers[speaker].append(features)
    return list(speakers.values())


def _fit(job: tuple[Plan, list[list[Features]]]) -> list[tuple[str, Array]]:
    """A Ψ-shared mixture of all the speakers' rows, and the spread of their offsets from it."""
    plan, speakers = job
    tables = [np.vstack([rows_of([plan.stream], p)[0] for p in own]) for own in speakers]
    rows = Rows(np.concatenate(tables))
    family = FactorFamily("UCU", _N_FACTORS, 1e-3 * rows.values.var(axis=0, dtype=np.float64))
    first = starts.by_method(family, rows, plan.n_components, "kmeans", np.random.default_rng(0))
    mixture = em.fit(family, first, rows, max_iter=40, tol=1e-3).mixture
    covariance = mixture.covariance
    assert isinstance(covariance, Factored)
    found = [mixture.weights, mixture.means, covariance.loadings, covariance.noise]
    if len(tables) >= _SPEAKERS_FOR_OFFSETS:
        identity = np.eye(plan.stream.n_cepstra)
        unbound = UBM(mixture, 1e6 * identity)
        offsets = np.concatenate([unbound.expand([unbound.moments(t)]).offsets for t in tables])
        found.append(plan.offset_share * offsets.T @ offsets / len(offsets) + 1e-6 * identity)
    return list(zip(PARAMETERS, found, strict=False))
