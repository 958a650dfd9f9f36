"""Learning each speaker from the recogniser's own words, and recognisers that are adapted so.

Only statistics are kept. A word counts by its posterior, and a speaker whose words are mostly
unsure is left to the unadapted model.
"""

import hashlib
import shutil
import tempfile
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from kowairo.adaptation.alignment import Accumulator, ForcedAligner
from kowairo.adaptation.choice import Estimator, Method, Settings
from kowairo.adaptation.graph import graph_of
from kowairo.adaptation.mllr import Regression
from kowairo.adaptation.model import AcousticModel
from kowairo.adaptation.sphinx import SphinxModel
from kowairo.library.store import Store
from kowairo.recognisers.protocol import Word
from kowairo.recognisers.sphinx import Sphinx
from kowairo.runtime.arrays import Array
from kowairo.runtime.threads import serial_blas

_PRIORS = {"mllr": 300.0, "vfs": 80.0, "map": 30.0}  # in frames
# A model that will hear the same speech again must not learn its own mistakes in it by heart.
_SECOND_PASS_PRIORS = {"mllr": 1000.0}
_LEAST_CONFIDENCE = 0.4  # the mean posterior of a speaker's words
# The decoder must be loaded again for each new model, which costs as much as decoding 2 s. So a
# model is made when its speech has grown by so many frames, and by such a share.
_LEAST_FRAMES, _GROWTH = 300, 0.3


@dataclass
class _SpeakerState:
    recogniser: Sphinx
    model: AcousticModel
    learned: Array  # (2, G, streams + D): counts and sums, of all phrases and of the new ones
    phrases: set[bytes] = field(default_factory=set)  # the digests of the new ones
    name: str | None = None  # in the library
    used: float = 0.0  # the frames that the model was made from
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
        self._regression, self._states = (
            Regression(self._stored.model),
            dict[Hashable, _SpeakerState](),
        )
        self._digest = hashlib.sha256(self._stored.model.means.astype("<f4").tobytes()).hexdigest()
        self._known = library.remembered(self._digest) if library else set()
        self._phrase: bytes | None = None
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
                priors = _SECOND_PASS_PRIORS if last else _PRIORS
                state.model, state.used = self._adapted(total, priors), frames
                folder = Path(tempfile.mkdtemp(dir=self._folder), "model")
                self._stored.write(state.model, folder)
                state.recogniser = replace(self._plain, model=folder)
        return state.recogniser

    def begin(self, phrase: Array) -> None:
        """What is learned next is from these samples. They are remembered only once."""
        digest = hashlib.sha256(np.ascontiguousarray(phrase).data).digest()[:8]
        self._phrase = None if digest in self._known else digest
        self._known.add(digest)

    def learn(self, speaker: Hashable, samples: Array, words: Sequence[Word]) -> None:
        if not words:
            return
        state, front_end = self._state(speaker), self._stored.front_end
        confidences = np.array([word.confidence for word in words])
        state.confidence += confidences.sum(), len(words)
        frames, aligner = front_end.frames(front_end.cepstra(samples)), ForcedAligner(state.model)
        graph = graph_of([self._lexicon.pronounce(w.text) for w in words], state.model.topology)
        if alignment := aligner.align(graph, frames):
            statistics = Accumulator.zeros(state.model)
            aligner.accumulate(frames, alignment, statistics, np.append(confidences, 1))
            new = {self._phrase} if self._phrase else set()
            state.learned[: 1 + len(new)] += np.hstack([statistics.counts.T, statistics.sums])
            state.phrases |= new

    def join(self, speaker: Hashable, other: Hashable) -> None:
        """The other speaker has turned out to be this one."""
        if gone := self._states.pop(other, None):
            state = self._state(speaker)
            state.learned += gone.learned
            state.phrases |= gone.phrases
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

    def _discard(self, state: _SpeakerState) -> None:
        if state.recogniser is not self._plain:
            state.recogniser.unload()
            shutil.rmtree(state.recogniser.model.parent, ignore_errors=True)
        state.recogniser, state.model, state.used = self._plain, self._stored.model, 0

    def _adapted(self, learned: Array, priors: dict[str, float]) -> AcousticModel:
        """With the class count chosen for this much speech."""
        empty = Accumulator.zeros(self._stored.model)
        counts, sums = np.hsplit(learned, [len(empty.counts)])
        with serial_blas():
            estimator = Estimator(self._regression, [replace(empty, counts=counts.T, sums=sums)])
            classes = estimator.count(self._method, priors["mllr"])
            return estimator.adapted(Settings(classes, priors))
