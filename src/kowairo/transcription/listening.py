"""Decoding with an adapted model, in a way that does not feed its mistakes back to it."""

from typing import NamedTuple

from kowairo.recognisers.protocol import Recogniser, Word
from kowairo.runtime.arrays import Array


class Hearing(NamedTuple):
    words: list[Word]
    lesson: list[Word]  # the words to learn from


class Listener(NamedTuple):
    """Under a grammar nothing tells a sure word from a guess, so the unadapted model teaches.

    An adapted model also leans to the words that it has learned from. So it is only asked where
    all that the teacher heard is `familiar` to it, if that is given.
    """

    adapted: Recogniser
    teacher: Recogniser
    familiar: frozenset[str] | None

    def hear(self, samples: Array, start: float) -> Hearing:
        lesson = self.teacher.recognise(samples, start)
        is_fair = self.familiar is None or self.familiar >= {word.text for word in lesson}
        if self.adapted == self.teacher or not is_fair:
            return Hearing(lesson, lesson)
        return Hearing(self.adapted.recognise(samples, start) or lesson, lesson)
