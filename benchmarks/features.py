"""The front ends beside SPTK and librosa."""

import subprocess
from functools import partial

import librosa
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import threadpool_limits

from benchmarks.timing import best_time, corpus, heading, row
from kowairo.corpus import read_source, stream
from kowairo.features import mel_cepstrum, mfcc


def _speech(rate):
    pieces = stream(read_source(corpus("chapters/test"))[::6], rate)
    return np.concatenate([piece.samples for piece in pieces])


@threadpool_limits.wrap(1)
def front_ends():
    heading("Seconds of audio a second, on one thread", "Front end", "Ours", "Peer", "Speed-up")
    options = {
        "sr": 16000,
        "n_mfcc": 20,
        "n_mels": 40,
        "n_fft": 512,
        "win_length": 400,
        "hop_length": 160,
    }
    for seconds in 3, 300:
        samples = np.resize(_speech(16000), 16000 * seconds)
        ours, _ = best_time(partial(mfcc, samples, 16000), most=50)
        theirs, _ = best_time(
            partial(librosa.feature.mfcc, y=samples, **options), budget=30, most=20
        )
        row(
            f"MFCC of {seconds} s, beside librosa",
            seconds / ours,
            seconds / theirs,
            f"{theirs / ours:.1f}×",
        )

    samples = 32768 * _speech(10000)[:600_000]
    frames = (sliding_window_view(samples, 256)[::100] * np.blackman(256)).astype("f4").tobytes()

    def sptk(*options):
        command = ["sptk", "mcep", "-a", "0.35", "-m", "12", "-l", "256", "-e", "1e-12", *options]
        done = subprocess.run(command, input=frames, capture_output=True, check=True)
        return np.frombuffer(done.stdout, "f4").reshape(-1, 13)

    ours, cepstra = best_time(partial(mel_cepstrum, samples, 10000))
    theirs, quick = best_time(sptk)
    row("Mel-cepstrum of 60 s, beside SPTK", 60 / ours, 60 / theirs, f"{theirs / ours:.1f}×")
    for name, peer in ("default", quick), ("converged", sptk("-j", "500", "-d", "1e-7")):
        gaps = np.abs(cepstra - peer).max(axis=1)
        print(f"\nSPTK, {name}: {(gaps > 0.005).sum()} of {len(gaps)} frames differ by over 0.005.")


TABLES = [front_ends]
