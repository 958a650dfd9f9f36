"""Flagging the rows that lie far from every component."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.special import chdtri, ndtri
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted

from kowairo.estimators.base import MixtureEstimator, TakesHoles, own_copy
from kowairo.estimators.checks import check_rows, check_table, generator
from kowairo.estimators.saving import Saveable
from kowairo.estimators.scattered import by_row
from kowairo.estimators.student import StudentMixture
from kowairo.mixture.density import Density
from kowairo.mixture.devices import on_host
from kowairo.mixture.expectations import nearest
from kowairo.runtime.arrays import Array

_FALSE_ALARMS = 1e-3  # on Gaussian clusters, with contamination="auto"


class MixtureOutlierDetector(Saveable, TakesHoles, OutlierMixin, BaseEstimator):
    """Scores each row by its Mahalanobis distance from the nearest component.

    Parameters
    ----------
    estimator : one of kowairo's mixtures, optional
        Cloned and fitted. Give it t components, or outliers will widen the clusters and hide. The
        default is `StudentMixture()`, of one component.
    contamination : float or "auto"
        The share of the training rows to flag, up to 0.5, as in `EllipticEnvelope`. "auto" flags
        those so far out that a Gaussian cluster would put one row in a thousand there.
    random_state : int, RandomState or Generator, optional
        That of `estimator`, if it has none.

    Attributes
    ----------
    estimator_ : the fitted mixture
    offset_ : float
        `decision_function` is `score_samples` less this.
    spread_ : float
        Squared distances are divided by it, so that their median is a Gaussian's. Heavy tails
        would otherwise leave the scale matrices too small.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(size=(200, 3))
    >>> X[7] = 5
    >>> np.flatnonzero(MixtureOutlierDetector(contamination="auto").fit_predict(X) == -1).tolist()
    [7]
    """

    def __init__(
        self,
        estimator: MixtureEstimator | None = None,
        *,
        contamination: str | float = 0.1,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.contamination = contamination
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to rows among which there may be outliers."""
        share = self.contamination
        if share != "auto" and not (isinstance(share, Real) and 0 < float(share) <= 0.5):
            raise ValueError(f"contamination must be 'auto', or in (0, 0.5], not {share!r}.")
        values = check_rows(self, on_host(X), None, 1, reset=True).values
        template = StudentMixture() if self.estimator is None else self.estimator
        self.estimator_ = own_copy(template, generator(self.random_state)).fit(values)
        if hasattr(self, "feature_names_in_"):
            self.estimator_.feature_names_in_ = self.feature_names_in_
        found = np.asarray(by_row(self._measure(), values, 2))
        distances, columns = found[found[:, 1] > 0].T
        medians = chdtri(np.arange(1, values.shape[1] + 1), 0.5)
        self.spread_ = float(np.median(distances / medians[columns.astype(int) - 1])) or 1.0
        self.offset_ = float(
            ndtri(_FALSE_ALARMS)
            if share == "auto"
            else np.quantile(_scores(found, self.spread_), float(share))
        )
        return self

    def score_samples(self, X: Any) -> Array:
        """Lower is more outlying. Rows of Gaussian clusters score as standard normals, however
        many of their values are missing."""
        check_is_fitted(self)
        values, measure = check_table(self, on_host(X), reset=False), self._measure()
        return by_row(lambda block: _scores(measure(block), self.spread_), values)

    def decision_function(self, X: Any) -> Array:
        """Negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Array:
        """−1 for outliers, and 1 for the other rows."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def _measure(self) -> Callable[[Array], Array]:
        density = self.estimator_._mixture().density
        constant: Any = (density.variances < 2 * self.estimator_.reg_covar).all(axis=0)
        return partial(_distances, density, constant)


def _distances(density: Density, constant: Array, values: Array) -> Array:
    """As `nearest`, not counting the constant columns, which add nothing to a usual distance."""
    found = nearest(density, values)
    varying = found[:, 1] - (~np.isnan(values[:, constant])).sum(axis=1)
    found[:, 1] = np.maximum(varying, found[:, 1] > 0)
    return found


def _scores(found: Array, spread: float) -> Array:
    """Wilson and Hilferty's cube root takes χ² to a normal. A row with no values scores 0."""
    distances, columns = found[:, 0] / spread, np.maximum(found[:, 1], 1)
    variances = 2 / (9 * columns)
    return (1 - variances - np.cbrt(distances / columns)) / np.sqrt(variances) * (found[:, 1] > 0)
