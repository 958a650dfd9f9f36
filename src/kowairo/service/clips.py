"""Requests that bring their own audio."""

from typing import Annotated

from fastapi import APIRouter, Form, UploadFile

from kowairo.diarization.turns import Turn
from kowairo.errors import AudioError
from kowairo.library import tracking
from kowairo.library.results import Identification, Speaker, Verification
from kowairo.records.layouts import IDENTIFICATION, SPEAKER, TURN, VERIFICATION
from kowairo.service.answers import Json, list_of, schema_of
from kowairo.service.desk import AtDesk, clip_of
from kowairo.voices.scoring.decision import STRANGERS

router = APIRouter(prefix="/api", tags=["Clips"])

Name = Annotated[str, Form(description="A speaker's name.")]
Strangers = Annotated[float, Form(description="The share of strangers that may be given a name.")]


@router.post(
    "/enroll",
    response_model=schema_of(SPEAKER, Speaker, "Enrolled", notes=list[str], left_out=list[str]),
)
def enroll(
    desk: AtDesk,
    name: Name,
    file: list[UploadFile],
    force: Annotated[bool, Form(description="Take it all to be of one person.")] = False,
) -> Json:
    """Learn a voice, or more of it. Gives the speaker's record, with any `notes` and `left_out`."""
    report = desk.writer.library.enroll_all(map(clip_of, file), speaker=name, force=force)
    left_out = [f"{what}: {cause}" for what, cause in report.failures]
    if not report.speakers or len(left_out) >= len(file):
        raise AudioError("; ".join(left_out + report.notes))
    return Json({**SPEAKER.record(report.speakers[0]), "notes": report.notes, "left_out": left_out})


@router.post("/identify", response_model=schema_of(IDENTIFICATION, Identification))
def identify(
    desk: AtDesk,
    file: UploadFile,
    closed_set: Annotated[bool, Form(description="Always name the likeliest speaker.")] = False,
    top: Annotated[int, Form(description="The number of candidates to list.")] = 3,
    strangers: Strangers = STRANGERS,
) -> Json:
    """Who speaks in a clip: `speaker` (null if unknown), `score`, `candidates` and `seconds`."""
    found = desk.reader.library.identify(
        clip_of(file), closed_set=closed_set, top=top, strangers=strangers
    )
    return Json(IDENTIFICATION.record(found))


@router.post("/verify", response_model=schema_of(VERIFICATION, Verification))
def verify(desk: AtDesk, name: Name, file: UploadFile, strangers: Strangers = STRANGERS) -> Json:
    """Whether a clip is of this speaker: `accepted` and `score`. A recording of them will pass."""
    found = desk.reader.library.verify(name, clip_of(file), strangers=strangers)
    return Json(VERIFICATION.record(found))


@router.post("/track", response_model=list_of(schema_of(TURN, Turn)))
def track(
    desk: AtDesk,
    file: UploadFile,
    speakers: Annotated[int | None, Form(description="How many speak, if it is known.")] = None,
    strangers: Strangers = STRANGERS,
) -> Json:
    """Who spoke when: a list of turns, with `start`, `end` and `speaker`. Nothing is kept."""
    turns = list(
        tracking.track(clip_of(file), speakers=speakers, strangers=strangers, **desk.naming())
    )
    if turns and turns[-1].error:
        raise AudioError(f"{turns[-1].id}: {turns[-1].error}")
    return Json(list(map(TURN.record, turns)))
