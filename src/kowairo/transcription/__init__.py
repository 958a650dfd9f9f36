"""Speech to text with PocketSphinx, and adapting its model from recordings."""

from kowairo.transcription.recogniser import Recogniser, Word
from kowairo.transcription.transcribing import Segment, transcribe

__all__ = ["Recogniser", "Segment", "Word", "transcribe"]
