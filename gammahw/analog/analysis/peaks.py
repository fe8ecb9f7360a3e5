"""The extremes of a circuit's signals over a whole record, and a short input that reaches them."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gammahw.analog.analysis.segments import DEPTHS, Segment, averaged
from gammahw.analog.solver.linear import response_pieces
from gammahw.analog.solver.model import StateSpace
from gammahw.analog.solver.transient import Waveform, resting_level
from gammahw.analog.topologies.assembly import drive_model, ideal_model
from gammahw.analog.topologies.circuit import Circuit
from gammahw.arrays import Floats, Ints

_REACHED = 0.01
"""A segment that comes within this fraction of a signal's swing of a peak has tested it."""
_MOST_EACH_WAY = 2


class Extremes(NamedTuple):
    """Each signal's highest value in the first row and its lowest in the second, and where."""

    values: Floats
    samples: Ints


def extremes(model: StateSpace, wave: Waveform) -> Extremes:
    """Those of a model's linear response. Memory does not grow with the input's length."""
    count, start = len(model.d), 0
    signed, samples = np.full((2, count), -np.inf), np.zeros((2, count), np.int64)
    for piece in response_pieces(model, wave.samples, wave.period):
        for side, places in enumerate((piece.argmax(axis=1), piece.argmin(axis=1))):
            found = piece[np.arange(count), places] * (1 - 2 * side)
            further = found > signed[side]
            signed[side, further], samples[side, further] = found[further], start + places[further]
        start += piece.shape[1]
    return Extremes(signed * [[1], [-1]], samples)


def whole_record(circuit: Circuit, u: Floats) -> Waveform:
    """All of the input in volts, from where the memory would rest had it been running."""
    samples = u * circuit.scale
    samples[0] = resting_level(samples, 0, circuit.depth_samples)
    return Waveform(samples, 1 / circuit.sample_rate)


def with_peaks(circuit: Circuit, u: Floats, segment: Segment) -> Segment:
    """A segment, followed by the parts of the record that drive the circuit further than it does.

    Those lead up to the highest and lowest voltages of its nodes, and to the steepest input.
    """
    if segment.step or segment.stop - segment.start == segment.total:
        return segment
    model, count = ideal_model(circuit), circuit.order + 2
    if circuit.has_opamps and circuit.topology.has_model:
        names, model = drive_model(circuit)
        count = len(names)
    model = model.signals(slice(count))
    whole = extremes(model, whole_record(circuit, u))
    tested = extremes(model, segment.waveform(circuit.sample_rate, circuit.scale))
    lead = 2 * len(segment.samples) // DEPTHS
    lead = min(math.ceil(2 * circuit.depth_samples / segment.decimation) + 8, lead)
    span, places = lead * segment.decimation, list[int]()
    for side, sign in enumerate((1, -1)):
        missed = sign * (whole.values - tested.values)[side] > _REACHED * np.ptp(whole.values, 0)
        rows = [row for row in np.argsort(-sign * whole.values[side]) if missed[row]]
        # The input comes last: it is seldom what clips.
        found = whole.samples[side, sorted(rows, key=lambda row: row == 0)]
        places += _apart(found.tolist(), span // 4)[:_MOST_EACH_WAY]
    slopes = np.abs(np.diff(u))
    if segment.decimation == 1 and slopes.max() > 1.2 * np.abs(np.diff(segment.samples)).max():
        places.append(int(slopes.argmax()))
    places, samples = sorted(_apart(places, span // 4)), segment.samples
    pace = float(np.sqrt(np.mean(np.diff(samples) ** 2)))
    for place in places:
        piece = u[max(place - span, 0) : place + span // 4 + 2]
        piece = averaged(piece, segment.decimation)[1:]
        # A join that is slower than the signal would give the taps a swing that the record lacks.
        between = min(lead // 4, int(abs(piece[0] - samples[-1]) / pace))
        ramp = np.linspace(samples[-1], piece[0], between + 2)[1:-1]
        samples = np.r_[samples, ramp, piece]
    return replace(segment, samples=samples, peaks=tuple(places))


def _apart(places: list[int], gap: int) -> list[int]:
    """The places, less each that lies within `gap` of an earlier one."""
    kept: list[int] = []
    for place in places:
        if all(abs(place - other) > gap for other in kept):
            kept.append(place)
    return kept
