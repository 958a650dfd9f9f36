"""Speaker libraries: learning voices from recordings, and naming them in others."""

from kowairo.library.results import Candidate, Enrolment, Identification, Speaker, Verification
from kowairo.library.speaker_library import SpeakerLibrary
from kowairo.pretrained.encoder import Encoder
from kowairo.voices.gmm.paper_recipe import PaperRecipe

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
