"""The model folders of PocketSphinx and sphinxtrain."""

from kowairo.adaptation.sphinx.folder import SphinxModel, default_folder

__all__ = ["SphinxModel", "default_folder"]
