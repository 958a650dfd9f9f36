"""HTK's text models and parameter files, which Julius reads too."""

from kowairo.adaptation.htk.model_set import HtkModel

__all__ = ["HtkModel"]
