"""Whether the clips that are given for one voice are of one person."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from kowairo.features.vad import FRAME_RATE
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array
from kowairo.voices.embeddings import is_calibrated, unit
from kowairo.voices.gmm.protocols import Recipe
from kowairo.voices.scoring.calibration import Calibration
from kowairo.voices.scoring.scorer import Scorer
from kowairo.voices.speech import EnrolmentData
from kowairo.voices.training import bands_of, train

_LEAST_FRAMES, _AMPLE_FRAMES = 3 * FRAME_RATE // 2, 40 * FRAME_RATE  # of a part to judge
# Parts whose squared distance is less are one person, with no need to ask.
_CLOSE_EMBEDDINGS, _CLOSE_SPECTRA = 0.2, 0.5
# Under the first score a part is somebody else's, and under the second it may be.
_BY_ENCODER, _BY_MIXTURES = (0.75, 0.92), (0.1, 0.88)
_ACROSS_BANDS = 0.001, 0.02


class Outliers(NamedTuple):
    foreign: list[int]  # clips that are of somebody else
    doubtful: list[int]  # and those that may be


def outliers(
    recipe: Recipe, encoder: Encoder | None, data: EnrolmentData, trusted: Collection[int]
) -> Outliers:
    """The clips are cut in two where they differ most, and one part is verified against the other.

    The `trusted` clips stay together, and are the voice. Without any, the greater part is.
    """
    found = Outliers([], [])
    if len(trusted) == len(data.shapes) or len(data.shapes) < 2:
        return found
    encoder = (
        encoder
        if encoder and len(data.embeddings) == len(data.shapes) and is_calibrated(encoder)
        else None
    )
    clips, vectors = np.array(list(data.shapes)), _vectors(data, encoded=bool(encoder))
    frames = np.array([sum(n for n, _ in pieces) for pieces in data.shapes.values()])
    calibration = Calibration.of("fusion" if encoder else recipe.settings["name"])
    close = _CLOSE_EMBEDDINGS if encoder else _CLOSE_SPECTRA
    while (odd := _minority(vectors, frames, np.isin(clips, list(trusted)), close)) is not None:
        main, other = (_sample(data, clips[side], frames[side]) for side in (~odd, odd))
        if not (bands := bands_of(recipe, main)):
            break
        shared = max(bands[0], *(band for pieces in other.shapes.values() for _, band in pieces))
        voice = train(recipe, main, only=shared)
        assert voice is not None
        scorer = Scorer.of(recipe, encoder, [voice])
        evidence = scorer.evidence(scorer.tally(other))
        (score,) = calibration.scores(calibration.matches(evidence), 1)
        limits = _BY_ENCODER if encoder else _BY_MIXTURES
        if 0.5 < evidence.narrow[0] < 1.5:
            limits = _ACROSS_BANDS
        elif frames[odd].mean() < FRAME_RATE:  # single words gather by what is said
            limits = _ACROSS_BANDS[0], limits[1]
        if score >= limits[0]:
            found.doubtful.extend(clips[odd].tolist() if score < limits[1] else ())
            break
        found.foreign.extend(clips[odd].tolist())
        clips, vectors, frames = clips[~odd], vectors[~odd], frames[~odd]
    return found


def _vectors(data: EnrolmentData, *, encoded: bool) -> Array:
    """For each clip: its embedding, or else the shape of its mean spectrum."""
    if encoded:
        return unit(np.array([data.embeddings[clip] for clip in data.shapes]))
    firsts = (next(iter(data.read(clip))) for clip in data.shapes)
    means = np.array(
        [piece.values[piece.speech].mean(axis=0, dtype=np.float32) for piece in firsts]
    )
    return (means - means.mean(axis=1, keepdims=True)) / np.sqrt(means.shape[1])


def _minority(vectors: Array, frames: Array, trusted: Array, close: float) -> Array | None:
    """Two-means, from the principal axis and from the farthest clip. The wider cut is taken."""
    centred = vectors - np.average(vectors, 0, frames)
    axis = np.linalg.svd(centred * np.sqrt(frames)[:, None], full_matrices=False)[2][0]
    farthest = (np.vecdot(centred, centred) * frames.clip(0, _LEAST_FRAMES) * ~trusted).argmax()
    widest, found = close, None
    for side in centred @ axis > 0, np.arange(len(frames)) == farthest:
        for _ in range(4):
            votes = frames * trusted if trusted.any() else frames
            side = (~side if votes[side].sum() > votes[~side].sum() else side) & ~trusted
            if side.all() or not side.any():
                break
            odd, centres = (
                side,
                np.array([np.average(vectors[s], 0, frames[s]) for s in (side, ~side)]),
            )
            distances = ((vectors - centres[:, None]) ** 2).sum(axis=2)
            side = distances[0] < distances[1]
            noise = frames @ np.where(odd, *distances) / max(len(frames) - 2, 1)
            width = np.sum(np.diff(centres, axis=0) ** 2) - noise * (
                1 / frames[odd].sum() + 1 / frames[~odd].sum()
            )
            if width > widest and frames[odd].sum() >= _LEAST_FRAMES:
                widest, found = width, odd
    return found


def _sample(data: EnrolmentData, clips: Array, frames: Array) -> EnrolmentData:
    return data.among(set(clips[frames.cumsum() - frames < _AMPLE_FRAMES].tolist()))
