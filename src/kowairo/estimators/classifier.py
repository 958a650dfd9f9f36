"""A classifier with a mixture for each class."""

import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from kowairo.estimators.base import MixtureEstimator, TakesHoles, own_copy
from kowairo.estimators.checks import (
    check_lengths,
    check_rows,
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
from kowairo.mixture.em import Fit
from kowairo.mixture.estep import is_small
from kowairo.mixture.mce import MCE
from kowairo.mixture.model import Mixture
from kowairo.mixture.rows import Rows
from kowairo.mixture.semisupervised import UNLABELLED, learn
from kowairo.mixture.sequences import Sequences
from kowairo.runtime.arrays import Array
from kowairo.runtime.threads import serial_blas

_TIED_GEOMETRIES = ("EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV")


class MixtureClassifier(Saveable, TakesHoles, ClassifierMixin, BaseEstimator):
    """Gives each row, or each sequence of rows, to the class whose mixture makes it likeliest.

    Methods take `lengths`, as hmmlearn's do: the rows of X are then one sequence after another,
    and there is one label and one result for each.

    Parameters
    ----------
    estimator : one of kowairo's mixtures, optional
        Cloned for each class. The default is one full Gaussian.
    mce : bool or MCE
        Whether to follow maximum likelihood with minimum classification error training.
    priors : array-like of shape (n_classes,), optional
        By default, each class's share of the training rows or sequences.
    semi_supervised : bool
        Whether the label −1 marks a row or sequence of unknown class, which is then learned from.
    random_state : int, RandomState or Generator, optional
        Also that of the mixtures, where `estimator` has none.

    Attributes
    ----------
    classes_, class_prior_ : array of shape (n_classes,)
    estimators_ : list
        The fitted mixtures.
    transduction_ : array
        With `semi_supervised`: the given or most probable label of each row or sequence.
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
        semi_supervised: bool = False,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.mce = mce
        self.priors = priors
        self.semi_supervised = semi_supervised
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, lengths: Any = None) -> Self:
        """Fit to labelled rows or sequences.

        With `lengths`, `y` has a label for each sequence, or for each row. `sample_weight` has a
        weight for each label.
        """
        if y is None:
            raise ValueError("MixtureClassifier requires y to be passed, but the target y is None.")
        self._check_mce(X, sample_weight)
        rows = check_rows(self, on_host(X), None, 1, reset=True)
        clips, targets = self._clips(rows.values, lengths), column_or_1d(on_host(y), warn=True)
        self.classes_, labels = _encoded(_by_sequence(targets, clips), self.semi_supervised)
        weights = check_weights(sample_weight, len(targets))
        if weights is not None and len(weights) < len(rows):
            weights = np.repeat(weights, clips.lengths)

        rng, row_labels = generator(self.random_state), np.repeat(labels, clips.lengths)
        known = labels != UNLABELLED
        with serial_blas():
            with nullcontext() if known.all() else _without_warnings():
                spare = _stand_ins(rows, row_labels, weights)
                self.estimators_ = self._fit_each(rows.values, row_labels, weights, rng, spare)
            self.class_prior_ = self._priors(
                labels[known], None if weights is None else weights[clips.starts[known]]
            )
            if not known.all():
                rows = replace(rows, weights=weights, portable=clips.portable)
                labels = self._learn_from_all(rows, clips, labels)
            if self.mce:
                self._discriminate(clips, labels, row_labels, rng)
        if self.semi_supervised:
            self.transduction_ = self.classes_[labels]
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
        clips = self._clips(check_table(self, on_host(X), reset=False), lengths)
        classes = self._classes([e._mixture() for e in self.estimators_])
        return _likelihoods(clips, classes.mixtures) + classes.log_priors

    def _clips(self, values: Array, lengths: Any) -> Sequences:
        size = getattr(self.estimator, "n_components", 1)
        return Sequences(values, check_lengths(lengths, len(values)), is_small(values, size))

    def _classes(self, mixtures: list[Mixture]) -> Classes:
        log_priors = np.log(np.maximum(self.class_prior_, 1e-300))
        return Classes(self.estimators_[0]._family(), mixtures, log_priors)

    def _fit_each(
        self,
        values: Array,
        labels: Array,
        weights: Array | None,
        rng: np.random.Generator,
        spare: Array | None = None,
    ) -> list[MixtureEstimator]:
        """`spare` has two values to start from, for any column that a class's rows all lack."""
        template = GaussianMixture() if self.estimator is None else self.estimator
        fitted, order = [], np.argsort(labels, kind="stable")
        ends = np.cumsum(np.bincount(labels - UNLABELLED, minlength=len(self.classes_) + 1))
        for name, members in zip(self.classes_, np.split(order, ends[:-1])[1:], strict=True):
            model, own = own_copy(template, rng), values[members]
            if spare is not None:
                own = np.where(np.isnan(own).all(axis=0), spare[np.arange(len(own)) % 2], own)
            try:
                fitted.append(
                    model.fit(own, sample_weight=None if weights is None else weights[members])
                )
            except ValueError as error:
                raise ValueError(f"The class {name}, with {len(members)} rows: {error}") from None
        return fitted

    def _learn_from_all(self, rows: Rows, clips: Sequences, labels: Array) -> Array:
        """Go on with the unlabelled too, and return everyone's label."""
        first = self.estimators_[0]
        learned = learn(
            first._family(),
            [model._resumed() for model in self.estimators_],
            self.class_prior_,
            rows,
            clips.lengths,
            labels,
            partial(_likelihoods, clips),
            fits_priors=self.priors is None,
            max_iter=first.max_iter,
            tol=first.tol,
        )
        for model, mixture in zip(self.estimators_, learned.mixtures, strict=True):
            model._keep(Fit(mixture, learned.bounds, learned.converged))
        self.class_prior_ = learned.priors
        if not learned.converged:
            message = "Learning from the unlabelled rows did not converge. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return learned.shares.argmax(axis=1)

    def _check_mce(self, X: Any, sample_weight: Any) -> None:
        if not isinstance(self.mce, bool | np.bool_ | MCE):
            raise ValueError(f"mce must be True, False or an MCE, not {self.mce!r}.")
        if not self.mce:
            return
        if is_scattered(X):
            raise ValueError("MCE draws random crops, so it needs X in memory, not a Dask array.")
        if sample_weight is not None:
            raise ValueError("MCE counts errors, and takes no sample_weight. Repeat rows instead.")
        if self.semi_supervised:
            raise ValueError("MCE counts errors, so it needs every label, and no semi_supervised.")
        if getattr(self.estimator, "dof", None) is not None:
            raise ValueError("MCE trains Gaussian components, not Student's t.")
        if (code := getattr(self.estimator, "covariance_type", None)) in _TIED_GEOMETRIES:
            raise ValueError(f"MCE's steps would not keep what the components of {code} share.")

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
            with _without_warnings():
                models = self._fit_each(clips.values[kept], row_labels[kept], None, rng)
            return [model._resumed() for model in models]

        start = self._classes([model._resumed() for model in self.estimators_])
        options = self.mce if isinstance(self.mce, MCE) else MCE()
        trained, outcome = discriminate(start, refit, clips, labels, options, rng)
        for model, mixture in zip(self.estimators_, trained.mixtures, strict=True):
            model._set_mixture(mixture)
        self.mce_epochs_, self.held_out_errors_ = outcome.epochs, outcome.rates


def _stand_ins(rows: Rows, labels: Array, weights: Array | None) -> Array | None:
    """(2, d): values with the unlabelled rows' mean and variance, or NaN if they have none."""
    unknown = labels == UNLABELLED
    if not (unknown.any() and rows.has_holes):
        return None
    rows = replace(rows, weights=unknown * (1.0 if weights is None else weights))
    counts, sums = rows.observed
    return sums / np.where(counts > 0, counts, np.nan) + np.sqrt(rows.variances) * [[-1], [1]]


def _without_warnings() -> AbstractContextManager[Any]:
    """For fits that are only a step on the way."""
    return warnings.catch_warnings(action="ignore", category=ConvergenceWarning)


def _likelihoods(clips: Sequences, mixtures: Sequence[Mixture]) -> Array:
    """(C, S): the log-likelihood of each sequence under each mixture."""
    if not is_scattered(clips.values):
        return clips.scores(mixtures) * clips.lengths[:, None]
    rows = by_row(partial(_row_scores, mixtures), clips.values, len(mixtures))
    return np.add.reduceat(rows.compute(), clips.starts)


def _row_scores(mixtures: Sequence[Mixture], values: Array) -> Array:
    return Sequences(values, np.ones(len(values), int)).scores(mixtures)


def _encoded(targets: Array, semi_supervised: bool) -> tuple[Array, Array]:
    """The classes, and the index of each target among them, or `UNLABELLED`."""
    known = np.ones(len(targets), bool)
    if semi_supervised:  # among strings, NumPy and pandas make the −1 a string too
        known = (targets != UNLABELLED) & (targets != str(UNLABELLED))
        if not known.any():
            raise ValueError("Every label is −1, for unknown. Each class needs some labelled rows.")
    given = check_array(targets[known], ensure_2d=False, dtype=None, input_name="y")
    # It warns of many classes for few labels, but one sequence a class is usual.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        check_classification_targets(given)
    labels = np.full(len(targets), UNLABELLED)
    classes, labels[known] = np.unique(given, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes[0]}. At least two are needed.")
    return classes, labels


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
