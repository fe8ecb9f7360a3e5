"""How many volts one unit of the signal becomes, so that the circuit stays linear."""

import math
from dataclasses import replace

import numpy as np

from gammahw.analog.analysis.compare import relative_errors
from gammahw.analog.analysis.deviations import simulated_deviations
from gammahw.analog.analysis.peaks import with_peaks
from gammahw.analog.analysis.segments import Segment, overdriven_segment, spice_segment
from gammahw.analog.solver.linear import respond, response_pieces
from gammahw.analog.solver.model import StateSpace
from gammahw.analog.solver.transient import Waveform, overdrive, solve
from gammahw.analog.topologies.assembly import approximate_model, circuit_netlist
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.sizing import at_scale, size_circuit
from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.errors import InputError

FAINT = 0.1
"""For ideal parts, a signal that peaks below this many volts is raised to about 1 V."""
HEADROOM = 0.8
VENDOR_HEADROOM = 0.5
"""A vendor's part seldom swings to its supplies."""
CHIP_HEADROOM = 0.65
"""Mismatched transistors distort up to a third more than typical ones."""


def fitted_circuit(design: Design, u: Floats) -> Circuit:
    """The design's circuit, sized and with its scale chosen.

    Args:
        design: A filter with a sample rate, and μ or a depth.
        u: The signal, less its offset.

    Raises:
        InputError: As `size_circuit` and `scaled` do.
        ToolError: If a run of ngspice fails, which only transistors need.
    """
    circuit = size_circuit(design)
    fitted = scaled(circuit, u, design.limits.distortion)
    segment = spice_segment(circuit, u)
    if segment.step or segment.padding:
        # The tests will go beyond the record, and what they add must fit too.
        period = segment.decimation / circuit.sample_rate
        tested = scaled(circuit, segment.samples, design.limits.distortion, period=period)
        fitted = tested if not np.ptp(u) or tested.scale < fitted.scale else fitted
    if circuit.spec.scale is None and circuit.topology.process():
        return _confirmed(fitted, u, segment, design.limits.distortion)
    return fitted


def _confirmed(circuit: Circuit, u: Floats, segment: Segment, accuracy: float) -> Circuit:
    """The scale at which transistors distort by `CHIP_HEADROOM` of the limit, from ngspice.

    Their offsets call for the largest signal, and a tanh does not tell which that is: they also
    rectify what is too fast for their inner nodes. Distortion goes with a power of the scale
    from 1 to 2.
    """
    tested = with_peaks(circuit, u, segment)
    found = simulated_deviations(circuit, circuit_netlist(circuit), u, tested)
    room = CHIP_HEADROOM * accuracy / max(float(found.distortion.max()), 1e-9)
    most = max(scaled(at_scale(circuit, None), u, math.inf).scale, circuit.scale)
    # A short record's tests go beyond it, and a job's error would rise with the distortion.
    if segment.step or segment.padding or circuit.fitted:
        most = circuit.scale
    return at_scale(circuit, min(float(f"{circuit.scale * min(room, math.sqrt(room)):.2g}"), most))


def scaled(circuit: Circuit, u: Floats, accuracy: float, *, period: float | None = None) -> Circuit:
    """`circuit` with the largest scale, in steps of 1, 2 and 5, that keeps it linear under `u`.

    A scale that the design gives is kept, and a circuit of ideal parts has a scale of 1, unless
    the signal is so faint that it would be lost in their noise.

    Args:
        circuit: The circuit.
        u: The signal, less its offset.
        accuracy: The limit of the `distortion` check.
        period: That of `u`, if not the circuit's own.

    Raises:
        InputError: If the summing op-amps of a clocked circuit clip at the design's scale.
    """
    scale = circuit.spec.scale
    if scale is None or circuit.clocked:
        paced = circuit
        if period is not None and not circuit.clocked:
            paced = replace(circuit, sample_rate=1 / period, mu=circuit.rate * period)
        most = _largest_scale(paced, u, accuracy)
        if scale is None and math.isinf(most) and 0 < (peak := np.abs(u).max()) < FAINT:
            scale = _rounded_down(1 / peak)
        elif scale is None:
            most *= VENDOR_HEADROOM if circuit.has_vendor_opamps else HEADROOM
            if circuit.spec.supply and circuit.offset:
                # A level far past the supply is not shifted exactly.
                most = min(most, circuit.spec.supply / abs(circuit.offset))
            scale = _rounded_down(most)
        elif scale > most and circuit.modelled:
            raise InputError(
                f"at analog.scale = {scale:g} the summing op-amps clip, or slew for too much of "
                f"a clock period: keep it below {most:.3g}"
            )
    return at_scale(circuit, scale)


def _largest_scale(circuit: Circuit, u: Floats, accuracy: float) -> float:
    model, wave = approximate_model(circuit).unbiased(), Waveform(u, 1 / circuit.sample_rate)
    low, high = circuit.opamp.rails
    fractions = [float(np.abs(u).max()) / circuit.topology.linear_range(circuit)]
    if circuit.has_opamps:
        fractions += [u.min() / low, u.max() / high]
    if circuit.has_opamps and circuit.clocked:
        # Both op-amps must slew across their whole swing in an eighth of a period.
        room = min(-low, high, circuit.opamp.slew * wave.period / 16)
        sums = np.array([circuit.weights, circuit.weights.clip(0)])
        pieces = response_pieces(model, u, wave.period)
        fractions.append(max(np.abs(sums @ piece[:-1]).max() for piece in pieces) / room)
    elif not model.linear:
        overdrives = overdrive(model, wave)
        fractions.append(overdrives.max())
        if model.soft.any() and overdrives.max() > 0:
            fractions.append(_compression(circuit, model, u, overdrives) / math.sqrt(accuracy))
    return 1 / max(fractions) if max(fractions) > 0 else math.inf


def _compression(circuit: Circuit, model: StateSpace, u: Floats, overdrives: Floats) -> float:
    """The root of the error that a tanh causes at a scale of 1. That error is quadratic."""
    probe = 0.3 / overdrives.max()
    wave = overdriven_segment(circuit, u, overdrives).waveform(circuit.sample_rate, probe)
    linear = respond(model, wave.samples, wave.period)
    return math.sqrt(relative_errors(solve(model, wave), linear, circuit.weights).max()) / probe


def _rounded_down(value: float) -> float:
    if math.isinf(value):
        return 1.0
    exponent = math.floor(math.log10(value))
    steps = (float(f"{digit}e{exponent}") for digit in (0.5, 1, 2, 5))
    return max(step for step in steps if step <= value)
