"""Sentences to read aloud for `adapt`, in the order that covers a model's phones soonest."""

from collections import Counter
from importlib.resources import files
from os import PathLike
from pathlib import Path

from kowairo.adaptation.dictionaries import is_english
from kowairo.adaptation.formats import open_model
from kowairo.corpus.text import read_text
from kowairo.errors import SourceError, UsageError
from kowairo.runtime.folders import contents, updating

COUNT = 100


def prompts(
    count: int = COUNT,
    out: str | PathLike[str] | None = None,
    *,
    model: str | PathLike[str] | None = None,
    dictionary: str | PathLike[str] | None = None,
    text: str | PathLike[str] | None = None,
) -> dict[str, str]:
    """Up to `count` sentences by their ids. However few are read, the first are the best.

    Parameters
    ----------
    out
        A new or empty folder, to get 001.txt and so on. Record 001.wav beside it, for `adapt`.
    model, dictionary
        As for `adapt`. A sentence with a word that the dictionary lacks is left out.
    text
        A file of sentences to choose from, one a line. The default is 120 English ones.
    """
    if count < 1:
        raise UsageError(f"The count must be at least 1, not {count}.")
    own = Path(dictionary) if dictionary else None
    stored = open_model(Path(model) if model else None, None, own)
    if not (text or is_english(stored.model.topology.phones)):
        raise UsageError(f"{stored.path}: its phones are not the English ones. Give some --text.")
    lexicon, sounds = stored.lexicon(own), {}
    lines = (
        read_text(Path(text)) if text else (files(__package__) / "prompts.txt").read_text("utf-8")
    )
    for line in map(str.strip, lines.splitlines()):
        words = [word for _, word in lexicon.spell(line)]
        if words and all(words):
            sounds[line] = Counter(phone for word in words for phone in word[0])
    if not sounds:
        raise SourceError(f"{text or own}: no sentence has all of its words in the dictionary")
    chosen = {f"{n:03}": line for n, line in enumerate(_covering(sounds, count), 1)}
    if out is not None:
        _write(chosen, Path(out))
    return chosen


def _covering(sounds: dict[str, Counter[str]], count: int) -> list[str]:
    """Greedily. Each time that a phone is said, it is worth less the next time."""
    left, said, chosen = dict(sounds), Counter[str](), list[str]()

    def worth(line: str) -> float:
        gains = (1 / (said[p] + i + 0.1) ** 2 for p, n in left[line].items() for i in range(n))
        return sum(gains) / left[line].total() ** 0.5

    while left and len(chosen) < count:
        chosen.append(max(left, key=worth))
        said += left.pop(chosen[-1])
    return chosen


def _write(sentences: dict[str, str], out: Path) -> None:
    """Never among other files: a recording that is there would get the wrong transcript."""
    if out.exists() and (not out.is_dir() or contents(out)):
        raise UsageError(f"{out}: this exists, and is not an empty folder. Name a new one.")
    out.absolute().parent.mkdir(parents=True, exist_ok=True)
    with updating(out, []) as draft:
        draft.mkdir()
        for name, sentence in sentences.items():
            (draft / f"{name}.txt").write_text(sentence + "\n", "utf-8")
