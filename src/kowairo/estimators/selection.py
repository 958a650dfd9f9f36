"""A search over families and sizes of mixtures."""

import math
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kowairo.estimators.base import MixtureEstimator
from kowairo.estimators.checks import check_choice, check_rows, check_table, generator
from kowairo.estimators.factor import FactorMixture
from kowairo.estimators.gaussian import GaussianMixture
from kowairo.estimators.scattered import is_scattered
from kowairo.estimators.student import StudentMixture
from kowairo.mixture import geometry
from kowairo.mixture.covariance import SingularCovarianceError
from kowairo.mixture.families import (
    FACTOR_CODES,
    GAUSSIAN_NAMES,
    TIES,
    FactorFamily,
    Family,
    GaussianFamily,
    family_named,
)
from kowairo.mixture.rows import Rows
from kowairo.mixture.search import Entry, Model, Race
from kowairo.runtime.progress import Progress, silent
from kowairo.runtime.threads import serial_blas
from kowairo.runtime.workers import cluster, spread

CRITERIA = ("bic", "aic", "icl")
_TYPICAL_SIZE = 5  # components, for judging whether the table is worth compiling for
_RACE_OPTIONS = {"tol", "max_iter", "reg_covar", "random_state", "dof"}


class Selection(NamedTuple):
    best: MixtureEstimator
    table: list[dict[str, Any]]  # a row a model, the best first; `pandas.DataFrame` takes it


def select_mixture(
    X: Any,
    n_components: int | Iterable[int] = range(1, 10),
    n_factors: int | Iterable[int] = (1, 2, 3),
    families: str | Iterable[str] | None = None,
    *,
    criterion: str = "bic",
    progress: Progress = silent,
    **options: Any,
) -> Selection:
    """Fit a mixture for every combination, and keep the best.

    The fits share their starts. Unless `families` is given, one that cannot catch up with the best
    is stopped early. With `n_init`, or another option about starts, each is instead fitted from
    starts of its own, on all the cores.

    Parameters
    ----------
    n_components, n_factors
        M, and q for the factor families. Those too large for the table are left out.
    families
        mclust's codes, scikit-learn's names, pgmm's codes, or ties. The default is mclust's
        fourteen and pgmm's twelve, less those that the table is too small or narrow to need.
    criterion
        "bic", "aic" or "icl". Lower is better.
    **options
        For each estimator; `dof` asks for Student's t. Criteria compare the likelihoods themselves,
        so the defaults here are stricter: tol=1e-5, max_iter=500, and a reg_covar of 10⁻⁸, times
        the least variance of a column if that is below 1.
    """
    check_choice("criterion", criterion, CRITERIA)
    sizes = _listed(n_components)
    rows = check_rows(GaussianMixture(), X, None, _TYPICAL_SIZE, reset=True)
    settings = {"tol": 1e-5, "max_iter": 500, "reg_covar": _floor(rows)} | options
    shared = {name: settings[name] for name in _RACE_OPTIONS & settings.keys()}
    for size in sizes:
        probe = estimator_for(GaussianFamily("full"), size, shared)
        probe._check_parameters()
        probe._family()
    models = _models(rows, sizes, _listed(n_factors), families, settings)

    found: Iterable[tuple[MixtureEstimator | None, Entry, bool]]
    if options.keys() <= _RACE_OPTIONS and not cluster.get():
        found = _raced(rows, models, criterion, families is None, settings, progress)
    else:
        found = _each(X, rows, models, {"n_init": 3} | settings, progress)
    results = [(_row(entry, converged), model, entry) for model, entry, converged in found]
    if not results:
        raise SingularCovarianceError
    results.sort(key=lambda result: (result[0]["collapsed"], result[0][criterion]))
    row, best, entry = results[0]
    if best is None:
        fit = entry.fit(row["converged"])
        best = estimator_for(entry.family, entry.size, settings)._holding(fit)
        check_table(best, X, reset=True)
        best._note(rows)
    return Selection(best, [row for row, _, _ in results])


def _floor(rows: Rows) -> float:
    """scikit-learn's 10⁻⁶ would swamp a column in small units."""
    sample = rows[:: max(len(rows) // 4096, 1)].values
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        variances = np.nanvar(sample, axis=0, dtype=float)
        rounding = 1e-24 * np.maximum(np.nanmean(sample, axis=0, dtype=float) ** 2, 1)
    return 1e-8 * float(np.min(variances, where=variances > rounding, initial=1))


def _models(
    rows: Rows, sizes: list[int], factors: list[int], families: Any, settings: dict[str, Any]
) -> list[Model]:
    n, d = rows.values.shape
    default = (*geometry.CODES, *FACTOR_CODES) if d > 1 else ("EII", "VII")
    names = _listed(default if families is None else families)
    for name in names:
        check_choice("family", name, (*GAUSSIAN_NAMES, *FACTOR_CODES, *TIES))
    models = dict.fromkeys(
        (family_named(name, q, settings["reg_covar"], settings.get("dof")), m)
        for name, m, q in product(names, sizes, factors)
        if m <= n and (name in GAUSSIAN_NAMES or 0 < q < d)
    )
    kept = [(f, m) for f, m in models if families is not None or _is_worth_trying(f, m, n, d)]
    if not kept:
        raise ValueError(
            f"No model fits {n} rows of {d} columns: n_factors must be below the number of "
            "columns, and n_components at most that of rows."
        )
    return kept


def _is_worth_trying(family: Family, m: int, n: int, d: int) -> bool:
    """It has fewer parameters than the table has cells, and any factors save some (Ledermann)."""
    q = getattr(family, "n_factors", 0)
    return family.n_parameters(m, d) <= n * d and (q == 0 or (d - q) ** 2 > d + q)


def estimator_for(family: Family, m: int, settings: dict[str, Any]) -> MixtureEstimator:
    """The unfitted estimator of a family."""
    if isinstance(family, FactorFamily):
        return FactorMixture(m, family.n_factors, family=family.code, **settings)
    shared = {name: value for name, value in settings.items() if name != "dof"}
    if settings.get("dof") is None:
        return GaussianMixture(m, covariance_type=family.kind, **shared)
    return StudentMixture(m, covariance_type=family.kind, **settings)


def _raced(
    rows: Rows,
    models: list[Model],
    criterion: str,
    prunes: bool,
    settings: dict[str, Any],
    progress: Progress,
) -> Iterator[tuple[None, Entry, bool]]:
    price, tol = 2 if criterion == "aic" else math.log(len(rows)), settings["tol"]
    rng = generator(settings.get("random_state"))
    race = Race(rows, price, criterion == "icl", prunes, tol, settings["max_iter"], rng)
    with serial_blas():
        race.run(models, partial(progress, "Fitting"))
    return ((None, entry, abs(entry.gain) < tol) for entry in race.entries.values())


def _row(entry: Entry, converged: bool) -> dict[str, Any]:
    deviance, k = -2 * entry.log_likelihood, entry.n_parameters
    bic = deviance + k * math.log(len(entry.rows))
    return {
        "family": getattr(entry.family, "kind", entry.family.code),
        "n_components": entry.size,
        "n_factors": getattr(entry.family, "n_factors", None),
        "n_parameters": k,
        "log_likelihood": entry.log_likelihood,
        "bic": bic,
        "aic": deviance + 2 * k,
        "icl": bic + 2 * entry.doubt,
        "converged": converged,
        "collapsed": entry.collapsed,
    }


def _listed(values: Any) -> list[Any]:
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )


def _each(
    X: Any, rows: Rows, models: list[Model], settings: dict[str, Any], progress: Progress
) -> Iterator[tuple[MixtureEstimator, Entry, bool]]:
    estimators = [estimator_for(*model, settings) for model in models]
    fits = spread(partial(_fitted, X), estimators, stays=lambda _: is_scattered(X))
    for done, (model, score) in enumerate(fits, 1):
        yield model, Entry(model._family(), model._mixture(), rows, (score,)), model.converged_
        progress("Fitting", done, len(models))


def _fitted(X: Any, model: MixtureEstimator) -> Iterator[tuple[MixtureEstimator, float]]:
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(X)
    except SingularCovarianceError:
        return
    yield model, model.score(X)
