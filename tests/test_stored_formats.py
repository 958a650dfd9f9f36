"""Files that earlier releases wrote from the synthetic example. Never make them again."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.commands import kowairo
from support.examples import CLIPS, VOICES

from kowairo import SpeakerLibrary, load_estimator

FIXTURES = Path(__file__).parent / "fixtures"


def test_a_library_of_format_1_is_read_untouched_and_upgraded_by_a_write(tmp_path):
    path = Path(shutil.copy(FIXTURES / "format-1.kowairo", tmp_path))
    with SpeakerLibrary(path) as library:
        found = library.identify(CLIPS / "ada-1.ogg")
        assert (found.speaker, found.score) == ("ada", pytest.approx(0.9935, abs=1e-3))
        assert library.adaptation("ada", "any model") is None
    assert path.read_bytes() == (FIXTURES / "format-1.kowairo").read_bytes()

    assert kowairo("enroll", path, VOICES / "ada" / "2.ogg", "--speaker", "ada").status == 0
    with SpeakerLibrary(path) as library:
        assert [(s.name, s.clips) for s in library.speakers()] == [("ada", 2), ("ben", 1)]
        assert library.identify(CLIPS / "ben-1.ogg").speaker == "ben"
        library.add_adaptation("ben", "a model", np.ones(3))
        assert library.adaptation("ben", "a model").tolist() == [1, 1, 1]


def test_a_library_of_format_2_has_its_encoder_and_adaptation(tmp_path):
    path = shutil.copy(FIXTURES / "format-2.kowairo", tmp_path)
    shutil.copy(FIXTURES / "tiny.onnx", tmp_path)
    with SpeakerLibrary(path) as library:
        assert library.verify("ada", CLIPS / "ada-1.ogg").accepted
        assert not library.verify("ada", CLIPS / "ben-1.ogg").accepted
        assert library.encoder.path == tmp_path / "tiny.onnx"
        assert library.adaptation("ada", "a model").tolist() == [0, 1, 2]


def test_an_estimator_of_format_1_scores_as_it_did():
    model = load_estimator(FIXTURES / "format-1.npz")
    assert (model.n_factors, model.tie) == (2, "noise")
    expected = [-14.04274148, -13.25517455, -15.38088433]
    np.testing.assert_allclose(model.score_samples(model.means_), expected, atol=1e-7)
