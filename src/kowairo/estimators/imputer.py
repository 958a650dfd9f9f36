"""Filling in missing values, as a scikit-learn transformer."""

import zlib
from functools import partial, reduce
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from kowairo.estimators.base import MixtureEstimator, TakesHoles, own_copy
from kowairo.estimators.checks import check_rows, check_table, generator
from kowairo.estimators.saving import Saveable
from kowairo.estimators.scattered import by_row
from kowairo.estimators.selection import estimator_for
from kowairo.mixture import imputation
from kowairo.mixture.devices import on_host
from kowairo.mixture.estep import not_finite
from kowairo.mixture.expectations import conditional_draws, conditional_means
from kowairo.mixture.rows import SCAN_ROWS, Rows
from kowairo.runtime.arrays import Array
from kowairo.runtime.threads import serial_blas


class MixtureImputer(Saveable, TakesHoles, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Replaces each NaN by what a mixture expects of it, given the rest of its row.

    Parameters
    ----------
    estimator : one of kowairo's mixtures, optional
        Cloned and fitted. By default, mixtures of several sizes are blended by how well they guess
        cells that were hidden from them.
    sample_posterior : bool
        Whether to draw the values, for multiple imputation, in place of taking their means.
    random_state : int, RandomState or Generator, optional
        Also that of `estimator`, if it has none.

    Attributes
    ----------
    estimators_ : list
        The fitted mixtures, of (X − mean_) / scale_.
    weights_ : array
        The share of each in the blend.
    mean_, scale_ : array of shape (n_features,)
        0 and 1, if `estimator` is given.
    limits_ : array of shape (2, n_features)
        The blend keeps its means within these, since a regression on a freak value can land
        anywhere. They are each column's range, widened as far as its missing values move its mean
        and spread. A given `estimator` has no limits.

    Examples
    --------
    >>> X = np.arange(100.0)[:, None] * [1, 2]
    >>> X[40, 1] = np.nan
    >>> MixtureImputer(random_state=0).fit_transform(X)[40].round().tolist()
    [40.0, 80.0]
    """

    def __init__(
        self,
        estimator: MixtureEstimator | None = None,
        *,
        sample_posterior: bool = False,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.sample_posterior = sample_posterior
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from every value that X has, in complete rows or not."""
        rows, rng = check_rows(self, on_host(X), None, 1, reset=True), generator(self.random_state)
        if self.estimator is None:
            with serial_blas():
                self._blend(rows, rng)
        else:
            self.estimators_ = [own_copy(self.estimator, rng).fit(rows.values)]
            self.weights_, self.limits_ = (
                np.ones(1),
                np.full((2, self.n_features_in_), np.inf) * [[-1], [1]],
            )
            self.mean_, self.scale_ = np.zeros(self.n_features_in_), np.ones(self.n_features_in_)
        return self

    def transform(self, X: Any) -> Array:
        """A copy of X with its NaN filled in, and its other values as they were."""
        check_is_fitted(self)
        values = check_table(self, on_host(X), reset=False)
        dtype = np.float32 if values.dtype == np.float32 else np.float64
        seed = (
            int(generator(self.random_state).integers(1 << 62)) if self.sample_posterior else None
        )
        return by_row(partial(self._filled, dtype, seed), values, values.shape[1], dtype)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _blend(self, rows: Rows, rng: np.random.Generator) -> None:
        chosen = rng.choice(len(rows), min(len(rows), imputation.MOST_ROWS), replace=False)
        values = rng.permutation(rows[np.sort(chosen)].values).astype(float, copy=False)
        counts, sums = rows.observed
        self.mean_ = sums / counts
        with np.errstate(over="ignore", invalid="ignore"):
            values -= self.mean_
            variances = np.nansum(values**2, axis=0) * len(rows) / len(values) / counts
        if not np.isfinite([sums, variances]).all():
            raise not_finite(rows.values)
        self.scale_ = np.sqrt(np.where(variances > 0, variances, 1))
        members, self.weights_, limits = imputation.blend(values / self.scale_, rng)
        self.limits_ = self.mean_ + self.scale_ * limits
        self.estimators_ = [
            estimator_for(member.family, len(member.fit.mixture.weights), {})._holding(member.fit)
            for member in members
        ]

    def _filled(self, dtype: Any, seed: int | None, values: Array) -> Array:
        filled = np.array(values, dtype, order="C")
        if np.isinf(filled).any():
            raise not_finite(filled)
        # Each chunk of a Dask array gets its own stream.
        rng = None if seed is None else np.random.default_rng([seed, zlib.crc32(filled.data)])
        with serial_blas():
            for start in range(0, len(filled), SCAN_ROWS):
                block = filled[start : start + SCAN_ROWS]
                if len(lacking := np.flatnonzero((holes := np.isnan(block)).any(axis=1))):
                    guesses = self._guesses((block[lacking] - self.mean_) / self.scale_, rng)
                    block[holes] = (self.mean_ + self.scale_ * guesses)[holes[lacking]]
        return filled

    def _guesses(self, values: Array, rng: np.random.Generator | None) -> Array:
        densities = [estimator._mixture().density for estimator in self.estimators_]
        limits = (self.limits_ - self.mean_) / self.scale_
        if rng is None:
            pairs = zip(self.weights_, densities, strict=True)
            means = (w * conditional_means(density, values).clip(*limits) for w, density in pairs)
            return reduce(np.add, means)
        members = rng.choice(len(densities), len(values), p=self.weights_)
        for member in np.unique(members):
            own = members == member
            values[own] = conditional_draws(densities[member], values[own], rng)
        return np.where(limits[0] == limits[1], limits[0], values)  # a constant stays one
