"""The fraction bits that a filter needs for what its own record cannot show."""

import math
from collections.abc import Mapping

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.gamma_filter import learned_parameters, reach_of
from gammahw.design import Design
from gammahw.memories import Memory
from gammahw.memories.clamps import least_decay
from gammahw.memories.least_squares import Fit
from gammahw.studies.adaptation.steps import octave
from gammahw.studies.records.record import Record

_PART = 0.05
"""Of the noise that a check allows, what one parameter's rounding may add."""


def parameter_fractions(design: Design, memory: Memory, record: Record, at: Fit) -> dict[str, int]:
    """For the operand of each parameter that learns, near the filter `at`.

    It may end anywhere between two codes, so its worst rounding counts, and not that of one run.
    """
    problem, limits, found = record.least_squares(memory, whole=True), design.limits, {}
    variances = problem.variances(at.values)
    # A tap that the signal never reaches, in a record shorter than the order, asks nothing.
    variances = np.where(variances > 1e-14 * variances.max(), variances, np.inf)
    output = record.scoring.variance * 10 ** (-limits.output / 10)
    for parameter in learned_parameters(memory, design.adapt):
        name = parameter.name
        moments = problem.sensitivity_moments(at.values, name)
        to_taps = float(np.max(np.diag(moments) / variances)) * 10 ** (limits.sqnr / 10)
        to_output = float(at.weights @ moments @ at.weights) / (10 * output)
        # It must also tell its limits from the ends of its stable range.
        room = min(parameter.room(design.value(f"adapt.{name}_{end}")) for end in ("min", "max"))
        room = min(room, least_decay(memory, reach_of(design, memory)) / len(memory.parameters))
        step = 2 * math.sqrt(_PART / max(to_taps, to_output, 1e-200))
        found[f"{name}_operand"] = -octave(min(step, room, parameter.room(at.values[name]) / 16))
    return found


def register_fractions(courses: Mapping[str, Floats], block: int) -> dict[str, int]:
    """For each register that learns, bits that keep a usual update from being rounded away.

    `courses` has its float values at the ends of the scored blocks.
    """
    found = {}
    for name, values in courses.items():
        if len(values) > 1 and (changes := np.diff(values, axis=0)).any():
            update = math.sqrt(np.mean(changes**2) / block)
            found[name] = -octave(2 * update)
    return found
