"""Train the background models that the package ships.

python scripts/train_backgrounds.py CORPORA/background/readers CORPORA/background/callers
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from kowairo.corpus import hear, read_source
from kowairo.progress import silent
from kowairo.speakers import PaperRecipe, background, views

PACKAGE = Path(background.__file__).parent


def by_speaker(utterances, rate, analyse):
    speakers = defaultdict(list)
    for piece, features in hear(utterances, rate, analyse, silent):
        if features:
            speakers[utterances[piece.index].speaker].append(features)
    return list(speakers.values())


def main(sources):
    utterances = read_source(sources)
    recipe = background.train(by_speaker(utterances, views.RATE, views.analyse))
    background.save(PACKAGE / "default.npz", recipe.settings, recipe.arrays)

    paper = PaperRecipe(n_components=32, arrays={})
    speakers = by_speaker(utterances, paper.rate, paper.analyse)
    model = paper.train((np.concatenate([p.values for pieces in speakers for p in pieces]),))
    background.save(PACKAGE / "paper.npz", paper.settings, {"background": model})


if __name__ == "__main__":
    main(sys.argv[1:])
