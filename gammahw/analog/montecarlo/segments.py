"""The segment that trials run on: a short one that judges them as the whole record would.

An error is a fraction of a swing, and both depend on the segment. Offsets loom large where the taps
hardly move, and a wrong time constant shows only near the memory's corner frequency.
"""

from collections.abc import Iterator

import numpy as np

from gammahw.analog.analysis.segments import (
    DEPTHS,
    Segment,
    choose_segment,
    solver_segment,
    spice_segment,
)
from gammahw.analog.montecarlo.figures import used
from gammahw.analog.montecarlo.runner import TrialRunner
from gammahw.analog.topologies.circuit import Circuit
from gammahw.arrays import Floats
from gammahw.engines.native.vectors import LANES

SAMPLES = 2000
MOST_SCATTER = 0.1
"""The rms fraction by which the first trials' errors may differ from those on the whole record."""
MOST_BIAS = 0.02
"""The same for their mean."""

_PLACES = 64


def trial_runners(circuit: Circuit, u: Floats, limits: Floats) -> tuple[TrialRunner, TrialRunner]:
    """The runner of the trials, and that of their decks.

    They are the same, unless ngspice would take far too long over the trials' segment, as over
    every clock of a deep switched circuit.

    Args:
        circuit: The circuit.
        u: The whole record.
        limits: Those of `FIGURES`.

    Raises:
        InputError: If the design gives a spread that varies none of the circuit's parts.
    """
    runner, short = _faithful(circuit, u, limits), spice_segment(circuit, u)
    skips_clocks = circuit.clocked and runner.segment.decimation > 1
    if skips_clocks or len(runner.segment.samples) > 4 * len(short.samples):
        return runner, TrialRunner(circuit, short)
    return runner, runner


def _faithful(circuit: Circuit, u: Floats, limits: Floats) -> TrialRunner:
    whole = TrialRunner(circuit, solver_segment(circuit, u))
    deviates = whole.deviates(0, LANES)

    def logs(runner: TrialRunner) -> Floats:
        # Errors far inside the limit decide nothing, so they need not agree.
        worst = runner.figures(runner.built(deviates)).max(axis=-1)
        return np.asarray(np.log(used(worst, limits).clip(0.01, 1e6)))

    length = max(SAMPLES, 50 * circuit.order)
    if 2 * length > len(whole.segment.samples):
        return whole
    wanted = logs(whole)

    while 2 * length <= len(whole.segment.samples):
        for segment in _segments(circuit, u, length):
            apart = logs(runner := TrialRunner(circuit, segment)) - wanted
            if np.sqrt(np.mean(apart**2)) <= MOST_SCATTER and abs(apart.mean()) <= MOST_BIAS:
                return runner
        length *= 4
    return whole


def _segments(circuit: Circuit, u: Floats, length: int) -> Iterator[Segment]:
    """The most active, some from end to end of the record, and all of it averaged down."""
    depth = circuit.depth_samples
    places = np.linspace(
        0, len(u), min(_PLACES * SAMPLES // length, 4 * len(u) // length), dtype=int
    )
    for around in (None, *places.tolist()):
        yield choose_segment(u, depth, wanted=length, most=length, around=around)
    if not circuit.clocked and circuit.mu * len(u) <= length / 2:
        yield choose_segment(u, max(depth, len(u) // DEPTHS - 4), wanted=length, most=length)
