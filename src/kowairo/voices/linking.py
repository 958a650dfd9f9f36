"""Speaker linking: whether a speaker of one recording is a voice that others have had.

A voice is a *voiceprint*, small enough to keep for everybody in every recording, and to compare
with thousands at once. The odds that two are one person are a logistic regression on their cosine,
which `scripts/fit_linking.py` fits. The cosine is of CAM++'s embeddings where both have one, and
otherwise of supervectors in the telephone band, which all audio has. Either is first whitened in
the directions in which people, or channels, are often alike.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Self

import numpy as np

from kowairo.runtime.arrays import Array
from kowairo.voices.embeddings import placed, unit, whitened
from kowairo.voices.gmm.map_recipe import MapBand, MapRecipe
from kowairo.voices.speech import Features

# Log odds. Two labels for one person are mended by a click, and one for two people is not.
SURE, POSSIBLE = 2.0, -4.0
_CAUTION = {"heard": 0.0, "unheard": 3.0}  # real channels sway supervectors more than ours do
AGAIN = 3.0  # against two whom diarization has told apart
_AMPLE_SECONDS = 10  # more of one recording tells little of how the speaker sounds in another
_CHANNEL_CEPSTRA, _RELEVANCE = 4, 8
_EMBEDDING = 192  # CAM++'s size


@dataclass(frozen=True)
class Voiceprint:
    """Each vector is a sum over recordings, of a direction times the seconds. So these add up."""

    seconds: float
    supervector: Array
    embedding: Array  # empty, unless CAM++ has heard the voice

    @classmethod
    def of(cls, speech: Sequence[Features], embedding: Array | None) -> Self:
        band, seconds = _band(), min(sum(f.seconds for f in speech), _AMPLE_SECONDS)
        moments = band.summarise(np.concatenate([band.rows(piece) for piece in speech]))[-1]
        counts = moments[:, :1]
        pulls = band.ubms[-1].standardised(moments).reshape(len(counts), -1)
        shifts = pulls[:, 1 + _CHANNEL_CEPSTRA :] / np.sqrt(counts + _RELEVANCE)
        return cls(seconds, seconds * unit(shifts.ravel()), np.empty(0)).heard(embedding)

    @classmethod
    def unpacked(cls, values: Array) -> Self:
        return cls(float(values[0]), *np.split(values[2:], [int(values[1])]))

    @property
    def packed(self) -> Array:
        head = self.seconds, len(self.supervector)
        return np.concatenate([head, self.supervector, self.embedding], dtype=np.float32)

    def heard(self, embedding: Array | None) -> Self:
        """The same with this embedding, of any length, or with none."""
        own = np.empty(0) if embedding is None else self.seconds * unit(embedding)
        return type(self)(self.seconds, self.supervector, own)

    def __add__(self, other: Self) -> Self:
        heard = [each.embedding for each in (self, other) if each.embedding.size]
        return type(self)(
            self.seconds + other.seconds,
            self.supervector + other.supervector,
            np.sum(heard, axis=0) if heard else np.empty(0),
        )


class Linker:
    """Voices, by any numbers."""

    def __init__(self, prints: dict[int, Voiceprint]) -> None:
        self._prints, self._table = prints, _Table.of([*prints.values()])
        self._rows = {voice: row for row, voice in enumerate(prints)}

    @property
    def voices(self) -> list[int]:
        return list(self._rows)

    def __getitem__(self, voice: int) -> Voiceprint:
        return self._prints[voice]

    def add(self, voice: int, more: Voiceprint) -> None:
        """More of a voice, or a new one."""
        self._prints[voice] = self._prints[voice] + more if voice in self._prints else more
        row = self._rows.setdefault(voice, len(self._rows))
        self._table.put(row, _Table.of([self._prints[voice]]))

    def link(self, speakers: Sequence[Voiceprint | None]) -> list[int | None]:
        """The voice of each speaker of one recording, or None where that is in doubt."""
        found: list[int | None] = [None] * len(speakers)
        if (printed := {n: own for n, own in enumerate(speakers) if own}) and self._rows:
            odds, voices = self.odds([*printed.values()]), self.voices
            for n, own in sorted(zip(printed, odds, strict=True), key=lambda pair: -pair[1].max()):
                voice = voices[own.argmax()]
                found[n] = voice if own.max() > SURE + AGAIN * (voice in found) else None
        return found

    def odds(self, speakers: Sequence[Voiceprint], *, together: bool = True) -> Array:
        """(speakers, voices): log odds. Speakers who are `together` are of one recording."""
        own, voices = _Table.of(speakers), self._table.first(len(self._rows))
        odds, heard = np.zeros((len(speakers), len(self._rows))), np.outer(own.heard, voices.heard)
        for kind, where in ("heard", heard), ("unheard", ~heard):
            if where.any():
                cues = self.cues(speakers, kind, together=together)
                total = sum(weight * cues[name] for name, weight in _weights()[kind].items())
                odds = np.where(where, total - _CAUTION[kind], odds)
        return odds

    def cues(
        self, speakers: Sequence[Voiceprint], kind: str, *, together: bool = True
    ) -> dict[str, Array | float]:
        """Each broadcasts to (speakers, voices).

        A shared room or microphone raises a cosine, and shows in the *cohorts*: how like the other
        voices this speaker is, and how like this voice the recording's other speakers are.
        """
        own, voices = _Table.of(speakers), self._table.first(len(self._rows))
        name = "embeddings" if kind == "heard" else "supervectors"
        cosines = getattr(own, name) @ getattr(voices, name).T
        noise = (own.seconds[:, None] + 1) ** -0.5 + (voices.seconds + 1) ** -0.5
        others = (cosines.sum(axis=0) - cosines) / len(cosines) if together else 0.0
        return {
            "bias": 1.0,
            "cosine": cosines,
            "noise": noise,
            "noisy cosine": noise * cosines,
            "voices' cohort": (cosines.sum(axis=1, keepdims=True) - cosines) / len(self._rows),
            "speakers' cohort": others,
            "crowd": float(np.log(len(self._rows))),
        }


@dataclass
class _Table:
    """Prints as rows of unit length. It grows by doubling, so a new one costs no more in many."""

    seconds: Array
    heard: Array
    supervectors: Array
    embeddings: Array

    @classmethod
    def of(cls, prints: Sequence[Voiceprint]) -> Self:
        heard = np.array([each.embedding.size > 0 for each in prints], bool)
        embeddings = np.zeros((len(prints), _EMBEDDING), np.float32)
        if heard.any():
            embeddings[heard] = placed(np.array([p.embedding for p in prints if p.embedding.size]))
        supervectors = np.array([each.supervector for each in prints], np.float32)
        seconds = np.array([each.seconds for each in prints], np.float32)
        return cls(seconds, heard, _whitened(supervectors) if prints else supervectors, embeddings)

    def first(self, count: int) -> Self:
        return type(self)(*(column[:count] for column in vars(self).values()))

    def put(self, row: int, one: Self) -> None:
        for name, value in vars(one).items():
            if row == len(column := getattr(self, name)):
                setattr(self, name, column := np.resize(column, (2 * row + 1, *value.shape[1:])))
            column[row] = value[0]


def _whitened(supervectors: Array) -> Array:
    mean, loadings = _common()
    return whitened(unit(supervectors) - mean, loadings)


@cache
def _band() -> MapBand:
    """The built-in one, whatever a library's is, since all that is fitted here is for it."""
    return MapRecipe.built_in().bands[-1]


@cache
def _common() -> tuple[Array, Array]:
    with (files(__package__) / "supervectors.npz").open("rb") as file, np.load(file) as arrays:
        return arrays["mean"].astype(np.float32), arrays["loadings"].astype(np.float32)


@cache
def _weights() -> dict[str, dict[str, float]]:
    return json.loads((files(__package__) / "linking.json").read_bytes())
