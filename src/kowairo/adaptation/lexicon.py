"""Transcripts as people type them, turned into the words of pronouncing dictionaries."""

import re
import unicodedata
from bisect import bisect
from collections.abc import Iterator
from pathlib import Path

from kowairo.adaptation.dictionaries import Entry, entries
from kowairo.adaptation.graph import Pronunciation, Word
from kowairo.adaptation.model import Topology
from kowairo.corpus.text import read_text

_QUOTES = str.maketrans("‘’ʼ`´", "'" * 5)
_MARKUP = re.compile(r"<[^<>\s]*>|\[[^\[\]]*\]|\+\+\w+\+\+")  # <s>, [noise], ++BREATH++
_NUMBER = re.compile(r"(\d{1,3}(?:,\d{3})+|\d+)(\.\d+)?(st|nd|rd|th)?")
_PARTS = re.compile(rf"{_NUMBER.pattern}(?![^\W\d])|\d+|[^\W\d_]+(?:'[^\W\d_]+)*|[&%+]")
_SIGNS = {"&": "and", "%": "percent", "+": "plus"}


def _key(word: str) -> str:
    return unicodedata.normalize("NFKC", word.translate(_QUOTES)).casefold()


def _shape(token: str) -> str:
    r"""With a letter for each mark or joiner that is part of a word, since \w leaves them out."""
    shape = [" "]
    for c in token:
        joins = unicodedata.category(c)[0] == "M" or c in "\u200c\u200d"
        shape.append("a" if joins and shape[-1].isalpha() else c)
    return "".join(shape[1:])


def readings(numeral: str) -> list[list[str]]:
    """The words of each usual English reading, or none if this is no numeral."""
    from num2words import num2words

    match = _NUMBER.fullmatch(numeral)
    if match is None or len(numeral) > 20:
        return []
    digits, fraction = match[1].replace(",", ""), match[2] or ""
    found = [num2words(int(digits), to="ordinal" if match[3] else "cardinal")]
    found.append(found[0].replace(" and ", " "))
    if not match[3] and "," not in numeral:
        singly = " ".join(num2words(int(digit)) for digit in digits)
        found += [singly, singly.replace("zero", "oh")]
        found += [num2words(int(digits), to="year")] * (len(digits) == 4)
    tail = " ".join("point" if c == "." else num2words(int(c)) for c in fraction)
    return [re.findall(r"\w+", f"{reading} {tail}") for reading in found]


class Lexicon:
    """The words of a dictionary in Sphinx's or HTK's form, and of the `english` one.

    Case does not matter.
    """

    def __init__(self, topology: Topology, own: Path | None, english: Path | None = None) -> None:
        self._topology, self._own = topology, dict[str, list[Entry]]()
        for entry in entries(own) if own else ():
            key = entry.word.lower() if entry.word.isascii() else _key(entry.word)
            self._own.setdefault(key, []).append(entry)
        # It is plain and in lower case, and searching it is far quicker than parsing it all.
        self._english = sorted(read_text(english).splitlines()) if english else []

    def spell(self, text: str) -> list[tuple[str, Word]]:
        """Each word with its pronunciations. One that the dictionaries lack has none."""
        return [
            word for token in _MARKUP.sub(" ", text).split() for word in self._words(_key(token))
        ]

    def pronounce(self, word: str) -> list[Pronunciation]:
        """Without those that have a phone which the model lacks."""
        found = map(self._parsed, self._entries(_key(word)))
        return list(dict.fromkeys(filter(None, found)))

    def _entries(self, key: str) -> list[Entry]:
        found = list(self._own.get(key, ()))
        for start, end in (f"{key} ", f"{key}!"), (f"{key}(", f"{key})"):  # word, and word(2)
            lines = self._english[bisect(self._english, start) : bisect(self._english, end)]
            found += [Entry(key, "(" in start, line.partition(" ")[2]) for line in lines]
        return found

    def _words(self, token: str) -> Iterator[tuple[str, Word]]:
        shape = _shape(token)
        core = re.search(r"[\w'](.*[\w'])?", re.sub(r"\(\d+\)$", "", shape))
        bare = token[core.start() : core.end()] if core else ""
        for spelling in bare, bare.strip("'"), token:
            if (
                self._entries(spelling)
                and re.search(r"\w", spelling)
                and not set(token) & set(_SIGNS)
            ):
                yield spelling, self.pronounce(spelling)
                return
        for part in _PARTS.finditer(shape):
            word = _SIGNS.get(part[0], token[part.start() : part.end()])
            if word[0].isdigit() and not self._entries(word):
                yield word, self._number(word)
            else:
                plain = "".join(
                    c for c in unicodedata.normalize("NFD", word) if not unicodedata.combining(c)
                )
                # Café may be cafe, but in most scripts a mark makes another word.
                yield (
                    word,
                    self.pronounce(word) or self.pronounce(plain if plain.isascii() else word),
                )

    def _number(self, numeral: str) -> list[Pronunciation]:
        """Every usual English reading is a pronunciation, and the audio chooses among them."""
        spoken = ([self.pronounce(w) for w in reading] for reading in readings(numeral))
        return list(dict.fromkeys(sum((w[0] for w in words), ()) for words in spoken if all(words)))

    def _parsed(self, entry: Entry) -> Pronunciation:
        topology, phones = self._topology, entry.phones(self._topology.phones)
        if not all(phone in topology.phones for phone in phones):
            return ()
        if phones[1:] and phones[-1] in (topology.pause, topology.silence):
            phones.pop()  # the graph puts its own between words
        return tuple(phones)
