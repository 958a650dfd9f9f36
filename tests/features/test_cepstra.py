import subprocess

import numpy as np
import pytest
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from scipy.fft import dct
from scipy.linalg import solve_toeplitz
from support import sounds
from support.examples import CLIPS, samples_of

from kowairo.features import deltas, log_mel, lpc_cepstrum, mel_cepstrum, mfcc


@pytest.fixture(scope="module")
def speech():
    """With a little noise, since digital silence has no spectrum to agree on."""
    samples = samples_of(CLIPS / "ada-1.ogg").astype(np.float64)
    return samples + 1e-3 * np.random.default_rng(0).normal(size=len(samples))


@pytest.mark.needs("sptk")
@pytest.mark.parametrize(
    ("rate", "size", "order", "alpha"), [(10000, 256, 12, 0.35), (16000, 512, 24, 0.42)]
)
def test_mel_cepstrum_is_that_of_sptk(speech, rate, size, order, alpha):
    samples = 32768 * soxr.resample(speech, 16000, rate)
    frames = sliding_window_view(samples, size)[:: rate // 100] * np.blackman(size)
    command = f"sptk mcep -a {alpha} -m {order} -l {size} -j 500 -d 1e-7".split()
    done = subprocess.run(
        command, input=frames.astype("f4").tobytes(), capture_output=True, check=True
    )
    theirs = np.frombuffer(done.stdout, "f4").reshape(-1, order + 1)
    assert_allclose(mel_cepstrum(samples, rate, order=order, length=size / rate), theirs, atol=2e-3)


def test_mel_cepstrum_minimises_the_unbiased_criterion(speech, rng):
    frame = speech[8000:8256]
    (cepstrum,) = mel_cepstrum(frame, 10000)
    delay = np.exp(-2j * np.pi * np.arange(256) / 256)
    all_pass = (delay - 0.35) / (1 - 0.35 * delay)

    def criterion(c):
        model = np.abs(np.exp(np.polyval(c[::-1], all_pass))) ** 2
        ratio = np.abs(np.fft.fft(frame * np.blackman(256))) ** 2 / model
        return np.mean(ratio - np.log(ratio) - 1)

    for step in 0.002 * rng.normal(size=(20, 13)):
        assert criterion(cepstrum) < criterion(cepstrum + step)


def test_mfcc_follows_its_definition(speech):
    emphasised = speech - 0.97 * np.r_[speech[0], speech[:-1]]
    frames = sliding_window_view(emphasised, 400)[::160] * np.hamming(400)
    power, hertz = np.abs(np.fft.rfft(frames, 512)) ** 2, np.arange(257) * 16000 / 512
    edges = 700 * (10 ** (np.linspace(0, 2595 * np.log10(1 + 8000 / 700), 42) / 2595) - 1)
    filters = [
        np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)).clip(0)
        for low, peak, high in sliding_window_view(edges, 3)
    ]
    expected = dct(np.log(power @ np.transpose(filters)), norm="ortho")[:, :20]
    assert_allclose(mfcc(speech, 16000), expected, atol=2e-3)


def test_centred_frames_ignore_an_offset(speech):
    assert_allclose(*(log_mel(speech + dc, 16000, centre=True) for dc in (0, 0.2)), atol=0.02)


def test_lpc_cepstrum_is_the_cepstrum_of_the_all_pole_spectrum(speech):
    found = lpc_cepstrum(speech, 16000, order=12, n_cepstra=18, preemphasis=0)
    frames = sliding_window_view(speech, 512)[::160] * np.hamming(512)
    for frame, row in zip(frames[::25], found[::25], strict=True):
        lags = np.correlate(frame, frame, "full")[511:524]
        inverse = np.fft.rfft(np.r_[1, -solve_toeplitz(lags[:-1], lags[1:])], 1 << 14)
        assert_allclose(row[:-1], np.fft.irfft(-2 * np.log(np.abs(inverse)))[1:19], atol=1e-5)
    power = np.log((frames**2).sum(axis=1))
    assert_allclose(found[:, -1], np.maximum(power - power.max(), np.log(1e-5)), atol=1e-9)


def test_deltas_are_the_slopes_of_fitted_lines(rng):
    frames = rng.normal(size=(20, 3))
    assert_allclose(deltas(frames, 3)[10], np.polyfit(np.arange(7), frames[7:14], 1)[0])


@pytest.mark.parametrize("front_end", [mfcc, mel_cepstrum, lpc_cepstrum])
def test_any_sound_gives_finite_features(front_end, rng):
    for name, samples in sounds.not_speech(rng, seconds=1).items():
        assert np.isfinite(front_end(samples, 16000)).all(), name
    assert len(front_end(np.zeros(10), 16000)) == 0
    with pytest.raises(ValueError, match="NaN"):
        front_end(np.full(16000, np.nan), 16000)
