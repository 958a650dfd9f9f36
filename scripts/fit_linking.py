"""Fit the odds by which speakers are linked between recordings, and rewrite their two files.

    python scripts/fit_linking.py CORPORA CACHE

It needs CAM++. The background's readers give supervectors.npz, the directions to whiten.
 Conversations are simulated from people who are not in panels, and put together into
archives, some of one kind of scene and some of many. Each speaker is then tried against the voices
of the recordings before. CACHE keeps their voiceprints, which take nearly all of the time.
"""

import json
import shelve
import sys
from pathlib import Path

import numpy as np
from conversations import POOLS, RATE, conversation, people
from sklearn.linear_model import LogisticRegression

from kowairo import voices
from kowairo.corpus.rttm import Label, alone_in, read_rttm
from kowairo.diarization.excerpts import Excerpt
from kowairo.diarization.models import Models
from kowairo.diarization.sampling import speaker_of
from kowairo.voices.embeddings import unit
from kowairo.voices.gmm.front_end import analyse
from kowairo.voices.linking import Linker, Voiceprint

SEEDS, CASTS = range(1000, 1200), ("reading", "chapters", "crowd", "chapters", "reading")
ARCHIVES, COMMON_SEEDS, COMMON_FACTORS = 600, range(260), 100
MISSED = {"heard": 0.15, "unheard": 0.5}  # the share of links


def person(pool, speaker):
    """Some readers are in both chapters and reading, which puts an s before their ids."""
    return f"crowd/{speaker}" if pool == "crowd" else speaker.removeprefix("s")


def leave_out_panels(corpora):
    POOLS["chapters"] = "chapters/enroll", "chapters/test"
    rttms = map(read_rttm, Path(corpora, "panels").glob("*.rttm"))
    for reader in {label.speaker for rttm in rttms for own in rttm.values() for label in own}:
        people(corpora, "chapters").pop(reader, None)
        people(corpora, "reading").pop(f"s{reader}", None)


def recording(corpora, seed, models):
    """Its name, and each speaker's print. Some are of little speech, as in real talk."""
    rng, pool, prints = np.random.default_rng(seed), CASTS[seed % len(CASTS)], {}
    count = int(rng.integers(1, 6))
    made = conversation(corpora, seed, count=count, seconds=count * rng.uniform(8, 30), pool=pool)
    alone = sorted(alone_in([Label(*turn) for turn in made.turns]), key=lambda t: t.start - t.end)
    for speaker in sorted({turn.speaker for turn in alone}):
        own = [made.samples[int(a * RATE) : int(b * RATE)] for a, b, s, _ in alone if s == speaker]
        sound = np.concatenate(own)[: RATE * rng.choice([2, 5, 20, 20, 20])]
        excerpts = [
            Excerpt(0, 0, 0, part) for part in np.array_split(sound, len(sound) // 80000 + 1)
        ]
        if voiceprint := speaker_of(models, excerpts).voiceprint:
            prints[person(pool, speaker)] = voiceprint
    return made.name, prints


def common_directions(corpora):
    """The mean and the loadings of probabilistic PCA, of many people in many scenes."""
    rows = []
    for seed in COMMON_SEEDS:
        made = conversation(corpora, seed, count=5, seconds=45, pool="background", pace="slow")
        alone = alone_in([Label(*turn) for turn in made.turns])
        for speaker in sorted({turn.speaker for turn in alone}):
            own = (
                made.samples[int(a * RATE) : int(b * RATE)] for a, b, s, _ in alone if s == speaker
            )
            if len(sound := np.concatenate(list(own))) > 3 * RATE and (features := analyse(sound)):
                rows.append(unit(Voiceprint.of([features], None).supervector))
    mean = np.mean(rows, axis=0)
    _, spreads, axes = np.linalg.svd(rows - mean, full_matrices=False)
    powers, q = spreads**2, COMMON_FACTORS
    loadings = axes[:q].T * np.sqrt(powers[:q] / powers[q:].mean() - 1)
    return {"mean": mean.astype("f2"), "loadings": loadings.astype("f2")}


def archives(recordings, rng):
    for _ in range(ARCHIVES):
        _, pool, _, scene = recordings[rng.integers(len(recordings))][0].split("-")
        alike = [pool, scene][: rng.integers(3)]
        fitting = [own for name, own in recordings if own and all(word in name for word in alike)]
        if not fitting:
            continue
        if rng.random() < 0.3:  # as in voice notes, or a show with its hosts
            few = {
                person
                for n in rng.integers(len(fitting), size=2)
                for person in list(fitting[n])[:1]
            }
            fitting = [{p: own[p] for p in own if p in few} for own in fitting if few & own.keys()]
        order = rng.permutation(len(fitting))[: round(np.exp(rng.uniform(1, 4)))]
        yield [fitting[n] for n in order]


def trials(archive, kind, rng):
    """Rows of cues, and whether each is of one person. As in use, some have several labels."""
    linker, owners = Linker({}), []
    for prints in archive:
        if owners:
            cues = linker.cues(list(prints.values()), kind)
            same = np.array(list(prints))[:, None] == np.array(owners)
            yield (
                {name: np.broadcast_to(cue, same.shape).ravel() for name, cue in cues.items()},
                same,
            )
        for name, own in prints.items():
            is_linked = name in owners and rng.random() > MISSED[kind]
            owners += [name] * (not is_linked)
            linker.add(owners.index(name) if is_linked else len(owners) - 1, own)


def fitted(recordings, kind):
    rng = np.random.default_rng(0)
    found = [trial for archive in archives(recordings, rng) for trial in trials(archive, kind, rng)]
    rows = np.vstack([np.column_stack(list(cues.values())) for cues, _ in found])
    truth = np.concatenate([same.ravel() for _, same in found])
    model = LogisticRegression(C=10, fit_intercept=False, solver="newton-cholesky").fit(rows, truth)
    print(f"{kind}: {truth.sum():,} trials of one person, and {(~truth).sum():,} of two")
    return dict(zip(found[0][0], model.coef_[0].round(2).tolist(), strict=True))


if __name__ == "__main__":
    corpora, models = sys.argv[1], Models.find("none")
    np.savez(Path(voices.__file__).with_name("supervectors.npz"), **common_directions(corpora))
    leave_out_panels(corpora)
    with shelve.open(sys.argv[2]) as cache:
        for seed in SEEDS:
            if str(seed) not in cache:
                cache[str(seed)] = recording(corpora, seed, models)
        recordings = [cache[str(seed)] for seed in SEEDS]
    weights = {kind: fitted(recordings, kind) for kind in ("unheard", "heard")}
    Path(voices.__file__).with_name("linking.json").write_text(json.dumps(weights, indent=2) + "\n")
