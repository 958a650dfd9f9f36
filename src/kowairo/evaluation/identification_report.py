"""The page that `evaluate` writes."""

from pathlib import Path
from statistics import NormalDist

import numpy as np
from matplotlib.ticker import PercentFormatter

from kowairo.evaluation.metrics import TARGET_PRIOR, Detection
from kowairo.evaluation.page import COLOURS, Section, plots, write_page
from kowairo.evaluation.trials import Trials
from kowairo.records.rates import Rate
from kowairo.runtime.arrays import Array

_TICKS = np.array([0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.4])
_MOST_ROWS = 25


def write(result: Trials, path: Path) -> None:
    text = (
        f"Each clip also serves as a stranger's, with its speaker taken out of the library. "
        f"{100 * (1 - result.threshold):.3g}% of strangers may be named. The intervals allow for "
        f"errors coming in runs of one speaker. The detection cost has a target prior of "
        f"{TARGET_PRIOR}."
    )
    header = "Measure", "Value", "95% interval", "Clips"
    sections = [Section("Summary", text, header=header, rows=result.summary())]
    if result.parts:
        columns, values = result.comparison()
        text = "What each part would do alone, and the two together."
        titles = [column.capitalize() for column in columns]
        sections.append(Section("Mixtures and encoder", text, header=titles, rows=values))
    if result.verification:
        sections += [_verification(result.verification), _open_set(result)]
    sections += [_by_length(result), _confusions(result)]
    if result.failures:
        rows = result.failures[:_MOST_ROWS]
        text = f"{len(result.failures)} in all. A test clip among them counts as an error."
        sections.append(Section("Not used", text, header=("What", "Cause"), rows=rows))
    write_page(path, "Speaker identification", sections)


def _probit(rates: Array) -> Array:
    return np.vectorize(NormalDist().inv_cdf)(np.clip(rates, 1e-5, 1 - 1e-5))


def _verification(curve: Detection) -> Section:
    figure, (axes,) = plots()
    turns = np.diff(curve.misses, prepend=2) != 0
    turns |= np.roll(turns, -1)
    axes.plot(_probit(curve.false_accepts[turns]), _probit(curve.misses[turns]))
    equal = _probit(np.clip([curve.equal_error], 0.0005, 0.6))
    axes.plot(equal, equal, "o", label=f"Equal error, {curve.equal_error:.1%}", clip_on=False)
    for axis in axes.xaxis, axes.yaxis:
        axis.set_ticks(_probit(_TICKS), [f"{100 * tick:g}%" for tick in _TICKS])
    limits = _probit(np.array([0.0005, 0.6]))
    axes.set(xlim=limits, ylim=limits, xlabel="False claims accepted", ylabel="True claims refused")
    axes.legend(frameon=False)
    return Section("Verification", "The DET curve. Lower and further left is better.", figure)


def _open_set(result: Trials) -> Section:
    right = np.array([clip.score if clip.answer == clip.speaker else -1 for clip in result.known])
    curve = Detection.of(right, np.array([clip.score for clip in result.strangers]))
    figure, (axes,) = plots()
    axes.plot(curve.false_accepts[:-1], curve.misses[:-1])
    axes.plot(result.admitted.value, result.missed.value, "o", label="This setting", clip_on=False)
    axes.set(xlim=(0, max(0.3, 1.2 * result.admitted.value)), ylim=(0, 1))
    axes.set(xlabel="Strangers given a name", ylabel="Speakers missed or misnamed")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(frameon=False)
    text = "--strangers moves the point along the curve, as does calibrating the library."
    return Section("Strangers against speakers", text, figure)


def _by_length(result: Trials) -> Section:
    clips = sorted((clip for clip in result.known if clip.answer), key=lambda clip: clip.seconds)
    count = min(max(len(clips) // 50, 1), 6)
    groups = [clips[len(clips) * i // count : len(clips) * (i + 1) // count] for i in range(count)]
    figure, (axes,) = plots()
    for group in filter(None, groups):
        rate = Rate.of([c.answer != c.speaker for c in group], [c.speaker for c in group])
        reach = [[max(rate.value - rate.low, 0)], [max(rate.high - rate.value, 0)]]
        axes.errorbar(
            group[len(group) // 2].seconds, rate.value, reach, fmt="o", color=COLOURS[0], capsize=3
        )
    axes.set(xlabel="Seconds of speech in the clip", ylabel="Closed-set error", ylim=(0, None))
    return Section("Error against clip length", "Groups of equal size, with 95% intervals.", figure)


def _confusions(result: Trials) -> Section:
    text = f"{len(result.confusions)} pairs in all." if result.confusions else "There were none."
    header = "Speaker", "Taken for", "Clips"
    return Section("Confusions", text, header=header, rows=result.confusions[:_MOST_ROWS])
