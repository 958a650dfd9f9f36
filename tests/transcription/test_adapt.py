import shutil
from functools import partial

import numpy as np
import pytest
from support import stock
from support.commands import kowairo
from support.examples import VOICES, samples_of
from support.sounds import write
from support.spoken import TESTDATA, needs_testdata, recordings

from kowairo import Method, transcribe
from kowairo import adapt as checked_adapt
from kowairo.adaptation.formats import open_model
from kowairo.adaptation.sphinx import SphinxModel, default_folder
from kowairo.corpus import read_source
from kowairo.errors import SourceError

JSONL = "--format", "jsonl"
QUICK = "--no-check"
adapt = partial(checked_adapt, check=False)


@pytest.fixture
def folder(tmp_path):
    return recordings(tmp_path)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    out = tmp_path_factory.mktemp("clean") / "model"
    run = kowairo("adapt", QUICK, VOICES, "--speaker", "ben", "--out", out, *JSONL)
    assert (run.status, run.err) == (0, "")
    return out, run.lines[0]


def means(folder):
    return (folder / "means").read_bytes()


def test_it_says_what_it_used_and_chose(clean):
    out, line = clean
    assert (line["utterances"], line["left_out"]) == (4, 0)
    assert line["classes"] >= 1
    assert line["held_out_gain"] > 0
    assert {file.name for file in out.iterdir()} == {
        file.name for file in default_folder().iterdir()
    }
    assert means(out) != means(default_folder())


@pytest.mark.parametrize("form", ["typed", "sphinx", "kaldi text", "table"])
def test_transcripts_as_people_save_them_give_the_same_model(folder, clean, form):
    texts, source, options = {}, folder, []
    for file in sorted(folder.glob("*.txt"), reverse=True):
        texts[file.stem] = file.read_text().strip().replace("six", "6").replace("three", "3")
        file.unlink()

    def save(name, lines):
        (folder / name).write_bytes(("\ufeff" + "\r\n\r\n".join(lines) + "\r\n").encode())

    if form == "typed":
        for key, text in texts.items():
            save(f"{key}.lab", f"“{text.upper()}”".split(", "))
    elif form == "sphinx":
        save(source := folder / "my.fileids", sorted(texts))
        save("my.transcription", [f"<s> {text} </s> ({key})" for key, text in texts.items()])
    elif form == "table":
        save(
            source := folder / "my.csv",
            ["Text;Path", *(f"{texts[key]};{key}.ogg" for key in sorted(texts))],
        )
    else:
        save("text", [f"{key}\t{text}" for key, text in texts.items()])
        options = ["--transcripts", folder / "text"]
    assert kowairo("adapt", QUICK, source, "--out", folder.parent / "model", *options).status == 0
    assert means(folder.parent / "model") == means(clean[0])


def test_unknown_words_get_one_summary_and_the_rest_is_used(folder):
    for name, word in ("1.txt", "ferry"), ("3.txt", "window"):
        (folder / name).write_text((folder / name).read_text().replace(word, "Zxqv"))
    run = kowairo("adapt", QUICK, folder, "--out", folder.parent / "model", *JSONL)
    assert (run.status, run.lines[0]["utterances"]) == (0, 4)
    assert run.err.count("zxqv (2)") == 1
    assert "--dict" in run.err


@needs_testdata
def test_missing_and_wrong_transcripts_are_named(tmp_path):
    folder = shutil.copytree(TESTDATA / "librivox", tmp_path / "librivox")
    lines = (folder / "transcription").read_text().splitlines()
    wrong = lines[1].partition("(")[0] + lines[3][lines[3].index("(") :]
    (folder / "transcription").write_text("\n".join([*lines[:3], wrong]))
    run = kowairo("adapt", QUICK, folder / "fileids", "--out", tmp_path / "model", *JSONL)
    assert (run.status, run.lines[0]["utterances"]) == (1, 3)
    assert "0920: the transcript does not fit" in run.err
    assert "0930: it has no transcript" in run.err


def test_with_nothing_usable_no_model_is_written(tmp_path):
    write(tmp_path / "in" / "a.wav", np.zeros(16000))
    (tmp_path / "in" / "a.txt").write_text("hello")
    with pytest.raises(SourceError, match=r"a\.wav: no speech"):
        adapt(tmp_path / "in", tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_one_short_utterance_leaves_the_model_as_it_was(folder):
    assert adapt(folder, folder.parent / "model", limit=1).priors == {}
    before, after = (open_model(path).model for path in (None, folder.parent / "model"))
    assert np.array_equal(before.means, after.means)
    assert np.array_equal(before.weights, after.weights)


def test_one_long_recording_is_cut_so_that_parts_can_be_held_out(folder, tmp_path):
    write(tmp_path / "long" / "all.wav", np.tile(samples_of(folder), 4))
    (tmp_path / "long" / "all.txt").write_text(
        4 * "".join(f.read_text() for f in sorted(folder.glob("*.txt")))
    )
    report = adapt(tmp_path / "long", tmp_path / "model")
    assert (report.utterances, report.left_out, report.gain > 0) == (1, [], True)


@pytest.mark.parametrize("stage", ["mllr", "vfs", "map", "weights"])
def test_each_stage_works_alone(folder, stage):
    report = adapt([folder, folder], folder.parent / "model", method=Method(3, stages=[stage]))
    assert (list(report.priors), report.classes) == ([stage], 3 * (stage == "mllr"))
    before, after = (open_model(path).model for path in (None, folder.parent / "model"))
    assert np.array_equal(before.means, after.means) == (stage == "weights")
    assert np.array_equal(before.weights, after.weights) == (stage != "weights")


def test_nothing_is_overwritten_unasked(folder, clean, tmp_path):
    old = shutil.copytree(default_folder(), tmp_path / "old")
    for options, cause in [
        (["--out", old], "--force"),
        (["--out", old, "--model", old, "--force"], "the model to adapt from"),
        (["--out", folder, "--force"], "no acoustic model"),
    ]:
        run = kowairo("adapt", QUICK, folder, *options)
        assert (run.status, cause in run.err) == (2, True)
    assert means(old) == means(default_folder())
    assert kowairo("adapt", QUICK, folder, "--out", old, "--force").status == 0
    assert means(old) == means(clean[0])


def test_a_failure_while_writing_leaves_the_old_model(folder, tmp_path, monkeypatch):
    def half_written(self, model, target):
        target.mkdir()
        raise OSError(28, "No space left on device")

    old = shutil.copytree(default_folder(), tmp_path / "old")
    monkeypatch.setattr(SphinxModel, "write", half_written)
    run = kowairo("adapt", QUICK, folder, "--out", old, "--force")
    assert (run.status, "old: No space left" in run.err) == (1, True)
    assert (sorted(tmp_path.iterdir()), means(old)) == ([old, folder], means(default_folder()))


def test_several_speakers_need_a_choice(tmp_path):
    run = kowairo("adapt", QUICK, VOICES, "--out", tmp_path / "model")
    assert (run.status, "3 speakers: ada, ben, chiyo" in run.err) == (2, True)


@pytest.mark.parametrize(
    ("options", "most"), [({"limit": 50}, 0.3), ({"unsupervised": True}, 0.85)], ids=str
)
def test_it_cuts_the_word_error_of_real_speakers(corpora, tmp_path, options, most):
    (grammar := tmp_path / "digits.gram").write_text(stock.DIGITS)
    options, errors = (
        options | ({"grammar": grammar} if "unsupervised" in options else {}),
        np.zeros(2),
    )
    for speaker in "george", "jackson", "theo":
        adapt(corpora / "digits/adapt", tmp_path / speaker, speaker=speaker, **options)
        tests = [u for u in read_source(corpora / "digits/test") if u.speaker == speaker]
        errors += [stock.errors(m, tests, grammar)[0].sum() for m in (None, tmp_path / speaker)]
    assert errors[1] < most * errors[0]


def test_a_recogniser_that_is_mostly_wrong_is_left_as_it_was(corpora, tmp_path):
    report = adapt(
        corpora / "accents/adapt", tmp_path / "model", speaker="s0036", limit=4, unsupervised=True
    )
    assert (report.priors, report.trusted < 0.65) == ({}, True)


def test_transcribe_loads_the_adapted_model(clean):
    (before,), (after,) = (
        transcribe(VOICES / "ben" / "3.ogg", model) for model in (None, clean[0])
    )
    assert "measure the window" in after.text
    assert before.text != after.text


def test_a_small_vocabulary_gets_lighter_priors_and_more_classes(folder, clean):
    free, small = (adapt([folder] * n, folder.parent / f"model{n}") for n in (1, 2))
    assert small.priors["weights"] < free.priors["weights"]
    assert small.classes > free.classes


def test_the_papers_estimator_is_mllr_alone_with_no_prior(folder):
    options = "--estimator", "ml", "--classes", 2, "--out", folder.parent / "model"
    assert kowairo("adapt", QUICK, folder, *options, *JSONL).lines[0]["stages"] == "mllr"
    adapt(folder, folder.parent / "ours", method=Method(2, stages=["mllr"]))
    old, theirs, ours = (
        open_model(path).model.means for path in (None, options[-1], folder.parent / "ours")
    )
    assert np.linalg.norm(theirs - old) > 1.01 * np.linalg.norm(ours - old) > 0
    assert kowairo("adapt", folder, "--out", folder / "m", "--estimator", "best").status == 2
