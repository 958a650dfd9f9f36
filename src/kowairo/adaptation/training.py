"""From transcribed speech to an adapted model: a first transform, a new alignment, the rest."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

from kowairo.adaptation.alignment import Accumulator, ForcedAligner
from kowairo.adaptation.choice import COMMANDS, CRITERIA, FREE_TEXT, Estimator, Method, Settings
from kowairo.adaptation.mllr import Regression
from kowairo.adaptation.model import AcousticModel
from kowairo.adaptation.speech import BATCH_FRAMES, Part, Sample, Speech
from kowairo.runtime.progress import Progress, silent
from kowairo.runtime.threads import serial_blas
from kowairo.runtime.workers import alongside

FOLDS = 5
_FIRST_PRIORS = (300.0, 3000.0)  # of the transforms to align by; the second is for little speech


@dataclass(frozen=True)
class Training:
    estimator: Estimator  # of the last pass
    folds: list[list[int]]  # the parts in each of its folds
    settings: Settings
    gain: float | None  # log-likelihood a held-out frame; None where nothing could be held out

    @property
    def model(self) -> AcousticModel:
        return self.estimator.adapted(self.settings)


def train(
    speech: Speech, method: Method, progress: Progress = silent, count: int | None = None
) -> Training:
    """Adapt on the first `count` parts, or on all.

    The first pass takes the alignments that checked the transcripts. Its gain is that of MLLR on
    each fold when fitted to the others. With no such gain nothing changes, unless there is
    nothing to hold out and the method names its stages or its class count.
    """
    folds = dealt(speech.parts[:count])
    defaults = COMMANDS if speech.has_small_vocabulary(count) else FREE_TEXT
    with serial_blas():
        regression = Regression(speech.model, method.transform)
        told = partial(progress, "Adapting")
        estimator = Estimator(regression, _pass(speech, None, folds, lambda x: told(x / 3, 1)))
        for prior in _FIRST_PRIORS:
            if (gains := estimator.held_out_gains(prior)).max() > 0:
                break
        gain = float(max(gains.max(), 0) / max(estimator.total.frames, 1))
        if gain:
            better = estimator.adapted(Settings(int(gains.argmax()) + 1, {"mllr": prior}))
            statistics = _pass(speech, better, folds, lambda x: told((1 + 2 * x) / 3, 1))
            estimator = Estimator(regression, statistics)
        is_forced = len(folds) == 1 and (method.stages or method.classes not in CRITERIA)
        settings = estimator.choose(method, defaults) if gain or is_forced else Settings(0, {})
    return Training(estimator, folds, settings, gain if len(folds) > 1 else None)


def dealt(parts: Sequence[Part]) -> list[list[int]]:
    """The parts of each fold. Those with the same words are spread over the folds.

    Dealt as they come, a list that is read again and again could have a word in one fold alone.
    """
    alike = defaultdict(list)
    for index, part in enumerate(parts):
        alike[tuple(part.words)].append(index)
    order = list(chain.from_iterable(alike.values()))
    return [sorted(order[fold::FOLDS]) for fold in range(min(FOLDS, len(order)))]


def _pass(
    speech: Speech,
    anew: AcousticModel | None,
    folds: Sequence[list[int]],
    told: Callable[[float], None],
) -> list[Accumulator]:
    """Each fold's statistics, from the alignments that it has, or aligned `anew` by a model."""
    count = -(-sum(speech.parts[i].length for i in folds[0]) // BATCH_FRAMES)
    jobs = ([speech[i] for i in fold[first::count]] for fold in folds for first in range(count))
    work = partial(_counted, ForcedAligner(anew or speech.model), anew is not None)
    statistics: list[Accumulator] = []
    for done, own in enumerate(alongside(work, jobs)):
        statistics.append(statistics.pop() + own if done % count else own)
        told((done + 1) / (count * len(folds)))
    return statistics


def _counted(aligner: ForcedAligner, anew: bool, samples: list[Sample]) -> Accumulator:
    statistics = Accumulator.zeros(aligner.model)
    for frames, graph, trust, old in samples:
        if alignment := aligner.align(graph, frames) if anew else old:
            aligner.accumulate(frames, alignment, statistics, trust)
    return statistics
