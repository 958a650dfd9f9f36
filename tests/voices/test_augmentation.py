import numpy as np
from scipy.signal import fftconvolve
from support.examples import VOICES, samples_of

from kowairo.features.vad import spectrogram
from kowairo.voices.gmm.augmentation import Rooms
from kowairo.voices.gmm.front_end import analyse


def test_a_copy_is_like_the_samples_played_in_such_a_room(rng):
    samples, room = samples_of(VOICES / "ada" / "1.ogg"), Rooms(0.6, (0,), (15,), (0,))
    tail = rng.normal(size=9600) * np.geomspace(1, 1e-3, 9600) * (np.arange(9600) > 160)
    heard = samples + fftconvolve(samples, tail / np.linalg.norm(tail))[: len(samples)]
    real = spectrogram(heard + rng.normal(size=len(heard)) * heard.std() * 10 ** (-15 / 20), 16000)
    clean = analyse(samples)
    copy = room.copy_of(clean)
    assert np.abs(copy.values - real).mean() < 0.3 * np.abs(clean.values - real).mean()
    assert np.abs(np.mean(copy.values - real, axis=0))[2:].max() < 0.7
    assert abs(4 * copy.frames - clean.frames) < 4
