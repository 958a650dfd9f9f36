"""The page that `study sharing` writes."""

from collections.abc import Sequence

from matplotlib import colormaps

from kowairo.evaluation.page import COLOURS, Section, log_axis, plots
from kowairo.evaluation.study import Row, draw, select, values

TIES = {"none": "Generic", "noise": "Ψ-shared", "loadings": "W-shared"}
GAUSSIANS = {"diag": "Diagonal", "full": "Full"}


def sections(rows: Sequence[Row], n_speakers: int) -> list[Section]:
    whole = select(rows, share=1.0)
    text = (
        f"{n_speakers} speakers, with {whole[0]['seconds']:.0f} s of speech each to train on, and "
        f"{whole[0]['clips']} test clips. The features are mel-cepstra 1 to 12 at 10 kHz. Bars are "
        "95% intervals that allow for errors coming in runs of one speaker. All the models are "
        "tested on the same clips, so their differences are surer than the bars suggest."
    )
    return [
        Section("Data", text),
        _by_size(select(whole, training="ML")),
        _by_amount(select(rows, training="ML")),
        _by_training(whole),
        _numbers(rows),
    ]


def _by_size(rows: Sequence[Row]) -> Section:
    figure, row = plots(len(TIES))
    for axes, (tie, title) in zip(row, TIES.items(), strict=True):
        for kind, line in zip(GAUSSIANS, ("--", ":"), strict=True):
            style = {"color": "black", "linestyle": line, "label": GAUSSIANS[kind]}
            draw(axes, select(rows, structure=kind), "parameters", **style)
        own = select(rows, structure=tie)
        for q in values(own, "factors"):
            colour = colormaps["plasma"](q / 12 - 0.1)
            draw(axes, select(own, factors=q), "parameters", color=colour, label=f"q = {q}")
        axes.set(title=title, xscale="log", xlabel="Free parameters of a speaker")
    row[0].set(ylabel="Identification error", ylim=(0, None))
    row[-1].legend(frameon=False, ncols=2)
    sizes = ", ".join(map(str, values(rows, "components")))
    return Section("Error against size (figures 3 to 5)", f"Along each line, M is {sizes}.", figure)


def _by_amount(rows: Sequence[Row]) -> Section:
    shares = sorted(values(rows, "share"))
    figure, row = plots(len(shares))
    for axes, share in zip(row, shares, strict=True):
        own = select(rows, share=share)
        draw(
            axes,
            select(own, structure="diag"),
            "components",
            color="black",
            linestyle="--",
            label="Diagonal",
        )
        for tie, title in TIES.items():
            draw(axes, select(own, structure=tie, factors=2), "components", label=title)
        axes.set_title(f"{own[0]['seconds']:.0f} s a speaker")
        log_axis(axes, values(own, "components"), "Components, M")
    row[0].set(ylabel="Identification error", ylim=(0, None))
    row[-1].legend(frameon=False)
    text = "The first eighth, the first quarter and all of the training speech, with q = 2."
    return Section("Error against the amount of speech (figure 6)", text, figure)


def _by_training(rows: Sequence[Row]) -> Section:
    figure, row = plots(len(TIES))
    table = []
    for axes, (tie, title) in zip(row, TIES.items(), strict=True):
        before, after = (select(rows, structure=tie, factors=6, training=t) for t in ("ML", "MCE"))
        draw(
            axes,
            before,
            "components",
            color=COLOURS[-1],
            linestyle="--",
            label="Maximum likelihood",
        )
        draw(axes, after, "components", label="After MCE")
        axes.set_title(title)
        log_axis(axes, values(before, "components"), "Components, M")
        for old, new in zip(before, after, strict=True):
            change = f"{new['errors'] / old['errors'] - 1:+.0%}" if old["errors"] else ""
            rates = (f"{row['error']:.2%}" for row in (old, new))
            table.append((title, old["components"], *rates, change, f"{new['p_value']:.2g}"))
    row[0].set(ylabel="Identification error", ylim=(0, None))
    row[-1].legend(frameon=False)
    header = "Structure", "M", "Before", "After", "Change", "p"
    text = "With q = 6. p is from a two-sided sign test on the clips where the two differ."
    return Section("Before and after MCE (figures 7 to 9)", text, figure, header, table)


def _numbers(rows: Sequence[Row]) -> Section:
    header = "Structure", "M", "q", "Seconds", "Training", "Parameters", "Error", "95% interval"
    table = [
        (
            (TIES | GAUSSIANS)[row["structure"]],
            *(row["components"], row["factors"] or "", f"{row['seconds']:.0f}", row["training"]),
            *(row["parameters"], f"{row['error']:.2%}", f"{row['low']:.1%} to {row['high']:.1%}"),
        )
        for row in rows
    ]
    return Section(
        "All the numbers", "They are also in the CSV file beside this page.", None, header, table
    )
