"""Estimators in files: a NumPy .npz archive of plain arrays, and JSON that says how they fit."""

import json
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from kowairo.mixture.mce import MCE
from kowairo.runtime.archives import archive, archive_kind, check_format, write_archive

FORMAT_VERSION = 2  # adds Student's t, which a reader of format 1 would score as Gaussian
_ESTIMATOR = archive_kind("a saved kowairo estimator", "kowairo")


class Saveable:
    def save(self, path: str | PathLike[str]) -> None:
        """Write the parameters and what was fitted, for `kowairo.load_estimator`.

        It replaces no file but another saved estimator.
        A `random_state` that is a generator, and not a number, is saved as None.
        """
        arrays: dict[str, Any] = {}
        index = json.dumps({"format": FORMAT_VERSION, "estimator": _encoded(self, arrays)})
        write_archive(Path(path), _ESTIMATOR, {"kowairo": index, **arrays})


def load_estimator(path: str | PathLike[str]) -> Any:
    """An estimator that its `save` wrote. Nothing in the file is run."""
    with archive(Path(path), _ESTIMATOR) as arrays:
        index = json.loads(arrays["kowairo"].item())
        check_format(Path(path), max(index["format"], FORMAT_VERSION), FORMAT_VERSION)
        return _decoded(index["estimator"], arrays)


def _encoded(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, Saveable):
        state = {
            k: _encoded(v, arrays)
            for k, v in vars(value).items()
            if not k.startswith(("_sklearn", "_metadata"))
        }
        return {"class": _own_class(value), "state": state}
    if isinstance(value, MCE):
        return {"mce": asdict(value)}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list | tuple):
        items = [_encoded(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if hasattr(value, "__array__"):
        if (array := np.asarray(value)).dtype == object:
            return {"objects": _encoded(array.tolist(), arrays)}
        arrays[key := f"array{len(arrays)}"] = array
        return {"array": key}
    return None if isinstance(value, np.random.RandomState | np.random.Generator) else value


def _own_class(estimator: Saveable) -> str:
    return next(c.__name__ for c in type(estimator).__mro__ if c.__module__.startswith("kowairo."))


def _decoded(value: Any, arrays: Any) -> Any:
    from kowairo import estimators  # which imports this module

    match value:
        case {"class": name, "state": dict(state)} if name in estimators.__all__:
            estimator = getattr(estimators, name)()
            vars(estimator).update({key: _decoded(item, arrays) for key, item in state.items()})
            return estimator
        case {"mce": options}:
            return MCE(**options)
        case {"tuple": items}:
            return tuple(_decoded(items, arrays))
        case {"objects": items}:
            return np.array(_decoded(items, arrays), object)
        case {"array": key}:
            return arrays[key]
        case list():
            return [_decoded(item, arrays) for item in value]
        case dict():
            raise ValueError
    return value
