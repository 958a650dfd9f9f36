"""Speaker libraries: learning voices from recordings, and naming them in others."""

from kowairo.speakers.encoder import Encoder
from kowairo.speakers.library import SpeakerLibrary
from kowairo.speakers.paper import PaperRecipe
from kowairo.speakers.results import Candidate, Enrolment, Identification, Speaker, Verification

__all__ = [
    "Candidate",
    "Encoder",
    "Enrolment",
    "Identification",
    "PaperRecipe",
    "Speaker",
    "SpeakerLibrary",
    "Verification",
]
