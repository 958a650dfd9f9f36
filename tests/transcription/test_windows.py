"""From turns to windows to lines, with a Whisper that hears a word in each tone."""

from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kowairo.corpus import read_source
from kowairo.diarization.turns import Turn
from kowairo.recognisers.protocol import Word
from kowairo.recognisers.whisper import Whisper
from kowairo.transcription.whispering import whispered

HEARD = []


class Tonal(Whisper):
    def hear(self, windows):
        for _, samples in windows:
            HEARD.append(len(samples) / 16000)
            on = np.abs(samples[: len(samples) // 160 * 160]).reshape(-1, 160).max(axis=1) > 0.1
            spans = np.flatnonzero(np.diff(np.r_[0, on, 0])).reshape(-1, 2)
            pitches = (
                np.abs(np.fft.rfft(samples[160 * a + 160 :], 160)).argmax() for a, _ in spans
            )
            yield [Word(f"{n}.", *span / 100) for n, span in zip(pitches, spans, strict=True)]


def sound(words, seconds, channels=1):
    """Each word is its start, pitch in 100 Hz and channel. It lasts 0.5 s."""
    samples = np.random.default_rng(0).normal(0, 1e-4, (channels, round(seconds * 16000)))
    for start, pitch, channel in words:
        tone = 0.5 * np.sin(2 * np.pi * pitch * np.arange(8000) / 160)
        samples[channel, round(start * 16000) :][:8000] += tone
    return samples


def lines(samples, turns, **options):
    HEARD.clear()
    utterances, tracked = read_source((samples, 16000)), [(0, [Turn("", *turn) for turn in turns])]
    decoded = whispered(utterances, tracked, Tonal(Path(), "en"), **options)
    return [line for _, own in decoded for line in own]


@given(st.lists(st.tuples(st.integers(3, 45), st.sampled_from([0, 1, 40])), min_size=3, max_size=5))
def test_only_speech_is_heard_in_full_windows_and_keeps_its_times(plan):
    words, turns, time = [], [], 21
    for n, (count, pause) in enumerate(plan):
        words += [(time + k, 5 + n, 0) for k in range(count)]
        turns.append((time, time + count - 0.5, f"voice {n}"))
        time += count + pause
    found = lines(sound([(3, 40, 0), *words], time), turns)
    assert [(line.text, line.speaker) for line in found] == [
        (f"{pitch}.", f"voice {pitch - 5}") for _, pitch, _ in words
    ]
    assert np.allclose([line.start for line in found], [word[0] for word in words], atol=0.02)
    assert all(20 <= seconds <= 30 for seconds in HEARD[:-1])
    assert sum(HEARD) <= sum(end - start + 0.81 for start, end, _ in turns)


def test_two_who_speak_at_once_on_two_channels_are_both_heard_in_order():
    ada = [(t, 5, 0) for t in range(1, 140) if t % 20 < 14]
    ben = [(t + 0.1, 9, 1) for t in range(1, 140) if t % 20 >= 14 or t % 20 == 7]
    samples = sound(ada + ben, 141, 2)
    samples += 0.03 * samples[::-1]
    turns = [(t, t + 0.5, "ada" if pitch == 5 else "ben") for t, pitch, _ in sorted(ada + ben)]
    found = lines(samples, turns)
    assert [(line.speaker, line.text) for line in found] == [
        (name, "5." if name == "ada" else "9.") for *_, name in turns
    ]


def test_a_short_clip_is_a_line_for_each_speaker():
    samples, turns = sound([(t, 5, 0) for t in range(4)], 5), [(0, 1.5, "a"), (2, 3.5, "b")]
    assert [(line.speaker, line.text) for line in lines(samples, turns)] == [
        ("a", "5. 5."),
        ("b", "5. 5."),
    ]
    assert [line.speaker for line in lines(samples, turns, speakers=False)] == [None]
    assert (lines(samples, []), HEARD) == ([], [])
