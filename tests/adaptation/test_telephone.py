import shutil
from dataclasses import replace

import numpy as np
import pytest
import soxr
from fit_telephone import landline, resampled
from hypothesis import given
from hypothesis import strategies as st
from support import stock
from support.examples import VOICES, samples_of
from support.sounds import write
from support.spoken import TESTDATA, needs_testdata

from kowairo import adapt, evaluate_transcription
from kowairo.adaptation.sphinx import SphinxModel
from kowairo.adaptation.sphinx.telephone import is_narrowband
from kowairo.corpus import read_source, stream
from kowairo.transcription import Sphinx

CLIPS = sorted(VOICES.glob("*/*.ogg"))


@given(st.sampled_from(CLIPS), st.floats(0.03, 1), st.sampled_from([resampled, landline]))
def test_the_band_is_told_at_any_level(clip, level, channel):
    samples = level * samples_of(clip)
    assert is_narrowband(channel(samples), 16000)
    assert not is_narrowband(samples, 16000)


def test_silence_a_click_and_a_model_of_8_khz_need_nothing():
    assert not is_narrowband(np.zeros(16000), 16000)
    assert not is_narrowband(np.ones(100), 16000)
    assert not is_narrowband(samples_of(CLIPS[0], 8000), 8000)


@pytest.fixture
def calls(tmp_path):
    for clip in (VOICES / "ben").glob("*.ogg"):
        write(tmp_path / "calls" / f"{clip.stem}.wav", resampled(samples_of(clip)))
        shutil.copy(clip.with_suffix(".txt"), tmp_path / "calls")
    return tmp_path / "calls"


def test_a_model_is_narrowed_once(calls, tmp_path):
    assert adapt(calls, tmp_path / "narrow", check=False).telephone
    assert not adapt(calls, tmp_path / "again", tmp_path / "narrow", check=False).telephone
    assert not adapt(VOICES / "ben", tmp_path / "wide", check=False).telephone
    wide = samples_of(VOICES / "ben" / "1.ogg")
    for name, narrows in ("narrow", False), ("again", False), ("wide", True):
        recogniser = Sphinx.of(tmp_path / name)
        assert recogniser.suited(resampled(wide)).narrowed == narrows
        assert recogniser.suited(wide) == recogniser


def test_dull_wide_band_speech_does_not_pass_for_the_telephone(corpora, tmp_path):
    adapt(corpora / "accents/adapt", tmp_path / "model", speaker="s1033", check=False)
    assert Sphinx.of(tmp_path / "model").suited(resampled(samples_of(CLIPS[0]))).narrowed


def test_a_mix_of_bands_gets_a_note(calls, tmp_path):
    narrow, wide = read_source(calls)[:3], read_source(VOICES / "ben")[:2]
    with pytest.warns(UserWarning, match="2 of the 5 utterances are not telephone speech"):
        adapt(narrow + wide, tmp_path / "model", check=False)


def test_nor_is_one_that_came_to_the_telephone_another_way(corpora, tmp_path, monkeypatch):
    monkeypatch.setattr(SphinxModel, "narrowed", property(lambda stored: stored.model))
    adapt(corpora / "digits/adapt", tmp_path / "model", speaker="george", limit=30, check=False)
    assert not Sphinx.of(tmp_path / "model").suited(resampled(samples_of(CLIPS[0]))).narrowed


@needs_testdata
def test_a_model_with_no_transforms_gets_a_note():
    with pytest.warns(UserWarning, match="telephone speech"):
        assert (
            not Sphinx.of(TESTDATA / "an4_ci_cont").suited(landline(samples_of(CLIPS[0]))).narrowed
        )


def test_real_speech_at_8_khz_is_understood_better_than_by_the_stock_decoder(corpora, tmp_path):
    spoken, calls = read_source(corpora / "dictation/adapt")[:8], []
    for utterance, piece in zip(spoken, stream(spoken, 16000), strict=True):
        write(
            file := tmp_path / f"{utterance.id}.wav",
            soxr.resample(piece.samples, 16000, 8000),
            8000,
        )
        calls.append(replace(utterance, recording=file, start=0, end=None))
    ours = evaluate_transcription(calls, model="sphinx", speakers=False).word_error
    assert ours.errors < 0.8 * stock.errors(None, calls)[0].sum()
