"""Reading the index: its voices, recordings and turns."""

import json
import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from kowairo.errors import LibraryError
from kowairo.library.results import IndexedTurn, Recording, Speaker
from kowairo.library.store import Store
from kowairo.runtime.text import UNSPACED, printable

_BATCH = 2000  # turns are read so many at a time, with no lock held in between
_TURNS = """
    SELECT path, start, end, name, score, channel, words.text, turns.id, recording, confirmed
    FROM {} JOIN recordings ON recordings.id = recording JOIN voices ON voices.id = voice
    LEFT JOIN words ON turn = turns.id"""


class Voice(NamedTuple):
    id: int
    name: str
    named: bool


def voice_named(store: Store, name: str) -> Voice | None:
    return next(
        (Voice(*v) for v in store.select("SELECT * FROM voices WHERE name = ?", name)), None
    )


def with_talk(store: Store, enrolled: list[Speaker]) -> list[Speaker]:
    """And the voices that are not enrolled. Names come first, and then labels, by their talk."""
    speakers = {speaker.name: replace(speaker, recordings=0, talk=0.0) for speaker in enrolled}
    for name, named, recordings, seconds in store.select(
        """SELECT name, named, count(), sum(seconds)
        FROM talk JOIN voices ON id = voice GROUP BY voice"""
    ):
        own = speakers.get(name) or Speaker(name, 0, 0.0, None, named=bool(named))
        speakers[name] = replace(own, recordings=recordings, talk=round(seconds, 3))
    return sorted(speakers.values(), key=lambda s: (0, s.name) if s.named else (1, -(s.talk or 0)))


def recordings(store: Store, condition: str = "1", *values: object) -> list[Recording]:
    """By their paths."""
    speakers = defaultdict[int, list[str]](list)
    with store.reading():
        query = f"SELECT id, path, seconds, transcribed FROM recordings WHERE {condition}"
        if rows := store.select(f"{query} ORDER BY path", *values):
            for number, name in store.select(
                f"""SELECT recording, name FROM talk JOIN voices ON id = voice
                WHERE recording IN (SELECT id FROM ({query})) ORDER BY seconds DESC""",
                *values,
            ):
                speakers[number].append(name)
    return [
        Recording(os.fsdecode(path), number, seconds, speakers[number], bool(transcribed))
        for number, path, seconds, transcribed in rows
    ]


def some_recordings(store: Store, match: str, offset: int, limit: int) -> list[Recording]:
    """Of those whose paths have the text, in either case."""
    paths = store.select("SELECT id, path FROM recordings ORDER BY path")
    wanted = unicodedata.normalize("NFC", match).casefold()
    found = [
        n
        for n, path in paths
        if wanted in unicodedata.normalize("NFC", os.fsdecode(path)).casefold()
    ]
    return numbered(store, found[offset : offset + limit])


def numbered(store: Store, numbers: Collection[int]) -> list[Recording]:
    return recordings(store, f"id IN ({', '.join(map(str, numbers))})")


def recording_numbers(
    store: Store, key: int | str | os.PathLike[str] | Recording, *, copies: bool = True
) -> list[int]:
    """By a number, the path of a file or a folder, or else the end of one file's path.

    If it is only of `copies`, those stand for their recordings.
    """
    if not store.has_index():
        raise LibraryError(f"{store}: nothing is indexed in it")
    if isinstance(key, Recording | int):
        key = key.number if isinstance(key, Recording) else key
        rows = store.select("SELECT id FROM recordings WHERE id = ?", key) if key < 1 << 62 else []
    elif not (rows := _by_path(store, os.fspath(key), "SELECT id, path FROM recordings")):
        rows = _by_path(store, os.fspath(key), "SELECT recording AS id, path FROM files")
        if rows and not copies:
            first = numbered(store, rows[0])[0].id
            raise LibraryError(f"{key}: this has only a copy. The recording itself is {first}.")
    if not rows:
        raise LibraryError(f"{store}: it has no recording {printable(str(key))}")
    return [number for (number,) in rows]


def turns(
    store: Store,
    voices: Collection[int] | None = None,
    numbers: Collection[int] | None = None,
    text: str | None = None,
    after: int = 0,
) -> Iterator[IndexedTurn]:
    """Those of some `voices`, in some recordings, with all the words of a `text`.

    They come as they were indexed, which within a recording is by their starts.
    """
    source, order, values = "turns", "turns.id", list[object]()
    conditions = [
        f"{column} IN ({', '.join(map(str, keys))})"
        for column, keys in (("voice", voices), ("recording", numbers))
        if keys is not None
    ]
    if text is not None:
        source, order = "search CROSS JOIN turns ON turns.id = search.rowid", "search.rowid"
        conditions.append("search MATCH ?")
        values.append(_query(text))
    where = " AND ".join([*conditions, f"{order} > ?"])
    query, size = f"{_TURNS.format(source)} WHERE {where} ORDER BY {order} LIMIT ?", _BATCH // 16
    while rows := store.select(query, *values, after, size):
        yield from (found := list(map(_turn, rows)))
        after, size = found[-1].turn, min(2 * size, _BATCH)


def longest_turns(store: Store, voice: int, count: int) -> list[IndexedTurn]:
    """From the recordings in which it talks most, and from as many of them as there are."""
    query = "SELECT recording FROM talk WHERE voice = ? ORDER BY seconds DESC LIMIT ?"
    longest = f"""{_TURNS.format("turns")}
        WHERE recording = ? AND +voice = ? ORDER BY start - end LIMIT ?"""
    with store.reading():
        ranked = [
            (rank, row)
            for (number,) in store.select(query, voice, count)
            for rank, row in enumerate(store.select(longest, number, voice, count))
        ]
    return [_turn(row) for _, row in sorted(ranked, key=lambda pair: pair[0])[:count]]


def words(store: Store, number: int) -> tuple[str | None, list[tuple[int, str, list[Any]]]]:
    """A recording's language, and each turn's id and speaker, with its words as they were filed."""
    with store.reading():
        ((language,),) = store.select("SELECT language FROM recordings WHERE id = ?", number)
        query = """SELECT turn, name, words FROM turns JOIN words ON turn = turns.id
            JOIN voices ON voices.id = voice WHERE recording = ?"""
        return language, [(*row, json.loads(own)) for *row, own in store.select(query, number)]


def searchable(text: str) -> str:
    """In a script with no spaces each character is a token, so any part of a sentence is found."""
    return UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFKC", text))


def _query(text: str) -> str:
    """Every word is quoted, so none is an operator. Punctuation alone matches nothing."""
    words = (searchable(printable(word)) for word in text.split() if any(map(str.isalnum, word)))
    return " ".join(f'"{word.replace(chr(34), " ")}"' for word in words) or '""'


def _turn(row: tuple[Any, ...]) -> IndexedTurn:
    path, start, end, name, score, channel, text, turn, number, confirmed = row
    return IndexedTurn(
        os.fsdecode(path),
        start,
        end,
        name,
        score,
        None,
        channel,
        text,
        turn,
        number,
        bool(confirmed),
    )


def _by_path(store: Store, name: str, paths: str) -> list[tuple[int]]:
    query = f"SELECT DISTINCT id FROM ({paths}) WHERE"
    path = os.path.abspath(name)  # noqa: PTH100  (which also removes any "..")
    whole, folder, ending = map(os.fsencode, (path, path + os.sep, os.sep + name))
    rows = store.select(f"{query} path = ? OR instr(path, ?) = 1", whole, folder) if name else []
    if rows or os.path.lexists(name):  # which is then some other file
        return rows
    if len(rows := store.select(f"{query} substr(path, -length(?1)) = ?1", ending)) > 1:
        raise LibraryError(f"{store}: {len(rows)} recordings are named {name}. Give its path.")
    return rows
