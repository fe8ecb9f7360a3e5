"""From any filter design to the constant parameters and weights that its circuit is built for."""

import math
from dataclasses import dataclass

import numpy as np

from gammahw.analog.fitting.fit import CircuitFit
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.registry import topology_of
from gammahw.analog.topologies.sizing import size_circuit
from gammahw.arrays import Floats
from gammahw.design import Design, DesignLike, adapts, load_design
from gammahw.design.values import show_si
from gammahw.signals.rate import ASSUMED_RATE, rate_notes
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.signals.stimulus import Stimulus, load_stimulus
from gammahw.studies.derive import derive
from gammahw.studies.records.datapath import RecordDatapath

USUAL_MU = 0.125


@dataclass(frozen=True, eq=False)
class CircuitJob:
    """What a circuit is built from.

    Attributes:
        design: It does not adapt, and has the circuit's rate and weights.
        u: The input, less its offset.
        fit: The desired signal or the target; None if the design has neither.
    """

    design: Design
    u: Floats
    stimulus: Stimulus
    fit: CircuitFit | None

    @classmethod
    def of(cls, datapath: RecordDatapath, frozen: Design) -> "CircuitJob":
        """The job of a complete datapath, whose design is `frozen` once it has learned."""
        fit, record = CircuitFit.of(frozen, datapath.record), datapath.record
        design = fit.design if fit else frozen
        if not fit and datapath.stimulus.stand_in and design.analog.noise_signal is None:
            design = design.updated({"analog.noise_signal": "sine"})
        u = record.input
        if _gets_slow_noise(design, fit):
            u = _within_band(u, size_circuit(design))
        return cls(design, u, datapath.stimulus, fit)


def _gets_slow_noise(design: Design, fit: CircuitFit | None) -> bool:
    """Whether the design is of transistors, and names no signal.

    They take only some tens of millivolts across a stage. The default white noise would use all of
    that on frequencies that the memory rejects, and leave next to nothing on the taps.
    """
    unnamed = design.analog.noise_signal == "sine" and design.signal.built_in == "white"
    return unnamed and not fit and topology_of(design).on_chip


def _corner(circuit: Circuit) -> float:
    """That of one stage, in hertz."""
    return circuit.rate / (2 * math.pi)


def _within_band(white: Floats, circuit: Circuit) -> Floats:
    """Noise with all its power moved below a stage's corner."""
    from scipy.signal import butter, sosfilt

    edge = min(2 * _corner(circuit) / circuit.sample_rate, 0.9)
    return np.asarray(sosfilt(butter(8, edge, output="sos"), white) / math.sqrt(edge))


def circuit_job(
    design: DesignLike,
    input: SignalLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
) -> CircuitJob:
    """Load the signal, derive what is missing, and fit the circuit to its job as `verify` does."""
    given = load_design(design)
    stimulus = load_stimulus(
        given if input is not None else _with_sample_rate(given),
        input,
        desired,
        input_column=input_column,
        desired_column=desired_column,
    )
    stimulus.design.require_filter("a circuit")
    datapath = derive(stimulus, formats=adapts(given))
    return CircuitJob.of(datapath, datapath.assess().frozen.design)


def circuit_notes(
    design: Design, circuit: Circuit, fit: CircuitFit | None, *, driven: bool = True
) -> tuple[str, ...]:
    """What a verdict or a deck must say that the circuit assumes: its rate and its levels, and
    the band of the signal if it is `driven` by that.
    """
    notes = rate_notes(design)
    if driven and _gets_slow_noise(design, fit):
        corner = show_si(_corner(circuit), "Hz", digits=3)
        notes += (
            f"The design names no signal, so the noise that tests it ends at {corner}, the corner "
            "of a stage: if your input is faster, give it.",
        )
    if supply := circuit.spec.supply:
        notes += (
            f"On one {supply:g} V supply, the input moves about {circuit.input_level:.4g} V, and "
            f"the taps and y about {circuit.output_level:g} V.",
        )
    elif circuit.offset:
        notes += (
            f"The circuit has no level shift: subtract {circuit.offset:g} (signal.offset) from the "
            "input ahead of x0.",
        )
    offset = design.signal.desired_offset or 0.0
    if level := fit.level(circuit) if fit else 0.0:
        notes += (f"Add {offset + level:g} to y to get the desired signal.",)
    elif offset:
        notes += (f"Add {offset:g} (signal.desired_offset) to y to get the desired signal.",)
    return notes


def _with_sample_rate(design: Design) -> Design:
    """A depth in seconds fixes the circuit by itself. If the usual sample rate does not suit it,
    a built-in stimulus gets one that does.
    """
    memory, spec = design.require_filter("a circuit"), design.signal
    if memory.depth is None or spec.sample_rate is not None or spec.built_in is None:
        return design
    rate = memory.order / memory.depth
    if 1e-3 <= rate / ASSUMED_RATE <= 1:
        return design
    return design.updated({"signal.sample_rate": rate / USUAL_MU})
