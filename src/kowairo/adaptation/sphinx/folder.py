"""A Sphinx model's folder, as an `AcousticModel` and back."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from kowairo.adaptation.dictionaries import check_dictionary, is_english
from kowairo.adaptation.lexicon import Lexicon
from kowairo.adaptation.model import AcousticModel
from kowairo.adaptation.sphinx import binary, telephone
from kowairo.adaptation.sphinx.decoder import default_dictionary
from kowairo.adaptation.sphinx.features import FrontEnd, read_front_end
from kowairo.adaptation.sphinx.mdef import read_definition
from kowairo.adaptation.stored import MAX_FRAMES, TOO_LONG, Heard
from kowairo.corpus import Utterance, map_audio
from kowairo.corpus.stream import stated_seconds
from kowairo.errors import AudioError, ModelError, UsageError
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress


class SphinxModel:
    """A `StoredModel` that is phonetically tied, continuous or semi-continuous."""

    def __init__(self, path: Path) -> None:
        self.path, self.front_end = path, read_front_end(path)
        definition = read_definition(path / "mdef", path / "transition_matrices")
        means, bounds = binary.read_gaussians(path / "means")
        variances, other_bounds = binary.read_gaussians(path / "variances")
        (books, k, width), states = means.shape, int(definition.senones.max()) + 1
        self._agrees("variances", variances.shape == means.shape and other_bounds == bounds)
        self._agrees("feat.params", self.front_end.width == width)
        # The decoder ignores mixture_weights where there is a sendump.
        if (path / "sendump").exists():
            self._agrees("mdef", states < 1 << 16)
            weights = binary.read_sendump(path / "sendump", states, len(bounds) - 1, k)
        else:
            weights = binary.read_array(path / "mixture_weights")
            self._agrees(
                "mixture_weights",
                weights.shape == (states, len(bounds) - 1, k) and weights.min() >= 0,
            )
            weights = np.maximum(weights / (weights.sum(axis=2, keepdims=True) + 1e-30), 1e-7)

        phones = np.zeros(states, int)
        phones[definition.senones] = definition.contexts[:, 1:2]
        kinds = {states: np.arange(states), len(definition.phones): phones, 1: 0 * phones}
        self._agrees("mdef", books in kinds)
        self.model = AcousticModel(
            definition,
            means.reshape(-1, width),
            variances.reshape(-1, width),
            members=np.arange(books * k).reshape(books, k),
            codebooks=kinds[books],
            weights=weights,
            bounds=bounds,
            state_phones=phones,
            anchors=np.unique(definition.senones[: len(definition.phones)]),
            top=4,
            windows=self.front_end.windows,
            wideband=binary.is_wideband(path / "means"),
        )

    def check_dictionary(self, own: Path | None) -> None:
        """The user's, which a model must have unless its phones are the English ones."""
        phones = self.model.topology.phones
        if own:
            check_dictionary(own, phones)
        elif not is_english(phones):
            raise UsageError(f"{self.path}: its phones are not the English ones. Give its --dict.")

    def lexicon(self, dictionary: Path | None) -> Lexicon:
        self.check_dictionary(dictionary)
        english = default_dictionary() if is_english(self.model.topology.phones) else None
        return Lexicon(self.model.topology, dictionary, english)

    @cached_property
    def narrowed(self) -> AcousticModel:
        if (means := telephone.narrowed(self.path)) is None:
            return self.model
        return replace(self.model, means=means.reshape(self.model.means.shape), wideband=False)

    def features(self, utterances: Sequence[Utterance], progress: Progress) -> Iterator[Heard]:
        front_end, audible = self.front_end, []
        for index, utterance in enumerate(utterances):
            if is_features(utterance):
                try:
                    cepstra = front_end.read(Path(str(utterance.recording)))
                    yield Heard(
                        index, self._frames([cepstra[utterance.span(front_end.frame_rate)]])
                    )
                except (OSError, AudioError) as error:
                    yield Heard(index, getattr(error, "strerror", str(error)))
            elif stated_seconds(utterance) * front_end.frame_rate > 1.1 * MAX_FRAMES:
                yield Heard(index, TOO_LONG)
            else:
                audible.append(index)
        parts: dict[int, list[tuple[Array, bool]]] = defaultdict(list)
        for piece, part in map_audio(
            [utterances[i] for i in audible], front_end.rate, partial(_heard, front_end), progress
        ):
            if part and sum(len(cepstra) for cepstra, _ in parts[piece.index]) <= MAX_FRAMES:
                parts[piece.index].append(part)
            if piece.last:
                whole = parts.pop(piece.index, [])
                frames = piece.error or self._frames([cepstra for cepstra, _ in whole])
                yield Heard(audible[piece.index], frames, any(narrow for _, narrow in whole[:1]))

    def write(self, model: AcousticModel, target: Path) -> None:
        target.mkdir()
        for file in self.path.iterdir():
            if file.is_file():
                shutil.copyfile(file, target / file.name)
        binary.write_gaussians(
            target / "means", model.means[model.members], list(model.bounds), model.wideband
        )
        for name, write in (
            ("sendump", binary.write_sendump),
            ("mixture_weights", binary.write_array),
        ):
            if (target / name).exists() and model.weights is not self.model.weights:
                write(target / name, model.weights)

    def _frames(self, parts: list[Array]) -> Array | str:
        cepstra = np.concatenate(parts)
        if len(cepstra) > MAX_FRAMES:
            return TOO_LONG
        if not np.isfinite(cepstra).all():
            return "it holds NaN or infinity"
        return (
            self.front_end.frames(cepstra)
            if len(cepstra) > 1 and np.ptp(cepstra[:, 0]) > 0.01
            else "no speech"
        )

    def _agrees(self, name: str, condition: bool) -> None:
        if not condition:
            raise ModelError(
                f"{self.path / name}: it is not of the same model as the means and the other files"
            )


def is_features(utterance: Utterance) -> bool:
    return isinstance(path := utterance.recording, Path) and path.suffix.lower() == ".mfc"


def _heard(front_end: FrontEnd, samples: Array) -> tuple[Array, bool]:
    return front_end.cepstra(samples), telephone.is_narrowband(samples, front_end.rate)
