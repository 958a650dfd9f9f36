"""Segments as subtitles that can be read in time: two short lines at most, parted by the sense."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from unicodedata import east_asian_width

from kowairo.corpus.subtitles import Cue
from kowairo.recognisers.protocol import Word, text_of
from kowairo.runtime.text import printable
from kowairo.transcription.attribution import ends_clause, ends_sentence
from kowairo.transcription.segments import Segment

_COLUMNS = 42  # of a line, the speaker's name included
_LEAST_SECONDS, _MOST_SECONDS = 1.0, 7.0
_PAUSE_SECONDS = 1.0  # no cue lasts through a longer one
_COLUMNS_A_SECOND = 17  # that people read


def cues(segments: Iterable[Segment]) -> Iterator[Cue]:
    """One that would flash past stays longer, if the next leaves it the time."""
    last = None
    for segment in segments:
        name = min(_width(f"[{segment.speaker}] "), _COLUMNS // 2) if segment.speaker else 0
        for words, lines in _parts(segment.words, name):
            if last:
                yield _lengthened(last, words[0].start)
            last = Cue(
                words[0].start, words[-1].end, "\n".join(map(printable, lines)), segment.speaker
            )
    if last:
        yield _lengthened(last, float("inf"))


def _lengthened(cue: Cue, until: float) -> Cue:
    wanted = cue.start + max(_LEAST_SECONDS, _width(cue.text) / _COLUMNS_A_SECOND)
    return cue._replace(end=max(cue.end, min(wanted, until), cue.start + 0.1))


def _parts(words: Sequence[Word], name: int) -> Iterator[tuple[Sequence[Word], list[str]]]:
    pauses = [after.start - word.end for word, after in pairwise(words)]
    flows = max(pauses, default=0) <= _PAUSE_SECONDS
    if flows and words[-1].end - words[0].start <= _MOST_SECONDS and (lines := _lines(words, name)):
        yield words, lines
    elif len(words) == 1:
        yield words, [words[0].text]
    else:
        cut = _best_cut(words, range(1, len(words))) if flows else pauses.index(max(pauses)) + 1
        yield from _parts(words[:cut], name)
        yield from _parts(words[cut:], name)


def _lines(words: Sequence[Word], name: int) -> list[str] | None:
    """If they fit, after a `name` of so many columns."""
    if (whole := name + _width(text_of(words))) <= _COLUMNS:
        return [text_of(words)]
    fitting = [
        n
        for n in range(1, len(words) if whole <= 2 * _COLUMNS + 1 else 0)
        if max(name + _width(text_of(words[:n])), _width(text_of(words[n:]))) <= _COLUMNS
    ]
    if not fitting:
        return None
    cut = _best_cut(words, fitting)
    return [text_of(words[:cut]), text_of(words[cut:])]


def _best_cut(words: Sequence[Word], places: Iterable[int]) -> int:
    """Near the middle, and by choice at punctuation or a pause."""
    widths = list(accumulate(_width(word.text) + word.spaced for word in words))

    def merit(n: int) -> float:
        sense = 0.4 if ends_sentence(words[n - 1]) else 0.25 * ends_clause(words[n - 1])
        pause = min(max(words[n].start - words[n - 1].end, 0), 0.4) / 2
        return sense + pause - abs(widths[n - 1] / widths[-1] - 0.5) * 1.5

    return max(places, key=merit)


def _width(text: str) -> int:
    return len(text) + sum(east_asian_width(letter) in "WF" for letter in text)
