"""Every kind of source as one list of utterances, and those as one stream of samples."""

from kowairo.corpus.hearing import hear
from kowairo.corpus.sources import Source, is_collection, read_source
from kowairo.corpus.stream import Piece, stream
from kowairo.corpus.utterance import Utterance

__all__ = ["Piece", "Source", "Utterance", "hear", "is_collection", "read_source", "stream"]
