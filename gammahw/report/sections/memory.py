"""Kernels and Bode plots of the discrete and the continuous memory, and the gap between them."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gammahw.analog.analysis.memory_gap import AGREEMENT, MemoryGap
from gammahw.design.values import show_si
from gammahw.report import style
from gammahw.report.page import Block, Heading, Plot, Text
from gammahw.report.timeline import Timeline

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_TAPS = 5
_RANGE_DB = 80


def blocks(gap: MemoryGap, *, fitted: bool) -> list[Block]:
    reach, worst = gap.agrees_up_to[-1], gap.gaps[-1].max()
    where = "at every frequency" if worst <= AGREEMENT else f"up to {show_si(reach, 'Hz')}"
    finding = f"With the same weights they agree within {AGREEMENT:.0%} of the peak gain {where}"
    if not reach:
        finding = f"With the same weights they differ by over {AGREEMENT:.0%} throughout"
    text = (
        f"A ladder with 1/RC = μ · sample rate = {gap.mu * gap.sample_rate:,.6g} per "
        f"second has the mean depth of the discrete memory, {show_si(gap.depth, 's')}. "
        f"The two are different filters, and draw together only as μ falls. {finding}, and the "
        f"largest gap is {worst:.1%}."
    )
    if gap.memory.name != "gamma":
        rate = gap.memory.twin(gap.values).rate * gap.sample_rate
        text = (
            f"The continuous {gap.memory.title} memory with 1/RC = {rate:,.6g} per second is "
            f"another filter than the discrete one. {finding}, and the largest gap is {worst:.1%}."
        )
    elif gap.mu > 1:
        text += " Above μ = 1 the discrete stages are high-pass, which no RC ladder can follow."
    if fitted:
        text += " The circuit below therefore has a rate and weights of its own."
    caption = (
        "The discrete memory (solid) and the continuous one (dashed). The gap is the distance "
        "between their complex gains, as a fraction of the peak gain."
    )
    return [
        Heading("Discrete and continuous memory"),
        Text(text),
        Plot("memory", caption, partial(_draw, gap), (9, 5.6)),
    ]


def _draw(gap: MemoryGap, figure: "Figure") -> None:
    (kernels, gains), (gaps, phases) = figure.subplots(2, 2)
    taps = [k + 1 for k in style.spread(gap.order, _MAX_TAPS)]
    lines = [(k, f"x{k}", c) for k, c in zip(taps, style.tap_colours(len(taps)), strict=True)]
    _draw_kernels(gap, kernels, lines)
    with np.errstate(all="ignore"):
        levels = [20 * np.log10(np.abs(rows)) for rows in (gap.discrete, gap.continuous)]
    for row, label, colour in [*lines, (-1, "output", style.BAD)]:
        for level, rows, dashes in zip(
            levels, (gap.discrete, gap.continuous), ("-", "--"), strict=True
        ):
            name = label if dashes == "-" else None
            gains.plot(gap.hertz, level[row], dashes, color=colour, lw=1.1, label=name)
            phase = np.degrees(np.unwrap(np.angle(rows[row])))
            phases.plot(gap.hertz, phase, dashes, color=colour, lw=1.1)
        gaps.plot(gap.hertz, 100 * gap.gaps[row], color=colour, lw=1.1)
    gaps.axhline(100 * AGREEMENT, color=style.INK, ls=":", lw=1)
    low, high = gains.get_ylim()
    gains.set_ylim(max(low, min(high, 0) - _RANGE_DB), high)
    for axes, label in ((gains, "Gain, dB"), (phases, "Phase, degrees"), (gaps, "Gap, %")):
        axes.set(xscale="log", xlabel="Frequency, Hz", ylabel=label, xlim=gap.hertz[[0, -1]])
        axes.minorticks_off()
    style.legend_above(gains)


def _draw_kernels(gap: MemoryGap, axes: "Axes", lines: list[tuple[int, str, object]]) -> None:
    lags, smooth, sampled = gap.kernels()
    timeline = Timeline.of(gap.sample_rate, lags[-1])
    for row, _, colour in lines:
        axes.plot(lags * timeline.scale, smooth[row], "--", color=colour, lw=1.1)
        if sampled is not None:
            marker = "." if sampled.shape[1] < 80 else ""
            steps = np.arange(sampled.shape[1]) * timeline.scale
            style.waveform(axes, steps, sampled[row], color=colour, lw=1.1, marker=marker, ms=4)
    axes.set(xlabel=f"Lag, {timeline.unit}", ylabel="Kernel")
