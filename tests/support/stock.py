"""Word error of PocketSphinx as it comes, with none of our code between it and the model."""

from functools import cache

import numpy as np
from pocketsphinx import Decoder
from rapidfuzz.distance import Levenshtein

from kowairo.adaptation.formats import open_model
from kowairo.adaptation.sphinx.features import pcm
from kowairo.corpus import stream
from kowairo.evaluation.word_error import words_of

DIGITS = "#JSGF V1.0; grammar d; public <d> = zero|one|two|three|four|five|six|seven|eight|nine;"


@cache
def english():
    return open_model(None).lexicon(None)


def errors(model, utterances, grammar=None):
    """(2, utterances): each one's errors, and its words."""
    options = {"jsgf": str(grammar), "bestpath": False} if grammar else {}
    decoder = Decoder(loglevel="FATAL", **options, **({"hmm": str(model)} if model else {}))
    found = np.zeros((2, len(utterances)), int)
    for piece in stream(utterances, 16000):
        decoder.reinit_feat()
        decoder.start_utt()
        decoder.process_raw(pcm(piece.samples), full_utt=True)
        decoder.end_utt()
        heard = decoder.hyp().hypstr.replace("-", " ").split() if decoder.hyp() else []
        right = words_of(utterances[piece.index].text, english()).split()
        found[:, piece.index] = Levenshtein.distance(right, heard), len(right)
    return found
