"""What every mixture estimator does, whatever its covariances."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from kowairo.estimators.checks import (
    check_choice,
    check_rows,
    check_shaped,
    check_table,
    check_weights,
    generator,
)
from kowairo.estimators.saving import Saveable
from kowairo.estimators.scattered import by_row
from kowairo.estimators.summary import summary
from kowairo.mixture import em, estep, starts
from kowairo.mixture.clustering import METHODS, Codebook
from kowairo.mixture.covariance import Covariance
from kowairo.mixture.density import Density
from kowairo.mixture.devices import namespace, on_host
from kowairo.mixture.families import Family, has_collapsed, unseen_variances, with_tails
from kowairo.mixture.model import Mixture
from kowairo.mixture.rows import Rows
from kowairo.runtime.arrays import Array
from kowairo.runtime.threads import serial_blas


class _WidthOfMeans:
    """For a model whose attributes were assigned. `fit` sets a value that hides this one."""

    def __get__(self, estimator: Any, owner: type) -> int:
        return np.shape(estimator.means_)[1]


class TakesHoles:
    """Tells scikit-learn that NaN is welcome."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = True
        return tags


class MixtureEstimator(Saveable, TakesHoles, DensityMixin, BaseEstimator, ABC):
    """A subclass names its family, and maps its covariances to and from fitted attributes.

    The attributes are the model: assigning to `means_` changes what is scored.
    """

    n_components: int
    tol: float
    reg_covar: float
    max_iter: int
    n_init: int
    init_params: str
    weights_init: Any
    means_init: Any
    random_state: Any
    warm_start: bool
    verbose: int
    verbose_interval: int
    n_features_in_: Any = _WidthOfMeans()
    dof: Any = None
    _learns_online = True
    _unseen: Array | float = 0.0  # the `unseen_variances` of the training rows

    @abstractmethod
    def _family(self) -> Family:
        """The structure that the parameters ask for."""

    @abstractmethod
    def _given_covariance(self) -> Covariance | None:
        """The starting covariances, if the parameters hold any."""

    @abstractmethod
    def _covariance(self) -> Covariance:
        """The covariances that the fitted attributes hold."""

    @abstractmethod
    def _set_covariance(self, covariance: Covariance) -> None:
        """Set the fitted attributes that hold the covariances."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit by EM from `n_init` starts, and keep the most likely result.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Read in place, so it may be a memory map, a Dask array, or an array of PyTorch or CuPy.
            NaN is a value that is missing at random.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.
        """
        resumes = self.warm_start and hasattr(self, "converged_")
        self._check_parameters()
        rows = check_rows(self, X, sample_weight, self.n_components, reset=not resumes)
        if len(rows) < self.n_components:
            raise ValueError(
                f"n_components={self.n_components} needs at least as many rows, "
                f"but n_samples={len(rows)}."
            )
        rng, best = generator(self.random_state), None
        with nullcontext() if rows.portable else serial_blas():
            tidy = rows if resumes else starts.tidied(self._family(), rows, self.n_components, rng)
            for attempt in range(1 if resumes else self.n_init):
                if resumes:
                    fit = self._run(self._resumed(), rows, self._last_bound())
                else:
                    fit = self._run(
                        with_tails(self._family(), self._start(tidy, attempt, best, rng)),
                        rows,
                        -np.inf,
                    )
                if self.verbose:
                    outcome = "converged" if fit.converged else "did not converge"
                    print(f"Start {attempt} {outcome}: lower bound {fit.bound:.5f}")
                if best is None or self._merit(fit, rows) > self._merit(best, rows):
                    best = fit
            assert best is not None
            self._keep(best)
        self._note(rows)
        if self.max_iter and not best.converged:
            warnings.warn(
                f"The best start did not converge in {self.max_iter} iterations. "
                "Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=2,
            )
        if self._shuns_collapse() and has_collapsed(self._family(), best.mixture, self._unseen):
            warnings.warn(
                "A component has collapsed onto a few rows or equal values, so the likelihood "
                "means little. Raise n_init or reg_covar, use fewer components or factors, or "
                "leave out a column that nearly always has one value.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    @available_if(lambda estimator: estimator._learns_online)
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one batch of a stream, by a step of online EM. The first call is a `fit`.

        A batch counts for its share of the rows seen so far to the power 0.7, so that the early,
        rough models fade. Batches should come in random order.
        """
        if not self.__sklearn_is_fitted__():
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                return self.fit(X, sample_weight=sample_weight)
        rows = check_rows(self, X, sample_weight, self.n_components, reset=False)
        seen = getattr(self, "n_samples_seen_", 0) + rows.total_weight
        with serial_blas():
            share = (rows.total_weight / seen) ** 0.7
            mixture, bound = em.blend(self._family(), self._resumed(), rows, share)
            self._keep(em.Fit(mixture, [bound], abs(bound - self._last_bound()) < self.tol))
        unseen = unseen_variances(self._family(), mixture, rows)
        self.n_samples_seen_, self._unseen = seen, np.maximum(self._unseen, unseen)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """`fit`, then `predict` on the same rows."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict(self, X: Any) -> Array:
        """The most probable component of each row."""
        return self._by_row(estep.labels, X, dtype=np.int64)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each component for each row, of shape (n_samples, n_components)."""
        return self._by_row(estep.posteriors, X, width=len(self._mixture().weights))

    def score_samples(self, X: Any) -> Array:
        """The log-density of each row, over the values that it has."""
        return self._by_row(estep.log_densities, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density of the rows."""
        scores = on_host(self.score_samples(X))
        return float(np.average(scores, weights=check_weights(sample_weight, len(scores))))

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on X. Lower is better."""
        return self._penalised(self.score_samples(X))

    def aic(self, X: Any) -> float:
        """Akaike's information criterion on X. Lower is better."""
        return float(-2 * self.score_samples(X).sum() + 2 * self.n_parameters_)

    def icl(self, X: Any) -> float:
        """The integrated completed likelihood: `bic`, plus a price on doubtful rows."""
        return self._penalised(self._by_row(_best_scores, X))

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Draw rows, and return them with their components, grouped by component."""
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        return self._sampled().sample(n_samples, generator(self.random_state))

    @property
    def n_parameters_(self) -> int:
        """The number of free parameters."""
        check_is_fitted(self)
        return self._family().n_parameters(*np.shape(self.means_))

    @property
    def collapsed_(self) -> bool:
        """Whether a component has shrunk onto a few rows or equal values."""
        return has_collapsed(self._family(), self._mixture(), self._unseen)

    def __str__(self) -> str:
        return summary(self) if self.__sklearn_is_fitted__() else repr(self)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "means_")

    def _by_row(
        self, work: Callable[..., Array], X: Any, width: int | None = None, dtype: Any = float
    ) -> Array:
        density, values = self._mixture().density, check_table(self, X, reset=False)
        return by_row(partial(_on_rows, work, density), values, width, dtype)

    def _penalised(self, scores: Array) -> float:
        return float(-2 * scores.sum() + self.n_parameters_ * math.log(len(scores)))

    def _check_parameters(self) -> None:
        for name, least in ("n_components", 1), ("n_init", 1), ("max_iter", 0):
            check_scalar(getattr(self, name), name, Integral, min_val=least)
        for name in "tol", "reg_covar":
            check_scalar(getattr(self, name), name, Real, min_val=0)
        check_scalar(self.verbose_interval, "verbose_interval", Integral, min_val=1)
        check_choice("init_params", self.init_params, METHODS)

    def _merit(self, fit: em.Fit, rows: Rows) -> tuple[bool, float]:
        family, mixture = self._family(), fit.mixture
        unseen = unseen_variances(family, mixture, rows)
        return not (self._shuns_collapse() and has_collapsed(family, mixture, unseen)), fit.bound

    def _note(self, rows: Rows) -> None:
        """Keep what the fitted attributes do not say of the training rows."""
        self.n_samples_seen_ = rows.total_weight
        self._unseen = unseen_variances(self._family(), self._mixture(), rows)

    def _shuns_collapse(self) -> bool:
        """Whether `fit` prefers any other start to a collapsed one, and warns of it."""
        return True

    def _run(self, mixture: Mixture, rows: Rows, bound: float) -> em.Fit:
        return em.fit(
            self._family(),
            mixture,
            rows,
            max_iter=self.max_iter,
            tol=self.tol,
            bound=bound,
            report=self._report,
        )

    def _start(
        self, rows: Rows, attempt: int, best: em.Fit | None, rng: np.random.Generator
    ) -> Mixture:
        """The parameters that the user gave, and the rest from the data."""
        m, weights, means, covariance = self.n_components, None, None, self._given_covariance()
        if self.weights_init is not None:
            weights = check_shaped("weights_init", self.weights_init, (m,))
            if weights.min() < 0 or not math.isclose(weights.sum(), 1, abs_tol=1e-6):
                raise ValueError("weights_init must sum to 1, and have no negative value.")
        if self.means_init is not None:
            means = check_shaped("means_init", self.means_init, (m, self.n_features_in_))
        if weights is not None and means is not None and covariance is not None:
            return Mixture(weights, means, covariance)
        family = self._family()
        if means is not None:
            found = starts.from_cells(family, Codebook.around(means, rows).density, rows, rng)
        elif best and self.init_params == "kmeans" and len(best.mixture.weights) == m:
            found = starts.another(family, rows, best.mixture, attempt, rng)
        else:
            found = starts.by_method(family, rows, m, self.init_params, rng)
        if family.dof is not None and means is None:
            found = starts.settled(family, found, rows)
        return Mixture(
            found.weights if weights is None else weights,
            found.means if means is None else means,
            covariance or found.covariance,
        )

    def _resumed(self) -> Mixture:
        if getattr(self, "_fitted_shape", self._shape()) != self._shape():
            raise ValueError(
                "The number or structure of the components has changed, so the last fit cannot "
                "be continued. Set warm_start=False, or clone the estimator."
            )
        mixture = self._mixture()
        if self.dof == "fit" and mixture.dof is not None:
            return mixture
        return with_tails(self._family(), replace(mixture, dof=None))

    def _last_bound(self) -> float:
        return getattr(self, "lower_bound_", -np.inf)

    def _shape(self) -> list[Any]:
        """The parameters that decide what the fitted attributes mean."""
        names = ("n_components", "covariance_type", "n_factors", "tie", "family")
        return [getattr(self, name, None) for name in names]

    def _keep(self, fit: em.Fit) -> None:
        self._set_mixture(fit.mixture)
        self.converged_, self.n_iter_ = fit.converged, len(fit.bounds)
        self.lower_bound_: float = fit.bound
        self.lower_bounds_ = fit.bounds
        self._fitted_shape: list[Any] = self._shape()

    def _holding(self, fit: em.Fit) -> Self:
        """Fitted, with a result that was found elsewhere."""
        self._keep(fit)
        return self

    def _set_mixture(self, mixture: Mixture) -> None:
        mixture.density  # noqa: B018  (a singular result is refused here, not at first use)
        self.weights_, self.means_ = mixture.weights, mixture.means
        self._set_covariance(mixture.covariance)
        if mixture.dof is not None:
            self.dof_ = mixture.dof
        elif hasattr(self, "dof_"):
            del self.dof_

    def _mixture(self) -> Mixture:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        weights, means = np.asarray(self.weights_, float), np.asarray(self.means_, float)
        dof = np.asarray(self.dof_, float) if hasattr(self, "dof_") else None
        return Mixture(weights, means, self._covariance(), dof)

    def _sampled(self) -> Mixture:
        return self._mixture()

    def _report(self, iteration: int, change: float) -> None:
        if self.verbose and iteration % self.verbose_interval == 0:
            print(f"  Iteration {iteration}: log-likelihood changed by {change:.5f}")


def own_copy(template: Any, rng: np.random.Generator) -> MixtureEstimator:
    """An unfitted clone of an `estimator` parameter, with a seed."""
    if not isinstance(template, MixtureEstimator):
        raise ValueError(f"estimator must be one of kowairo's mixtures, not {template!r}.")
    model = clone(template)
    if model.random_state is None:
        model.random_state = int(rng.integers(2**31))
    return model


def _on_rows(work: Callable[..., Array], density: Density, values: Array) -> Array:
    rows = Rows(values, portable=estep.is_small(values, len(density.peaks)))
    return work(density, rows, float32=values.dtype == namespace(values).float32)


def _best_scores(density: Density, rows: Rows, *, float32: bool) -> Array:
    """In double precision, whatever the rows are."""
    return estep.best(density, rows)[1]
