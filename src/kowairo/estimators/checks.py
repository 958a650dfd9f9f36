"""Checks of the parameters and data that users hand to an estimator."""

from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import validate_data

from kowairo.estimators.scattered import ScatteredRows, in_whole_rows, is_scattered
from kowairo.mixture.devices import DeviceRows, as_floats, is_foreign, on_host
from kowairo.mixture.estep import is_small
from kowairo.mixture.rows import Rows
from kowairo.runtime.arrays import Array

_LARGEST_COPY = 1 << 26  # bytes; a larger table in an awkward layout is converted block by block


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_dof(dof: Any) -> Any:
    if dof is not None and dof != "fit" and not (isinstance(dof, Real) and 0 < float(dof) < np.inf):
        raise ValueError(f"dof must be 'fit', a positive number or None, not {dof!r}.")
    return dof


def check_shaped(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    array = check_array(value, dtype=np.float64, ensure_2d=False, allow_nd=True, input_name=name)
    if array.shape != shape:
        raise ValueError(f"{name} should have the shape {shape}, but has {array.shape}.")
    return array


def check_table(estimator: Any, X: Any, *, reset: bool) -> Array:
    """X as a numeric matrix, not copied. The E-step will find any infinity at no cost."""
    if is_scattered(X) or is_foreign(X):
        X = in_whole_rows(X) if is_scattered(X) else as_floats(X)
        if X.ndim != 2 or (is_scattered(X) and X.dtype.kind not in "biuf"):
            raise ValueError(f"Expected a 2D array of numbers, not {X.ndim}D of {X.dtype}.")
        check_table(estimator, np.zeros((min(len(X), 2), X.shape[1])), reset=reset)
        return X
    plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f" and len(X)
    if plain and not hasattr(estimator, "feature_names_in_"):
        if reset and len(X) > 1 and X.shape[1]:
            estimator.n_features_in_ = X.shape[1]
            return X
        if not reset and X.shape[1] == estimator.n_features_in_:
            return X  # scikit-learn's checks would take as long as scoring ten thousand rows
    return validate_data(
        estimator, X, reset=reset, ensure_all_finite=False, ensure_min_samples=2 if reset else 1
    )


def check_rows(
    estimator: Any, X: Any, sample_weight: Any, n_components: int, *, reset: bool
) -> Rows:
    """The training data, for many passes."""
    values = check_table(estimator, X, reset=reset)
    weights = check_weights(sample_weight, len(values))
    if is_scattered(values):
        rows: Rows = ScatteredRows(values, weights)
    elif is_foreign(values):
        rows = DeviceRows(values, weights)
    else:
        rows = Rows(values, weights, is_small(values, n_components))
        rows = rows.native() if 8 * values.size <= _LARGEST_COPY else rows
    if reset and rows.has_holes and len(empty := np.flatnonzero(rows.observed[0] == 0)):
        names = getattr(estimator, "feature_names_in_", np.arange(values.shape[1]))[empty]
        raise ValueError(
            f"These columns of X have no values, only NaN: {names.tolist()}. Drop them."
        )
    return rows


def check_weights(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = check_array(
        on_host(sample_weight),
        dtype=[np.float64, np.float32],
        ensure_2d=False,
        input_name="sample_weight",
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but X has {n_rows} rows.")
    if weights.min() < 0:
        raise ValueError("sample_weight has negative values.")
    if not weights.any():
        raise ValueError("Every sample weight is zero.")
    return weights


def check_lengths(lengths: Any, n_rows: int) -> Array:
    """Those of the sequences. Without any, each row is one."""
    if lengths is None:
        return np.ones(n_rows, int)
    array = check_array(lengths, ensure_2d=False, input_name="lengths")
    if array.ndim != 1 or array.min() < 1 or (array % 1).any():
        raise ValueError("lengths must be a list of whole numbers, each at least 1.")
    if array.sum() != n_rows:
        raise ValueError(f"lengths add up to {int(array.sum())}, but X has {n_rows} rows.")
    return array.astype(int)


def generator(random_state: Any) -> np.random.Generator:
    """A generator for anything that scikit-learn takes as `random_state`, or a generator."""
    if isinstance(random_state, int | np.integer | np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))
