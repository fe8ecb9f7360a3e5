"""The circuit's responses, noise, distortion and effective bits."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from gammahw.analog.analysis.noise import SPOILT, noise_band
from gammahw.analog.analysis.responses import Analyses, Distortion
from gammahw.analog.topologies.circuit import Circuit, signal_names
from gammahw.design.values import show_si
from gammahw.report import style
from gammahw.report.page import Block, Heading, Plot, Table, Text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_TAPS = 6


def time_unit(duration: float) -> tuple[str, float]:
    """A unit that suits a duration, and how many of it make a second."""
    units = {"s": 1.0, "ms": 1e3, "µs": 1e6, "ns": 1e9, "ps": 1e12}
    return next((pair for pair in units.items() if duration * pair[1] >= 1), ("ps", 1e12))


def blocks(analyses: Analyses, circuit: Circuit) -> Iterator[Block]:
    yield Heading("The circuit's responses, noise and distortion")
    agreement = analyses.ac.ngspice_error
    yield Plot(
        "circuit-responses",
        "Small-signal responses of the taps, over the ideal memory's in grey."
        + ("" if agreement is None else f" ngspice's AC analysis agrees to {agreement:.1e}."),
        lambda figure: _draw_responses(figure, analyses, circuit.order),
        size=(9.0, 3.0),
    )
    yield _table(analyses, circuit)
    scope = "kT/C noise of the switches only" if circuit.clocked else "over all frequencies"
    if not circuit.modelled or (circuit.opamp.output_resistance and not circuit.clocked):
        scope = f"up to {show_si(noise_band(circuit)[1], 'Hz')}"
    if circuit.has_vendor_opamps:
        scope += " (analog.opamp.gbw)"
    yield Text(
        f"Noise is at {circuit.spec.temperature:g} °C, {scope}. Bits are those of a word that "
        "spans the signal's peaks and rounds with the same rms error: compare them with the "
        "digital taps' and output's."
    )
    if not analyses.noise.rms:
        yield Text(f"{SPOILT}.")
    bits, distortion = analyses.effective_bits, analyses.distortion
    if distortion is not None:
        best = show_si(distortion.amplitudes[distortion.bits.argmax()], "V", digits=2)
        yield Plot(
            "circuit-distortion",
            f"Noise and distortion leave {distortion.signal} {bits:.1f} effective bits at best, "
            f"under a {show_si(distortion.frequency, 'Hz')} sine of {best} at the input.",
            lambda figure: _draw_distortion(figure, distortion),
            size=(9.0, 2.8),
        )
    elif bits is not None:
        why = f"Distortion was not measured: {analyses.omitted}. " if analyses.omitted else ""
        yield Text(f"{why}Noise alone leaves {bits:.1f} effective bits at this signal's level.")


def _table(analyses: Analyses, circuit: Circuit) -> Table:
    def shown(value: float | None, unit: str) -> str | None:
        return None if value is None or not np.isfinite(value) else show_si(value, unit)

    noise, bits = analyses.noise, analyses.bits
    delays, bandwidths = [*analyses.delays, None], [*analyses.ac.bandwidths, None]
    rows = [
        [
            name,
            shown(delays[index], "s"),
            shown(bandwidths[index], "Hz"),
            error,
            shown(noise.lyapunov.get(name), "V"),
            shown(noise.ngspice.get(name), "V"),
            round(bits[name], 1) if name in bits else None,
        ]
        for index, (name, error) in enumerate(
            zip(signal_names(circuit.order)[1:], analyses.step.errors[1:], strict=True)
        )
    ]
    header = ["Signal", "Mean delay", "Bandwidth", "Step error", "Noise, Lyapunov"]
    return Table([*header, "Noise, ngspice", "Bits"], rows)


def _draw_responses(figure: "Figure", analyses: Analyses, order: int) -> None:
    ac, step = analyses.ac, analyses.step
    taps = [1 + index for index in style.spread(order, _MOST_TAPS)]
    unit, factor = time_unit(step.times[-1])
    times = step.times * factor
    tiny = np.finfo(float).tiny
    panels = [
        (ac.frequencies, *(20 * np.log10(np.abs(g) + tiny) for g in (ac.gains, ac.ideal))),
        (times, step.response, step.ideal),
        (times[1:], step.impulse / factor, step.ideal_impulse / factor),
    ]
    gain, rise, pulse = panes = figure.subplots(1, 3)
    for axes, (x, built, ideal) in zip(panes, panels, strict=True):
        axes.plot(x, ideal[taps].T, color=style.TARGET, lw=3, alpha=0.4)
        for tap, colour in zip(taps, style.tap_colours(len(taps)), strict=True):
            axes.plot(x, built[tap], color=colour, label=f"x{tap}")
    gain.set(title="Gain, dB", xlabel="Frequency, Hz", xscale="log", ylim=(-80, 5))
    _plain_decades(gain)
    last = step.response[order]
    span = (0, 1.2 * times[np.argmax(np.abs(last) >= 0.98 * abs(last[-1]))] or times[-1])
    rise.set(title="Step", xlabel=f"Time, {unit}", xlim=span)
    pulse.set(title=f"Impulse, per {unit}", xlabel=f"Time, {unit}", xlim=span)
    pulse.legend(loc="best")


def _plain_decades(axes: "Axes") -> None:
    from matplotlib.ticker import EngFormatter, NullLocator

    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_minor_locator(NullLocator())


def _draw_distortion(figure: "Figure", distortion: Distortion) -> None:
    left, right = figure.subplots(1, 2)
    decibels = 20 * np.log10(np.maximum(distortion.thd, 1e-7))
    left.plot(distortion.amplitudes, decibels, "o-", color=style.HARDWARE, ms=3)
    right.plot(distortion.amplitudes, distortion.bits, "o-", color=style.HARDWARE, ms=3)
    for axes, title in ((left, "Harmonic distortion, dB (floor −140)"), (right, "Effective bits")):
        axes.set(title=title, xlabel="Input amplitude, V", xscale="log")
        _plain_decades(axes)
