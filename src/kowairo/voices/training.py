"""A voice's models of each kind: a mixture for each band, and the sum of its embeddings."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from kowairo.features.vad import FRAME_RATE
from kowairo.runtime.arrays import Array
from kowairo.voices.gmm.protocols import Band, Recipe, Summary
from kowairo.voices.speech import EnrolmentData, Features

LEAST_SECONDS = 2.0  # of speech
_LUMP_FRAMES = 4000  # are summed up at a time


class Voice(NamedTuple):
    frames: int
    band: int  # the widest that it has a mixture in
    models: dict[str, Array]  # by kind


def train(recipe: Recipe, data: EnrolmentData, only: int | None = None) -> Voice | None:
    """None if there is too little speech. `only` is a band, if the others are not needed."""
    if not (indices := [i for i in bands_of(recipe, data) if only in (None, i)]):
        return None
    totals, ranges, frames = dict[int, Summary](), 0.0, data.frames
    for lump in _lumps(data):
        ranges += sum(piece.frames * recipe.dynamic_range(piece) for piece in lump)
        lump += [copy for piece in lump for copy in recipe.copies(piece, frames)]
        for i in indices:
            if pieces := [piece for piece in lump if piece.band <= i]:
                totals[i] = _added(recipe.bands[i], totals.get(i), pieces)
    models = {f"gmm/{i}": recipe.bands[i].train(totals[i]) for i in indices}
    band, total = recipe.bands[indices[0]], totals[indices[0]]
    models["supervector"] = band.supervector(total)
    models["own llr"] = band.llrs([total], [band.bank([models[f"gmm/{indices[0]}"]])])[0, 0]
    models["dynamic range"] = np.array(ranges / frames)
    if data.embeddings:
        models["embedding"] = np.sum(list(data.embeddings.values()), axis=0)
    return Voice(frames, indices[0], models)


def bands_of(recipe: Recipe, data: EnrolmentData) -> list[int]:
    """Those that have enough of the voice: the least speech, and a fair share of it all."""
    frames, bands = np.array([s for own in data.shapes.values() for s in own], int).reshape(-1, 2).T
    filling = np.bincount(bands, frames, len(recipe.bands)).cumsum()  # a wide band fills the rest
    enough = max(LEAST_SECONDS * FRAME_RATE, min(data.frames / 3, 20 * FRAME_RATE))
    return [i for i in range(len(recipe.bands)) if filling[i] >= enough]


def _added(band: Band, total: Summary | None, pieces: list[Features]) -> Summary:
    summary = band.summarise(np.concatenate([band.rows(piece) for piece in pieces]))
    return summary if total is None else band.pool([total, summary])


def _lumps(pieces: Iterable[Features]) -> Iterator[list[Features]]:
    lump, frames = [], 0
    for piece in pieces:
        lump.append(piece)
        if (frames := frames + piece.frames) > _LUMP_FRAMES:
            yield lump
            lump, frames = [], 0
    yield lump
