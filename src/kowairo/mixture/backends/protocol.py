"""What a backend does."""

from typing import Literal, Protocol

from kowairo.mixture.density import Density
from kowairo.mixture.rows import Rows
from kowairo.mixture.statistics import Moments, Statistics
from kowairo.runtime.arrays import Array

type Wanted = Literal["log_densities", "labels", "best", "posteriors"]


class NotFiniteError(ArithmeticError):
    """Any bad value reaches the log-likelihood, which saves a pass to look for them."""


class Backend(Protocol):
    """`float32` allows single precision. `hard` gives each row wholly to its best component."""

    def statistics(
        self, density: Density, rows: Rows, moments: Moments, hard: bool, float32: bool
    ) -> Statistics: ...

    def by_row(
        self, density: Density, rows: Rows, wanted: Wanted, float32: bool
    ) -> tuple[Array, ...]:
        """What the function of that name in `estep` returns."""
