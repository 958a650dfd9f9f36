"""Opening a model of either format."""

from pathlib import Path

from kowairo.adaptation.htk import HtkModel
from kowairo.adaptation.sphinx import SphinxModel, default_folder
from kowairo.errors import ModelError


def is_model(path: Path) -> bool:
    """Whether a folder holds an acoustic model, or a file begins as HTK's definitions do."""
    if path.is_dir():
        return any((path / name).is_file() for name in ("mdef", "means", "hmmdefs"))
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(100).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"~")


def open_model(
    path: Path | None, names: Path | None = None, dictionary: Path | None = None
) -> SphinxModel | HtkModel:
    """The default is PocketSphinx's English model.

    An HTK model's list of `names` is by default a `tiedlist` beside it or beside the dictionary.
    """
    path = path or default_folder()
    if not is_model(path):
        cause = (
            "this is neither a Sphinx nor an HTK model"
            if path.exists()
            else "there is no such model"
        )
        raise ModelError(f"{path}: {cause}")
    if path.is_dir() and not (path / "hmmdefs").exists():
        return SphinxModel(path)
    if names:
        return HtkModel(path, names)
    plain = HtkModel(path)
    places = [
        path / "tiedlist",
        *(p.with_name("tiedlist") for p in (path.absolute(), dictionary) if p),
    ]
    found = next(filter(Path.is_file, places), None)
    has_contexts = any("-" in name or "+" in name for name in plain.model.topology.phones)
    return HtkModel(path, found) if found and has_contexts else plain
