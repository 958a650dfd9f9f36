"""PocketSphinx's decoder, for whole utterances."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from pocketsphinx import Decoder, get_model_path


def default_folder() -> Path:
    """The English model in the pocketsphinx package."""
    return Path(get_model_path("en-us"), "en-us")


def default_dictionary() -> Path:
    return default_folder().with_name("cmudict-en-us.dict")


def open_decoder(model: Path, **options: Any) -> Any:
    """Call its `reinit_feat` before each utterance. Raises `RuntimeError` if it cannot load."""
    decoder = Decoder(hmm=readable(model), loglevel="FATAL", **options)
    # A live mean starts from a guess, and takes several utterances to reach the speaker's. It would
    # start anew in each. This is set here since feat.params overrides the options.
    if decoder.config["cmn"] != "none":
        decoder.config["cmn"] = "batch"
    return decoder


def readable(path: Path) -> str:
    """A name for the file that the decoder can take, which is one in UTF-8."""
    name = str(path)
    return name if name.encode(errors="replace") == os.fsencode(name) else _link(path.absolute())


@cache
def _link(path: Path) -> str:
    link = Path(lasting_folder(), path.name.encode("ascii", "replace").decode())
    link.symlink_to(path)
    return str(link)


def lasting_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="kowairo-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
