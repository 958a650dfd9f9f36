"""The experiments of Zhang and Furui, on any corpus: word error against the number of classes."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from kowairo.adaptation.choice import (
    CRITERIA,
    ESTIMATORS,
    FREE_TEXT,
    Method,
    Settings,
    description_lengths,
)
from kowairo.adaptation.model import AcousticModel
from kowairo.adaptation.speech import Speech
from kowairo.adaptation.sphinx import SphinxModel
from kowairo.adaptation.training import train
from kowairo.corpus import Source, Utterance, read_source
from kowairo.corpus.selection import of_speaker
from kowairo.errors import UsageError
from kowairo.evaluation.classes_report import best_count, sections
from kowairo.evaluation.study import Row, Study, StudyResult, select
from kowairo.evaluation.word_error import word_errors, words_of
from kowairo.recognisers.protocol import File
from kowairo.records.rates import Rate
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress, silent
from kowairo.transcription import Sphinx, adapting

COLUMNS = (
    *("utterances", "system", "classes", "errors", "words", "error", "low", "high", "alpha"),
    "estimator",
)
_AMOUNTS, _COUNTS = (1, 3, 10, 30, 100, 300), (1, 2, 4, 7, 12, 24)  # and all that there are
_QUICK_AMOUNTS, _QUICK_COUNTS = (10, 100), (1, 7)
_CALIBRATION_AMOUNT = 100  # α is fixed at the amount that is nearest to this
_ALPHAS = np.geomspace(0.1, 1e6, 71)
_DEPENDENT = {"map": 1.0, "weights": 1.0}  # priors so light that the speaker's data decides


class _System(NamedTuple):
    utterances: int
    name: str
    estimator: str = ""
    classes: int = 0  # where their number is fixed


class _Evidence(NamedTuple):
    """What the criteria choose from, for one speaker, amount and estimator."""

    counts: Array  # of classes, in the grid
    gains: Array  # for every count
    frames: float
    costs: dict[str, Array]  # of the criteria that have no α

    def choice(self, criterion: str, alpha: float) -> int:
        lengths = description_lengths(self.gains, self.frames, alpha)
        return int(self.counts[self.costs.get(criterion, lengths)[self.counts - 1].argmin()])


@dataclass(frozen=True)
class _Cell:
    """A speaker's test clips under one model. Systems that come to the same model share it."""

    digest: str
    file: Path = field(repr=False, compare=False)
    tests: Sequence[Utterance] = field(repr=False, compare=False)


def study_adaptation(
    adapt: Source,
    test: Source,
    report: str | PathLike[str],
    model: File = None,
    *,
    speaker: str | None = None,
    grammar: File = None,
    lm: File = None,
    dictionary: File = None,
    alpha: float | None = None,
    quick: bool = False,
    progress: Progress = silent,
) -> StudyResult:
    """Write the adaptation paper's figures 1 and 2 as a page, and their numbers as CSV beside it.

    With several speakers, each is adapted to alone, and their errors are summed. The whole grid
    is run with the paper's estimator and with ours. Without an `alpha`, each gets its own, by the
    paper's procedure: the one that does best at one amount of speech.
    """
    study, used = Study(Path(report), COLUMNS), adapting.Adaptation()
    recogniser = Sphinx.of(model, grammar, lm, dictionary)
    recogniser.load()
    stored = SphinxModel(recogniser.model)
    lexicon = stored.lexicon(recogniser.dictionary)
    training, testing = (_by_speaker(source, speaker) for source in (adapt, test))
    tests = {
        name: [replace(u.anchored(), text=text) for u in own if (text := words_of(u.text, lexicon))]
        for name, own in testing.items()
    }
    if not (speakers := [name for name in training if tests.get(name)]):
        raise UsageError("The study needs transcribed test clips of a speaker who is adapted to.")
    most = min(len(training[name]) for name in speakers)
    amounts = [*(n for n in (_QUICK_AMOUNTS if quick else _AMOUNTS) if 1.5 * n < most), most]
    counts = _QUICK_COUNTS if quick else _COUNTS

    plan, evidence = defaultdict(list), defaultdict[tuple[int, str], list[_Evidence]](list)
    # Beside the report, where a cluster's workers can see it
    with TemporaryDirectory(prefix=".kowairo-", dir=Path(report).absolute().parent) as folder:
        for done, name in enumerate(speakers):
            progress("Adapting", done, len(speakers))
            scripts = adapting.spelled(training[name], lexicon, used)
            with adapting.collected(stored, scripts, used, silent) as speech:
                if not speech.parts:
                    raise adapting.nothing_usable(used)
                for system, count, adapted in _systems(speech, amounts, counts, evidence):
                    plan[system].append((count, _saved(adapted, tests[name], Path(folder))))
        cells = list(dict.fromkeys(cell for own in plan.values() for _, cell in own))
        files = filter(None, (recogniser.grammar, recogniser.lm, recogniser.dictionary))
        found = study.run(
            partial(_decode, recogniser), cells, map(Path.read_bytes, files), progress
        )

    errors = {cell: row["errors"] for cell, row in zip(cells, found, strict=True)}
    rows = [_row(system, own, errors) for system, own in plan.items()]
    fixed_at = min(amounts, key=lambda amount: abs(np.log(amount / _CALIBRATION_AMOUNT)))
    alphas = {
        key: _calibrated(own, best_count(select(rows, utterances=key[0], estimator=key[1])))
        for key, own in evidence.items()
    }
    in_use = {name: alphas[fixed_at, name] if alpha is None else alpha for name in ESTIMATORS}
    for ((amount, name), own), criterion in product(evidence.items(), CRITERIA):
        chosen = [
            plan[_System(amount, "fixed", name, each.choice(criterion, in_use[name]))][n]
            for n, each in enumerate(own)
        ]
        rows.append(_row(_System(amount, criterion, name), chosen, errors))
        if criterion == "mdl":
            rows[-1]["alpha"] = alphas[amount, name]
    rows.sort(key=lambda row: (row["utterances"], not row["estimator"], row["estimator"]))
    page = sections(rows, len(speakers), in_use, None if alpha is not None else fixed_at)
    study.finish("The number of MLLR classes", page, rows)
    return StudyResult(rows, used.left_out)


def _by_speaker(source: Source, speaker: str | None) -> dict[str | None, list[Utterance]]:
    utterances, groups = read_source(source), defaultdict(list)
    for utterance in adapting.transcribed(
        of_speaker(utterances, speaker) if speaker else utterances, None
    ):
        groups[speaker or utterance.speaker].append(utterance)
    return groups


def _systems(
    speech: Speech,
    amounts: Sequence[int],
    counts: Sequence[int],
    evidence: dict[tuple[int, str], list[_Evidence]],
) -> Iterator[tuple[_System, int, AcousticModel]]:
    """Each system with its class count and model. Those of one amount share their statistics."""
    yield _System(0, "unadapted"), 0, speech.model
    for amount in amounts:
        parts = max(sum(part.utterance < amount for part in speech.parts), 1)
        whole = train(speech, Method(), count=parts)
        estimator = whole.estimator
        for name in ESTIMATORS:
            prior = Method(estimator=name).priors(FREE_TEXT.priors)["mllr"]
            gains = estimator.gains(prior)
            grid = [*(count for count in counts if count < len(gains)), len(gains)]
            costs = {c: estimator.costs(c, prior, 0) for c in CRITERIA if c != "mdl"}
            own = _Evidence(np.array(grid), gains, estimator.total.frames, costs)
            evidence[amount, name].append(own)
            for count in grid:
                model = estimator.adapted(Settings(count, {"mllr": prior}))
                yield _System(amount, "fixed", name, count), count, model
        yield _System(amount, "default"), whole.settings.classes, whole.model
    dependent = replace(whole.settings, priors=whole.settings.priors | _DEPENDENT)
    yield _System(amounts[-1], "dependent"), dependent.classes, whole.estimator.adapted(dependent)


def _saved(model: AcousticModel, tests: Sequence[Utterance], folder: Path) -> _Cell:
    means, weights = model.means.astype(np.float32), np.log(model.weights).astype(np.float16)
    digest = hashlib.sha256(means.tobytes() + weights.tobytes() + repr(tests).encode()).hexdigest()
    np.savez(folder / digest, means=means, weights=weights)
    return _Cell(digest, folder / f"{digest}.npz", tests)


def _decode(recogniser: Sphinx, cell: _Cell) -> list[Row]:
    stored = SphinxModel(recogniser.model)
    with np.load(cell.file) as saved, TemporaryDirectory(dir=cell.file.parent) as folder:
        weights = np.exp(saved["weights"], dtype=np.float32)
        stored.write(
            replace(stored.model, means=saved["means"], weights=weights), Path(folder, "model")
        )
        return [
            {"errors": word_errors(replace(recogniser, model=Path(folder, "model")), cell.tests)}
        ]


def _row(system: _System, own: Sequence[tuple[int, _Cell]], errors: dict[_Cell, list[int]]) -> Row:
    wrong = np.concatenate([errors[cell] for _, cell in own])
    words = np.array([len(str(u.text).split()) for _, cell in own for u in cell.tests])
    return {
        "utterances": system.utterances,
        "system": system.name,
        "estimator": system.estimator,
        "classes": round(float(np.mean([count for count, _ in own])), 1),
        **Rate.of(wrong, np.arange(len(wrong)), words).record("words"),
    }


def _calibrated(evidence: Sequence[_Evidence], best: float) -> float:
    """The middle of the values of α with which MDL comes nearest to the best count.

    For one class, or for all of them, those values have only one end, which is then taken.
    """
    chosen = [[each.choice("mdl", alpha) for each in evidence] for alpha in _ALPHAS]
    gaps = np.abs(np.log(chosen).mean(axis=1) - np.log(best))
    nearest = _ALPHAS[gaps == gaps.min()]
    ends = [end for end in nearest[[0, -1]] if _ALPHAS[0] < end < _ALPHAS[-1]] or nearest
    return float(f"{np.exp(np.log(ends).mean()):.2g}")
