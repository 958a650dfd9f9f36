import io
import sqlite3
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.commands import kowairo
from support.examples import TALK, VOICES, samples_of
from support.stock import DIGITS

from kowairo import KowairoError, SpeakerLibrary, Stream, transcribe
from kowairo.corpus import read_source
from kowairo.library.speaker_library import store_of
from kowairo.runtime import workers
from kowairo.transcription import Sphinx, Word
from kowairo.transcription.listening import Listener
from kowairo.transcription.online_adaptation import OnlineAdapter

ORDER = ["ada", "ben", "ada", "speaker-1", "ben", "speaker-1", "ada"]
WORDS = (
    "good morning today we talk about the new bridge and what it will cost town thank you for "
    "having me work began last spring is going well some people say that old one could have been"
)


@pytest.fixture(scope="module")
def grammar(tmp_path_factory):
    """A loop of a few words decodes far faster than the language model."""
    path = tmp_path_factory.mktemp("grammar") / "words.gram"
    path.write_text(f"#JSGF V1.0; grammar w; public <w> = ({'|'.join(WORDS.split())})+;")
    return path


@pytest.fixture
def team(tmp_path):
    kowairo("enroll", tmp_path / "team", VOICES)
    return tmp_path / "team"


def streamed(samples, rate, sizes, **options):
    stream, cuts = Stream(rate, **options), np.cumsum(np.resize(sizes, len(samples) // min(sizes)))
    chunks = np.split(samples, cuts[cuts < len(samples)])
    return [segment for chunk in chunks for segment in stream.feed(chunk)] + stream.finish()


def order(speakers):
    return [name for i, name in enumerate(speakers) if not i or name != speakers[i - 1]]


@given(st.lists(st.integers(200, 200_000), min_size=1, max_size=4))
def test_the_sizes_of_the_chunks_do_not_change_the_turns(sizes):
    mono = samples_of(TALK, 22050)[: 12 * 22050]
    samples = np.rint(32767 * np.column_stack([mono, -mono])).astype(np.int16)
    whole = streamed(samples, 22050, [len(samples)], text=False)
    assert order([segment.speaker for segment in whole])[:2] == ["speaker-1", "speaker-2"]
    assert streamed(samples, 22050, sizes, text=False) == whole


def test_a_stream_and_a_file_give_the_same_and_use_no_future_audio(grammar):
    samples = samples_of(TALK)
    whole = list(transcribe((samples, 16000), adapt=True, grammar=grammar))
    assert "".join(order([segment.speaker[-1] for segment in whole])) == "1213231"
    start = streamed(samples[: 27 * 16000], 16000, [777], adapt=True, grammar=grammar)
    assert len(start) > 5
    assert start[:-1] == [replace(segment, id="-") for segment in whole[: len(start) - 1]]


@pytest.mark.parametrize("options", [[], ["--adapt"], ["--two-pass"]])
def test_each_line_has_its_speaker(team, grammar, options):
    command = "transcribe", TALK, "--grammar", grammar, "--library", team, *options
    assert (
        order([line["speaker"] for line in kowairo(*command, "--format", "jsonl").lines]) == ORDER
    )


def test_strangers_in_different_recordings_have_different_labels(team, grammar):
    kowairo("speakers", "remove", team, "ben", "chiyo")
    clips = VOICES / "ben" / "1.ogg", VOICES / "chiyo" / "1.ogg"
    run = kowairo(
        "transcribe", *clips, "--grammar", grammar, "--library", team, "--format", "jsonl"
    )
    assert [line["speaker"] for line in run.lines] == ["speaker-1", "speaker-2"]


def test_naming_the_speakers_leaves_the_words_as_they_were(team, grammar):
    command = "transcribe", TALK, "--grammar", grammar, "--format"
    plain, named = (kowairo(*command, "jsonl", *extra) for extra in ([], ["--library", team]))
    assert " ".join(s["text"] for s in named.lines) == " ".join(s["text"] for s in plain.lines)
    assert "\n[ben] " in kowairo(*command, "srt", "--library", team).out


def test_a_speakers_adaptation_is_kept_when_asked_resumed_and_erased(team, grammar):
    def kept():
        with closing(sqlite3.connect(team)) as sql:
            return dict(
                sql.execute(
                    "SELECT name, statistics FROM adaptations JOIN speakers ON id = speaker"
                )
            )

    def first_model(name):
        plain = Sphinx.of(grammar=grammar)
        with (
            SpeakerLibrary(team) as library,
            OnlineAdapter(plain, "mdl", store_of(library)) as adapter,
        ):
            return (adapter.recogniser(0, name).model / "means").read_bytes()

    command = "transcribe", TALK, "--grammar", grammar, "--library", team, "--adapt"
    stock = first_model("ada")
    assert kowairo(*command).status == 0
    assert not kept()
    assert kowairo(*command, "--remember").status == 0
    assert set(kept()) == {"ada", "ben"}
    kowairo("speakers", "rename", team, "ada", "Ada")
    assert first_model("Ada") != stock == first_model("chiyo")
    blob = kept()["Ada"]
    marks = [blob[i : i + 64] for i in range(200, len(blob), 999) if all(blob[i : i + 64])]
    assert any(mark in team.read_bytes() for mark in marks)
    kowairo("speakers", "remove", team, "Ada")
    assert set(kept()) == {"ben"}
    assert not any(mark in team.read_bytes() for mark in marks[:50])


@pytest.mark.parametrize("option", ["--adapt", "--two-pass"])
def test_a_recording_is_remembered_once(team, grammar, option):
    def remember(*clips):
        kowairo("transcribe", *clips, "--grammar", grammar, "--library", team, option, "--remember")
        with closing(sqlite3.connect(team)) as sql:
            (blob,) = sql.execute("SELECT statistics FROM adaptations").fetchone()
        return np.load(io.BytesIO(blob))[:, 0].sum()

    first, second = VOICES / "ada" / "1.ogg", VOICES / "ada" / "2.ogg"
    frames = remember(first, first)
    assert 0 < frames <= len(samples_of(first)) / 160
    assert remember(first) == frames
    assert remember(second) == remember(second, first) > frames


def test_unsure_words_leave_the_model_alone():
    samples, plain = samples_of(VOICES / "ben" / "1.ogg"), Sphinx.of()
    words = plain.recognise(samples)
    with OnlineAdapter(plain, "mdl", None) as adapter:
        for speaker, confidence in ("sure", 0.9), ("unsure", 0.3):
            for _ in range(5):
                adapter.learn(speaker, samples, [w._replace(confidence=confidence) for w in words])
        assert adapter.recogniser("unsure", None) == plain != adapter.recogniser("sure", None)


def test_wrong_usage_is_refused(team):
    for arguments in (
        [TALK, "--remember", "--adapt"],
        [TALK, "--remember", "--library", team],
        [TALK, "--remember", "--adapt", "--library", VOICES],
        [TALK, "--adapt", "--classes", "many"],
        ["-", "--two-pass"],
        ["-", TALK],
    ):
        assert kowairo("transcribe", *arguments).status == 2
    stream = Stream(16000, text=False)
    for chunk in np.zeros((2, 1600)), np.full(1600, np.nan), ["text"]:
        with pytest.raises(KowairoError):
            stream.feed(chunk)


def test_under_a_grammar_the_unadapted_model_teaches_and_keeps_unfamiliar_words():
    def saying(text):
        return SimpleNamespace(recognise=lambda samples, start: [Word(text, 0, 1)])

    for familiar, said in ({"one"}, "two"), ({"one", "two"}, "one"), (None, "one"):
        words, lesson = Listener(saying("one"), saying("two"), familiar).hear(np.zeros(1), 0)
        assert (words[0].text, lesson[0].text) == (said, "two")


def test_the_words_are_the_same_in_other_processes(grammar, monkeypatch):
    """Here the very first phrase shows the work to be long enough for them."""
    (clip,) = read_source(VOICES / "ben" / "1.ogg")
    clips = [replace(clip, id=str(n), speaker="ben", end=2.0) for n in range(9)]
    here = list(transcribe(clips, adapt=True, grammar=grammar))
    assert here[0].words == here[1].words != here[-1].words
    monkeypatch.setattr(workers, "thread_count", lambda: 2)
    for name in "_TRIAL_SECONDS", "_WORTH_PROCESSES":
        monkeypatch.setattr(workers, name, 0)
    assert list(transcribe(clips, adapt=True, grammar=grammar)) == here


def test_under_a_grammar_no_real_speaker_is_understood_worse(corpora, tmp_path):
    """Each says every digit ten times in a row, which lures a model to the first ones."""
    (grammar := tmp_path / "digits.gram").write_text(DIGITS)
    utterances = read_source(corpora / "digits/test")
    speakers = np.unique([u.speaker for u in utterances], return_inverse=True)[1]

    def errors(**options):
        heard = {s.id: s.text for s in transcribe(utterances, grammar=grammar, **options)}
        return np.bincount(speakers, [heard[u.id] != u.text for u in utterances])

    plain, online = errors(), errors(adapt=True)
    assert len(plain) == 6
    assert online.sum() <= plain.sum()
    assert (online <= plain + 1).all()
    assert errors(two_pass=True).sum() < 0.9 * plain.sum()
