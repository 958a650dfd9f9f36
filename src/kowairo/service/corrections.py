"""Requests that change the index. Each answers with what was `done`."""

from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Body, Form, UploadFile

from kowairo.library.names import clean_name
from kowairo.service.answers import Done, Json
from kowairo.service.desk import AtDesk
from kowairo.service.uploads import Job
from kowairo.service.views import Number

router = APIRouter(prefix="/api", tags=["Corrections"])

Speaker = Annotated[str, Body(embed=True, description="A name or a label.")]


@router.post("/rename", response_model=Done)
def rename(
    desk: AtDesk, speaker: Speaker, name: Annotated[str, Body(description="The new one.")]
) -> Json:
    """Name a voice in every recording. The status is 409 if somebody else has that name."""
    with desk.changing(done := f"Named {speaker} “{clean_name(name)}”") as archive:
        archive.library.rename(speaker, name)
    return Json({"done": done})


@router.post("/merge", response_model=Done)
def merge(desk: AtDesk, speaker: Speaker, into: Speaker) -> Json:
    """Two voices are one person."""
    with desk.changing(done := f"Merged {speaker} and {into}") as archive:
        archive.library.merge(speaker, into)
    return Json({"done": done})


@router.post("/apart", response_model=Done)
def apart(desk: AtDesk, speaker: Speaker, other: Speaker) -> Json:
    """Two voices are two people, and are not to be suggested again."""
    with desk.changing(done := f"Kept {speaker} and {other} apart") as archive:
        archive.keep_apart(speaker, other)
    return Json({"done": done})


@router.post("/give", response_model=Done)
def give(
    desk: AtDesk,
    turns: Annotated[list[int], Body(description="Their numbers.", max_length=100_000)],
    name: Annotated[str, Body(description="A name or a label, or a new name.")],
) -> Json:
    """Give turns to somebody else."""
    which = "a turn" if len(turns) == 1 else f"{len(turns)} turns"
    with desk.changing(done := f"Gave {which} to {clean_name(name)}") as archive:
        archive.give(turns, name)
    return Json({"done": done})


@router.post("/undo", response_model=Done)
def undo(desk: AtDesk) -> Json:
    """Undo the last renaming, merging or giving that was done here."""
    return Json({"done": f"Undone: {desk.undo()}"})


@router.post("/remove", response_model=Done)
def remove(desk: AtDesk, speaker: Speaker) -> Json:
    """Erase a person's voice, turns and words. This cannot be undone."""
    with desk.erasing() as archive:
        archive.library.remove(speaker)
    return Json({"done": f"Erased {speaker}"})


@router.delete("/recordings/{number}", response_model=Done)
def forget(desk: AtDesk, number: Number) -> Json:
    """Erase all that the library has of a recording. Its file stays. This cannot be undone."""
    with desk.erasing() as archive:
        archive.forget(number)
    desk.player.trim()
    desk.uploads.clear()
    return Json({"done": "Forgot the recording"})


@router.post("/recordings", status_code=202, response_model=Job)
def add(
    desk: AtDesk,
    file: UploadFile,
    transcribe: Annotated[bool, Form(description="Keep its words too.")] = False,
) -> Json:
    """Keep a recording in the folder beside the library, and index it. `status` shows the job."""
    return Json(asdict(desk.uploads.add(file.filename or "", file.file, transcribe)), 202)


@router.delete("/jobs", response_model=Done)
def clear_jobs(desk: AtDesk) -> Json:
    """Leave the jobs that have ended out of `status`."""
    desk.uploads.clear()
    return Json({"done": "Cleared"})
