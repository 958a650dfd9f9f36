"""The tables of a library. docs/files.md says what each holds."""

APPLICATION_ID = int.from_bytes(b"kowa")
FORMAT_VERSION = 3

# A clip has a `speaker` once it is enrolled. Until then it has the `run` that staged it, and the
# `name` that it was given for.
SCHEMA = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE arrays (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE speakers (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE,
    clips INTEGER NOT NULL, frames INTEGER NOT NULL, band INTEGER NOT NULL
);
CREATE TABLE runs (id INTEGER PRIMARY KEY, heartbeat REAL NOT NULL);
CREATE TABLE clips (
    id INTEGER PRIMARY KEY, speaker INTEGER REFERENCES speakers ON DELETE CASCADE,
    run INTEGER REFERENCES runs ON DELETE CASCADE, name TEXT,
    label TEXT NOT NULL, place TEXT, origin BLOB, hash BLOB
);
CREATE INDEX clips_by_speaker ON clips (speaker);
CREATE INDEX clips_by_run ON clips (run);
CREATE INDEX clips_by_origin ON clips (origin);
CREATE UNIQUE INDEX clips_by_hash ON clips (hash) WHERE speaker NOT NULL;
CREATE TABLE pieces (
    clip INTEGER NOT NULL REFERENCES clips ON DELETE CASCADE, position INTEGER NOT NULL,
    frames INTEGER NOT NULL, band INTEGER NOT NULL, speech BLOB NOT NULL, features BLOB NOT NULL,
    PRIMARY KEY (clip, position)
);
CREATE TABLE embeddings (
    clip INTEGER NOT NULL REFERENCES clips ON DELETE CASCADE, position INTEGER NOT NULL,
    windows BLOB NOT NULL, PRIMARY KEY (clip, position)
);
CREATE TABLE models (
    speaker INTEGER NOT NULL REFERENCES speakers ON DELETE CASCADE, kind TEXT NOT NULL,
    model BLOB NOT NULL, PRIMARY KEY (speaker, kind)
);
CREATE TABLE adaptations (
    speaker INTEGER NOT NULL REFERENCES speakers ON DELETE CASCADE, model TEXT NOT NULL,
    statistics BLOB NOT NULL, phrases BLOB NOT NULL, PRIMARY KEY (speaker, model)
)
"""
