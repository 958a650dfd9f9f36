import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.archives import conversation, dump
from support.commands import kowairo
from support.examples import CLIPS, TALK, VOICES

from kowairo import Archive, SpeakerLibrary, track
from kowairo.errors import KowairoError, LibraryError


def named(archive, name):
    return archive.library.identify(CLIPS / f"{name}-1.ogg").speaker


def test_a_name_reaches_every_turn_and_identify_with_no_audio_at_hand(archive, tapes, stored):
    turns = [turn.turn for turn in archive.find("speaker-1")]
    shutil.rmtree(tapes)
    assert kowairo("speakers", "rename", stored, "speaker-1", "Ada L.").status == 0
    assert [turn.turn for turn in archive.find("Ada L.")] == turns
    assert (named(archive, "ada"), named(archive, "ben")) == ("Ada L.", None)
    assert next(track(TALK, archive.library)).speaker == "Ada L."

    models = dump(stored)["models"]
    (later,) = archive.index(conversation(tapes / "later.wav", "ada/3", "ada/4"))
    assert (later.speakers, dump(stored)["models"]) == (["Ada L."], models)


def test_a_name_that_is_taken_is_refused(archive, stored):
    archive.library.rename("speaker-1", "ada")
    before = dump(stored)
    for taken in "ada", "speaker-3":
        run = kowairo("speakers", "rename", stored, "speaker-2", taken)
        assert (run.status, "merge them" in run.err) == (1, True)
    assert (
        "is the label of" in kowairo("enroll", stored, VOICES / "ben", "--speaker", "speaker-3").err
    )
    assert dump(stored) == before


@pytest.mark.parametrize("names", [(), ("a",), ("", "b"), ("a", "b")])
def test_merging_keeps_a_name_and_all_the_turns(archive, stored, names):
    pair = ["speaker-3", "speaker-4"]
    turns = sorted(turn.turn for label in pair for turn in archive.find(label))
    for n, name in enumerate(names):
        if name:
            archive.library.rename(pair[n], name)
            pair[n] = name
    kept = archive.library.merge(*pair)
    assert kept == (names or pair)[-1]
    assert [turn.turn for turn in archive.find(kept)] == turns
    (own,) = [speaker for speaker in archive.library.speakers() if speaker.name in pair]
    assert (own.recordings, own.clips) == (2, 4 if names else 0)
    assert dump(stored)


def test_a_recordings_speaker_is_given_away_with_their_part_of_the_model(archive, stored):
    archive.library.merge("speaker-4", "speaker-3")
    archive.library.rename("speaker-3", "guest")
    run = kowairo("speakers", "give", stored, "more.wav", "chiyo", "--speaker", "guest")
    assert run.err == "Gave 2 turns to chiyo.\n"
    assert named(archive, "chiyo") == "chiyo"
    assert "guest" in {turn.speaker for turn in track(TALK, archive.library)}
    assert {clip.path for clip in archive.library.clips("guest")} == {
        archive.recording("a talk.ogg").id
    }


def test_a_turn_that_was_given_stays_so_through_later_runs(archive, tapes, stored):
    assert (
        kowairo("speakers", "give", stored, "a talk.ogg", "speaker-3", "--at", "0:02").status == 0
    )
    archive.library.enroll_all(VOICES)
    archive.index(tapes)
    assert [turn.speaker for turn in archive.find()][:3] == ["speaker-3", "ben", "ada"]
    assert (
        "nobody speaks at 99"
        in kowairo("speakers", "give", stored, "more.wav", "x", "--at", 99).err
    )


@pytest.mark.filterwarnings("ignore:speaker-1 sounds like")
def test_those_who_were_kept_apart_are_neither_suggested_nor_joined(archive, tapes):
    archive.give(list(archive.find("speaker-1", recording="more.wav")), "twin")
    archive.library.enroll("twin", VOICES / "ada" / "3.ogg")
    assert "speaker-1" not in {speaker.name for speaker in archive.library.speakers()}

    with SpeakerLibrary() as library:
        (other := Archive(library)).index(tapes)
        other.give(list(other.find("speaker-1", recording="more.wav")), "twin")
        assert [(s.speaker, s.like) for s in other.suggestions(1)] == [("speaker-1", "twin")]
        other.keep_apart("twin", "speaker-1")
        library.enroll("twin", VOICES / "ada" / "3.ogg")
        assert ("speaker-1", "twin") not in [(s.speaker, s.like) for s in other.suggestions()]
        assert list(other.find("speaker-1"))


def test_a_moved_sample_takes_its_turn_along(archive):
    archive.library.rename("speaker-1", "ada")
    archive.library.move(archive.library.clips("ada")[0], "dora")
    assert [(turn.start < 1, turn.confirmed) for turn in archive.find("dora")] == [(True, True)]


def test_removing_erases_the_voice_the_turns_and_the_words(archive, stored):
    archive.library.rename("speaker-2", "Benedikta")
    state, (clip, *_) = dump(stored), archive.library.clips("Benedikta")
    (number,) = [row[0] for row in state["clips"] if row[7].hex().startswith(clip.id)]
    (features,) = [row[-1][2000:2064] for row in state["pieces"] if row[0] == number]
    secrets = b"Benedikta", b"zebrafish", features
    assert all(secret in stored.read_bytes() for secret in secrets)
    for word in archive.find(text="zebrafish"):
        archive.give(word, "Benedikta")
    others = [turn for turn in archive.find() if turn.speaker != "Benedikta"]
    archive.library.remove("Benedikta")
    assert not any(secret in stored.read_bytes() for secret in secrets)
    assert list(archive.find()) == others
    assert dump(stored)


def test_forgetting_erases_a_recording_and_its_voices_go_on_from_the_others(archive, tapes, stored):
    archive.library.rename("speaker-1", "ada")
    archive.library.rename("speaker-4", "chiyo")
    assert kowairo("recordings", "forget", stored, tapes / "more.wav").status == 0
    assert (tapes / "more.wav").exists()
    assert not any(secret in stored.read_bytes() for secret in (b"more.wav", b"chiyo"))
    assert named(archive, "ada") == "ada"
    archive.forget(tapes)
    assert not any(dump(stored).values())
    assert b"zebrafish" not in stored.read_bytes()
    assert archive.index(tapes / "more.wav")[0].speakers[0] not in ("speaker-1", "speaker-2")


NAMES = st.sampled_from(["ada", "ben", *(f"speaker-{n}" for n in range(1, 5))])
STEPS = st.tuples(
    st.sampled_from(["rename", "merge", "give", "all"]), NAMES, NAMES, st.integers(1, 13)
)


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(steps=st.lists(STEPS, min_size=3, max_size=5))
def test_any_changes_lose_no_turn_and_are_undone_exactly(archive, stored, steps):
    history, library = [], archive.library
    for kind, first, second, turn in steps:
        before = dump(stored)
        try:
            with archive.undoable() as change:
                if kind in ("give", "all"):
                    archive.give(turn if kind == "give" else list(archive.find(first)), second)
                else:
                    getattr(library, kind)(first, second)
        except KowairoError:
            assert dump(stored) == before
            continue
        history.append((change, before))
        assert len(list(archive.find())) == 13
        assert all(s.clips == len(library.clips(s.name)) for s in library.speakers() if s.clips)
        archive.suggestions()
    for change, before in reversed(history):
        change.undo()
        assert dump(stored) == before


def test_undoing_never_overwrites_a_later_change(archive, stored):
    with archive.undoable() as change:
        archive.library.rename("speaker-1", "ada")
    assert kowairo("speakers", "rename", stored, "ada", "Ada L.").status == 0
    before = dump(stored)
    with pytest.raises(LibraryError, match="cannot be undone"):
        change.undo()
    assert dump(stored) == before


def test_a_copy_is_not_taken_for_the_recording_to_forget(archive, tapes, tmp_path):
    archive.index(backup := shutil.copytree(tapes, tmp_path / "backup"))
    with pytest.raises(LibraryError, match="only a copy"):
        archive.forget(backup)
    assert len(archive.recordings(backup)) == 2


def test_a_label_that_has_gone_is_nobodys_name(archive):
    archive.library.merge("speaker-3", "speaker-4")
    with pytest.raises(LibraryError, match="no voice has the label"):
        archive.give(1, "speaker-3")


def test_a_name_outlives_the_recording_that_it_was_learned_from(archive, tapes):
    archive.library.rename("speaker-4", "chiyo")
    archive.index(conversation(tapes / "b.wav", "chiyo/3", "chiyo/4"))
    archive.forget("more.wav")
    assert archive.index(CLIPS / "chiyo-1.ogg")[0].speakers == ["chiyo"]
