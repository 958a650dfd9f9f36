"""Who said what: words joined to speakers, and adapting Sphinx, from recordings or as it goes."""

from kowairo.recognisers.protocol import Word
from kowairo.recognisers.sphinx import Sphinx
from kowairo.transcription.segments import Segment
from kowairo.transcription.streaming import Stream
from kowairo.transcription.transcribing import transcribe

__all__ = ["Segment", "Sphinx", "Stream", "Word", "transcribe"]
