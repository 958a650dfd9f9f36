"""What transcription answers."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise

from kowairo.corpus.subtitles import Cue
from kowairo.diarization.turns import Timeline
from kowairo.recognisers.sphinx import Word

_CUE_LETTERS = 70


@dataclass(frozen=True)
class Segment:
    """What one speaker said between two pauses. Times are seconds into the recording."""

    id: str
    start: float = 0.0
    end: float = 0.0
    speaker: str | None = None
    words: list[Word] = field(default_factory=list)
    error: str | None = None

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)

    def cues(self) -> Iterator[Cue]:
        """Parts that are short enough to read as subtitles."""
        line: list[Word] = []
        for word, after in zip(self.words, [*self.words[1:], None], strict=False):
            line.append(word)
            text = " ".join(word.text for word in line)
            if (
                after is None
                or after.start - word.end > 0.4
                or len(text) + len(after.text) > _CUE_LETTERS
            ):
                yield Cue(line[0].start, word.end, text, self.speaker)
                line = []

    def among(self, turns: Timeline) -> list["Segment"]:
        """Cut between two words wherever the speaker changes."""
        if not self.words:
            return [replace(self, speaker=turns.speaker_during(self.start, self.end))]
        grouped = groupby(self.words, lambda word: turns.speaker_during(word.start, word.end))
        parts = [(speaker, list(words)) for speaker, words in grouped]
        cuts = [(a[-1].end + b[0].start) / 2 for (_, a), (_, b) in pairwise(parts)]
        spans = pairwise([self.start, *cuts, self.end])
        return [Segment(self.id, *span, *part) for span, part in zip(spans, parts, strict=True)]
