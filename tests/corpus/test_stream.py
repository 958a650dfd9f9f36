import os
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support.examples import samples_of
from support.sounds import noise, tone, write

from kowairo.corpus import Utterance, map_audio, read_source, stream
from kowairo.corpus.utterance import Samples
from kowairo.runtime import workers
from kowairo.runtime.progress import silent


def error_of(source, **options):
    return list(stream(read_source(source, **options), 16000))[-1].error


@given(st.lists(st.tuples(st.integers(0, 999), st.integers(1, 1000)), min_size=1, max_size=6))
def test_segments_in_any_order_are_slices_of_the_recording(spans):
    audio = Samples(np.arange(800_000, dtype=np.float32)[None], 4000)
    utterances = [Utterance("u", audio, start=a / 10, end=(a + n) / 10) for a, n in spans]
    pieces = list(stream(utterances, 4000))
    for i, (a, n) in enumerate(spans):
        joined = np.concatenate([piece.samples for piece in pieces if piece.index == i])
        assert_array_equal(joined, np.arange(400 * a, 400 * (a + n)))


@pytest.mark.parametrize(
    "convert", [lambda x: x, lambda x: (32768 * x).astype("i2"), lambda x: np.c_[x, x]]
)
def test_arrays_of_any_type_and_shape(convert):
    assert_allclose(samples_of((convert(tone(1, 440)), 16000)), tone(1, 440), atol=1e-4)


def test_a_channel_can_be_picked(tmp_path):
    path = write(tmp_path / "a.wav", [tone(1, 440), tone(1, 700)])
    assert_allclose(samples_of(read_source(path, channel=2)), tone(1, 700), atol=1e-4)
    assert "no channel 3" in error_of(path, channel=3)


@pytest.mark.parametrize("length", [b"\xff\xff\xff\xff", b"\x00\xf0\xff\x7f", b"\0\0\0\0"])
def test_a_wav_from_a_pipe_is_read_to_its_end(tmp_path, length):
    path = write(tmp_path / "a.wav", tone(3, 440))
    data = bytearray(path.read_bytes())
    at = data.index(b"data") + 4
    data[4:8] = data[at : at + 4] = length
    path.write_bytes(data)
    assert len(samples_of(path)) == 48000


def test_tags_that_are_not_utf_8_do_not_matter(tmp_path):
    path = write(tmp_path / "a.wav", tone(1, 440), tags={"title": "caf?"})
    path.write_bytes(path.read_bytes().replace(b"caf?", b"caf\xe9"))
    assert len(samples_of(path)) == 16000


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.wav", "pcm_s16le"), ("a.flac", "flac"), ("a.m4a", "aac"), ("a.mp3", "libmp3lame")],
)
def test_a_cut_off_file_says_so(tmp_path, name, codec, rng):
    path = write(tmp_path / name, noise(5, rng), codec=codec)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "cut off" in error_of(path) or "damaged" in error_of(path)


def test_other_faults_name_their_causes(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("not audio\n" * 100)
    write(tmp_path / "nan.wav", np.r_[tone(1, 440), np.nan], codec="pcm_f32le")
    causes = {"empty": "empty", "text": "not audio", "nan": "NaN", "absent": "No such file"}
    for name, cause in causes.items():
        assert cause in error_of(tmp_path / f"{name}.wav")
    late = Utterance("u", write(tmp_path / "a.wav", tone(1, 440)), start=0.5, end=3)
    assert "a.wav: the recording ends at 1.00 s" in error_of(late)


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile a.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.wav\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_named_as_audio_opens_nothing_else(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "a.wav", tone(1, 440))
    (tmp_path / "list.mp3").write_text(text)
    assert "not audio" in error_of(tmp_path / "list.mp3")


def test_a_long_recording_takes_bounded_memory_and_reports_progress(tmp_path):
    path, shares = write(tmp_path / "a.flac", np.zeros(1800 * 8000), 8000, "flac"), []
    tracemalloc.start()
    heard = map_audio(
        read_source(path), 16000, len, lambda _, done, total: shares.append(done / total)
    )
    assert sum(length for _, length in heard) == 1800 * 16000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15e6
    assert_allclose(shares, np.linspace(0, 1, len(shares) + 1)[1:], atol=0.02)
    assert len(shares) >= 60


def test_other_processes_give_the_same_results_in_the_same_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for i in range(150):
        write(tmp_path / f"{i:03}.wav", np.zeros(100 + i))
    monkeypatch.setattr(workers, "_TRIAL_SECONDS", 0)
    monkeypatch.setattr(workers, "_WORTH_PROCESSES", 0)
    monkeypatch.setattr(workers, "thread_count", lambda: 2)
    heard = list(map_audio(read_source("."), 16000, lambda x: (len(x), os.getpid()), silent))
    assert [(piece.index, n) for piece, (n, _) in heard] == [(i, 100 + i) for i in range(150)]
    assert len({process for _, (_, process) in heard}) > 1
