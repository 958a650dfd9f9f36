"""What to tell somebody who is enrolling: too little speech, or two names for one person."""

from collections.abc import Collection, Iterator

import numpy as np

from kowairo.features.vad import FRAME_RATE
from kowairo.library.store import Store
from kowairo.voices.embeddings import unit
from kowairo.voices.training import Voice

GOOD_SECONDS = 8  # of speech
_TWINS = 0.8  # the cosine of two supervectors
_BLOCK = 256


class Adviser:
    def __init__(self, store: Store) -> None:
        with store.reading():
            stored = store.every_model("supervector")
            self._vectors = {s.name: stored[s.id] for s in store.voices() if s.id in stored}

    def review(self, name: str, voice: Voice) -> Iterator[str]:
        self._vectors[name] = voice.models["supervector"]
        if (seconds := round(voice.frames / FRAME_RATE, 1)) < GOOD_SECONDS:
            yield (
                f"{name} has {seconds:.1f} s of speech. With more speech, {GOOD_SECONDS} s or "
                "better 30, the voice is recognised far more often."
            )

    def twins(self, new: Collection[str]) -> Iterator[tuple[str, str]]:
        """Pairs that sound like one person. Each new voice is compared with those before it."""
        for shape in {vector.shape for vector in self._vectors.values()} - {(0,)}:
            names = sorted(
                (n for n, v in self._vectors.items() if v.shape == shape), key=new.__contains__
            )
            table = unit(np.nan_to_num(np.array([self._vectors[name] for name in names])))
            for first in range(sum(name not in new for name in names), len(names), _BLOCK):
                cosines = np.tril(table[first : first + _BLOCK] @ table.T, first - 1)
                for name, row in zip(names[first:], cosines, strict=False):
                    if row.max() > _TWINS:
                        yield name, names[row.argmax()]
