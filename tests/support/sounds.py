"""Sounds that are not speech, and a writer of audio files."""

from fractions import Fraction

import av
import numpy as np
import soxr
from scipy.signal import butter, sosfilt

RATE = 16000


def noise(seconds, rng, slope=0.0):
    """White at slope 0, pink at 1, brown at 2."""
    spectrum = np.fft.rfft(rng.normal(size=int(seconds * RATE)))
    samples = np.fft.irfft(spectrum / np.maximum(np.arange(len(spectrum)), 20) ** (slope / 2))
    return 0.1 * samples / samples.std()


def tone(seconds, pitch, partials=1, vibrato=0.0, decay=0.0):
    t = np.arange(int(seconds * RATE)) / RATE
    phase = 2 * np.pi * np.cumsum(pitch * (1 + vibrato * np.sin(2 * np.pi * 5.5 * t))) / RATE
    harmonics = [k for k in range(1, partials + 1) if k * np.max(pitch) < RATE / 2]
    return 0.2 * sum(np.sin(k * phase) / k for k in harmonics) * np.exp(-decay * t)


def melody(seconds, rng, note=0.25, voices=1, **timbre):
    def line():
        pitches = 220 * 2 ** (rng.integers(0, 20, round(seconds / note)) / 12)
        return np.concatenate([tone(note, pitch, **timbre) for pitch in pitches])

    return sum(line() for _ in range(voices)) / voices


def not_speech(rng, seconds=4):
    n = seconds * RATE
    swell = np.sin(2 * np.pi * 2 * np.arange(n) / RATE)
    return {
        "silence": np.zeros(n),
        "an offset": np.full(n, 0.3),
        "one frame": noise(0.03, rng),
        "a click": np.eye(1, n, n // 2)[0],
        "white noise": noise(seconds, rng),
        "pink noise": noise(seconds, rng, 1),
        "brown noise": noise(seconds, rng, 2),
        "noise in bursts": noise(seconds, rng) * (swell > 0),
        "swelling noise": noise(seconds, rng, 1) * (1 + 0.9 * swell),
        "a tone": tone(seconds, 440),
        "a tone in noise": tone(seconds, 1000) + 0.2 * noise(seconds, rng),
        "beeps": tone(seconds, 880) * (swell > 0),
        "hum": tone(seconds, 50, partials=40),
        "a buzz": tone(seconds, 130, partials=60),
        "a sweep": tone(seconds, np.geomspace(100, 6000, n)),
        "a flute": melody(seconds, rng),
        "a piano": melody(seconds, rng, partials=8, decay=6),
        "a violin": melody(seconds, rng, note=0.4, partials=12, vibrato=0.01),
        "chords": melody(seconds, rng, note=0.5, voices=3, partials=4),
        "a tune in noise": melody(seconds, rng, partials=3) + 0.05 * noise(seconds, rng),
    }


def telephone(samples, band_pass=False):
    """Through an 8 kHz µ-law channel, which may also keep only 300 to 3400 Hz."""
    samples = soxr.resample(samples, RATE, 8000)
    if band_pass:
        samples = sosfilt(butter(6, [300, 3400], "band", fs=8000, output="sos"), samples)
    codes = np.round(127 * np.log1p(255 * np.abs(samples).clip(max=1)) / np.log(256))
    return np.sign(samples) * np.expm1(codes / 127 * np.log(256)) / 255


def write(path, samples, rate=RATE, codec="pcm_s16le", container=None, video=False, tags=None):
    """Encode (n,) or (channels, n) samples."""
    samples = np.atleast_2d(samples).astype(np.float32)
    layout = {1: "mono", 2: "stereo"}[len(samples)]
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", format=container) as file:
        file.metadata.update(tags or {})
        options = {"strict": "experimental"}
        sound = file.add_stream(codec, rate=rate, layout=layout, options=options)
        if video:
            picture = file.add_stream("mpeg4", rate=1, width=16, height=16)
            file.mux(picture.encode(av.VideoFrame(16, 16, "yuv420p")))
            file.mux(picture.encode())
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", layout)
        frame.sample_rate = rate
        file.mux(sound.encode(frame))
        file.mux(sound.encode())
    return path


def write_tracks(path, *tracks, picture=False):
    """Each track is a dict of `parts`, which are samples by their time, and its stream's settings.

    Samples are (n,) or (channels, n). With a `picture`, that starts at 0.
    """
    with av.open(str(path), "w") as file:
        packets, streams = [], []
        if picture:
            codec = "libvpx" if path.suffix == ".webm" else "mpeg4"
            video = file.add_stream(codec, rate=25, width=16, height=16)
        for track in tracks:
            channels = len(np.atleast_2d(next(iter(track["parts"].values()))))
            layout = {1: "mono", 2: "stereo", 8: "7.1"}[channels]
            rate, options = track.get("rate", RATE), {"strict": "experimental"}
            stream = file.add_stream(track["codec"], rate=rate, layout=layout, options=options)
            stream.metadata["language"] = track.get("language", "und")
            if "role" in track:
                stream.disposition = av.stream.Disposition[track["role"]].value
            streams.append((stream, layout, rate))
        file.start_encoding()
        for n in range(5 * picture):
            frame = av.VideoFrame.from_ndarray(np.zeros((24, 16), np.uint8), format="yuv420p")
            frame.pts = n
            packets += video.encode(frame)
        packets += video.encode() if picture else []
        for track, (stream, layout, rate) in zip(tracks, streams, strict=True):
            parts = [np.atleast_2d(part).astype(np.float32) for part in track["parts"].values()]
            joined = np.hstack(parts)
            own = []
            for start in range(0, joined.shape[1], rate // 50):
                samples = np.ascontiguousarray(joined[:, start : start + rate // 50])
                frame = av.AudioFrame.from_ndarray(samples, "fltp", layout)
                frame.sample_rate, frame.pts, frame.time_base = rate, start, Fraction(1, rate)
                own += stream.encode(frame)
            own += stream.encode()
            starts = np.cumsum([0] + [part.shape[1] / rate for part in parts[:-1]])
            shifts = np.array([*track["parts"]]) - starts
            for packet in own:
                part = np.searchsorted(starts[1:], float(packet.pts * packet.time_base), "right")
                packet.pts = packet.dts = packet.pts + round(shifts[part] / packet.time_base)
            packets += own
        file.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path
