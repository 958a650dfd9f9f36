"""What `print` shows of a fitted mixture."""

from typing import Any

import numpy as np

from kowairo.mixture.families import FactorFamily

_MOST_COMPONENTS = 10
_MOST_COLUMNS = 5


def summary(estimator: Any) -> str:
    """The structure, how the fit ended, and a line for each of the heaviest components."""
    family, mixture = estimator._family(), estimator._mixture()
    (m, d), structure = mixture.means.shape, family.code
    if isinstance(family, FactorFamily):
        structure += f", {_counted(estimator.loadings_.shape[2], 'factor')}"
    kind = "Gaussian component" if mixture.dof is None else "t component"
    title = f"{_counted(m, kind)} ({structure}) in {_counted(d, 'column')}"
    facts = [_counted(estimator.n_parameters_, "parameter")]
    if getattr(estimator, "n_iter_", 0):
        outcome = "converged" if estimator.converged_ else "not converged"
        facts.append(f"{outcome} in {_counted(estimator.n_iter_, 'iteration')}")
        facts.append(f"lower bound {estimator.lower_bound_:.4f} a row")
    if estimator.collapsed_:
        facts.append("collapsed")

    shown = np.sort(np.argsort(-mixture.weights)[:_MOST_COMPONENTS])
    names = getattr(estimator, "feature_names_in_", [f"x{j}" for j in range(d)])
    columns = [("weight", mixture.weights)] + [("dof", mixture.dof)] * (mixture.dof is not None)
    columns += zip(names[:_MOST_COLUMNS], mixture.means.T, strict=False)
    cells = [["", *map(str, shown)]]
    cells += [[name, *(f"{value:.4g}" for value in values[shown])] for name, values in columns]
    cells += [["..."] * len(cells[0])] * (d > _MOST_COLUMNS)
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in cells]
    return "\n".join(
        [
            f"{type(estimator).__name__}: {title}",
            ", ".join(facts),
            *map("  ".join, zip(*padded, strict=True)),
            *[f"and {m - len(shown)} lighter"] * (m > len(shown)),
        ]
    )


def _counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"
