"""The report of `optimize`."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gammahw.arrays import Floats, Ints
from gammahw.commands.optimize import Optimization
from gammahw.graph.cost import Cost
from gammahw.graph.devices import Device
from gammahw.report import style
from gammahw.report.page import Block, Heading, Page, Plot, Table, Text
from gammahw.report.sections import datapath, ranking
from gammahw.report.timeline import Timeline
from gammahw.studies.wordlength.hardening import Confirmed, search_fraction

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TITLE = "Word-length search"
_MEASURES = {"area": "Multiplier area", "registers": "Register bits"}


def build(result: Optimization) -> Page:
    method = datapath.derived(result.datapath)
    method += [Heading("Method"), Text(f"Signal: {result.datapath.label}.")]
    method += map(Text, result.test_cases.notes)
    options = ranking.blocks(result.entries, "on the search's test cases")
    if (confirmed := result.confirmed) is None:
        summary = ["No formats meet the target. design.toml has those that were given or derived."]
        return Page(TITLE, summary, [*options, *method])
    method.append(
        Text(
            f"The search met {confirmed.searched} test cases, and kept its candidates "
            f"to {search_fraction(result.test_cases):.0%} of the limit. The result is candidate "
            f"{confirmed.attempts} of those that met the unseen data."
        )
    )
    blocks = [*_formats(result), *_confirmation(result, confirmed), *options, *method]
    return Page(TITLE, _summary(result, confirmed), blocks)


def _price(result: Optimization, cost: Cost) -> int:
    if isinstance(result.measure, Device):
        return result.measure.price(cost)
    return cost.area if result.measure == "area" else cost.register_bits


def _measure(result: Optimization) -> str:
    measure = result.measure
    return "Device cost" if isinstance(measure, Device) else _MEASURES[measure]


def _summary(result: Optimization, confirmed: Confirmed) -> list[str]:
    cost, uniform = confirmed.best.cost, result.uniform
    line = f"{cost.multipliers:,} multipliers of area {cost.area:,}"
    line += f", and {cost.register_bits:,} register bits"
    if uniform and (base := _price(result, uniform.cost)):
        bits = max(form.bits for form in uniform.words.values())
        line += (
            f": {_price(result, cost) / base:.0%} of the {_measure(result).lower()} of "
            f"the best uniform word, {bits} bits"
        )
    lines = [f"{line}.", ", ".join(f"{name} {form}" for name, form in result.formats.items()) + "."]
    if isinstance(device := result.measure, Device) and cost.operands:
        narrow, wide = cost.widest_operands
        lines.append(
            f"A shared multiplier is {narrow} × {wide} bits, which is at most "
            f"{device.blocks((narrow, wide))} of the {device.title}'s {device.dsps} DSP blocks."
        )
    if (given := _price(result, result.given_cost)) < _price(result, cost):
        lines.append(
            f"The given or derived formats cost less, {given:,} against {_price(result, cost):,}, "
            "but are not confirmed at these levels, starts and plants."
        )
    if locked := result.entries[0].judge.locked:
        lines.append(f"Locked, and kept as given: {', '.join(locked)}.")
    if changes := result.entries[0].variant.changes:
        lines.append(f"Also changed: {', '.join(f'{key} = {v}' for key, v in changes.items())}.")
    return [*lines, *datapath.summary(result.datapath, result.test_cases), *result.concessions]


def _formats(result: Optimization) -> list[Block]:
    before, uniform = result.datapath.graph.quantizers, result.uniform
    rows = [
        [
            name,
            form.describe(),
            result.design.formats[name].allow_overflow,
            before[name].format if name in before else None,
            uniform and uniform.formats.get(name),
        ]
        for name, form in result.formats.items()
    ]
    three = [result.cost, result.given_cost, uniform and uniform.cost]
    totals = [
        [label, *(cost and getattr(cost, name) for cost in three)]
        for label, name in (
            ("Multipliers", "multipliers"),
            ("Their area", "area"),
            ("Register bits", "register_bits"),
        )
    ]
    return [
        Heading("Formats"),
        Table(["Signal", "Chosen", "May saturate", "Given or derived", "Best uniform"], rows),
        Table(["Cost", "Chosen", "Given or derived", "Best uniform"], totals),
        Plot(
            "cost-loss",
            "Every candidate that was run, with its worst loss on the cases that it met. Hollow "
            "marks fail another limit, such as an overflow or the taps' SQNR. A cheaper one under "
            "the limit left too little margin, or failed on further test cases.",
            partial(_draw_search, result),
        ),
    ]


def _draw_search(result: Optimization, figure: "Figure") -> None:
    axes, limit = figure.subplots(), result.limit_db
    judge = result.entries[0].judge
    tried = list(judge.tried.values())
    prices = np.array(
        [_price(result, each) for each in judge.costs([each.graph for each in tried])]
    )
    losses = np.clip([each.loss for each in tried], -0.2 * limit, 60)
    sound = np.array([not each.faults for each in tried])
    axes.plot(prices[sound], losses[sound], "o", color=style.TARGET, ms=3, label="candidates")
    axes.plot(prices[~sound], losses[~sound], "o", color=style.TARGET, ms=3, mfc="none", mew=0.6)
    order = np.argsort(prices[sound], kind="stable")
    front = prices[sound][order], np.minimum.accumulate(losses[sound][order])
    axes.step(*front, where="post", color=style.REFERENCE, label="least loss for the cost")
    marked = [(result.confirmed and result.confirmed.best, "chosen", "*", style.HARDWARE)]
    for each, label, marker, colour in [*marked, (result.uniform, "best uniform", "s", style.INK)]:
        if each:
            size = 14 if marker == "*" else 6
            axes.plot(
                _price(result, each.cost), each.loss, marker, color=colour, ms=size, label=label
            )
    axes.axhline(limit, color=style.BAD, ls="--", lw=1, label="limit")
    axes.set_yscale("symlog", linthresh=limit, linscale=2)
    ticks = [0, limit / 2, limit, *(tick for tick in (2, 10, 40) if tick > 1.5 * limit)]
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set(xlabel=_measure(result), ylabel="Worst loss, dB", xlim=(0, None))
    axes.set_ylim(-0.25 * limit, max(70, 4 * limit))
    style.legend_above(axes)


def _confirmation(result: Optimization, confirmed: Confirmed) -> list[Block]:
    rows = [
        [
            f"{t.level:g}×",
            t.trials,
            t.judged,
            t.passes,
            t.worst_loss_db,
            t.independent,
            f"{t.least_yield:.1%}",
        ]
        for t in confirmed.tallies
    ]
    header = ["Level", "Cases", "Judged", "Passed", "Worst loss, dB", "Independent", "Least yield"]
    return [
        Heading("Confirmation"),
        Text(
            "On data that the search never saw. "
            "A test case is not judged if float learns nothing, or if it fails where wide words do "
            "not follow float either; the bound counts the latter as a failure. The least yield is "
            f"the Clopper-Pearson bound at {confirmed.tallies[0].confidence:.0%} confidence; cases "
            "on one piece of a recording count as one."
        ),
        Table(header, rows),
        Plot(
            "confirmation",
            "Each judged test case's loss, and one run's learning curve. That is in the signal's "
            "own units, where the checks are relative to the desired signal's variance."
            if result.curves
            else "Each judged test case's loss.",
            partial(_draw_confirmation, result, confirmed),
            (9, 3.2),
        ),
    ]


def _draw_confirmation(result: Optimization, confirmed: Confirmed, figure: "Figure") -> None:
    panels = figure.subplots(1, 1 + bool(result.curves), squeeze=False)[0]
    found, limit, axes = confirmed.outcomes, result.limit_db, panels[0]
    levels = [tally.level for tally in confirmed.tallies]
    places = np.array(
        [levels.index(t.level) + t.index * 0.618 % 1 * 0.5 - 0.25 for t in found.cases]
    )
    losses, failed = np.minimum(found.losses, 4 * limit), found.failed(limit)
    axes.plot(places[~failed], losses[~failed], "o", color=style.HARDWARE, ms=3)
    axes.plot(places[failed], losses[failed], "x", color=style.BAD)
    axes.axhline(limit, color=style.BAD, ls="--", lw=1)
    axes.set_xticks(range(len(levels)), [f"{level:g}×" for level in levels])
    axes.set(xlabel="Level", ylabel="Loss, dB", xlim=(-0.5, len(levels) - 0.5))
    if result.curves:
        edges = np.unique(np.geomspace(1, len(result.curves[0]) + 1, 120).astype(int)) - 1
        timeline = Timeline.of(result.design.signal.sample_rate, edges[-1] * result.every)
        times = edges[1:] * result.every * timeline.scale
        styles = (("float", style.REFERENCE, 2.4), ("chosen formats", style.HARDWARE, 1.1))
        for score, (label, colour, width) in zip(result.curves, styles, strict=True):
            panels[1].plot(times, _smoothed(score, edges), color=colour, lw=width, label=label)
        panels[1].set(xscale="log", xlabel=timeline.label, ylabel="MSE, dB")
        style.legend_above(panels[1])


def _smoothed(score: Floats, edges: Ints) -> Floats:
    """The mean in dB between each two edges, of the blocks that have a value."""
    known = ~np.isnan(score := score[: edges[-1]])
    sums, counts = (
        np.add.reduceat(each, edges[:-1]) for each in (np.where(known, score, 0), 1.0 * known)
    )
    with np.errstate(all="ignore"):
        return 10 * np.log10(sums / counts)
