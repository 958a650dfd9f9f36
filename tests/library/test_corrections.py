import io
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from support.commands import kowairo
from support.encoders import write_encoder
from support.examples import CLIPS, TALK, VOICES, samples_of

from kowairo import Encoder, SpeakerLibrary
from kowairo.errors import LibraryError
from kowairo.library.speaker_library import store_of

STRAY = VOICES / "ben" / "1.ogg"


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("encoder") / "tiny.onnx")


def contents(path):
    with closing(sqlite3.connect(path)) as sql:
        query = """
            SELECT name, clips, frames, band, kind, model FROM speakers JOIN models ON speaker = id
            UNION ALL SELECT s.name, hash, 0, 0, '', windows FROM speakers AS s
            JOIN clips ON speaker = s.id LEFT JOIN embeddings ON clip = clips.id
        """
        return set(sql.execute(query))


def enrolled(path, encoder, **speakers):
    with SpeakerLibrary(path, encoder=encoder) as library:
        for name, source in speakers.items():
            library.enroll_all(source, speaker=name, force=True)
    return path


def test_a_moved_clip_is_as_if_it_had_been_enrolled_rightly(tmp_path, network):
    right = enrolled(tmp_path / "right", network, ada=VOICES / "ada", ben=VOICES / "ben")
    wrong = enrolled(tmp_path / "wrong", network, ada=[VOICES / "ada", STRAY], ben=VOICES / "ben")
    run = kowairo("enroll", wrong, STRAY, "--speaker", "ben")
    assert "heard" not in run.err
    key, name = run.err.split("speakers move LIBRARY ")[1].split()
    listed = kowairo("speakers", "clips", wrong, "ada", "--format", "jsonl").lines
    assert [clip["source"] for clip in listed if clip["id"] == key] == [str(STRAY)]
    assert contents(wrong) != contents(right)
    assert kowairo("speakers", "move", wrong, key, name).status == 0
    assert contents(wrong) == contents(right)


def test_a_dropped_clip_leaves_nothing(tmp_path, network):
    right = enrolled(tmp_path / "right", network, ada=VOICES / "ada")
    wrong = enrolled(tmp_path / "wrong", network, ada=[VOICES / "ada", STRAY])
    with closing(sqlite3.connect(wrong)) as sql:
        query = """
            SELECT features, windows, hash FROM clips
            JOIN pieces ON pieces.clip = id JOIN embeddings USING (clip) WHERE label = ?
        """
        marks = [
            b"ben/1.ogg",
            *(b[len(b) // 2 :][:16] for b in sql.execute(query, [str(STRAY)]).fetchone()),
        ]
    assert all(mark in wrong.read_bytes() for mark in marks)
    assert kowairo("speakers", "drop", wrong, STRAY).status == 0
    assert contents(wrong) == contents(right)
    assert not any(mark in wrong.read_bytes() for mark in marks)


def test_a_path_is_the_file_that_is_there_now(monkeypatch):
    library = SpeakerLibrary(encoder="none")
    monkeypatch.chdir(VOICES / "ada")
    library.enroll("ada", ["1.ogg", "2.ogg", "3.ogg"])
    library.enroll("ben", VOICES / "ben")
    monkeypatch.chdir(VOICES / "ben")
    library.drop("1.ogg")
    assert [speaker.clips for speaker in library.speakers()] == [3, 3]


def test_merged_names_are_one_speaker_with_what_both_had_learned(tmp_path, network):
    first, *rest = sorted((VOICES / "ada").glob("*.ogg"))
    right = enrolled(tmp_path / "right", network, ada=VOICES / "ada")
    wrong = enrolled(tmp_path / "wrong", network, Adelaide=first, ada=rest)
    with SpeakerLibrary(wrong) as library:
        for name, phrase in ("ada", b"12345678"), ("Adelaide", b"\0\xff345678"):
            store_of(library).add_adaptation(name, "model", np.ones(2), [phrase])
        library.merge("Adelaide", "ada")
        assert store_of(library).adaptation("ada", "model").tolist() == [2, 2]
        assert store_of(library).remembered("model") == {b"12345678", b"\0\xff345678"}
    assert contents(wrong) == contents(right)
    assert b"Adelaide" not in wrong.read_bytes()


def test_a_correction_that_cannot_be_made_changes_nothing(tmp_path):
    samples = samples_of(STRAY)
    halves = [(part, 16000) for part in np.array_split(samples, 2)]
    path = enrolled(tmp_path / "team", None, ada=VOICES / "ada", ben=halves)
    before = contents(path)
    with SpeakerLibrary(path) as library:
        for correct, cause in (
            (lambda: library.drop(library.clips("ben")[0]), r"ben would have 1\.\d s"),
            (lambda: library.move("<samples>", "ada"), "2 clips are from"),
            (lambda: library.drop("nothing.wav"), "no clip nothing.wav"),
            (lambda: library.merge("ada", "ada"), "into itself"),
            (lambda: library.merge("ada", "bem"), "Did you mean ben"),
        ):
            with pytest.raises(LibraryError, match=cause):
                correct()
        assert contents(path) == before
        library.move(library.clips("ben"), "Benedict")
        assert [speaker.name for speaker in library.speakers()] == ["Benedict", "ada"]


def test_an_encoder_is_added_and_changed_later(tmp_path, network):
    voices = shutil.copytree(VOICES, tmp_path / "voices")
    right = enrolled(tmp_path / "right", network, ada=voices / "ada", ben=voices / "ben")
    late = enrolled(tmp_path / "late", None, ada=voices / "ada", ben=voices / "ben")
    plain = contents(late)
    for encoder in write_encoder(tmp_path / "other.onnx", seed=1), network:
        assert kowairo("speakers", "encoder", late, encoder).status == 0
    assert contents(late) == contents(right)
    assert kowairo("speakers", "encoder", late, "none").status == 0
    assert contents(late) == plain

    moved = voices.rename(tmp_path / "moved")
    run = kowairo("speakers", "encoder", late, network)
    assert (run.status, contents(late)) == (1, plain)
    assert "none of its recordings" in run.err
    assert kowairo("speakers", "encoder", late, network, moved).status == 0
    assert contents(late) == contents(right)


@pytest.mark.parametrize("placed", [True, False])
def test_excerpts_are_found_in_a_recording_that_has_moved(placed, tmp_path, network):
    (tmp_path / "here").mkdir()
    talk = shutil.copy(TALK, tmp_path / "here")
    for name, encoder in ("right", network), ("late", "none"):
        with SpeakerLibrary(tmp_path / name, encoder=encoder) as library:
            library.enroll_all(talk, rttm=TALK.with_suffix(".rttm"))
    moved = (tmp_path / "here").rename(tmp_path / "moved")
    if not placed:  # as in formats 1 and 2
        with closing(sqlite3.connect(tmp_path / "late")) as sql, sql:
            sql.execute("UPDATE clips SET place = NULL")
    rttm = [] if placed else ["--rttm", TALK.with_suffix(".rttm")]
    assert kowairo("speakers", "encoder", tmp_path / "late", network, moved, *rttm).status == 0
    assert contents(tmp_path / "late") == contents(tmp_path / "right")


def test_an_encoder_that_has_moved_keeps_its_conventions(tmp_path, network):
    path = enrolled(tmp_path / "team", Encoder.open(network, "wespeaker"), ada=VOICES / "ada")
    before, moved = contents(path), shutil.copy(network, tmp_path / "moved.onnx")
    assert kowairo("speakers", "encoder", path, moved).status == 0
    assert contents(path) == before
    kowairo("speakers", "encoder", path, moved, "--encoder-conventions", "3d-speaker")
    assert contents(path) != before


def test_an_open_library_follows_when_its_encoder_is_taken_away(tmp_path, network):
    path = enrolled(tmp_path / "team", network, ada=VOICES / "ada")
    with SpeakerLibrary(path) as library, SpeakerLibrary(path) as other:
        assert library.encoder
        other.set_encoder("none")
        assert library.enroll("ben", VOICES / "ben").clips == 4


def test_a_speaker_whose_recordings_are_gone_goes_on_by_the_mixtures(tmp_path, encoder):
    voices = shutil.copytree(VOICES, tmp_path / "voices")
    with SpeakerLibrary(encoder="none") as library:
        library.enroll_all(voices)
        for file in (voices / "ben").glob("*.ogg"):
            shutil.copy(CLIPS / "stranger-1.ogg", file)  # another recording, under the same name
        assert library.set_encoder(encoder) == ["ben"]
        found = [result.speaker for result in library.identify_all(CLIPS)]
        assert found == ["ada", "ada", "ben", "ben", "chiyo", "chiyo", None]
        assert [v.accepted for v in library.verify_all("ben", CLIPS)] == [n == "ben" for n in found]


def test_a_clip_may_be_bytes_an_open_file_or_raw_samples(library, tmp_path):
    clip = CLIPS / "ben-1.ogg"
    expected, raw = library.identify(clip).score, (32767 * samples_of(clip)).astype("<i2").tobytes()
    with clip.open("rb") as file:
        assert library.identify(file).id == str(clip)
    for source in clip.read_bytes(), io.BytesIO(clip.read_bytes()):
        assert library.identify(source).score == expected
    assert library.identify(raw, sample_rate=16000).score == pytest.approx(expected, abs=0.01)
    for command in (
        ["enroll", tmp_path / "team", "-", "--speaker", "ben"],
        ["verify", VOICES, "ben", "-"],
    ):
        arguments = [sys.executable, "-m", "kowairo", *command, "--rate", "16000"]
        subprocess.run(arguments, input=raw + b"\0", check=True, capture_output=True)
    assert kowairo("identify", VOICES, clip, "--rate", 16000).status == 2
