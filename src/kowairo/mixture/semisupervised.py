"""EM for a mixture in each class, where some rows or sequences have no label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from kowairo.mixture import em
from kowairo.mixture.families import Family
from kowairo.mixture.model import Mixture
from kowairo.mixture.rows import Rows
from kowairo.runtime.arrays import Array

UNLABELLED = -1

_GROWTH = 1.5  # of the unlabelled rows' weight, a step


@dataclass(frozen=True)
class Learned:
    mixtures: Sequence[Mixture]
    priors: Array  # (S,)
    shares: Array  # (C, S): the probability of each class, for each sequence
    bounds: list[float]  # the mean log-likelihood of the rows and the known labels, by step
    converged: bool


def learn(
    family: Family,
    mixtures: Sequence[Mixture],
    priors: Array,
    rows: Rows,
    lengths: Array,
    labels: Array,
    likelihoods: Callable[[Sequence[Mixture]], Array],
    *,
    fits_priors: bool,
    max_iter: int,
    tol: float,
) -> Learned:
    """Go on from mixtures of the labelled rows. `likelihoods` gives (C, S) logs of the sequences'.

    A few labelled rows give a thin model that is sure of wrong classes, and EM would keep them.
    So the other rows first count as only d in all, in every class alike, which widens the models.
    Their weight then grows to the full, and only those steps are EM's own.
    """
    unknown, d = labels == UNLABELLED, rows.values.shape[1]
    allowed = unknown[:, None] | (labels[:, None] == np.arange(len(mixtures)))
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    own = weights[np.cumsum(lengths) - lengths]
    shares, trust = allowed.astype(float), min(d / lengths[unknown].sum(), 1)
    bounds, converged = list[float](), False
    while len(bounds) < max(max_iter, 1) and not converged:
        masses = np.where(unknown, trust, 1)[:, None] * shares
        mixtures = [
            em.improve(family, mixture, replace(rows, weights=weights * mass.repeat(lengths)))[0]
            for mixture, mass in zip(mixtures, masses.T, strict=True)
        ]
        if fits_priors:
            priors = own @ masses / (own @ masses).sum()
        joint = np.where(allowed, likelihoods(mixtures) + np.log(priors + 1e-300), -np.inf)
        totals = logsumexp(joint, axis=1)
        shares = np.exp(joint - totals[:, None])
        if trust == 1:
            bounds.append(float(own @ totals) / rows.total_weight)
            converged = len(bounds) > 1 and abs(bounds[-1] - bounds[-2]) < tol
        trust = min(trust * _GROWTH, 1)
    return Learned(mixtures, priors, shares, bounds, converged)
