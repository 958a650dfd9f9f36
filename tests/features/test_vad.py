import numpy as np
import pytest
import soxr
from support import sounds
from support.examples import CLIPS, samples_of

from kowairo.features import detect_speech

SOUNDS = sounds.not_speech(np.random.default_rng(0))


@pytest.mark.parametrize("name", SOUNDS)
def test_other_sounds_are_not_speech(name):
    assert not detect_speech(SOUNDS[name], 16000).any()


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("gain", [1, 1e-3])
@pytest.mark.parametrize("noise", [0, 0.01, 0.1])
def test_speech_is_found_where_it_is(rate, gain, noise, rng):
    speech, pause = samples_of(CLIPS / "ben-1.ogg"), np.zeros(5 * 16000)
    samples = np.concatenate([pause, speech, pause])
    samples += noise * sounds.noise(20, rng, slope=1)[: len(samples)]
    found = detect_speech(gain * soxr.resample(samples, 16000, rate), rate)
    assert found[500:-500].mean() > 0.6
    assert found[:490].mean() + found[-490:].mean() < 0.05
