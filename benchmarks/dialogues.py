"""Conversations with quick turns, made from whole utterances whose words are known."""

import wave
from collections import defaultdict

import numpy as np

from benchmarks.timing import corpus
from kowairo.corpus import read_source, stream
from kowairo.features.vad import RATE, detect_speech

_LONGEST = 6  # seconds of an utterance
_GAPS = -0.15, 0.35  # seconds between two turns


def _voices(*sources):
    """By speaker: each short utterance's samples, without the silence around it, and its text."""
    utterances, voices = read_source(list(map(corpus, sources))), defaultdict(list)
    for piece in stream(utterances, RATE):
        spoken = np.flatnonzero(detect_speech(piece.samples, RATE))
        if len(spoken) and len(piece.samples) < _LONGEST * RATE and not piece.error:
            samples = piece.samples[160 * spoken[0] : 160 * spoken[-1] + 400]
            own = utterances[piece.index]
            voices[own.speaker].append((0.05 * samples / samples.std(), own.text))
    return voices


def _dialogue(voices, rng, most=30):
    """Samples, and each turn's start, end, speaker and text."""
    left = {name: [own[i] for i in rng.permutation(len(own))] for name, own in voices.items()}
    samples, turns, time, name = np.zeros(most * (_LONGEST + 1) * RATE), [], 0.5, None
    while len(turns) < most and (others := [n for n in left if left[n] and n != name]):
        own, text = left[name := others[rng.integers(len(others))]].pop()
        samples[round(time * RATE) :][: len(own)] += own
        turns.append((time, end := time + len(own) / RATE, name, text))
        time = end + rng.uniform(*_GAPS)
    samples = samples[: round((time + 0.5) * RATE)]
    return samples + rng.normal(0, 5e-4, len(samples)), turns


def dialogues(part, count):
    """The `part` "fit" is for choosing settings, and "test" for figures. No utterance is in both.

    Every other one of "test" is among native readers. The rest are among learners of English.
    """
    rng = np.random.default_rng(part == "test")
    learners = _voices("crowd/test" if part == "test" else "crowd/enroll")
    if part == "test":
        natives = _voices("programme", "dictation/test")
    else:
        natives = _voices("dictation/adapt")
    for n in range(count):
        size = 2 + n % 3
        if part == "test" and n % 2 == 0:
            names = rng.choice(sorted(natives), size + 1, replace=False)
        else:
            names = [*rng.choice(sorted(learners), size, replace=False)]
            names += [*natives] if part == "fit" else []
        yield _dialogue({str(name): (learners | natives)[name][:12] for name in names}, rng)


def write(path, samples, turns):
    """A WAV file, with an STM file beside it."""
    with wave.open(str(path), "wb") as sound:
        sound.setparams((1, 2, RATE, 0, "NONE", ""))
        sound.writeframes(np.rint(np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes())
    lines = (f"{path.stem} 1 {name} {a:.3f} {b:.3f} {text}\n" for a, b, name, text in turns)
    path.with_suffix(".stm").write_text("".join(lines), "utf-8")
    return path
