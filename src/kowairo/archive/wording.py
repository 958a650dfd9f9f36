"""Words for turns that are known, and those words as sentences again."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from kowairo.corpus import Piece, Utterance
from kowairo.diarization.turns import Span, Turn
from kowairo.library.index import catalogue
from kowairo.library.index.filing import Wording
from kowairo.library.results import Recording
from kowairo.library.store import Store
from kowairo.recognisers.protocol import Recogniser, Word, text_of
from kowairo.recognisers.whisper import Whisper
from kowairo.runtime.progress import silent
from kowairo.transcription.attribution import Timeline
from kowairo.transcription.recognition import Decoded, segments
from kowairo.transcription.segments import Segment
from kowairo.transcription.whispering import whispered
from kowairo.voices.speech import NO_SPEECH

_REACH = 1.0  # seconds: a word that is further from every turn is nobody's


def wordings(
    utterances: Sequence[Utterance], spans: Mapping[int, Mapping[int, Span]], recogniser: Recogniser
) -> Iterator[tuple[Piece, Wording | None]]:
    """The pieces of those utterances that have `spans`, and with each one's last its words."""
    turns = {n: [Turn("", a, b, str(k)) for a, b, k in own.values()] for n, own in spans.items()}
    if isinstance(recogniser, Whisper):
        decoded = whispered(utterances, turns.items(), recogniser)
    else:
        decoded = (_by_phrases(n, utterances[n], own, recogniser) for n, own in turns.items())
    lines = defaultdict[int, list[Segment]](list)
    for piece, own in decoded:
        lines[piece.index] += own
        is_whole = piece.last and not piece.error
        yield piece, _wording(spans[piece.index], lines.pop(piece.index)) if is_whole else None


def lines_of(store: Store, recording: Recording) -> dict[int, list[Segment]]:
    """The sentences of each turn that has words, by its number."""
    language, turns = catalogue.words(store, recording.number)
    return {
        turn: Segment(
            recording.id, speaker=speaker, language=language, words=[Word(*w) for w in words]
        ).sentences()
        for turn, speaker, words in turns
    }


def _by_phrases(index: int, utterance: Utterance, turns: list[Turn], sphinx: Recogniser) -> Decoded:
    found, timeline = [line for _, line in segments([utterance], sphinx, silent)], Timeline(turns)
    error = next((line.error for line in found if line.error not in (None, NO_SPEECH)), None)
    lines = [part for line in found for part in line.among(timeline)]
    return Piece(index, np.empty(0), error=error), lines


def _wording(spans: Mapping[int, Span], lines: Iterable[Segment]) -> Wording:
    """Each word goes to the nearest turn of its speaker."""
    keys, table = list(spans), np.array(list(spans.values())).reshape(-1, 3)
    words, language = defaultdict[int, list[Word]](list), None
    for line in lines:
        own = np.flatnonzero(table[:, 2] == int(line.speaker or -1))
        language = language or line.language
        for word in line.words if len(own) else ():
            away = np.maximum(table[own, 0] - word.end, (word.start + word.end) / 2 - table[own, 1])
            if away.min() < _REACH:
                start, end, sure = (round(float(value), 3) for value in word[1:4])
                words[keys[own[away.argmin()]]].append(
                    Word(word.text, start, end, sure, word.spaced)
                )
    return Wording(language, {key: (text_of(own), own) for key, own in words.items()})
