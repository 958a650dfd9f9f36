"""A set of HTK's models, as an `AcousticModel` and back."""

import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from kowairo.adaptation.dictionaries import check_dictionary
from kowairo.adaptation.htk.definitions import Definitions, Span
from kowairo.adaptation.htk.parameters import converted, read_parameters
from kowairo.adaptation.lexicon import Lexicon
from kowairo.adaptation.model import AcousticModel, Hmm
from kowairo.adaptation.stored import MAX_FRAMES, TOO_LONG, Heard
from kowairo.corpus import Utterance
from kowairo.corpus.text import htk_unescaped, read_text
from kowairo.errors import AudioError, ModelError, UsageError
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress

_MOST_ANCHORS = 400
_SILENCES = ("sil", "silB", "SIL", "pau")


def _base(name: str) -> str:
    return re.sub(r"^[^-]+-|\+[^+]+$", "", name)


@dataclass(frozen=True)
class Names:
    """A `Topology` of models named l-c+r. A set with biphones keeps its contexts within words."""

    hmms: dict[str, Hmm]
    silence: str

    @cached_property
    def phones(self) -> set[str]:
        return {*self.hmms, *self._by_base}

    @property
    def pause(self) -> str | None:
        return "sp" if "sp" in self.hmms and self.hmms["sp"].transitions[0, -1] > 0 else None

    def across(self, phone: str) -> str:
        return phone if self._crosses_words else self.silence

    def hmm(self, phone: str, left: str, right: str, position: str) -> Hmm:
        before = f"{left}-" if self._crosses_words or position in "ie" else ""
        after = f"+{right}" if self._crosses_words or position in "bi" else ""
        for name in before + phone + after, phone + after, before + phone, phone:
            if name in self.hmms:
                return self.hmms[name]
        return self.hmms[
            max(self._by_base[phone], key=lambda n: n.startswith(before) + n.endswith(after))
        ]

    @cached_property
    def _by_base(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name in self.hmms:
            groups.setdefault(_base(name), []).append(name)
        return groups

    @cached_property
    def _crosses_words(self) -> bool:
        return any(
            "-" in name and "+" in name and self.silence in re.split("[-+]", name)
            for name in self.hmms
        )


class HtkModel:
    """A `StoredModel`: a file of definitions, or a folder with `hmmdefs` and perhaps `macros`."""

    def __init__(self, path: Path, names: Path | None = None) -> None:
        self.path, self._definitions = path, Definitions()
        self._main = path / "hmmdefs" if path.is_dir() else path
        macros = self._main.with_name("macros")
        if path.is_dir() and macros.exists():
            self._definitions.read(macros)
        self._definitions.read(self._main)
        found = self._definitions.hmms
        if self._definitions.kind is None:
            raise ModelError(
                f"{self._main}: it has no ~o. Give a folder that holds it and its macros"
            )
        self._kind = self._definitions.kind
        states = {s: _base(name) for name, (own, _) in reversed(found.items()) for s in own}
        self._states = {state: i for i, state in enumerate(states)}
        self._gaussians = list(dict.fromkeys(g for state in states for g in state.gaussians))
        if len({len(gaussian.mean) for gaussian in self._gaussians}) != 1:
            raise ModelError(f"{self._main}: it has no HMMs, or their means differ in length")
        hmms = {name: Hmm([self._states[s] for s in own], a) for name, (own, a) in found.items()}
        silence = next((name for name in _SILENCES if name in hmms), None)
        if silence is None:
            raise ModelError(
                f"{self._main}: it has no model of silence named {' or '.join(_SILENCES)}"
            )
        self.model = self._assembled(
            Names(hmms | _logical(names, hmms), silence), list(states.values())
        )

    @property
    def narrowed(self) -> AcousticModel:
        return self.model

    def lexicon(self, dictionary: Path | None) -> Lexicon:
        if dictionary is None:
            raise UsageError("An HTK model needs its dictionary (--dict).")
        check_dictionary(dictionary, self.model.topology.phones)
        return Lexicon(self.model.topology, dictionary)

    def features(self, utterances: Sequence[Utterance], progress: Progress) -> Iterator[Heard]:
        for index, utterance in enumerate(utterances):
            progress("Reading", index, len(utterances))
            try:
                yield Heard(index, self._frames(utterance))
            except (OSError, AudioError) as error:
                yield Heard(index, getattr(error, "strerror", str(error)))

    def write(self, model: AcousticModel, target: Path) -> None:
        """The same text with other numbers. The variances stay, and so each GCONST holds."""
        edits: list[tuple[Span, str]] = [(span, "") for span in self._definitions.mean_macros]
        for gaussian, mean in zip(self._gaussians, model.means, strict=True):
            edits.append(
                (gaussian.span, f"\n<MEAN> {len(mean)}\n" + "".join(f" {x:.6e}" for x in mean))
            )
        for state, weights in zip(self._states, model.weights[:, 0], strict=True):
            edits += [(span, f" {w:.6e}") for span, w in zip(state.spans, weights, strict=False)]
        if self.path.is_dir():
            shutil.copytree(self.path, target, copy_function=shutil.copyfile)
            target.chmod(0o755)
        for path, text in self._definitions.texts.items():
            parts, at = [], 0
            for (_, start, end), new in sorted(edit for edit in edits if edit[0][0] == path):
                parts += [text[at:start], new]
                at = end
            file = target / path.name if self.path.is_dir() else target
            file.write_text("".join(parts) + text[at:], "utf-8", newline="\n")

    def _assembled(self, names: Names, phones: list[str]) -> AcousticModel:
        places = {gaussian: i for i, gaussian in enumerate(self._gaussians)}
        n, k = len(self._states), max(len(state.gaussians) for state in self._states)
        members, weights = np.zeros((n, k), int), np.zeros((n, 1, k), np.float32)
        for state, i in self._states.items():
            members[i] = np.resize([places[gaussian] for gaussian in state.gaussians], k)
            weights[i, 0, : len(state.weights)] = state.weights
        means = np.array([gaussian.mean for gaussian in self._gaussians])
        width, windows = means.shape[1], self._kind.windows
        return AcousticModel(
            names,
            means,
            np.array([gaussian.variance for gaussian in self._gaussians]),
            members=members,
            codebooks=np.arange(n),
            weights=weights,
            bounds=[0, width],
            state_phones=np.unique(phones, return_inverse=True)[1],
            anchors=np.arange(0, n, -(-n // _MOST_ANCHORS)),
            top=k,
            windows=1 if width % windows else windows,
        )

    def _frames(self, utterance: Utterance) -> Array:
        if not isinstance(utterance.recording, Path):
            raise AudioError("an HTK model takes HTK's parameter files")
        frames, kind, rate = read_parameters(utterance.recording)
        frames = frames[utterance.span(rate)]
        if len(frames) > MAX_FRAMES:
            raise AudioError(TOO_LONG)
        if len(frames) and ("N" in kind.flags or frames.shape[1] % kind.windows == 0):
            frames = converted(frames, kind, self._kind)
        if frames.shape[1] != (width := self.model.means.shape[1]):
            raise AudioError(f"it has {frames.shape[1]} columns, and the model takes {width}")
        return frames


def _logical(path: Path | None, physical: dict[str, Hmm]) -> dict[str, Hmm]:
    """A model list: each line has a name, and perhaps that of the model that stands for it."""
    text = read_text(path) if path else ""
    lines = [[*map(htk_unescaped, line.split())] for line in text.splitlines()]
    for number, fields in enumerate(lines, 1):
        if fields and fields[-1] not in physical:
            raise ModelError(f"{path}, line {number}: there is no model named {fields[-1]}")
    return {fields[0]: physical[fields[-1]] for fields in lines if fields}
