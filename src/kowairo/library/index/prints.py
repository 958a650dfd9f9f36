"""Each voice's print. It is worked out when it is needed, and kept until the voice changes."""

from collections import defaultdict
from contextlib import suppress

import numpy as np

from kowairo.errors import LibraryError
from kowairo.library.blobs import from_blob, to_blob
from kowairo.library.index.catalogue import Voice
from kowairo.library.index.samples import ENOUGH_SECONDS, Index, first_seconds
from kowairo.library.store import Store
from kowairo.runtime.arrays import Array
from kowairo.voices.embeddings import is_calibrated
from kowairo.voices.linking import Linker, Voiceprint
from kowairo.voices.speech import EnrolmentData

# The clusters of which most is one voice's, counting all of its turns or only the confirmed
OWN_CLUSTERS = """
    SELECT clusters.id, print FROM turns JOIN clusters ON clusters.id = cluster
    WHERE voice = ? AND confirmed >= ? GROUP BY cluster HAVING 2 * sum(end - start) > seconds"""


def linker_of(index: Index) -> tuple[Linker, dict[int, Voice]]:
    """For every voice that has a print, which includes all who are enrolled."""
    store = index.store
    lacking = "SELECT * FROM voices WHERE id NOT IN (SELECT voice FROM prints)"
    unlisted = "SELECT NULL, name, 1 FROM speakers WHERE name NOT IN (SELECT name FROM voices)"
    if store.select(lacking) or store.select(unlisted):
        with suppress(LibraryError), store.writing() as sql:  # the file may be read-only
            sql.execute(f"INSERT INTO voices {unlisted}")
            for row in store.select(lacking):
                put(store, row[0], _worked_out(index, Voice(*row)))
    voices, prints = {}, {}
    with store.reading():
        for *row, kept, blob in store.select(
            "SELECT id, name, named, voice, print FROM voices LEFT JOIN prints ON voice = id"
        ):
            voices[row[0]] = voice = Voice(*row)
            if own := (blob and _unpacked(blob)) if kept else _worked_out(index, voice):
                prints[voice.id] = own
    return Linker(prints), voices


def put(store: Store, voice: int, own: Voiceprint | None) -> None:
    with store.writing() as sql:
        sql.execute("REPLACE INTO prints VALUES (?, ?)", (voice, own and to_blob(own.packed)))


def reheard(store: Store, is_known: bool) -> None:
    """The library has another encoder. If it `is_known`, clusters get their samples' embeddings."""
    sums = defaultdict[int, list[Array]](list)
    query = """SELECT cluster, windows
        FROM embeddings JOIN clips ON clips.id = clip JOIN turns ON turns.id = turn"""
    with store.writing() as sql:
        for cluster, blob in store.select(query) if is_known else ():
            sums[cluster].append(from_blob(blob).sum(axis=0))
        for cluster, parts in sums.items():
            for (blob,) in store.select(
                "SELECT print FROM clusters WHERE id = ? AND print NOT NULL", cluster
            ):
                own = _unpacked(blob).heard(np.sum(parts, axis=0))
                sql.execute(
                    "UPDATE clusters SET print = ? WHERE id = ?",
                    (to_blob(own.packed.astype("f2")), cluster),
                )
        sql.execute("DELETE FROM prints")


def print_of(index: Index, data: EnrolmentData) -> Voiceprint:
    encoder = index.encoder() if data.embeddings else None
    known = encoder and is_calibrated(encoder)
    return Voiceprint.of(list(data), np.sum([*data.embeddings.values()], axis=0) if known else None)


def _worked_out(index: Index, voice: Voice) -> Voiceprint | None:
    """A name's is of what the user has vouched for, so no guess changes it."""
    store = index.store
    prints = [_unpacked(b) for _, b in store.select(OWN_CLUSTERS, voice.id, voice.named) if b]
    clips = store.clips("speakers.name = ? AND (turn IS NULL OR ?)", voice.name, not prints)
    if clips := first_seconds(store, clips, ENOUGH_SECONDS):
        prints.append(print_of(index, store.enrolment_data(clips)))
    if not prints:  # all of that has been forgotten, and its other turns must still find it
        prints = [_unpacked(b) for _, b in store.select(OWN_CLUSTERS, voice.id, False) if b]
    return sum(prints[1:], prints[0]) if prints else None


def _unpacked(blob: bytes) -> Voiceprint:
    return Voiceprint.unpacked(from_blob(blob).astype("f4", copy=False))
