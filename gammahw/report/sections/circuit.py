"""The circuit: its parts, and how it answers the user's signal."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from gammahw.analog.analysis.checks import CircuitOutcome
from gammahw.analog.analysis.compare import swings
from gammahw.analog.analysis.deviations import Deviations, show_volts
from gammahw.analog.topologies.circuit import signal_names
from gammahw.analog.topologies.parts_list import parts_list
from gammahw.analog.topologies.sizing import mu_error
from gammahw.arrays import Floats
from gammahw.design.values import show_si
from gammahw.report import style
from gammahw.report.page import Block, Heading, Plot, Table, Text
from gammahw.report.sections import circuit_analyses, circuit_response, circuit_schematic
from gammahw.signals.rate import rate_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def blocks(outcome: CircuitOutcome, said: Sequence[str] = ()) -> list[Block]:
    """The section, without the sentences that the page has `said` in its summary."""
    circuit = outcome.circuit
    parts = [[part.names, part.kind, part.shown, part.count] for part in parts_list(circuit)]
    shown: list[Block] = [
        Heading("The circuit"),
        *(Text(line) for line in summary(outcome) if line not in said),
        circuit_schematic.plot(circuit),
        Table(["Part", "Kind", "Value", "Count"], parts),
        *map(Text, _margins(outcome)),
    ]
    if outcome.deviations is not None:
        caption = f"The circuit on {outcome.waveforms.segment}."
        shown.append(Plot("circuit-waveforms", caption, lambda figure: _draw(figure, outcome)))
        shown.append(deviations_table(outcome.deviations, outcome.ngspice_errors))
    if outcome.response is not None:
        shown += circuit_response.blocks(outcome.response, circuit, outcome.design)
    if outcome.analyses is not None:
        shown += circuit_analyses.blocks(outcome.analyses, circuit)
    return shown


def summary(outcome: CircuitOutcome) -> Iterator[str]:
    """What the circuit is, in a few sentences."""
    circuit, spec = outcome.circuit, outcome.circuit.spec
    missed = mu_error(circuit)
    series = f"{spec.series} parts" if spec.series else "The parts"
    rate, name = f"μ = {circuit.mu:.4g} at {rate_text(circuit.stated_rate)}", "μ"
    if circuit.fitted or circuit.pitch:
        rate, name = f"1/RC = {circuit.rate:,.6g} per second", "that rate"
    yield (
        f"Circuit: {circuit.title}, for {rate}, a mean "
        f"depth of {show_si(circuit.depth, 's')}."
        + (f" {series} miss {name} by {missed:+.2%}." if missed else "")
    )
    if outcome.response:
        yield from circuit_response.summary(outcome.response, outcome.design)
    yield from circuit.topology.remarks(circuit)
    if circuit.scale != 1:
        yield (
            f"One unit of the signal is {show_si(circuit.scale, 'V')} in the circuit "
            f"(analog.scale = {circuit.scale:g})."
        )
    if not circuit.modelled:
        yield (
            f"The built-in solver has no model of {circuit.unmodelled_part}, so every result "
            "below comes from ngspice."
        )


def _margins(outcome: CircuitOutcome) -> Iterator[str]:
    room, limits = outcome.margins, outcome.design.limits
    if room.least_gbw:
        which = "Op-amps"
        if outcome.circuit.topology.opamp_version():
            which += " in place of the ideal buffers"
        yield (
            f"{which} need a gain-bandwidth of {show_si(room.least_gbw, 'Hz')} or more to stay "
            f"within {100 * limits.circuit:.3g}% on this signal, if nothing else is amiss."
        )
    if room.largest_swing:
        rails = "it leaves the rails or " if outcome.circuit.has_opamps else ""
        yield (
            f"The input swings {show_si(room.swing, 'V')} peak to peak. It may "
            f"grow to {show_volts(room.largest_swing)} before "
            f"{rails}the parts' limits distort it by {100 * limits.distortion:.3g}%."
        )


def deviations_table(found: Deviations, ngspice_errors: Floats | None = None) -> Table:
    """Each signal's swing and offset in volts, and its other errors over that swing."""
    columns: dict[str, Sequence[object]] = {
        "Signal": found.names,
        "Swing": [show_volts(volts) for volts in found.swings],
        "Offset": [show_volts(volts) for volts in found.offsets],
    }
    fractions = {"Gain and delay error, %": found.errors, "Distortion, %": found.distortion}
    if ngspice_errors is not None:
        fractions["ngspice against built-in solver, %"] = ngspice_errors
    columns |= {title: (100 * each).round(6).tolist() for title, each in fractions.items()}
    return Table([*columns], [*zip(*columns.values(), strict=True)][1:])


def _draw(figure: "Figure", outcome: CircuitOutcome) -> None:
    shown, circuit = outcome.waveforms, outcome.circuit
    built = shown.ngspice if shown.ngspice is not None else shown.model
    if built is None:
        return
    row, name = circuit.output_row, signal_names(circuit.order)[circuit.output_row]
    unit, factor = circuit_analyses.time_unit(shown.wave.duration)
    times = factor * np.arange(built.shape[1]) * shown.wave.period
    # Enough to show the memory at work, and few enough to tell the curves apart.
    count = max(300, round(3 * circuit.depth / shown.wave.period))
    start = int(np.argmax(np.abs(np.diff(shown.ideal[row])))) - count // 2
    start = max(0, min(start, len(times) - count))
    near = slice(start, start + count)
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    source = "ngspice" if shown.ngspice is not None else "built-in solver"
    style.waveform(left, times[near], shown.ideal[row, near], color=style.REFERENCE, label="ideal")
    style.waveform(left, times[near], built[row, near], color=style.HARDWARE, ls="--", label=source)
    left.set(title=f"{name}, in volts", xlabel=f"Time, {unit}")
    style.legend_above(left)
    swing = swings(shown.ideal, circuit.weights)[row]
    error = 100 * (built[row] - shown.ideal[row]) / swing
    style.waveform(right, times, error, color=style.HARDWARE, lw=0.7)
    right.set(title=f"{source} less ideal, % of the swing of {name}", xlabel=f"Time, {unit}")
