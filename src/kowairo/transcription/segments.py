"""What transcription answers, and how words are parted into it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from typing import Any

from kowairo.recognisers.protocol import Word, text_of
from kowairo.transcription.attribution import Timeline, ends_sentence

_PAUSE_SECONDS = 2  # a longer one ends a line


@dataclass(frozen=True)
class Segment:
    """A line: a phrase or a sentence of one speaker. Times are seconds into the recording."""

    id: str
    start: float = 0.0
    end: float = 0.0
    speaker: str | None = None
    words: list[Word] = field(default_factory=list)
    error: str | None = None
    language: str | None = None  # Whisper's code for it

    @property
    def text(self) -> str:
        return text_of(self.words)

    @property
    def word_records(self) -> list[dict[str, Any]]:
        return [
            {"text": w.text, "start": w.start, "end": w.end, "confidence": round(w.confidence, 3)}
            for w in self.words
        ]

    def among(self, timeline: Timeline) -> list[Segment]:
        """Cut between two words wherever the speaker changes."""
        if not self.words:
            return [replace(self, speaker=next(iter(timeline.of_span(self.start, self.end)), None))]
        owned = zip(timeline.of_words(self.words), self.words, strict=True)
        parts = [(name, [w for _, w in run]) for name, run in groupby(owned, lambda pair: pair[0])]
        cuts = [(a[-1].end + b[0].start) / 2 for (_, a), (_, b) in pairwise(parts)]
        spans = pairwise([self.start, *cuts, self.end])
        return [
            replace(self, start=start, end=end, speaker=speaker, words=words)
            for (start, end), (speaker, words) in zip(spans, parts, strict=True)
        ]

    def sentences(self) -> list[Segment]:
        """Cut after each sentence, and at long pauses."""
        cuts = [
            n
            for n, (word, after) in enumerate(pairwise(self.words), 1)
            if ends_sentence(word) or after.start - word.end > _PAUSE_SECONDS
        ]
        return [self.of(self.words[a:b]) for a, b in pairwise([0, *cuts, len(self.words)]) if b]

    def of(self, words: Sequence[Word]) -> Segment:
        """The same with these words, from the first's start to the last's end."""
        return replace(self, start=words[0].start, end=words[-1].end, words=list(words))
