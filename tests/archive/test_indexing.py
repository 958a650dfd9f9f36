import os
import shutil

import numpy as np
import pytest
from support.archives import Parrot, conversation, dump
from support.commands import kowairo
from support.examples import CLIPS, TALK, VOICES, samples_of
from support.sounds import RATE, write

from kowairo import Archive, SpeakerLibrary, track
from kowairo.corpus import read_source
from kowairo.corpus.rttm import read_rttm
from kowairo.errors import UsageError
from kowairo.evaluation.diarization_error import diarization_errors
from kowairo.recognisers.protocol import Word


def who(archive, recording):
    return [
        int(s[-1]) if (s := t.speaker)[-1].isdigit() else s
        for t in archive.find(recording=recording)
    ]


def statuses(results):
    return {os.path.basename(result.id): result.error or result.status for result in results}  # noqa: PTH119


def test_labels_hold_across_recordings_and_the_turns_are_those_of_track(archive):
    assert who(archive, "a talk.ogg") == [1, 2, 1, 3, 2, 3, 1]
    assert who(archive, "more.wav") == [2, 1, 4, 2, 1, 4]
    spans = [(turn.start, turn.end) for turn in archive.find(recording="a talk.ogg")]
    assert spans == [(turn.start, turn.end) for turn in track(TALK)]
    ada = next(s for s in archive.library.speakers() if s.name == "speaker-1")
    assert (ada.recordings, ada.named, ada.clips) == (2, False, 0)
    assert ada.talk == pytest.approx(sum(t.end - t.start for t in archive.find("speaker-1")))


def test_known_moved_and_copied_files_are_not_heard_again(archive, tapes, stored, monkeypatch):
    monkeypatch.setattr("kowairo.archive.indexing.sampled", None)
    before = stored.read_bytes()
    assert set(statuses(archive.index(tapes)).values()) == {"known"}
    assert stored.read_bytes() == before
    shutil.copy(tapes / "a talk.ogg", tapes / "twin.ogg")
    moved = (tapes / "more.wav").rename(tapes / os.fsdecode(b"caf\xe9.wav"))
    found = statuses(archive.index(tapes))
    assert found == {"a talk.ogg": "known", "twin.ogg": "copy", moved.name: "moved"}
    assert {turn.id for turn in archive.find("speaker-4")} == {str(moved)}
    (tapes / "a talk.ogg").unlink()
    assert statuses(archive.index(tapes))["twin.ogg"] == "moved"
    assert len(archive.recordings()) == 2


def test_two_files_that_swap_their_names_keep_their_turns(archive, tapes):
    first, second, spare = (tapes / name for name in ("a talk.ogg", "more.wav", "spare"))
    for old, new in (first, spare), (second, first), (spare, second):
        old.rename(new)
    assert set(statuses(archive.index(tapes)).values()) == {"moved"}
    assert who(archive, first) == [2, 1, 4, 2, 1, 4]
    assert who(archive, second) == [1, 2, 1, 3, 2, 3, 1]


@pytest.mark.parametrize("lead", [0, 2.3])
def test_a_changed_file_is_done_again_and_keeps_what_the_user_said(tapes, lead):
    with SpeakerLibrary() as library:
        (archive := Archive(library)).index(tapes)
        library.rename("speaker-4", "chiyo")
        archive.give(list(archive.find(recording="more.wav"))[3], "dora")
        library.remove("speaker-1")
        enrolled = [(s.name, s.clips) for s in library.speakers() if s.named]
        parts = "ben/1", "ada/1", "chiyo/1", "ben/2", "ada/2", "chiyo/2", "ben/3"
        conversation(tapes / "more.wav", *parts, lead=lead)
        assert statuses(archive.index(tapes))["more.wav"] == "changed"
        assert who(archive, "more.wav") == [2, "chiyo", "dora", "chiyo", 2]
        assert [(s.name, s.clips) for s in library.speakers() if s.named] == enrolled


def test_other_audio_at_a_path_inherits_nothing_and_no_named_voice_is_lost(
    archive, tapes, monkeypatch
):
    archive.library.rename("speaker-4", "chiyo")
    conversation(tapes / "more.wav", "ada/3", "ada/4")
    (changed,) = archive.index(tapes / "more.wav")
    assert (changed.status, changed.speakers, changed.transcribed) == (
        "changed",
        ["speaker-1"],
        True,
    )
    assert archive.library.identify(CLIPS / "chiyo-1.ogg").speaker == "chiyo"


def test_an_interrupted_run_resumes_to_the_same_library(tapes, tmp_path):
    def interrupt(stage, done, total):
        if stage == "Indexing" and done > 1:
            raise KeyboardInterrupt

    with SpeakerLibrary(tmp_path / "a") as cut, SpeakerLibrary(tmp_path / "b") as whole:
        with pytest.raises(KeyboardInterrupt):
            Archive(cut).index(tapes, progress=interrupt)
        assert statuses(Archive(cut).index(tapes)) == {"a talk.ogg": "known", "more.wav": "new"}
        Archive(whole).index(tapes)
    assert dump(tmp_path / "a") == dump(tmp_path / "b")


def test_the_enrolled_get_their_names_before_or_after_and_guesses_change_no_model(
    archive, tapes, stored
):
    first = tapes.parent / "first"
    assert kowairo("enroll", first, VOICES).status == 0
    models = dump(first)["models"]
    assert kowairo("index", first, tapes).status == 0
    assert dump(first)["models"] == models

    shutil.rmtree(tapes)
    assert "speaker-4 sounds like chiyo" in kowairo("enroll", stored, VOICES).err
    assert dump(stored)["models"] == models
    with SpeakerLibrary(first) as library:
        for own, stranger in (Archive(library), 1), (archive, 3):
            assert who(own, "more.wav") == ["ben", "ada", "chiyo"] * 2
            assert who(own, "a talk.ogg")[3] == stranger
    assert {turn.speaker for turn in track(TALK, archive.library)} == {"ada", "ben", "speaker-5"}


def test_bad_files_are_named_and_the_rest_are_indexed(tapes, tmp_path):
    (tapes / "empty.mp3").touch()
    (tapes / "cut.wav").write_bytes((tapes / "more.wav").read_bytes()[:400_000])
    write(tapes / "silence.wav", np.zeros(RATE))
    run = kowairo("index", tmp_path / "a", tapes, tmp_path / "gone.m4a", "--format", "jsonl")
    found = {
        line["id"].rpartition("/")[2]: line.get("error") or line["speakers"] for line in run.lines
    }
    assert (run.status, found["silence.wav"], len(found["more.wav"])) == (1, [], 3)
    assert "empty" in found["empty.mp3"]
    assert "cut off" in found["cut.wav"]
    assert "No such file" in found["gone.m4a"]
    assert len(kowairo("recordings", "list", tmp_path / "a", "--format", "jsonl").lines) == 3


def test_what_cannot_be_indexed_is_refused_and_leaves_no_file(tmp_path):
    with SpeakerLibrary(tmp_path / "a") as library, pytest.raises(UsageError, match="only files"):
        Archive(library).index((samples_of(TALK), RATE))
    with (
        SpeakerLibrary(tmp_path / "a", "paper") as library,
        pytest.raises(UsageError, match="recipe"),
    ):
        Archive(library).index(TALK)
    assert not list(tmp_path.iterdir())


def test_a_voice_keeps_a_bounded_amount_however_often_it_speaks(tmp_path):
    sizes = []
    with SpeakerLibrary(tmp_path / "a") as library:
        for n in range(8):
            file = conversation(
                tmp_path / f"{n}.wav", "ada/1", "ada/2", "ada/3", "ada/4", lead=n / 10
            )
            assert Archive(library).index(file)[0].speakers == ["speaker-1"]
            sizes.append(len(dump(tmp_path / "a")["pieces"]))
    assert 0 < sizes[0] < sizes[-2] == sizes[-1]


def test_words_are_added_later_but_not_an_erased_persons(tmp_path, whisper):
    with SpeakerLibrary() as library:
        (archive := Archive(library)).index(TALK)
        library.remove("speaker-2")
        assert statuses(archive.index(TALK, transcribe=True, model=whisper)) == {
            "talk.ogg": "transcribed"
        }
        assert [(turn.speaker, turn.start < 1) for turn in archive.find(text="good morning")] == [
            ("speaker-1", True)
        ]
        assert not list(archive.find(text="spring"))


def test_an_encoder_that_is_added_later_hears_the_samples(archive, stored, encoder):
    archive.library.rename("speaker-2", "ben")
    assert archive.library.set_encoder(encoder) == []
    assert len(dump(stored)["embeddings"]) == len(dump(stored)["clips"])
    found = archive.index([CLIPS / "ada-1.ogg", CLIPS / "ben-1.ogg"])
    assert [each.speakers for each in found] == [["speaker-1"], ["ben"]]


def test_real_voices_are_linked_across_a_studio_a_room_and_music(corpora, segmenter, encoder):
    files, reference, found = (
        [corpora / f"panels/{n}.ogg" for n in ("4-music", "1-room", "0-studio")],
        [],
        [],
    )
    with SpeakerLibrary(encoder=encoder) as library:
        for n, file in enumerate(files):
            (archive := Archive(library)).index(file, segmenter=segmenter)
            (labels,) = read_rttm(file.with_suffix(".rttm")).values()
            reference += [(a + 1000 * n, b + 1000 * n, name) for a, b, name, _ in labels]
            found += [
                (t.start + 1000 * n, t.end + 1000 * n, t.speaker)
                for t in archive.find(recording=file)
            ]
        assert max(speaker.recordings for speaker in library.speakers()) > 1
    errors = diarization_errors(reference, found, 0.25)
    assert errors.error / errors.speech < 0.05
    assert errors.found - errors.speakers in (0, 1)


def test_without_the_encoder_real_strangers_of_one_sex_are_not_joined(corpora, tmp_path):
    """One a recording, in a small library, is where nothing else shows how alike strangers are."""
    readers = {}
    for utterance in read_source(corpora / "reading/enroll"):
        readers.setdefault(utterance.speaker, []).append(utterance)
    files = [write(tmp_path / f"{n}.wav", samples_of(own[:24])) for n, own in readers.items()]
    for first in range(0, len(files), 5):
        with SpeakerLibrary() as library:
            found = Archive(library).index(files[first : first + 5], speakers=1)
        assert len({each.speakers[0] for each in found}) == len(found)


def edited(path, edit):
    """The example's talk, whose speakers are 1 2 1 3 2 3 1, with a pause at 10.8 s."""
    return write(path, edit(samples_of(TALK)), tags={"title": str(edit)})


@pytest.mark.parametrize(
    ("edit", "speakers"),
    [
        (lambda x: x / 3, ["dora", "ben", 1, "ben", 1]),
        (lambda x: np.insert(x, 172_800, np.zeros(32_321)), ["dora", "ben", 1, "ben", 1]),
        (lambda x: x[324_321:], ["ben", 1]),
        (lambda x: np.roll(x[:172_800], -84_000), ["ben", "dora"]),
    ],
)
def test_corrections_and_erasures_follow_the_sound_through_edits(tmp_path, edit, speakers):
    with SpeakerLibrary() as library:
        (archive := Archive(library)).index(file := edited(tmp_path / "a.wav", lambda x: x))
        archive.give(next(archive.find()), "dora")
        library.rename("speaker-2", "ben")
        library.remove("speaker-3")
        archive.index(edited(file, edit))
        assert who(archive, file) == speakers


def test_samples_follow_their_turns_after_a_new_tag_and_the_erased_stay_away(tmp_path):
    with SpeakerLibrary() as library:
        (archive := Archive(library)).index(file := edited(tmp_path / "a.wav", lambda x: x))
        library.rename("speaker-2", "a mistake")
        archive.index(edited(file, lambda x: x / 2))
        archive.give(archive.find("a mistake"), "ben")
        assert {clip.speaker for clip in library.clips()} == {"ben"}
        archive.give(next(archive.find()), "dora")
        library.remove("ben", "dora", "speaker-3")
        archive.index(edited(file, lambda x: x / 3))
        assert (who(archive, file), library.clips()) == ([1, 1], [])
        library.remove("speaker-1")
        assert archive.index(edited(file, lambda x: x / 4))[0].speakers == []


def test_another_model_replaces_the_words_once(archive, tapes, monkeypatch):
    monkeypatch.setattr("kowairo.recognisers.choice.choose", lambda *_: Parrot())
    monkeypatch.setattr(
        Parrot, "recognise", lambda _, __, start: [Word("better", start + 1, start + 2)]
    )
    for model, status in (
        (None, "known"),
        ("other", "transcribed"),
        ("other", "known"),
        (None, "known"),
    ):
        assert {each.status for each in archive.index(tapes, transcribe=True, model=model)} == {
            status
        }
    assert [bool(list(archive.find(text=word))) for word in ("zebrafish", "better")] == [
        False,
        True,
    ]


def test_a_word_at_the_border_of_an_erased_turn_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("kowairo.recognisers.choice.choose", lambda *_: Parrot())
    found = []
    for transcribe in True, False:
        with SpeakerLibrary() as library:
            (archive := Archive(library)).index(TALK, transcribe=transcribe)
            library.remove("speaker-2")
            archive.index(TALK, transcribe=True)
            found.append([turn.text for turn in archive.find()])
    assert found[0] == found[1]
