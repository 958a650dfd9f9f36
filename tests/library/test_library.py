import os
import shutil
import sqlite3
import stat
import unicodedata
from contextlib import closing

import numpy as np
import pytest
from support.examples import CLIPS, VOICES, samples_of
from support.sounds import write

from kowairo import PaperRecipe, SpeakerLibrary
from kowairo.errors import AudioError, LibraryError, UsageError
from kowairo.library import identifier, staging
from kowairo.voices.gmm import scorer as gmm_scorer

pytestmark = pytest.mark.filterwarnings("ignore:.*more speech:UserWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "team.kowairo"


@pytest.fixture
def team(path):
    with SpeakerLibrary(path) as library:
        library.enroll("ada", VOICES / "ada")
        yield library


def names(library):
    return [speaker.name for speaker in library.speakers()]


def scores(library):
    return [
        [(c.speaker, round(c.score, 4)) for c in r.candidates] for r in library.identify_all(CLIPS)
    ]


def test_the_example(library):
    found = [result.speaker for result in library.identify_all(CLIPS)]
    assert found == ["ada", "ada", "ben", "ben", "chiyo", "chiyo", None]
    assert library.identify(CLIPS / "stranger-1.ogg", closed_set=True).speaker is not None


def test_the_example_with_the_real_encoder(encoder):
    with SpeakerLibrary(encoder=encoder) as library:
        library.enroll_all(VOICES)
        found = [result.speaker for result in library.identify_all(CLIPS)]
    assert found == ["ada", "ada", "ben", "ben", "chiyo", "chiyo", None]


@pytest.mark.parametrize("name", ["ada", "ben", "chiyo"])
def test_with_one_speaker_other_voices_are_unknown(name):
    with SpeakerLibrary() as library:
        library.enroll(name, VOICES / name)
        for result in library.identify_all([CLIPS, VOICES]):
            assert result.speaker == (name if name in result.id.split("examples")[-1] else None)


def test_candidates_are_in_order(library):
    result = library.identify(CLIPS / "ben-1.ogg", top=2)
    assert len(result.candidates) == 2
    assert result.candidates[0].speaker == "ben"
    assert 1 >= result.score == result.candidates[0].score > result.candidates[1].score >= 0


def test_verify(library):
    accepted = [result.accepted for result in library.verify_all("ben", CLIPS)]
    assert accepted == [False, False, True, True, False, False, False]
    assert not library.verify("ben", CLIPS / "ada-1.ogg")
    with pytest.raises(LibraryError, match=r"no speaker named benn\. Did you mean ben"):
        library.verify("benn", CLIPS / "ben-1.ogg")


def test_growing_without_the_old_audio_equals_enrolling_at_once(library, path, tmp_path):
    for clip in sorted(VOICES.glob("*/*.ogg"), reverse=True):
        copy = shutil.copy(clip, tmp_path / "clip.ogg")
        with SpeakerLibrary(path) as grown:
            grown.enroll_all(copy, speaker=clip.parent.name)
        copy.unlink()
    with SpeakerLibrary(path) as grown:
        assert grown.speakers() == library.speakers()
        assert scores(grown) == scores(library)


def test_a_library_too_large_to_keep_gives_the_same_scores(library, monkeypatch):
    expected = scores(library)
    monkeypatch.setattr(identifier, "_BATCH", 3)
    for name, value in ("_BANK_SIZE", 2), ("_KEPT_BANKS", 1):
        monkeypatch.setattr(gmm_scorer, name, value)
    with SpeakerLibrary() as other:
        other.enroll_all(VOICES)
        assert scores(other) == expected


def test_the_same_clip_counts_once(team, tmp_path):
    copy = shutil.copy(VOICES / "ada" / "1.ogg", tmp_path / "copy.ogg")
    (note,) = team.enroll_all(copy, speaker="ada").notes
    assert "copy.ogg" in note
    assert "1.ogg" in note
    report = team.enroll_all([copy, VOICES / "ben"], speaker="ben")
    assert "given for ben" in report.notes[0]
    assert "of ada" in report.notes[0]
    assert [speaker.clips for speaker in team.speakers()] == [4, 4]


def test_too_little_speech_says_how_much_is_needed(team):
    with pytest.raises(AudioError, match=r"heard 0\.\d s of speech, and at least 2 s are needed"):
        team.enroll("ben", samples_of(CLIPS / "ben-1.ogg")[:16000], sample_rate=16000)
    assert names(team) == ["ada"]


def test_a_bad_clip_is_named_and_the_others_go_on(team, tmp_path):
    with pytest.warns(UserWarning, match=r"gone\.wav: No such file"):
        assert team.enroll("ben", [tmp_path / "gone.wav", VOICES / "ben"]).clips == 4


@pytest.mark.parametrize(
    "name", ["Ada Lovelace", "Zoë", "山田 太郎", "=SUM(A1)", "<b>", "../x", "O'Neil; --"]
)
def test_a_name_is_one_speaker_in_either_unicode_form(path, name):
    with SpeakerLibrary(path) as library:
        for form, clip in ("NFD", "1.ogg"), ("NFC", "2.ogg"):
            library.enroll(unicodedata.normalize(form, name), VOICES / "ada" / clip)
        assert [(speaker.name, speaker.clips) for speaker in library.speakers()] == [(name, 2)]
    assert os.listdir(path.parent) == [path.name]  # noqa: PTH208


@pytest.mark.parametrize("name", ["", " ", "a\x1b[2J", "x" * 201, 7])
def test_what_is_no_name_is_refused(path, name):
    with SpeakerLibrary(path) as library, pytest.raises(UsageError, match="name"):
        library.enroll(name, VOICES / "ada")
    assert not path.exists()


def test_rename(team):
    team.enroll("ben", VOICES / "ben")
    team.rename("ada", "Ada L.")
    assert team.identify(CLIPS / "ada-1.ogg").speaker == "Ada L."
    with pytest.raises(LibraryError, match="named ben already"):
        team.rename("Ada L.", "ben")


def test_remove_leaves_nothing_in_the_file(team, path):
    team.enroll("Benedict", VOICES / "ben")
    with closing(sqlite3.connect(path)) as sql:
        queries = (
            "SELECT features FROM pieces JOIN clips ON clip = id WHERE speaker = 2",
            "SELECT model FROM models WHERE speaker = 2 AND kind LIKE 'gmm/%'",
        )
        traces = [blob[4000:4032] for query in queries for (blob,) in sql.execute(query)]
    assert sum(trace in path.read_bytes() for trace in traces) >= 5
    with pytest.raises(LibraryError, match="no speaker named nobody"):
        team.remove("Benedict", "nobody")
    assert names(team) == ["Benedict", "ada"]
    team.remove("Benedict")
    assert not any(trace in path.read_bytes() for trace in [b"Benedict", *traces])
    assert list(path.parent.iterdir()) == [path]
    assert team.identify(CLIPS / "ben-1.ogg").speaker is None


@pytest.mark.skipif(os.name != "posix", reason="needs Unix permissions")
@pytest.mark.parametrize("touched", [False, True])
def test_only_its_owner_can_read_it(path, touched):
    if touched:
        path.touch(0o644)
    with SpeakerLibrary(path) as library:
        library.enroll("ada", VOICES / "ada")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize("kind", ["text", "one byte", "audio", "database", "newer"])
def test_a_file_that_is_no_library_is_refused_and_untouched(path, kind):
    if kind == "newer":
        with SpeakerLibrary(path) as library:
            library.enroll("ada", VOICES / "ada")
    if kind in ("database", "newer"):
        with closing(sqlite3.connect(path)) as sql:
            sql.executescript("CREATE TABLE notes (text); PRAGMA user_version = 99")
    else:
        contents = {
            "text": b"hello\n" * 99,
            "one byte": b"\n",
            "audio": (CLIPS / "ada-1.ogg").read_bytes(),
        }
        path.write_bytes(contents[kind])
    before = path.read_bytes()
    with pytest.raises(
        LibraryError, match=r"team\.kowairo: .*(Upgrade kowairo|not a kowairo speaker library)"
    ):
        SpeakerLibrary(path).enroll("ben", VOICES / "ben")
    assert path.read_bytes() == before


def test_reading_makes_no_file(path):
    with SpeakerLibrary(path) as library, pytest.raises(LibraryError, match="no such library"):
        library.identify(CLIPS / "ada-1.ogg")
    assert not path.exists()


def test_an_interrupted_enrolment_changes_nothing_and_resumes(team, monkeypatch):
    def interrupt(stage, done, total):
        if stage == "Learning voices" and done == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        team.enroll_all(VOICES, progress=interrupt)
    assert names(team) == ["ada"]
    monkeypatch.setattr(staging, "examined", lambda *_: pytest.fail("a clip was decoded again"))
    team.enroll_all(VOICES)
    assert [(s.name, s.clips) for s in team.speakers()] == [("ada", 4), ("ben", 4), ("chiyo", 4)]


def test_two_writers_on_one_speaker_both_count(team, path):
    clips, others = sorted((VOICES / "ben").glob("*.ogg")), []

    def meanwhile(stage, done, total):
        if stage == "Learning voices" and not others:
            with SpeakerLibrary(path) as other:
                others.append(other.enroll("ben", clips[2:]))

    team.enroll_all(clips[:2], speaker="ben", progress=meanwhile)
    assert [speaker.clips for speaker in (*others, team.speakers()[1])] == [2, 4]


def test_a_reader_sees_what_another_has_written(team, path):
    assert team.identify(CLIPS / "ben-1.ogg").speaker is None
    with SpeakerLibrary(path) as other:
        other.enroll("ben", VOICES / "ben")
    assert team.identify(CLIPS / "ben-1.ogg").speaker == "ben"


def test_a_full_disk_leaves_the_library_as_it_was(team, path):
    before = scores(team)
    with team._store.writing() as sql:
        sql.execute(f"PRAGMA max_page_count = {path.stat().st_size // 16384 + 25}")
    with pytest.raises(LibraryError, match=r"team\.kowairo: .*full"):
        team.enroll_all(VOICES)
    with SpeakerLibrary(path) as again:
        assert scores(again) == before


@pytest.mark.parametrize(
    "recipe",
    [
        *(PaperRecipe(structure, 4, 2) for structure in ("noise", "loadings", "diag", "full")),
        PaperRecipe("noise", 8, 6, bayesian=True),
    ],
    ids=repr,
)
def test_the_recipe_of_the_paper(path, recipe):
    with SpeakerLibrary(path, recipe) as library:
        library.enroll_all(VOICES)
    with SpeakerLibrary(path) as library:
        assert library.recipe == recipe
        found = [result.speaker for result in library.identify_all(CLIPS, closed_set=True)]
    assert found[:6] == ["ada", "ada", "ben", "ben", "chiyo", "chiyo"]


def test_a_library_refuses_another_recipe(team, path):
    with pytest.raises(LibraryError, match="made with the default recipe"):
        SpeakerLibrary(path, "paper")


def test_advice_on_clipping_and_on_little_speech(team, tmp_path):
    loud = write(tmp_path / "loud.wav", np.clip(8 * samples_of(CLIPS / "ben-1.ogg"), -1, 1))
    notes = " ".join(team.enroll_all(loud, speaker="ben").notes)
    assert "loud.wav: " in notes
    assert "are clipped" in notes
    assert "more speech" in notes


def test_advice_on_two_names_for_one_voice(team):
    notes = team.enroll_all(list(CLIPS.glob("ada-*")), speaker="Ada").notes
    assert any("Ada and ada sound like one person" in note for note in notes)


def test_clean_voices_get_no_advice():
    assert SpeakerLibrary().enroll_all(VOICES).notes == []
