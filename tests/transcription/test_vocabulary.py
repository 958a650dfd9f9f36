"""Dictionaries, and models as they differ from the English one."""

import os
import shutil

import numpy as np
import pytest
from pocketsphinx import Decoder
from support.commands import kowairo
from support.examples import CLIPS, VOICES, samples_of
from support.sounds import write
from support.spoken import TESTDATA, needs_testdata

from kowairo.adaptation.sphinx import SphinxModel, default_folder
from kowairo.adaptation.sphinx.features import pcm
from kowairo.transcription import Sphinx

CLIP, TXT = CLIPS / "ben-2.ogg", ("--format", "lines", "--no-speakers")
DIGITS = TESTDATA / "tidigits"


@pytest.fixture
def command(tmp_path):
    return write(tmp_path / "go.wav", np.fromfile(TESTDATA / "goforward.raw", "<i2") / 32768)


def test_a_few_words_leave_the_english_ones(tmp_path):
    (tmp_path / "dict").write_text("Kowairo K OW W AY R OW\nthe(2) DH IY\n<s> SIL\n")
    run = kowairo("transcribe", CLIP, "--dict", tmp_path / "dict", *TXT)
    assert run == kowairo("transcribe", CLIP, *TXT)
    assert len(run.out.split()) > 3


@needs_testdata
def test_an_added_word_can_be_heard(command, tmp_path):
    (tmp_path / "dict").write_text("fortenmeters AA\nfortenmeters F AO R W ER D T EH N M IY T ER Z")
    run = kowairo("transcribe", command, "--dict", tmp_path / "dict", *TXT)
    assert run.out == "go fortenmeters\n"


def test_one_mistake_among_many_added_words_is_refused(tmp_path):
    (tmp_path / "dict").write_text("".join(f"w{n} W AH N\n" for n in range(50)) + "two T UW1\n")
    run = kowairo("transcribe", CLIP, "--dict", tmp_path / "dict")
    assert (run.status, run.out) == (1, "")
    assert "the word two has the phone UW1" in run.err


@needs_testdata
def test_a_whole_dictionary_loads_as_in_the_stock_decoder(command, tmp_path, caplog):
    model, lm = TESTDATA / "an4_ci_cont", TESTDATA / "turtle.lm.bin"
    words = shutil.copyfile(TESTDATA / "turtle.dic", tmp_path / "robot.dic")
    stock = Decoder(hmm=str(model), lm=str(lm), dict=str(words), loglevel="FATAL")
    stock.start_utt()
    stock.process_raw(pcm(samples_of(command)), full_utt=True)
    stock.end_utt()
    run = kowairo("transcribe", command, "--model", model, "--lm", lm, "--dict", words, *TXT)
    assert (run.status, run.out) == (0, stock.hyp().hypstr + "\n")
    assert "'doing' ('NG'), 'finish' ('SH')" in caplog.text


@needs_testdata
def test_a_word_that_the_model_cannot_say_is_only_unknown():
    spelled = SphinxModel(TESTDATA / "an4_ci_cont").lexicon(None).spell("go shopping")
    assert [bool(pronunciations) for _, pronunciations in spelled] == [True, False]


@needs_testdata
def test_files_that_could_give_no_word_are_refused(command, tmp_path):
    lines = (DIGITS / "lm/tidigits.dic").read_text().splitlines()
    (tmp_path / "dict").write_text("\n".join(line[0].upper() + line[1:] for line in lines))
    for options, cause in (
        ([], "Give its --dict"),
        (["--dict", TESTDATA / "turtle.dic"], "which the acoustic model lacks"),
        (["--dict", tmp_path / "dict", "--lm", DIGITS / "lm/tidigits.lm.bin"], "has no word of"),
    ):
        run = kowairo("transcribe", command, "--model", DIGITS / "hmm", *options)
        assert (run.status > 0, run.out, cause in run.err) == (True, "", True)


@pytest.mark.parametrize("setting", ["-cmn live", ""])
def test_a_live_mean_is_taken_where_the_stock_decoder_settles(setting, tmp_path):
    model, samples = shutil.copytree(default_folder(), tmp_path / "live"), samples_of(CLIP)
    params = model / "feat.params"
    params.write_text(params.read_text().replace("-cmn batch", setting))
    stock, front_end = (
        Decoder(hmm=str(model), lm=None, loglevel="FATAL"),
        SphinxModel(model).front_end,
    )
    stock.set_align_text("the")
    cepstra = front_end.cepstra(samples)
    ours, gaps = (cepstra - front_end.frames(cepstra)[:, :13])[0], []
    for _ in range(12):
        gaps.append(np.abs(np.array(stock.get_cmn().split(","), float) - ours).max())
        stock.start_utt()
        stock.process_raw(pcm(samples), no_search=True, full_utt=True)
        stock.end_utt()
    assert gaps[-1] < 1 < 5 < gaps[0]
    assert Sphinx.of(model).recognise(samples) == Sphinx.of().recognise(samples)


def test_names_that_are_not_utf_8(tmp_path):
    try:
        (folder := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    except OSError, UnicodeError:
        pytest.skip("needs a file system that takes such names")
    model, again = folder / folder.name, folder / f"{folder.name} 2"
    files = {
        "dict": "kowairo K OW W AY R OW\n",
        "grammar": "#JSGF V1.0; grammar g; public <a> = kowairo;",
        "lm": "\\data\\\nngram 1=3\n\n\\1-grams:\n-1 <s>\n-1 </s>\n-1 kowairo\n\n\\end\\\n",
        "fsg": "FSG_BEGIN g\nNUM_STATES 2\nSTART_STATE 0\nFINAL_STATE 1\n"
        "TRANSITION 0 1 1.0 kowairo\nFSG_END\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    shutil.copytree(default_folder(), model)
    run = kowairo(
        "adapt", VOICES / "ben", "--model", model, "--out", again, "--no-check", "--format", "jsonl"
    )
    assert (run.status, run.lines[0]["utterances"]) == (0, 4)
    for option, name in ("--grammar", "grammar"), ("--grammar", "fsg"), ("--lm", "lm"):
        options = "--model", again, "--dict", folder / "dict", option, folder / name
        run = kowairo("transcribe", CLIP, *options, *TXT)
        assert (run.status, set(run.out.split())) == (0, {"kowairo"})
