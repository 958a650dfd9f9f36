from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_rel
from support import stock
from support.commands import kowairo
from support.examples import VOICES
from support.spoken import TESTDATA, needs_testdata

from kowairo import adapt
from kowairo.adaptation.speech import Part
from kowairo.adaptation.training import dealt
from kowairo.corpus import read_source
from kowairo.corpus.transcripts import beside
from kowairo.transcription.checking import Comparison, _held_out


@given(st.integers(0, 999), st.integers(5, 50))
def test_for_sentences_of_one_length_the_interval_is_the_paired_t_tests(seed, n):
    before, after = np.random.default_rng(seed).integers(0, 8, (2, n))
    found = Comparison.of(before, after, [10] * n)
    interval = ttest_rel(after / 10, before / 10).confidence_interval()
    assert (found.low, found.high) == pytest.approx(interval)


def test_two_equal_sentences_prove_nothing():
    found = Comparison.of([1, 1], [0, 0], [10, 10])
    assert found.low < found.change < 0 < found.high


@given(st.lists(st.integers(20, 1200), min_size=2, max_size=300))
def test_however_much_speech_there_is_little_is_decoded(lengths):
    parts = [Part(n, "", 0, length, [], 0) for n, length in enumerate(lengths)]
    held = _held_out(parts, folds := dealt(parts))
    assert all(part.utterance in folds[fold] for fold, part in held)
    assert min(sum(lengths), 7800) <= sum(part.length for _, part in held) <= 9000


@given(st.integers(1, 20), st.integers(2, 10))
def test_a_list_that_is_read_again_has_no_word_in_one_fold_alone(words, times):
    parts = [Part(n, "", 0, 50, [f"w{n % words}"], 0) for n in range(words * times)]
    folds = dealt(parts)
    assert sorted(n for fold in folds for n in fold) == list(range(len(parts)))
    assert all(len({n % words for n in range(len(parts)) if n not in f}) == words for f in folds)


def test_the_command_gives_the_word_error_of_the_stock_decoder_and_can_skip_it(tmp_path):
    command = "adapt", VOICES / "ben", "--limit", 2, "--out", tmp_path / "model", "--force"
    spoken = [beside(u) for u in read_source(VOICES / "ben")[:2]]
    said = {word for u in spoken for word, _ in stock.english().spell(u.text)}
    (grammar := tmp_path / "g").write_text(
        f"#JSGF V1.0; grammar g; public <g> = ({'|'.join(sorted(said))})+;"
    )
    errors, words = stock.errors(None, spoken, grammar).sum(axis=1)
    run = kowairo(*command, "--grammar", grammar)
    assert f"on {words} held-out words" in run.out
    assert f"before  {errors / words:.1%} (" in run.out
    assert "\n  change  -" in run.out
    (line,) = kowairo(*command, "--no-check", "--format", "jsonl").lines
    assert (line["words_checked"], line["error_after"]) == (0, None)


def test_the_check_foretells_the_gain_on_other_speech_and_evaluate_measures_it(corpora, tmp_path):
    (grammar := tmp_path / "digits.gram").write_text(stock.DIGITS)
    options = {"speaker": "nicolas", "grammar": grammar}
    found = adapt(corpora / "digits/adapt", tmp_path / "model", limit=100, **options).word_error
    assert (found.before.total > 90, found.high < 0) == (True, True)

    options = "--speaker", "nicolas", "--grammar", grammar, "--model", tmp_path / "model"
    total = kowairo("evaluate", corpora / "digits/test", *options, "--format", "jsonl").lines[-1]
    tests = [u for u in read_source(corpora / "digits/test") if u.speaker == "nicolas"]
    errors, words = stock.errors(tmp_path / "model", tests, grammar).sum(axis=1)
    # transcribe finds no speech in one faint clip.
    assert (total["words"], total["wer"]) == (words, pytest.approx(errors / words, abs=0.011))
    assert found.after.low <= total["wer"] <= found.after.high


def test_the_checked_words_are_not_learned_from(corpora, tmp_path):
    """Ten digits are ten different words, which a model that had heard them would know by heart."""
    (grammar := tmp_path / "digits.gram").write_text(stock.DIGITS)
    spoken = [u for u in read_source(corpora / "digits/adapt") if u.speaker == "nicolas"][:10]
    found = adapt(spoken, tmp_path / "model", grammar=grammar).word_error
    assert found.after.errors > stock.errors(tmp_path / "model", spoken, grammar)[0].sum() + 2


def test_a_numeral_is_no_error(corpora, tmp_path):
    (grammar := tmp_path / "digits.gram").write_text(stock.DIGITS)
    spelled = [u for u in read_source(corpora / "digits/adapt") if u.speaker == "theo"][:10]
    typed = [replace(u, text=u.id[-1]) for u in spelled]
    found = adapt(typed, tmp_path / "model", grammar=grammar).word_error
    assert (found.before.total, found.before.errors < 3) == (10, True)


@needs_testdata
def test_it_says_why_it_could_not_check(tmp_path):
    folder = TESTDATA / "tidigits"
    options = "--model", folder / "hmm", "--dict", folder / "lm/tidigits.dic", "--limit", 10
    run = kowairo("adapt", folder / "tidigits.ctl", "--out", tmp_path / "model", *options)
    assert "Word error was not checked: that takes audio files." in run.err
