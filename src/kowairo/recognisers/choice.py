"""Which recogniser is meant: the one asked for, the environment's, or the default."""

import os
import warnings
from pathlib import Path

from kowairo.errors import ModelError, UsageError
from kowairo.pretrained import hub
from kowairo.recognisers.protocol import File
from kowairo.recognisers.sphinx import Sphinx
from kowairo.recognisers.whisper import Whisper
from kowairo.recognisers.whisper.folders import from_folder, from_hub, repository_of

DEFAULT, SPHINX = "openai/whisper-base", "sphinx"


def choose(
    model: File = None,
    language: str | None = None,
    grammar: File = None,
    lm: File = None,
    dictionary: File = None,
    *,
    adapting: bool = False,
) -> Sphinx | Whisper:
    """A grammar, a language model, a dictionary and adapting are Sphinx's alone."""
    needs_sphinx = bool(adapting or grammar or lm or dictionary)
    name = os.fspath(model or os.environ.get("KOWAIRO_MODEL") or "")
    if needs_sphinx and not _is_sphinx(name):
        if model and not _is_unknown(name):
            raise UsageError(
                f"{name}: --adapt, --two-pass, --grammar, --lm and --dict are for Sphinx models."
            )
        name = name if model else SPHINX
    if name and _is_unknown(name):
        raise ModelError(
            f"{name}: this is not the folder of a Sphinx model or of a Whisper, nor a name such "
            f"as {DEFAULT} or {SPHINX}"
        )
    if not _is_sphinx(name):
        try:
            return Whisper.of(_folder(name or DEFAULT), language, name or DEFAULT)
        except hub.UnavailableError:
            if name or not _is_english(language):
                raise
        warnings.warn(
            "Whisper cannot be fetched, so PocketSphinx transcribes: only English, and with "
            f"several times the errors. To supply it, copy the folder of {DEFAULT} from Hugging "
            "Face and name it in --model or KOWAIRO_MODEL.",
            stacklevel=1,
        )
        name = SPHINX
    folder = None if name == SPHINX and not _holds_sphinx(Path(name)) else name
    if not (folder or _is_english(language)):
        raise UsageError(f"PocketSphinx's own model has only English (en), and not {language}.")
    return Sphinx.of(folder, grammar, lm, dictionary)


def _is_english(language: str | None) -> bool:
    return (language or "en").lower().replace("_", "-").partition("-")[0] in ("en", "auto")


def _holds_sphinx(folder: Path) -> bool:
    """Or HTK's, which `Sphinx` tells apart."""
    return any(os.path.exists(folder / name) for name in ("means", "mdef", "hmmdefs"))  # noqa: PTH110


def _is_sphinx(name: str) -> bool:
    return name == SPHINX or (bool(name) and _holds_sphinx(Path(name)))


def _is_local(name: str) -> bool:
    return os.path.isfile(Path(name, "config.json"))  # noqa: PTH113  (a long name is no error)


def _is_unknown(name: str) -> bool:
    return not (_is_sphinx(name) or _is_local(name) or repository_of(name))


def _folder(name: str) -> Path:
    return from_folder(Path(name)) if _is_local(name) else from_hub(str(repository_of(name)))
