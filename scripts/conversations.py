"""Conversations with known turns, made from people who are in none of talks, meetings and panels.

    python scripts/conversations.py CORPORA FOLDER [COUNT]

writes some as WAV and RTTM. A seed fixes everything about one. Read speech is steadier than talk,
and each reader has a microphone of their own. So every turn gets its own level, colour, speed and
place in the room, and most casts have their long-term spectra drawn together.
"""

import sys
import wave
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import soxr
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, uniform_filter1d
from scipy.signal import butter, fftconvolve, firwin2, sosfilt

from kowairo.corpus import read_source, stream
from kowairo.corpus.rttm import Label, read_rttm, rttm_line

RATE, HOP = 16000, 160
POOLS = {
    "reading": ("reading/enroll", "reading/test"),
    "crowd": ("crowd/enroll", "crowd/test"),
    "words": ("words/enroll", "words/test"),
    "background": ("background/readers",),
}
# A turn's median seconds and their spread, and the shares of turns that break in or get a murmur
PACES = {"slow": (9, 0.8, 0.1, 0.1), "lively": (2.8, 0.9, 0.35, 0.4), "quick": (1.3, 0.3, 0, 0)}
SCENES = "studio", "room", "phone", "noise", "music", "faint", "changing"


@dataclass(frozen=True)
class Conversation:
    name: str
    voices: np.ndarray  # (speakers, n): each as the microphone hears them
    samples: np.ndarray
    turns: list[tuple[float, float, str]]


@cache
def people(corpora, pool):
    """Each speaker's utterances."""
    found = {}
    for utterance in read_source([Path(corpora, part) for part in POOLS[pool]]):
        found.setdefault(utterance.speaker, []).append(utterance)
    return found


@cache
def tape(corpora, pool, speaker):
    """All that a speaker says, at unit power. Only readers keep pauses of over 0.2 s."""
    samples = np.concatenate([p.samples for p in stream(people(corpora, pool)[speaker], RATE)])
    frames = samples[: len(samples) // HOP * HOP].reshape(-1, HOP)
    loud = _loud(frames)
    kept = maximum_filter1d(loud, 70 if pool in ("reading", "background") else 16)
    return frames[kept].ravel() / frames[loud].std()


def _loud(frames, depth=28, share=0.35):
    decibels = 10 * np.log10(uniform_filter1d(frames.var(axis=1), 5).clip(1e-12))
    floor, top = np.percentile(decibels, [5, 95])
    return decibels > max(top - depth, floor + share * (top - floor))


class Speaker:
    """Reads on from a tape, in whole stretches of sound."""

    def __init__(self, samples, rng):
        self._frames = samples[: len(samples) // HOP * HOP].reshape(-1, HOP)
        self._frames = np.roll(self._frames, rng.integers(len(self._frames)), axis=0)
        self._loud, self._levels = _loud(self._frames), self._frames.var(axis=1)
        self._at = 0

    @property
    def seconds_left(self):
        return self._loud[self._at :].sum() * HOP / RATE

    def say(self, seconds):
        start = self._at + self._loud[self._at :].argmax()
        length = round(seconds * RATE / HOP)
        first = min(start + length - min(length // 4, 25), len(self._levels) - 1)
        self._at = end = first + self._levels[first : start + length + 15].argmin() + 1
        end -= self._loud[start:end][::-1].argmax()
        samples = self._frames[max(start - 2, 0) : end + 3].ravel()
        edges = np.minimum(np.arange(len(samples)), np.arange(len(samples))[::-1])
        return samples * np.minimum(edges / HOP, 1)


def conversation(corpora, seed, *, count=None, seconds=None, pace=None, scene=None, pool=None):
    """What is not given is drawn."""
    rng = np.random.default_rng(seed)
    count = count or rng.choice(np.arange(1, 8), p=[0.12, 0.3, 0.18, 0.16, 0.1, 0.07, 0.07])
    seconds = seconds or max(np.exp(rng.uniform(np.log(15), np.log(300))), 20 * count - 25)
    pace = pace or rng.choice(list(PACES), p=[0.4, 0.48, 0.12])
    scene = scene or rng.choice(SCENES, p=[0.17, 0.3, 0.23, 0.07, 0.1, 0.05, 0.08])
    pool = pool or rng.choice(["reading", "crowd", "words"], p=[0.65, 0.28, 0.07])
    cast = [(pool, str(s)) for s in rng.choice(sorted(people(corpora, pool)), count, replace=False)]
    tapes = [tape(corpora, *member) for member in cast]
    if rng.random() < 0.7:
        tapes = _drawn_together(tapes)
    script = _script([Speaker(samples, rng) for samples in tapes], seconds, PACES[pace], rng)

    length = max(start + len(said) for _, start, said in script) + round(rng.uniform(0, 1) * RATE)
    voices, gains = np.zeros((count, length), np.float32), rng.normal(0, 2.5, count)
    gains[-1] -= 30 * (scene == "faint" and count > 1)
    decay = rng.uniform(0.25, 0.8) if scene == "room" else 0
    distances = rng.uniform(-3, 10, count)  # the direct sound over the room's, in dB
    for who, start, said in script:
        said = _coloured(said, rng, 1.5) * 10 ** ((gains[who] + rng.normal(0, 2)) / 20)
        if decay:
            said = fftconvolve(said, _response(decay, distances[who] + rng.normal(0, 1.5), rng))
        voices[who, start : start + len(said)] += said[: length - start]
    samples = _coloured(voices.sum(axis=0) + _surroundings(corpora, scene, length, rng), rng, 3)
    samples = _telephone(samples, rng) if scene == "phone" else samples
    scale = 0.5 / np.abs(samples).max()
    turns = [
        ((at + first) / RATE, (at + end) / RATE, cast[who][1])
        for who, at, said in script
        for first, end in (_phrases(said) if seed % 2 else [(0, len(said))])
    ]
    name = f"{seed}-{pool}-{pace}-{scene}"
    return Conversation(name, scale * voices, (scale * samples).astype(np.float32), sorted(turns))


def _script(speakers, seconds, pace, rng):
    """(speaker, first sample, samples) of each turn. Everybody has a say of about 4 s."""
    median, spread, breaks_in, murmurs = pace
    median = min(median, seconds / len(speakers) / 2.5)
    shares, unheard = rng.dirichlet(np.full(len(speakers), 2.0)), list(range(len(speakers)))
    script, free, now, last = [], np.zeros(len(speakers)), rng.uniform(0, 1), None

    def add(who, start, length, decibels=0):
        said = speakers[who].say(length) * 10 ** (decibels / 20)
        is_odd = rng.random() < (
            0.4 if length < 1.5 and breaks_in else 0.05
        )  # as an exclamation is
        speed = np.exp(rng.normal(0, (0.08 if length < 1.5 else 0.035) if is_odd else 0.015))
        script.append((who, round(start * RATE), said := soxr.resample(said, RATE, RATE * speed)))
        free[who] = start + len(said) / RATE

    while now < seconds or unheard:
        odds = shares * [speaker.seconds_left > 1 for speaker in speakers]
        if last is not None:
            odds[last] *= 0.25 if breaks_in else 1e-9
        if not odds.any():
            break
        who = rng.choice(len(speakers), p=odds / odds.sum())
        length = np.clip(median * np.exp(rng.normal(0, spread)), 0.4, 40)
        if unheard and (who in unheard or now > seconds * (1 - 0.15 * len(unheard))):
            who = who if who in unheard else unheard[0]
            unheard.remove(who)
            length = max(length, 4 if breaks_in else 0)
        if who == last:
            gap = 0.4 + rng.exponential(0.9)
        elif rng.random() < breaks_in:
            gap = -min(rng.exponential(0.8), length / 2, median)
        else:
            gap = rng.exponential(0.5) if breaks_in else rng.uniform(0.05, 0.3)
        start = max(now + gap, free[who] + 0.3)
        add(who, start, length)
        other, at = rng.integers(len(speakers)), rng.uniform(start, free[who] + 0.3)
        able = other != who and free[other] < at and speakers[other].seconds_left > 6
        if able and rng.random() < murmurs:
            add(other, at, rng.uniform(0.3, 1.5), -rng.uniform(0, 12))
        now, last = free.max(), who
    return script


def _phrases(said):
    """A turn's samples, parted at pauses of 0.3 s, as NIST labels them. Others label whole turns."""
    loud = np.flatnonzero(_loud(said[: len(said) // HOP * HOP].reshape(-1, HOP), 35, 0.15))
    breaks = np.flatnonzero(np.diff(loud) > 30)
    return zip(np.r_[0, loud[breaks + 1] * HOP], np.r_[loud[breaks] * HOP, len(said)], strict=True)


def _filtered(samples, decibels):
    """`decibels` are the gains at even steps of frequency."""
    taps = firwin2(129, np.linspace(0, 1, len(decibels)), 10 ** (decibels / 20))
    return fftconvolve(samples, taps.astype(np.float32), "same")


def _coloured(samples, rng, decibels):
    gains = np.interp(np.linspace(0, 1, 33) ** 0.5, np.linspace(0, 1, 6), rng.normal(size=6))
    return _filtered(samples, decibels * gains)


def _drawn_together(tapes):
    """As if through one microphone, which takes some of each voice's own colour too."""
    frames = (np.resize(t, (4000, 128)) * np.hanning(128) for t in tapes)
    spectra = 20 * np.log10([np.fft.rfft(each).std(axis=0) + 1e-4 for each in frames])
    changes = gaussian_filter1d(spectra.mean(axis=0) - spectra, 3, axis=1).clip(-15, 15)
    evened = [_filtered(t, 0.8 * change) for t, change in zip(tapes, changes, strict=True)]
    return [t / t.std() for t in evened]


def _response(decay, directness, rng):
    """A room's: the direct sound, and noise that falls by 60 dB in `decay` seconds."""
    times = np.arange(round(0.7 * decay * RATE)) / RATE
    tail = rng.normal(size=len(times)) * 1e-3 ** (times / decay) * (times > 0.003)
    tail = sosfilt(butter(1, 3000, fs=RATE, output="sos"), tail)
    tail *= 10 ** (-directness / 20) / np.linalg.norm(tail)
    tail[0] = 1
    return (tail / np.linalg.norm(tail)).astype(np.float32)


def _surroundings(corpora, scene, length, rng):
    """All that is not speech, for speech of unit power."""
    below = {"studio": (30, 50), "noise": (3, 10), "faint": (55, 65)}.get(scene, (15, 35))
    sound = _noise(length, rng) * 10 ** (-rng.uniform(*below) / 20)
    if scene == "changing":
        sound += (
            _noise(length, rng)
            * rng.uniform(0.1, 0.35)
            * (np.arange(length) > rng.uniform(0.3, 0.7) * length)
        )
    if scene == "music":
        parts = np.array_split(sound, length // (20 * RATE) + 1)
        for part in parts:
            part += _coloured(_music(len(part), rng), rng, 5) * 10 ** (-rng.uniform(8, 25) / 20)
    if scene == "room":
        for at in rng.integers(length - RATE, size=rng.poisson(length / RATE / 10)):
            knock = _noise(RATE, rng) * np.exp(-np.arange(RATE) / rng.uniform(200, 3000))
            sound[at : at + RATE] += rng.uniform(0.1, 1) * knock
        if rng.random() < 0.3:
            for other in rng.choice(sorted(people(corpora, "background")), 12):
                sound += 0.025 * np.resize(tape(corpora, "background", str(other)), length)
    return sound


def _noise(length, rng):
    slope = -rng.uniform(0, 10) * np.log10(np.linspace(1, 80, 33))
    noise = _filtered(rng.standard_normal(length, np.float32), 2 * slope)
    return noise / noise.std()


def _music(length, rng):
    """Plucked chords, and a drum."""
    beat = round(rng.uniform(0.25, 0.6) * RATE)
    times, notes = np.arange(beat) / RATE, []
    for pitches in rng.uniform(60, 220) * 2 ** (
        rng.choice([0, 3, 5, 7, 10, 12, 15, 19, 24], (16, 3)) / 12
    ):
        partials = [np.sin(2 * np.pi * k * f * times) / k for f in pitches for k in range(1, 7)]
        notes.append(np.sum(partials, axis=0) * np.exp(-5 * times))
    drum = rng.uniform(0, 3) * _noise(beat, rng) * np.exp(-25 * times)
    music = np.resize(np.concatenate(notes + drum), length)
    return music / music.std()


def _telephone(samples, rng):
    """A band at 8 kHz, in µ-law's eight bits."""
    band = butter(4, [rng.uniform(100, 350), 3500], "band", fs=RATE, output="sos")
    narrow = soxr.resample(sosfilt(band, samples), RATE, 8000)
    narrow /= np.abs(narrow).max()
    coded = np.rint(127 * np.log1p(255 * np.abs(narrow)) / np.log(256)) / 127
    return soxr.resample(np.sign(narrow) * np.expm1(coded * np.log(256)) / 255, 8000, RATE)


def write(made, folder):
    with wave.open(str(path := Path(folder, f"{made.name}.wav")), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((32767 * made.samples).astype("<i2").tobytes())
    lines = (rttm_line(made.name, Label(*turn)) for turn in made.turns)
    path.with_suffix(".rttm").write_text("".join(lines))
    return path


def read(path):
    """The samples and the turns of a file from `write`."""
    with wave.open(str(path)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
    (labels,) = read_rttm(path.with_suffix(".rttm")).values()
    return samples, [label[:3] for label in labels]


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    for seed in range(int(sys.argv[3]) if sys.argv[3:] else 20):
        write(conversation(sys.argv[1], seed), sys.argv[2])
