import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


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
