"""The tables of a library. docs/files.md says what each holds."""

import re

APPLICATION_ID = int.from_bytes(b"kowa")
FORMAT_VERSION = 3

# A clip has a `speaker` once it is enrolled. Until then it has the `run` that staged it, and the
# `name` that it was given for. A sample of an indexed `recording` is a clip too, of one `turn`.
_SPEAKERS = """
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
    label TEXT NOT NULL, place TEXT, origin BLOB, hash BLOB,
    recording INTEGER REFERENCES recordings ON DELETE CASCADE,
    turn INTEGER REFERENCES turns ON DELETE SET NULL
);
CREATE INDEX clips_by_speaker ON clips (speaker);
CREATE INDEX clips_by_run ON clips (run);
CREATE INDEX clips_by_origin ON clips (origin);
CREATE INDEX clips_by_recording ON clips (recording);
CREATE INDEX clips_by_turn ON clips (turn);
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
);
"""

# A voice has a label until it is `named`. Then it is the speaker of that name, if there is one. A
# cluster is a speaker as diarization found them. The user said whose a `confirmed` turn is.
_INDEX = """
CREATE TABLE recordings (
    id INTEGER PRIMARY KEY AUTOINCREMENT, hash BLOB NOT NULL UNIQUE, path BLOB NOT NULL,
    channel INTEGER, track INTEGER, seconds REAL NOT NULL,
    transcribed INTEGER NOT NULL DEFAULT 0, language TEXT, asked TEXT
);
CREATE TABLE files (
    path BLOB NOT NULL, recording INTEGER NOT NULL REFERENCES recordings ON DELETE CASCADE,
    stamp TEXT NOT NULL, PRIMARY KEY (path, recording)
);
CREATE INDEX files_by_recording ON files (recording);
CREATE TABLE envelopes (
    recording INTEGER PRIMARY KEY REFERENCES recordings ON DELETE CASCADE, envelope BLOB NOT NULL
);
CREATE TABLE erased (
    recording INTEGER NOT NULL REFERENCES recordings ON DELETE CASCADE,
    start REAL NOT NULL, end REAL NOT NULL
);
CREATE INDEX erased_by_recording ON erased (recording);
CREATE TABLE voices (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, named INTEGER NOT NULL
);
CREATE TABLE apart (
    voice INTEGER NOT NULL REFERENCES voices ON DELETE CASCADE,
    other INTEGER NOT NULL REFERENCES voices ON DELETE CASCADE, PRIMARY KEY (voice, other)
);
CREATE TABLE clusters (
    id INTEGER PRIMARY KEY, recording INTEGER NOT NULL REFERENCES recordings ON DELETE CASCADE,
    seconds REAL NOT NULL, print BLOB
);
CREATE INDEX clusters_by_recording ON clusters (recording);
CREATE TABLE turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    recording INTEGER NOT NULL REFERENCES recordings ON DELETE CASCADE, cluster INTEGER NOT NULL,
    start REAL NOT NULL, end REAL NOT NULL,
    voice INTEGER NOT NULL REFERENCES voices, confirmed INTEGER NOT NULL, score REAL
);
CREATE INDEX turns_by_recording ON turns (recording);
CREATE INDEX turns_by_voice ON turns (voice);
CREATE TABLE words (
    turn INTEGER PRIMARY KEY REFERENCES turns ON DELETE CASCADE, text TEXT NOT NULL,
    words TEXT NOT NULL
);
"""

# What follows from the rest. Triggers keep the totals, and drop a print that is out of date.
_ADD = """INSERT INTO talk VALUES (new.voice, new.recording, 1, new.end - new.start)
    ON CONFLICT DO UPDATE SET turns = turns + 1, seconds = seconds + excluded.seconds;"""
_TAKE = """UPDATE talk SET turns = turns - 1, seconds = seconds - (old.end - old.start)
    WHERE voice = old.voice AND recording = old.recording;
    DELETE FROM talk WHERE voice = old.voice AND recording = old.recording AND turns = 0;"""
_DERIVED = f"""
CREATE VIRTUAL TABLE search USING fts5(text, tokenize = 'unicode61 remove_diacritics 2');
CREATE TABLE talk (
    voice INTEGER, recording INTEGER, turns INTEGER NOT NULL, seconds REAL NOT NULL,
    PRIMARY KEY (voice, recording)
) WITHOUT ROWID;
CREATE INDEX talk_by_recording ON talk (recording);
CREATE TABLE prints (
    voice INTEGER PRIMARY KEY REFERENCES voices ON DELETE CASCADE, print BLOB
);
CREATE TRIGGER words_gone AFTER DELETE ON words BEGIN
    DELETE FROM search WHERE rowid = old.turn; END;
CREATE TRIGGER turn_added AFTER INSERT ON turns BEGIN {_ADD} END;
CREATE TRIGGER turn_gone AFTER DELETE ON turns BEGIN {_TAKE}
    DELETE FROM prints WHERE voice = old.voice; END;
CREATE TRIGGER turn_given AFTER UPDATE ON turns BEGIN {_TAKE} {_ADD}
    DELETE FROM prints WHERE voice IN (old.voice, new.voice); END;
CREATE TRIGGER speaker_changed AFTER UPDATE ON speakers BEGIN
    DELETE FROM prints WHERE voice = (SELECT id FROM voices WHERE name = new.name); END;
CREATE TRIGGER speaker_gone AFTER DELETE ON speakers BEGIN
    DELETE FROM prints WHERE voice = (SELECT id FROM voices WHERE name = old.name); END;
"""

SCHEMA = re.split(r"\n(?=CREATE)", (_SPEAKERS + _INDEX + _DERIVED).strip())  # the statements
