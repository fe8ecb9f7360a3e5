"""μ's paths over the Wiener profile, theory beside measurement, and limit cycles."""

import json
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gammahw.report import style
from gammahw.report.page import Block, Code, Heading, Plot, Table, Text
from gammahw.report.timeline import Timeline
from gammahw.studies.filters.insights import Insights, Paths
from gammahw.studies.filters.theory import Pair

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def paths(found: Insights, sample_rate: float | None) -> list[Block]:
    blocks: list[Block] = []
    for each in found.paths:
        symbol = each.parameter.symbol
        caption = (
            f"One test case's {symbol} with too few fraction bits, the other signals wide. The "
            f"Wiener profile is the least error that constant weights reach at each {symbol}; each "
            "run ends at its mark."
        )
        if len(found.paths) > 1:
            caption += " The profile holds the other parameter, so a run can pass below it."
        plot = Plot(
            f"{each.parameter.name}-paths",
            caption,
            partial(_draw_paths, each, sample_rate),
            (9, 3.8),
        )
        blocks += [Heading(f"Where {symbol} goes"), plot]
    return blocks


def _draw_paths(found: Paths, sample_rate: float | None, figure: "Figure") -> None:
    course, profile = figure.subplots(1, 2)
    timeline = Timeline.of(sample_rate, found.runs[0].samples[-1])
    profile.plot(*found.profile, color=style.INK, lw=1.5, label="Wiener profile")
    for path, colour in zip(found.runs, style.SERIES, strict=False):
        width = 2.6 if path.label == "float" else 1.1
        errors = np.where(path.errors_db < 40, path.errors_db, np.nan)
        course.plot(
            path.samples * timeline.scale,
            style.bounded(path.values),
            color=colour,
            lw=width,
            label=path.label,
        )
        profile.plot(path.values, errors, color=colour, lw=width / 2, alpha=0.7)
        profile.plot(path.values[-1], errors[-1], "o", color=colour, ms=3 + 2 * width)
    course.set(xscale="log", xlabel=timeline.label, ylabel=found.parameter.symbol)
    profile.set(xlabel=found.parameter.symbol, ylabel="MSE, dB")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)


def theory(found: Insights) -> list[Block]:
    blocks: list[Block] = [Heading("Theory beside measurement")]
    if found.parameter_bits:
        blocks += [
            Text(
                "A parameter may be δ from its best value within the limit on loss, and learns "
                "with a time constant of τ samples. So its register needs log₂(τ / 2δ) fraction "
                "bits with a floor, and its operand about log₂(1 / δ) to nearest. Both take "
                "the weights to follow it at once."
            ),
            Table(
                ["Parameter", "δ", "τ", "Floor: theory", "measured", "Operand: theory", "measured"],
                [
                    [
                        row.parameter,
                        row.half_width,
                        round(row.time_constant),
                        *(n for p in (row.floor, row.operand) for n in _both(p, 1)),
                    ]
                    for row in found.parameter_bits
                ],
            ),
        ]
    if found.floor_biases:
        blocks += [
            Text(
                "A floor takes half an LSB from every update, which leaves a parameter low by "
                "LSB / (2 · step · H). H is the curvature of the Wiener profile, times the scale "
                "of the gradient's form. That holds once the weights have settled too, and while "
                "the parameter stays near its valley's floor."
            ),
            Table(
                ["Parameter", "Fraction bits", "Predicted bias", "Measured"],
                [
                    [row.parameter, row.fraction_bits, *_both(row.bias)]
                    for row in found.floor_biases
                ],
            ),
        ]
    if found.taps:
        columns = ("Bias", "Dead band", "Noise")
        blocks += [
            Text(
                "The last tap's errors in LSB, frozen where the filter settles. The noise is "
                "predicted for independent errors, so it is too low where increments are under an "
                "LSB, and for stochastic rounding, whose stages share one dither."
            ),
            Table(
                [
                    "Rounding",
                    *(head for name in columns for head in (f"{name}: theory", "measured")),
                ],
                [
                    [
                        f"{row.rounding}, error feedback" if row.error_feedback else row.rounding,
                        *(n for p in (row.bias, row.dead_band, row.noise) for n in _both(p, 2)),
                    ]
                    for row in found.taps
                ],
            ),
        ]
    blocks += [
        Text(
            "Ranges. The worst case is the L1 bound for any input with the observed peak, with the "
            "memory and the weights where they settle; a run can pass it on the way there."
        ),
        Table(
            ["Signal", "Format", "Observed peak", "Worst case"],
            [[r.signal, r.format.describe(), r.observed, r.worst_case] for r in found.ranges],
        ),
    ]
    if found.steps:
        blocks += [
            Text(
                "The steps' limits, with the delay counted: 2 / (3 · Σ E[x²]) for the weights and "
                "δ / (K · E[g²]) for a parameter, each over 1 + delay / 4. δ is the distance of "
                "the poles from the unit circle. Twice the level quarters the limits."
            ),
            Table(
                ["Step", "Value", "Predicted limit", "Largest that ran stably", "Margin"],
                [
                    [row.key, row.step, *_both(row.limit), f"{row.limit.measured / row.step:g}×"]
                    for row in found.steps
                ],
            ),
        ]
    return blocks


def _both(pair: Pair | None, digits: int | None = None) -> list[float | None]:
    both = [pair.predicted, pair.measured] if pair else [None, None]
    return [value if value is None or digits is None else round(value, digits) for value in both]


def limit_cycles(found: Insights) -> list[Block]:
    cycles, heading = found.limit_cycles, Heading("Limit cycles")
    if not cycles:
        return [heading, Text("With no input, none of the random states that were tried repeats.")]
    symbols = {"mu": "μ", "nu": "ν"}
    names = [name for name in symbols if getattr(cycles[0], name) is not None]
    rows = [[c.period, *(getattr(c, n) for n in names), c.amplitude, c.output_peak] for c in cycles]
    state = {name: np.asarray(values).tolist() for name, values in cycles[0].state.items()}
    return [
        heading,
        Text(
            "With no input, these states repeat for ever. They were found from random starts at "
            "the settled parameters and at their limits. A period of 1 is the dead band: taps "
            "stuck away from 0. report.json has each state; this runs the first."
        ),
        Table(
            ["Period", *(symbols[name] for name in names), "Largest tap, LSB", "Largest output"],
            rows,
        ),
        Code(
            'design = gammahw.load_design("design.toml")\n'
            "u = [design.signal.offset or 0.0] * 100\n"
            "d = [design.signal.desired_offset or 0.0] * 100\n"
            f"state = {json.dumps(state)}\n"
            "trace = gammahw.simulate(design, u, d, state=state)"
        ),
    ]
