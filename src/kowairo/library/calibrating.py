"""A library's own calibration. It is kept as the strangers' evidence, so it suits any weights."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from kowairo.errors import UsageError
from kowairo.library.store import Store
from kowairo.voices.scoring.evidence import Evidence

_LEAST_CLIPS, _MOST_CELLS = 20, 1 << 20  # cells are clips times speakers


def calibrate(store: Store, speakers: Sequence[int], clips: Iterable[Evidence]) -> int:
    """Returns the number of clips used."""
    tables = [
        clip.table.astype("f4") for clip in islice(clips, max(_MOST_CELLS // len(speakers), 500))
    ]
    if len(tables) < _LEAST_CLIPS:
        raise UsageError(
            f"Calibrating needs {_LEAST_CLIPS} clips with speech, and there are {len(tables)}."
        )
    _put(store, dict(zip(speakers, np.transpose(tables), strict=True)))
    return len(tables)


def reset(store: Store) -> None:
    _put(store, {})


def impostors(store: Store) -> Evidence | None:
    """(clips, speakers), for those who were enrolled then and still are."""
    if store.setting("old calibration"):
        warnings.warn(
            f"{store}: an older kowairo calibrated it, for other scores, so the built-in "
            "calibration is used. Run `kowairo speakers calibrate` again, or with --reset.",
            stacklevel=5,
        )
    columns = list(store.every_model("impostors").values())
    return Evidence(*np.stack(columns, axis=-1)) if columns else None


def _put(store: Store, columns: dict[int, np.ndarray]) -> None:
    with store.writing():
        store.replace_models("impostors", columns)
        store.put_setting("old calibration", None)
