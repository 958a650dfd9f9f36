import csv

import pytest
from support.commands import kowairo
from support.examples import CLIPS, VOICES

from kowairo import evaluate, study_sharing
from kowairo.errors import UsageError
from kowairo.evaluation import sharing


@pytest.fixture
def labels(tmp_path):
    """The example clips, with one of ben's labelled as ada's."""
    names = {clip: clip.stem[:-2] for clip in sorted(CLIPS.iterdir())} | {
        CLIPS / "ben-2.ogg": "ada"
    }
    path = tmp_path / "labels.csv"
    path.write_text("path,speaker\n" + "".join(f"{clip},{name}\n" for clip, name in names.items()))
    return path


def test_evaluate_counts_errors_and_strangers(labels):
    result = evaluate(VOICES, labels)
    assert (result.error.errors, result.error.total, result.confusions) == (
        1,
        6,
        [("ada", "ben", 1)],
    )
    assert (result.admitted.errors, result.admitted.total) == (1, 7)


def test_the_report_needs_nothing_else(labels, tmp_path):
    run = kowairo(
        "evaluate", VOICES, labels, "--report", tmp_path / "page.html", "--format", "jsonl"
    )
    page = (tmp_path / "page.html").read_text("utf-8")
    assert run.lines[0]["error_low"] < run.lines[0]["error_rate"] == pytest.approx(1 / 6, abs=1e-5)
    assert page.count("src=") == page.count('src="data:image/png') == 3


def test_the_sharing_study_resumes_and_gives_the_same_numbers(labels, tmp_path, monkeypatch):
    def interrupt(stage, done, total):
        if stage == "Studying" and done == total - 2:
            raise KeyboardInterrupt

    report, measure, cells = tmp_path / "study.html", sharing._measure, []
    with pytest.raises(KeyboardInterrupt):
        study_sharing(VOICES, labels, report, quick=True, progress=interrupt)
    assert not report.exists()
    monkeypatch.setattr(sharing, "_measure", lambda *args: cells.append(args[-1]) or measure(*args))
    run = kowairo("study", "sharing", VOICES, labels, "--report", report, "--quick")
    assert cells == sharing.grid(quick=True)[-2:]
    assert "stranger: has no speech to train on" in run.err
    rows = list(csv.DictReader(report.with_suffix(".csv").read_text().splitlines()))
    assert len(rows) == len(sharing.grid(quick=True)) + 6
    assert {row["errors"] for row in rows if row["share"] == "1.0"} == {"1"}
    assert report.read_text("utf-8").count("<img") == 3
    assert not report.with_suffix(".progress").exists()


def test_a_study_never_overwrites_a_table_of_the_user(labels):
    with pytest.raises(UsageError, match=r"labels\.csv: this exists, and is not"):
        study_sharing(VOICES, labels, labels.with_suffix(".html"))
