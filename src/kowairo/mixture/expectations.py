"""What a mixture expects of each row: its missing values, its factors, and how far out it lies."""

from collections.abc import Callable

import numpy as np

from kowairo.mixture.backends import portable
from kowairo.mixture.backends.portable import Block
from kowairo.mixture.backends.protocol import NotFiniteError
from kowairo.mixture.density import Density
from kowairo.mixture.devices import is_foreign
from kowairo.mixture.estep import not_finite, posteriors
from kowairo.mixture.rows import Rows
from kowairo.runtime.arrays import Array

_BLOCK_ROWS = 8192


def conditional_means(density: Density, values: Array) -> Array:
    """(n, d): the rows, with each NaN replaced by its mean given the others."""

    def work(block: Block) -> Array:
        shares = block.soft()[0]
        return np.einsum("mn,mdn->nd", shares, block.deviations) + shares.T @ density.means

    return np.where(np.isnan(values), _each(density, values, work), values)


def conditional_draws(density: Density, values: Array, rng: np.random.Generator) -> Array:
    """(n, d): the rows, with their NaN drawn jointly, given the others."""

    def work(block: Block) -> Array:
        _, d, n = block.deviations.shape
        chosen = (block.scores + rng.gumbel(size=block.scores.shape)).argmax(axis=0)
        deviations = block.deviations
        if block.holes is not None:
            noise = block.holes.noise(rng.standard_normal((2, d, n)))
            if density.dof is not None:
                widths = (density.dof[:, None] + block.distances) / rng.chisquare(
                    2 * block.shapes, block.scores.shape
                )
                noise = noise * np.sqrt(widths)[:, None]
            deviations = deviations + noise
        return deviations[chosen, :, np.arange(n)] + density.means[chosen]

    return np.where(np.isnan(values), _each(density, values, work, in_turn=True), values)


def factor_scores(regressions: Array, density: Density, rows: Rows, *, float32: bool) -> Array:
    """(n, q), for (M, q, d) regressions. In double precision, whatever the rows are."""

    def work(block: Block) -> Array:
        factors = block.placed.put(regressions) @ block.deviations
        return block.xp.einsum("mn,mqn->nq", block.soft()[0], factors)

    if rows.portable or is_foreign(rows.values) or rows.has_holes:
        return _each(density, rows.values, work)
    scores = np.zeros((len(rows), regressions.shape[1]))
    for start in range(0, len(rows), _BLOCK_ROWS):  # most rows count in few components
        block, total = rows[start : start + _BLOCK_ROWS], scores[start : start + _BLOCK_ROWS]
        for m, shares in enumerate(posteriors(density, block).T):
            near = np.flatnonzero(shares > 1e-16)
            offsets = block.values[near] - density.means[m]
            total[near] += shares[near, None] * (offsets @ regressions[m].T)
    return scores


def nearest(density: Density, values: Array) -> Array:
    """(n, 2): each row's least squared distance to a component, and the columns that it has."""

    def work(block: Block) -> Array:
        return np.column_stack(np.broadcast_arrays(block.distances.min(axis=0), block.observed))

    return _each(density, values, work)


def _each(
    density: Density, values: Array, work: Callable[[Block], Array], *, in_turn: bool = False
) -> Array:
    try:
        return portable.mapped(density, values, lambda block: (work(block),), in_turn=in_turn)[0]
    except NotFiniteError:
        raise not_finite(values) from None
