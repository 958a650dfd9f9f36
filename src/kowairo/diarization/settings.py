"""Every tuned value of diarization, by stage. `scripts/fit_diarization.py` refits them."""

import json
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

MAX_SPEAKERS = 200


@cache
def _fitted() -> dict[str, dict[str, float]]:
    return json.loads((files(__package__) / "linkage.json").read_text())


@dataclass(frozen=True)
class Settings:
    """Times are in seconds. Odds are natural logarithms."""

    # Segmentation
    window_step: float = 5  # of the segmenter, which takes half of the time
    short_windows: int = 12  # a short recording can afford so many, closer together
    onset: float = 0.7  # the belief that somebody speaks, which speech must reach
    offset: float = 0.5  # and under which it ends
    overlap: float = 0.5  # the belief from which two speak
    change: float = 0.2  # the segmenter's belief in a change of speaker, from which we cut
    longest_segment: float = 4
    unlike: float = 0.8  # the likeness of a pause's two sides, under which we cut
    # Representation
    channel_cepstra: int = 4  # these tell more of the room than of the speaker
    clip_seconds: float = 3  # the most that the encoder hears at once
    half_reliable: float = 1.2  # the embedding of so short a clip is half noise
    allowance: tuple[float, float] = (120, 0.3)  # the encoder's seconds, or its share if more
    ample: float = 8  # of one cluster, for the encoder
    # Clustering: the weights of the cues, without embeddings of both clusters and with them
    linkage: dict[str, dict[str, float]] = field(default_factory=_fitted)
    certain: float = 5  # the odds from which the encoder is not asked
    probable: float = 2.5  # and under which it must be
    likely: float = 1.5  # those from which clusters are joined before the first resegmentation
    same: float = 0  # and in the end
    unheard_same: float = 0.4  # with the segmenter alone, which takes like voices for one
    fading: float = 4  # the segmenter's agreement fades by this power of the encoder's reliability
    crowding: float = 1.5  # the fall in all odds, as the log of the speakers passes that of a few
    speaker_seconds: tuple[float, float] = (1.6, 6)  # the least: a hundredth of all, within these
    # Resegmentation: weights against the mixtures' log-likelihoods, for a second of speech
    relevance: float = 4  # of MAP adaptation
    votes: float = 2.5
    embeddings: float = 10
    change_cost: float = 2
    vad_change_cost: float = 6  # with no segmenter to vote
    border_discount: float = 0.3  # of that cost, at a pause or the start of a segment
    # Turns
    pause: float = 0.75  # a longer one ends a turn
    vad_pause: float = 0.9  # the VAD finds more and longer ones
    # Online
    resumption: float = 0  # the odds from which speech goes to a speaker so far
    newcomer_seconds: float = 1.4
    reunion: float = 3  # the odds from which two speakers who have been announced become one
