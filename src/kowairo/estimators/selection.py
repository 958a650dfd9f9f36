"""A search over families and sizes of mixtures of factor analyzers."""

import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array

from kowairo.estimators.checks import check_choice
from kowairo.estimators.factor import FactorMixture
from kowairo.estimators.scattered import in_whole_rows, is_scattered
from kowairo.mixture.covariance import SingularCovarianceError
from kowairo.mixture.families import FACTOR_CODES, TIES
from kowairo.runtime.progress import Progress, silent
from kowairo.runtime.workers import spread

CRITERIA = ("bic", "aic", "icl")


class Selection(NamedTuple):
    best: FactorMixture
    table: list[dict[str, Any]]  # a row a model, the best first; `pandas.DataFrame` takes it


def select_mixture(
    X: Any,
    n_components: int | Iterable[int] = (1, 2, 3, 4),
    n_factors: int | Iterable[int] = (1, 2, 3),
    families: str | Iterable[str] = FACTOR_CODES,
    *,
    criterion: str = "bic",
    progress: Progress = silent,
    **options: Any,
) -> Selection:
    """Fit a `FactorMixture` for every combination, on all the cores, and keep the best.

    Parameters
    ----------
    n_components, n_factors
        M and q. Those too large for the table are left out.
    families
        pgmm's codes, or ties. The default is all twelve.
    criterion
        "bic", "aic" or "icl". Lower is better.
    **options
        For each `FactorMixture`. Criteria compare the likelihoods themselves, so the defaults here
        are stricter: tol=1e-5, max_iter=500, n_init=3.
    """
    check_choice("criterion", criterion, CRITERIA)
    scattered = is_scattered(X)
    X = in_whole_rows(X) if scattered else X
    n, d = (X if scattered else check_array(X, input_name="X")).shape
    codes = dict.fromkeys(TIES.get(family, family) for family in _listed(families))
    for code in codes:
        check_choice("family", code, FACTOR_CODES)
    settings: dict[str, Any] = {"tol": 1e-5, "max_iter": 500, "n_init": 3} | options
    models = [
        FactorMixture(m, q, family=code, **settings)
        for code, m, q in product(codes, _listed(n_components), _listed(n_factors))
        if m <= n and q < d
    ]
    if not models:
        raise ValueError(
            f"No model fits {n} rows of {d} columns: n_factors must be below the number of "
            "columns, and n_components at most that of rows."
        )
    best, table = None, list[dict[str, Any]]()
    for model, row in spread(partial(_fitted, X), models, stays=lambda _: scattered):
        table.append(row)
        if best is None or _rank(row, criterion) < best[0]:
            best = _rank(row, criterion), model
        progress("Fitting", len(table), len(models))
    if best is None:
        raise SingularCovarianceError
    return Selection(best[1], sorted(table, key=lambda row: _rank(row, criterion)))


def _rank(row: dict[str, Any], criterion: str) -> tuple[bool, float]:
    return row["collapsed"], row[criterion]


def _listed(values: Any) -> list[Any]:
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )


def _fitted(X: Any, model: FactorMixture) -> Iterator[tuple[FactorMixture, dict[str, Any]]]:
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(X)
    except SingularCovarianceError:
        return
    scores = model.score_samples(X)
    row = {
        "family": model.family,
        "n_components": model.n_components,
        "n_factors": model.n_factors,
        "n_parameters": model.n_parameters_,
        "log_likelihood": float(scores.sum()),
        **{name: getattr(model, name)(X) for name in CRITERIA},
        "converged": model.converged_,
        "collapsed": model.collapsed_,
    }
    yield model, row
