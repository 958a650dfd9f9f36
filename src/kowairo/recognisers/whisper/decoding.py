"""Windows of speech to words.

faster-whisper's own loop starts each window where the last one's text stopped. Ours come cut at
pauses, so they are decoded side by side. One that goes wrong is decoded again in another way, and
never by chance, so the same sound gives the same words.
"""

import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import batched, chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from kowairo.errors import UsageError
from kowairo.features.vad import RATE, quietest
from kowairo.recognisers.protocol import Word, text_of
from kowairo.runtime.arrays import Array
from kowairo.runtime.threads import in_waves, serial_blas
from kowairo.runtime.workers import own_cores

if TYPE_CHECKING:
    from kowairo.recognisers.whisper.network import Hypothesis, Network

WINDOW_SECONDS = 30

_BATCH, _MOST_WORKERS = 6, 8  # windows for each worker
_LEAST_LEVEL = 0.02  # RMS; quieter speech is raised to it
_SURE_SECONDS = 15  # of speech, times its probability, by which a language must lead
_RIVAL = 0.1  # the probability from which a language is tried
_FLUENCY = 3  # the weight of a token's mean log-probability in that, beside the language's own
# Seconds of speech with no word, among five: from which to try again, and to try in halves
_HOLE, _WIDE_HOLE = 1.0, 3.0
_LEAST_HALVED = 6  # seconds
# Whisper's authors' limits: text that compresses better is a loop, and a less likely one a guess.
_COMPRESSION, _LOG_PROBABILITY = 2.4, -1.0
# The probability of no speech from which a guess is dropped, if it fits the speech and if not
_NO_SPEECH, _NO_SPEECH_UNFIT = 0.5, 0.15


class _Heard(NamedTuple):
    samples: Array
    speech: Array  # (n, 2): its stretches, in seconds
    states: Array  # empty without any
    language: str = "en"

    @property
    def seconds(self) -> float:
        return len(self.samples) / RATE


class _Attempt(NamedTuple):
    words: list[Word]
    is_broken: bool  # a loop, or cut short
    hole: float  # as `_HOLE`
    missed: float  # seconds of speech with no word, in all


@dataclass
class Whisper:
    """Unless the language is `given`, the first speech of each recording settles it."""

    folder: Path
    given: str | None = None
    _votes: dict[Hashable, dict[str, float]] = field(default_factory=dict, init=False, repr=False)

    rate = RATE
    knows_speech = True

    @classmethod
    def of(cls, folder: Path, language: str | None, name: str) -> Self:
        """`language` is a code such as de or pt-BR."""
        known = cls(folder).load().languages
        code = (language or "auto").lower().replace("_", "-").partition("-")[0]
        if code not in (*known, "auto"):
            has = "only English (en)" if known == ["en"] else ", ".join(sorted(known))
            raise UsageError(f"{name} has no language {language}. It has {has}.")
        return cls(folder, "en" if known == ["en"] else None if code == "auto" else code)

    @property
    def language(self) -> str | None:
        """Of the phrases that it has recognised, which count as one recording."""
        return self.language_of(None)

    def language_of(self, recording: Hashable) -> str | None:
        votes = self._votes.get(recording, {})
        return self.given or max(votes, key=votes.__getitem__, default=None)

    def load(self, most: int = _MOST_WORKERS) -> Network:
        """The cores go to at `most` so many windows at once."""
        from kowairo.recognisers.whisper.network import loaded

        workers = min(own_cores(), most)
        return loaded(self.folder, workers, own_cores() // workers)

    def recognise(self, samples: Array, start: float = 0.0) -> list[Word]:
        if len(samples) > WINDOW_SECONDS * RATE:
            return [w for at, half in _halves(samples) for w in self.recognise(half, start + at)]
        return _moved(self._wave(self.load(1), [(None, samples)], 1)[0], start)

    def hear(self, windows: Iterable[tuple[Hashable, Array]]) -> Iterator[list[Word]]:
        """The words of each recording's window, timed from its start."""
        workers = min(own_cores(), _MOST_WORKERS)
        for wave in batched(windows, _BATCH * workers, strict=False):
            yield from self._wave(self.load(), wave, workers)

    def _wave(
        self, network: Network, windows: Sequence[tuple[Hashable, Array]], workers: int
    ) -> list[list[Word]]:
        recordings, samples = zip(*windows, strict=True)
        with serial_blas():
            heard = list(in_waves(partial(_encoded, network), samples, workers))
            for recording, window in zip(recordings, heard, strict=True):
                self._vote(network, recording, window)
            heard = [
                window._replace(language=self.language_of(recording) or "en")
                for recording, window in zip(recordings, heard, strict=True)
            ]
            size = -(-len(heard) // workers)
            batches = (heard[i : i + size] for i in range(0, len(heard), size))
            return list(chain.from_iterable(in_waves(partial(_words, network), batches, workers)))

    def _vote(self, network: Network, recording: Hashable, window: _Heard) -> None:
        votes = self._votes.setdefault(recording, defaultdict(float))
        *_, second, first = [0.0, 0.0, *sorted(votes.values())]
        if window.states.size and not self.given and first - second < _SURE_SECONDS:
            for language, probability in _languages(network, window.states).items():
                votes[language] += probability * np.diff(window.speech).sum()


def _languages(network: Network, states: Array) -> dict[str, float]:
    """Whisper takes an accent for its language, so where it is unsure it tries each one."""
    found = network.detect(states)
    rivals = [language for language, probability in found.items() if probability >= _RIVAL]
    if len(rivals) < 2:
        return found
    fluency = [
        -3 if each.is_cut and unlooped(each.tokens) != each.tokens else each.log_probability
        for each in network.decode([states] * len(rivals), rivals)
    ]
    priors = np.array([found[language] for language in rivals])
    weights = priors * np.exp(_FLUENCY * np.array(fluency))
    return found | dict(zip(rivals, weights * priors.sum() / weights.sum(), strict=True))


def _encoded(network: Network, samples: Array) -> _Heard:
    """Whisper finds words in anything, so it hears nothing in which Silero finds no speech."""
    from faster_whisper.vad import VadOptions, get_speech_timestamps

    samples = (samples - samples.mean() if len(samples) else samples).astype(np.float32)
    if not samples.any():
        return _Heard(samples, np.empty((0, 2)), np.empty(0))
    samples *= max(_LEAST_LEVEL / (samples.std() + 1e-12), 1)
    options = VadOptions(min_speech_duration_ms=100, min_silence_duration_ms=200, speech_pad_ms=0)
    found = get_speech_timestamps(samples.copy(), options)
    speech = np.reshape([(each["start"], each["end"]) for each in found], (-1, 2)) / RATE
    return _Heard(samples, speech, network.encode(samples) if found else np.empty(0))


def _words(network: Network, windows: Sequence[_Heard]) -> list[list[Word]]:
    """Whisper now and then passes over a sentence, or says one again and again."""

    def attempts(indices: list[int], timed: bool) -> dict[int, _Attempt]:
        states, languages = (
            [windows[n].states for n in indices],
            [windows[n].language for n in indices],
        )
        found = network.decode(states, languages, timed=timed) if indices else []
        return {n: _judged(network, windows[n], own) for n, own in zip(indices, found, strict=True)}

    best = attempts([n for n, window in enumerate(windows) if window.states.size], timed=False)
    doubted = [n for n, first in best.items() if first.is_broken or first.hole > _HOLE]
    for n, second in attempts(doubted, timed=True).items():
        best[n] = min(best[n], second, key=lambda each: (each.is_broken, each.missed))
    return [_mended(network, w, best[n]) if n in best else [] for n, w in enumerate(windows)]


def _mended(network: Network, window: _Heard, best: _Attempt) -> list[Word]:
    """In halves, if it is still bad."""
    if window.seconds < _LEAST_HALVED or not (best.is_broken or best.hole > _WIDE_HOLE):
        return best.words
    starts, halves = zip(*_halves(window.samples), strict=True)
    heard = [_encoded(network, half)._replace(language=window.language) for half in halves]
    again = zip(starts, _words(network, heard), strict=True)
    both = [word for start, own in again for word in _moved(own, start)]
    return both if best.is_broken or len(both) > len(best.words) else best.words


def _judged(network: Network, window: _Heard, hypothesis: Hypothesis) -> _Attempt:
    """No words, if Whisper doubts them and they do not fit the speech, as in a crowd's murmur."""
    tokens = unlooped(hypothesis.tokens) if hypothesis.is_cut else hypothesis.tokens
    aligned = network.align(window.states, tokens, window.seconds, window.language)
    words = [_trimmed(word, window.speech) for word in aligned]
    spoken, said = _mask(window.speech), _mask((w.start - 0.1, w.end + 0.2) for w in words)
    text, missed = text_of(words).encode(), spoken & ~said
    loops = tokens != hypothesis.tokens or len(text) > _COMPRESSION * len(zlib.compress(text))
    fits = 2 * (spoken & said).sum() > (spoken | said).sum()
    is_unsure = loops or hypothesis.log_probability < _LOG_PROBABILITY
    if is_unsure and hypothesis.no_speech > (_NO_SPEECH if fits else _NO_SPEECH_UNFIT):
        return _Attempt([], False, 0, spoken.sum() / 100)
    hole = np.convolve(missed, np.ones(500, int)).max()
    return _Attempt(words, hypothesis.is_cut or loops, hole / 100, missed.sum() / 100)


def _mask(spans: Iterable[Sequence[float]]) -> Array:
    """A window's hundredths of a second."""
    mask = np.zeros(100 * WINDOW_SECONDS, bool)
    for start, end in spans:
        mask[max(int(100 * start), 0) : int(100 * end)] = True
    return mask


def _trimmed(word: Word, speech: Array) -> Word:
    """A word's end is sure, but its start takes in the pause, or the murmur, that came before."""
    onsets = speech[speech[:, 0] < word.end - 0.15, 0]
    longest = 0.35 + 0.08 * len(word.text.encode())
    return word._replace(start=max(word.start, word.end - longest, float(onsets.max(initial=0))))


def unlooped(tokens: list[int]) -> list[int]:
    """With what is repeated at the end said once.

    >>> unlooped([7, 1, 2, 1, 2, 1, 2, 1])
    [7, 1, 2]
    """
    for period in range(1, len(tokens) // 3 + 1):
        end = len(tokens)
        while end > period and tokens[end - 1] == tokens[end - 1 - period]:
            end -= 1
        if len(tokens) - end >= max(2 * period, len(tokens) // 3):
            return tokens[:end]
    return tokens


def best_pause(samples: Array, first: int, last: int) -> int:
    """The middle of the quietest 0.4 s between two samples."""
    step = RATE // 50
    powers = samples[first : last - (last - first) % step].reshape(-1, step).var(axis=1)
    return first + step * quietest(np.log(powers + 1e-12), 20)


def _halves(samples: Array) -> list[tuple[float, Array]]:
    """Each with its start in seconds."""
    cut = best_pause(samples, len(samples) // 3, 2 * len(samples) // 3)
    return [(0.0, samples[:cut]), (cut / RATE, samples[cut:])]


def _moved(words: Iterable[Word], seconds: float) -> list[Word]:
    return [word._replace(start=word.start + seconds, end=word.end + seconds) for word in words]
