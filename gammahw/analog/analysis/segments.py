"""The part of a record that a circuit is tested on."""

import math
from dataclasses import dataclass

import numpy as np

from gammahw.analog.solver.transient import Waveform, stays_linear, strain, substeps
from gammahw.analog.topologies import circuit_model
from gammahw.analog.topologies.circuit import Circuit
from gammahw.arrays import Floats
from gammahw.signals.activity import most_active

DEPTHS = 4
"""A test lasts at least this many depths, so that the last tap has moved."""

_STILL = 1e-7
_SPICE_WORK = 500_000
_SOLVER_VALUES = 8_000_000


@dataclass(frozen=True, eq=False)
class Stretch:
    """Samples `start` to `stop` of a record of `total`, as the circuit gets them.

    The last value is held for `held` more samples, and every `thinning` samples are averaged
    into one. A `step` stands in for a record that would not move the taps, as a constant.
    """

    samples: Floats
    start: int
    stop: int
    total: int
    held: int = 0
    thinning: int = 1
    step: bool = False

    def waveform(self, sample_rate: float, scale: float = 1.0) -> Waveform:
        return Waveform(self.samples * scale, self.thinning / sample_rate)

    def __str__(self) -> str:
        if self.step:
            return "a step, since this input leaves the taps still"
        whole = self.stop - self.start == self.total
        text = (
            f"all {self.total:,} samples"
            if whole
            else f"samples {self.start:,} to {self.stop - 1:,} of {self.total:,}"
        )
        if self.thinning > 1:
            text += f", averaged {self.thinning:,} at a time"
        return text + (", the last held until the memory settles" if self.held else "")


def spice_stretch(circuit: Circuit, u: Floats) -> Stretch:
    """What ngspice gets: up to 2,000 samples, fewer where they are costly, but `DEPTHS` depths."""
    depth = circuit.order / circuit.mu
    points = 100 if circuit.clocked else max(25 * circuit.mu, 4) + 5
    cost = points * (circuit.order + 4) * (4 if circuit.spec.has_opamps else 1)
    wanted = int(np.clip((_SPICE_WORK if circuit.modelled else _SPICE_WORK / 4) / cost, 100, 2000))
    if circuit.clocked:  # a clock cannot be thinned
        return choose_stretch(u, min(depth, max(wanted / 2, 3 * circuit.order)), wanted=wanted)
    # A vendor's part has no other test, so it is spared thinning for longer.
    most = max(wanted, 50 * circuit.order, 0 if circuit.modelled else 2000)
    return choose_stretch(u, depth, wanted=wanted, most=most)


def solver_stretch(circuit: Circuit, u: Floats) -> Stretch:
    """What the built-in solver gets in a fraction of a second: most records whole.

    If parts reach their limits it is shorter, and lies around the sample that strains them most.
    """
    depth, wanted = circuit.order / circuit.mu, _SOLVER_VALUES // (circuit.order + 2)
    model, whole = circuit_model(circuit), Waveform(u * circuit.scale, 1 / circuit.sample_rate)
    if stays_linear(model, whole):
        return choose_stretch(u, depth, wanted=wanted, most=wanted)
    steps = substeps(model, whole) * len(model.a)
    wanted = max(min(wanted, _SOLVER_VALUES // steps // 2), 50 * circuit.order)
    worst = int(np.argmax(strain(model, whole)))
    return choose_stretch(u, depth, wanted=wanted, most=wanted, around=worst)


def choose_stretch(
    u: Floats, depth: float, *, wanted: int, most: int | None = None, around: int | None = None
) -> Stretch:
    """The liveliest `wanted` samples of `u`, or more to cover a memory `depth` samples deep.

    `around` names a sample to centre on instead. Past `most` samples the stretch is thinned,
    which a memory that deep hardly notices.
    """
    needed = math.ceil(DEPTHS * depth) + 16
    span = max(min(wanted, len(u)), needed)
    thinning = math.ceil(span / max(most or span, wanted))
    count = math.ceil(span / thinning)
    start = most_active(u, span).start if around is None else around - span // 2
    start = max(0, min(start, len(u) - span))
    samples = piece = u[start : start + span]
    if thinning > 1:
        # Averaging keeps the area of every pulse. The first sample stays, as the operating point.
        sums = np.add.reduceat(piece[1:] - piece[-1], np.arange(0, len(piece) - 1, thinning))
        samples = np.r_[piece[0], sums / thinning + piece[-1]]
    if np.ptp(samples) <= _STILL * max(1.0, math.sqrt(depth / thinning)) * np.abs(piece).max():
        height = piece[np.argmax(np.abs(piece))] or 1.0
        samples = np.r_[0.0, np.full(math.ceil(needed / thinning), height)]
        return Stretch(samples, 0, 0, len(u), thinning=thinning, step=True)
    samples = np.r_[samples, np.full(max(count - len(samples), 0), piece[-1])]
    return Stretch(samples, start, start + len(piece), len(u), span - len(piece), thinning)


def strained_stretch(circuit: Circuit, u: Floats, strains: Floats) -> Stretch:
    """A short stretch around the greatest of `strains`, not thinned, since that would ease it."""
    depth = min(circuit.order / circuit.mu, 2000.0)
    return choose_stretch(u, depth, wanted=2000, around=int(np.argmax(strains)))
