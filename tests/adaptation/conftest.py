import pytest

from kowairo.adaptation.formats import open_model


@pytest.fixture(scope="session")
def english():
    return open_model(None)


@pytest.fixture(scope="session")
def lexicon(english):
    return english.lexicon(None)
