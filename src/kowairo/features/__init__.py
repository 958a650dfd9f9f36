"""Samples to frames: cepstra of three kinds, their deltas, and speech detection.

Every function takes mono samples and returns one row a frame.
"""

from kowairo.features.dynamics import deltas
from kowairo.features.lpc import lpc_cepstrum
from kowairo.features.mcep import mel_cepstrum
from kowairo.features.mel import log_mel, mfcc
from kowairo.features.vad import detect_speech

__all__ = ["deltas", "detect_speech", "log_mel", "lpc_cepstrum", "mel_cepstrum", "mfcc"]
