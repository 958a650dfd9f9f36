"""A classifier with a mixture for each class."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from kowairo.estimators.base import MixtureEstimator
from kowairo.estimators.checks import (
    check_lengths,
    check_shaped,
    check_table,
    check_weights,
    generator,
)
from kowairo.estimators.gaussian import GaussianMixture
from kowairo.estimators.saving import Saveable
from kowairo.estimators.scattered import by_row, is_scattered
from kowairo.mixture.classes import Classes, discriminate
from kowairo.mixture.devices import on_host
from kowairo.mixture.mce import MCE
from kowairo.mixture.model import Mixture
from kowairo.mixture.sequences import Sequences
from kowairo.runtime.arrays import Array
from kowairo.runtime.threads import serial_blas


class MixtureClassifier(Saveable, ClassifierMixin, BaseEstimator):
    """Gives each row, or each sequence of rows, to the class whose mixture makes it likeliest.

    Methods take `lengths`, as hmmlearn's do: the rows of X are then one sequence after another,
    and there is one label and one result for each.

    Parameters
    ----------
    estimator : GaussianMixture, FactorMixture or BayesianFactorMixture, optional
        Cloned for each class. The default is one full Gaussian.
    mce : bool or MCE
        Whether to follow maximum likelihood with minimum classification error training.
    priors : array-like of shape (n_classes,), optional
        By default, each class's share of the training rows or sequences.
    random_state : int, RandomState or Generator, optional
        Also that of the mixtures, where `estimator` has none.

    Attributes
    ----------
    classes_, class_prior_ : array of shape (n_classes,)
    estimators_ : list
        The fitted mixtures.
    mce_epochs_ : int
        With `mce`: the epochs that were run. 0 means that the starting models were the best.
    held_out_errors_ : tuple of float
        With `mce`: the error rates on held-out clips, before and after.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(400, 3)) * np.repeat([1, 3], 200)[:, None]
    >>> model = MixtureClassifier().fit(X, ["calm", "wild"], lengths=[200, 200])
    >>> model.predict(X, lengths=[100] * 4).tolist()
    ['calm', 'calm', 'wild', 'wild']
    """

    def __init__(
        self,
        estimator: MixtureEstimator | None = None,
        *,
        mce: bool | MCE = False,
        priors: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.mce = mce
        self.priors = priors
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, lengths: Any = None) -> Self:
        """Fit to labelled rows or sequences.

        With `lengths`, `y` has a label for each sequence, or for each row. `sample_weight` has a
        weight for each label.
        """
        if y is None:
            raise ValueError("MixtureClassifier requires y to be passed, but the target y is None.")
        if not is_scattered(X):
            values = validate_data(
                self, on_host(X), dtype=[np.float64, np.float32], ensure_all_finite="allow-nan"
            )
        elif self.mce:
            raise ValueError("MCE draws random crops, so it needs X in memory, not a Dask array.")
        else:
            values = check_table(self, X, reset=True)
        clips = Sequences(values, check_lengths(lengths, len(values)))
        targets = _check_targets(y)
        self.classes_, labels = np.unique(_by_sequence(targets, clips), return_inverse=True)
        weights = check_weights(sample_weight, len(targets))
        if weights is not None and len(weights) < len(values):
            weights = np.repeat(weights, clips.lengths)
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_[0]}. At least two are needed.")
        if not isinstance(self.mce, bool | np.bool_ | MCE):
            raise ValueError(f"mce must be True, False or an MCE, not {self.mce!r}.")
        if self.mce and weights is not None:
            raise ValueError("MCE counts errors, and takes no sample_weight. Repeat rows instead.")

        rng, row_labels = generator(self.random_state), np.repeat(labels, clips.lengths)
        with serial_blas():
            self.estimators_ = self._fit_each(values, row_labels, weights, rng)
            self.class_prior_ = self._priors(
                labels, None if weights is None else weights[clips.starts]
            )
            if self.mce:
                self._discriminate(clips, labels, row_labels, rng)
        return self

    def predict(self, X: Any, *, lengths: Any = None) -> Array:
        best = self._joint(X, lengths).argmax(axis=1)
        return self.classes_[best]

    def predict_log_proba(self, X: Any, *, lengths: Any = None) -> Array:
        return log_softmax(self._joint(X, lengths), axis=1)

    def predict_proba(self, X: Any, *, lengths: Any = None) -> Array:
        """As if the rows of a sequence were independent, which makes long ones overconfident."""
        return np.exp(self.predict_log_proba(X, lengths=lengths))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, lengths: Any = None) -> float:
        """The accuracy."""
        found = self.predict(X, lengths=lengths)
        if lengths is not None:
            y = _by_sequence(np.asarray(y), Sequences(X, np.asarray(lengths, int)))
        return float(accuracy_score(y, found, sample_weight=sample_weight))

    def _joint(self, X: Any, lengths: Any) -> Array:
        check_is_fitted(self)
        values = check_table(self, X, reset=False)
        clips = Sequences(values, check_lengths(lengths, len(values)))
        classes = self._classes([e._mixture() for e in self.estimators_])
        if not is_scattered(values):
            return classes.scores(clips) * clips.lengths[:, None]
        rows = by_row(partial(_row_scores, classes.mixtures), values, len(self.classes_))
        return np.add.reduceat(rows.compute(), clips.starts) + classes.log_priors

    def _classes(self, mixtures: list[Mixture]) -> Classes:
        log_priors = np.log(np.maximum(self.class_prior_, 1e-300))
        return Classes(self.estimators_[0]._family(), mixtures, log_priors)

    def _fit_each(
        self, values: Array, labels: Array, weights: Array | None, rng: np.random.Generator
    ) -> list[MixtureEstimator]:
        template = GaussianMixture() if self.estimator is None else self.estimator
        if not isinstance(template, MixtureEstimator):
            raise ValueError(f"estimator must be one of kowairo's mixtures, not {template!r}.")
        fitted, order = [], np.argsort(labels, kind="stable")
        ends = np.cumsum(np.bincount(labels, minlength=len(self.classes_)))
        for name, members in zip(self.classes_, np.split(order, ends[:-1]), strict=True):
            model = clone(template)
            if model.random_state is None:
                model.random_state = int(rng.integers(2**31))
            try:
                fitted.append(
                    model.fit(
                        values[members], sample_weight=None if weights is None else weights[members]
                    )
                )
            except ValueError as error:
                raise ValueError(f"The class {name}, with {len(members)} rows: {error}") from None
        return fitted

    def _priors(self, labels: Array, weights: Array | None) -> Array:
        priors = np.bincount(labels, weights)
        if self.priors is not None:
            priors = check_shaped("priors", self.priors, self.classes_.shape)
            if priors.min() < 0 or not priors.any():
                raise ValueError("priors must not be negative, nor all zero.")
        return priors / priors.sum()

    def _discriminate(
        self, clips: Sequences, labels: Array, row_labels: Array, rng: np.random.Generator
    ) -> None:
        def refit(kept: Array) -> list[Mixture]:
            least = max(self.estimators_[0].n_components, 2)
            kept = kept | (np.bincount(row_labels, kept) < least)[row_labels]
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                models = self._fit_each(clips.values[kept], row_labels[kept], None, rng)
            return [model._resumed() for model in models]

        start = self._classes([model._resumed() for model in self.estimators_])
        options = self.mce if isinstance(self.mce, MCE) else MCE()
        trained, outcome = discriminate(start, refit, clips, labels, options, rng)
        for model, mixture in zip(self.estimators_, trained.mixtures, strict=True):
            model._set_mixture(mixture)
        self.mce_epochs_, self.held_out_errors_ = outcome.epochs, outcome.rates


def _row_scores(mixtures: Sequence[Mixture], values: Array) -> Array:
    return Sequences(values, np.ones(len(values), int)).scores(mixtures)


def _check_targets(y: Any) -> Array:
    targets = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
    with warnings.catch_warnings(
        action="ignore", category=UserWarning
    ):  # one sequence a class is usual
        check_classification_targets(targets)
    return targets


def _by_sequence(targets: Array, clips: Sequences) -> Array:
    if len(targets) == len(clips):
        return targets
    if len(targets) != (rows := clips.lengths.sum()):
        expected = f"{rows} rows"
        if len(clips) < rows:
            expected += f" in {len(clips)} sequences"
        raise ValueError(
            f"Inconsistent numbers of samples: y has {len(targets)} labels, but X has {expected}."
        )
    if (targets != np.repeat(targets[clips.starts], clips.lengths)).any():
        raise ValueError("y changes within a sequence. Each sequence must have one class.")
    return targets[clips.starts]
