"""What a notebook shows of a trace: its waveforms, peaks and overflows."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gammahw.report import style
from gammahw.report.page import Block, Page, Plot, Table
from gammahw.report.timeline import Timeline
from gammahw.simulation.result import Simulation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TOGETHER = {"u": "signals", "d": "signals", "output": "signals", "x": "taps", "w": "weights"}
_MOST_LINES, _MOST_PLOTS = 9, 8


def build(trace: Simulation) -> Page:
    groups: dict[str, list[str]] = {}
    for name in trace:
        if name != "time":
            stem = name.rstrip("0123456789_")
            groups.setdefault(_TOGETHER.get(stem, stem), []).append(name)
    runs = next((len(column) for column in trace.values() if column.ndim > 1), None)
    summary = [
        f"{trace.samples:,} samples; "
        + (f"{len(trace):,} recorded columns." if trace else "none is held in memory.")
    ]
    if runs:
        summary.append(f"The figures show the first of {runs:,} runs, and the table all of them.")
    blocks: list[Block] = [
        Plot(group, group.capitalize(), partial(_draw, trace, names), (9.0, 2.4))
        for group, names in list(groups.items())[:_MOST_PLOTS]
    ]
    rows = [
        (
            name,
            float(np.max(peak)),
            int(np.sum(trace.overflows[name])) if name in trace.overflows else None,
        )
        for name, peak in trace.peaks.items()
    ]
    if rows:
        blocks.append(Table(("Signal", "Peak", "Overflows"), rows))
    return Page("Trace", summary, blocks)


def _draw(trace: Simulation, names: list[str], figure: "Figure") -> None:
    axes, timeline = figure.subplots(), Timeline.of(trace.sample_rate, trace.samples)
    for place in style.spread(len(names), _MOST_LINES):
        values = style.bounded(np.atleast_2d(trace[names[place]])[0])
        times = np.linspace(0, trace.samples, len(values), endpoint=False) * timeline.scale
        style.waveform(axes, times, values, label=names[place], linewidth=0.9)
    axes.set_xlabel(timeline.label)
    style.legend_above(axes)
