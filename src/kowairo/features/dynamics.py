"""How features change in time."""

import numpy as np

from kowairo.runtime.arrays import Array


def deltas(frames: Array, reach: int = 2) -> Array:
    """The least-squares slope of each column over ±`reach` frames, with the edges repeated.

    >>> deltas(np.arange(7.0)[:, None]).ravel().tolist()
    [0.5, 0.8, 1.0, 1.0, 1.0, 0.8, 0.5]
    """
    if reach < 1:
        raise ValueError(f"reach must be at least 1, not {reach}.")
    n, lags = len(frames), range(1, reach + 1)
    padded = np.concatenate([frames[:1]] * reach + [frames] + [frames[-1:]] * reach)
    rises = [k * (padded[reach + k :][:n] - padded[reach - k :][:n]) for k in lags]
    return sum(rises[1:], start=rises[0]) / (2 * sum(k * k for k in lags))
