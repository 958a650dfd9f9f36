"""Learning each speaker from the recogniser's own words, and recognisers that are adapted so.

Only statistics are kept. A word counts by its posterior, and a speaker whose words are mostly
unsure is left to the unadapted model.
"""

import hashlib
import math
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from kowairo.adaptation.alignment import Accumulator, ForcedAligner
from kowairo.adaptation.choice import COMMANDS, FREE_TEXT, Defaults, Estimator, Method
from kowairo.adaptation.graph import graph_of
from kowairo.adaptation.mllr import Regression
from kowairo.adaptation.model import AcousticModel
from kowairo.adaptation.sphinx import SphinxModel
from kowairo.adaptation.sphinx.telephone import is_narrowband
from kowairo.library.store import Store
from kowairo.recognisers.protocol import Word
from kowairo.recognisers.sphinx import Sphinx
from kowairo.runtime.arrays import Array
from kowairo.runtime.threads import serial_blas
from kowairo.transcription.listening import Listener

# Only the weights that a codebook's states share are adapted, and no state's own.
_PRIORS = FREE_TEXT._replace(priors={"mllr": 300.0, "map": 15.0, "weights": math.inf})
# A grammar gives no posteriors, so wrong words count in full. And a model that will hear the same
# speech again must not learn its own mistakes in it by heart.
_GRAMMAR_PRIORS = FREE_TEXT._replace(priors={"mllr": 1000.0})
_SECOND_PASS_PRIORS = COMMANDS._replace(priors={"mllr": 1000.0})
_FAMILIAR = 3  # times that a model must have heard a grammar's word, to be a fair judge of it
_LEAST_CONFIDENCE = 0.4  # the mean posterior of a speaker's words
# The decoder must be loaded again for each new model, which costs as much as decoding 2 s. So a
# model is made when its speech has grown by so many frames, and by such a share.
_LEAST_FRAMES, _GROWTH = 300, 0.5


@dataclass
class _SpeakerState:
    recogniser: Sphinx
    model: AcousticModel
    learned: Array  # (2, G, streams + D): counts and sums, of all phrases and of the new ones
    phrases: set[bytes] = field(default_factory=set)  # the digests of the new ones
    name: str | None = None  # in the library
    used: float = 0.0  # the frames that the model was made from
    words: Counter[str] = field(default_factory=Counter)  # that were learned from
    familiar: frozenset[str] | None = None  # as `Listener` has it
    narrowness: int = 0  # the samples of telephone speech, less the others
    confidence: Array = field(default_factory=lambda: np.zeros(2))  # its sum, and the words

    @property
    def trusted(self) -> Array:
        return self.learned * (self.confidence[0] >= _LEAST_CONFIDENCE * self.confidence[1])


class OnlineAdapter(ExitStack):
    """Speakers are any keys. One with a name in the `library` starts from what is kept there."""

    def __init__(self, recogniser: Sphinx, classes: int | str, library: Store | None) -> None:
        super().__init__()
        self._plain, self._method, self._library = recogniser, Method(classes), library
        self._stored = SphinxModel(recogniser.model)
        self._lexicon = self._stored.lexicon(recogniser.dictionary)
        self._regression, self._states = cache(Regression), dict[Hashable, _SpeakerState]()
        self._aligner = lru_cache(4)(ForcedAligner)
        self._digest = hashlib.sha256(self._stored.model.means.astype("<f4").tobytes()).hexdigest()
        self._known = library.remembered(self._digest) if library else set()
        self.phrase: bytes | None = None
        self._folder = self.enter_context(tempfile.TemporaryDirectory(prefix="kowairo-"))

    def recogniser(self, speaker: Hashable, name: str | None, *, last: bool = False) -> Sphinx:
        """For the speaker's next utterance, or for the `last` time, from all that there is."""
        state = self._state(speaker)
        renamed, state.name = name != state.name, name
        kept = self._library.adaptation(name, self._digest) if self._library and name else None
        total = state.trusted[0] if kept is None else state.trusted[1] + kept
        frames = total[:, 0].sum()
        grown = abs(frames - state.used) > max(_LEAST_FRAMES, 0 if last else _GROWTH * state.used)
        if grown or (renamed and kept is not None):
            self._discard(state)
            if frames:
                usual = _GRAMMAR_PRIORS if self._plain.grammar else _PRIORS
                priors = _SECOND_PASS_PRIORS if last else usual
                state.model, state.used = self._adapted(self._start(state), total, priors), frames
                heard = frozenset(word for word, n in state.words.items() if n >= _FAMILIAR)
                state.familiar = heard if self._plain.grammar and kept is None else None
                folder = Path(tempfile.mkdtemp(dir=self._folder), "model")
                self._stored.write(state.model, folder)
                state.recogniser = replace(self._plain, model=folder)
                # Another process may need the files for as long as a job holds the recogniser.
                weakref.finalize(state.recogniser, shutil.rmtree, folder.parent, True)
        return state.recogniser

    def listener(self, speaker: Hashable, name: str | None) -> Listener:
        """For the speaker's next utterance."""
        adapted = self.recogniser(speaker, name)
        plain = self._plain if self._plain.grammar else adapted
        return Listener(adapted, plain, self._state(speaker).familiar)

    def begin(self, phrase: Array) -> bytes | None:
        """What is learned next is from these samples. They are remembered only once.

        To learn from them later, set `phrase` back to what this returns.
        """
        digest = hashlib.sha256(np.ascontiguousarray(phrase).data).digest()[:8]
        self.phrase = None if digest in self._known else digest
        self._known.add(digest)
        return self.phrase

    def learn(self, speaker: Hashable, samples: Array, words: Sequence[Word]) -> None:
        if not words:
            return
        state, front_end = self._state(speaker), self._stored.front_end
        confidences = np.array([word.confidence for word in words])
        state.words.update(word.text for word in words)
        state.confidence += confidences.sum(), len(words)
        state.narrowness += len(samples) * (2 * is_narrowband(samples, front_end.rate) - 1)
        aligner = self._aligner(state.model if state.used else self._start(state))
        frames = front_end.frames(front_end.cepstra(samples))
        graph = graph_of([self._lexicon.pronounce(w.text) for w in words], state.model.topology)
        if alignment := aligner.align(graph, frames):
            statistics = Accumulator.zeros(state.model)
            aligner.accumulate(frames, alignment, statistics, np.append(confidences, 1))
            new = {self.phrase} if self.phrase else set()
            state.learned[: 1 + len(new)] += np.hstack([statistics.counts.T, statistics.sums])
            state.phrases |= new

    def join(self, speaker: Hashable, other: Hashable) -> None:
        """The other speaker has turned out to be this one."""
        if gone := self._states.pop(other, None):
            state = self._state(speaker)
            state.learned += gone.learned
            state.phrases |= gone.phrases
            state.words += gone.words
            state.narrowness += gone.narrowness
            state.confidence += gone.confidence
            self._discard(gone)

    def remember(self) -> None:
        """Add what has been learned of named speakers to the library."""
        for state in self._states.values():
            if self._library and state.name and state.trusted[1].any():
                self._library.add_adaptation(
                    state.name, self._digest, state.trusted[1], state.phrases
                )

    def _state(self, speaker: Hashable) -> _SpeakerState:
        if speaker not in self._states:
            (count, width), model = self._stored.model.means.shape, self._stored.model
            learned = np.zeros((2, count, len(model.streams) + width))
            self._states[speaker] = _SpeakerState(self._plain, model, learned)
            self.callback(self._discard, self._states[speaker])
        return self._states[speaker]

    def _start(self, state: _SpeakerState) -> AcousticModel:
        return self._stored.narrowed if state.narrowness > 0 else self._stored.model

    def _discard(self, state: _SpeakerState) -> None:
        if state.recogniser is not self._plain:
            state.recogniser.unload()
        state.recogniser, state.model, state.used = self._plain, self._stored.model, 0

    def _adapted(self, model: AcousticModel, learned: Array, defaults: Defaults) -> AcousticModel:
        """With the class count chosen for this much speech."""
        counts, sums = np.hsplit(learned, [len(model.streams)])
        # Frames are not kept by state, so the states of a codebook are given even shares of them.
        sharers = np.bincount(model.codebooks)[:, None, None]
        choices = (counts[model.members].mT / sharers).astype(np.float32)[model.codebooks]
        statistics = Accumulator(counts.T, sums, choices)
        with serial_blas():
            estimator = Estimator(self._regression(model), [statistics])
            method = replace(self._method, stages=[*defaults.priors])
            return estimator.adapted(estimator.choose(method, defaults))
