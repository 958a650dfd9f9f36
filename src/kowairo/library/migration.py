"""Libraries of formats 1 and 2, as queries that give the tables of format 3.

Reading goes through them as views, and leaves the file as it is. The first change stores them.
"""

import json
from sqlite3 import Connection

import numpy as np

from kowairo.library.blobs import from_blob, to_blob
from kowairo.library.schema import SCHEMA

# Each table's columns, and its rows. What is not `enrolled` was left by an interrupted run.
_TABLES = {
    "settings (name, value)": """
        SELECT iif(name = 'calibration', 'old calibration', name), value FROM {old}settings""",
    "arrays (name, value)": "SELECT * FROM {old}arrays",
    "speakers (id, name, clips, frames, band)": """
        SELECT id, speaker, clips, frames, widest_band(expected) FROM {old}voices WHERE enrolled""",
    "runs (id, heartbeat)": "SELECT 0, 0 WHERE 0",
    "clips (id, speaker, run, name, label, place, origin, hash, recording, turn)": """
        SELECT c.id, v.id, NULL, NULL, label, NULL, origin, hash, NULL, NULL
        FROM {old}clips AS c JOIN {old}voices AS v USING (speaker)
        WHERE c.enrolled AND v.enrolled""",
    "pieces (clip, position, frames, band, speech, features)": """
        SELECT clip, position, frames, band, speech_of(features), values_of(features)
        FROM {old}pieces JOIN {old}clips ON id = clip WHERE enrolled""",
    "embeddings (clip, position, windows)": """
        SELECT clip, position, windows
        FROM {embeddings} JOIN {old}clips ON id = clip WHERE enrolled""",
    "models (speaker, kind, model)": """
        SELECT id, iif(band < 0, 'embedding', iif(refined, 'mce/', 'gmm/') || band),
            iif(band < 0, second_row(model), model)
        FROM {old}models JOIN {old}voices ON id = voice WHERE enrolled""",
    "adaptations (speaker, model, statistics, phrases)": """
        SELECT id, model, statistics, x''
        FROM {adaptations} JOIN {old}voices USING (speaker) WHERE enrolled""",
    # They have no index.
    "recordings (id, hash, path, channel, track, seconds, transcribed, language, asked)": """
        SELECT 0, 0, 0, 0, 0, 0, 0, 0, 0 WHERE 0""",
    "files (path, recording, stamp)": "SELECT 0, 0, 0 WHERE 0",
    "voices (id, name, named)": "SELECT 0, 0, 0 WHERE 0",
}
_NOT_IN_FORMAT_1 = {
    "embeddings": "(SELECT 0 AS clip, 0 AS position, 0 AS windows WHERE 0)",
    "adaptations": "(SELECT 0 AS speaker, 0 AS model, 0 AS statistics WHERE 0)",
}


def connect(sql: Connection) -> None:
    """Give a connection the functions that the queries call."""
    for name, function in {
        "speech_of": lambda blob: to_blob(_unpacked(blob)[0]),
        "values_of": lambda blob: to_blob(_unpacked(blob)[1]),
        "widest_band": lambda text: json.loads(text).count(None),
        "second_row": lambda blob: to_blob(from_blob(blob)[1]),
    }.items():
        sql.create_function(name, 1, function, deterministic=True)


def view(sql: Connection, version: int) -> None:
    """Until the transaction is rolled back."""
    for table, rows in _queries(version, "main.").items():
        sql.execute(f"CREATE TEMP VIEW {table} AS {rows}")


def upgrade(sql: Connection, version: int) -> None:
    query = "SELECT name FROM sqlite_master WHERE type = ? AND name NOT LIKE 'sqlite%'"
    for (index,) in sql.execute(query, ("index",)).fetchall():
        sql.execute(f'DROP INDEX "{index}"')
    tables = ["pieces", "models", "clips", "voices", "settings", "arrays"]
    tables = [*_NOT_IN_FORMAT_1] * (version > 1) + tables  # each before those that it refers to
    for table in tables:
        sql.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    for statement in SCHEMA:
        sql.execute(statement)
    for table, rows in _queries(version, "old_").items():
        sql.execute(f"INSERT INTO {table} {rows}")
    for table in tables:
        sql.execute(f"DROP TABLE old_{table}")


def has_leftovers(sql: Connection) -> bool:
    """Whether it holds speech that no command of its own release showed."""
    return bool(sql.execute("SELECT 1 FROM main.clips WHERE NOT enrolled LIMIT 1").fetchall())


def erase_leftovers(sql: Connection) -> None:
    for table in "clips", "voices":
        sql.execute(f"DELETE FROM {table} WHERE NOT enrolled")


def _queries(version: int, old: str) -> dict[str, str]:
    later = {name: old + name if version > 1 else none for name, none in _NOT_IN_FORMAT_1.items()}
    return {table: rows.format(old=old, **later) for table, rows in _TABLES.items()}


def _unpacked(blob: bytes) -> tuple[np.ndarray, np.ndarray]:
    """A spectrogram's mask was its last column. Mel-cepstra, in float32, were all of speech."""
    values = from_blob(blob)
    if values.dtype == np.float16:
        return values[:, -1] > 0, values[:, :-1]
    return np.ones(len(values), bool), values
