"""Faults and limits. `pytest stress` is the quick form, and `pytest stress --full` the whole.

The trials use signals and resource limits, so they need a POSIX system.
"""

import os
import shutil

import numpy as np
import pytest
from support.commands import kowairo
from support.examples import VOICES

os.environ |= {"KOWAIRO_SEGMENTER": "none", "KOWAIRO_ENCODER": "none"}


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="100 kills, and ten times the fuzzing")


@pytest.fixture
def full(request):
    return request.config.getoption("--full")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def enrolled(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "team"
    for name in "ada", "ben":
        assert kowairo("enroll", path, VOICES / name, "--speaker", name).status == 0
    return path


@pytest.fixture
def team(enrolled, tmp_path):
    """A library of ada and ben."""
    return shutil.copy(enrolled, tmp_path / "team")
