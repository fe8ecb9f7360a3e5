"""A segment of the float and the fixed-point run, overlaid, with their errors."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gammahw.report import style
from gammahw.report.page import Block, Heading, Plot
from gammahw.report.timeline import Timeline
from gammahw.studies.records.comparison import Excerpt

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def blocks(excerpt: Excerpt, sample_rate: float | None) -> list[Block]:
    last = excerpt.start + len(excerpt.u) - 1
    when = f" {excerpt.start / sample_rate:.4g} s into the record" if sample_rate else ""
    caption = (
        f"Samples {excerpt.start:,} to {last:,}, an active segment{when}, with any offsets "
        "subtracted."
    )
    return [
        Heading("Waveforms"),
        Plot("waveforms", caption, partial(_draw, excerpt, sample_rate), (9, 4.4)),
    ]


def _draw(excerpt: Excerpt, sample_rate: float | None, figure: "Figure") -> None:
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    timeline = Timeline.of(sample_rate, len(excerpt.u))
    times = np.arange(len(excerpt.u)) * timeline.scale
    floating, fixed = style.bounded(excerpt.floating["output"]), excerpt.fixed["output"]
    name, target = ("input", excerpt.u) if excerpt.d is None else ("desired", excerpt.d)
    if excerpt.d is not None or np.ptp(target) < 4 * np.ptp(fixed):  # else it dwarfs the output
        style.waveform(top, times, target, color=style.TARGET, lw=0.8, label=name)
    style.waveform(top, times, floating, color=style.REFERENCE, lw=2, label="float")
    style.waveform(top, times, fixed, color=style.HARDWARE, lw=1, label="fixed point")
    if excerpt.d is not None:
        error = excerpt.d - floating
        style.waveform(bottom, times, error, color=style.TARGET, lw=0.8, label="desired − float")
    style.waveform(bottom, times, fixed - floating, color=style.BAD, lw=1, label="fixed − float")
    top.set(ylabel="Output")
    bottom.set(ylabel="Error", xlabel=f"Time into the segment, {timeline.unit}")
    bottom.margins(x=0)
    for axes in (top, bottom):
        style.legend_above(axes)
