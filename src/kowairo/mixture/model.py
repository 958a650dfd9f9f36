"""The parameters of a mixture."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kowairo.mixture.covariance import Covariance, Diagonal, Factored, Full
from kowairo.mixture.density import Density
from kowairo.mixture.statistics import Moments, Statistics
from kowairo.mixture.student import constants
from kowairo.runtime.arrays import Array


@dataclass(frozen=True)
class Mixture:
    """M Gaussians in d columns. In the paper's symbols, `weights` is c and `means` is μ.

    With `dof`, they are Student's t, and `covariance` holds their scale matrices.
    """

    weights: Array  # (M,)
    means: Array  # (M, d)
    covariance: Covariance
    dof: Array | None = None  # (M,): ν

    @cached_property
    def density(self) -> Density:
        log_determinants, scales, projections = self.covariance.whitening
        with np.errstate(divide="ignore"):
            log_weights = np.log(self.weights)
        peaks = log_weights - (log_determinants + self.means.shape[1] * math.log(2 * math.pi)) / 2
        return Density(peaks, self.means, self.covariance.variances, scales, projections, self.dof)

    def statistics(self, moments: Moments) -> Statistics:
        """What one row drawn from the mixture adds to the statistics, on average."""
        covariance, weights, products = self.covariance, self.weights[:, None], None
        if moments.dense:
            products = weights[:, None] * covariance.matrices
        elif moments.probes is not None:
            assert isinstance(covariance, Factored)
            common = moments.probes @ covariance.loadings @ covariance.loadings.mT
            products = weights[:, None] * (common + moments.probes * covariance.noise[:, None])
        squares, sums = weights * covariance.variances, np.zeros_like(self.means)
        tails = None
        if self.dof is not None:
            tails = np.column_stack([self.weights, self.weights * constants(self.dof, 0)[1, :, 0]])
        return Statistics(
            self.means, self.weights, sums, squares, products, moments.probes, 0.0, tails
        )

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw n rows, grouped by component, and return them with their components."""
        counts = rng.multinomial(n, self.weights / self.weights.sum())
        labels = np.repeat(np.arange(len(counts)), counts)
        deviations = np.concatenate([self._deviations(m, n, rng) for m, n in enumerate(counts)])
        if self.dof is not None:
            deviations *= np.sqrt(self.dof[labels] / rng.chisquare(self.dof[labels]))[:, None]
        return self.means[labels] + deviations, labels

    def _deviations(self, m: int, n: int, rng: np.random.Generator) -> Array:
        def own(parameter: Array) -> Array:
            return parameter[m % len(parameter)]

        covariance, white = self.covariance, rng.standard_normal((n, self.means.shape[1]))
        if isinstance(covariance, Diagonal):
            return white * np.sqrt(own(covariance.variances))
        if isinstance(covariance, Full):
            return white @ np.linalg.cholesky(own(covariance.matrices)).T
        factors = rng.standard_normal((n, covariance.loadings.shape[2]))
        return factors @ own(covariance.loadings).T + white * np.sqrt(own(covariance.noise))
