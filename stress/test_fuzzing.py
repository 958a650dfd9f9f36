"""Damaged files give a clear error or a result: no crash, no hang and no huge allocation."""

import shutil
import signal
import sqlite3
import tracemalloc
import warnings
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from support.encoders import write_encoder
from support.examples import CLIPS, TALK, TALK_RTTM, VOICES, samples_of
from support.htk import write_small
from support.spoken import TESTDATA

from kowairo import KowairoError, SpeakerLibrary, adapt, load_estimator
from kowairo.adaptation.alignment import ForcedAligner
from kowairo.adaptation.formats import open_model
from kowairo.adaptation.graph import graph_of
from kowairo.corpus import read_source
from kowairo.corpus.rttm import with_rttm
from kowairo.corpus.subtitles import SubtitleFile
from kowairo.voices.gmm import ubm_files

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures"
WORDS = [b"0", b"-1", b"99999999999", b"2147483647", b"1e999", b"nan", b'"', b"\n", b"\xff", b"~h"]
NUMBERS = [
    np.array(n, f"{o}i4").tobytes() for n in (0, -1, 1, 2**31 - 1, 2**24, 70_000) for o in "<>"
]


def mutated(data, rng):
    """Often near the start, where the headers are."""
    at = int(rng.integers(len(data) if rng.random() < 0.5 else min(len(data), 160)))
    words = data.split(b" ")
    match rng.integers(6):
        case 0:
            return data[:at]
        case 1:
            return data[:at] + rng.bytes(1) + data[at + 1 :]
        case 2:
            return data[: at & ~3] + NUMBERS[rng.integers(len(NUMBERS))] + data[(at & ~3) + 4 :]
        case 3:
            return data[:at] + data[at + rng.integers(1, 40) :]
        case 4:
            return data[: at + rng.integers(1, 40)] + data[at:]
    words[data[:at].count(b" ")] = WORDS[rng.integers(len(WORDS))]
    return b" ".join(words)


@contextmanager
def survived(what):
    def hung(*_):
        pytest.fail(f"{what} hangs")

    signal.signal(signal.SIGALRM, hung)
    signal.alarm(20)
    tracemalloc.start()
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    except KowairoError:
        pass
    except Exception as error:
        error.add_note(str(what))
        raise
    finally:
        signal.alarm(0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 300e6, what


def fuzz(files, use, rng, count):
    use()  # the sound files work, and whatever must be compiled is
    for file in files:
        sound = file.read_bytes()
        for trial in range(count):
            file.write_bytes(mutated(sound, rng))
            with survived((file.name, trial)):
                use()
        file.write_bytes(sound)


@pytest.fixture
def count(full):
    return 200 if full else 20


@pytest.mark.skipif(not TESTDATA.exists(), reason="needs pocketsphinx-testdata")
@pytest.mark.parametrize("name", ["an4_ci_cont", "tidigits/hmm"])
def test_sphinx_models(name, tmp_path, rng, count):
    folder = Path(shutil.copytree(TESTDATA / name, tmp_path / "model"))
    (folder / "noisedict").unlink(missing_ok=True)

    def use():
        model = open_model(folder).model
        graph = graph_of([[tuple(model.topology.phones)[:3]]], model.topology)
        ForcedAligner(model).align(graph, np.zeros((30, model.means.shape[1])))

    fuzz(sorted(folder.iterdir()), use, rng, count)


def test_htk_files(tmp_path, rng, count):
    write_small(tmp_path, rng)
    (tmp_path / "list.scp").write_text("0.mfc\n1.mfc[0,99]\n")
    (tmp_path / "tiedlist").write_text("a\nb\nsil\na-b b\n")
    options = {
        "dictionary": tmp_path / "dict",
        "hmm_list": tmp_path / "tiedlist",
        "overwrite": True,
    }

    def use():
        adapt(tmp_path / "list.scp", tmp_path / "out" / "new", tmp_path / "hmmdefs", **options)

    names = "hmmdefs", "hmmdefs", "dict", "tiedlist", "0.mfc", "list.scp", "list.mlf"
    fuzz([tmp_path / name for name in names], use, rng, count)


def test_lists_and_tables(tmp_path, rng, count):
    files = {
        "wav.scp": "a a.wav\nb b c.wav\n",
        "segments": "u a 0 1.5\nv b 1 -1 0\n",
        "utt2spk": "u ada\nv ben\n",
        "text": "u one two\n",
        "a.csv": 'path, speaker, start, end\na.wav, "King, Ada", 0:01.5, 3\n',
        "a.fileids": "a 0 100 u\nb\n",
        "a.transcription": "<s> one </s> (u)\n<s> two </s> (b)\n",
        "a.rttm": TALK_RTTM.read_text(),
        "a.srt": "1\n00:00:01,000 --> 00:00:02,000\nHello\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)

    def use():
        read_source([tmp_path, tmp_path / "a.csv", tmp_path / "a.fileids"])
        with_rttm(read_source(TALK), tmp_path / "a.rttm")
        SubtitleFile.read(tmp_path / "a.srt").with_speakers(lambda *_: ["ada"])

    fuzz([tmp_path / name for name in files], use, rng, 3 * count)


@pytest.fixture
def use_library(tmp_path):
    with SpeakerLibrary(tmp_path / "team", encoder=write_encoder(tmp_path / "e.onnx")) as library:
        for name in "ada", "ben":
            library.enroll_all(VOICES / name / "1.ogg", speaker=name)
    clip = samples_of(CLIPS / "ada-1.ogg"), 16000

    def use():
        with SpeakerLibrary(shutil.copy(tmp_path / "team", tmp_path / "copy")) as library:
            library.speakers()
            assert np.isfinite(library.verify("ada", clip).score)
            library.enroll("ada", clip)
            library.remove("ben")

    return use


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_librarys_bytes(use_library, tmp_path, rng, count):
    fuzz([tmp_path / "team"], use_library, rng, count)


def test_a_librarys_cells(use_library, tmp_path, rng, count):
    """SQLite finds nothing wrong with these."""
    sound, tables = (tmp_path / "team").read_bytes(), "settings arrays clips pieces speakers models"
    for trial in range(2 * count):
        (tmp_path / "team").write_bytes(sound)
        with closing(sqlite3.connect(tmp_path / "team")) as sql, sql:
            rows = sql.execute(f"SELECT rowid, * FROM {(table := rng.choice(tables.split()))}")
            columns, rows = [column for column, *_ in rows.description], rows.fetchall()
            row, i = rows[rng.integers(len(rows))], rng.integers(1, len(columns))
            if isinstance(row[i], bytes):
                value = mutated(row[i], rng)
            elif isinstance(row[i], str):
                value = mutated(row[i].encode(), rng).decode(errors="replace")
            else:
                value = int(rng.choice([0, -1, 1, 7, 2**40]))
            query = f"UPDATE OR IGNORE {table} SET {columns[i]} = ? WHERE rowid = ?"
            sql.execute(query, (value, row[0]))
        with survived((trial, table, columns[i], str(value)[:500])):
            use_library()


def test_saved_estimators_and_backgrounds(tmp_path, rng, count):
    saved = Path(shutil.copy(FIXTURES / "format-1.npz", tmp_path))
    fuzz([saved], lambda: load_estimator(saved), rng, 5 * count)
    ubm_files.save(own := tmp_path / "own.npz", *ubm_files.built_in("default"))
    fuzz([own], lambda: SpeakerLibrary(background=own), rng, count)
