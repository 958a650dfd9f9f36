"""Transcribed speech: an example voice, and Debian's test data for PocketSphinx."""

import shutil
from pathlib import Path

import pytest

from support.examples import VOICES

TESTDATA = Path("/usr/share/pocketsphinx/test/data")
needs_testdata = pytest.mark.needs(str(TESTDATA))


def recordings(folder):
    """A folder of one voice's clips, each with its transcript beside it."""
    return Path(shutil.copytree(VOICES / "ben", folder / "recordings"))
