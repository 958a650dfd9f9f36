"""The model folders of PocketSphinx and sphinxtrain."""

from kowairo.adaptation.sphinx.decoder import default_folder
from kowairo.adaptation.sphinx.folder import SphinxModel

__all__ = ["SphinxModel", "default_folder"]
