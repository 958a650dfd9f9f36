"""Fit diarization's linkage on simulated conversations, and print how its other settings do.

    python scripts/fit_diarization.py CORPORA CACHE [linkage|settings|report]...

It needs both networks. `linkage` rewrites linkage.json. `settings` moves each other setting down
and up, for a person to choose by. `report` measures on conversations that neither has used. CACHE
keeps the conversations and the networks' outputs, which take nearly all of the time.
"""

import hashlib
import json
import shelve
import sys
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from conversations import RATE, conversation, read, write
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from kowairo import diarization
from kowairo.corpus import read_source
from kowairo.diarization.clustering import Linkage
from kowairo.diarization.models import Models
from kowairo.diarization.offline import Diarizer
from kowairo.diarization.online import OnlineDiarizer
from kowairo.diarization.recordings import analysed
from kowairo.diarization.representation import typical_power
from kowairo.diarization.statistics import Clusters, one_hot
from kowairo.evaluation.diarization_error import Errors, diarization_errors
from kowairo.pretrained.encoder import Encoder
from kowairo.pretrained.segmenter import Segmenter

FITTING, REPORTING = range(150), range(150, 200)  # seeds
EMBEDDED = "embedded reliability", "cosine", "sure cosine", "embedded distance", "embedded baseline"
CLUSTERING = {
    "certain": (3, 8),
    "probable": (1, 4),
    "likely": (0.5, 3),
    "fading": (2, 8),
    "same": (-0.7, 0.7),
    "speaker_seconds": ((0.8, 6), (1.6, 6)),
    "relevance": (1, 10),
    "votes": (1, 5),
    "embeddings": (5, 20),
    "change_cost": (1, 4),
    "pause": (0.5, 1),
    "border_discount": (0.15, 0.6),
}
SEGMENTATION = {
    "window_step": (2.5, 10),
    "onset": (0.5, 0.9),
    "offset": (0.3, 0.7),
    "overlap": (0.4, 0.6),
    "change": (0.1, 0.4),
    "longest_segment": (2.5, 6),
    "unlike": (0.6, 1),
    "channel_cepstra": (1, 8),
}
ONLINE = {"resumption": (-1.5, 1.5), "newcomer_seconds": (1, 2), "reunion": (1, 6)}
LIVE_SECONDS = 100  # of the conversations that are also heard live


def remembered(store, work, clips):
    keys = [hashlib.sha1(clip.tobytes()).hexdigest() for clip in clips]
    if new := {key: clip for key, clip in zip(keys, clips, strict=True) if key not in store}:
        store.update(zip(new, work(list(new.values())), strict=True))
    return np.array([store[key] for key in keys])


@cache
def shelf(folder, name):
    return shelve.open(f"{folder}/{name}")


@dataclass(frozen=True)
class Remembering:
    """Stands in for either network."""

    network: Segmenter | Encoder
    folder: str

    def posteriors(self, windows):
        return remembered(shelf(self.folder, "posteriors"), self.network.posteriors, windows)

    def embed(self, clips, rate):
        store = shelf(self.folder, f"embeddings-{rate}")
        return remembered(store, lambda new: self.network.embed(new, rate), clips)


def stored(corpora, folder, seed):
    files = list(Path(folder).glob(f"{seed}-*.wav"))
    return read(files[0] if files else write(conversation(corpora, seed), folder))


def show(title, results):
    """Of pairs of the right turns and those found."""
    errors = [diarization_errors(truth, found, collar=0.25) for truth, found in results]
    total, surpluses = sum(errors, Errors()), np.array([e.found - e.speakers for e in errors])
    shares = np.divide([total.error, total.missed, total.false, total.confused], total.speech)
    print(
        f"{title:28}",
        "error {:.2%} (missed {:.2%}, false {:.2%}, confused {:.2%})".format(*shares),
        f"count right {np.mean(surpluses == 0):.0%}, too low {np.mean(surpluses < 0):.0%},",
        f"of {len(errors)}",
        flush=True,
    )


class Trials:
    """Conversations, with their blocks made once."""

    def __init__(self, corpora, folder, seeds, models):
        self.truths, self.speech = [], []
        for seed in seeds:
            samples, turns = stored(corpora, folder, seed)
            source = read_source(samples, sample_rate=RATE)
            self.speech.append([speech for _, speech in analysed(source, models)])
            self.truths.append(turns)

    def run(self, models, kind=Diarizer):
        for truth, pieces in zip(self.truths, self.speech, strict=True):
            diarizer = kind(models)
            for speech in pieces:
                diarizer.add(speech)
            yield truth, diarizer.finish().turns, diarizer
            diarizer.close()

    def show(self, title, models):
        show(title, ((truth, found) for truth, found, _ in self.run(models)))


class Watched(Diarizer):
    """Notes the clusters that each agglomeration starts from, with their blocks' labels."""

    def __init__(self, models):
        super().__init__(models)
        self.starts = []

    def _linkage(self, clusters):
        if len(self._labels) == len(self._stretches) == 1 and not self._waiting:
            self.starts.append((self._stretches[0], self._labels[0]))
        return super()._linkage(clusters)


def examples(truth, diarizer, settings, rng):
    """Cues, answers and weights of the pairs that clustering joins, and of those that it leaves."""
    names = sorted({turn[2] for turn in truth})
    for blocks, labels in diarizer.starts[:2]:
        shared = np.zeros((len(blocks), len(names)))
        for start, end, name in truth:
            shared[:, names.index(name)] += np.diff(blocks.spans.clip(start, end))[:, 0]
        shared = one_hot(labels, count := labels.max() + 1).T @ shared
        clusters = Clusters.of(blocks, labels, count, settings)
        linkage = Linkage(clusters, typical_power(blocks.neighbours()), settings)
        for i, j, odds in linkage.best():
            alive = np.flatnonzero(linkage.alive)
            rows, ranks = (alive, 3) if odds < 0 else ([i, *rng.choice(alive, 1)], 1)
            cues = linkage.cues(np.array(rows))
            for row, a in enumerate(rows):
                for b in np.argsort(-linkage.odds[a])[: min(ranks, len(alive) - 1)]:
                    if all(shared[k].max() > 0.6 * shared[k].sum() for k in (a, b)):
                        stake = np.sqrt(min(linkage.sizes[a], linkage.sizes[b], 20))
                        own = {name: values[row, b] for name, values in cues.items()}
                        yield own, shared[a].argmax() == shared[b].argmax(), stake
            if odds < 0:
                break
            linkage.join(i, j)
            shared[i] += shared[j]


def fit(kind, sets, linkage, rounds=3):
    """Each round clusters by the weights so far, and learns from the choices that they lead to."""
    rng, seen = np.random.default_rng(0), []
    for done in range(rounds):
        seen = seen if done > 1 else []
        for trials, models in sets:
            settings = replace(models.settings, linkage=linkage)
            for truth, _, diarizer in trials.run(replace(models, settings=settings), Watched):
                seen += examples(truth, diarizer, settings, rng)
        own = [e for e in seen if (e[0]["embedded reliability"] > 0) == (kind == "heard")]
        cues, answers, stakes = zip(*own, strict=True)
        names = [name for name in cues[0] if kind == "heard" or name not in EMBEDDED]
        model = LogisticRegression(fit_intercept=False, max_iter=2000)
        model.fit([[each[name] for name in names] for each in cues], answers, stakes)
        linkage = linkage | {kind: dict(zip(names, model.coef_[0].round(2).tolist(), strict=True))}
    return linkage


def show_live(title, corpora, folder, seeds, models):
    def found(samples):
        diarizer = OnlineDiarizer(models)
        return [turn for turn, _ in diarizer.feed(samples / np.float32(32768)) + diarizer.finish()]

    made = (stored(corpora, folder, seed) for seed in seeds)
    show(title, ((turns, found(x)) for x, turns in made if len(x) < LIVE_SECONDS * RATE))


def varied(models, choices):
    for name, values in choices.items():
        for value in values:
            settings = replace(models.settings, **{name: value})
            yield f"{name} = {value}", replace(models, settings=settings)


def main(corpora, folder, *steps):
    Path(folder).mkdir(parents=True, exist_ok=True)
    both = Models(*(Remembering(kind.find(), folder) for kind in (Segmenter, Encoder)))
    segmented, bare = replace(both, encoder=None), Models()
    if "linkage" in steps or "settings" in steps:
        trials = Trials(corpora, folder, FITTING, both)
    if "linkage" in steps:
        sets = [(trials, segmented), (Trials(corpora, folder, FITTING[::2], bare), bare)]
        linkage = fit("heard", [(trials, both)], fit("unheard", sets, both.settings.linkage))
        Path(diarization.__file__).with_name("linkage.json").write_text(
            json.dumps(linkage, indent=2) + "\n"
        )
        settings = replace(both.settings, linkage=linkage)
        both, segmented, bare = (replace(m, settings=settings) for m in (both, segmented, bare))
    if "settings" in steps:
        trials.show("As they are", both)
        for title, models in varied(both, CLUSTERING):
            trials.show(title, models)
        for title, models in varied(both, SEGMENTATION):
            Trials(corpora, folder, FITTING, models).show(title, models)
        show_live("Live", corpora, folder, FITTING[:40], both)
        for title, models in varied(both, ONLINE):
            show_live(title, corpora, folder, FITTING[:40], models)
    if "report" in steps:
        (trials := Trials(corpora, folder, REPORTING, both)).show("Both networks", both)
        trials.show("The segmenter", segmented)
        Trials(corpora, folder, REPORTING, bare).show("No network", bare)


if __name__ == "__main__":
    with threadpool_limits(1):  # the cache takes one thread at a time
        main(*sys.argv[1:])
