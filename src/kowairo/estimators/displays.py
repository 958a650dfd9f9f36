"""Plots in scikit-learn's `Display` style. Matplotlib is loaded only when one is drawn."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from kowairo.estimators.base import MixtureEstimator
from kowairo.estimators.checks import check_choice, check_table
from kowairo.estimators.selection import CRITERIA, Selection
from kowairo.mixture.devices import on_host
from kowairo.mixture.estep import labels
from kowairo.mixture.expectations import conditional_means
from kowairo.mixture.model import Mixture
from kowairo.mixture.plane import parting_axes
from kowairo.mixture.rows import Rows
from kowairo.runtime.arrays import Array

_NAMED_FAMILIES = 8
_MOST_POINTS = 5000
_MARKERS = "os^Dv<>P"


class CriterionDisplay:
    """The criterion against the number of components, with a line for each family.

    A factor family shows its best number of factors. Collapsed fits are left out, and a hollow
    marker is a fit that was stopped early, whose criterion could still fall a little.

    Parameters
    ----------
    table : list of dict
        As `select_mixture` returns it.
    criterion : {"bic", "aic", "icl"}

    Attributes
    ----------
    lines_ : dict
        Each family's line, the best first.
    ax_, figure_
    """

    def __init__(self, table: Sequence[dict[str, Any]], *, criterion: str = "bic") -> None:
        self.table = table
        self.criterion = criterion

    @classmethod
    def from_selection(
        cls, selection: Selection, *, criterion: str = "bic", ax: Any = None
    ) -> Self:
        """Plot the result of `select_mixture`."""
        return cls(selection.table, criterion=criterion).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        check_choice("criterion", key := self.criterion, CRITERIA)
        rows = sorted((row for row in self.table if not row["collapsed"]), key=lambda r: r[key])
        if not rows:
            raise ValueError("Every fit in the table has collapsed, so there is nothing to plot.")
        curves: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
        for row in rows:
            curves[row["family"]].setdefault(row["n_components"], row)
        ax = self.ax_ = _axes(ax)
        self.figure_, self.lines_ = ax.figure, {}
        for rank, (family, curve) in enumerate(curves.items()):
            sizes = sorted(curve)
            values = [curve[size][key] for size in sizes]
            if rank < _NAMED_FAMILIES:
                colour, marker = f"C{rank + (rank >= 7)}", _MARKERS[rank]  # C7 is grey
                (line,) = ax.plot(sizes, values, color=colour, marker=marker, label=family, lw=1.2)
                faces = [colour if curve[size]["converged"] else "white" for size in sizes]
                ax.scatter(sizes, values, c=faces, edgecolors=colour, marker=marker, zorder=3)
            else:
                label = f"{len(curves) - rank} others" if rank == _NAMED_FAMILIES else None
                (line,) = ax.plot(sizes, values, ".-", color="0.8", lw=0.8, zorder=1, label=label)
            self.lines_[family] = line

        least, worst = rows[0][key], max(row[key] for row in next(iter(curves.values())).values())
        span = max(min(worst, np.percentile([row[key] for row in rows], 75)) - least, 10)
        if len(curves) > _NAMED_FAMILIES:  # the worst would flatten the rest
            ax.set_ylim(least - 0.06 * span, least + 1.1 * span)
        ax.set(xlabel="Components", ylabel=f"{key.upper()} (lower is better)")
        ax.set_title(f"Best: {rows[0]['family']} with {rows[0]['n_components']}")
        ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        return self


class ClusterDisplay:
    """The rows and the components' ellipses, in the plane that parts the components best.

    Parameters
    ----------
    points : array of shape (n_points, 2)
    labels : array of shape (n_points,)
    means, covariances : array of shape (n_components, 2) and (n_components, 2, 2)
    dof : array of shape (n_components,), optional
    axis_names : pair of str

    Attributes
    ----------
    axes_ : array of shape (2, n_features)
        From `from_estimator`: a row's point is `axes_ @ row`.
    ellipses_ : list
    scatter_, ax_, figure_
    """

    axes_: Array

    def __init__(
        self,
        *,
        points: Array,
        labels: Array,
        means: Array,
        covariances: Array,
        dof: Array | None = None,
        axis_names: Sequence[str] = ("", ""),
    ) -> None:
        self.points, self.labels = points, labels
        self.means, self.covariances, self.dof = means, covariances, dof
        self.axis_names = axis_names

    @classmethod
    def from_estimator(
        cls, estimator: MixtureEstimator, X: Any, *, coverage: float = 0.9, ax: Any = None
    ) -> Self:
        """Plot a fitted mixture with up to 5,000 rows. A missing value is drawn at its mean."""
        if not isinstance(estimator, MixtureEstimator):
            raise ValueError(f"estimator must be one of kowairo's mixtures, not {estimator!r}.")
        check_is_fitted(estimator)
        values, mixture = check_table(estimator, X, reset=False), estimator._mixture()
        if (d := values.shape[1]) < 2:
            raise ValueError("A plane needs two columns, but X has one.")
        chosen = np.random.default_rng(0).choice(len(values), min(len(values), _MOST_POINTS), False)
        values = np.asarray(on_host(values[np.sort(chosen)]), float)
        names = list(getattr(estimator, "feature_names_in_", [f"x{j}" for j in range(d)]))
        axes = np.eye(2) if d == 2 else parting_axes(mixture)
        display = cls(
            points=conditional_means(mixture.density, values) @ axes.T,
            labels=labels(mixture.density, Rows(values, portable=True)),
            means=mixture.means @ axes.T,
            covariances=np.resize(
                axes @ mixture.covariance.matrices @ axes.T, (len(mixture.means), 2, 2)
            ),
            dof=mixture.dof,
            axis_names=names if d == 2 else _axis_names(axes, mixture, names),
        )
        display.axes_ = axes
        return display.plot(ax, coverage=coverage)

    def plot(self, ax: Any = None, *, coverage: float = 0.9) -> Self:
        """Each ellipse holds this share of its component."""
        from matplotlib import colormaps
        from matplotlib.patches import Ellipse

        if not 0 < coverage < 1:
            raise ValueError(f"coverage must be between 0 and 1, not {coverage}.")
        m, tail = len(self.means), -2 * np.log1p(-coverage)
        radii = np.full(m, tail) if self.dof is None else self.dof * np.expm1(tail / self.dof)
        colours = colormaps["tab10" if m <= 10 else "tab20"](np.arange(m) % 20)
        ax = self.ax_ = _axes(ax)
        self.figure_, self.ellipses_ = ax.figure, []
        size = np.clip(6000 / len(self.points), 3, 18)
        self.scatter_ = ax.scatter(*self.points.T, s=size, c=colours[self.labels], alpha=0.7, lw=0)
        for k, (spreads, axes) in enumerate(zip(*np.linalg.eigh(self.covariances), strict=True)):
            width, height = 2 * np.sqrt(radii[k] * spreads)
            angle = np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
            outline = Ellipse(self.means[k], width, height, angle=angle, ec=colours[k], fill=False)
            self.ellipses_.append(ax.add_patch(outline))
            box = {"boxstyle": "circle,pad=0.15", "fc": "white", "ec": colours[k]}
            ax.text(*self.means[k], str(k), ha="center", va="center", bbox=box)
        ax.set(xlabel=self.axis_names[0], ylabel=self.axis_names[1])
        ax.autoscale_view()
        return self


def _axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _axis_names(axes: Array, mixture: Mixture, columns: list[str]) -> list[str]:
    """Each with the two columns that weigh most in it."""
    sizes = np.abs(axes) * np.sqrt(mixture.covariance.variances.mean(axis=0))
    return [
        f"Direction {k} (mostly {', '.join(columns[j] for j in np.argsort(-own)[:2])})"
        for k, own in enumerate(sizes, 1)
    ]
