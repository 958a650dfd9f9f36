"""Whisper's JSON, with speakers where WhisperX puts them."""

import json
from collections.abc import Iterable, Iterator
from functools import partial

from kowairo.transcription.segments import Segment

_dumps = partial(json.dumps, ensure_ascii=False)


def whisper_json(segments: Iterable[Segment]) -> Iterator[str]:
    """The segments come first, so that none waits for the end."""
    texts, language = list[str](), None
    yield '{"segments": ['
    for number, segment in enumerate(segments):
        named = {"speaker": segment.speaker} if segment.speaker else {}
        words = [
            {"word": " " * word.spaced + word.text}
            | _span(word.start, word.end)
            | {"probability": round(word.confidence, 3), **named}
            for word in segment.words
        ]
        texts.append(" " * segment.words[0].spaced + segment.text)
        language = language or segment.language
        record = {"id": number, **_span(segment.start, segment.end), "text": texts[-1], **named}
        yield "," * bool(number) + "\n" + _dumps(record | {"words": words})
    yield f'\n], "text": {_dumps("".join(texts))}, "language": {_dumps(language)}}}\n'


def _span(start: float, end: float) -> dict[str, float]:
    return {"start": round(start, 3), "end": round(end, 3)}
