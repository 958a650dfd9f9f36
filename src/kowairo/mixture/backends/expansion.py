"""Distances from every component at once, by matrix products with x and x².

It spares forming each row's deviation from each mean, but it cancels if the means are many standard
deviations from zero.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kowairo.mixture.density import Density
from kowairo.runtime.arrays import Array


class Expanded:
    """`put` takes an array to the device and precision of the rows."""

    def __init__(self, density: Density, put: Callable[[Array], Array]) -> None:
        means, scales, projections = density.means, density.scales, density.projections
        self._diagonal = self._projections = None
        if scales is not None:
            precisions = np.zeros_like(means) + scales**2
            coefficients = np.vstack([precisions.T, -2 * (precisions * means).T])
            self._diagonal = put(coefficients), put((precisions * means**2).sum(axis=1))
        if projections is not None:
            stacked = np.resize(projections, (len(means), *projections.shape[1:]))
            centres = (projections @ means[:, :, None])[:, :, 0]
            self._projections = put(stacked.reshape(-1, means.shape[1]).T), put(centres)

    def distances(self, xp: Any, rows: Array) -> Array:
        """(n, M): squared, in the forms that `Density` describes."""
        along: Any = 0
        if self._projections is not None:
            projections, centres = self._projections
            projected = xp.reshape(rows @ projections, (len(rows), *centres.shape))
            projected -= centres
            along = xp.einsum("nmk,nmk->nm", projected, projected)
        if self._diagonal is None:
            return along
        coefficients, constants = self._diagonal
        return xp.concat([rows * rows, rows], axis=1) @ coefficients + constants - along
