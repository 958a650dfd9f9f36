"""Arrays of other libraries, such as PyTorch and CuPy, which stay on their own device."""

from dataclasses import dataclass
from functools import cached_property, partial
from math import isnan
from typing import Any

import numpy as np

from kowairo.mixture.rows import Rows
from kowairo.runtime.arrays import Array


class _NumPy:
    """NumPy, less some wrappers that take longer than a small table's arithmetic."""

    def __init__(self) -> None:
        self.sum, self.max = (partial(f.reduce, axis=None) for f in (np.add, np.maximum))
        self.argmax = np.ndarray.argmax

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = getattr(np, name)
        return vars(self)[name]


NUMPY = _NumPy()


def is_foreign(values: object) -> bool:
    return type(values).__module__.partition(".")[0] in ("torch", "cupy")


def namespace(values: Any) -> Any:
    """The array API's functions for these values."""
    if isinstance(values, np.ndarray):
        return NUMPY
    from array_api_compat import array_namespace

    return array_namespace(values)


def as_floats(values: Any) -> Any:
    """In single or double precision, and outside PyTorch's record of gradients."""
    xp, values = namespace(values), values.detach() if hasattr(values, "detach") else values
    single = values.itemsize < 4 or values.dtype == xp.float32
    return xp.astype(values, xp.float32 if single else xp.float64, copy=False)


def is_on_cpu(values: Any) -> bool:
    return str(values.device) == "cpu"


def on_host(values: Any) -> Any:
    """As a NumPy array, if it is a foreign one."""
    if not is_foreign(values):
        return values
    if hasattr(values, "get"):
        return values.get()
    narrow = values.is_floating_point() and values.itemsize < 4  # NumPy has no bfloat16
    return (values.float() if narrow else values).numpy(force=True)


def to_numpy(values: Any) -> Array:
    """In float64."""
    return np.asarray(values if type(values) is np.ndarray else on_host(values), np.float64)


@dataclass(frozen=True)
class DeviceRows(Rows):
    """The values are foreign. Any weights are NumPy's, as are the rows that `[]` picks."""

    portable: bool = True

    def __getitem__(self, rows: slice | Array) -> Rows:
        weights = None if self.weights is None else self.weights[rows]
        return Rows(on_host(self.values[rows]), weights, self.portable)

    @cached_property
    def has_holes(self) -> bool:
        return isnan(self.values.min())
