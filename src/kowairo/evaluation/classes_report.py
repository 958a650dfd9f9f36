"""The page that `study adaptation` writes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from kowairo.evaluation.page import COLOURS, Section, log_axis, plots
from kowairo.evaluation.study import Row, draw, select, values
from kowairo.runtime.arrays import Array

_CRITERIA = {
    "mdl": ("MDL, the paper's", "*"),
    "textbook": ("MDL, textbook", "s"),
    "heldout": ("Held-out", "D"),
}
_ESTIMATORS = {"ml": "the paper's estimator", "map": "our estimator"}
_TICKS = (0, 0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1)
_HOW = {
    "ml": "MLLR alone, by maximum likelihood with no prior.",
    "map": "MLLR alone, with each class drawn towards its parent.",
}


def parabola(rows: Sequence[Row]) -> tuple[Array, Array]:
    """Word error as a quadratic in log C, over the range that was measured."""
    counts, errors = np.array([(row["classes"], row["error"]) for row in rows]).T
    dense = np.geomspace(counts.min(), counts.max(), 100)
    if len(rows) < 3:
        return dense, np.interp(dense, counts, errors)
    return dense, Polynomial.fit(np.log(counts), errors, 2)(np.log(dense))


def best_count(rows: Sequence[Row]) -> float:
    """The fewest classes with the fewest errors."""
    return float(min(rows, key=lambda row: (row["errors"], row["classes"]))["classes"])


def sections(
    rows: Sequence[Row], n_speakers: int, alphas: dict[str, float], fixed_at: int | None
) -> list[Section]:
    """`alphas` has each estimator's α, which was `fixed_at` that amount, or else was given."""
    who = "One speaker" if n_speakers == 1 else f"{n_speakers} speakers, each adapted to alone,"
    text = f"{who} and {rows[0]['words']:,} test words. Bars are 95% intervals."
    header = "Utterances", "System", "Estimator", "Classes", "Word error", "95% interval"
    table = [
        (
            r["utterances"],
            r["system"],
            r["estimator"],
            f"{r['classes']:g}",
            f"{r['error']:.1%}",
            f"{r['low']:.1%} to {r['high']:.1%}",
        )
        for r in rows
    ]
    return [
        Section("Data", text),
        _by_amount(rows),
        *(_by_count(select(rows, estimator=name), name, alphas[name]) for name in _ESTIMATORS),
        _calibration(rows, fixed_at),
        Section(
            "All the numbers",
            "They are also in the CSV file beside this page.",
            None,
            header,
            table,
        ),
    ]


def _by_amount(rows: Sequence[Row]) -> Section:
    figure, (axes,) = plots()
    for colour, (name, whose) in zip(COLOURS, _ESTIMATORS.items(), strict=False):
        one = select(rows, system="fixed", classes=1, estimator=name)
        draw(axes, one, "utterances", color=colour, linestyle="--", label=f"One class, {whose}")
        chosen = select(rows, system="mdl", estimator=name)
        draw(axes, chosen, "utterances", color=colour, label=f"Classes by MDL, {whose}")
    default = select(rows, system="default")
    draw(axes, default, "utterances", color=COLOURS[2], label="With MAP, the default")
    for system, label, line in (
        ("unadapted", "Unadapted", "--"),
        ("dependent", "Speaker-dependent", ":"),
    ):
        axes.axhline(
            select(rows, system=system)[0]["error"], color="black", linestyle=line, label=label
        )
    log_axis(axes, values(one, "utterances"), "Utterances adapted on")
    _error_axis(axes)
    figure.legend(frameon=False, loc="outside lower center", ncols=2, fontsize="small")
    text = (
        "The speaker-dependent reference re-estimates the means and mixture weights on all the "
        "speech, with priors of one frame. It keeps the model's structure and variances."
    )
    return Section("Word error against the amount of speech (figure 1)", text, figure)


def _by_count(rows: Sequence[Row], estimator: str, alpha: float) -> Section:
    amounts = values(select(rows, system="fixed"), "utterances")
    figure, panels = plots(len(amounts))
    for axes, amount in zip(panels, amounts, strict=True):
        fixed = select(rows, system="fixed", utterances=amount)
        draw(axes, fixed, "classes", linestyle="", color=COLOURS[-1], label="A fixed count")
        axes.plot(*parabola(fixed), color=COLOURS[-1], linewidth=1, label="Fitted parabola")
        for (system, (label, marker)), colour in zip(_CRITERIA.items(), COLOURS, strict=False):
            (row,) = select(rows, system=system, utterances=amount)
            style = {"color": colour, "markersize": 11, "fillstyle": "none", "label": label}
            axes.plot(row["classes"], row["error"], marker, **style)
        axes.set_title(f"{amount} utterance{'s' * (amount > 1)}")
        log_axis(axes, [int(count) for count in values(fixed, "classes")], "Classes, C")
    _error_axis(panels[0])
    figure.legend(
        *panels[0].get_legend_handles_labels(), frameon=False, loc="outside lower center", ncols=5
    )
    text = f"{_HOW[estimator]} The criteria choose among these counts. MDL has α = {alpha:g}."
    title = f"Word error against the number of classes, with {_ESTIMATORS[estimator]} (figure 2)"
    return Section(title, text, figure)


def _error_axis(axes: Any) -> None:
    """Logarithmic but for its foot, since too many classes can give several times the errors."""
    limits = np.array([panel.dataLim.intervaly for panel in axes.figure.axes])
    axes.set_yscale("symlog", linthresh=0.02)
    axes.set_yticks(_TICKS, [f"{tick:.0%}" for tick in _TICKS])
    axes.set(ylabel="Word error", ylim=(0.9 * limits.min(), 1.1 * limits.max() + 0.01))


def _calibration(rows: Sequence[Row], fixed_at: int | None) -> Section:
    table = []
    for name, whose in _ESTIMATORS.items():
        for chosen in select(rows, system="mdl", estimator=name):
            fixed = select(rows, system="fixed", estimator=name, utterances=chosen["utterances"])
            (best,) = select(fixed, classes=best_count(fixed))
            found = (f"{row['classes']:g} ({row['error']:.1%})" for row in (best, chosen))
            table.append((whose.capitalize(), chosen["utterances"], *found, f"{chosen['alpha']:g}"))
    how = "as it was given" if fixed_at is None else f"fixed at {fixed_at} utterances"
    text = (
        f"MDL chooses with one α at every amount, {how}. The last column is the α that would have "
        "come nearest to the best count. To use one, adapt with --estimator ml or map and --alpha."
    )
    header = "Estimator", "Utterances", "Best count", "MDL's count", "α for the best"
    return Section("Does MDL find the best count?", text, None, header, table)
