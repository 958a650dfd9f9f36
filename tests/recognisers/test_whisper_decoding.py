"""What is done with Whisper's answers, with a network that gives those that a test wants."""

from pathlib import Path

import numpy as np
import pytest
from support.examples import TALK, samples_of

from kowairo.recognisers.protocol import Word, text_of
from kowairo.recognisers.whisper import Whisper
from kowairo.recognisers.whisper.network import Hypothesis, joined


class Scripted:
    """`answer` is given a window's seconds. A token is the tenth of a second at which it ends."""

    def __init__(self, answer, languages=()):
        self.answer, self.languages, self.calls = answer, iter(languages), []

    def encode(self, samples):
        return np.array([len(samples) / 16000])

    def detect(self, states):
        return next(self.languages)

    def decode(self, states, languages, *, timed=False):
        self.calls += [(language, timed) for language in languages]
        answers = [list(self.answer(seconds, timed)) for (seconds,) in states]
        return [Hypothesis(tokens, len(tokens) >= 220, -0.3, 0.0) for tokens in answers]

    def align(self, states, tokens, seconds, language):
        return [Word(f"{n * 7919 % 1009:x}", n / 10 - 0.3, n / 10) for n in tokens]


def everything(seconds, timed=False):
    return range(3, int(10 * seconds), 3)


@pytest.fixture(scope="module")
def speech():
    return samples_of(TALK)[: 20 * 16000]


def using(network, monkeypatch, language="en"):
    monkeypatch.setattr(Whisper, "load", lambda *_: network)
    return Whisper(Path(), language)


@pytest.mark.parametrize(
    ("answer", "decodings"),
    [
        (everything, 1),
        (lambda seconds, timed: everything(seconds if timed else 9), 2),  # passes over the rest
        (lambda seconds, timed: everything(seconds) if seconds < 15 else [3, 6] * 112, 4),  # loops
        (lambda seconds, timed: everything(seconds if seconds < 15 else 9), 4),
    ],
)
def test_a_window_is_decoded_again_until_it_is_whole(speech, monkeypatch, answer, decodings):
    words = using(network := Scripted(answer), monkeypatch).recognise(speech, 100)
    ends = [100, *(word.end for word in words), 120]
    assert (0 < min(np.diff(ends)) <= max(np.diff(ends)) < 0.7, len(network.calls)) == (
        True,
        decodings,
    )


def test_a_loop_that_stays_is_said_once(speech, monkeypatch):
    whisper = using(Scripted(lambda *_: [3, *[6, 9] * 112]), monkeypatch)
    assert len(whisper.recognise(speech[: 3 * 16000])) == 3


@pytest.mark.parametrize(
    ("tokens", "no_speech", "kept"),
    [([3, 6], 0.3, False), (everything(20), 0.3, True), (everything(20), 0.7, False)],
)
def test_a_guess_is_kept_only_if_it_fits_the_speech(speech, monkeypatch, tokens, no_speech, kept):
    network = Scripted(everything)
    network.decode = lambda *_, **__: [Hypothesis(list(tokens), False, -1.5, no_speech)]
    assert bool(using(network, monkeypatch).recognise(speech)) == kept


def test_noise_and_tones_are_never_decoded(monkeypatch, rng):
    whisper = using(network := Scripted(everything), monkeypatch)
    for sound in rng.normal(0, 0.1, 160_000), np.sin(np.arange(160_000) / 5), np.ones(99):
        assert (whisper.recognise(sound), network.calls) == ([], [])


def test_each_recordings_first_speech_settles_its_language(speech, monkeypatch):
    answers = [{"cy": 0.5, "en": 0.4}, {"en": 0.99, "cy": 0.0}, {"de": 0.99}]
    whisper = using(Scripted(everything, answers), monkeypatch, None)
    windows = [("a", speech[:32000]), *[("a", speech)] * 3, *[("b", speech)] * 2]
    assert all(whisper.hear(windows))
    assert (whisper.language_of("a"), whisper.language_of("b")) == ("en", "de")


def test_a_language_in_which_whisper_only_loops_loses(speech, monkeypatch):
    class Accented(Scripted):
        def decode(self, states, languages, **_):
            found = zip(super().decode(states, languages), languages, strict=True)
            return [
                h if code == "en" else Hypothesis([3, 6] * 112, True, -0.1, 0) for h, code in found
            ]

    whisper = using(Accented(everything, [{"zh": 0.7, "en": 0.2}]), monkeypatch, None)
    assert (bool(whisper.recognise(speech)), whisper.language) == (True, "en")


@pytest.mark.parametrize(
    ("pieces", "words"),
    [
        (" sea|-bottom|,| 1|,000|%|.", ["sea-bottom,", "1,000%."]),
        (" ¿|Qué|?| «| Oui| »", ["¿Qué?", "« Oui »"]),
        (" Quoi| ?| Rien", ["Quoi ?", "Rien"]),
        ("今日|は|、|Py|thon|です|。", ["今日", "は、", "Python", "です。"]),
        (" ...", []),
    ],
)
def test_punctuation_joins_its_word_and_the_text_stays_as_it_was(pieces, words):
    timed = enumerate(pieces.split("|"))
    found = joined([{"word": w, "start": n, "end": n + 1, "probability": 1} for n, w in timed])
    assert [word.text for word in found] == words
    assert text_of(found) == pieces.replace("|", "").strip() * bool(words)
