"""HTK's text definitions of HMMs, with the place in the text of all that adaptation changes."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from kowairo.adaptation.htk.parameters import BASES, Kind
from kowairo.corpus.text import htk_unescaped, whole
from kowairo.errors import ModelError
from kowairo.runtime.arrays import Array

type Span = tuple[Path, int, int]

_TOKEN = re.compile(r'\s*(~\w|<[^<>\s]*>|"(?:[^"\\]|\\.)*"|[^\s<~"]+|\S|$)')
_NUMBERS = re.compile(r"[^<~]*")
_HARMLESS = ("<NULLD>", "<DIAGC>")


@dataclass(eq=False)
class Gaussian:
    mean: Array
    variance: Array
    span: Span  # of the mean


@dataclass(eq=False)
class State:
    gaussians: list[Gaussian] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)  # of the weights, where they are written


class Definitions:
    """The macros of some files. What is shared is one object."""

    def __init__(self) -> None:
        self.hmms: dict[str, tuple[list[State], Array]] = {}
        self.kind: Kind | None = None
        self.texts: dict[Path, str] = {}
        self.mean_macros: list[Span] = []  # Julius has no ~u, so these are written out in place
        self._macros: dict[tuple[str, str], Any] = {}

    def read(self, path: Path) -> None:
        try:
            self._path, self._text, self._at = path, whole(path).read_text("utf-8-sig"), 0
        except OSError as error:
            raise ModelError(f"{path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ModelError(
                f"{path}: this is not an HTK model in text. Save it without -B"
            ) from None
        self.texts[path] = self._text
        readers: dict[str, Callable[[], Any]] = {
            "~S": self._state,
            "~M": self._gaussian,
            "~U": self._mean,
            "~V": self._variance,
            "~T": self._transitions,
        }
        while macro := self._peek():
            start = self._at
            if macro == "<BEGINHMM>":
                self.hmms[path.name] = self._hmm()
            elif self._accept("~O"):
                self._options()
            elif self._accept("~H"):
                name = self._name()
                self.hmms[name] = self._hmm()
            elif macro in readers:
                key = self._next().upper(), self._name()
                self._macros[key] = readers[macro]()
                self.mean_macros += [(path, start, self._at)] * (macro == "~U")
            else:
                self._fail("a macro: ~o, ~h, ~s, ~m, ~u, ~v or ~t")

    def _options(self) -> None:
        while (tag := self._peek()).startswith("<"):
            if self._accept("<STREAMINFO>"):
                if self._peek() != "1":
                    self._fail("one stream, since more are not supported")
                self._count(), self._count()
            elif self._accept("<VECSIZE>") or self._accept("<HMMSETID>"):
                self._next()
            elif tag[1:-1].split("_")[0] in BASES:
                self.kind = Kind.named(self._next().upper()[1:-1])
            elif tag in _HARMLESS:
                self._next()
            else:
                return

    def _hmm(self) -> tuple[list[State], Array]:
        self._expect("<BEGINHMM>")
        self._options()
        self._expect("<NUMSTATES>")
        n, states = self._count(), list[State]()
        while self._accept("<STATE>"):
            self._expect(str(len(states) + 2))
            states.append(self._shared("~S") or self._state())
        transitions = self._transitions() if (shared := self._shared("~T")) is None else shared
        if not 0 < len(states) == n - 2 == len(transitions) - 2:
            self._fail(f"{n} states, and transitions of that size")
        self._expect("<ENDHMM>")
        return states, transitions

    def _state(self) -> State:
        state = State()
        if self._accept("<NUMMIXES>"):
            self._count()
        if self._accept("<STREAM>"):
            self._count()
        while self._accept("<MIXTURE>"):
            self._count()  # the indices may have gaps
            start, weight = self._at, self._numbers(1)[0]
            state.spans.append((self._path, start, self._at))
            state.weights.append(float(weight))
            state.gaussians.append(self._shared("~M") or self._gaussian())
        return state if state.gaussians else State([self._shared("~M") or self._gaussian()], [1.0])

    def _gaussian(self) -> Gaussian:
        if self._accept("<RCLASS>"):
            self._next()
        start = self._at
        mean = self._mean() if (shared := self._shared("~U")) is None else shared
        span = self._path, start, self._at
        variance = self._variance() if (shared := self._shared("~V")) is None else shared
        if len(variance) != len(mean) or variance.min() <= 0:
            self._fail("a positive variance for each column of the mean")
        if self._accept("<GCONST>"):
            self._numbers(1)
        return Gaussian(mean, variance, span)

    def _mean(self) -> Array:
        self._expect("<MEAN>")
        return self._numbers(self._count())

    def _variance(self) -> Array:
        self._expect("<VARIANCE>")
        return self._numbers(self._count())

    def _transitions(self) -> Array:
        self._expect("<TRANSP>")
        n = self._count()
        matrix = self._numbers(n * n).reshape(n, n)
        if (
            matrix.min() < 0
            or matrix[:, 0].any()
            or matrix[-1].any()
            or not matrix[0, :-1].any()
            or not matrix[1:, -1].any()
        ):
            self._fail("transitions that lead from the first state to the last")
        return matrix

    def _shared(self, macro: str) -> Any:
        if not self._accept(macro):
            return None
        if (key := (macro, self._name())) not in self._macros:
            raise ModelError(f"{self._path}: the macro {macro.lower()} {key[1]} is not defined")
        return self._macros[key]

    def _numbers(self, count: int) -> Array:
        match = _NUMBERS.match(self._text, self._at)
        assert match is not None
        try:
            numbers = np.array(match[0].split(), float)
        except ValueError:
            numbers = np.empty(0)
        if len(numbers) != count or not (np.abs(numbers) < 1e30).all():
            self._fail(f"{count} numbers")
        self._at += len(match[0].rstrip())
        return numbers

    def _count(self) -> int:
        if not re.fullmatch(r"0*[1-9][0-9]{0,8}", self._peek()):
            self._fail("a count")
        return int(self._next())

    def _name(self) -> str:
        return htk_unescaped(self._next())

    def _token(self) -> re.Match[str]:
        match = _TOKEN.match(self._text, self._at)
        assert match is not None
        return match

    def _peek(self) -> str:
        return self._token()[1].upper()

    def _next(self) -> str:
        self._at = (match := self._token()).end()
        return match[1]

    def _accept(self, token: str) -> bool:
        return self._peek() == token and bool(self._next())

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            self._fail(token)

    def _fail(self, expected: str) -> NoReturn:
        found = self._token()
        line = self._text.count("\n", 0, found.start(1)) + 1
        seen = repr(found[1][:30]) if found[1] else "the end of the file"
        raise ModelError(f"{self._path}, line {line}: expected {expected}, at {seen}")
