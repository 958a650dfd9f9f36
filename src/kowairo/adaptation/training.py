"""From transcribed speech to an adapted model: align, choose, and align again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from kowairo.adaptation.alignment import Accumulator, ForcedAligner
from kowairo.adaptation.choice import CRITERIA, STAGES, Estimator, Method, Settings
from kowairo.adaptation.mllr import Regression
from kowairo.adaptation.model import AcousticModel
from kowairo.adaptation.speech import BATCH_FRAMES, Sample, Speech
from kowairo.runtime.progress import Progress, silent
from kowairo.runtime.threads import serial_blas
from kowairo.runtime.workers import alongside

FOLDS = 5
PASSES = 3
_AMPLE_FRAMES = 12_000


@dataclass(frozen=True)
class Training:
    estimator: Estimator  # of the last pass
    settings: Settings
    gain: float | None  # log-likelihood a held-out frame; None where nothing could be held out

    @property
    def model(self) -> AcousticModel:
        return self.estimator.adapted(self.settings)


def train(
    speech: Speech, method: Method, progress: Progress = silent, count: int | None = None
) -> Training:
    """Adapt on the first `count` utterances, or on all.

    After the first pass, each fold is aligned by a model adapted on the others. So the gain is
    measured on speech that the model has not heard, and no pass leans on its own mistakes.
    With nothing to hold out, the default method changes nothing.
    """
    model, lengths = speech.model, [part.length for part in speech.parts[:count]]
    cautious = method.stages is None and method.classes in CRITERIA
    small = speech.has_small_vocabulary(count)
    # Word error is lowest with lighter priors than likelihood chooses, but for a little free text.
    boldness = 4 if small else 2 if sum(lengths) > _AMPLE_FRAMES else 1
    if method.stages is None and not small:
        # New weights favour the words that were heard. Likelihood cannot see the cost to others.
        method = replace(method, stages=[stage for stage in STAGES if stage != "weights"])
    folds = [range(f, len(lengths), FOLDS) for f in range(min(FOLDS, len(lengths)))]
    models, likelihoods, regression = [model] * len(folds), [], Regression(model, method.transform)
    with serial_blas():
        for done in range(PASSES):
            statistics, total = [], 0.0
            for own, likelihood in _pass(speech, models, folds):
                statistics.append(own)
                total += likelihood
                progress("Adapting", done + len(statistics) / len(folds), PASSES)
            likelihoods.append(total)
            estimator = Estimator(regression, statistics)
            if len(folds) == 1:
                return Training(
                    estimator, Settings(0, {}) if cautious else estimator.choose(method), None
                )
            if done + 1 < PASSES:
                settings = (
                    estimator.bolder(estimator.choose(method), boldness)
                    if done
                    else estimator.guess(method)
                )
                models = [estimator.adapted(settings, without=f) for f in range(len(folds))]
    gain = (likelihoods[-1] - likelihoods[0]) / sum(lengths)
    return (
        Training(estimator, settings, gain)
        if gain > 0
        else Training(estimator, Settings(0, {}), 0.0)
    )


def _pass(
    speech: Speech, models: Sequence[AcousticModel], folds: Sequence[range]
) -> Iterator[tuple[Accumulator, float]]:
    """Each fold's statistics and log-likelihood."""
    count = -(-sum(speech.parts[i].length for i in folds[0]) // BATCH_FRAMES)
    jobs = (
        (model, [speech[index] for index in fold[first::count]])
        for model, fold in zip(models, folds, strict=True)
        for first in range(count)
    )
    results = alongside(_aligned, jobs)
    for _ in folds:
        statistics, total = next(results)
        for more, likelihood in islice(results, count - 1):
            statistics, total = statistics + more, total + likelihood
        yield statistics, total
    next(results, None)


def _aligned(job: tuple[AcousticModel, list[Sample]]) -> tuple[Accumulator, float]:
    model, samples = job
    aligner, statistics, total = ForcedAligner(model), Accumulator.zeros(model), 0.0
    for frames, graph, trust in samples:
        if alignment := aligner.align(graph, frames):
            aligner.accumulate(frames, alignment, statistics, trust)
            total += alignment.log_likelihood
    return statistics, total
