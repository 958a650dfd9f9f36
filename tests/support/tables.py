"""Random mixtures, rows drawn from them, and their densities by SciPy."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, multivariate_t

from kowairo.mixture.covariance import Diagonal, Factored, Full
from kowairo.mixture.families import FACTOR_CODES, GAUSSIAN_KINDS
from kowairo.mixture.model import Mixture

STRUCTURES = [*GAUSSIAN_KINDS, *FACTOR_CODES]


def random_noise(code, m, d, rng):
    """Ψ for pgmm's letters, written from its definitions and not with our code."""
    letters = code[1:] if len(code) == 4 else code[1] * 2 + code[2]
    shared_shape, shared_scale, round_ = (letter == "C" for letter in letters)
    shapes = np.exp(rng.uniform(-1, 1, (1 if shared_shape else m, d)) * (not round_))
    shapes /= np.exp(np.log(shapes).mean(axis=1, keepdims=True))
    return shapes * rng.permutation(np.geomspace(0.3, 1.2, 1 if shared_scale else m))[:, None]


def random_mixture(structure, m, d, rng, q=2, spread=2.0):
    if structure in ("diag", "spherical"):
        variances = rng.uniform(0.3, 2, (m, d if structure == "diag" else 1)) * np.ones(d)
        covariance = Diagonal(variances)
    elif structure in ("full", "tied"):
        roots = rng.normal(size=(m if structure == "full" else 1, d, d)) / np.sqrt(d)
        covariance = Full(roots @ roots.mT + 0.3 * np.eye(d))
    else:
        loadings = rng.normal(size=(1 if structure[0] == "C" else m, d, q))
        covariance = Factored(loadings, random_noise(structure, m, d, rng))
    return Mixture(rng.dirichlet(np.full(m, 20)), spread * rng.normal(size=(m, d)), covariance)


def matrices_of(mixture):
    m, d = mixture.means.shape
    return np.broadcast_to(mixture.covariance.matrices, (m, d, d))


def draw(mixture, n, rng):
    labels = rng.choice(len(mixture.weights), n, p=mixture.weights)
    white = rng.normal(size=(n, mixture.means.shape[1]))
    for m, root in enumerate(np.linalg.cholesky(matrices_of(mixture))):
        white[labels == m] = white[labels == m] @ root.T
    return mixture.means[labels] + white


def blobs(n=600, d=5, m=3, seed=0, spread=2.0):
    rng = np.random.default_rng(seed)
    return draw(random_mixture("full", m, d, rng, spread=spread), n, rng)


def joint_log_densities(weights, means, matrices, rows):
    """(n, M): log weight + log density."""
    columns = [
        multivariate_normal(*pair).logpdf(rows) for pair in zip(means, matrices, strict=True)
    ]
    return np.log(weights) + np.column_stack(columns)


def punched(rows, rng, share=0.25):
    return np.where(rng.random(rows.shape) < share, np.nan, rows)


def observed_joint(mixture, rows):
    """(n, M): log weight + SciPy's log density of the columns that each row has."""
    joint = np.tile(np.log(mixture.weights), (len(rows), 1))
    patterns, owners = np.unique(~np.isnan(rows), axis=0, return_inverse=True)
    for k, has in enumerate(patterns):
        for m, matrix in enumerate(matrices_of(mixture) if has.any() else []):
            mean, matrix = mixture.means[m, has], matrix[np.ix_(has, has)]
            if mixture.dof is None:
                law = multivariate_normal(mean, matrix)
            else:
                law = multivariate_t(mean, matrix, df=mixture.dof[m])
            joint[owners == k, m] += law.logpdf(rows[owners == k][:, has])
    return joint


def conditional(mean, matrix, row):
    """The row filled in, the covariance of that, and the squared distance of what was there."""
    has, filled, covariance = ~np.isnan(row), row.copy(), np.zeros_like(matrix)
    inverse, cross = np.linalg.inv(matrix[np.ix_(has, has)]), matrix[np.ix_(~has, has)]
    filled[~has] = mean[~has] + cross @ inverse @ (row - mean)[has]
    covariance[np.ix_(~has, ~has)] = matrix[np.ix_(~has, ~has)] - cross @ inverse @ cross.T
    return filled, covariance, (row - mean)[has] @ inverse @ (row - mean)[has]


def scipy_log_densities(mixture, rows):
    joint = joint_log_densities(mixture.weights, mixture.means, matrices_of(mixture), rows)
    return logsumexp(joint, axis=1)
