"""The learning circuit: its path in ngspice and SciPy, and what its faults do to μ."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gammahw.analog.analysis.deviations import show_volts
from gammahw.analog.learning.checks import DECK_FILE, LearningCircuit, departures
from gammahw.analog.learning.faults import SHIFT, Fault, slowing
from gammahw.design.values import show_si
from gammahw.report import style
from gammahw.report.page import Block, Heading, Plot, Table, Text
from gammahw.report.sections.circuit_analyses import time_unit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLACES = {"mu": "μ's", "weight": "each weight's"}


def summary(outcome: LearningCircuit) -> Iterator[str]:
    learner = outcome.setup.learner
    yield (
        f"Learning circuit: μ goes from {learner.mu:.4g} to {outcome.learned[-1]:.4g} in "
        f"{show_si(len(learner.u) / learner.sample_rate, 's')}; the best is {outcome.best_mu:.4g}."
    )


def blocks(outcome: LearningCircuit) -> Iterator[Block]:
    setup = outcome.setup
    yield Heading("The learning circuit")
    yield Text(f"{DECK_FILE} is the deck. {' '.join(setup.notes)}")
    if setup.learner.plant_weights:
        yield Text("The deck's plant is the analog twin of the design's: the same μ and weights.")
    yield Table(["analog.learning", "Value"], [[key, value] for key, value in setup.spec])
    caption = "The weights and μ as they learn, and how far the two solvers lie apart."
    yield Plot("learning-circuit", caption, partial(_draw_path, outcome))
    if not outcome.faults:
        return
    slower = slowing(setup.learner)
    yield Text(
        "A multiplier's offset is the analog twin of a rounding's bias: the integrator rests "
        "where the mean product cancels it, not where the gradient is 0. A leak, like a stalled "
        "update, stops it short. The theory averages the equations, which is exact for slow "
        "integrators; the built-in solver runs them at the design's rates and at "
        f"1/{slower} of those. A dash marks a run that had not come to rest."
    )
    header = ["Fault", "Value", "Shift of μ in theory, %", f"At 1/{slower} of the rates, %"]
    yield Table([*header, "At the design's rates, %"], list(_rows(outcome.faults)))
    caption = (
        f"Where μ comes to rest, against {outcome.faultless_mu:.4g} with no fault. Lines are "
        "theory, dots the slowed circuit, and crosses the circuit at the design's rates."
    )
    yield Plot("learning-faults", caption, partial(_draw_faults, outcome.faults))


def _rows(faults: tuple[Fault, ...]) -> Iterator[list[object]]:
    for fault in faults:
        for row in (int(np.argmin(np.abs(fault.values - fault.budget))), -1):
            value, shifts = fault.values[row], (fault.theory, fault.slowed, fault.simulated)
            shown = f"{value:.3g}, a DC gain of {20 * np.log10(1 / value):.0f} dB"
            yield [
                fault.key,
                show_volts(value) if "offset" in fault.key else shown,
                *(None if np.isnan(s[row]) else round(100 * s[row], 2) for s in shifts),
            ]


def _draw_path(outcome: LearningCircuit, figure: "Figure") -> None:
    learner, simulated = outcome.setup.learner, outcome.ngspice
    unit, factor = time_unit(len(learner.u) / learner.sample_rate)
    times = factor * np.arange(len(learner.u)) / learner.sample_rate
    panels = figure.subplots(1, 2 if simulated is None else 3)
    for path, look in (
        (outcome.scipy, {"color": style.REFERENCE, "lw": 2.0, "label": "SciPy"}),
        (simulated, {"color": style.HARDWARE, "lw": 0.8, "label": "ngspice"}),
    ):
        for row, values in enumerate(() if path is None else path):
            style.waveform(panels[int(row <= learner.order)], times, values, **look)
    panels[0].axhline(outcome.best_mu, color=style.TARGET, ls="--", label="best")
    panels[0].legend(loc="center right")
    if simulated is not None:
        apart = departures(simulated, outcome.scipy).clip(1e-9)
        for values, name, colour in zip(apart, ("weights", "μ"), style.SERIES[4:], strict=False):
            style.waveform(panels[2], times, values, color=colour, lw=0.6, label=name)
        panels[2].set(yscale="log")
        panels[2].legend(loc="upper right")
    for axes, title in zip(panels, ("μ", "Weights", "ngspice less SciPy, relative"), strict=False):
        axes.set(title=title, xlabel=f"Time, {unit}")


def _draw_faults(faults: tuple[Fault, ...], figure: "Figure") -> None:
    offsets, leaks = figure.subplots(1, 2, sharey=True)
    for fault in faults:
        place, kind = fault.key.split("_")
        axes, factor = (offsets, 1e3) if kind == "offset" else (leaks, 1.0)
        colour, x = style.SERIES[place != "mu"], factor * fault.values
        part = "multiplier" if kind == "offset" else "integrator"
        axes.plot(x, 100 * fault.theory, color=colour, label=f"in {_PLACES[place]} {part}")
        axes.plot(x, 100 * fault.slowed, "o", color=colour, ms=4)
        axes.plot(x, 100 * fault.simulated, "x", color=colour, ms=5)
        axes.legend(loc="lower left" if kind == "leak" else "lower center")
    offsets.set(title="Offset", xlabel="Offset, mV", ylabel="Shift of μ, %")
    # A run that an offset has pushed into another minimum is left to the table.
    reach = 200 * min(max(np.abs(fault.theory).max() for fault in faults), 10 * SHIFT)
    offsets.set_ylim(*np.clip(offsets.get_ylim(), -reach, reach))
    leaks.set(title="Leak", xlabel="Leak, 1 / DC gain", xscale="log")
    for axes in (offsets, leaks):
        axes.axhspan(-100 * SHIFT, 100 * SHIFT, color=style.TARGET, alpha=0.2, lw=0)
