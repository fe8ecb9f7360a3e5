"""Corners, temperatures and mismatch, as `tolerance` finds them in ngspice."""

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gammahw.analog.analysis.deviations import show_volts
from gammahw.analog.montecarlo.corners import Corner
from gammahw.analog.montecarlo.figures import figure_limits, passes
from gammahw.analog.montecarlo.simulated import SimulatedOutcome, moments
from gammahw.commands.tolerance import CORNER_FILE
from gammahw.report import style
from gammahw.report.page import Block, Heading, Plot, Table, Text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def percent(fraction: float | None, spec: str = ".4g") -> str | None:
    """None for a figure that is not known."""
    if fraction is None or not math.isfinite(fraction):
        return None
    return f"{100 * fraction:{spec}}%"


def summary(run: SimulatedOutcome) -> Iterator[str]:
    variants = run.variants
    conditions = [corner.built.condition for corner in run.corners]
    names = [*dict.fromkeys(each.corner for each in conditions if each.corner)]
    degrees = ", ".join(dict.fromkeys(f"{each.temperature:g}" for each in conditions))
    at = f"Corners: {', '.join(names)}, each at" if names else "Temperatures:"
    if conditions:
        yield f"{at} {degrees} °C."
    drawn = ", and draw the models' own random parameters" if variants.is_random else ""
    yield f"Trials run in ngspice at {variants.trial(0)}{drawn}."
    if tuned := [corner for corner in run.corners if corner.recovered is not None]:
        worst = max(tuned, key=lambda corner: corner.built.worst[0])
        retuned = [corner.retuned for corner in tuned if corner.retuned]
        tunings = [each.condition.tuning - 1 for each in retuned]
        yield (
            f"The largest error of gain and delay is {worst.built.worst[0]:.1%}, at "
            f"{worst.built.condition}. Retuning the {variants.control} recovers "
            f"{worst.recovered:.0%} of it. Changes of {min(tunings):+.0%} to {max(tunings):+.0%} "
            f"leave at most {max(each.worst[0] for each in retuned):.1%} at any corner."
        )
    figures = []
    if offset := moments(run.offsets[:, -1]):
        figures.append(
            f"the offset of {run.population.names[-1]} has σ = {show_volts(offset['sigma'])}"
        )
    if (depth := moments(run.depths)) and not variants.spec.retune:
        figures.append(f"the depth has σ = {depth['sigma']:.2%}")
    if figures:
        yield f"Over the trials, {' and '.join(figures)}."


def blocks(run: SimulatedOutcome) -> Iterator[Block]:
    control, limits = run.variants.control, figure_limits(run.design.limits)
    if not run.corners:
        return
    yield Heading("Corners")
    text = (
        "The parts are nominal. Errors of gain and delay, offsets and distortion are those of the "
        f"worst signal, as fractions of its swing. {CORNER_FILE} is the deck of the worst corner."
    )
    heads = ["Corner", "Depth", "Error", "Offset", "Distortion"]
    if control:
        text += (
            f" To retune is to change the {control} until the last tap has the design's depth, "
            "which is the analog side of adapting μ."
        )
        heads += ["Retuned by", "Error left", "Recovered"]
    yield Text(text)
    caption = "The error of gain and delay at each corner."
    yield Plot("tolerance-corners", caption, partial(_draw, run), (9.0, 3.4))
    rows = []
    for corner in run.corners:
        built, verdict = corner.built, "yes" if passes(corner.judged.worst, limits) else "no"
        row = [
            str(built.condition).replace(" and", ","),
            percent(built.depth - 1, "+.1f"),
            *map(percent, built.worst),
        ]
        if control:
            row += _retuned(corner)
        rows.append([*row, "not run" if corner.judged.unsolved else verdict])
    judged = "Within the limits, retuned" if run.variants.spec.retune else "Within the limits"
    yield Table([*heads, judged], rows)
    for found in (corner.judged for corner in run.corners if corner.judged.problem):
        yield Text(f"{found.condition}: {found.problem}.")


def _retuned(corner: Corner) -> list[str | None]:
    if corner.retuned is None:
        return [None] * 3
    change = percent(corner.retuned.condition.tuning - 1, "+.1f")
    return [change, percent(corner.retuned.worst[0]), percent(corner.recovered, ".0f")]


def _draw(run: SimulatedOutcome, figure: "Figure") -> None:
    axes, places = figure.subplots(), np.arange(len(run.corners))
    series = [("as built", style.HARDWARE, [corner.built for corner in run.corners])]
    if run.variants.control:
        retuned = [corner.retuned or corner.built for corner in run.corners]
        series.append((f"{run.variants.control} retuned", style.GOOD, retuned))
    width = 0.8 / len(series)
    for index, (label, colour, found) in enumerate(series):
        errors = [math.nan if each.problem else 100 * each.worst[0] for each in found]
        shift = width * (index + 0.5) - 0.4
        axes.bar(places + shift, errors, width, color=colour, label=label)
    axes.axhline(100 * run.design.limits.circuit, color=style.BAD, ls="--", label="circuit limit")
    conditions = [corner.built.condition for corner in run.corners]
    shown = style.spread(len(places), 25)
    labels = [f"{each.corner or ''}\n{each.temperature:g}".strip() for each in conditions]
    axes.set_xticks(list(shown), [labels[place] for place in shown])
    axes.set(xlabel="Corner, and temperature in °C", ylabel="Error, % of the swing")
    style.legend_above(axes)


def spread_blocks(run: SimulatedOutcome) -> Iterator[Block]:
    """The offsets of the trials in volts, and how far their controls were tuned."""
    names, rows = run.population.names, []
    for row in (1 + index for index in style.spread(len(names) - 1, 17)):
        if found := moments(run.offsets[:, row]):
            volts = found["mean"], found["sigma"], run.meter.nominal.swings[row]
            rows.append([names[row], *map(show_volts, volts)])
    if rows:
        yield Table(["Signal", "Mean offset", "σ of the offset", "Swing"], rows)
    if run.variants.spec.retune:
        least, most = run.tunings.min() - 1, run.tunings.max() - 1
        yield Text(
            f"Each trial's {run.variants.control} is retuned, by {least:+.1%} to {most:+.1%}."
        )
