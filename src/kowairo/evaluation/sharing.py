"""The experiments of Yamamoto and others, on any corpus."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kowairo.corpus import Source, map_audio, read_source
from kowairo.errors import UsageError
from kowairo.evaluation.metrics import sign_test
from kowairo.evaluation.sharing_report import sections
from kowairo.evaluation.study import Row, Study, StudyResult
from kowairo.library.names import labelled
from kowairo.mixture.mce import MCE
from kowairo.mixture.sequences import Sequences
from kowairo.records.rates import Rate
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress, silent
from kowairo.voices.gmm.paper_recipe import ORDER, PaperRecipe
from kowairo.voices.speech import NO_SPEECH

COLUMNS = (
    *("structure", "components", "factors", "share", "seconds", "training", "parameters"),
    *("errors", "clips", "error", "low", "high", "p_value"),
)
_TIES = ("none", "noise", "loadings")


class Cell(NamedTuple):
    structure: str
    components: int
    factors: int | None = None
    share: float = 1.0  # of each speaker's training speech
    mce: bool = False


def grid(quick: bool) -> list[Cell]:
    """Figures 3 to 5 and 7 to 9, and then figure 6."""
    sizes, ranks = ((4, 16), (2, 6)) if quick else ((4, 8, 16, 32, 64), (2, 4, 6, 8, 10))
    cells = [Cell(kind, m) for kind, m in product(("diag", "full"), sizes)]
    cells += [Cell(tie, m, q, mce=q == 6) for tie, m, q in product(_TIES, sizes, ranks)]
    for share, m in product((0.125, 0.25), sizes):
        cells += [Cell("diag", m, None, share), *(Cell(tie, m, 2, share) for tie in _TIES)]
    return cells


@dataclass(frozen=True)
class _Clips:
    frames: Sequences
    labels: Array


def study_sharing(
    enroll: Source,
    test: Source,
    report: str | PathLike[str],
    *,
    quick: bool = False,
    progress: Progress = silent,
) -> StudyResult:
    """Write the speaker paper's figures 3 to 9 as a page, and their numbers as CSV beside it."""
    study, failures = Study(Path(report), COLUMNS), list[tuple[str, str]]()
    heard = [_hear(source, failures, progress) for source in (enroll, test)]
    names = sorted({speaker for speaker, _ in heard[0]})
    absent = sorted({speaker for speaker, _ in heard[1]}.difference(names))
    failures += [(name, "has no speech to train on, so is not tested") for name in absent]
    if len(names) < 2 or all(speaker in absent for speaker, _ in heard[1]):
        raise UsageError("The study needs two or more speakers to train, and test clips of theirs.")
    training, testing = (_labelled(clips, names) for clips in heard)
    data = (
        a.data for c in (training, testing) for a in (c.frames.values, c.frames.lengths, c.labels)
    )
    rows = study.run(partial(_measure, training, testing), grid(quick), data, progress)
    study.finish(
        "Parameter sharing in mixtures of factor analyzers", sections(rows, len(names)), rows
    )
    return StudyResult(rows, failures)


def _hear(
    source: Source, failures: list[tuple[str, str]], progress: Progress
) -> list[tuple[str, Array]]:
    utterances, recipe = labelled(read_source(source)), PaperRecipe()
    pieces: list[list[Array]] = [[] for _ in utterances]
    for piece, features in map_audio(utterances, recipe.rate, recipe.analyse, progress):
        pieces[piece.index] += [features.values] if features else []
        if piece.error or (piece.last and not pieces[piece.index]):
            failures.append((utterances[piece.index].label, piece.error or NO_SPEECH))
            pieces[piece.index] = []
    return [
        (str(u.speaker), np.concatenate(own))
        for u, own in zip(utterances, pieces, strict=True)
        if own
    ]


def _labelled(clips: list[tuple[str, Array]], names: list[str]) -> _Clips:
    places = {name: i for i, name in enumerate(names)}
    known = [(places[speaker], frames) for speaker, frames in clips if speaker in places]
    return _Clips(Sequences.of([frames for _, frames in known]), np.array([s for s, _ in known]))


def _measure(training: _Clips, testing: _Clips, cell: Cell) -> list[Row]:
    recipe = PaperRecipe(cell.structure, cell.components, cell.factors or 1)
    mixtures, frames = [], []
    for speaker in np.unique(training.labels):
        own = training.frames[training.labels == speaker].values
        frames.append(int(np.ceil(cell.share * len(own))))
        mixtures.append(recipe.fit(own[: frames[-1]]))

    def row(method: str, wrong: Array) -> Row:
        return {
            **cell._asdict(),
            "seconds": float(np.mean(frames)) / 100,
            "training": method,
            "parameters": recipe.family(0.0).n_parameters(cell.components, ORDER),
            **Rate.of(wrong, testing.labels).record(),
        }

    before = testing.frames.scores(mixtures).argmax(axis=1) != testing.labels
    if not cell.mce:
        return [row("ML", before)]
    trained, _ = recipe.refined(mixtures, training.frames, training.labels, MCE())
    after = testing.frames.scores(trained).argmax(axis=1) != testing.labels
    return [row("ML", before), row("MCE", after) | {"p_value": sign_test(before, after)}]
