import csv
import io
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from support.commands import kowairo
from support.examples import CLIPS, VOICES, samples_of
from support.sounds import write

JSONL = "--format", "jsonl"


@pytest.fixture(scope="module")
def enrolled(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "team.kowairo"
    assert kowairo("enroll", path, VOICES).status == 0
    return path


@pytest.fixture
def library(enrolled, tmp_path):
    return shutil.copy(enrolled, tmp_path / "team.kowairo")


def test_identify_prints_a_line_a_clip(enrolled):
    run = kowairo("identify", enrolled, CLIPS, *JSONL, "--top", 2)
    assert (run.status, run.err) == (0, "")
    assert [line["id"] for line in run.lines] == [str(path) for path in sorted(CLIPS.iterdir())]
    assert [line["speaker"] for line in run.lines] == [
        "ada",
        "ada",
        "ben",
        "ben",
        "chiyo",
        "chiyo",
        None,
    ]
    assert run.lines[0]["candidates"][0] == {"speaker": "ada", "score": run.lines[0]["score"]}
    assert kowairo("identify", VOICES, CLIPS, *JSONL, "--top", 2).lines == run.lines
    assert "(unknown)" in kowairo("identify", enrolled, CLIPS).out
    assert "(unknown)" not in kowairo("identify", enrolled, CLIPS, "--closed-set").out


def test_a_bad_file_gets_an_error_and_the_others_go_on(enrolled, tmp_path):
    silent = write(tmp_path / "silent.wav", np.zeros(16000))
    run = kowairo("identify", enrolled, silent, tmp_path / "gone.wav", CLIPS / "ada-1.ogg", *JSONL)
    assert run.status == 1
    assert run.lines[0] == {"id": str(silent), "error": "no speech"}
    assert "No such file" in run.lines[1]["error"]
    assert run.lines[2]["speaker"] == "ada"


def test_rows_of_one_file_are_told_apart_by_their_times(enrolled, tmp_path):
    first, second = samples_of(CLIPS / "ada-1.ogg"), samples_of(CLIPS / "ben-1.ogg")
    write(tmp_path / "both.wav", np.r_[first[:48000], second])
    (tmp_path / "rows.csv").write_text("path,start,end\nboth.wav,3,\nboth.wav,0,3\n")
    lines = kowairo("identify", enrolled, tmp_path / "rows.csv", *JSONL).lines
    assert [(line["start"], line["speaker"]) for line in lines] == [(3, "ben"), (0, "ada")]


def test_verify_exits_with_1_on_a_rejection(enrolled):
    assert kowairo("verify", enrolled, "ada", CLIPS / "ada-1.ogg").status == 0
    run = kowairo("verify", enrolled, "ada", CLIPS / "ada-1.ogg", CLIPS / "ben-1.ogg", *JSONL)
    assert (run.status, [line["accepted"] for line in run.lines]) == (1, [True, False])


def test_list_rename_and_remove(library):
    assert kowairo("speakers", "rename", library, "ada", "Ada").status == 0
    assert kowairo("speakers", "remove", library, "ben").status == 0
    lines = kowairo("speakers", "list", library, *JSONL).lines
    assert [(line["speaker"], line["clips"]) for line in lines] == [("Ada", 4), ("chiyo", 4)]


@pytest.mark.parametrize("name", ["=SUM(A1)", "[red]<b>x", "山田 太郎", "-1+1"])
def test_names_stay_plain_text(library, tmp_path, name):
    kowairo("speakers", "rename", library, "--", "ada", name)
    assert name in kowairo("identify", library, CLIPS).out
    (row, *_) = csv.DictReader(
        io.StringIO(kowairo("identify", library, CLIPS, "--format", "csv").out)
    )
    assert row["speaker"] == ("'" if name[0] in "=-" else "") + name
    (tmp_path / "test.tsv").write_text(f"path\tspeaker\n{CLIPS}/ben-1.ogg\t{name}\n", "utf-8")
    kowairo("evaluate", library, tmp_path / "test.tsv", "--report", tmp_path / "page.html")
    assert f"<td>{name.replace('<', '&lt;').replace('>', '&gt;')}</td>" in (
        tmp_path / "page.html"
    ).read_text("utf-8")


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names of any bytes")
def test_a_file_name_cannot_drive_the_terminal(enrolled, tmp_path):
    shutil.copy(CLIPS / "ada-1.ogg", tmp_path / "\x1b[2J\udce9.ogg")
    command = [sys.executable, "-m", "kowairo", "identify", enrolled, tmp_path]
    assert (
        rb"\x1b[2J\udce9.ogg  ada"
        in subprocess.run(command, capture_output=True, check=True).stdout
    )


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["enroll", "new", CLIPS], 2, "Nothing says who speaks"),
        (["enroll", "new", VOICES, "--factors", 2], 2, "go with --recipe paper"),
        (["enroll", "new", VOICES, "--recipe", "paper", "--factors", 12], 2, "1 to 11 factors"),
        (["enroll", "new", VOICES, "--recipe", "paper", "--tie", "x"], 2, "no structure 'x'"),
        (["enroll", "no/such/folder", VOICES], 1, "No such file"),
        (["enroll", VOICES, VOICES], 1, "this is a folder"),
        (["identify", "new", CLIPS], 1, "no such library"),
        (["identify", CLIPS / "ada-1.ogg", CLIPS], 1, "not a kowairo speaker library"),
        (["identify", VOICES, CLIPS, "--strangers", 5], 2, "between 0 and 1"),
        (["speakers", "remove", "new", "ada"], 1, "no such library"),
        (["evaluate", VOICES, VOICES, "--report", "no/page.html"], 2, "no folder no"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing(
    arguments, status, cause, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    run = kowairo(*arguments)
    assert (run.status, run.out) == (status, "")
    assert cause in run.err
    assert not list(tmp_path.iterdir())


def test_a_killed_enrolment_leaves_the_library_as_it_was(tmp_path):
    library = tmp_path / "team.kowairo"
    kowairo("enroll", library, VOICES / "ada", "--speaker", "ada")
    script = f"""
import os
from kowairo import SpeakerLibrary
from kowairo.library.store import Store
Store.drop_refinement = lambda *_: os.kill(os.getpid(), {getattr(signal, "SIGKILL", 9)})
SpeakerLibrary({str(library)!r}).enroll_all({str(VOICES)!r})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode != 0
    assert len(kowairo("speakers", "list", library, *JSONL).lines) == 1
    assert len(kowairo("enroll", library, VOICES, *JSONL).lines) == 3


@pytest.mark.parametrize(
    ("arguments", "unloaded"),
    [
        (["--help"], {"numpy", "av"}),
        (["identify", VOICES, CLIPS], {"numba", "scipy", "sklearn", "matplotlib"}),
    ],
)
def test_slow_imports_stay_off_the_common_paths(arguments, unloaded):
    command = [sys.executable, "-X", "importtime", "-m", "kowairo", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "typer" in loaded
    assert not loaded & unloaded
