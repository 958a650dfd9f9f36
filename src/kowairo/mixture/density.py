"""A mixture as the E-step sees it: the height of each peak, and a map that whitens deviations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kowairo.runtime.arrays import Array

# With these limits float32 keeps a log-density to about 10⁻⁴, and a covariance as well.
_MAX_REACH = 1e3
_MAX_CANCELLATION = 1e4
_MAX_VARIANCE = 1e20
_MAX_DOF = 1e3


@dataclass(frozen=True)
class Density:
    """log(weight · density) = peak − ½·distance², for each of M components in d columns.

    With δ = x − mean, the squared distance takes one of three forms:

    ========  ========================================  ========================
    diagonal  ‖scales ⊙ δ‖²                             no `projections`
    full      ‖projections δ‖², lower triangular        no `scales`
    Woodbury  ‖scales ⊙ δ‖² − ‖projections δ‖²          both
    ========  ========================================  ========================

    A triangular product costs as much as expanding the square in x, and it does not cancel when
    a component is tight and far from the origin.

    With `dof`, the components are Student's t, and `student.py` turns the same peaks and
    distances into their densities.
    """

    peaks: Array  # (M,)
    means: Array  # (M, d)
    variances: Array  # (M or 1, d), only to judge the conditioning
    scales: Array | None  # (M or 1, d)
    projections: Array | None  # (M or 1, d or q, d)
    dof: Array | None = None  # (M,): ν

    @cached_property
    def centre(self) -> Array:
        """The point of the means' box nearest zero: subtracting it costs no row any digits."""
        return np.minimum(np.maximum(self.means.min(axis=0), 0), self.means.max(axis=0))

    @property
    def precisions(self) -> Array:
        """(M or 1, d): the diagonal of each Σ⁻¹."""
        if self.projections is None:
            assert self.scales is not None
            return self.scales**2
        along = np.einsum("mkd,mkd->md", self.projections, self.projections)
        return along if self.scales is None else self.scales**2 - along

    @cached_property
    def fits_float32(self) -> bool:
        """Whether single precision scores and sums these components accurately."""
        precisions = self.precisions if self.scales is None else self.scales**2
        reach = ((self.means - self.centre) ** 2 * precisions).sum(axis=1).max()
        cancellation = (self.variances * precisions).sum(axis=1).max()
        return bool(
            reach < _MAX_REACH**2
            and cancellation < _MAX_CANCELLATION
            and max(self.variances.max(), precisions.max()) < _MAX_VARIANCE
            and (self.dof is None or self.dof.max() < _MAX_DOF)
        )

    @property
    def cost(self) -> int:
        """Roughly, the multiplications that scoring one row takes."""
        m, d = self.means.shape
        depth = 0 if self.projections is None else self.projections.shape[1]
        return m * (16 + d * (depth // 2 + 2 if self.scales is None else depth + 2))
