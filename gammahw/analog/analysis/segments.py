"""The part of a record that a circuit is tested on."""

import math
from dataclasses import dataclass

import numpy as np

from gammahw.analog.solver.transient import (
    Waveform,
    overdrive,
    resting_level,
    stays_linear,
    substeps,
)
from gammahw.analog.topologies.assembly import circuit_model
from gammahw.analog.topologies.circuit import Circuit
from gammahw.arrays import Floats
from gammahw.signals.activity import most_active

DEPTHS = 4
"""A test lasts at least this many depths, so that the last tap has moved."""

_CONSTANT = 1e-7
_RINGING_CYCLES = 12
_SPICE_WORK = 500_000
_SOLVER_VALUES = 8_000_000


@dataclass(frozen=True, eq=False)
class Segment:
    """Samples `start` to `stop` of a record of `total`, as the circuit gets them.

    The last value is held for `padding` more samples, and every `decimation` samples are averaged
    into one. A `step` stands in for a record that would not move the taps, as a constant. The
    first sample is the level at which the circuit starts. After the last come the parts of the
    record that lead up to any `peaks`.
    """

    samples: Floats
    start: int
    stop: int
    total: int
    padding: int = 0
    decimation: int = 1
    step: bool = False
    peaks: tuple[int, ...] = ()

    def waveform(self, sample_rate: float, scale: float = 1.0) -> Waveform:
        return Waveform(self.samples * scale, self.decimation / sample_rate)

    def __str__(self) -> str:
        if self.step:
            return "a step, since this input would not move the taps"
        whole = self.stop - self.start == self.total
        text = (
            f"all {self.total:,} samples"
            if whole
            else f"samples {self.start:,} to {self.stop - 1:,} of {self.total:,}"
        )
        if self.decimation > 1:
            text += f", averaged {self.decimation:,} at a time"
        if self.peaks:
            text += f", and the peaks near {', '.join(map(str, self.peaks))}"
        return text + (", the last held until the memory settles" if self.padding else "")


def spice_segment(circuit: Circuit, u: Floats) -> Segment:
    """What ngspice gets: up to 2,000 samples, fewer where they are costly, but `DEPTHS` depths."""
    depth = circuit.depth_samples
    turning = circuit.mu * max(circuit.pitch, 1.0)
    points = 100 if circuit.clocked else max(25 * turning, 4) + 5
    cost = points * (circuit.order + 4) * (4 if circuit.has_opamps else 1)
    wanted = int(np.clip((_SPICE_WORK if circuit.modelled else _SPICE_WORK / 4) / cost, 100, 2000))
    if circuit.clocked:  # a clock cannot be decimated
        return choose_segment(u, min(depth, max(wanted / 2, 3 * circuit.order)), wanted=wanted)
    if circuit.pitch > 1:  # averaging would take away the frequency at which it rings
        if circuit.modelled:  # a few cycles vouch for the model, and ngspice's phase drifts in many
            cycles = _RINGING_CYCLES * 2 * math.pi / turning
            depth, wanted = min(depth, cycles / DEPTHS), min(wanted, max(math.ceil(cycles), 100))
        return choose_segment(u, depth, wanted=wanted)
    # A vendor's part has no other test, so it is spared decimation for longer.
    most = max(wanted, 50 * circuit.order, 0 if circuit.modelled else 2000)
    return choose_segment(u, depth, wanted=wanted, most=most)


def solver_segment(circuit: Circuit, u: Floats) -> Segment:
    """What the built-in solver gets in a fraction of a second: most records whole.

    If parts reach their limits it is shorter, and lies around the sample that drives them hardest.
    """
    depth, wanted = circuit.depth_samples, _SOLVER_VALUES // (circuit.order + 2)
    model, whole = circuit_model(circuit), Waveform(u * circuit.scale, 1 / circuit.sample_rate)
    if stays_linear(model, whole):
        return choose_segment(u, depth, wanted=wanted, most=wanted)
    steps = substeps(model, whole) * len(model.a)
    wanted = max(min(wanted, _SOLVER_VALUES // steps // 2), 50 * circuit.order)
    worst = int(np.argmax(overdrive(model, whole)))
    return choose_segment(u, depth, wanted=wanted, most=wanted, around=worst)


def choose_segment(
    u: Floats, depth: float, *, wanted: int, most: int | None = None, around: int | None = None
) -> Segment:
    """The most active part of a record, long enough for the last tap to move.

    Args:
        u: The record.
        depth: That of the memory, in samples.
        wanted: How many samples to take, unless the depth needs more.
        most: Past this many samples the segment is decimated, which a memory that deep hardly
            notices.
        around: A sample to centre on, in place of the most active part.
    """
    needed = math.ceil(DEPTHS * depth) + 16
    span = max(min(wanted, len(u)), needed)
    decimation = math.ceil(span / max(most or span, wanted))
    count = math.ceil(span / decimation)
    start = most_active(u, span).start if around is None else around - span // 2
    start = max(0, min(start, len(u) - span))
    piece = u[start : start + span]
    samples = np.r_[resting_level(u, start, depth), averaged(piece, decimation)[1:]]
    if np.ptp(samples) <= _CONSTANT * max(1.0, math.sqrt(depth / decimation)) * np.abs(piece).max():
        height = piece[np.argmax(np.abs(piece))] or 1.0
        samples = np.r_[0.0, np.full(math.ceil(needed / decimation), height)]
        return Segment(samples, 0, 0, len(u), decimation=decimation, step=True)
    samples = np.r_[samples, np.full(max(count - len(samples), 0), piece[-1])]
    return Segment(samples, start, start + len(piece), len(u), span - len(piece), decimation)


def averaged(piece: Floats, decimation: int) -> Floats:
    """The first sample, and then the means of blocks, which keep the area of every pulse."""
    if decimation == 1:
        return piece
    sums = np.add.reduceat(piece[1:] - piece[-1], np.arange(0, len(piece) - 1, decimation))
    return np.r_[piece[0], sums / decimation + piece[-1]]


def overdriven_segment(circuit: Circuit, u: Floats, overdrives: Floats) -> Segment:
    """A short segment around the greatest of `overdrives`, which decimation would hide."""
    depth = min(circuit.depth_samples, 2000.0)
    return choose_segment(u, depth, wanted=2000, around=int(np.argmax(overdrives)))
