"""A plot of who spoke when."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from itertools import cycle
from os import PathLike
from pathlib import Path
from typing import Any

from matplotlib import font_manager, rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MultipleLocator

from kowairo.diarization.turns import Turn
from kowairo.errors import UsageError
from kowairo.evaluation.page import COLOURS
from kowairo.runtime.outputs import Kind, check_output, replacing
from kowairo.runtime.text import printable

MAX_RECORDINGS = 30
_FORMATS = {".png": "Software", ".svg": "Creator", ".pdf": "Creator"}  # and the field that we sign
_PLOT = Kind.beginning(
    "a plot by kowairo",
    rb"\x89PNG.{,200}Software\0kowairo|<\?xml.{,1000}<dc:title>kowairo<|%PDF.*/Creator \(kowairo\)",
)
_STEPS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 36000)  # seconds between ticks
_LETTERS = 40
# For names in scripts that Matplotlib's own font lacks
_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Yu Gothic", "Arial Unicode MS", "IPAGothic")


def check_plot(path: Path, recordings: int, inputs: Iterable[object] = ()) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"{path}: a plot's name must end in one of {', '.join(_FORMATS)}.")
    if recordings > MAX_RECORDINGS:
        raise UsageError(f"A plot takes up to {MAX_RECORDINGS} recordings, not {recordings}.")
    check_output(path, _PLOT, inputs)


def plot_turns(turns: Iterable[Turn], path: str | PathLike[str]) -> None:
    """A timeline for each recording, with a row for each speaker, as PNG, SVG or PDF."""
    recordings: dict[str, dict[str, list[Turn]]] = defaultdict(lambda: defaultdict(list))
    for turn in turns:
        if turn.speaker is not None:
            recordings[turn.id][turn.speaker].append(turn)
    check_plot(path := Path(path), len(recordings))
    recordings = recordings or {"No speech": {}}
    heights = [min(0.9 + 0.32 * len(speakers), 16) for speakers in recordings.values()]
    fonts = [font for font in _FONTS if font in font_manager.get_font_names()]
    style: Any = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}
    with rc_context(style | {"font.family": ["DejaVu Sans", *fonts]}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((10, sum(heights)), layout="constrained")
        panels = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        for axes, (title, speakers) in zip(panels, recordings.items(), strict=True):
            _draw(axes, title, speakers)
        with replacing(path, _PLOT) as draft:
            suffix = path.suffix.lower()
            figure.savefig(
                draft, dpi=130, format=suffix[1:], metadata={_FORMATS[suffix]: "kowairo"}
            )


def _draw(axes: Any, title: str, speakers: dict[str, list[Turn]]) -> None:
    totals = []
    for row, (turns, colour) in enumerate(zip(speakers.values(), cycle(COLOURS))):
        spans = [(turn.start, turn.end - turn.start) for turn in turns]
        axes.broken_barh(spans, (row - 0.36, 0.72), facecolor=colour, linewidth=0)
        totals.append(_clock(sum(length for _, length in spans)))
    end = max((turn.end for turns in speakers.values() for turn in turns), default=1)
    axes.set(xlim=(0, end), ylim=(max(len(speakers), 1) - 0.4, -0.6), axisbelow=True)
    axes.set_title(printable(title[-2 * _LETTERS :]), loc="left", size=10)
    names = [name if len(name) <= _LETTERS else name[:_LETTERS] + "…" for name in speakers]
    axes.set_yticks(range(len(names)), map(printable, names))
    right = axes.secondary_yaxis("right")
    right.set_yticks(range(len(names)), totals, color="#555555")
    for side in axes, right:
        side.tick_params(axis="y", length=0)
        side.spines[["top", "left", "right"]].set_visible(False)
    axes.xaxis.set_major_locator(MultipleLocator(next((s for s in _STEPS if end < 12 * s), end)))
    axes.xaxis.set_major_formatter(lambda seconds, _: _clock(seconds))
    axes.grid(axis="x", alpha=0.25)


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes > 59 else f"{minutes}:{rest:02}"
    )
