import pytest
from support.examples import VOICES

from kowairo import SpeakerLibrary


@pytest.fixture(scope="session")
def library():
    """The example voices, in memory. Tests only read it."""
    with SpeakerLibrary() as enrolled:
        enrolled.enroll_all(VOICES)
        yield enrolled
