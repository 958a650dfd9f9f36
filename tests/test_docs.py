"""The examples in the documentation run."""

import re
import shlex

import pytest
from support.commands import kowairo
from support.examples import ROOT

PAGES = ["README.md", "docs/speakers.md", "docs/mixtures.md", "docs/adaptation.md"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    blocks, names = (
        re.findall(r"```(python|sh)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S),
        {},
    )
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        elif page != "README.md":  # its commands install, or name the reader's own files
            for line in code.splitlines():
                run = kowairo(*shlex.split(line)[1:])
                assert run.status == 0, run.err


def test_the_readme_shows_what_its_example_prints(monkeypatch):
    monkeypatch.chdir(ROOT)
    shown = re.search(r"```text\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    printed = kowairo("identify", "examples/voices", "examples/clips").out
    assert all(line[:-3] in printed for line in shown.splitlines())
