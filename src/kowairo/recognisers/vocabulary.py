"""The words that the decoder is given: the user's, and the English ones where they suit."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from kowairo.adaptation.dictionaries import FEW_WORDS, entries, is_english
from kowairo.adaptation.sphinx.decoder import default_dictionary

_RESERVED = ("<s>", "</s>", "<sil>")  # the decoder refuses a dictionary that has them


@dataclass(frozen=True)
class Vocabulary:
    words: dict[str, list[str]]  # each with its pronunciations
    added: list[str]  # the few that the user adds to the English ones

    @classmethod
    def of(cls, dictionary: Path, phones: Collection[str]) -> Vocabulary:
        """A user's `word` takes the place of the English one, and `word(2)` joins it."""
        words, replaced = defaultdict[str, list[str]](list), set[str]()
        for entry in entries(dictionary):
            own = entry.phones(phones)
            if entry.word not in _RESERVED and all(phone in phones for phone in own):
                words[entry.word].append(" ".join(own))
                if not entry.is_variant:
                    replaced.add(entry.word)
        if not is_english(phones):
            return cls(words, [])
        users, english = list(words), set[str]()
        for entry in entries(default_dictionary()):
            english.add(entry.word)
            if entry.word not in replaced:
                words[entry.word].append(entry.rest)
        new = [word for word in users if word.lower() not in english]
        return cls(words, new if len(new) <= FEW_WORDS else [])

    def lines(self, word: str) -> list[tuple[str, str]]:
        """As the decoder names and takes its pronunciations."""
        numbered = enumerate(dict.fromkeys(self.words[word]), 1)
        return [(f"{word}({n})" if n > 1 else word, phones) for n, phones in numbered]
