"""Input past a limit is refused in little memory, and nothing is run or fetched unasked."""

import socket
import struct

import pytest
from support.commands import kowairo
from support.examples import CLIPS, TALK, VOICES
from support.processes import finish, limit, start

CAPS = limit("DATA", 2 << 30) + "\n" + limit("CPU", 30)


def sparse(path, size, head=b""):
    with path.open("wb") as file:
        file.write(head)
        file.truncate(size)
    return path


def wave_header(rate, channels=1):
    form = struct.pack("<IHHIIHH", 16, 1, channels, rate, 0, 2 * channels, 16)
    return b"RIFF\xff\xff\xff\xffWAVEfmt " + form + b"data\xff\xff\xff\xff"


def test_input_past_a_limit(team, tmp_path):
    huge, out = 8 << 30, tmp_path / "out"
    (model := tmp_path / "model").mkdir()
    sparse(model / "mdef", huge)
    (tmp_path / "long.txt").write_text("hello")
    long = sparse(tmp_path / "long.wav", 2 * 16000 * 3600 * 10, wave_header(16000))
    for cause, *command in (
        ("the limit is", "identify", team, sparse(tmp_path / "a.csv", huge)),
        ("the limit is", "enroll", team, TALK, "--rttm", sparse(tmp_path / "a.rttm", huge)),
        ("the limit is", "track", TALK, "--subtitles", sparse(tmp_path / "a.srt", huge)),
        ("the limit is", "adapt", VOICES / "ada", "--out", out, "--model", model),
        ("not a kowairo", "speakers", "list", sparse(tmp_path / "big", huge)),
        ("sample rate", "identify", team, sparse(tmp_path / "a.wav", huge, wave_header(10**8))),
        ("30 minutes", "adapt", long, "--out", out),
        ("200 characters", "enroll", team, CLIPS, "--speaker", "x" * 100_000),
        ("1 to 200", "track", TALK, "--speakers", 10**9),
        ("1024", "enroll", out, VOICES, "--recipe", "paper", "--components", 10**9),
        ("up to 30", "track", *(tmp_path / str(n) for n in range(99)), "--plot", f"{out}.png"),
    ):
        run = finish(start(*command, before=CAPS))
        assert run.status in (1, 2), command
        assert cause in run.out + run.err


def test_nothing_is_run_or_fetched(team, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url, mark = f"http://127.0.0.1:{server.getsockname()[1]}/a.wav", tmp_path / "ran"
        files = {
            "hls.mp3": f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{url}\n#EXT-X-ENDLIST\n",
            "concat.wav": f"ffconcat version 1.0\nfile '{CLIPS / 'ada-1.ogg'}'\n",
            "url/wav.scp": f"a {url}\nb concat:{CLIPS / 'ada-1.ogg'}\n",
            "command/wav.scp": f"a touch '{mark}'; cat '{CLIPS / 'ada-1.ogg'}' |\n",
            "a.csv": f"path\n{url}\ntouch '{mark}' |\n",
        }
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
            for command in ["identify", team], ["track"]:
                run = kowairo(*command, tmp_path / name, "--format", "jsonl")
                assert run.status == 1
                assert all("error" in line for line in run.lines)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert not mark.exists()
    assert kowairo("identify", team, tmp_path / "command", "--run-commands").status == 0
    assert mark.exists()
