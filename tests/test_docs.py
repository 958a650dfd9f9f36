"""The examples in the documentation run."""

import inspect
import re
import shlex

import pytest
import typer
from support.commands import kowairo
from support.examples import ROOT

import kowairo as package
from kowairo.cli import app

GUIDES = "archive", "speakers", "tracking", "transcripts", "mixtures", "adaptation", "clusters"
PAGES = ["README.md", *(f"docs/{guide}.md" for guide in GUIDES)]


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


def test_the_reference_has_every_command_and_name():
    page = (ROOT / "docs/reference.md").read_text("utf-8")
    commands = typer.main.get_command(app).commands
    assert not [name for name in (*commands, *package.__all__) if f"`{name}" not in page]


def test_a_notebook_can_show_each_signature():
    """An annotation that names something imported only for mypy would raise."""
    public = [getattr(package, name) for name in package.__all__]
    public += [
        member for own in public for _, member in inspect.getmembers(own, inspect.isfunction)
    ]
    shown = {f.__qualname__: inspect.signature(f) for f in public if inspect.isfunction(f)}
    assert "recording" in shown["Archive.transcript"].parameters


def test_links_lead_somewhere():
    for page in ROOT / "README.md", *ROOT.glob("docs/*.md"):
        for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
            target = page.parent / (file or page.name)
            assert target.exists(), (page, file)
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
                assert anchor in [title.lower().replace(" ", "-") for title in titles], page
