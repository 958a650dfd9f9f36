"""The stock decoder, set up as it should be."""

import re
import tempfile
import threading
import warnings
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from kowairo.adaptation.dictionaries import entries
from kowairo.adaptation.sphinx import SphinxModel, binary, default_folder, telephone
from kowairo.adaptation.sphinx.decoder import default_dictionary, open_decoder, readable
from kowairo.adaptation.sphinx.features import pcm
from kowairo.corpus.text import read_text
from kowairo.errors import ModelError, UsageError
from kowairo.recognisers.protocol import File, Word
from kowairo.recognisers.vocabulary import Vocabulary
from kowairo.runtime.arrays import Array

_MOST_LOADED = 6  # decoders, of about 100 MB each
_FILLER = re.compile(r"<.*>|\[.*\]|\+\+.*\+\+|\(NULL\)")


@dataclass(frozen=True)
class Sphinx:
    """A model and what it may hear. It is only paths, so it can be sent to other processes."""

    model: Path
    rate: int
    grammar: Path | None = None
    lm: Path | None = None
    dictionary: Path | None = None
    stamp: tuple[int, ...] = ()  # of the files, so that a decoder is not reused once they change
    phones: frozenset[str] = frozenset()
    narrowed: bool = False  # whether its means are moved to suit telephone speech

    language = None  # its model does not say
    knows_speech = False

    @classmethod
    def of(
        cls,
        model: File = None,
        grammar: File = None,
        lm: File = None,
        dictionary: File = None,
    ) -> Sphinx:
        """Checks the files, since the decoder would crash on some faults and ignore others."""
        if grammar and lm:
            raise UsageError("Give a grammar or a language model, not both.")
        model = Path(model or default_folder())
        if not model.is_dir() or (model / "hmmdefs").exists():
            raise ModelError(f"{model}: this is not the folder of a Sphinx model")
        stored = SphinxModel(model)
        stored.check_dictionary(Path(dictionary) if dictionary else None)
        given = [Path(path).absolute() if path else None for path in (grammar, lm, dictionary)]
        for path in filter(None, given):
            if not path.is_file():
                raise ModelError(f"{path}: there is no such file")
        stamp = tuple(path.stat().st_ctime_ns for path in (model / "means", *given) if path)
        rate, phones = stored.front_end.rate, frozenset(stored.model.topology.phones)
        return cls(model.absolute(), rate, given[0], given[1], given[2], stamp, phones)

    def load(self) -> Any:
        """Its decoder. Each thread keeps the few that it has used last."""
        loaded = _loaded.decoders
        loaded[self] = loaded.pop(self, None) or _decoder(self)
        if len(loaded) > _MOST_LOADED:
            del loaded[next(iter(loaded))]
        return loaded[self]

    def unload(self) -> None:
        for each in self, replace(self, narrowed=True):
            _loaded.decoders.pop(each, None)

    def suited(self, samples: Array) -> Sphinx:
        """Itself, or for telephone speech its `narrowed` form if it needs one."""
        narrows = telephone.is_narrowband(samples, self.rate) and _narrows(self.model, self.stamp)
        return replace(self, narrowed=narrows)

    def recognise(self, samples: Array, start: float = 0.0) -> list[Word]:
        """One utterance, which begins at `start` seconds. The result owes nothing to the last."""
        decoder = self.suited(samples).load()
        decoder.reinit_feat()
        decoder.start_utt()
        decoder.process_raw(pcm(samples), full_utt=True)
        decoder.end_utt()
        step = 1 / decoder.config["frate"]
        return [
            Word(
                re.sub(r"\(\d+\)$", "", s.word),
                start + s.start_frame * step,
                start + (s.end_frame + 1) * step,
                min(s.prob, 1),
            )
            for s in (decoder.seg() if decoder.hyp() else ())
            if not _FILLER.fullmatch(s.word)
        ]


class _Loaded(threading.local):
    def __init__(self) -> None:
        self.decoders: dict[Sphinx, Any] = {}


_loaded = _Loaded()


@lru_cache(256)
def _narrows(model: Path, stamp: tuple[int, ...]) -> bool:
    if (means := telephone.narrowed(model)) is None:
        warnings.warn(
            f"This sounds like telephone speech, and {model} takes a wider band. Unless it was "
            "made for such speech, adapt it on some.",
            stacklevel=1,
        )
        return False
    return not np.array_equal(means, binary.read_gaussians(model / "means")[0])


def _decoder(recogniser: Sphinx) -> Any:
    # A file that is mapped could not be replaced or removed on every system.
    options: dict[str, Any] = {"mmap": False}
    if recogniser.grammar:
        # With a grammar, the lattice's best path often comes out empty.
        options |= {"lm": None, "bestpath": False}
    elif recogniser.lm:
        options["lm"] = readable(recogniser.lm)
    own = recogniser.dictionary and Vocabulary.of(recogniser.dictionary, recogniser.phones)
    # A word that is added to a loaded decoder joins its language model too.
    later = dict.fromkeys(own.added if own and "lm" not in options else ())
    with tempfile.TemporaryDirectory() as folder:
        if own:
            lines = (line for word in own.words if word not in later for line in own.lines(word))
            (file := Path(folder, "dictionary")).write_text(
                "".join(f"{w} {p}\n" for w, p in lines), "utf-8"
            )
            options["dict"] = readable(file)
        if recogniser.narrowed and (means := telephone.narrowed(recogniser.model)) is not None:
            bounds = binary.read_gaussians(recogniser.model / "means")[1]
            binary.write_gaussians(file := Path(folder, "means"), means, bounds)
            options["mean"] = readable(file)
        try:
            decoder = open_decoder(recogniser.model, **options)
        except RuntimeError:
            raise ModelError(
                f"{recogniser.lm or recogniser.model}: PocketSphinx cannot load this"
            ) from None
    added = [line for word in later for line in own.lines(word)] if own else []
    for count, line in enumerate(added, 1):
        decoder.add_word(*line, update=count == len(added))
    if recogniser.grammar:
        _use_grammar(decoder, recogniser.grammar)
    elif own or recogniser.lm:
        _check_words(decoder, recogniser)
    return decoder


def _check_words(decoder: Any, recogniser: Sphinx) -> None:
    """With no word that is in both the dictionary and the language model, nothing is heard."""
    lm, zero = decoder.get_lm(), decoder.logmath.get_zero()
    files = filter(None, (recogniser.dictionary, default_dictionary()))
    words = (e.word for file in files for e in entries(file) if not _FILLER.fullmatch(e.word))
    if not any(lm.prob([word]) > zero and decoder.lookup_word(word) for word in words):
        raise ModelError(
            f"{recogniser.lm or 'The English language model'} has no word of "
            f"{recogniser.dictionary or 'the English dictionary'}. Give an --lm and a --dict "
            "that go together, in the same case."
        )


def _use_grammar(decoder: Any, path: Path) -> None:
    text = read_text(path)
    try:
        grammar = (
            decoder.read_fsg(readable(path)) if "FSG_BEGIN" in text else decoder.parse_jsgf(text)
        )
        decoder.add_fsg("grammar", grammar)
        decoder.activate_search("grammar")
    except RuntimeError, ValueError:
        bodies = re.findall(
            r"=([^;]*);", re.sub(r"(?s)/\*.*?\*/|//[^\n]*|\{.*?\}|/[\d.]+/", "", text)
        )
        words = re.findall(r"[^\s|()\[\]*+]+", re.sub(r"<[^>]*>", " ", " ".join(bodies)))
        unknown = [word for word in dict.fromkeys(words) if decoder.lookup_word(word) is None]
        cause = (
            f"the dictionary lacks {', '.join(unknown[:10])}"
            if unknown
            else "this is not a valid JSGF grammar with a public rule"
        )
        raise ModelError(f"{path}: {cause}") from None
