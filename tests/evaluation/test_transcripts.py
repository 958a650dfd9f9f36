import jiwer
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.commands import kowairo
from support.examples import TALK

from kowairo import evaluate_transcription
from kowairo.evaluation import transcripts
from kowairo.evaluation.transcript_error import transcript_errors
from kowairo.transcription import Segment, Word

TEXTS = st.lists(st.sampled_from("abc"), min_size=1, max_size=6).map(" ".join)
LINES = st.lists(st.tuples(st.sampled_from("wxyz"), TEXTS), min_size=1, max_size=8)


@given(LINES, LINES)
def test_the_rates_are_jiwers_and_meetevals(reference, heard):
    meeteval = pytest.importorskip("meeteval")
    errors, sides = transcript_errors(reference, heard), (reference, heard)
    assert errors.wer == pytest.approx(jiwer.wer(*(" ".join(t for _, t in s) for s in sides)))
    by_speaker = ({who: " ".join(t for w, t in s if w == who) for who, _ in s} for s in sides)
    assert errors.cpwer == pytest.approx(meeteval.wer.cp_word_error_rate(*by_speaker).error_rate)


def test_nothing_heard_is_all_wrong():
    errors = transcript_errors([("a", "b c")], [])
    assert (errors.wer, errors.cpwer, transcript_errors([], [(1, "b")]).wer) == (1, 1, None)


@pytest.fixture
def talk(tmp_path, monkeypatch):
    """In which "One, two. 3!" is heard from one speaker, and "four ninth" from another."""

    def transcribe(utterances, *_, **__):
        for u in utterances:
            assert u.speaker is None
            for n, text in enumerate(["One,", "two.", "3!", "four", "ninth"]):
                if u.start <= n < (u.end or 9):
                    yield Segment(u.id, speaker=str(n > 2)).of([Word(text, n + 0.3, n + 0.7)])

    monkeypatch.setattr(transcripts, "transcribe", transcribe)
    (tmp_path / "talk.ogg").write_bytes(TALK.read_bytes())
    return tmp_path / "talk.ogg"


def test_an_stm_gives_both_rates(talk):
    talk.with_suffix(".stm").write_text(
        ";; a comment\r\n\r\ntalk 1 ben 2 4 three [laugh] four\r\n"
        "talk 1 ada 0 2 <o,f0,f> one two\r\n"
        "talk 1 gap 4 5 IGNORE_TIME_SEGMENT_IN_SCORING\r\n",
        "utf-8-sig",
    )
    for options in [talk.with_suffix(".stm")], ["--transcripts", talk.parent], ["--words"]:
        *_, total = kowairo("evaluate", talk, *options, "--format", "jsonl").lines
        assert (total["words"], total["wer"], total["cpwer"]) == (4, 0, 0.5)
    assert "50.0%" in kowairo("evaluate", talk, "--words").out


def test_a_text_has_no_speakers_and_a_list_may(talk):
    talk.with_suffix(".txt").write_text("One two\nthree four")
    errors = evaluate_transcription(talk).total
    assert (errors.wer, errors.inserted, errors.cpwer) == (0.25, 1, None)
    rows = "talk.ogg,0,2,ada,one two", "talk.ogg,3,5,ben,four five"
    (table := talk.with_suffix(".csv")).write_text(
        "\n".join(["path,start,end,speaker,text", *rows])
    )
    errors = evaluate_transcription(table).total
    assert (errors.wer, errors.substituted, errors.cpwer) == (0.25, 1, 0.25)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("talk 1 Ada L 0 2 hi", "line 1: an STM line"),
        ("other 1 a 0 2 hi", "no lines for talk"),
        ("", "no line of STM"),
    ],
)
def test_a_bad_reference_is_named(talk, text, cause):
    (stm := talk.with_name("a.stm")).write_text(text)
    run = kowairo("evaluate", talk, stm)
    assert (run.status, cause in run.err) == (1, True)
    assert "has no transcript" in kowairo("evaluate", talk, "--words").err
