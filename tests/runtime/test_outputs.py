"""Every output replaces one of its own kind, and nothing else."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from support.commands import kowairo
from support.examples import CLIPS, ROOT, VOICES

from kowairo import GaussianMixture, evaluate, plot_turns, study_sharing, train_background
from kowairo.diarization.turns import Turn
from kowairo.errors import UsageError
from kowairo.evaluation.page import write_page
from kowairo.evaluation.study import Study
from kowairo.voices.gmm import ubm_files

CLIP, LIBRARY = CLIPS / "ada-1.ogg", ROOT / "tests/fixtures/format-2.kowairo"
LINE = "SPEAKER ada-1 1 0.000 1.000 <NA> <NA> {} <NA> <NA>\n"
WRITERS = {
    "a.html": lambda path: write_page(path, "Title", []),
    "a.npz": lambda path: GaussianMixture().save(path),
    "b.npz": lambda path: ubm_files.save(path, {}, {}),
} | dict.fromkeys(
    ["a.png", "a.svg", "a.pdf"], lambda path: plot_turns([Turn("talk", 0, 1, "ada")], path)
)


def users_own(path):
    if path.suffix == ".npz":
        np.savez(path, X=np.ones(3))
    elif path.suffix == ".html":
        path.write_text('<!doctype html>\n<html lang="en"><style> body { }</style>On kowairo')
    else:
        Figure().savefig(path)


@pytest.mark.parametrize("name", WRITERS)
def test_an_output_replaces_only_its_own_kind(name, tmp_path):
    write, path = WRITERS[name], tmp_path / name
    path.touch(0o600)
    write(path)
    first = path.stat()
    write(path)
    assert path.stat().st_ino != first.st_ino
    assert path.stat().st_mode == first.st_mode
    assert os.name != "posix" or first.st_mode & 0o077 == 0
    other = WRITERS["b.npz" if name == "a.npz" else "a.npz"]
    for make in users_own, other, lambda path: shutil.copyfile(LIBRARY, path):
        path.unlink()
        make(path)
        before = path.read_bytes()
        with pytest.raises(UsageError, match="this exists, and is not"):
            write(path)
        assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("precious", [LIBRARY, CLIP])
def test_no_command_or_call_writes_over_a_library_or_a_recording(precious, tmp_path):
    file = shutil.copyfile(precious, tmp_path / "a.png")
    for command in (
        ["track", CLIP, "--force", "--rttm"],
        ["track", CLIP, "--force", "--plot"],
        ["evaluate", VOICES, VOICES, "--report"],
        ["adapt", VOICES / "ada", "--force", "--out"],
    ):
        run = kowairo(*command, file)
        assert (run.status, run.out) == (2, "")
        assert "a.png: this exists" in run.err
    with pytest.raises(UsageError, match="not a background model"):
        train_background(VOICES, file, overwrite=True)
    assert file.read_bytes() == precious.read_bytes()


def test_write_report_spares_a_library(tmp_path):
    file = shutil.copyfile(LIBRARY, tmp_path / "team")
    with pytest.raises(UsageError, match="not a report"):
        evaluate(VOICES, VOICES).write_report(file)
    assert file.read_bytes() == LIBRARY.read_bytes()


@pytest.mark.parametrize("name", ["a.html", "a.csv", "a.progress"])
def test_a_study_spares_each_file_of_its_names(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(UsageError, match=f"{name}: this exists"):
        study_sharing(VOICES, VOICES, tmp_path / "a.html")


def test_a_study_can_be_run_again_until_a_column_is_added(tmp_path):
    for error in 0.5, 0.25:
        study = Study(tmp_path / "a.html", ["error"])
        rows = study.run(lambda cell: [{"error": cell}], [error], [], lambda *_: None)
        study.finish("Title", [], rows)
    assert (tmp_path / "a.csv").read_text() == "error\n0.25\n"
    (tmp_path / "a.csv").write_text("error,note\n0.25,good\n")
    with pytest.raises(UsageError):
        Study(tmp_path / "a.html", ["error"])


@pytest.mark.parametrize(
    "typed",
    [
        LINE.format("ada"),
        LINE.format("Ada Lovelace"),
        "\ufeff;; checked by hand\r\n" + LINE.format("speaker-1"),
    ],
)
def test_what_was_typed_into_an_rttm_goes_only_with_force(typed, tmp_path):
    (file := tmp_path / "a.rttm").write_bytes(typed.encode())
    run = kowairo("track", CLIP, "--rttm", file)
    assert (run.status, file.read_bytes()) == (2, typed.encode())
    assert "--force" in run.err
    assert kowairo("track", CLIP, "--rttm", file, "--force").status == 0
    assert kowairo("track", CLIP, "--rttm", file).status == 0
    assert file.read_text() == kowairo("track", CLIP, "--format", "rttm").out


def test_the_names_of_the_library_need_no_force(tmp_path):
    (file := tmp_path / "a.rttm").write_text(LINE.format("ben") + LINE.format("speaker-2"))
    assert kowairo("track", CLIP, "--rttm", file, "--library", VOICES).status == 0
    assert file.read_text().split()[7] == "ada"


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "a.html")
    with ThreadPoolExecutor() as pool:
        page = pool.submit(pipe.read_text)
        write_page(pipe, "Title", [])
        assert "<h1>Title</h1>" in page.result()
    assert pipe.is_fifo()


@pytest.mark.parametrize("suffix", [".svg", ".png", ".pdf"])
def test_any_name_can_be_plotted(suffix, tmp_path):
    plot_turns([Turn("a\x01\x1b\udce9\uffff.wav", 0, 1, "b\x00\udce9n")], tmp_path / f"a{suffix}")
    if suffix == ".svg":
        texts = set(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
        assert {r"a\x01\x1b\udce9\uffff.wav", r"b\x00\udce9n"} <= texts
