"""The speech to adapt on: utterances that fit their transcripts, in parts of a few seconds."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple, Self

import numpy as np

from kowairo.adaptation.alignment import Alignment, ForcedAligner
from kowairo.adaptation.graph import BETWEEN, Graph, Word, graph_of
from kowairo.adaptation.model import AcousticModel
from kowairo.runtime.arrays import Array
from kowairo.runtime.spool import Spool
from kowairo.runtime.workers import alongside

BATCH_FRAMES = 30_000
_LONGEST_FRAMES = 1200  # a longer utterance is cut between words, so that parts can be held out


@dataclass(frozen=True)
class Script:
    """What an utterance says."""

    label: str
    words: Sequence[tuple[str, Word]]  # as `Lexicon.spell` gives them
    trust: Array | None = None  # as `ForcedAligner.accumulate` takes it


class Sample(NamedTuple):
    frames: Array
    graph: Graph
    trust: Array | None
    alignment: Alignment  # by the model that the speech was collected for


class Part(NamedTuple):
    utterance: int
    label: str
    start: int  # in frames
    length: int
    words: list[str]
    misfit: float
    is_last: bool = True  # of its utterance
    place: int = 0  # of its `Sample` in the spool


class Speech:
    """The samples wait in a temporary file, so that memory does not grow with them."""

    def __init__(self, model: AcousticModel) -> None:
        self.model, self.parts = model, list[Part]()
        self._samples = Spool[Sample]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._samples.__exit__()

    def __getitem__(self, index: int) -> Sample:
        return self._samples[self.parts[index].place]

    def has_small_vocabulary(self, count: int | None = None) -> bool:
        """Whether the first parts are like commands: a word or two, or the same ones again."""
        parts = self.parts[:count]
        words = Counter(word for part in parts for word in part.words)
        return (
            words.total() < 3 * len(parts) or list(words.values()).count(1) < 0.05 * words.total()
        )

    def collect(self, heard: Iterable[tuple[int, Script, Array | str]]) -> list[tuple[str, str]]:
        """Take numbered utterances with their frames. Returns what is left out, and the causes."""
        left_out, parts = [], []
        jobs = batched(heard, lambda item: len(item[2]))
        for label, found in chain.from_iterable(
            alongside(partial(_checked, ForcedAligner(self.model)), jobs)
        ):
            if isinstance(found, str):
                left_out.append((label, found))
            else:
                parts += [part._replace(place=self._samples.add(sample)) for part, sample in found]
        parts.sort(key=lambda part: part.utterance)
        fitting = _fit(parts)
        self.parts = [part for part, fits in zip(parts, fitting, strict=True) if fits]
        wrong = (part.label for part, fits in zip(parts, fitting, strict=True) if not fits)
        return left_out + [(label, "the transcript does not fit the recording") for label in wrong]


def batched[Item](items: Iterable[Item], length: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Jobs of enough frames to repay sending a model with them. The first are smaller."""
    batch, frames, enough = [], 0, _LONGEST_FRAMES
    for item in items:
        batch.append(item)
        if (frames := frames + length(item)) >= enough:
            yield batch
            batch, frames, enough = [], 0, min(enough * 4 // 3, BATCH_FRAMES)
    if batch:
        yield batch


def _checked(
    aligner: ForcedAligner, batch: list[tuple[int, Script, Array | str]]
) -> list[tuple[str, list[tuple[Part, Sample]] | str]]:
    return [(script.label, _parts(aligner, n, script, frames)) for n, script, frames in batch]


def _parts(
    aligner: ForcedAligner, number: int, script: Script, frames: Array | str
) -> list[tuple[Part, Sample]] | str:
    """Or the cause of there being none."""
    if isinstance(frames, str):
        return frames
    spelled, words = [text for text, _ in script.words], [word for _, word in script.words]
    graph = graph_of(words, aligner.model.topology)
    if (alignment := aligner.align(graph, frames)) is None:
        return "the transcript is too long for the recording"
    cuts, label, trust = _cuts(alignment, len(words)), script.label, script.trust
    misfits, parts = aligner.misfits(frames, alignment), []
    for (start, first), (end, last) in pairwise(cuts):
        if len(cuts) > 2:
            graph = graph_of(words[first:last], aligner.model.topology)
            label = f"{script.label} (words {first + 1} to {last})"
        own = None if trust is None else np.append(trust[first:last], trust[-1])
        checked = misfits[start:end][~np.isnan(misfits[start:end])]
        misfit = checked.sum() / max(len(checked), 1)
        part = Part(
            number, label, start, end - start, spelled[first:last], misfit, end == len(frames)
        )
        parts.append(
            (part, Sample(frames[start:end], graph, own, alignment.cut(start, end, first, last)))
        )
    return parts


def _fit(parts: Sequence[Part]) -> Array:
    """Whether each transcript is of its recording.

    A strong accent misfits as much as a native speaker's wrong transcript does. So the limit starts
    from this speaker's better utterances, up to a point, and is wider for short ones. If most are
    beyond it, the transcripts have been mixed up, and those within it are only the lucky ones.
    """
    if not parts:
        return np.empty(0, bool)
    misfits = np.nan_to_num([part.misfit for part in parts], nan=1e9).clip(-1e9, 1e9)
    chance = 1 / np.sqrt([part.length for part in parts])
    fitting = misfits < np.minimum(np.quantile(misfits, 0.3), 2.5 + 25 * chance) + 2 + 32 * chance
    return fitting if fitting.mean() >= 0.5 else fitting & (misfits < 3)


def _cuts(alignment: Alignment, n_words: int) -> list[tuple[int, int]]:
    """The first frame and word of each part, and then the ends. Parts meet in long pauses."""
    places, cuts = alignment.words_by_frame, [(0, 0)]
    spoken = np.flatnonzero(places != BETWEEN)
    changes = np.flatnonzero(np.diff(places[spoken]) > 0)
    ends, starts = spoken[changes], spoken[changes + 1]
    while len(places) - cuts[-1][0] > _LONGEST_FRAMES:
        near = (ends > cuts[-1][0] + _LONGEST_FRAMES // 4) & (places[starts] > cuts[-1][1])
        if not near.any():
            break
        near &= ends <= max(cuts[-1][0] + 2 * _LONGEST_FRAMES // 3, ends[near][0])
        best = np.argmax(near * (starts - ends))
        cuts.append((int(ends[best] + starts[best] + 1) // 2, int(places[starts[best]])))
    return [*cuts, (len(places), n_words)]
