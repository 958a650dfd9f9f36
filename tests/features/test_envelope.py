import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.examples import TALK, VOICES, samples_of
from support.sounds import RATE, telephone

from kowairo.features.envelope import common, envelope

SPEECH = samples_of(TALK)


@given(st.integers(RATE, 25 * RATE))
def test_a_quiet_copy_by_telephone_is_found_wherever_it_was_cut(cut):
    copy = envelope(telephone(SPEECH[cut:] / 4), 8000)
    stretches = common(envelope(SPEECH, RATE), copy)
    assert [each.shift for each in stretches] == [pytest.approx(-cut / RATE, abs=0.05)]
    assert stretches[0].end - stretches[0].start > (len(SPEECH) - cut) / RATE - 3


def test_other_speech_and_silence_share_nothing():
    for other in samples_of(VOICES), np.zeros(9 * RATE), np.zeros(10):
        assert common(envelope(SPEECH, RATE), envelope(other, RATE)) == []
