"""Pronouncing dictionaries, and transcripts as people type them turned into their words."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from kowairo.adaptation.graph import Pronunciation, Word
from kowairo.adaptation.model import Topology
from kowairo.corpus.text import read_text
from kowairo.errors import ModelError

_QUOTES = str.maketrans("‘’ʼ`´", "'" * 5)
_MARKUP = re.compile(r"<[^<>\s]*>|\[[^\[\]]*\]|\+\+\w+\+\+")  # <s>, [noise], ++BREATH++
_NUMBER = re.compile(r"(\d{1,3}(?:,\d{3})+|\d+)(\.\d+)?(st|nd|rd|th)?")
_PARTS = re.compile(rf"{_NUMBER.pattern}(?![^\W\d])|\d+|[^\W\d_]+(?:'[^\W\d_]+)*|[&%+]")
_SIGNS = {"&": "and", "%": "percent", "+": "plus"}
_HTK_EXTRAS = re.compile(r"^(\[[^\]]*\]\s+)?([01]?\.\d+\s+)?")  # an output symbol, a probability


def _key(word: str) -> str:
    return unicodedata.normalize("NFKC", word.translate(_QUOTES)).casefold()


class Lexicon:
    """The words of some dictionaries in Sphinx's or HTK's form. Case does not matter."""

    def __init__(self, topology: Topology) -> None:
        self._topology, self._entries = topology, dict[str, list[tuple[Path, str]]]()

    def read(self, path: Path, *, check: bool = True) -> None:
        """Add a dictionary. Without `check`, an entry is only checked when its word is used."""
        for line in read_text(path).splitlines():
            if (fields := line.split(maxsplit=1)) and not fields[0].startswith(("##", ";;")):
                word = fields[0].rpartition("(")[0] if fields[0][-1] == ")" else fields[0]
                key = word.lower() if word.isascii() else _key(word)
                self._entries.setdefault(key, []).append((path, "".join(fields[1:])))
                if check:
                    self._parsed(word, *self._entries[key][-1])

    def spell(self, text: str) -> list[tuple[str, Word]]:
        """Each word with its pronunciations. One that the dictionaries lack has none."""
        return [
            word for token in _MARKUP.sub(" ", text).split() for word in self._words(_key(token))
        ]

    def pronounce(self, word: str) -> list[Pronunciation]:
        found = (self._parsed(word, *entry) for entry in self._entries.get(_key(word), ()))
        return list(dict.fromkeys(found))

    def _words(self, token: str) -> Iterator[tuple[str, Word]]:
        bare = re.sub(r"\(\d+\)$|^[^\w']+|[^\w']+$", "", token)
        for spelling in bare, bare.strip("'"), token:
            if (
                spelling in self._entries
                and re.search(r"\w", spelling)
                and not set(token) & set(_SIGNS)
            ):
                yield spelling, self.pronounce(spelling)
                return
        for part in _PARTS.finditer(token):
            word = _SIGNS.get(part[0], part[0])
            if word[0].isdigit() and word not in self._entries:
                yield word, self._number(word)
            else:
                plain = "".join(
                    c for c in unicodedata.normalize("NFD", word) if not unicodedata.combining(c)
                )
                yield word, self.pronounce(word) or self.pronounce(plain)

    def _number(self, numeral: str) -> list[Pronunciation]:
        """Every usual English reading is a pronunciation, and the audio chooses among them."""
        from num2words import num2words

        match = _NUMBER.fullmatch(numeral)
        if match is None or len(numeral) > 20:
            return []
        digits, fraction = match[1].replace(",", ""), match[2] or ""
        readings = [num2words(int(digits), to="ordinal" if match[3] else "cardinal")]
        readings.append(readings[0].replace(" and ", " "))
        if not match[3] and "," not in numeral:
            singly = " ".join(num2words(int(digit)) for digit in digits)
            readings += [singly, singly.replace("zero", "oh")]
            readings += [num2words(int(digits), to="year")] * (len(digits) == 4)
        tail = " ".join("point" if c == "." else num2words(int(c)) for c in fraction)
        spoken = ([self.pronounce(w) for w in re.findall(r"\w+", f"{r} {tail}")] for r in readings)
        return list(dict.fromkeys(sum((w[0] for w in words), ()) for words in spoken if all(words)))

    def _parsed(self, word: str, path: Path, entry: str) -> Pronunciation:
        topology, phones = self._topology, _HTK_EXTRAS.sub("", entry.partition(" #")[0]).split()
        if not phones:
            raise ModelError(f"{path}: the word {word} has no phones")
        for phone in phones:
            if phone not in topology.phones:
                raise ModelError(
                    f"{path}: the word {word} has the phone {phone}, which the acoustic model lacks"
                )
        if phones[1:] and phones[-1] in (topology.pause, topology.silence):
            phones.pop()  # the graph puts its own between words
        return tuple(phones)
