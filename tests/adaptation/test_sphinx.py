import shutil
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pocketsphinx import Decoder
from support import sphinxtrain
from support.examples import CLIPS, samples_of
from support.spoken import TESTDATA, needs_testdata

from kowairo import adapt
from kowairo.adaptation.alignment import ForcedAligner
from kowairo.adaptation.formats import open_model
from kowairo.adaptation.graph import graph_of
from kowairo.adaptation.sphinx import binary, default_folder
from kowairo.adaptation.sphinx.features import pcm
from kowairo.corpus import read_source
from kowairo.errors import ModelError

KINDS = {
    "tied": (default_folder(), "goforward.raw", {}),
    "continuous": (
        TESTDATA / "an4_ci_cont",
        "goforward.raw",
        {"lm": "turtle.lm.bin", "dict": "turtle.dic"},
    ),
    "semi-continuous": (
        TESTDATA / "tidigits/hmm",
        "tidigits/dhd.2934z.raw",
        {"lm": "tidigits/lm/tidigits.lm.bin", "dict": "tidigits/lm/tidigits.dic"},
    ),
}


def decoded(folder, kind):
    """The stock decoder's words, their times and their scores."""
    _, audio, files = KINDS[kind]
    options = {name: str(TESTDATA / file) for name, file in files.items()}
    decoder = Decoder(hmm=str(folder), loglevel="FATAL", seed=1, **options)
    decoder.start_utt()
    decoder.process_raw((TESTDATA / audio).read_bytes(), full_utt=True)
    decoder.end_utt()
    return [(s.word, s.start_frame, s.ascore) for s in decoder.seg()]


@needs_testdata
@pytest.mark.parametrize("kind", KINDS)
def test_a_model_read_and_written_again_decodes_the_same(kind, tmp_path):
    stored = open_model(KINDS[kind][0])
    stored.write(replace(stored.model, weights=stored.model.weights.copy()), tmp_path / "again")
    again = open_model(tmp_path / "again").model
    assert_array_equal(again.means, stored.model.means)
    assert_allclose(again.weights, stored.model.weights, atol=2e-7)
    before = decoded(stored.path, kind)
    assert len(before) > 4
    assert decoded(tmp_path / "again", kind) == before


@pytest.mark.needs("pocketsphinx_mdef_convert")
def test_a_text_definition_equals_the_binary_one(english, tmp_path):
    folder = shutil.copytree(default_folder(), tmp_path / "model")
    sphinxtrain.run(folder, "pocketsphinx_mdef_convert", f"-text {default_folder()}/mdef mdef")
    text, own = open_model(folder).model.topology, english.model.topology
    for name in "fillers", "contexts", "senones", "matrices":
        assert_array_equal(getattr(text, name), getattr(own, name))


@needs_testdata
def test_word_times_agree_with_the_decoder(english, lexicon):
    samples = np.fromfile(TESTDATA / "goforward.raw", "<i2") / 32768
    frames = english.front_end.frames(english.front_end.cepstra(samples))
    graph = graph_of(
        [word for _, word in lexicon.spell("go forward ten meters")], english.model.topology
    )
    places = ForcedAligner(english.model).align(graph, frames).words_by_frame
    theirs = [start for word, start, _ in decoded(default_folder(), "tied") if word[0].isalpha()]
    assert_allclose([np.argmax(places == i) for i in range(4)], theirs, atol=2)


def test_cepstra_are_those_of_a_fresh_decoder_whatever_came_before(english, tmp_path):
    samples = samples_of(CLIPS / "ada-1.ogg")
    decoder = Decoder(mfclogdir=str(tmp_path), loglevel="FATAL")
    decoder.start_utt()
    decoder.process_raw(pcm(samples), full_utt=True)
    decoder.end_utt()
    english.front_end.cepstra(samples_of(CLIPS / "ben-1.ogg"))
    theirs = np.fromfile(next(tmp_path.iterdir()), ">f4")[1:].reshape(-1, 13)
    assert_array_equal(english.front_end.cepstra(samples), theirs)
    means = np.array(decoder.get_cmn().split(","), float)
    assert_allclose(english.front_end.frames(theirs)[:, :13], theirs - means, atol=1e-3)


@needs_testdata
def test_a_feature_transform_is_applied_as_the_decoder_applies_it(tmp_path, rng):
    """Columns in another order, in the features and in the model, change nothing for either."""
    plain, order = open_model(KINDS["continuous"][0]), rng.permutation(39)
    folder = shutil.copytree(plain.path, tmp_path / "model")
    binary.write_array(folder / "feature_transform", np.eye(39)[None, order])
    for name in "means", "variances":
        binary.write_gaussians(folder / name, getattr(plain.model, name)[:, None, order], [0, 39])
    assert [w[:2] for w in decoded(folder, "continuous")] == [
        w[:2] for w in decoded(plain.path, "continuous")
    ]
    cepstra = rng.normal(size=(20, 13))
    assert_allclose(
        open_model(folder).front_end.frames(cepstra), plain.front_end.frames(cepstra)[:, order]
    )


@needs_testdata
@pytest.mark.parametrize("kind", ["continuous", "semi-continuous"])
def test_other_kinds_of_model_adapt(kind, tmp_path):
    if kind == "continuous":
        source, dictionary = TESTDATA / "cards" / "cards.fileids", None
    else:
        source = [
            u for u in read_source(TESTDATA / "tidigits/tidigits.ctl") if u.id.startswith("man")
        ]
        dictionary = TESTDATA / "tidigits/lm/tidigits.dic"
    report = adapt(source, tmp_path / "model", KINDS[kind][0], dictionary=dictionary, check=False)
    assert (report.left_out, report.gain > 0.3) == ([], True)
    assert decoded(tmp_path / "model", kind) != decoded(KINDS[kind][0], kind)


@pytest.mark.parametrize("damage", ["cut", "foreign", "huge count", "missing"])
@pytest.mark.parametrize("name", ["means", "variances", "mdef", "sendump", "transition_matrices"])
def test_a_damaged_file_is_named(name, damage, tmp_path):
    folder = shutil.copytree(default_folder(), tmp_path / "model")
    data, at = (folder / name).read_bytes(), {"mdef": 1068, "sendump": 0}.get(name, 44)
    (folder / name).unlink()
    if damage != "missing":
        huge = data[:at] + b"\xff\xff\xff\x7f" + data[at + 4 :]
        forms = {
            "cut": data[: len(data) // 2],
            "foreign": (CLIPS / "ada-1.ogg").read_bytes(),
            "huge count": huge,
        }
        (folder / name).write_bytes(forms[damage])
    with pytest.raises(ModelError, match=f"model/({name}|mixture_weights): "):
        open_model(folder)
