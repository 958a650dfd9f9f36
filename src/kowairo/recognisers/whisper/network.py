"""A loaded Whisper: samples to states, states to tokens, and tokens to words with times."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from ctranslate2 import StorageView
from faster_whisper import WhisperModel
from faster_whisper.tokenizer import Tokenizer
from faster_whisper.transcribe import get_suppressed_tokens

from kowairo.errors import ModelError
from kowairo.pretrained.sessions import gist
from kowairo.recognisers.protocol import Word
from kowairo.runtime.arrays import Array
from kowairo.runtime.text import UNSPACED

_MOST_TOKENS = 220  # the decoder stops a little after this, wherever it has got to

_loading = Lock()


class Hypothesis(NamedTuple):
    tokens: list[int]
    is_cut: bool  # by the limit on their number
    log_probability: float  # of a token, on average
    no_speech: float  # the probability


class Network:
    def __init__(self, folder: Path, workers: int, threads: int) -> None:
        try:
            self._model = WhisperModel(
                str(folder), "cpu", compute_type="int8", cpu_threads=threads, num_workers=workers
            )
        except Exception as error:  # those of tokenizers have no other base
            raise ModelError(f"{folder}: this Whisper cannot be loaded: {gist(error)}") from None
        self.is_multilingual: bool = self._model.model.is_multilingual
        self._suppressed = get_suppressed_tokens(self._tokenizer("en"), [-1])

    @property
    def languages(self) -> list[str]:
        number = self._model.hf_tokenizer.token_to_id
        return [
            code
            for code in self._model.supported_languages
            if number(f"<|{code}|>") or code == "en"
        ]

    def encode(self, samples: Array) -> Array:
        """(1, 1500, D): the states of up to 30 s."""
        extractor = self._model.feature_extractor
        padded = np.pad(samples, (0, extractor.n_samples - len(samples)))
        return np.array(self._model.encode(extractor(padded, padding=0)))

    def detect(self, states: Array) -> dict[str, float]:
        """The probability of each language."""
        (found,) = self._model.model.detect_language(StorageView.from_array(states))
        return {token[2:-2]: probability for token, probability in found}

    def decode(
        self, states: Sequence[Array], languages: Sequence[str], *, timed: bool = False
    ) -> list[Hypothesis]:
        """Greedily. Each step reads all the weights once, for however many windows.

        A `timed` decoder puts times among its tokens. That is slower, and it errs elsewhere.
        """
        tokenizer, batch = self._tokenizer("en"), np.concatenate(states)
        untimed = [] if timed else [tokenizer.no_timestamps]
        results = self._model.model.generate(
            StorageView.from_array(batch),
            [self._tokenizer(language).sot_sequence + untimed for language in languages],
            beam_size=1,
            suppress_tokens=self._suppressed,
            return_scores=True,
            return_no_speech_prob=True,
        )
        return [
            Hypothesis(
                [t for t in r.sequences_ids[0] if t < tokenizer.eot],
                len(r.sequences_ids[0]) >= _MOST_TOKENS,
                r.scores[0],
                r.no_speech_prob,
            )
            for r in results
        ]

    def align(self, states: Array, tokens: list[int], seconds: float, language: str) -> list[Word]:
        view, frames = StorageView.from_array(states), max(round(100 * seconds), 20)
        found = self._model.find_alignment(self._tokenizer(language), [tokens], view, frames)
        return joined(found[0]) if tokens else []

    def _tokenizer(self, language: str) -> Any:
        return Tokenizer(self._model.hf_tokenizer, self.is_multilingual, "transcribe", language)


def loaded(folder: Path, workers: int, threads: int) -> Network:
    """It takes so many calls at once, and gives each so many threads."""
    with _loading:
        return _loaded(folder, (folder / "model.bin").stat().st_mtime_ns, workers, threads)


@lru_cache(2)
def _loaded(folder: Path, stamp: int, workers: int, threads: int) -> Network:
    return Network(folder, workers, threads)


def joined(pieces: Sequence[dict[str, Any]]) -> list[Word]:
    """Words with their punctuation, whose own time is left out: it is the pause that follows."""
    words, opening, spaced = list[Word](), "", False
    for piece in pieces:
        raw = piece["word"].replace("\ufffd", "")
        text, apart = " ".join(raw.split()), raw[:1].isspace()
        spoken = any(unicodedata.category(letter)[0] in "LNM" for letter in text)
        start, end = float(piece["start"]), float(piece["end"])
        if not text:
            spaced |= apart
        elif not spoken:
            if opening or not words or _opens(text, apart):
                opening, spaced = opening + " " * (apart and bool(opening)) + text, spaced or apart
            else:
                words[-1] = words[-1]._replace(text=words[-1].text + " " * apart + text)
        elif words and not (apart or spaced or opening) and _continues(words[-1].text, text):
            words[-1] = words[-1]._replace(text=words[-1].text + text, end=end)
        else:
            text = opening + " " * (apart and bool(opening)) + text
            words.append(Word(text, start, end, float(piece["probability"]), spaced or apart))
            opening, spaced = "", False
    return words


def _opens(mark: str, apart: bool) -> bool:
    """Whether it goes with the next word. French puts a space before some that do not."""
    kind = unicodedata.category(mark[0])
    return kind in ("Ps", "Pi") or (apart and kind not in ("Pe", "Pf") and mark[0] not in ".,;:!?%")


def _continues(word: str, rest: str) -> bool:
    """As in "sea-bottom" and "1,000". A script without spaces has a word for each token."""
    return unicodedata.category(rest[0])[0] == "M" or not UNSPACED.search(word[-1] + rest[0])
