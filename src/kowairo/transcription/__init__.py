"""Speech to text with PocketSphinx, and adapting its model: from recordings, or as it goes."""

from kowairo.recognisers.sphinx import Recogniser, Word
from kowairo.transcription.segments import Segment
from kowairo.transcription.streaming import Stream
from kowairo.transcription.transcribing import transcribe

__all__ = ["Recogniser", "Segment", "Stream", "Word", "transcribe"]
