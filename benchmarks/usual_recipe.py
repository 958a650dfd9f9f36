"""The usual recipe: 20 MFCCs from librosa, and 16 diagonal Gaussians a speaker from scikit-learn.

python usual_recipe.py enroll|identify MODELS KALDI_DIRECTORY
"""

import pickle
import sys
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

import librosa
import numpy as np
from sklearn.mixture import GaussianMixture


def clips(folder):
    def lines(name):
        return [line.split() for line in (folder / name).read_text().splitlines()]

    paths, speakers = dict(lines("wav.scp")), dict(lines("utt2spk"))
    load = lru_cache(1)(lambda recording: librosa.load(folder / paths[recording], sr=16000)[0])
    for key, recording, start, end in lines("segments"):
        samples = load(recording)[int(float(start) * 16000) : int(float(end) * 16000)]
        options = {"sr": 16000, "n_mfcc": 20, "n_fft": 512, "win_length": 400, "hop_length": 160}
        yield key, speakers[key], librosa.feature.mfcc(y=samples, **options).T


def main(task, file, folder):
    if task == "enroll":
        frames = defaultdict(list)
        for _, speaker, cepstra in clips(folder):
            frames[speaker].append(cepstra)
        models = {
            speaker: GaussianMixture(
                16, covariance_type="diag", reg_covar=1e-3, random_state=0
            ).fit(np.concatenate(parts))
            for speaker, parts in frames.items()
        }
        file.write_bytes(pickle.dumps(models))
    else:
        models = pickle.loads(file.read_bytes())
        for key, _, cepstra in clips(folder):
            print(key, max(models, key=lambda speaker: models[speaker].score(cepstra)))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
