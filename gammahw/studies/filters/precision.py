"""What a filter's derived formats need, beyond what its own record shows."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.gamma_filter import learned_parameters, reach_of
from gammahw.design import Design, adapts
from gammahw.design.filter import FROZEN
from gammahw.memories import Memory
from gammahw.memories.clamps import least_decay
from gammahw.memories.least_squares import Fit
from gammahw.studies.adaptation.steps import octave
from gammahw.studies.filters.scales import QUIET_BITS
from gammahw.studies.records.record import Record
from gammahw.studies.wordlength.sizing import Demands

if TYPE_CHECKING:
    from gammahw.studies.filters.datapath import FilterDatapath

_PART = 0.05
"""Of the noise that a check allows, what one parameter's rounding may add."""


def filter_demands(datapath: "FilterDatapath", demands: Demands) -> Demands:
    """The `demands` that any datapath on a record has, with the filter's own."""
    memory, signals = datapath.memory, datapath.graph.signals
    (run, allowed), peaks = demands.losses[0], dict(demands.peaks)
    # On other data the first error, before anything is learned, can be any desired sample.
    for name in ("desired", "output", "error"):
        peaks[name] = max(peaks[name], peaks["desired"]) or peaks["output"]
    scored, outputs = datapath.own.settled(0), datapath.graph.outputs
    courses = {
        str(outputs[name].signal): run.floating[name][0, scored] for name in datapath.watched
    }
    fractions = register_fractions(courses, datapath.own.every)
    if adapts(datapath.design):
        end = datapath.fit_of(datapath.ending(run.floating))
        fractions |= parameter_fractions(datapath.design, memory, datapath.record, end)
        # The run must not lose what is left of `convergence` either.
        left = datapath.design.limits.convergence - (float(run.float_db[0, 0]) - datapath.wiener_db)
        allowed = min(allowed, 0.9 * left) if left > 0 else allowed
    spare = {}
    if datapath.adapt.level_min and "level" in signals:
        fractions["level"] = 10 - octave(datapath.adapt.level_min)
        coefficient = {
            name
            for name, each in signals.items()
            if signals[each.source or name].role == "coefficient"
        }
        if "adapt.normalize" not in datapath.notes:
            spare = dict.fromkeys(signals.keys() - {*coefficient, "level"}, QUIET_BITS)
    poles = [
        name for p in memory.parameters if p.low >= 0 for name in (p.name, f"{p.name}_operand")
    ]
    return replace(
        demands,
        peaks=peaks,
        losses=[(run, allowed), *demands.losses[1:]],
        tops={name: top for name, top in datapath.ranges.items() if name in poles},
        unsigned=[*poles, "level"],
        fractions=fractions,
        spare=spare,
        like={"desired": "output", "error": "output"},
    )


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
        room = min(map(parameter.room, (design.adapt or FROZEN).required_limits(name)))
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
