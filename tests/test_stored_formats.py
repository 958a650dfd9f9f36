"""Files that releases wrote from the synthetic example. Never make them again."""

import io
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support.commands import kowairo
from support.examples import CLIPS, TALK, VOICES, samples_of
from support.sounds import write

from kowairo import Archive, SpeakerLibrary, load_estimator
from kowairo.library.speaker_library import store_of

FIXTURES = Path(__file__).parent / "fixtures"


def test_a_library_of_format_1_is_read_untouched_and_upgraded_by_a_write(tmp_path):
    path = Path(shutil.copy(FIXTURES / "format-1.kowairo", tmp_path))
    with SpeakerLibrary(path) as library:
        found = library.identify(CLIPS / "ada-1.ogg")
        assert (found.speaker, found.score) == ("ada", pytest.approx(0.99, abs=0.03))
        assert store_of(library).adaptation("ada", "any model") is None
    assert path.read_bytes() == (FIXTURES / "format-1.kowairo").read_bytes()

    assert kowairo("enroll", path, VOICES / "ada" / "2.ogg", "--speaker", "ada").status == 0
    with SpeakerLibrary(path) as library:
        assert [(s.name, s.clips) for s in library.speakers()] == [("ada", 2), ("ben", 1)]
        assert library.identify(CLIPS / "ben-1.ogg").speaker == "ben"
        store_of(library).add_adaptation("ben", "a model", np.ones(3))
        assert store_of(library).adaptation("ben", "a model").tolist() == [1, 1, 1]


def test_a_library_of_format_2_has_its_encoder_and_adaptation(tmp_path):
    path = shutil.copy(FIXTURES / "format-2.kowairo", tmp_path)
    shutil.copy(FIXTURES / "tiny.onnx", tmp_path)
    with SpeakerLibrary(path) as library:
        assert library.verify("ada", CLIPS / "ada-1.ogg").accepted
        assert not library.verify("ada", CLIPS / "ben-1.ogg").accepted
        assert library.encoder.path == tmp_path / "tiny.onnx"
        assert store_of(library).adaptation("ada", "a model").tolist() == [0, 1, 2]


def test_a_library_of_format_3_has_its_archive_and_knows_its_voices_again(tmp_path):
    path = shutil.copy(FIXTURES / "format-3.kowairo", tmp_path)
    shutil.copy(FIXTURES / "tiny.onnx", tmp_path)
    with SpeakerLibrary(path) as library:
        archive, said = (
            Archive(library),
            ["ada", "ben", "ada", "speaker-2", "ben", "speaker-2", "ada"],
        )
        assert [turn.speaker for turn in archive.find()] == said
        (turn,) = archive.find(text="last spring")
        assert (turn.speaker, turn.start, turn.end) == ("ben", 5.51, 10.52)
        word = archive.transcript("talk.ogg")[0].words[1]
        assert (word.text.strip(), word.end) == ("morning.", pytest.approx(0.8, abs=0.3))
        assert library.verify("ben", CLIPS / "ben-1.ogg").accepted
        assert not library.verify("ben", CLIPS / "ada-1.ogg").accepted
        assert store_of(library).adaptation("ada", "a model").tolist() == [0, 1, 2]

        assert [recording.status for recording in archive.index(TALK)] == ["moved"]
        (again,) = archive.index(write(tmp_path / "again.wav", samples_of(TALK)))
        assert (again.status, sorted(again.speakers)) == ("new", sorted(set(said)))


def rows(path, query):
    with closing(sqlite3.connect(path)) as sql:
        return sorted(sql.execute(query).fetchall())


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-2-paper"])
def test_upgrading_keeps_all_that_was_enrolled(name, tmp_path):
    old, new = (Path(shutil.copy(FIXTURES / f"{name}.kowairo", tmp_path / n)) for n in "ab")
    with SpeakerLibrary(new) as library:
        library.rename("ada", "ada")
    assert rows(new, "PRAGMA user_version") == [(3,)]
    assert rows(new, "PRAGMA foreign_key_check") == []
    for query in "SELECT * FROM arrays", "SELECT value FROM settings WHERE value != 'null'":
        assert rows(new, query) == rows(old, query)
    named = "JOIN speakers AS s ON s.id = speaker"
    assert rows(new, f"SELECT s.name, label, hash FROM clips {named}") == rows(
        old, "SELECT speaker, label, hash FROM clips WHERE enrolled"
    )
    models = rows(
        old,
        "SELECT speaker, model FROM models JOIN voices ON id = voice AND enrolled AND band >= 0",
    )
    assert set(models) <= set(rows(new, f"SELECT s.name, model FROM models {named}"))
    before = rows(old, "SELECT clip, features FROM pieces JOIN clips ON id = clip AND enrolled")
    after = rows(new, "SELECT clip, features, speech FROM pieces")
    for (_, packed), (_, *parts) in zip(before, after, strict=True):
        packed, values, speech = (np.load(io.BytesIO(blob)) for blob in (packed, *parts))
        np.testing.assert_array_equal(
            np.column_stack([values, speech])[:, : packed.shape[1]], packed
        )
    if name == "format-2":
        assert rows(new, "SELECT windows FROM embeddings") == rows(
            old, "SELECT windows FROM embeddings"
        )
        assert rows(new, f"SELECT name, model, statistics FROM adaptations {named}") == rows(
            old, "SELECT * FROM adaptations"
        )


def test_speech_that_an_interrupted_release_left_is_erased_on_opening(tmp_path):
    path = Path(shutil.copy(FIXTURES / "format-2-paper.kowairo", tmp_path))
    left = rows(path, "SELECT features FROM pieces JOIN clips ON id = clip AND NOT enrolled")
    traces = [b"chiyo", *(blob[200:232] for (blob,) in left)]
    assert sum(trace in path.read_bytes() for trace in traces) > 3
    assert [
        line["speaker"] for line in kowairo("speakers", "list", path, "--format", "jsonl").lines
    ] == ["ada", "ben"]
    assert not any(trace in path.read_bytes() for trace in traces)


def test_an_old_calibration_is_kept_unused_and_the_user_is_told(tmp_path):
    path = Path(shutil.copy(FIXTURES / "format-2-paper.kowairo", tmp_path))
    before = kowairo("identify", path, CLIPS, "--format", "jsonl")
    assert "speakers calibrate" in before.err
    assert rows(path, "SELECT 1 FROM settings WHERE value LIKE '%claim_limits%'")
    kowairo("speakers", "calibrate", path, "--reset")
    after = kowairo("identify", path, CLIPS, "--format", "jsonl")
    assert (after.out, after.err) == (before.out, "")


def test_an_estimator_of_format_2_keeps_its_t_components_and_fills_as_it_did():
    imputer = load_estimator(FIXTURES / "format-2.npz")
    (model,) = imputer.estimators_
    assert (model.covariance_type, model.dof) == ("VEV", "fit")
    np.testing.assert_allclose(
        model.score_samples(model.means_), [-2.6805257, -2.28508642], atol=1e-7
    )
    np.testing.assert_allclose(
        imputer.transform([[1, np.nan, 2]]), [[1.0, 0.65197803, 2.0]], atol=1e-7
    )


def test_an_estimator_of_format_1_scores_as_it_did():
    model = load_estimator(FIXTURES / "format-1.npz")
    assert (model.n_factors, model.tie) == (2, "noise")
    expected = [-14.04274148, -13.25517455, -15.38088433]
    np.testing.assert_allclose(model.score_samples(model.means_), expected, atol=1e-7)
