"""Choose the costs by which words are given to speakers, on conversations that no figure is from.

KOWAIRO_CORPORA=... python -m scripts.fit_attribution
"""

from dataclasses import replace
from itertools import groupby

import numpy as np

from benchmarks.dialogues import dialogues
from kowairo import track, transcribe
from kowairo.evaluation.transcript_error import WordErrors, transcript_errors
from kowairo.recognisers.protocol import text_of
from kowairo.transcription.attribution import Costs, Timeline

CHOICES = {
    "sentence": [0.02, 0.1, 0.3],
    "clause": [0.2, 0.4, 0.8, 1.5],
    "word": [0.5, 1.0, 2.0, 3.0, 5.0],
    "pause": [0.25, 0.5, 1.0, 2.0],
    "heard": [0.15, 0.3, 0.5, 1.0],
}


def heard():
    """Each conversation's right lines, words and turns, with the encoder and without.

    Made conversations have cleaner borders than real ones, so the turns also come moved.
    """
    rng = np.random.default_rng(0)
    for samples, turns in dialogues("fit", 16):
        audio = samples, 16000
        lines = transcribe(audio, "openai/whisper-base", language="en", speakers=False)
        words = [word for line in lines for word in line.words]
        for encoder in None, "none":
            found = list(track(audio, encoder=encoder))
            moves = rng.normal(0, 0.3, (len(found), 2))
            moved = [
                replace(t, start=t.start + a, end=t.end + b)
                for t, (a, b) in zip(found, moves, strict=True)
            ]
            for own in found, moved:
                yield [turn[2:] for turn in turns], words, Timeline(own)


def errors(cases, costs):
    total = WordErrors()
    for truth, words, timeline in cases:
        owned = zip(timeline.of_words(words, costs=costs), words, strict=True)
        runs = groupby(owned, lambda pair: pair[0])
        total += transcript_errors(truth, [(who, text_of(w for _, w in run)) for who, run in runs])
    return total


def fit(cases, best):
    """One cost at a time. A value stays unless another saves one error in a thousand words."""
    for name, values in [*CHOICES.items()] * 2:
        tried = {value: errors(cases, replace(best, **{name: value})).cpwer for value in values}
        print(name, *(f"{value}: {rate:.2%}" for value, rate in tried.items()), sep="  ")
        if tried[value := min(tried, key=tried.get)] < errors(cases, best).cpwer - 0.001:
            best = replace(best, **{name: value})
    print(best, f"at a word error of {errors(cases, best).wer:.2%}")


if __name__ == "__main__":
    fit(list(heard()), Costs())
