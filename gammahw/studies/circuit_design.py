"""From any filter design to the constant parameters and weights that its circuit is built for."""

from dataclasses import dataclass

from gammahw.arrays import Floats
from gammahw.design import Design, DesignLike, adapts, load_design
from gammahw.signals.rate import ASSUMED_RATE
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.signals.stimulus import Stimulus, load_stimulus
from gammahw.studies.derive import derive

USUAL_MU = 0.125


@dataclass(frozen=True, eq=False)
class CircuitJob:
    """`design` does not adapt, and has μ and weights. `u` is less its offset."""

    design: Design
    u: Floats
    stimulus: Stimulus
    learned: bool


def circuit_job(
    design: DesignLike,
    input: SignalLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
) -> CircuitJob:
    """Load the signal and derive what is missing. An adaptive design learns as in `verify`."""
    given = load_design(design)
    stimulus = load_stimulus(
        given if input is not None else _with_sample_rate(given),
        input,
        desired,
        input_column=input_column,
        desired_column=desired_column,
    )
    stimulus.design.require_filter("a circuit")
    learns = adapts(given)
    datapath = derive(stimulus, formats=learns)
    return CircuitJob(datapath.assess().frozen.design, datapath.record.input, stimulus, learns)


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
