"""Pronouncing dictionaries in Sphinx's or HTK's form."""

import logging
import re
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kowairo.corpus.text import htk_unescaped, read_text
from kowairo.errors import ModelError

ENGLISH_PHONES = frozenset(
    "AA AE AH AO AW AY B CH D DH EH ER EY F G HH IH IY JH K L M N NG OW OY P R S SH T TH UH UW V "  # noqa: SIM905
    "W Y Z ZH".split()
)
FEW_WORDS = 1000  # more than this are a whole dictionary, and not somebody's additions

_HTK_EXTRAS = re.compile(r"^(\[[^\]]*\]\s+)?([01]?\.\d+\s+)?")  # an output symbol, a probability
_HTK_STRING = re.compile(r"""\\|^".+"$|^'\d.*'$""")  # but 'n' is a word of the English dictionary


class Entry(NamedTuple):
    word: str
    is_variant: bool  # written as word(2)
    rest: str  # of its line

    def phones(self, known: Collection[str]) -> list[str]:
        written = _HTK_EXTRAS.sub("", self.rest.partition(" #")[0]).split()
        return [phone if phone in known else htk_unescaped(phone) for phone in written]


def entries(path: Path) -> Iterator[Entry]:
    for line in read_text(path).splitlines():
        if (fields := line.split(maxsplit=1)) and not fields[0].startswith(("##", ";;")):
            base = fields[0].rpartition("(")[0] if fields[0][-1] == ")" else ""
            word = base or fields[0]
            word = htk_unescaped(word) if _HTK_STRING.search(word) else word
            yield Entry(word, bool(base), "".join(fields[1:]))


def is_english(phones: Collection[str]) -> bool:
    """A model of a small task lacks a few of them."""
    return len(ENGLISH_PHONES.intersection(phones)) >= 30


def check_dictionary(path: Path, phones: Collection[str]) -> None:
    """Refuse a mistake among a few added words, or the dictionary of another model.

    In a whole dictionary, the words that the model cannot say are named and left out.
    """
    known, listed, faults = set(phones), list(entries(path)), dict[str, str]()
    are_additions = is_english(known) and len(listed) <= FEW_WORDS
    for entry in listed:
        if not (own := entry.phones(known)):
            raise ModelError(f"{path}: the word {entry.word} has no phones")
        for phone in (phone for phone in own if phone not in known):
            faults.setdefault(entry.word, phone)
            if are_additions and phone not in ENGLISH_PHONES:
                raise _lacking(path, entry.word, phone)
    if 2 * len(faults) > len({entry.word for entry in listed}):
        raise _lacking(path, *next(iter(faults.items())))
    if faults:
        named = ", ".join(f"{word!r} ({phone!r})" for word, phone in [*faults.items()][:10])
        more = f" and {len(faults) - 10:,} more" * (len(faults) > 10)
        _say_once(
            f"{path.name!r}: left out for a phone that the acoustic model lacks: {named}{more}"
        )


def _lacking(path: Path, word: str, phone: str) -> ModelError:
    return ModelError(
        f"{path}: the word {word} has the phone {phone}, which the acoustic model lacks"
    )


@cache
def _say_once(message: str) -> None:
    logging.getLogger("kowairo").warning(message)
