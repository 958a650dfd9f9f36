import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.commands import kowairo
from support.htk import SMALL, write_small

from kowairo import adapt
from kowairo.adaptation.alignment import ForcedAligner
from kowairo.adaptation.formats import open_model
from kowairo.adaptation.graph import graph_of
from kowairo.adaptation.htk.model_set import Names
from kowairo.adaptation.htk.parameters import Kind, converted, read_parameters
from kowairo.adaptation.model import Hmm
from kowairo.errors import AudioError, ModelError


@pytest.fixture
def small(tmp_path, rng):
    return write_small(tmp_path, rng)


def test_a_shared_gaussian_moves_once(small):
    options = "--model", small / "hmmdefs", "--dict", small / "dict", "--out", small / "new"
    assert kowairo("adapt", small / "list.scp", *options).status == 0
    text, model = (small / "new").read_text(), open_model(small / "new").model
    assert_allclose(model.means, open_model(small / "hmmdefs").model.means + 0.5, atol=0.15)
    assert (len(model.means), text.count('~m "shared"')) == (3, 3)
    assert "~u" not in text  # Julius does not know it
    assert "<GConst> 3.675754" in text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SMALL[:-20], "line 1\\d: expected 9 numbers"),
        (SMALL.replace("<Variance> 2 1 1", "<InvCovar> 2 1 0 1"), "line 2: expected <VARIANCE>"),
        (SMALL.replace('~t "t" <EndHMM>', '~t "x" <EndHMM>'), "~t x is not defined"),
        (SMALL.replace("<Mean> 2 0 4", "<Mean> 999999999 0 4"), "expected 999999999 numbers"),
    ],
)
def test_a_damaged_model_names_the_place(tmp_path, text, cause):
    (tmp_path / "hmmdefs").write_text(text)
    with pytest.raises(ModelError, match=f"hmmdefs.*{cause}"):
        open_model(tmp_path / "hmmdefs")


def test_a_cut_off_feature_file_is_refused(small):
    (small / "0.mfc").write_bytes((small / "0.mfc").read_bytes()[:-8])
    with pytest.raises(AudioError, match="cut off"):
        read_parameters(small / "0.mfc")


def test_deltas_are_added_as_htk_added_them(corpora):
    frames, kind, rate = read_parameters(corpora / "htk/data/mfc/s1.mfc")
    assert (str(kind), rate) == ("MFCC_0_D_A", 100)
    assert_allclose(converted(frames[:, :13], Kind.named("MFCC_0"), kind), frames, atol=2e-3)


def test_alignment_agrees_with_hvite(corpora):
    """HVite's scores show that it ran on the monophones, with each word's last "sp" dropped."""
    folder = corpora / "htk"
    stored = open_model(folder / "hmm/hmm15", folder / "resources/tiedlist")
    lexicon, aligner = stored.lexicon(folder / "resources/dict-tri"), ForcedAligner(stored.model)
    hmms = {name: hmm for name, hmm in stored.model.topology.hmms.items() if name.isalpha()}
    topology = Names(hmms | {"kept": hmms["sp"], "sp": Hmm([0], np.eye(3, k=2))}, "sil")
    results, gaps = (folder / "mlf/recout.mlf").read_text(), []
    for name, body in re.findall(r'"\*/(\w+)\.rec"\n([^"]*)\n\.\n', results):
        starts, _, words, _ = zip(*map(str.split, body.splitlines()), strict=True)
        spelled = [
            [tuple("kept" if p == "sp" else p for p in lexicon.pronounce(w)[0])] for w in words
        ]
        frames = read_parameters(folder / f"data/mfc/{name}.mfc")[0]
        places = aligner.align(graph_of(spelled, topology), frames).words_by_frame
        gaps += [np.argmax(places == i) - int(start) // 100000 for i, start in enumerate(starts)]
    assert len(gaps) > 60
    # HVite gives the best path, and we give each frame's likeliest word.
    assert np.mean(np.abs(gaps) <= 1) > 0.95
    assert np.abs(gaps).max() <= 3


@pytest.mark.parametrize("name", ["hmm9", "hmm15"])
def test_adaptation_raises_the_likelihood_of_other_recordings(corpora, name, tmp_path):
    folder = corpora / "htk"
    model, tests = folder / "hmm" / name, [folder / f"data/mfc/test{i}.mfc" for i in range(1, 31)]
    options = {"dictionary": folder / "resources/dict", "transcripts": folder / "mlf/testwords.mlf"}
    assert adapt(tests[:20], tmp_path / "new", model, **options).gain > 0
    texts = dict(re.findall(r'"\*/(\w+)\.lab"\n([^.]*)', options["transcripts"].read_text()))

    def likelihood(path):
        stored = open_model(path, None, options["dictionary"])
        lexicon, aligner = stored.lexicon(options["dictionary"]), ForcedAligner(stored.model)
        graphs = (
            graph_of([w for _, w in lexicon.spell(texts[t.stem])], stored.model.topology)
            for t in tests[20:]
        )
        return sum(
            aligner.align(g, read_parameters(t)[0]).log_likelihood
            for g, t in zip(graphs, tests[20:], strict=True)
        )

    assert likelihood(tmp_path / "new") > likelihood(model)
    assert_array_equal(
        open_model(tmp_path / "new").model.variances, open_model(model).model.variances
    )
