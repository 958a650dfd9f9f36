"""After a kill at any moment, what is stored is as before or as after, and a rerun finishes."""

import contextlib
import os
import shutil
import signal
import sqlite3
import time

import pytest
from support.archives import dump
from support.commands import kowairo
from support.examples import CLIPS, TALK, VOICES
from support.processes import finish, start

from kowairo import Archive, SpeakerLibrary
from kowairo.corpus import read_source
from kowairo.runtime.folders import contents


def library_state(path):
    with contextlib.closing(sqlite3.connect(path)) as sql:
        assert sql.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        refined = sql.execute("SELECT model FROM models WHERE kind LIKE 'mce/%'").fetchall()
    named = kowairo("identify", path, CLIPS / "ada-1.ogg", CLIPS / "chiyo-1.ogg", "--top", 3)
    return kowairo("speakers", "list", path).out, named, refined


def model_state(path):
    return {file.name: file.read_bytes() for file in contents(path)}


@pytest.mark.parametrize("job", ["enroll", "refine", "remove", "adapt"])
def test_kills(job, team, tmp_path, rng, full):
    target, state, module = tmp_path / "target", library_state, "kowairo.library.refinement"
    command = {
        "enroll": ["enroll", target, VOICES],
        "refine": ["speakers", "refine", target],
        "remove": ["speakers", "remove", target, "ada"],
        "adapt": ["adapt", "--no-check", VOICES / "ben", "--out", target, "--force"],
    }[job]
    first, copy = team, shutil.copy
    if job == "refine":  # one voice under two names, so that there are errors to lessen
        first = tmp_path / "paper"
        options = "--recipe", "paper", "--components", 2
        for name, files in ("a", "[12].ogg"), ("b", "[34].ogg"):
            kowairo("enroll", first, *VOICES.glob(f"*/{files}"), "--speaker", name, *options)
    if job == "adapt":
        first, copy, state, module = tmp_path / "old", shutil.copytree, model_state, "numba"
        assert kowairo("adapt", "--no-check", VOICES / "ada", "--out", first).status == 0

    def begin():
        shutil.rmtree(target, ignore_errors=True)
        copy(first, target)
        return start(*command, module=module)

    process, began = begin(), time.monotonic()
    assert finish(process).status == 0
    seconds, before, after = time.monotonic() - began, state(first), state(target)
    assert before != after or job == "refine"
    # Removing is over in the first moments, and the rest is Python's exit.
    for share in rng.random(25 if full else 3) ** (3 if job == "remove" else 0.5):
        process = begin()
        time.sleep(share * seconds)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        finish(process)
        assert (now := state(target)) in (before, after)
        assert kowairo(*command).status == (1 if job == "remove" and now == after else 0)
        assert state(target) == after
        assert job != "remove" or b"examples/voices/ada" not in target.read_bytes()


def archive_state(path):
    """Each recording's turns, and the speakers."""
    dump(path)
    turns = kowairo("find", path, "--format", "jsonl").lines
    recordings = kowairo("recordings", "list", path, "--format", "jsonl").lines
    by_recording = {r["id"]: [t for t in turns if t["id"] == r["id"]] for r in recordings}
    return by_recording, kowairo("speakers", "list", path).out


@pytest.mark.parametrize("job", ["index", "rename", "give", "forget"])
def test_kills_in_an_archive(job, tmp_path, rng, full):
    first, target = tmp_path / "first", tmp_path / "target"
    assert kowairo("index", first, TALK, CLIPS / "ada-1.ogg").status == 0
    command = {
        "index": ["index", target, VOICES],
        "rename": ["speakers", "rename", target, "speaker-1", "ada"],
        "give": ["speakers", "give", target, TALK, "ben", "--speaker", "speaker-2"],
        "forget": ["recordings", "forget", target, TALK],
    }[job]

    def begin():
        shutil.copy(first, target)
        return start(*command, module="kowairo.archive"), time.monotonic()

    process, began = begin()
    assert finish(process).status == 0
    seconds, before, after = time.monotonic() - began, archive_state(first), archive_state(target)
    assert before != after
    for share in rng.random(25 if full else 3) ** (1 if job == "index" else 2):
        process, _ = begin()
        time.sleep(share * seconds)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        finish(process)
        if (now := archive_state(target)) not in (before, after):
            assert job == "index"
            assert all(turns == after[0][name] for name, turns in now[0].items())
        if now != after:
            assert kowairo(*command).status == 0
        assert archive_state(target) == after


def test_two_runs_and_corrections_at_once_lose_nothing(tmp_path):
    path = tmp_path / "a"
    assert kowairo("index", path, TALK).status == 0
    runs = [start("index", path, VOICES, CLIPS, module="kowairo.archive") for _ in range(2)]
    name, count = "speaker-1", 0
    with SpeakerLibrary(path) as library:
        while any(run.poll() is None for run in runs):
            with Archive(library).undoable():
                library.rename(name, name := f"ada {(count := count + 1)}")
            time.sleep(0.02)
    assert [finish(run).status for run in runs] == [0, 0]
    recordings, _ = archive_state(path)
    assert len(recordings) == 1 + len(read_source([VOICES, CLIPS]))
    assert all(recordings.values())
    assert {t["speaker"] for t in recordings[str(CLIPS / "ada-1.ogg")]} == {name}
