"""The encoder's part. It is the slowest, so it hears only some clips of clean speech."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kowairo.diarization.representation import Blocks
from kowairo.diarization.settings import Settings
from kowairo.features.vad import RATE
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array
from kowairo.runtime.workers import ahead
from kowairo.voices.embeddings import unit

_LEAST_SECONDS = 0.4
_JOB = 6  # clips
_GRAIN = RATE // 10  # clips are cropped to a multiple, since those of one length run together
_DECOY_SPEEDS, _LOPSIDED = (0.78, 1.28), 0.6  # CAM++ gives two decoys a cosine under 0.5


class Listener:
    """Embeds the clips of one recording."""

    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        self._encoder, self._settings = encoder, settings
        self._common: Array | None = None

    def clips(self, blocks: Blocks, labels: Array, allowance: float) -> list[Array]:
        """The blocks of a clip for each cluster that needs one, as far as the seconds allow.

        A clip is made of the cluster's longest unheard segments. Larger clusters come first.
        """
        seconds, segments = blocks.seconds, blocks.opens.cumsum() - 1
        free = (labels >= 0) & (blocks.clips < 0)
        lengths = np.bincount(segments, seconds * free)[segments]
        order = np.lexsort([-lengths, labels])
        order, wanted = order[free[order]], []
        for members in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
            heard = seconds[np.isin(labels, labels[members[:1]]) & (blocks.clips >= 0)].sum()
            totals = seconds[members].cumsum()
            if len(members) and totals[-1] >= _LEAST_SECONDS and heard < self._settings.ample:
                clip = np.sort(members[totals < self._settings.clip_seconds + 0.5])
                wanted.append((totals[-1] / (heard + 1), clip))
        clips = [clip for _, clip in sorted(wanted, key=lambda each: -each[0])]
        return clips[: np.searchsorted(np.cumsum([seconds[c].sum() for c in clips]), allowance)]

    def hear(self, blocks: Blocks, clips: Sequence[Array], sounds: Sequence[Array]) -> Blocks:
        """The blocks with these clips' embeddings too."""
        if not clips:
            return blocks
        embeddings = self._embed([np.concatenate([sounds[i] for i in clip]) for clip in clips])
        numbers = blocks.clips.copy()
        for number, clip in enumerate(clips, len(blocks.embeddings)):
            numbers[clip] = number
        known = blocks.embeddings.reshape(len(blocks.embeddings), embeddings.shape[1])
        return replace(blocks, clips=numbers, embeddings=np.vstack([known, embeddings]))

    def _embed(self, clips: Sequence[Array]) -> Array:
        clips = [c[len(c) % _GRAIN // 2 :][: len(c) // _GRAIN * _GRAIN] for c in clips]
        clips = [clip * np.float32(0.1 / (clip.std() + 1e-12)) for clip in clips]
        order = np.argsort([-len(clip) for clip in clips], kind="stable")
        jobs = ([clips[i] for i in order[n : n + _JOB]] for n in range(0, len(clips), _JOB))
        found = ahead(partial(self._encoder.embed, rate=RATE), jobs)
        embeddings = np.vstack(list(found))[order.argsort()]
        if self._common is None:
            self._common = self._common_direction(max(clips, key=len)[: 2 * RATE])
        return unit(embeddings - np.outer(embeddings @ self._common, self._common))

    def _common_direction(self, clip: Array) -> Array:
        """Zero, unless the encoder puts every voice on one side, as two decoys show."""
        slow, fast = (self._encoder.embed([clip], round(s * RATE))[0] for s in _DECOY_SPEEDS)
        return unit(slow + fast) * bool(slow @ fast > _LOPSIDED)
