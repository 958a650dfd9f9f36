"""OpenAI's request for a transcription, so that its clients can be pointed here."""

import base64
import binascii
import json
import math
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Response, UploadFile
from fastapi.responses import PlainTextResponse

from kowairo.corpus import Utterance, stream
from kowairo.corpus.utterance import Encoded
from kowairo.errors import AudioError, UsageError
from kowairo.library.speaker_library import SpeakerLibrary
from kowairo.recognisers.protocol import text_of
from kowairo.records.formats import rounded
from kowairo.service.answers import Json
from kowairo.service.desk import AtDesk, Desk, clip_of
from kowairo.transcription import Segment, transcribe
from kowairo.transcription.formats import render
from kowairo.voices.speech import NO_SPEECH

router = APIRouter(prefix="/v1", tags=["OpenAI's interface"])

Format = Literal["json", "text", "srt", "vtt", "verbose_json", "diarized_json"]


def _list(name: str, description: str) -> Any:
    return Form(alias=f"{name}[]", description=description, default_factory=list)


@router.post("/audio/transcriptions")
def transcriptions(
    desk: AtDesk,
    file: UploadFile,
    granularities: Annotated[
        list[Literal["word", "segment"]], _list("timestamp_granularities", "For verbose_json.")
    ],
    names: Annotated[
        list[str], _list("known_speaker_names", "In place of the library's speakers.")
    ],
    references: Annotated[
        list[str], _list("known_speaker_references", "A data: URL for each name.")
    ],
    model: Annotated[str, Form(description="Not used: the recogniser is the server's.")] = "",
    language: Annotated[str | None, Form(description="A code. By default it is detected.")] = None,
    response_format: Annotated[Format, Form()] = "json",
    streamed: Annotated[
        bool, Form(alias="stream", description="Answer in server-sent events.")
    ] = False,
) -> Response:
    """Transcribe a recording. With `diarized_json`, each segment has a name or a letter."""
    clip, diarized = clip_of(file), response_format == "diarized_json"
    with ExitStack() as stack:
        known = (
            stack.enter_context(_known(desk, names, references)) if names or references else None
        )
        options: dict[str, Any] = {"segmenter": desk.segmenter}
        options |= desk.naming(known) if diarized else {}
        found = list(transcribe(clip, desk.model, language=language, speakers=diarized, **options))
        enrolled = (
            {s.name for s in options["library"].speakers()} if options.get("library") else set()
        )
    if causes := [line.error for line in found if line.error not in (None, NO_SPEECH)]:
        raise AudioError(f"{clip.label}: {causes[0]}")
    lines = [line for line in found if line.words]
    text = text_of(word for line in lines for word in line.words)
    segments = list(_diarized(lines, enrolled)) if diarized else []
    if streamed:
        deltas = [{"type": "transcript.text.delta", "delta": text}]
        events = [
            *(segments if diarized else deltas),
            {"type": "transcript.text.done", "text": text},
        ]
        body = "".join(f"data: {json.dumps(rounded(event))}\n\n" for event in events)
        return Response(body, media_type="text/event-stream")
    if response_format in ("srt", "vtt"):
        return PlainTextResponse("".join(render(lines, response_format, clip)))
    if response_format in ("json", "text"):
        return Json({"text": text}) if response_format == "json" else PlainTextResponse(f"{text}\n")
    seconds = max(piece.end for piece in stream([clip], 8000))
    answer = {"task": "transcribe", "duration": seconds, "text": text}
    return Json(answer | ({"segments": segments} if diarized else _verbose(lines, granularities)))


def _known(desk: Desk, names: Sequence[str], references: Sequence[str]) -> SpeakerLibrary:
    """A library in memory, for one request. Nothing is fetched."""
    if len(names) != len(references):
        raise UsageError("Each known speaker needs one name and one reference.")
    clips = []
    for name, reference in zip(names, references, strict=True):
        head, _, data = reference.partition(",")
        try:
            if not (head.startswith("data:") and head.endswith(";base64")):
                raise binascii.Error
            clips.append(Utterance(name, Encoded(base64.b64decode(data), name), name))
        except ValueError:
            raise UsageError(f"The reference of {name} is no data: URL in Base64.") from None
    library = SpeakerLibrary(encoder=desk.reader.library.encoder or "none")
    if failures := library.enroll_all(clips, force=True).failures:
        library.close()
        raise AudioError("; ".join(f"{what}: {cause}" for what, cause in failures))
    return library


def _diarized(lines: Sequence[Segment], names: set[str]) -> Iterator[dict[str, Any]]:
    """As at OpenAI, those who have no name are A, B and so on."""
    letters = (f"{chr(65 + n % 26)}{n // 26 or ''}" for n in range(1000))
    unused, called = (letter for letter in letters if letter not in names), {n: n for n in names}
    for number, line in enumerate(lines):
        if (own := str(line.speaker)) not in called:
            called[own] = next(unused)
        span = {"id": f"seg_{number}", "start": line.start, "end": line.end}
        yield {"type": "transcript.text.segment", **span, "text": line.text, "speaker": called[own]}


def _verbose(lines: Sequence[Segment], granularities: Sequence[str]) -> dict[str, Any]:
    """The tokens, the temperature and the belief in silence are not kept, and are empty or 0."""
    answer: dict[str, Any] = {"language": next((s.language for s in lines if s.language), "en")}
    if "word" in granularities:
        words = (word for line in lines for word in line.words)
        answer["words"] = [{"word": w.text, "start": w.start, "end": w.end} for w in words]
    if "segment" in granularities or not granularities:
        answer["segments"] = [
            {
                "id": number,
                "start": line.start,
                "end": line.end,
                "text": f" {line.text}",
                "avg_logprob": sum(math.log(w.confidence + 1e-9) for w in line.words)
                / len(line.words),
                "compression_ratio": len(data := line.text.encode()) / len(zlib.compress(data)),
                "seek": 0,
                "tokens": [],
                "temperature": 0.0,
                "no_speech_prob": 0.0,
            }
            for number, line in enumerate(lines)
        ]
    return answer
