"""Nothing is lost, the message is clear, and there is no traceback."""

import os
import shutil
import signal
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest
from support.commands import kowairo
from support.encoders import write_encoder
from support.examples import CLIPS, TALK, VOICES
from support.processes import finish, limit, start


def names(library):
    return [
        line["speaker"] for line in kowairo("speakers", "list", library, "--format", "jsonl").lines
    ]


@pytest.mark.parametrize("new", [False, True])
def test_two_writers_and_a_reader(team, tmp_path, new):
    path = tmp_path / "new" if new else team
    writers = [
        start("enroll", path, VOICES / "chiyo", "--speaker", "chiyo"),
        start("enroll", path, TALK, "--speaker", "all", "--force"),
    ]
    while not new and any(writer.poll() is None for writer in writers):
        run = kowairo("identify", path, CLIPS / "ben-1.ogg", "--format", "jsonl")
        assert run.lines[0]["candidates"][0]["speaker"] == "ben", run.err
    assert [finish(writer).status for writer in writers] == [0, 0]
    assert names(path) == (["all", "chiyo"] if new else ["ada", "all", "ben", "chiyo"])


@pytest.mark.parametrize("room", [0, 100_000, 400_000])
def test_a_full_disk_under_a_library(team, room):
    full = limit("FSIZE", team.stat().st_size + room)
    run = finish(start("enroll", team, VOICES, before=full))
    assert run.status == 1
    assert f"Error: {team}: " in run.err
    assert "disk" in run.err
    assert names(team) == ["ada", "ben"]
    assert kowairo("enroll", team, VOICES).status == 0


def test_a_full_disk_under_a_model_a_plot_or_temporary_files(tmp_path):
    assert kowairo("adapt", "--no-check", VOICES / "ada", "--out", tmp_path / "model").status == 0
    assert kowairo("track", CLIPS / "ada-1.ogg", "--plot", tmp_path / "who.png").status == 0
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    for room, named, *command in (
        (2_000_000, "model", "adapt", VOICES / "ben", "--out", tmp_path / "model", "--force"),
        (4000, "who.png", "track", "-", "--plot", tmp_path / "who.png"),
        (4000, tempfile.gettempdir(), "track", TALK),
    ):
        with TALK.open("rb") as audio:
            run = finish(start(*command, before=limit("FSIZE", room), stdin=audio))
        assert run.status == 1
        assert f"{named}: File too large" in run.err
    assert {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()} == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_under_the_output(team):
    with Path("/dev/full").open("w") as output:
        run = finish(start("identify", team, CLIPS, stdout=output))
    assert run.status != 0
    assert "the output: No space left" in run.err


def test_a_read_only_folder(team):
    """Root may write anywhere, so it gives way to another user, once everything has loaded."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(VOICES / "chiyo", folder / "chiyo")
        Path(shutil.copy(team, folder)).chmod(0o444)
        folder.chmod(0o555)
        before = f"""
import contextlib, encodings.utf_8_sig, io, os, kowairo.cli, kowairo.transcription.adapting
with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
    kowairo.cli.main(["track", {str(TALK)!r}])
os.getuid() or os.setuid(65534)
"""

        def run(*command):
            return finish(start(*command, before=before, cwd=folder))

        assert run("identify", "team", "chiyo", "--format", "jsonl").status == 0
        for named, *command in (
            ("team", "enroll", "team", "chiyo", "--speaker", "chiyo"),
            ("new", "enroll", "new", "chiyo", "--speaker", "chiyo"),
            ("team", "speakers", "remove", "team", "ada"),
            ("a.rttm", "track", "chiyo", "--rttm", "a.rttm"),
            ("model", "adapt", "chiyo", "--out", "model"),
        ):
            failed = run(*command)
            assert failed.status != 0
            assert f"{named}: " in failed.err
            assert any(cause in failed.err for cause in ("read-only", "readonly", "denied"))
        assert (folder / "team").read_bytes() == team.read_bytes()
        folder.chmod(0o700)


@pytest.mark.parametrize("job", ["enroll", "identify", "transcribe", "adapt"])
def test_ctrl_c(job, team, tmp_path, rng, full):
    command = {
        "enroll": ["enroll", team, *[VOICES] * 300],
        "identify": ["identify", team, *[CLIPS] * 1000, "--format", "jsonl"],
        "transcribe": ["transcribe", *[TALK] * 9, "--adapt", "--remember", "--library", team],
        "adapt": ["adapt", "--no-check", "--out", tmp_path / "model", tmp_path / "many"],
    }[job]
    for n in range(60 * (job == "adapt")):
        shutil.copytree(VOICES / "ada", tmp_path / "many" / "ada" / str(n))
    for seconds in rng.uniform(0.1, 3, 6 if full else 1):
        process = start(*command)
        time.sleep(seconds)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does, to the workers too
        assert finish(process, 20).status == 130
        assert names(team) == ["ada", "ben"]
        assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("seconds", [0.03, 0.06, 0.1, 0.15])
def test_ctrl_c_while_the_workers_start(seconds):
    code = """
import contextlib, time
from kowairo.runtime.workers import _Processes
with contextlib.suppress(KeyboardInterrupt), _Processes(2).lent() as executor:
    job = executor.submit(time.sleep, 30)
    print("loaded", file=sys.stderr, flush=True)
    job.result()
sys.exit()"""
    process = start(before=code)
    time.sleep(seconds)
    os.killpg(process.pid, signal.SIGINT)
    assert finish(process, 20) == (0, "", "")


@pytest.mark.parametrize("form", ["table", "jsonl", "csv"])
def test_a_closed_pipe(team, form):
    process = start("identify", team, CLIPS, "--format", form)
    process.stdout.close()
    assert process.stderr.read() == ""
    process.stderr.close()
    assert process.wait() in (1, 141)


def test_remove_leaves_nothing_in_the_file_or_beside_it(tmp_path):
    (folder := tmp_path / "library").mkdir()
    name, path, encoder = "Zofia Quillfeather", folder / "team", write_encoder(tmp_path / "e.onnx")
    shutil.copytree(VOICES, tmp_path / "voices")
    (tmp_path / "voices" / "ada").rename(tmp_path / "voices" / name)
    kowairo("enroll", path, tmp_path / "voices", "--encoder", encoder)
    kowairo("enroll", path, CLIPS / "ada-1.ogg", "--speaker", name)
    with closing(sqlite3.connect(path)) as sql:
        own = "(SELECT id FROM speakers WHERE name = ?)"
        blobs = [
            blob
            for query in (
                "SELECT features FROM pieces JOIN clips ON id = clip",
                "SELECT windows FROM embeddings JOIN clips ON id = clip",
                "SELECT model FROM models",
                "SELECT hash FROM clips",
            )
            for (blob,) in sql.execute(f"{query} WHERE speaker = {own}", (name,))
        ]
    marks = [name.encode(), *(blob[len(blob) // 2 :][:24] for blob in blobs)]
    marks = [mark for mark in marks if len(set(mark)) > 10]
    assert sum(mark in path.read_bytes() for mark in marks) > 15
    assert kowairo("speakers", "remove", path, name).status == 0
    assert list(folder.iterdir()) == [path]
    assert not [mark for mark in marks if mark in path.read_bytes()]
