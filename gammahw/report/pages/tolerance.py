"""The page of `tolerance`."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gammahw.analog.montecarlo.population import BAND_TRIALS, Envelope, Population
from gammahw.analog.montecarlo.recovery import Recovery
from gammahw.analog.topologies.circuit import signal_names
from gammahw.commands.tolerance import TRIALS_FILE, ToleranceResult
from gammahw.design.values import show_si
from gammahw.report import style
from gammahw.report.page import Block, Heading, Page, Plot, Table, Text
from gammahw.report.sections.circuit_analyses import time_unit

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
    circuit = result.monte_carlo.runner.circuit
    title = f"Tolerances: {circuit.topology.description} of order {circuit.order}"
    blocks = [*_yield(result), *_influence(result), *_envelopes(result), *_worst(result)]
    if result.monte_carlo.recovery:
        blocks += _recovery(result.monte_carlo.recovery, result.design.limits.circuit)
    return Page(title, list(_summary(result)), blocks)


def _percent(fraction: float | None) -> str | None:
    return None if fraction is None else f"{100 * fraction:.4g}%"


def _limit(group: str, limit: float) -> str:
    return f"±{show_si(limit, 'V') if group.startswith('offset') else _percent(limit)}"


def _summary(result: ToleranceResult) -> Iterator[str]:
    runner, matters = result.monte_carlo.runner, result.monte_carlo.influence
    scale = runner.circuit.scale
    yield f"Signal: {result.stimulus.label}; {runner.segment}, at {scale:g} V a unit."
    if not matters.groups:
        yield "Every spread is 0, so each trial is the nominal circuit."
        return
    spreads = ", ".join(f"{g.group} {_limit(g.group, g.limit)}" for g in matters.groups)
    yield f"Spreads, worst first: {spreads}; {_DISTRIBUTIONS[runner.spec.distribution]}."
    yield f"Parts that matter most: {', '.join(part.name for part in matters.parts[:4])}."
    if result.monte_carlo.recovery:
        _, weights, both = result.monte_carlo.recovery.won_back
        yield (
            f"Adapting the weights would win back {weights:.1%} of the rms error in y, and the "
            f"weights with μ {both:.1%}."
        )
        if result.monte_carlo.recovery.offset_fraction > 0.5:
            yield "Most of the rest is DC from the offsets, which the filter has no weight for."


def _yield(result: ToleranceResult) -> Iterator[Block]:
    population, order = result.monte_carlo.population, result.monte_carlo.runner.circuit.order
    seed = result.monte_carlo.runner.spec.seed
    yield Heading("Yield")
    yield Text(
        f"A trial passes if every tap and y stay within {_percent(result.design.limits.circuit)} "
        f"of their swing from the ideal memory. The seed is {seed}, and "
        f"{TRIALS_FILE} has each trial's error."
    )
    caption = "The error of each trial's worst signal, and the yield that any limit would give."
    yield Plot("tolerance-yield", caption, partial(_draw_yield, result))
    names = signal_names(order)
    rows = [
        [
            names[row],
            _percent(population.signal_yields[row]),
            _percent(population.signal_worst[row]),
        ]
        for row in (1 + index for index in style.spread(order + 1, 17))
    ]
    yield Table(["Signal", "Trials within the limit", "Largest error"], rows)


def _draw_yield(result: ToleranceResult, figure: "Figure") -> None:
    errors, limits = 100 * result.errors[np.isfinite(result.errors)], result.design.limits
    left, right = figure.subplots(1, 2, sharex=True)
    span = (0.0, 1.05 * max(errors.max(initial=0.0), 100 * limits.circuit))
    counts, edges = np.histogram(errors, 400, span)
    left.stairs(counts.reshape(-1, 8).sum(axis=1), edges[::8], fill=True, color=style.HARDWARE)
    left.set(title="Trials", xlabel="Error, % of the swing")
    right.plot(edges[1:], 100 * counts.cumsum() / len(result.errors), color=style.HARDWARE)
    right.axhline(100 * limits.tolerance, color=style.TARGET, ls="--", label="least yield")
    right.set(title="Yield, %", xlabel="Limit, % of the swing")
    for axes in (left, right):
        axes.axvline(100 * limits.circuit, color=style.BAD, ls="--", label="circuit limit")
    style.legend_above(right)


def _influence(result: ToleranceResult) -> Iterator[Block]:
    matters = result.monte_carlo.influence
    if not matters.groups:
        return
    yield Heading("The parts that matter")
    yield Text(
        "A part's effect is how far it moves the signal that it moves most, when it alone is at "
        "its limit. A spread's effect is the root sum of squares over its parts. The yields are "
        f"over the first {matters.trials:,} trials, of which {_percent(matters.yield_with_all)} "
        "pass with every spread."
    )
    yield Table(
        ["Spread", "Limit", "Draws a trial", "Effect", "Yield without it"],
        [
            [
                g.group,
                _limit(g.group, g.limit),
                g.parts,
                *map(_percent, (g.effect, g.yield_without)),
            ]
            for g in matters.groups
        ],
    )

    def draw(figure: "Figure") -> None:
        parts, axes = matters.parts[:_PARTS_SHOWN][::-1], figure.subplots()
        names = [f"{part.name} {_limit(part.group, part.limit)}" for part in parts]
        axes.barh(names, [100 * part.effect for part in parts], color=style.HARDWARE)
        axes.set(xlabel="Effect, % of the swing")

    yield Plot("tolerance-parts", "The parts of the largest effect.", draw, (9.0, 3.2))


def _envelopes(result: ToleranceResult) -> Iterator[Block]:
    population, trials = result.monte_carlo.population, result.yield_.trials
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
    _bands(last, phase)
    top = gain.most.max()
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


def _worst(result: ToleranceResult) -> Iterator[Block]:
    yield Heading("The worst trials")
    yield Table(
        ["Deck", "Worst signal", "Error", "Error in ngspice", "ngspice against built-in solver"],
        [
            [
                f"trial-{w.trial}.cir",
                w.signal,
                _percent(w.error),
                _percent(w.ngspice_error),
                w.disagreement,
            ]
            for w in result.monte_carlo.worst
        ],
    )


def _recovery(won: Recovery, limit: float) -> Iterator[Block]:
    yield Heading("What adaptation wins back")
    yield Text(
        f"In each of the first {len(won.tuning):,} trials, all the weights are set to their "
        "least-squares optimum with the ideal y as the desired signal, as LMS would settle. Then "
        "one control that scales the rate of every stage is tuned with them, here by "
        f"{won.tuning.min() - 1:+.1%} to {won.tuning.max() - 1:+.1%}. This corrects y, not the "
        "taps, and assumes that the learning circuit is exact."
    )
    columns = (won.typical, won.peaks.max(axis=1), (won.peaks <= limit).mean(axis=1), won.won_back)
    yield Table(
        ["y", "Rms error", "Largest error", "Trials within the limit", "Rms error won back"],
        [[name, *map(_percent, row)] for name, *row in zip(_STAGES, *columns, strict=True)],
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
