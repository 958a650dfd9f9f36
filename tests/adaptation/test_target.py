"""An older model gives way to the adapted one, and nothing else does."""

import os
import shutil
from itertools import count
from pathlib import Path

import pytest
from support.commands import kowairo
from support.examples import VOICES
from support.htk import SMALL, write_small

from kowairo.adaptation.formats import open_model
from kowairo.adaptation.sphinx import default_folder
from kowairo.adaptation.target import Target
from kowairo.errors import UsageError
from kowairo.runtime.folders import contents, updating


def files(folder):
    return {path.name: path.read_bytes() for path in contents(folder)}


def make(folder, content):
    folder.mkdir()
    for name, data in content.items():
        (folder / name).write_bytes(data)
    return folder


def test_force_keeps_notes_and_inputs_and_leaves_no_stale_file(tmp_path):
    out = shutil.copytree(VOICES / "ben", tmp_path / "model")
    (out / "README").write_text("mine")
    (out / "extra.dict").write_text("kowairo K OW W AY R OW\n")
    mine = files(out)
    shutil.copyfile(default_folder() / "means", out / "means")
    for stale in "feature_transform", "mixture_weights", "hmmdefs":
        (out / stale).write_text("of the old model")
    run = kowairo("adapt", out, "--out", out, "--dict", out / "extra.dict", "--force", "--no-check")
    assert (run.status, run.err) == (0, "")
    assert set(os.listdir(out)) == {*mine, *os.listdir(default_folder())}  # noqa: PTH208
    assert files(out).items() >= mine.items()
    assert files(out)["means"] != files(default_folder())["means"]
    assert kowairo("transcribe", out / "1.ogg", "--model", out).status == 0


@pytest.mark.parametrize("name", ["means", "mdef", "hmmdefs"])
def test_a_name_does_not_make_a_model(name, tmp_path):
    out = make(tmp_path / "notes", {name: b"~ 1.5 on average"})
    for path in out, out / name:
        with pytest.raises(UsageError, match="no acoustic model"):
            Target(path, open_model(None)).check(overwrite=True)


@pytest.mark.parametrize("model", ["hmmdefs", "folder"])
def test_an_htk_model_replaces_another(model, tmp_path, rng):
    write_small(tmp_path, rng)
    make(tmp_path / "folder", {"hmmdefs": SMALL.encode()})
    old = {"hmmdefs": SMALL.encode(), "macros": b"~o <VecSize> 3", "tiedlist": b"gone\n"}
    out = make(tmp_path / "old", old | {"notes": b"mine"})
    command = "adapt", tmp_path / "list.scp", "--dict", tmp_path / "dict", "--force"
    right, wrong = (out, out / "hmmdefs")[:: 1 if model == "folder" else -1]
    assert kowairo(*command, "--model", tmp_path / model, "--out", wrong).status == 2
    assert kowairo(*command, "--model", tmp_path / model, "--out", right).status == 0
    assert open_model(right).model.means.min() > -3.9
    assert {*files(out)} == {"notes", *(["hmmdefs"] if model == "folder" else old)}


OLD = {"means": b"old", "sendump": b"old", "notes": b"mine"}
NEW = {"means": b"new", "mixture_weights": b"new"}


def update(folder):
    with updating(folder, ["means", "sendump", "mixture_weights"]) as draft:
        make(draft, NEW | {"notes": b"the source's"})


def test_between_any_two_steps_the_folder_is_as_before_or_after(tmp_path, monkeypatch):
    """As a kill would find it, and as Ctrl-C leaves it. A second run then finishes."""
    after, seen = NEW | {"notes": b"mine"}, []

    def watched(call):
        def step(*args, **options):
            seen.append(files(folder))
            if len(seen) == stop:
                raise KeyboardInterrupt
            return call(*args, **options)

        return step

    for stop in count(1):
        folder = make(tmp_path / str(stop), OLD)
        seen.clear()
        with monkeypatch.context() as patch:
            for name in "rename", "replace", "symlink", "unlink":
                patch.setattr(os, name, watched(getattr(os, name)))
            try:
                update(folder)
            except KeyboardInterrupt:
                pass
            else:
                break
        assert all(state in (OLD, after) for state in [*seen, files(folder)])
        update(folder)
        assert files(folder) == after
        assert not any(path.is_symlink() or path.is_dir() for path in folder.iterdir())
    assert OLD in seen
    assert {path.name for path in folder.iterdir()} == {*after}


def test_a_file_system_without_links(tmp_path, monkeypatch):
    def refuse(*args, **options):
        raise PermissionError

    monkeypatch.setattr(Path, "symlink_to", refuse)
    update(folder := make(tmp_path / "model", OLD))
    assert files(folder) == NEW | {"notes": b"mine"}
