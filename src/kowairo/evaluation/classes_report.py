"""The page that `study adaptation` writes."""

from collections.abc import Sequence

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


def parabola(rows: Sequence[Row]) -> tuple[Array, Array]:
    """Word error as a quadratic in log C, over the range that was measured."""
    counts, errors = np.array([(row["classes"], row["error"]) for row in rows]).T
    dense = np.geomspace(counts.min(), counts.max(), 100)
    if len(rows) < 3:
        return dense, np.interp(dense, counts, errors)
    return dense, Polynomial.fit(np.log(counts), errors, 2)(np.log(dense))


def best_count(rows: Sequence[Row]) -> float:
    counts, errors = parabola(rows)
    return float(counts[errors.argmin()])


def sections(rows: Sequence[Row], n_speakers: int, alpha: float) -> list[Section]:
    who = "One speaker" if n_speakers == 1 else f"{n_speakers} speakers, each adapted to alone,"
    text = f"{who} and {rows[0]['words']:,} test words. Bars are 95% intervals."
    header = "Utterances", "System", "Classes", "Word error", "95% interval"
    table = [
        (
            r["utterances"],
            r["system"],
            f"{r['classes']:g}",
            f"{r['error']:.1%}",
            f"{r['low']:.1%} to {r['high']:.1%}",
        )
        for r in rows
    ]
    return [
        Section("Data", text),
        _by_amount(rows),
        _by_count(rows, alpha),
        _calibration(rows),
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
    draw(
        axes, one := select(rows, system="fixed", classes=1), "utterances", label="MLLR, one class"
    )
    draw(axes, select(rows, system="mdl"), "utterances", label="MLLR, classes by MDL")
    draw(axes, select(rows, system="default"), "utterances", label="With MAP and VFS, the default")
    for system, label, line in (
        ("unadapted", "Unadapted", "--"),
        ("dependent", "Speaker-dependent", ":"),
    ):
        axes.axhline(
            select(rows, system=system)[0]["error"], color="black", linestyle=line, label=label
        )
    log_axis(axes, values(one, "utterances"), "Utterances adapted on")
    axes.set(ylabel="Word error")
    figure.legend(frameon=False, loc="outside lower center", ncols=3, fontsize="small")
    text = (
        "The speaker-dependent reference re-estimates the means and mixture weights on all the "
        "speech, with priors of one frame. It keeps the model's structure and variances."
    )
    return Section("Word error against the amount of speech (figure 1)", text, figure)


def _by_count(rows: Sequence[Row], alpha: float) -> Section:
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
    panels[0].set(ylabel="Word error")
    figure.legend(
        *panels[0].get_legend_handles_labels(), frameon=False, loc="outside lower center", ncols=5
    )
    text = f"MLLR alone, with each class drawn towards its parent. MDL has α = {alpha:g}."
    return Section("Word error against the number of classes (figure 2)", text, figure)


def _calibration(rows: Sequence[Row]) -> Section:
    table = [
        (n, f"{best_count(select(rows, system='fixed', utterances=n)):.0f}", f"{row['alpha']:g}")
        for row in select(rows, system="mdl")
        for n in [row["utterances"]]
    ]
    text = (
        "The paper fixes α by experiment at one amount of speech. Take the row nearest to your own "
        "amount, and adapt with --classes mdl --alpha α. A flat parabola says little."
    )
    return Section(
        "Calibrating α", text, None, ("Utterances", "Best count, by the parabola", "α"), table
    )
