import numpy as np
import pytest
from support.examples import VOICES, samples_of

from kowairo import Stream, track
from kowairo.diarization.channels import MIXED, lanes_of
from kowairo.evaluation.diarization_error import diarization_errors

RATE = 16000
TURNS = [(0.5, 4, 0), (4.2, 5, 1), (5.2, 9, 0), (8, 12, 1), (12.3, 13, 0), (13.2, 16, 1)]


def sides(*names):
    """(2, n): each side's speech, at the times of `TURNS`."""
    tapes = [np.hstack([samples_of(f) for f in sorted(VOICES.glob(f"{n}/*.ogg"))]) for n in names]
    tapes = [t[np.convolve(t**2, np.ones(800), "same") > 1e-3 * 800 * t.var()] for t in tapes]
    channels = np.random.default_rng(0).normal(0, 1e-4, (2, 17 * RATE)).astype("f4")
    for start, end, side in TURNS:
        span = slice(round(start * RATE), round(end * RATE))
        said, tapes[side] = np.split(tapes[side], [span.stop - span.start])
        channels[side, span] += said
    return channels


def leaking(channels, decibels):
    echoes = np.roll(channels[::-1], 50, axis=1) + 0.5 * np.roll(channels[::-1], 900, axis=1)
    return channels + 10 ** (decibels / 20) * echoes


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(("crosstalk", "gain"), [(-99, 1), (-14, 1), (-30, 0.2)])
@pytest.mark.parametrize("network", [False, True])
def test_channels_tell_apart_even_one_voice_from_itself(request, live, crosstalk, gain, network):
    call = (leaking(sides("ada", "ada"), crosstalk) * [[1], [gain]]).T
    segmenter = request.getfixturevalue("segmenter") if network else None
    if live:
        stream = Stream(RATE, text=False, segmenter=segmenter)
        turns = stream.feed(call) + stream.finish()
    else:
        turns = track((call, RATE), segmenter=segmenter)
    errors = diarization_errors(TURNS, [(t.start, t.end, t.speaker) for t in turns], 0.25)
    assert errors.found == 2
    assert errors.error < 0.05 * errors.speech


def test_two_stereo_tracks_are_two_lanes():
    channels = np.repeat(sides("ada", "ben"), 2, axis=0)
    assert [lane.channel for lane in lanes_of(channels.mean(axis=0), channels)] == [1, 3]


@pytest.mark.parametrize(
    "mixing",
    [
        [[1, 1], [1, 1]],
        [[1, 1], [-1, -1]],
        [[1, 0.6], [0.6, 1]],
        [[1, 1], [0, 0]],
        [[1, 1], [0.2, 0.2]],
    ],
    ids=["alike", "opposite phase", "panned", "one silent", "unbalanced"],
)
def test_ordinary_stereo_is_mixed(mixing):
    channels = np.array(mixing, "f4") @ sides("ada", "ben")
    (lane,) = lanes_of(mixed := channels.mean(axis=0), channels)
    assert lane.samples is mixed
    assert lane.open is None


def test_a_voice_in_the_middle_is_not_heard_twice():
    middle = np.resize(samples_of(VOICES / "chiyo"), 5 * RATE)
    channels = np.hstack([sides("ada", "ben"), [middle, middle]])
    assert [lane.channel for lane in lanes_of(channels.mean(axis=0), channels)] == [MIXED]
