import numpy as np
import pytest
from support.sounds import tone, write

from kowairo.corpus import read_source, stream
from kowairo.corpus.labels import check_numbered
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
        (b"path,start,end,duration\na.wav,3,9,2", "line 2: the end is 9 s, but"),
        (b"path,offset,duration\na.wav,3,2", "line 2: a duration counts from"),
        (b"path,channel\na.wav,0", "line 2: channels count from 1"),
        (b"path,channel\na.wav,BBC", "line 2: 'BBC' is no channel"),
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


def test_a_table_gives_channels_tracks_and_durations(tmp_path):
    (tmp_path / "t.csv").write_text(
        "path,speaker,start,duration,channel,track\n"
        "a.wav,ada,1,2.5,A,\na.wav,ben,,0:02,2.0,3\na.wav,chiyo,4,,,\n"
    )
    found = [(u.start, u.end, u.channel, u.track) for u in read_source(tmp_path / "t.csv")]
    assert found == [(1, 3.5, 1, None), (0, 2, 2, 3), (4, None, None, None)]
    picked = read_source(tmp_path / "t.csv", channel=2)
    assert [(u.speaker, u.channel) for u in picked] == [("ben", 2), ("chiyo", 2)]


def test_the_turns_that_track_writes_are_a_table(tmp_path, monkeypatch):
    touch(tmp_path, "-a.wav", "out/-a.wav")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out/t.csv").write_text(
        "id,start,end,speaker,score,error\n'-a.wav,0.5,2.0,'=SUM(A1),-1.5,\n"
        "bad.wav,,,,,the file is empty\n'-a.wav,2.0,3.0,'t Hooft,,\n"
    )
    assert [(str(u.recording), u.speaker, u.start, u.end) for u in read_source("out/t.csv")] == [
        ("-a.wav", "=SUM(A1)", 0.5, 2),
        ("-a.wav", "'t Hooft", 2, 3),
    ]


@pytest.mark.parametrize("label", ["speaker-1", "SPEAKER_00", "spk0", "speaker_123", "Speaker B"])
def test_a_numbered_turn_holds_in_one_recording(tmp_path, label):
    table = tmp_path / "t.csv"
    table.write_text(f"id,start,end,speaker\na.wav,0,1,{label}\nb.wav,0,1,{label}\nb.wav,1,2,s652")
    turns = read_source(table)
    assert [turn.is_numbered for turn in turns] == [True, True, False]
    check_numbered(turns[1:] * 2)
    with pytest.raises(SourceError, match=r"a\.wav need not be .*b\.wav"):
        check_numbered(turns)
    table.write_text(f"path,speaker\na.wav,{label}\nb.wav,{label}")  # somebody sorted these
    assert not any(clip.is_numbered for clip in read_source(table))


@pytest.mark.parametrize("files", [("both", "both"), ("left", "right")])
@pytest.mark.parametrize("segments", [False, True])
def test_kaldi_puts_each_side_of_a_call_on_its_channel(tmp_path, files, segments):
    left, right = tone(1, 440), tone(1, 700)
    for name, samples in {"both": [left, right], "left": left, "right": right}.items():
        write(tmp_path / f"{name}.wav", samples)
    (tmp_path / "wav.scp").write_text("c-A {}.wav\nc-B {}.wav\n".format(*files))
    (tmp_path / "reco2file_and_channel").write_text("c-A call A\nc-B call B\n")
    if segments:
        (tmp_path / "segments").write_text("u1 c-A 0 1\nu2 c-B 0 1\n")
    sides = [piece.samples for piece in stream(read_source(tmp_path), 16000)]
    np.testing.assert_allclose(sides, [left, right], atol=1e-4)
