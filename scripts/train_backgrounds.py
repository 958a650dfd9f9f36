"""Train the background models that the package ships.

python scripts/train_backgrounds.py CORPORA/background/readers CORPORA/background/callers
"""

import sys
from pathlib import Path

import numpy as np

from kowairo import PaperRecipe, train_background
from kowairo.corpus import map_audio, read_source
from kowairo.runtime.progress import silent
from kowairo.voices.gmm import ubm_files

PACKAGE = Path(ubm_files.__file__).parent


def main(sources):
    utterances = read_source(sources)
    train_background(utterances, PACKAGE / "default.npz", overwrite=True)

    paper = PaperRecipe(n_components=32, arrays={})
    heard = map_audio(utterances, paper.rate, paper.analyse, silent)
    model = paper.train((np.concatenate([features.values for _, features in heard if features]),))
    ubm_files.save(PACKAGE / "paper.npz", paper.settings, {"background": model})


if __name__ == "__main__":
    main(sys.argv[1:])
