"""A small archive of the example's voices, with words that tell where they were said."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np

from kowairo.recognisers.protocol import Word
from support.examples import TALK, VOICES, samples_of
from support.sounds import RATE, write

HOSTILE = "<img src=x onerror=alert(1)>"


class Parrot:
    """A recogniser that says a word every half second. The one at 7.5 s is w15x."""

    rate, language, knows_speech = RATE, "en", True

    def load(self):
        pass

    def recognise(self, samples, start=0.0):
        odd = {2: "Café.", 4: HOSTILE, 6: "東京に行く", 14: "NEAR(zebrafish)"}
        places = range(int(2 * start) + 1, int(2 * (start + len(samples) / RATE)))
        return [Word(odd.get(n, f"w{n}x"), n / 2, n / 2 + 0.3) for n in places]


def conversation(path, *parts, lead=0.0, **options):
    """Each part is such as "ada/1"."""
    pause = np.zeros(RATE // 2)
    sounds = [sound for part in parts for sound in (samples_of(VOICES / f"{part}.ogg"), pause)]
    return write(path, np.concatenate([np.zeros(round(lead * RATE)), *sounds]), **options)


def make_tapes(folder):
    """ada and ben are in both, talk.ogg has a stranger too, and the other has chiyo."""
    conversation(folder / "more.wav", "ben/1", "ada/1", "chiyo/1", "ben/2", "ada/2", "chiyo/2")
    shutil.copy(TALK, folder / "a talk.ogg")
    return folder


def dump(path):
    """All that is stored, but for what follows from the rest."""
    with closing(sqlite3.connect(path)) as sql:
        assert sql.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert sql.execute("PRAGMA foreign_key_check").fetchall() == []
        kept = sql.execute("SELECT voice, recording, turns, round(seconds, 3) FROM talk").fetchall()
        query = (
            "SELECT voice, recording, count(), round(sum(end - start), 3) FROM turns GROUP BY 1, 2"
        )
        assert sorted(kept) == sql.execute(query).fetchall()
        tables = "speakers clips pieces embeddings models voices apart turns words recordings"
        return {t: sorted(sql.execute(f"SELECT * FROM {t}"), key=repr) for t in tables.split()}
