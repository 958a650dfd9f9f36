"""Every kind of source as one list of utterances, and those as one stream of samples."""

from kowairo.corpus.mapping import map_audio
from kowairo.corpus.sources import Source, is_collection, read_source
from kowairo.corpus.stream import Piece, stream
from kowairo.corpus.utterance import Utterance

__all__ = ["Piece", "Source", "Utterance", "is_collection", "map_audio", "read_source", "stream"]
