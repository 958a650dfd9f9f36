"""Whether adapting helped: word error before and after, on speech that was held out."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rapidfuzz.distance import Levenshtein

from kowairo.adaptation.lexicon import readings
from kowairo.adaptation.speech import Part
from kowairo.adaptation.sphinx import SphinxModel
from kowairo.adaptation.training import Training
from kowairo.corpus import Utterance
from kowairo.recognisers.sphinx import Sphinx
from kowairo.records.rates import Rate
from kowairo.runtime.progress import Progress
from kowairo.runtime.threads import serial_blas
from kowairo.runtime.workers import cluster
from kowairo.transcription.recognition import segments

_MOST_FRAMES = 9000  # that are decoded with each model, which bounds the time


@dataclass(frozen=True)
class Comparison:
    """Two recognisers' word error on the same utterances. `change` is `after` less `before`."""

    before: Rate
    after: Rate
    low: float  # of a 95% interval for the change
    high: float

    @classmethod
    def of(cls, before: Sequence[int], after: Sequence[int], words: Sequence[int]) -> Comparison:
        """Student's interval, of the differences paired by utterance. It takes two or more."""
        from scipy.special import stdtrit

        n, sizes, changes = len(words), np.array(words), np.subtract(after, before)
        change = changes.sum() / sizes.sum()
        # No change in a few utterances is no proof of none, so one error's worth is the least.
        spread = max(((changes - change * sizes) ** 2).sum(), 1) * n / (n - 1)
        reach = stdtrit(n - 1, 0.975) * math.sqrt(spread) / sizes.sum()
        old, new = (Rate.of(errors, np.arange(n), sizes) for errors in (before, after))
        return cls(old, new, float(change - reach), float(change + reach))

    @property
    def change(self) -> float:
        return self.after.value - self.before.value


def checked(
    training: Training,
    parts: Sequence[Part],
    utterances: Sequence[Utterance],
    recogniser: Sphinx,
    progress: Progress,
) -> Comparison:
    """Parts are decoded by the `recogniser`, and by models adapted without their folds."""
    estimator, stored = training.estimator, SphinxModel(recogniser.model)
    held = _held_out(parts, training.folds)
    excerpts = [_excerpt(utterances[p.utterance], p, stored.front_end.frame_rate) for _, p in held]
    with ExitStack() as stack:
        folder, adapted = stack.enter_context(TemporaryDirectory(prefix="kowairo-")), {}
        stack.callback(cluster.reset, cluster.set(None))  # whose workers would not see the folder
        for fold in dict.fromkeys(fold for fold, _ in held):
            adapted[fold] = replace(recogniser, model=Path(folder, str(fold)))
            stack.callback(adapted[fold].unload)
            with serial_blas():
                model = estimator.adapted(training.settings, without=fold)
            stored.write(model, adapted[fold].model)
        models = [recogniser] * len(held) + [adapted[fold] for fold, _ in held]
        heard = defaultdict[int, list[str]](list)
        for n, segment in segments(
            2 * excerpts,
            recogniser,
            lambda _, done, total: progress("Checking", done, total),
            models.__getitem__,
        ):
            heard[n].append(segment.text)
    texts = [_words(part.words) for _, part in held]
    errors = [Levenshtein.distance(text, _words(heard[n])) for n, text in enumerate(2 * texts)]
    return Comparison.of(errors[: len(held)], errors[len(held) :], [*map(len, texts)])


def _held_out(parts: Sequence[Part], folds: Sequence[list[int]]) -> list[tuple[int, Part]]:
    """Fold by fold, so that few models are needed, for as long as there is room."""
    parts_by_fold = [(fold, parts[index]) for fold, own in enumerate(folds) for index in own]
    frames = np.cumsum([part.length for _, part in parts_by_fold])
    return parts_by_fold[: max(int(frames.searchsorted(_MOST_FRAMES, "right")), 2)]


def _excerpt(utterance: Utterance, part: Part, frame_rate: int) -> Utterance:
    start = utterance.start + part.start / frame_rate
    end = utterance.end if part.is_last else start + part.length / frame_rate
    return replace(utterance, start=start, end=end)


def _words(texts: Sequence[str]) -> list[str]:
    """A numeral is spelled, since the decoder spells it."""
    words = " ".join(texts).casefold().replace("-", " ").split()
    return [each for word in words for each in next(iter(readings(word)), [word])]
