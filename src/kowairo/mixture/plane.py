"""The plane in which a mixture's components lie furthest apart."""

import numpy as np

from kowairo.mixture.covariance import inverse_root, pooled
from kowairo.mixture.model import Mixture
from kowairo.runtime.arrays import Array

_SHAPES = 1e-3  # the weight of differences in covariance, which only settle what the means leave


def parting_axes(mixture: Mixture) -> Array:
    """(2, d): Fisher's discriminants, on which the pooled covariance is the identity.

    The means of two components span only a line. The other axis is then that on which their
    covariances differ most. One component gets the principal axes of its correlations.
    """
    weights, matrices = mixture.weights, mixture.covariance.matrices
    within = pooled(weights, matrices)
    whitening = inverse_root(within)[0]
    gaps = (mixture.means - weights @ mixture.means) @ whitening.T
    differences = whitening @ (matrices - within) @ whitening.T
    standardised = whitening @ within[0] / np.sqrt(within[0].diagonal())
    kernel = gaps.T @ (weights[:, None] * gaps)
    kernel += _SHAPES * pooled(weights, differences @ differences)[0]
    kernel += _SHAPES**2 * standardised @ standardised.T / len(whitening)
    axes = np.linalg.eigh(kernel)[1][:, :-3:-1].T @ whitening
    leading = np.abs(axes * np.sqrt(within[0].diagonal())).argmax(axis=1)
    return axes * np.sign(axes[[0, 1], leading])[:, None]
