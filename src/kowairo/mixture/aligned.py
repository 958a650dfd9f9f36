"""Scoring many models that were adapted from one background, in NumPy alone.

Such models keep the background's components, so its posteriors serve them all. A sequence is then
summed up once, as the mean of φ, the upper triangle of [1, δ][1, δ]ᵀ, in each component. Its
log-likelihood ratio under any model is a dot product with that model's natural parameters.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import pairwise

import numpy as np

from kowairo.mixture.backends.expansion import Expanded
from kowairo.mixture.covariance import inverse_root
from kowairo.mixture.model import Mixture
from kowairo.mixture.statistics import Statistics
from kowairo.runtime.arrays import Array

_NEGLIGIBLE = 0.01  # a posterior below this is left out


@cache
def _upper(size: int) -> tuple[Array, Array]:
    """Flat indices that take a symmetric matrix to its upper triangle, and back."""
    rows, columns = np.triu_indices(size)
    back = np.empty((size, size), np.intp)
    back[rows, columns] = back[columns, rows] = np.arange(len(rows))
    return rows * size + columns, back


@dataclass(frozen=True, eq=False)
class UBM:
    """A universal background model, and the offsets that a channel may add to a sequence's rows.

    `offsets` is the (k, k) prior covariance of an offset in the first k columns, scaled so that
    its inverse weighs against the precision of one row.
    """

    background: Mixture
    offsets: Array

    def moments(self, rows: Array) -> Array:
        """(M, (d + 1)(d + 2) / 2): the sum of φ about each mean. These add up."""
        (m, d), (posteriors, trust) = self.background.means.shape, self._posteriors(rows)
        components, members = np.nonzero(posteriors.T > _NEGLIGIBLE)
        terms = np.ones((len(members), d + 1), np.float32)
        np.subtract(rows[members], self._means[components], out=terms[:, 1:])
        terms *= np.sqrt(posteriors[members, components] * trust[members])[:, None]
        moments = np.empty((m, d + 1, d + 1), np.float32)
        ends = np.searchsorted(components, np.arange(m + 1))
        for total, start, end in zip(moments, ends, ends[1:], strict=False):
            np.matmul(terms[start:end].T, terms[start:end], out=total)
        return moments.reshape(m, -1).take(_upper(d + 1)[0], axis=1)

    def shifts(self, rows: Array, edges: Array) -> Array:
        """(blocks, M, d): how the rows between each two `edges` pull on each mean.

        A pull is in standard deviations of itself. The first column, a level, has none.
        """
        posteriors, trust = self._posteriors(rows)
        posteriors *= trust[:, None]
        counts = np.add.reduceat(posteriors, edges[:-1])[..., None]
        pulls = np.stack([posteriors[a:b].T @ rows[a:b] for a, b in pairwise(edges)])
        pulls -= counts * self._means
        pulls[..., 0] = 0
        return (pulls.swapaxes(0, 1) @ self._whitening[:, 1:, 1:].mT).swapaxes(0, 1) / np.sqrt(
            counts + 1
        )

    def statistics(self, moments: Array) -> Statistics:
        means = self.background.means
        moments = moments.astype(np.float64).take(_upper(means.shape[1] + 1)[1], axis=1)
        products = moments[:, 1:, 1:]
        squares = np.einsum("mii->mi", products)
        return Statistics(means, moments[:, 0, 0], moments[:, 0, 1:], squares, products)

    @property
    def n_coefficients(self) -> int:
        m, d = self.background.means.shape
        return m * (d + 1) * (d + 2) // 2

    def coefficients(self, model: Mixture) -> Array:
        """(M, (d + 1)(d + 2) / 2): the upper triangles of the log-likelihood ratio's forms."""
        forms = self._forms(model) - self._background_forms
        return forms.reshape(len(forms), -1)[:, _upper(forms.shape[1])[0]]

    def bank(self, coefficients: Array) -> Bank:
        """The models whose `coefficients` are flattened and stacked, ready to be scored."""
        (m, d), k = self.background.means.shape, len(self.offsets)
        places = (
            _upper(d + 1)[1][1 : k + 1, None] + self.n_coefficients // m * np.arange(m)[:, None]
        )
        slopes = coefficients.take(places.ravel(), axis=1)
        return Bank(coefficients, slopes.reshape(-1, m * (d + 1)))

    def expand(self, sequences: Sequence[Array]) -> Expansion:
        """What scoring needs of several sequences' `moments`, whatever the models."""
        d, k = self.background.means.shape[1], len(self.offsets)
        means = np.stack(sequences)
        means /= means[:, :, :1].sum(axis=1, keepdims=True)
        firsts = means[:, :, : d + 1].copy()
        means *= 2 - np.eye(d + 1, dtype=np.float32).take(_upper(d + 1)[0])  # for the other half

        forms = -2 * self._background_forms[:, 1 : k + 1]
        curvatures = np.tensordot(firsts[:, :, 0], forms[:, :, 1 : k + 1], axes=1)
        freedoms = np.linalg.inv(curvatures + np.linalg.inv(self.offsets)).astype(np.float32)
        slopes = np.tensordot(firsts, forms, axes=((1, 2), (0, 2))).astype(np.float32)
        return Expansion(
            means.reshape(len(means), -1), firsts.reshape(len(means), -1), slopes, freedoms
        )

    def standardised(self, moments: Array) -> Array:
        """(M·(d + 1),): the mean of [1, δ] in each component, with δ in standard deviations.

        It is the gradient of a ratio in the model's log weights and standardised means.
        """
        firsts = moments[:, : self._whitening.shape[1], None] / moments[:, 0].sum()
        return (self._whitening @ firsts).ravel()

    def distance(self, moments: Array, relevance: float) -> float:
        """What a row would gain, twice over, if MAP moved the means towards the sequence."""
        counts = moments[:, 0]
        pulls = self.standardised(moments).reshape(len(counts), -1)[:, 1:]
        return float(np.vecdot(pulls, pulls) @ (counts.sum() / (counts + relevance)))

    def divergences(self, bank: Bank) -> Array:
        """(S,): each model's Kullback-Leibler divergence, of the background from it."""
        return -bank.coefficients @ self._expected_moments

    @cached_property
    def _expected_moments(self) -> Array:
        matrices = np.pad(self.background.covariance.matrices, ((0, 0), (1, 0), (1, 0)))
        matrices[:, 0, 0] = 1
        matrices *= self.background.weights[:, None, None] * (2 - np.eye(matrices.shape[1]))
        return (
            matrices.reshape(len(matrices), -1)[:, _upper(matrices.shape[1])[0]]
            .astype("f4")
            .ravel()
        )

    def correction(self, change: Array) -> Array:
        """The coefficients that add `standardised(moments) @ change` to a ratio."""
        m, size = self._whitening.shape[:2]
        coefficients = np.zeros((m, self.n_coefficients // m))
        coefficients[:, :size] = (change.reshape(m, 1, size) @ self._whitening)[:, 0]
        coefficients[:, 1:] /= 2  # each stands twice in K
        return coefficients

    @cached_property
    def _whitening(self) -> Array:
        roots = np.pad(inverse_root(self.background.covariance.matrices), ((0, 0), (1, 0), (1, 0)))
        roots[:, 0, 0] = 1
        return roots.astype(np.float32)

    def _forms(self, model: Mixture) -> Array:
        """(M, d + 1, d + 1): K such that log(weight · density) = [1, δ]ᵀ K [1, δ]."""
        matrices, moves = model.covariance.matrices, model.means - self.background.means
        precisions = np.linalg.inv(matrices)
        pulls = np.einsum("mij,mj->mi", precisions, moves)
        roots = np.einsum("mii->mi", np.linalg.cholesky(matrices))
        forms = np.empty((len(moves), moves.shape[1] + 1, moves.shape[1] + 1))
        forms[:, 0, 0] = np.log(model.weights) - np.log(roots).sum(1) - (pulls * moves).sum(1) / 2
        forms[:, 0, 1:] = forms[:, 1:, 0] = pulls / 2
        forms[:, 1:, 1:] = -precisions / 2
        return forms

    @cached_property
    def _background_forms(self) -> Array:
        return self._forms(self.background)

    @cached_property
    def _means(self) -> Array:
        return self.background.means.astype(np.float32)

    @cached_property
    def _expanded(self) -> Expanded:
        return Expanded(self.background.density, partial(np.ascontiguousarray, dtype=np.float32))

    def _posteriors(self, rows: Array) -> tuple[Array, Array]:
        """(n, M), and (n,): how much each row counts.

        That is as for Student's t with one degree of freedom: the further a row lies from its
        component, the less. So a cough or a click cannot outweigh the rest.
        """
        d, distances = rows.shape[1], self._expanded.distances(np, rows)
        scores = self.background.density.peaks.astype(np.float32) - distances / 2
        chosen = np.arange(len(rows)), scores.argmax(axis=1)
        posteriors = np.exp(scores - scores[chosen][:, None])
        posteriors /= posteriors.sum(axis=1, keepdims=True)
        return posteriors, (1 + d) / (1 + np.maximum(distances[chosen], d / 4))


@dataclass(frozen=True)
class Bank:
    """S models."""

    coefficients: Array  # (S, M·(d + 1)(d + 2) / 2)
    slopes: Array  # (S·k, M·(d + 1)): the rows of each K that an offset meets


@dataclass(frozen=True)
class Expansion:
    """C sequences."""

    means: Array  # (C, M·(d + 1)(d + 2) / 2): the mean of φ
    firsts: Array  # (C, M·(d + 1)): its part that is [1, δ]
    slopes: Array  # (C, k): g, the gradient of the background's log-likelihood in the offset
    freedoms: Array  # (C, k, k): H⁻¹, for the curvature H of the background and the prior

    @property
    def offsets(self) -> Array:
        """(C, k): what the background takes each sequence's offset to be."""
        return (self.freedoms @ self.slopes[:, :, None])[:, :, 0]

    def llrs(self, bank: Bank) -> Array:
        """(C, S): the mean log-likelihood ratio of each model to the background.

        Each model, and the background, is first given the offset that suits it best. That gains
        ½gᵀH⁻¹g, by one Newton step.
        """
        own = self.slopes[:, None]
        slopes = own - 2 * (self.firsts @ bank.slopes.T).reshape(len(own), -1, own.shape[2])
        gains = np.vecdot(slopes @ self.freedoms, slopes) - np.vecdot(own @ self.freedoms, own)
        return self.means @ bank.coefficients.T + gains / 2
