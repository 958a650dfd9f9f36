"""What the user says: whose a voice or a turn is, and what is to be erased.

Each change is one transaction, in which the named voices' models follow their turns.
"""

import re
from collections.abc import Collection, Iterable

from kowairo.errors import LibraryError
from kowairo.library import corrections
from kowairo.library.index.catalogue import Voice, voice_named
from kowairo.library.index.prints import OWN_CLUSTERS
from kowairo.library.index.samples import Index, teach
from kowairo.library.store import Store


class NameTakenError(LibraryError):
    """Somebody else has the name. If the two are one person, merge them."""


def rename(index: Index, old: str, new: str) -> None:
    """Naming a label vouches for all of its turns, and enrols it from their samples."""
    store = index.store
    with store.writing() as sql:
        voice = _existing(store, old)
        if old != new and (voice_named(store, new) or store.clips_of(new)):
            raise NameTakenError(
                f"{store}: there is a speaker named {new} already. "
                "If the two are one person, merge them."
            )
        if old != new:
            _check_new(store, new)
            for table in "speakers", "clips":
                sql.execute(f"UPDATE {table} SET name = ? WHERE name = ?", (new, old))
            sql.execute("UPDATE voices SET name = ?, named = 1 WHERE id = ?", (new, voice.id))
        if old != new and not voice.named:
            sql.execute("UPDATE turns SET confirmed = 1 WHERE voice = ?", (voice.id,))
            teach(index, [named := Voice(voice.id, new, True)], listening=named)


def merge(index: Index, source: str, target: str) -> str:
    """Returns what they are called now: a name is never given up for a label."""
    store = index.store
    with store.writing() as sql:
        gone, kept = _existing(store, source), _existing(store, target)
        if gone == kept:
            raise LibraryError(f"{store}: {source} cannot be merged into itself")
        if gone.named and not kept.named:
            gone, kept = kept, gone
        if store.clips_of(gone.name) and store.clips_of(kept.name):
            corrections.merge(store, index.recipe, gone.name, kept.name)
        sql.execute("UPDATE speakers SET name = ? WHERE name = ?", (kept.name, gone.name))
        join(store, gone, kept, confirmed=True if kept.named and not gone.named else None)
        teach(index, [kept])
    return kept.name


def join(
    store: Store, gone: Voice, kept: Voice, *, confirmed: bool | None, score: float | None = None
) -> None:
    """One voice's turns go to another. If `confirmed` is None, each stays as sure as it was."""
    with store.writing() as sql:
        sql.execute(
            """UPDATE turns SET voice = ?, confirmed = coalesce(?, confirmed), score = ?
            WHERE voice = ?""",
            (kept.id, confirmed, score, gone.id),
        )
        for (other,) in store.select("SELECT other FROM apart WHERE voice = ?", gone.id):
            _part(store, kept.id, other)
        sql.execute("DELETE FROM voices WHERE id = ?", (gone.id,))


def give(index: Index, turns: Collection[int], name: str) -> None:
    """To a name or a label, or to a new name. Given to their own voice, they are confirmed."""
    store = index.store
    with store.writing() as sql:
        chosen = f"SELECT id FROM turns WHERE id IN ({', '.join(f'{n:d}' for n in turns)})"
        if len(store.select(chosen)) < len(set(turns)):
            raise LibraryError(f"{store}: that turn is no longer in it")
        _check_new(store, name)
        target, owners = _listed(store, name), _voices(store, f"id IN ({chosen})")
        clips = store.select(
            f"""SELECT clips.id, cluster FROM clips JOIN turns ON turn = turns.id
            WHERE turn IN ({chosen}) AND voice != ?""",
            target.id,
        )
        query = f"UPDATE turns SET voice = ?, confirmed = 1, score = NULL WHERE id IN ({chosen})"
        sql.execute(query, (target.id,))
        # A sample has its whole cluster's embedding, so it cannot leave the cluster behind.
        own = {cluster for cluster, _ in store.select(OWN_CLUSTERS, target.id, False)}
        sql.executemany("DELETE FROM clips WHERE id = ?", [(c,) for c, k in clips if k not in own])
        sql.execute(f"UPDATE clips SET speaker = NULL WHERE turn IN ({chosen})")
        for owner in owners:
            if owner.named or not target.named:  # else the rest of a label may be that name too
                _part(store, owner.id, target.id)
        teach(index, dict.fromkeys([*owners, target]), listening=target)
        tidy(store)


def follow_clips(index: Index) -> None:
    """A sample that was moved to another speaker takes its turn along."""
    for turn, name in index.store.select(
        """SELECT turn, speakers.name FROM clips JOIN speakers ON speakers.id = speaker
        JOIN turns ON turns.id = turn JOIN voices ON voices.id = voice
        WHERE voices.name != speakers.name"""
    ):
        give(index, [turn], name)


def keep_apart(store: Store, first: str, second: str) -> None:
    """They are two people, so they are neither suggested for merging nor joined by a guess."""
    with store.writing():
        _part(store, _existing(store, first).id, _existing(store, second).id)


def remove(store: Store, names: Iterable[str], *, unfinished: bool = False) -> None:
    """With what is staged for them, or for anybody if `unfinished`.

    Only the times of their turns stay, so that no later run fills those again.
    """
    with store.erasing() as sql:
        for name in names:
            staged = sql.execute("DELETE FROM clips WHERE name = ?", (name,)).rowcount
            if staged and not (store.clips_of(name) or voice_named(store, name)):
                continue
            voice = _existing(store, name).id
            own = [(cluster,) for cluster, _ in store.select(OWN_CLUSTERS, voice, False)]
            sql.executemany("UPDATE clusters SET print = NULL WHERE id = ?", own)
            for statement in (
                "INSERT INTO erased SELECT recording, start, end FROM turns WHERE voice = ?",
                "DELETE FROM clips WHERE turn IN (SELECT id FROM turns WHERE voice = ?)",
                "DELETE FROM turns WHERE voice = ?",
                "DELETE FROM voices WHERE id = ?",
            ):
                sql.execute(statement, (voice,))
            if sql.execute("DELETE FROM speakers WHERE name = ?", (name,)).rowcount:
                store.drop_refinement()
        if unfinished:
            sql.execute("DELETE FROM runs")


def forget(index: Index, numbers: Collection[int]) -> None:
    """Erase recordings. A voice that was learned from them is learned from its others."""
    store, chosen = index.store, ", ".join(f"{number:d}" for number in numbers)
    with store.erasing() as sql:
        taught = f"""SELECT name FROM speakers
            WHERE id IN (SELECT speaker FROM clips WHERE recording IN ({chosen}))"""
        voices = [_listed(store, name) for (name,) in store.select(taught)]
        sql.execute(f"DELETE FROM recordings WHERE id IN ({chosen})")
        for voice in voices:
            teach(index, [voice], listening=voice)
        tidy(store)


def tidy(store: Store) -> None:
    """A voice goes with the last of its turns, unless it is enrolled."""
    with store.writing() as sql:
        sql.execute(
            """DELETE FROM voices WHERE NOT EXISTS (SELECT 1 FROM talk WHERE voice = id)
            AND name NOT IN (SELECT name FROM speakers)"""
        )


def _check_new(store: Store, name: str) -> None:
    """A label that was mistyped, or has gone, must not become somebody's name."""
    is_label = re.fullmatch(r"speaker-\d+", name) and store.last_label()
    if is_label and not (voice_named(store, name) or store.clips_of(name)):
        raise LibraryError(
            f"{store}: no voice has the label {name}. Give a name, or another label."
        )


def _part(store: Store, first: int, second: int) -> None:
    if first != second:
        with store.writing() as sql:
            sql.execute("INSERT OR IGNORE INTO apart VALUES (?1, ?2), (?2, ?1)", (first, second))


def _voices(store: Store, turns: str) -> list[Voice]:
    query = f"SELECT * FROM voices WHERE id IN (SELECT voice FROM turns WHERE {turns})"
    return [Voice(*row) for row in store.select(query)]


def _existing(store: Store, name: str) -> Voice:
    return voice_named(store, name) or _listed(store, store.voice(name).name)


def _listed(store: Store, name: str) -> Voice:
    with store.writing() as sql:
        sql.execute("INSERT OR IGNORE INTO voices VALUES (NULL, ?, 1)", (name,))
        return Voice(*store.select("SELECT * FROM voices WHERE name = ?", name)[0])
