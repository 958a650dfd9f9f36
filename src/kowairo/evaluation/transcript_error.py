"""Word error, and cpWER: the word error of each speaker's words, under the best pairing."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import astuple, dataclass
from itertools import chain
from typing import Self

from num2words import num2words
from rapidfuzz.distance import Levenshtein
from scipy.optimize import linear_sum_assignment

from kowairo.runtime.text import UNSPACED

type Lines = Iterable[tuple[Hashable, str]]  # each one's speaker and text, in order

_MARKUP = re.compile(r"<[^<>\s]*>|\[[^\[\]]*\]|\{[^{}]*\}|\+\+\w+\+\+")  # <unk>, [noise], {cough}
_NUMBER = re.compile(r"\b([1-9]\d{0,2}(?:,\d{3}){1,3}|[1-9]\d{0,11}|0)(st|nd|rd|th)?\b", re.ASCII)
_QUOTES = str.maketrans("‘’ʼ`´", "'" * 5)


@dataclass(frozen=True)
class WordErrors:
    """Counts, which add up over recordings."""

    words: int = 0
    substituted: int = 0
    deleted: int = 0
    inserted: int = 0
    owned: int = 0  # the words whose speakers are known
    speaker_errors: int = 0  # cpWER's, among those

    def __add__(self, other: Self) -> Self:
        return type(self)(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def wer(self) -> float | None:
        errors = self.substituted + self.deleted + self.inserted
        return errors / self.words if self.words else None

    @property
    def cpwer(self) -> float | None:
        return self.speaker_errors / self.owned if self.owned else None


def normalised(text: str, language: str | None = None) -> list[str]:
    """Without case and punctuation, and with numbers spelled. Unspaced scripts go by the letter.

    >>> normalised("It’s 21 well-known [noise] words: 声色。")
    ["it's", 'twenty', 'one', 'well', 'known', 'words', '声', '色']
    """

    def spelled(match: re.Match[str]) -> str:
        with suppress(NotImplementedError, OverflowError):  # in that language
            kind = "ordinal" if match[2] else "cardinal"
            return num2words(int(match[1].replace(",", "")), to=kind, lang=language or "en")
        return match[0]

    text = unicodedata.normalize("NFKC", text.translate(_QUOTES)).casefold()
    text = UNSPACED.sub(r" \g<0> ", _NUMBER.sub(spelled, _MARKUP.sub(" ", text)))
    kept = (c if unicodedata.category(c)[0] in "LNM" or c == "'" else " " for c in text)
    return list(filter(None, (word.strip("'") for word in "".join(kept).split())))


def transcript_errors(reference: Lines, heard: Lines, language: str | None = None) -> WordErrors:
    """There is a cpWER if every line of the reference has a speaker.

    >>> errors = transcript_errors([("ada", "a b c"), ("ben", "d")], [(1, "a b"), (2, "c d")])
    >>> errors.wer, errors.cpwer
    (0.0, 0.5)
    """
    truth, guess = (
        [(speaker, normalised(text, language)) for speaker, text in lines]
        for lines in (reference, heard)
    )
    right, given = (list(chain(*(words for _, words in lines))) for lines in (truth, guess))
    edits = Counter(edit.tag for edit in Levenshtein.editops(right, given))
    errors = WordErrors(len(right), edits["replace"], edits["delete"], edits["insert"])
    if not truth or any(speaker is None for speaker, _ in truth):
        return errors
    return errors + WordErrors(owned=len(right), speaker_errors=_paired(truth, guess))


def _paired(*transcripts: list[tuple[Hashable, list[str]]]) -> int:
    """A speaker with no partner has all their words wrong, so pairing two saves some errors."""
    truth, guess = sides = [defaultdict[Hashable, list[str]](list) for _ in transcripts]
    for side, lines in zip(sides, transcripts, strict=True):
        for speaker, words in lines:
            side[speaker] += words
    saved = [
        [len(a) + len(b) - Levenshtein.distance(a, b) for b in guess.values()]
        for a in truth.values()
    ]
    pairs = zip(*linear_sum_assignment(saved, maximize=True), strict=True)
    total = sum(len(words) for side in sides for words in side.values())
    return total - sum(saved[i][j] for i, j in pairs)
