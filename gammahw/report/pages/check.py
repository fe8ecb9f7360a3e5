"""The page of `gammahw check`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gammahw.commands.check import CheckResult
from gammahw.hwverify.comparison import Comparison
from gammahw.hwverify.inner import InnerValue
from gammahw.report.page import Block, Heading, Page, Plot, Table, Text
from gammahw.report.sections import coverage
from gammahw.report.sections.fixed_point import derived_blocks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gammahw.analog.analysis.deviations import Deviations
    from gammahw.hwverify.subcircuit import CircuitVerdict

_AROUND = 5
"""Rows shown on each side of the first mismatch."""
_PLOTTED = 60
_NAMED = 3
_LISTED = 9
"""Elements of an array in the summary."""


def build(result: CheckResult) -> Page:
    if result.digital is None:
        assert result.analog
        return _circuit(result.analog)
    verdict = result.digital
    summary = list(verdict.remarks)
    if verdict.comparison.first:
        values = [f"{v.name} = {v.listed(v.codes, _LISTED)}" for v in verdict.model_values]
        sample = verdict.comparison.first.sample
        summary.append(f"The model's codes at sample {sample:,}: {'; '.join(values):.1000}")
    elif verdict.coverage:
        summary.append(coverage.summary(verdict.coverage))
    if result.derived:
        keys = ", ".join(list(result.derived)[:_NAMED])
        if len(result.derived) > _NAMED:
            keys += f" and {len(result.derived) - _NAMED} more"
        summary.append(f"The design leaves out {keys}: hardware must use the derived values.")
    blocks = [
        *_mismatch(verdict.comparison),
        *_model_values(verdict.model_values),
        *(coverage.blocks(verdict.coverage) if verdict.coverage else ()),
        *derived_blocks(result.design, result.derived),
    ]
    return Page(f"{verdict.title} against the model", summary, blocks)


def _mismatch(comparison: Comparison) -> Iterator[Block]:
    if comparison.place is None or comparison.first is None:
        return
    row, name, element = comparison.place
    port, given = comparison.hardware.ports[name], comparison.capture
    inputs = [each for each in comparison.hardware.inputs if each.count == 1]
    rows = []
    for at in range(max(row - _AROUND, 0), min(row + _AROUND + 1, comparison.rows)):
        sample = int(comparison.samples[at])
        got, wanted = (
            int(o[name][at, element]) for o in (given.outputs, comparison.response.outputs)
        )
        lost = given.unknown[name][at, element]
        fed = [int(comparison.vectors.inputs[each.name][sample, 0]) for each in inputs]
        cells = [
            sample,
            *fed,
            "X" if lost else got,
            wanted,
            "" if lost or got == wanted else got - wanted,
        ]
        rows.append(list(map(str, cells)))
    yield Heading("The first mismatch")
    caption = f"{port.label(element)} from your design and from the model."
    yield Plot("mismatch", caption, partial(_draw_mismatch, comparison), (9.0, 4.4))
    yield Text(f"Codes of {port.label(element)} ({port.format}), with samples counted from 0.")
    yield Table(("Sample", *(each.name for each in inputs), "Yours", "Model", "Difference"), rows)
    counts = [
        [name, int(wrong.any(axis=1).sum()), int(comparison.samples[wrong.any(axis=1).argmax()])]
        for name, wrong in comparison.wrong.items()
        if wrong.any()
    ]
    yield Table(("Port", "Wrong rows", "First at sample"), [list(map(str, row)) for row in counts])


def _model_values(values: Sequence[InnerValue]) -> Iterator[Block]:
    if not values:
        return
    yield Heading("Inside the model")
    yield Text(
        "Codes in the order of computing. A register has the value that the sample finds there, "
        "and NAME_next the value that it leaves."
    )
    rows = [[v.name, v.format, v.listed(v.before), v.listed(v.codes)] for v in values]
    yield Table(("Signal", "Format", "The sample before", "At the first mismatch"), rows)


def _draw_mismatch(comparison: Comparison, figure: "Figure") -> None:
    from gammahw.report import style

    assert comparison.place
    row, name, element = comparison.place
    rows = slice(max(row - _PLOTTED, 0), min(row + _PLOTTED + 1, comparison.rows))
    samples, wanted = comparison.samples[rows], comparison.response.outputs[name][rows, element]
    unknown = comparison.capture.unknown[name][rows, element]
    got = np.where(unknown, np.nan, comparison.capture.outputs[name][rows, element])
    above, below = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    above.step(samples, wanted, where="mid", color=style.REFERENCE, lw=2, label="model")
    above.step(samples, got, where="mid", color=style.HARDWARE, lw=1, label="yours")
    above.set_ylabel(f"{comparison.hardware.ports[name].label(element)} (codes)")
    style.legend_above(above)
    below.step(samples, got - wanted, where="mid", color=style.BAD)
    below.set(xlabel="Sample", ylabel="yours − model")
    below.ticklabel_format(axis="x", style="plain", useOffset=False)
    for axes in (above, below):
        axes.axvline(comparison.samples[row], color=style.TARGET, ls=":")


def _circuit(verdict: "CircuitVerdict") -> Page:
    from gammahw.report.sections.circuit import deviations_table

    title, found = f"{verdict.under_test} against the ideal memory", verdict.deviations
    if found is None:
        return Page(title, ["It oscillates, so it was not run on the signal."], [])
    worst = 1 + int((found.errors + found.distortion)[1:].argmax())
    caption = f"{found.names[worst]}, the signal with the largest error, over {found.segment}."
    blocks: list[Block] = [
        Plot("waveform", caption, partial(_draw, found, verdict.period, worst), (9.0, 4.6)),
        deviations_table(found),
    ]
    return Page(title, [f"Compared: {', '.join(found.names[1:])}."], blocks)


def _draw(found: "Deviations", period: float, row: int, figure: "Figure") -> None:
    from gammahw.report import style

    above, below = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    times = period * np.arange(found.ideal.shape[1])
    style.waveform(above, times, found.ideal[row], color=style.REFERENCE, label="ideal")
    style.waveform(above, times, found.actual[row], color=style.HARDWARE, label="yours", ls="--")
    above.set_ylabel(f"{found.names[row]} (V)")
    style.legend_above(above)
    distortion = np.abs(found.actual[row] - found.linear[row]) / found.swings[row]
    style.waveform(below, times, 100 * distortion, color=style.BAD, label="distortion")
    style.waveform(below, times, 100 * found.misses[row], color=style.GOOD, label="gain and delay")
    below.set(xlabel="time (s)", ylabel="error (% of swing)")
    style.legend_above(below)
