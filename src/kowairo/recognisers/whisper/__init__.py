"""Whisper, on faster-whisper and CTranslate2."""

from kowairo.recognisers.whisper.decoding import WINDOW_SECONDS, Whisper, best_pause

__all__ = ["WINDOW_SECONDS", "Whisper", "best_pause"]
