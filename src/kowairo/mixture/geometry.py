"""Covariances as volume, shape and orientation: Σ = λ·D·A·Dᵀ (Celeux and Govaert, 1995).

The volume λ is a number, the shape A is diagonal with determinant 1, and the orientation D is a
rotation. mclust gives each a letter: E if it is equal in all components, V if it varies, and I if
it is the identity. Once the axes are known, the rest is a problem about diagonal matrices, which
is also that of a factor analyzer's noise.
"""

import numpy as np

from kowairo.mixture.covariance import identity, inverse_root, pooled
from kowairo.runtime.arrays import Array

CODES = (
    *("EII", "VII", "EEI", "VEI", "EVI", "VVI", "EEE"),
    *("VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"),
)

_HALVINGS = 8


def n_parameters(code: str, m: int, d: int) -> int:
    """Of all the covariances. A code of two letters is of diagonal ones."""
    copies = {"I": 0, "E": 1, "V": m}
    sizes = 1, d - 1, d * (d - 1) // 2
    return sum(copies[letter] * size for letter, size in zip(code, sizes, strict=False))


def diagonals(
    code: str, weights: Array, variances: Array, previous: Array, floor: float | Array = 0.0
) -> Array:
    """(M or 1, d): the likeliest λA for (M, d) variances, by the code's first two letters.

    Only "VE" has no closed form. It takes one step from the `previous` result.
    """
    volume, shape = code[0], code[1]
    if shape in ("I", volume):
        variances = pooled(weights, variances) if volume == "E" else variances
        if shape == volume:
            return np.maximum(variances, floor)
        return np.maximum(_row_means(variances), np.max(floor))
    variances = np.maximum(variances, np.maximum(floor, 1e-300))
    if volume == "E":
        volumes = np.exp(_row_means(np.log(variances)))
        return variances / volumes * pooled(weights, volumes)
    volumes = _row_means(variances / previous[0])
    return volumes * pooled(weights, variances / volumes)


def constrained(code: str, change: Array) -> Array:
    """The part of a change in log λA that stays within the code."""
    if code[:2] == "VV":
        return change
    volumes = _row_means(change)
    shapes = {"I": 0, "E": (change - volumes).mean(axis=0), "V": change - volumes}[code[1]]
    return shapes + (volumes if code[0] == "V" else np.full_like(change, volumes.mean()))


def aligned(code: str, weights: Array, variances: Array, previous: Array, cycles: int) -> Array:
    """(M, d): `diagonals`, after some steps."""
    for _ in range(cycles if code[:2] == "VE" else 1):
        previous = diagonals(code, weights, variances, previous)
    return previous.repeat(len(variances) // len(previous), axis=0)


def oriented(code: str, weights: Array, scatter: Array, previous: Array, cycles: int) -> Array:
    """(M, d, d): covariances that suit the (M, d, d) scatter better than the `previous` ones do.

    For EEE, the scatter must be pooled already.
    """
    if code[1] == code[2]:
        return _scaled(code, weights, scatter, previous, cycles)
    if code[2] == "V":
        spreads, axes = _principal(scatter)  # in one order, which a common shape follows
        before = _principal(previous[:1])[0] if code[:2] == "VE" else spreads
        values = aligned(code, weights, _positive(spreads), _positive(before), cycles)
    else:
        axes = _principal(pooled(weights, previous))[1][0]
        turned = axes.T @ scatter @ axes
        values = diagonals(code, weights, _spreads(turned), _spreads(axes.T @ previous @ axes))
        for _ in range(cycles):
            rotation, turned = _rotation(weights, turned, values)
            axes, values = axes @ rotation, diagonals(code, weights, _spreads(turned), values)
            if np.abs(rotation).max(axis=0).min() > 1 - 1e-12:
                break
    roots = axes * np.sqrt(values)[:, None]
    return roots @ roots.mT


def _principal(matrices: Array) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors. LAPACK keeps the small ones' digits among columns of very
    different units only if the widest come first."""
    order = np.argsort(-matrices[0].diagonal())
    spreads, axes = np.linalg.eigh(matrices[:, order[:, None], order])
    return spreads, axes[:, np.argsort(order)]


def _scaled(code: str, weights: Array, scatter: Array, previous: Array, cycles: int) -> Array:
    """Where shape and orientation are both equal or both vary, DADᵀ is one matrix, and no axes are
    needed. With the volume too, it is the scatter itself."""
    d = scatter.shape[1]
    if code[0] == code[1]:
        return scatter
    if code[0] == "E":
        volumes = _positive(np.exp(np.linalg.slogdet(scatter)[1] / d))[:, None, None]
        return scatter / volumes * pooled(weights, volumes)
    common = previous[:1]
    for _ in range(cycles):
        root = inverse_root(common)[0]
        volumes = _positive(scatter.reshape(-1, d * d) @ (root.T @ root).ravel() / d)[:, None, None]
        common = pooled(weights, scatter / volumes)
    return volumes * common


def _rotation(weights: Array, scatter: Array, values: Array) -> tuple[Array, Array]:
    """A turn of common axes that lowers Σ weight·tr(scatter / values), and the turned scatter.

    Each pair of axes has its own best angle, as in Jacobi's method. All are taken at once, and
    halved while that loses.
    """
    trust = weights[:, None] / values
    spreads, still = _spreads(scatter), identity(scatter.shape[1])
    gaps = trust[:, None] - trust[..., None]
    sines = 2 * np.einsum("mij,mij->ij", gaps, scatter)
    cosines = np.einsum("mij,mij->ij", gaps, spreads[..., None] - spreads[:, None])
    halves, before = np.arctan2(sines, np.abs(cosines)) / 4, np.vdot(trust, spreads)
    halves = (halves - halves.T) / 2
    for _ in range(_HALVINGS):
        rotation = np.linalg.solve(still + halves, still - halves)  # Cayley's transform
        turned = rotation.T @ scatter @ rotation
        if np.vdot(trust, _spreads(turned)) <= before:
            return rotation, turned
        halves /= 2
    return still, scatter


def _spreads(matrices: Array) -> Array:
    return _positive(matrices.diagonal(axis1=1, axis2=2))


def _positive(variances: Array) -> Array:
    """Rounding can take those of a singular matrix below zero."""
    return np.maximum(variances, 1e-100)


def _row_means(values: Array) -> Array:
    return (values.sum(axis=1, keepdims=True) / values.shape[1]).repeat(values.shape[1], axis=1)
