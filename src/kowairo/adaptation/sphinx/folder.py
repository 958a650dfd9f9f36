"""A Sphinx model's folder, as an `AcousticModel` and back."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from pocketsphinx import get_model_path

from kowairo.adaptation.dictionaries import check_dictionary, is_english
from kowairo.adaptation.lexicon import Lexicon
from kowairo.adaptation.model import AcousticModel
from kowairo.adaptation.sphinx import binary
from kowairo.adaptation.sphinx.features import FrontEnd
from kowairo.adaptation.sphinx.mdef import read_definition
from kowairo.adaptation.stored import MAX_FRAMES, TOO_LONG
from kowairo.corpus import Utterance, map_audio
from kowairo.corpus.stream import stated_seconds
from kowairo.corpus.text import read_text
from kowairo.errors import AudioError, ModelError, UsageError
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress


def default_folder() -> Path:
    """The English model in the pocketsphinx package."""
    return Path(get_model_path("en-us"), "en-us")


def default_dictionary() -> Path:
    return default_folder().with_name("cmudict-en-us.dict")


class SphinxModel:
    """A `StoredModel` that is phonetically tied, continuous or semi-continuous."""

    def __init__(self, path: Path) -> None:
        self.path, self.front_end = path, _front_end(path)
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
        )

    def dictionaries(self, own: Path | None) -> list[Path]:
        """The user's, checked, and the English one if the model has its phones."""
        phones = self.model.topology.phones
        if own:
            check_dictionary(own, phones)
        elif not is_english(phones):
            raise UsageError(f"{self.path}: its phones are not the English ones. Give its --dict.")
        return [
            path for path in (own, default_dictionary() if is_english(phones) else None) if path
        ]

    def lexicon(self, dictionary: Path | None) -> Lexicon:
        return Lexicon(self.model.topology, *self.dictionaries(dictionary))

    def features(
        self, utterances: Sequence[Utterance], progress: Progress
    ) -> Iterator[tuple[int, Array | str]]:
        front_end, audible = self.front_end, []
        for index, utterance in enumerate(utterances):
            if isinstance(path := utterance.recording, Path) and path.suffix.lower() == ".mfc":
                try:
                    yield (
                        index,
                        self._frames([front_end.read(path)[utterance.span(front_end.frame_rate)]]),
                    )
                except (OSError, AudioError) as error:
                    yield index, getattr(error, "strerror", str(error))
            elif stated_seconds(utterance) * front_end.frame_rate > 1.1 * MAX_FRAMES:
                yield index, TOO_LONG
            else:
                audible.append(index)
        parts: dict[int, list[Array]] = defaultdict(list)
        for piece, cepstra in map_audio(
            [utterances[i] for i in audible], front_end.rate, front_end.cepstra, progress
        ):
            if cepstra is not None and sum(map(len, parts[piece.index])) <= MAX_FRAMES:
                parts[piece.index].append(cepstra)
            if piece.last:
                whole = parts.pop(piece.index, [])
                yield audible[piece.index], piece.error or self._frames(whole)

    def write(self, model: AcousticModel, target: Path) -> None:
        target.mkdir()
        for file in self.path.iterdir():
            if file.is_file():
                shutil.copyfile(file, target / file.name)
        binary.write_gaussians(target / "means", model.means[model.members], list(model.bounds))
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


def _front_end(folder: Path) -> FrontEnd:
    params, lda = folder / "feat.params", folder / "feature_transform"
    words = re.sub(r"#.*", "", read_text(params)).split() if params.exists() else []
    options = {
        name.lstrip("-"): value for name, value in zip(words[::2], words[1::2], strict=False)
    }
    front_end = FrontEnd(
        folder.absolute(), options, binary.read_array(lda)[0] if lda.exists() else None
    )
    try:
        if (
            len(words) % 2 == 0
            and 0 < int(options.get("ncep", 13)) < 1000
            and min(front_end.rate, front_end.frame_rate, front_end.width) > 0
        ):
            return front_end
    except (ValueError, OverflowError):
        pass
    raise ModelError(f"{params}: its settings are damaged, or do not fit the model")
