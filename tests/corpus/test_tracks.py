import os
import sys
import tracemalloc
from contextlib import suppress
from fractions import Fraction
from threading import Thread

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.examples import samples_of
from support.sounds import RATE, noise, tone, write, write_tracks

from kowairo.corpus import Utterance, read_source, stream
from kowairo.corpus.decoding import decode
from kowairo.corpus.tracks import Track, _Clock
from kowairo.corpus.utterance import Live
from kowairo.errors import AudioError

TIMED = {"webm": "libopus", "mkv": "aac", "ogg": "libopus", "ts": "aac", "m4a": "aac"}


def channels_of(recording, track=None):
    chunks = list(decode(recording, track))
    return np.hstack([chunk.samples for chunk in chunks]), chunks[0].rate


def edges(samples, rate=RATE):
    """The times at which sound starts and stops."""
    loud = np.abs(samples[: len(samples) // 80 * 80]).reshape(-1, 80).max(axis=1) > 0.04
    return np.flatnonzero(np.diff(np.r_[False, loud, False])) * 80 / rate


@pytest.fixture
def piped(monkeypatch):
    """Makes these bytes standard input."""
    read, written = os.pipe()

    def feed(data):
        with suppress(BrokenPipeError), os.fdopen(written, "wb") as pipe:
            pipe.write(data)

    with os.fdopen(read) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        yield lambda data: Thread(target=feed, args=[data], daemon=True).start() or Live()


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "webm", "ts"])
def test_sound_that_starts_after_the_picture(tmp_path, suffix):
    track = {"codec": TIMED.get(suffix, "aac"), "parts": {4: tone(3, 700)}}
    path = write_tracks(tmp_path / f"a.{suffix}", track, picture=True)
    assert_allclose(edges(samples_of(path)), [4, 7], atol=0.1)


@pytest.mark.parametrize("suffix", TIMED)
def test_lost_packets_leave_a_gap(tmp_path, suffix, piped):
    track = {"codec": TIMED[suffix], "parts": {0: tone(2, 700), 5: tone(13, 700), 19: tone(1, 700)}}
    path = write_tracks(tmp_path / f"a.{suffix}", track)
    if suffix == "ogg":  # only its pages have times, so whole ones are lost
        pages = write(path, tone(20, 700), codec="libopus").read_bytes().split(b"OggS")
        path.write_bytes(b"OggS".join(pages[:5] + pages[8:21] + pages[22:]))
    for recording in [path] if suffix == "m4a" else [path, piped(path.read_bytes())]:
        (samples,), rate = channels_of(recording)
        assert_allclose(edges(samples[:: rate // RATE]), [0, 2, 5, 18, 19, 20], atol=0.15)


def test_many_small_losses_add_up(tmp_path):
    parts = {n / 2: tone(0.48, 700) for n in range(60)}
    path = write_tracks(tmp_path / "a.webm", {"codec": "libopus", "parts": parts})
    assert len(samples_of(path)) / RATE == pytest.approx(30, abs=0.13)


@pytest.mark.parametrize("suffix", ["webm", "mkv", "ts", "m4a"])
def test_a_jump_of_hours_is_a_change_of_clock(tmp_path, suffix):
    parts = {0: tone(2, 700), 7200: tone(12, 700), 7214: tone(1, 700)}
    path = write_tracks(tmp_path / f"a.{suffix}", {"codec": TIMED[suffix], "parts": parts})
    assert_allclose(edges(samples_of(path)), [0, 14, 16, 17], atol=0.15)


def seconds_placed(times):
    """Of frames of a second each, with these timestamps."""
    track = Track(_Clock(None), 15, 10)
    for time in times:
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 4000), np.float32), "flt", "mono")
        frame.sample_rate, frame.pts, frame.time_base = 4000, time, Fraction(1)
        track.add(frame)
    track.flush(at_end=True)
    return track.length / 4000


@pytest.mark.parametrize("error", [300, -300])
def test_a_few_damaged_timestamps_move_nothing(error):
    assert seconds_placed(n + error * (20 <= n < 25) for n in range(60)) == 60


def test_a_small_file_cannot_ask_for_days_of_silence():
    assert seconds_placed(range(0, 100_000, 1000)) < 1800 + 101 * 100


def test_a_long_gap_and_a_track_that_ends_early_take_bounded_memory(tmp_path):
    parts = {0: tone(1, 700), **{30 * n: tone(20, 700) for n in range(20, 40)}}
    tracks = [{"codec": "pcm_s16le", "parts": own} for own in (parts, {0: tone(1, 300)})]
    path = write_tracks(tmp_path / "a.mkv", *tracks)
    tracemalloc.start()
    length = sum(chunk.samples.shape[1] for chunk in decode(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert length / RATE == pytest.approx(1190, abs=0.01)
    assert peak < 20e6


@pytest.mark.parametrize("rate", [8000, 48000])
@pytest.mark.parametrize(
    ("name", "codec", "copies"),
    [
        ("a.mp3", "libmp3lame", 1),
        ("a.m4a", "aac", 1),
        ("a.mkv", "aac", 1),
        ("a.mkv", "libmp3lame", 1),
        ("a.webm", "libopus", 1),
        ("a.ogg", "libopus", 3),
        ("a.ts", "aac", 3),
    ],
)
def test_an_ordinary_file_gives_just_the_decoders_samples(tmp_path, name, codec, copies, rate, rng):
    track = {"codec": codec, "rate": rate, "parts": {1.4 * (name == "a.ts"): noise(6, rng)}}
    path = write_tracks(tmp_path / name, track)
    path.write_bytes(path.read_bytes() * copies)
    expected = []
    with av.open(str(path)) as file:
        for packet in file.demux(audio=0):
            with suppress(av.InvalidDataError):  # a chained Ogg's headers, in FFmpeg 7
                expected += [frame.to_ndarray() for frame in packet.decode()]
    assert_array_equal(channels_of(path)[0], np.hstack(expected))


def test_a_broadcast_that_is_joined_late_starts_at_once(tmp_path, rng):
    track = {"codec": "vorbis", "parts": {0: [noise(12, rng)] * 2}}
    pages = write_tracks(tmp_path / "a.ogg", track).read_bytes().split(b"OggS")
    (tmp_path / "a.ogg").write_bytes(b"OggS".join(pages[:3] + pages[8:]))
    samples = samples_of(tmp_path / "a.ogg")
    assert len(samples) < 9 * RATE
    assert len(edges(samples)) == 2


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "ts"])
def test_tracks_are_further_channels_on_one_clock(tmp_path, suffix, piped):
    first = {"codec": "aac", "parts": {0: tone(2, 700)}}
    second = {"codec": "aac", "rate": 32000, "parts": {3: [tone(4, 350)] * 2}}
    path = write_tracks(tmp_path / f"a.{suffix}", first, second)
    channels, rate = channels_of(path)
    found = [edges(channel[::2]) for channel in channels]
    assert rate == 32000
    assert_allclose(found, [[0, 2], [3, 5], [3, 5]], atol=0.15)
    assert_allclose(edges(samples_of(path)), [0, 2, 3, 5], atol=0.15)
    assert_allclose(edges(samples_of(read_source(path, track=2))), [3, 5], atol=0.15)
    both = [Utterance("u", path, track=track) for track in (1, 3)]
    assert [piece.error for piece in stream(both, RATE)] == [
        None,
        f"{path}: there is no track 3: the recording has 2",
    ]
    if suffix != "mp4":
        assert_array_equal(channels_of(piped(path.read_bytes()), 2)[0], channels_of(path, 2)[0])


@pytest.mark.parametrize(
    ("first", "second", "heard"),
    [
        ({"language": "eng"}, {"language": "eng"}, [1, 2]),
        ({}, {"role": "default", "language": "eng"}, [1, 2]),
        ({"language": "eng"}, {"language": "fra"}, [1]),
        ({"language": "eng"}, {"language": "fra", "role": "default"}, [2]),
        ({"role": "comment"}, {}, [2]),
    ],
)
def test_dubs_and_commentaries_are_heard_only_when_picked(tmp_path, first, second, heard):
    tracks = [
        {"codec": "pcm_f32le", "parts": {0: np.full(800, number / 4)}, **settings}
        for number, settings in enumerate([first, second], 1)
    ]
    path = write_tracks(tmp_path / "a.mkv", *tracks)
    assert (4 * channels_of(path)[0][:, 0]).tolist() == heard
    assert [4 * channels_of(path, track)[0].max() for track in (1, 2)] == [1, 2]


def test_the_same_sound_with_another_codecs_delay_is_no_echo(tmp_path, rng):
    sound = noise(3, rng)
    copies = [{"codec": "pcm_f32le", "parts": {0: np.r_[np.zeros(n), sound]}} for n in (0, 1024)]
    mixed = samples_of(write_tracks(tmp_path / "a.mkv", *copies))
    assert_allclose(mixed[: len(sound)], sound, atol=1e-6)


@pytest.mark.parametrize(("suffix", "codec"), [("mp3", "libmp3lame"), ("aac", "aac")])
@pytest.mark.parametrize("order", [[0, 1], [1, 0], [0, 2, 0]])
def test_joined_files_of_different_kinds(tmp_path, suffix, codec, order):
    kinds = [(tone(2, 700), RATE), ([tone(2, 700)] * 2, RATE), ([tone(4, 350)] * 2, 2 * RATE)]
    files = [write(tmp_path / f"{n}.{suffix}", *kinds[n], codec).read_bytes() for n in order]
    (path := tmp_path / f"all.{suffix}").write_bytes(b"".join(files))
    samples = samples_of(path)
    assert np.diff(edges(samples))[::2].sum() == pytest.approx(2 * len(order), abs=0.15)
    assert np.abs(np.fft.rfft(samples[-RATE:])).argmax() == 700


@pytest.mark.parametrize("codec", ["pcm_u8", "pcm_s24le", "pcm_s64le", "pcm_f64le"])
def test_samples_of_every_width(tmp_path, codec):
    path = write(tmp_path / "a.wav", [tone(1, 440), tone(1, 700)], codec=codec)
    assert_allclose(channels_of(path)[0], [tone(1, 440), tone(1, 700)], atol=0.01)


@pytest.mark.parametrize("suffix", [*TIMED, "flac", "mp3"])
def test_damage_is_never_a_traceback(tmp_path, suffix, rng):
    codec = {**TIMED, "flac": "flac", "mp3": "libmp3lame"}[suffix]
    tracks = [{"codec": codec, "parts": {0: noise(1, rng)}}] * (1 + (suffix in TIMED))
    data = np.frombuffer(write_tracks(tmp_path / f"a.{suffix}", *tracks).read_bytes(), np.uint8)
    for _ in range(20):
        damaged = data.copy()
        damaged[rng.integers(len(data), size=20)] = rng.integers(256, size=20)
        (tmp_path / "damaged").write_bytes(damaged)
        assert [*stream(read_source(tmp_path / "damaged"), RATE)][-1].last


def test_raw_samples_on_standard_input_are_asked_for_their_rate(piped, rng):
    with pytest.raises(AudioError, match="give their rate with --rate") as caught:
        channels_of(piped((3000 * noise(1, rng)).astype("i2").tobytes()))
    assert "m4a" not in str(caught.value)


def test_an_m4a_on_standard_input_is_asked_for_by_path(tmp_path, piped, rng):
    with pytest.raises(AudioError, match=r"m4a.*Give its path"):
        channels_of(piped(write(tmp_path / "a.m4a", noise(30, rng), codec="aac").read_bytes()))


@pytest.mark.parametrize("coding", ["ulaw", "pcm"])
def test_shorten_and_kaldi_archives_name_their_tools(tmp_path, coding):
    header = (
        "NIST_1A\n   1024\nchannel_count -i 1\nsample_rate -i 8000\nsample_n_bytes -i 2\n"
        f"sample_coding -s27 {coding},embedded-shorten-v2.00\nend_head\n"
    )
    (tmp_path / "a.sph").write_bytes(header.encode().ljust(1024) + b"ajkg\2" + bytes(range(256)))
    for name, tool in ("a.sph", "sph2pipe"), ("wav.ark:3", "Kaldi archive.*wav-copy"):
        with pytest.raises(AudioError, match=tool):
            channels_of(tmp_path / name)
