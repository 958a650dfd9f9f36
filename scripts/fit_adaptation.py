"""Refit α and the priors of `adapt` by the stock decoder's word error. No test part is used.

python -m scripts.fit_adaptation CORPORA [commands|free-text]

Each setting in turn is tried at a third and at three times its value, and moves while that removes
more errors than chance would. It prints the result, for src/kowairo/adaptation/choice.py. A trial
of free text decodes 600 sentences, so that kind takes about an hour of one core.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from kowairo.adaptation.choice import COMMANDS, FREE_TEXT, Defaults, Method
from kowairo.adaptation.formats import open_model
from kowairo.adaptation.training import train
from kowairo.corpus import read_source
from kowairo.runtime.progress import silent
from kowairo.transcription import adapting
from tests.support import stock

# The corpus, the amounts to adapt on, and each speaker's utterances to judge by
KINDS = {
    "commands": (COMMANDS, "digits", (10, 50), slice(100, 200)),
    "free-text": (FREE_TEXT, "dictation", (10, 100, 682), slice(682, 882)),
}


def cases(stored, utterances, amounts, judged):
    """An estimator for each speaker and amount, with the utterances to judge it by."""
    for speaker in dict.fromkeys(u.speaker for u in utterances):
        own, report = [u for u in utterances if u.speaker == speaker], adapting.Adaptation()
        scripts = adapting.spelled(own[: max(amounts)], stock.english(), report)
        with adapting.collected(stored, scripts, report, silent) as speech:
            for amount in amounts:
                yield train(speech, Method(), count=amount).estimator, own[judged]


def fit(corpora, kind, folder):
    defaults, corpus, amounts, judged = KINDS[kind]
    stored = open_model(None)
    trials = list(cases(stored, read_source(corpora / corpus / "adapt"), amounts, judged))
    if grammar := folder / "digits.gram" if corpus == "digits" else None:
        grammar.write_text(stock.DIGITS)

    def errors(values):
        found = []
        for estimator, tests in trials:
            settings = estimator.choose(Method(), Defaults(values["alpha"], values))
            with TemporaryDirectory(dir=folder) as place:
                stored.write(estimator.adapted(settings), model := Path(place, "model"))
                found.append(stock.errors(model, tests, grammar)[0])
        print(values, np.concatenate(found).sum(), flush=True)
        return np.concatenate(found)

    best = {"alpha": defaults.alpha} | Method().priors(defaults.priors)
    least = errors(best)
    for name in list(best):
        for factor in 1 / 3, 3:
            while True:
                changes = errors(tried := best | {name: best[name] * factor}) - least
                if changes.sum() >= -2 * np.linalg.norm(changes):
                    break
                best, least = tried, least + changes
    return best


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for each in sys.argv[2:] or KINDS:
            print(each, fit(Path(sys.argv[1]), each, Path(scratch)))
