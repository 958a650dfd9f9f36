"""Where an adapted model goes. Only the files of an older model give way to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kowairo.adaptation.htk import HtkModel
from kowairo.adaptation.model import AcousticModel
from kowairo.adaptation.stored import StoredModel
from kowairo.errors import KowairoError, UsageError
from kowairo.runtime.folders import contents, updating
from kowairo.runtime.outputs import (
    Kind,
    check_folder_of,
    check_output,
    holds_data,
    is_among,
    replacing,
)

# All that PocketSphinx or we would read from a model's folder
_FILES = (
    *("mdef", "means", "variances", "transition_matrices", "mixture_weights", "sendump"),
    *("feat.params", "feature_transform", "noisedict", "senmgau", "hmmdefs", "macros"),
)
_HTK = Kind.beginning("an acoustic model", rb"(?i)(\xef\xbb\xbf)?\s*~[a-z][\s\"<].*<BEGINHMM>")
_SPHINX = Kind.beginning("an acoustic model", rb"s3\n.*?endhdr\n")


@dataclass(frozen=True)
class Target:
    path: Path
    source: StoredModel
    inputs: Sequence[object] = ()

    def check(self, overwrite: bool) -> None:
        out, model = self.path, self.source.path
        if out.exists() and model.resolve().is_relative_to(out.resolve()):
            self._refuse("this is, or holds, the model to adapt from")
        if out.resolve().is_relative_to(model.resolve()):
            self._refuse("this is inside the model to adapt from")
        taken = bool(contents(out)) if out.is_dir() else holds_data(out)
        if taken and not _is_model(out):
            self._refuse("this exists, and is no acoustic model")
        if out.exists() and out.is_dir() != model.is_dir():
            self._refuse(
                f"the adapted model is a {'file' if out.is_dir() else 'folder'}, and this is not"
            )
        for name in _FILES:
            if is_among(out / name, self.inputs) or (out / name).is_dir():
                self._refuse(f"its {name} would be lost")
        if taken and not overwrite:
            raise UsageError(f"{out}: this model exists already. Replace it with --force.")
        out.absolute().parent.mkdir(parents=True, exist_ok=True)
        if model.is_dir():
            check_folder_of(out / "means" if out.exists() else out)
        else:
            check_output(out, _HTK, self.inputs)

    def write(self, model: AcousticModel) -> None:
        if self.source.path.is_dir():
            place = updating(self.path, [*_FILES, *["tiedlist"] * self._has_stale_list()])
        else:
            place = replacing(self.path, _HTK)
        with place as draft:
            self.source.write(model, draft)

    def _has_stale_list(self) -> bool:
        """An older HTK model's tiedlist stays if no other comes, and it fits the new model too."""
        names, source = self.path / "tiedlist", self.source.path
        if not (isinstance(self.source, HtkModel) and names.is_file()) or is_among(
            names, self.inputs
        ):
            return False
        try:
            HtkModel(source, names)
        except KowairoError:
            return True
        return (source / "tiedlist").exists()

    def _refuse(self, cause: str) -> None:
        raise UsageError(f"{self.path}: {cause}. Write to another place.")


def _is_model(path: Path) -> bool:
    signs = [(path, _HTK), (path / "hmmdefs", _HTK), (path / "means", _SPHINX)]
    return any(file.is_file() and kind.matches(file) for file, kind in signs)
