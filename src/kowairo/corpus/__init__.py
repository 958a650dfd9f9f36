"""Every kind of source as one list of utterances, and those as one stream of samples."""

from kowairo.corpus.sources import Source, read_source
from kowairo.corpus.stream import Piece, stream
from kowairo.corpus.utterance import Utterance

__all__ = ["Piece", "Source", "Utterance", "read_source", "stream"]
