"""A library's recordings: indexing them, and finding who said what in them."""

from kowairo.archive.archive import Archive

__all__ = ["Archive"]
