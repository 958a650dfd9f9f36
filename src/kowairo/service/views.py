"""Requests that read the index."""

from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Form, HTTPException, Query, UploadFile
from fastapi import Path as InPath
from fastapi.responses import FileResponse, StreamingResponse

from kowairo.archive.wording import lines_of
from kowairo.corpus.encoding import media_type
from kowairo.errors import AudioError, LibraryError
from kowairo.library.index import catalogue, files
from kowairo.library.results import IndexedTurn, Recording, Speaker, Suggestion
from kowairo.library.speaker_library import has_index, store_of
from kowairo.records.layouts import FOUND, RECORDING, SUGGESTION, VOICE
from kowairo.runtime.text import printable
from kowairo.service.answers import Json, list_of, schema_of
from kowairo.service.desk import AtDesk, Desk, clip_of
from kowairo.service.guard import RECORDING_MEGABYTES
from kowairo.transcription.formats import render

router = APIRouter(prefix="/api", tags=["Index"])

_SAMPLES, _MOST = 3, 1 << 62
_TURNS = list_of(schema_of(FOUND, IndexedTurn))
Number = Annotated[int, InPath(description="A recording's number.", ge=1, le=_MOST)]
Offset = Annotated[int, Query(ge=0, description="How many to pass over.")]
Limit = Annotated[int, Query(ge=1, le=100_000, description="The most to give.")]


@router.get("/status")
def status(desk: AtDesk) -> Json:
    """The library's size, the change that `undo` would undo, and the uploads' `jobs`."""
    sizes = 0, 0, 0
    if has_index(library := desk.reader.library):
        query = "SELECT count(), total(seconds), sum(transcribed) FROM recordings"
        (sizes,) = store_of(library).select(query)
    return Json(
        dict(zip(("recordings", "seconds", "transcribed"), sizes, strict=True))
        | {"library": str(desk.path), "undo": desk.last_change, "megabytes": RECORDING_MEGABYTES}
        | {"folder": str(desk.uploads.folder), "jobs": [*map(asdict, desk.uploads.jobs)]}
    )


@router.get("/speakers", response_model=list_of(schema_of(VOICE, Speaker)))
def speakers(desk: AtDesk) -> Json:
    """Every name and label, as `speakers list` gives them."""
    return Json([*map(VOICE.record, desk.reader.library.speakers())])


@router.get("/samples")
def samples(
    desk: AtDesk,
    speaker: Annotated[list[str], Query(description="Names or labels.", max_length=200)],
) -> Json:
    """A few long turns of each speaker, by name, from different recordings where there are any."""
    store = store_of(desk.reader.library)
    voices = filter(None, (catalogue.voice_named(store, name) for name in speaker))
    return Json(
        {
            v.name: [*map(FOUND.record, catalogue.longest_turns(store, v.id, _SAMPLES))]
            for v in voices
        }
    )


@router.get("/suggestions", response_model=list_of(schema_of(SUGGESTION, Suggestion)))
def suggestions(desk: AtDesk, limit: Limit = 20) -> Json:
    """Labels that may be the same person as another voice: `speaker`, `like` and `probability`."""
    found = desk.reader.suggestions(limit) if has_index(desk.reader.library) else []
    return Json([*map(SUGGESTION.record, found)])


@router.get("/find", response_model=_TURNS)
def find(
    desk: AtDesk,
    speaker: Annotated[str | None, Query(description="A name or a label.")] = None,
    text: Annotated[str | None, Query(description="Words that must all be in the turn.")] = None,
    recording: Annotated[int | None, Query(description="A recording's number.", ge=1)] = None,
    after: Annotated[int, Query(ge=0, le=_MOST, description="The `turn` to go on from.")] = 0,
    limit: Limit = 1000,
) -> Json:
    """The indexed turns that fit: `id`, `start`, `end`, `speaker`, `text`, `turn`, `recording`."""
    turns = desk.reader.find(speaker, text=text, recording=recording, after=after)
    return Json([*map(FOUND.record, islice(turns, limit))])


@router.post("/find", response_model=_TURNS)
def find_like(
    desk: AtDesk,
    file: UploadFile,
    text: Annotated[str | None, Form(description="Words that must all be in the turn.")] = None,
    after: Annotated[int, Form(ge=0, le=_MOST, description="The `turn` to go on from.")] = 0,
    limit: Annotated[int, Form(ge=1, le=100_000, description="The most to give.")] = 1000,
) -> Json:
    """The indexed turns of whoever speaks in a clip."""
    turns = desk.reader.find(like=clip_of(file), text=text, after=after)
    return Json([*map(FOUND.record, islice(turns, limit))])


@router.get("/recordings", response_model=list_of(schema_of(RECORDING, Recording)))
def recordings(
    desk: AtDesk,
    match: Annotated[str, Query(description="Text that their paths must have.")] = "",
    offset: Offset = 0,
    limit: Limit = 1000,
) -> Json:
    """By their paths: `id`, `recording` (its number), `seconds`, `speakers` and `transcribed`."""
    if not has_index(desk.reader.library):
        return Json([])
    store = store_of(desk.reader.library)
    return Json([*map(RECORDING.record, catalogue.some_recordings(store, match, offset, limit))])


@router.get(
    "/recordings/{number}",
    response_model=schema_of(RECORDING, Recording, "Timeline", present=bool, turns=_TURNS),
)
def recording(desk: AtDesk, number: Number) -> Json:
    """With its `turns`, their sentences as `lines`, and whether its file is still `present`."""
    own, store = _recording(desk, number), store_of(desk.reader.library)
    lines = lines_of(store, own)
    turns = [
        {
            **FOUND.record(turn),
            "lines": [{"start": s.start, "text": s.text} for s in lines.get(turn.turn, ())],
        }
        for turn in desk.reader.find(recording=number)
    ]
    return Json(
        {**RECORDING.record(own), "present": bool(files.present(store, number)), "turns": turns}
    )


@router.get("/recordings/{number}/audio", response_class=FileResponse)
def audio(
    desk: AtDesk, number: Number, wav: Annotated[bool, Query(description="Always as WAV.")] = False
) -> FileResponse:
    """Its file if that is only sound, which browsers play, and otherwise its sound as WAV."""
    file = _file(desk, _recording(desk, number))
    if not (wav or file.channel or file.track) and (kind := media_type(file.path)):
        return FileResponse(file.path, media_type=kind)
    return FileResponse(desk.player.wav(file), media_type="audio/wav")


@router.get("/recordings/{number}/transcript", response_class=StreamingResponse)
def transcript(
    desk: AtDesk,
    number: Number,
    form: Annotated[
        Literal["txt", "lines", "srt", "vtt", "json", "html"], Query(alias="format")
    ] = "txt",
) -> StreamingResponse:
    """As a file to save, with today's names."""
    own = _recording(desk, number)
    source = _file(desk, own).utterance if form == "html" else desk.reader.source(own)
    name = quote(printable(f"{Path(own.id).stem}.{form.replace('lines', 'txt')}"))
    blocks = render(desk.reader.transcript(own), form, source)
    return StreamingResponse(
        (block.encode(errors="backslashreplace") for block in blocks),
        media_type="text/plain",
        headers={"Content-Disposition": f"attachment; filename*=UTF-8''{name}"},
    )


def _recording(desk: Desk, number: int) -> Recording:
    try:
        return desk.reader.recording(number)
    except LibraryError as error:
        raise HTTPException(404, str(error)) from None


def _file(desk: Desk, recording: Recording) -> files.File:
    try:
        return files.needed(store_of(desk.reader.library), recording.number)
    except AudioError as error:
        raise HTTPException(410, str(error)) from None
