import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from support.archives import Parrot, make_tapes

from kowairo import Archive, SpeakerLibrary
from kowairo.pretrained.encoder import Encoder
from kowairo.pretrained.hub import UnavailableError
from kowairo.pretrained.segmenter import Segmenter
from kowairo.recognisers.whisper.folders import from_hub

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# Only the tests that ask for a network get one, and none waits for the hub without asking.
# What was asked for is kept under other names, for parallel workers, which inherit these.
_NETWORKS = {
    name: os.environ.setdefault(f"TESTED_{name}", os.environ.get(name, ""))
    for name in ("KOWAIRO_SEGMENTER", "KOWAIRO_ENCODER")
}
os.environ |= dict.fromkeys(_NETWORKS, "none") | {"KOWAIRO_MODEL": "sphinx"}


@pytest.fixture(scope="session")
def whisper():
    """The smallest."""
    try:
        return from_hub("openai/whisper-tiny")
    except UnavailableError:
        pytest.skip("needs openai/whisper-tiny, from Hugging Face or its cache")


@pytest.fixture(scope="session")
def segmenter():
    return _network(Segmenter, "KOWAIRO_SEGMENTER")


@pytest.fixture(scope="session")
def encoder():
    return _network(Encoder, "KOWAIRO_ENCODER")


def _network(kind, variable):
    try:
        found = kind.of(_NETWORKS[variable] or kind.default.name)
    except UnavailableError:
        found = None
    return found or pytest.skip(f"needs the real network: set {variable}")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def corpora():
    folder = os.environ.get("KOWAIRO_CORPORA")
    if not folder:
        pytest.skip("needs real speech: set KOWAIRO_CORPORA")
    return Path(folder).resolve()


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        if shutil.which(marker.args[0]) is None and not os.path.exists(marker.args[0]):  # noqa: PTH110
            pytest.skip(f"needs {marker.args[0]}")


@pytest.fixture
def tapes(tmp_path):
    return make_tapes(tmp_path / "tapes")


@pytest.fixture
def archive(tapes, tmp_path, monkeypatch):
    """Of the `tapes`, with words. ada is speaker-1, ben speaker-2, and chiyo speaker-4."""
    with SpeakerLibrary(tmp_path / "tapes.kowairo") as library:
        with monkeypatch.context() as patch:
            patch.setattr("kowairo.recognisers.choice.choose", lambda *_: Parrot())
            (archive := Archive(library)).index(tapes, transcribe=True)
        yield archive


@pytest.fixture
def stored(archive, tmp_path):
    """The `archive`'s file."""
    return tmp_path / "tapes.kowairo"
