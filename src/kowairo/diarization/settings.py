"""Every tuned value of diarization, by stage."""

from dataclasses import dataclass

BLOCK_RATE = 5  # blocks a second of speech
MAX_SPEAKERS = 200


@dataclass(frozen=True)
class Settings:
    # Segmentation
    voicing_reach: int = 40  # frames: speech lies this near to a voiced one
    block_gap: int = 15  # frames of quiet, which end a block
    change_context: int = 6  # blocks either side of a change
    segment_blocks: tuple[int, int] = (4, 12)  # the fewest and the most
    # Representation
    encoder_scale: float = 1.1
    # Clustering
    same: float = 0.6  # the similarity from which two clusters are one speaker
    first_similarities: tuple[float, ...] = (0.8, 0.7)  # before the first resegmentations
    speaker_seconds: tuple[float, float] = (1.4, 10)  # the least: a hundredth of all, within these
    # Resegmentation: what a change of speaker must gain, in blocks that agree
    change_cost: float = 2.5
    encoded_change_cost: float = 1.5
    pause_seconds: float = 0.2
    pause_discount: float = 0.4
    # Online. Half way to a speaker's mean, that speaker and the UBM are equally likely.
    new_speaker: float = 0.5
    online_change_cost: float = 1.5


SETTINGS = Settings()
