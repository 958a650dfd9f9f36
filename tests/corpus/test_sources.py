import numpy as np
import pytest
from support.sounds import write

from kowairo.corpus import read_source, stream
from kowairo.errors import SourceError, UsageError


def facts(source, **options):
    return [
        (u.recording.name, u.speaker, u.text, u.start, u.end)
        for u in read_source(source, **options)
    ]


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_a_folder_names_speakers_by_subfolder_and_passes_over_the_rest(tmp_path):
    touch(tmp_path, "ada/1.WAV", "ada/day 2/2.m4a", "bob/3.mp3", "loose.ogg")
    touch(tmp_path, ".DS_Store", "ada/._1.wav", "ada/Thumbs.db", "bob/notes.txt", "bob/cover.jpg")
    touch(tmp_path, "__MACOSX/ada/1.wav", ".git/x.wav")
    (tmp_path / "bob" / "loop").symlink_to(tmp_path)
    found = [fact[:2] for fact in facts(tmp_path)]
    assert found == [("1.WAV", "ada"), ("2.m4a", "ada"), ("3.mp3", "bob"), ("loose.ogg", None)]


def test_an_empty_folder_is_an_error(tmp_path):
    with pytest.raises(SourceError, match="no recordings"):
        read_source(tmp_path)


TABLE = [("a.wav", "Zoë", "one, two", 0.5, 2.0), ("b c.wav", "山田", None, 0.0, None)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", 'path,speaker,text,start,end\na.wav,Zoë,"one, two",0.5,2\nb c.wav,山田,,,\n'),
        (
            "t.csv",
            "\ufeffPath;SPEAKER;Text;Start;End\r\na.wav;Zoë;one, two;0,5;2\r\nb c.wav;山田\r\n",
        ),
        (
            "t.CSV",
            'My list,,\n\nend,start,path,speaker,text\n\n0:02,.5, a.wav ,Zoë,"one, two"\n'
            ",,,\n,,b c.wav,山田",
        ),
        (
            "t.tsv",
            "path\tspeaker\tmood\ttext\tstart\tend\na.wav\tZoë\t\tone, two\t.5\t2\rb c.wav\t山田",
        ),
    ],
)
def test_a_table_as_people_save_it(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert facts(tmp_path / name) == TABLE


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"file,speaker\na.wav,x", "no header with a column named path"),
        (b"path,speaker\na.wav,Doe, Jo", "line 2: more cells"),
        (b"path,start\na.wav,soon", "line 2: 'soon' is not a time"),
        (b'path,start\na.wav,"1,234"', "decimals or thousands"),
        (b"path,start,end\na.wav,3,2", "line 2: the end"),
        (b'path,speaker\na.wav,"ada\nb.wav,bob', "quotation mark"),
        ("path,speaker\na.wav,Zoë".encode("cp1252"), "not UTF-8"),
        ("path\na.wav".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_table_names_the_cause(tmp_path, data, cause):
    (tmp_path / "t.csv").write_bytes(data)
    with pytest.raises(SourceError, match=f"t.csv.*{cause}"):
        read_source(tmp_path / "t.csv")


@pytest.mark.parametrize("base", ["data", ".", "elsewhere"])
def test_a_kaldi_directory_finds_paths_from_itself_its_parent_or_here(tmp_path, monkeypatch, base):
    touch(tmp_path, f"{base}/my audio/r.wav", "data/x", "elsewhere/x")
    monkeypatch.chdir(tmp_path / "elsewhere")
    files = {
        "wav.scp": "\ufeffr\tmy audio/r.wav\r\n\r\n",
        "segments": "u1 r 0.5 2\nu2 r 3 -1\n",
        "utt2spk": "u2 bob\nu1 ada\n",
        "text": "u1 one  two\n",
    }
    for name, text in files.items():
        (tmp_path / "data" / name).write_bytes(text.encode())
    assert facts(tmp_path / "data") == [
        ("r.wav", "ada", "one  two", 0.5, 2),
        ("r.wav", "bob", None, 3, None),
    ]
    assert read_source(tmp_path / "data")[0].recording.exists()


@pytest.mark.needs("cat")
def test_a_command_in_wav_scp_runs_only_when_allowed(tmp_path):
    audio = write(tmp_path / "a.wav", np.zeros(8000))
    (tmp_path / "wav.scp").write_text(f"u touch '{tmp_path}/ran'; cat '{audio}' |\n")
    with pytest.raises(SourceError, match="--run-commands"):
        read_source(tmp_path)
    assert not (tmp_path / "ran").exists()
    (piece,) = stream(read_source(tmp_path, run_commands=True), 16000)
    assert len(piece.samples) == 8000


def test_an_array_needs_its_rate():
    with pytest.raises(UsageError, match="sample_rate"):
        read_source(np.zeros(100))
