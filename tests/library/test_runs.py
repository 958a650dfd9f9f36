"""Enrolments that are interrupted, or that run beside others."""

import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from support.commands import kowairo
from support.examples import VOICES, samples_of

from kowairo import SpeakerLibrary


@pytest.fixture
def interrupted(tmp_path):
    def interrupt(stage, done, total):
        if stage == "Learning voices":
            raise KeyboardInterrupt

    with SpeakerLibrary(tmp_path / "team") as library, pytest.raises(KeyboardInterrupt):
        library.enroll_all(VOICES, progress=interrupt)
    return tmp_path / "team"


def traces(path, name):
    with closing(sqlite3.connect(path)) as sql:
        query = "SELECT features FROM pieces JOIN clips ON id = clip WHERE name = ?"
        found = [blob[4000:4032] for (blob,) in sql.execute(query, (name,))]
    assert sum(trace in path.read_bytes() for trace in found) >= 3
    return found


def test_what_is_kept_for_resuming_is_shown(interrupted):
    assert "ada (4), ben (4), chiyo (4)" in kowairo("speakers", "list", interrupted).err


@pytest.mark.parametrize(
    ("command", "left"),
    [
        (["speakers", "remove", "{}", "chiyo"], {"ada": 4, "ben": 4}),
        (["speakers", "remove", "{}", "--unfinished"], {}),
        (["enroll", "{}", VOICES / "ben", "--speaker", "Benedict"], {}),
    ],
)
def test_it_is_erased_by_remove_or_by_the_next_enrolment(interrupted, command, left):
    marks = traces(interrupted, "chiyo")
    assert kowairo(*(interrupted if word == "{}" else word for word in command)).status == 0
    assert not any(mark in interrupted.read_bytes() for mark in [b"chiyo", *marks])
    with SpeakerLibrary(interrupted) as library:
        assert library.unfinished() == left


def test_ten_writers_of_one_speaker_all_count(tmp_path):
    samples = samples_of(VOICES / "ada" / "1.ogg")

    def enroll(n):
        with SpeakerLibrary(tmp_path / "team") as library:
            return library.enroll_all((np.pad(samples, n), 16000), speaker="ada").failures

    with ThreadPoolExecutor(10) as pool:
        assert not any(pool.map(enroll, range(10)))
    with SpeakerLibrary(tmp_path / "team") as library:
        assert ([s.clips for s in library.speakers()], library.unfinished()) == ([10], {})


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an alarm signal")
def test_ctrl_c_is_heard_while_waiting_for_a_lock(interrupted):
    def stop(*_):
        other.rollback()
        raise KeyboardInterrupt

    with SpeakerLibrary(interrupted) as library, closing(sqlite3.connect(interrupted)) as other:
        other.execute("BEGIN EXCLUSIVE")
        usual = signal.signal(signal.SIGALRM, stop)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            library.speakers()
        signal.signal(signal.SIGALRM, usual)
        with library._store.reading() as sql:
            assert sql.execute("PRAGMA busy_timeout").fetchone()[0] <= 500
