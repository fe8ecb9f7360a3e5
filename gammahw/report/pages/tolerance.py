"""The page of `tolerance`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gammahw.analog.montecarlo.confirmation import WorstTrial
from gammahw.analog.montecarlo.figures import FIGURES, TITLES, figure_limits
from gammahw.analog.montecarlo.influence import Influence
from gammahw.analog.montecarlo.outcome import MonteCarloOutcome
from gammahw.analog.montecarlo.population import BAND_TRIALS, Envelope, Population
from gammahw.analog.montecarlo.recovery import Recovery
from gammahw.analog.montecarlo.simulated import SimulatedOutcome
from gammahw.commands.tolerance import TRIALS_FILE, ToleranceResult
from gammahw.design.tolerance import Tolerance
from gammahw.design.values import show_si
from gammahw.report import style
from gammahw.report.page import Block, Heading, Page, Plot, Table, Text
from gammahw.report.sections import corners
from gammahw.report.sections.circuit_analyses import time_unit
from gammahw.report.sections.corners import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STAGES = ("As built", "Weights adapted", "Weights and μ adapted")
_DISTRIBUTIONS = {
    "normal": "normal, with 3σ at each limit and cut off there",
    "uniform": "uniform within each limit",
}
_PARTS_SHOWN = 12
_FLOOR = 1e-9


def build(result: ToleranceResult) -> Page:
    run, circuit = result.monte_carlo, result.monte_carlo.circuit
    if isinstance(run, SimulatedOutcome):
        title, segment = run.variants.title, run.meter.nominal.segment
        summary = [*_spreads(run.variants.spreads, run.variants.spec), *corners.summary(run)]
        blocks = [*corners.blocks(run), *_yield(result), *corners.spread_blocks(run)]
        blocks += [*_envelopes(result), *_worst(run.worst, confirmed=False)]
    else:
        title, segment, summary = circuit.title, run.runner.segment, [*_summary(run)]
        blocks = [*_yield(result), *_influence(run.influence), *_envelopes(result)]
        blocks += _worst(run.worst, confirmed=True)
        if run.recovery:
            blocks += _recovery(run.recovery, result.design.limits.circuit)
    signal = f"Signal: {result.stimulus.label}; {segment}, at {circuit.scale:g} V a unit."
    return Page(f"Tolerances: {title}", [signal, *summary], blocks)


def _limit(group: str, limit: float) -> str:
    return f"±{show_si(limit, 'V') if group.startswith('offset') else percent(limit)}"


def _spreads(limits: Mapping[str, float], spec: Tolerance, order: str = "") -> Iterator[str]:
    if limits:
        spreads = ", ".join(f"{group} {_limit(group, limit)}" for group, limit in limits.items())
        yield f"Spreads{order}: {spreads}; {_DISTRIBUTIONS[spec.distribution]}."


def _summary(run: MonteCarloOutcome) -> Iterator[str]:
    matters = run.influence
    if not matters.groups:
        yield "Every spread is 0, so each trial is the nominal circuit."
        return
    limits = {group.group: group.limit for group in matters.groups}
    yield from _spreads(limits, run.runner.spec, ", worst first")
    yield f"Parts that matter most: {', '.join(part.name for part in matters.parts[:4])}."
    if run.recovery:
        _, weights, both = run.recovery.won_back
        yield (
            f"Adapting the weights would win back {weights:.1%} of the rms error in y, and the "
            f"weights with μ {both:.1%}."
        )
        if run.recovery.offset_fraction > 0.5:
            yield "Most of the rest is DC from the offsets, which the filter has no weight for."


def _yield(result: ToleranceResult) -> Iterator[Block]:
    population, limits = result.monte_carlo.population, figure_limits(result.design.limits)
    seed = (result.design.analog.tolerance or Tolerance()).seed
    error, offset, distortion = map(percent, limits)
    yield Heading("Yield")
    yield Text(
        f"A trial passes if every tap and y have at most {error} of their swing as error of gain "
        f"and delay, {offset} as offset and {distortion} as distortion. The seed is {seed}, and "
        f"{TRIALS_FILE} has each trial's figures."
    )
    caption = "Each figure of the trials' worst signals, and the yield that any limit on it gives."
    yield Plot("tolerance-yield", caption, partial(_draw_yield, result), (9.0, 4.4))
    table = np.vstack([population.signal_yields, population.signal_worst])
    rows = [
        [population.names[row], *map(percent, table[:, row])]
        for row in (1 + index for index in style.spread(len(population.names) - 1, 17))
    ]
    heads = ["Trials within the limits", "Largest error", "Largest offset", "Largest distortion"]
    yield Table(["Signal", *heads], rows)


def _draw_yield(result: ToleranceResult, figure: "Figure") -> None:
    figures, limits = result.monte_carlo.population.figures, result.design.limits
    grid = figure.subplots(2, len(TITLES), sharex="col")
    for title, values, limit, (above, below) in zip(
        TITLES, 100 * figures.T, 100 * figure_limits(limits), grid.T, strict=True
    ):
        known = values[np.isfinite(values)]
        counts, edges = np.histogram(known, 400, (0.0, 1.05 * max(known.max(initial=0.0), limit)))
        above.stairs(counts.reshape(-1, 8).sum(axis=1), edges[::8], fill=True, color=style.HARDWARE)
        above.set(title=title.capitalize())
        below.plot(edges[1:], 100 * counts.cumsum() / len(values), color=style.HARDWARE)
        below.axhline(100 * limits.tolerance, color=style.TARGET, ls="--", label="least yield")
        below.set(xlabel="% of the swing", ylim=(-3, 103))
        for axes in (above, below):
            axes.axvline(limit, color=style.BAD, ls="--", label="limit")
    grid[0, 0].set(ylabel="Trials")
    grid[1, 0].set(ylabel="Yield, %")
    style.legend_above(grid[1, -1])


def _influence(matters: Influence) -> Iterator[Block]:
    if not matters.groups:
        return
    yield Heading("The parts that matter")
    yield Text(
        "A part's effect is how far it moves the signal that it moves most, when it alone is at "
        "its limit: in gain and delay or in offset, whichever uses more of what is allowed. "
        "A spread's effect is the root sum of squares over its parts. The yields are "
        f"over the first {matters.trials:,} trials, of which {percent(matters.yield_with_all)} "
        "pass with every spread."
    )
    yield Table(
        ["Spread", "Limit", "Draws a trial", "Effect", "On", "Yield without it"],
        [
            [
                g.group,
                _limit(g.group, g.limit),
                g.parts,
                percent(g.effect),
                TITLES[FIGURES.index(g.figure)],
                percent(g.yield_without),
            ]
            for g in matters.groups
        ],
    )

    def draw(figure: "Figure") -> None:
        parts, axes = matters.parts[:_PARTS_SHOWN][::-1], figure.subplots()
        names = [f"{part.name} {_limit(part.group, part.limit)}" for part in parts]
        axes.barh(names, [100 * part.used for part in parts], color=style.HARDWARE)
        axes.set(xlabel="Effect, % of the limit on gain and delay or on offset")

    yield Plot("tolerance-parts", "The parts of the largest effect.", draw, (9.0, 3.2))


def _envelopes(result: ToleranceResult) -> Iterator[Block]:
    population, trials = result.monte_carlo.population, result.yield_.trials
    if not population.envelopes:
        return
    yield Heading("Envelopes")
    caption = (
        f"Small-signal responses of {population.shown}. The light band holds all {trials:,} "
        f"trials, and the dark one 95% of the first {min(trials, BAND_TRIALS):,}."
    )
    yield Plot("tolerance-envelopes", caption, partial(_draw_envelopes, population), (9.0, 5.6))


def _draw_envelopes(population: Population, figure: "Figure") -> None:
    step, gain, phase = population.envelopes.values()
    (upper, right), (lower, last) = figure.subplots(2, 2, sharex="col")
    unit, factor = time_unit(step.x[-1])
    _bands(upper, step, factor=factor)
    _bands(lower, step, factor=factor, less=step.ideal)
    upper.set(title="Step response")
    lower.set(title="Step response less the ideal", xlabel=f"Time, {unit}")
    _bands(right, gain)
    top = gain.most.max()
    seen = gain.ideal > top - 80  # The phase of what is fainter means nothing.
    _bands(last, Envelope(*(curve[seen] for curve in astuple(phase))))
    right.set(title="Gain, dB", xscale="log", ylim=(max(gain.least.min(), top - 80) - 2, top + 2))
    last.set(title="Phase less the ideal, degrees", xlabel="Frequency, Hz")
    style.legend_above(right)


def _bands(axes: "Axes", band: Envelope, *, factor: float = 1, less: object = 0.0) -> None:
    x, shift = factor * band.x, np.asarray(less, dtype=np.float64)
    for low, high, alpha, label in (
        (band.least, band.most, 0.25, "all trials"),
        (band.low, band.high, 0.55, "95%"),
    ):
        look = {"color": style.HARDWARE, "alpha": alpha, "lw": 0, "label": label}
        axes.fill_between(x, low - shift, high - shift, **look)  # type: ignore[arg-type]
    axes.plot(x, band.ideal - shift, color=style.REFERENCE, lw=1, label="ideal")


def _worst(worst: Sequence[WorstTrial], *, confirmed: bool) -> Iterator[Block]:
    heads = ["Deck", "Worst signal", "Error", "Offset", "Distortion"]
    rows: list[list[object]] = [
        [f"trial-{w.trial}.cir", w.signal, *map(percent, (w.error, w.offset, w.distortion))]
        for w in worst
    ]
    if confirmed:
        heads += ["Error in ngspice", "ngspice against built-in solver"]
        for row, trial in zip(rows, worst, strict=True):
            row += [percent(trial.ngspice_error), trial.disagreement]
    yield Heading("The worst trials")
    yield Table(heads, rows)


def _recovery(won: Recovery, limit: float) -> Iterator[Block]:
    yield Heading("What adaptation wins back")
    yield Text(
        f"In each of the first {len(won.tuning):,} trials, all the weights are set to their "
        "least-squares optimum with the ideal y as the desired signal, as LMS would settle. Then "
        "one control that scales the rate of every stage is tuned with them, here by "
        f"{won.tuning.min() - 1:+.1%} to {won.tuning.max() - 1:+.1%}. This corrects y, not the "
        "taps, and assumes that the learning circuit is exact. The rms error counts the offset, "
        "and the largest error leaves it out."
    )
    columns = (won.typical, won.peaks.max(axis=1), (won.peaks <= limit).mean(axis=1), won.won_back)
    yield Table(
        ["y", "Rms error", "Largest error", "Trials within the limit", "Rms error won back"],
        [[name, *map(percent, row)] for name, *row in zip(_STAGES, *columns, strict=True)],
    )

    def draw(figure: "Figure") -> None:
        axes, fraction = figure.subplots(), np.linspace(0, 100, len(won.tuning) + 1)
        colours = (style.HARDWARE, style.REFERENCE, style.GOOD)
        for name, peaks, colour in zip(_STAGES, won.peaks, colours, strict=True):
            errors = 100 * np.sort(np.r_[peaks.min(), peaks]).clip(_FLOOR)
            axes.step(errors, fraction, where="post", color=colour, label=name)
        axes.axvline(100 * limit, color=style.BAD, ls="--", label="circuit limit")
        axes.set(xscale="log", xlabel="Largest error in y, % of its swing", ylabel="Trials, %")
        style.legend_above(axes)

    yield Plot("tolerance-recovery", "The fraction of trials within each error.", draw, (9.0, 3.0))
