"""Reports: one page of HTML that holds its own plots, and needs no network and no script."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from kowairo.runtime.outputs import Kind, replacing

# Okabe and Ito's colours, which colour-blind readers can tell apart
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]
# Known by the start of page.html's style sheet
PAGE = Kind.beginning(
    "a report by kowairo",
    rb"<!doctype html>.{,400}<style>"
    rb"\s+body \{ font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c;",
)


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    figure: Figure | None = None
    header: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()


def plots(count: int = 1) -> tuple[Figure, list[Any]]:
    """A figure with axes that share a scale of rates. Without pyplot, it needs no screen."""
    down = -(-count // 4)
    across = -(-count // down)
    figure = Figure((6.4 if count == 1 else 3.9 * across, 3.9 * down), layout="constrained")
    row = [figure.add_subplot(down, across, 1)]
    row += [figure.add_subplot(down, across, i + 1, sharey=row[0]) for i in range(1, count)]
    for axes in row:
        axes.set_prop_cycle(color=COLOURS)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return figure, row


def log_axis(axes: Any, ticks: Sequence[int], label: str) -> None:
    axes.set(xscale="log", xlabel=label)
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()


def write_page(path: Path, title: str, sections: Sequence[Section]) -> None:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    with replacing(path, PAGE) as draft:
        page = template.render(title=title, sections=sections, picture=_picture)
        draft.write_text(page, "utf-8", "backslashreplace")


def _picture(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
