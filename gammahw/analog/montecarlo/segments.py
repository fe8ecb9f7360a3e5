"""The stretch that trials run on: a short one that judges them as the whole record would.

An error is a share of a swing, and both depend on the stretch. Offsets loom large where the taps
hardly move, and a wrong time constant shows only near the memory's corner frequency.
"""

from collections.abc import Iterator

import numpy as np

from gammahw.analog.analysis.segments import (
    DEPTHS,
    Stretch,
    choose_stretch,
    solver_stretch,
    spice_stretch,
)
from gammahw.analog.montecarlo.runner import Bench
from gammahw.analog.solver.lanes import LANES
from gammahw.analog.topologies.circuit import Circuit
from gammahw.arrays import Floats

SAMPLES = 2000
MOST_SCATTER = 0.1
"""The rms share by which the first trials' errors may differ from those on the whole record."""
MOST_BIAS = 0.02
"""The same for their mean."""

_PLACES = 64


def benches(circuit: Circuit, u: Floats, limit: float) -> tuple[Bench, Bench]:
    """The bench of the trials, and that of their decks: the same, unless ngspice would take far
    too long over its stretch, as over every clock of a deep switched circuit.

    `limit` is that of the `circuit` check.
    """
    bench, short = _faithful(circuit, u, limit), spice_stretch(circuit, u)
    skips_clocks = circuit.clocked and bench.stretch.thinning > 1
    if skips_clocks or len(bench.stretch.samples) > 4 * len(short.samples):
        return bench, Bench(circuit, short)
    return bench, bench


def _faithful(circuit: Circuit, u: Floats, limit: float) -> Bench:
    whole = Bench(circuit, solver_stretch(circuit, u))
    shares = whole.shares(0, LANES)

    def logs(bench: Bench) -> Floats:
        # Errors far inside the limit decide nothing, so they need not agree.
        errors = (bench.solve(bench.built(shares)).peaks / bench.swings).max(axis=1)
        return np.asarray(np.log(np.nan_to_num(errors, nan=np.inf).clip(limit / 100, 1e6)))

    length = max(SAMPLES, 50 * circuit.order)
    if 2 * length > len(whole.stretch.samples):
        return whole
    wanted = logs(whole)

    while 2 * length <= len(whole.stretch.samples):
        for stretch in _stretches(circuit, u, length):
            apart = logs(bench := Bench(circuit, stretch)) - wanted
            if np.sqrt(np.mean(apart**2)) <= MOST_SCATTER and abs(apart.mean()) <= MOST_BIAS:
                return bench
        length *= 4
    return whole


def _stretches(circuit: Circuit, u: Floats, length: int) -> Iterator[Stretch]:
    """The liveliest, some from end to end of the record, and all of it averaged down."""
    depth = circuit.order / circuit.mu
    places = np.linspace(
        0, len(u), min(_PLACES * SAMPLES // length, 4 * len(u) // length), dtype=int
    )
    for around in (None, *places.tolist()):
        yield choose_stretch(u, depth, wanted=length, most=length, around=around)
    if not circuit.clocked and circuit.mu * len(u) <= length / 2:
        yield choose_stretch(u, max(depth, len(u) // DEPTHS - 4), wanted=length, most=length)
