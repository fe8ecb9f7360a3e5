"""What a filter's start, steps and leakage are tuned for."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gammahw.datapaths.choices import Choice, Choices
from gammahw.memories import Memory
from gammahw.studies.adaptation.steps import Start, Tuning
from gammahw.studies.filters.scales import stability_limits
from gammahw.studies.filters.starts import Starts
from gammahw.studies.records.record import Record
from gammahw.studies.scoring import LEARNING_DB
from gammahw.studies.wordlength.drift import drift_of
from gammahw.traces import Trace

if TYPE_CHECKING:
    from gammahw.studies.filters.datapath import FilterDatapath

_USUAL_WEIGHT, _USUAL_PARAMETER = -5, -7
"""Steps, in octaves below their stability limits, that track well and cost little noise."""
_LEAKAGES, _LEAKAGE_DB = [2.0**-n for n in range(14, 26, 2)], 0.05


def filter_tuning(datapath: "FilterDatapath", record: Record) -> Tuning:
    """For what the design leaves out, on some of its record."""
    design, scoring = datapath.design, datapath.record.scoring
    in_fixed_point = any(design.formats[signal].format for signal in datapath.steps.values())
    batch = record.batch(datapath.core)
    tuning = Tuning(design, batch, _starts(datapath), in_fixed_point=in_fixed_point)
    if design.signal.varying:  # Following is then the job, and no frozen filter is a bound.
        return tuning
    if scoring.relative_db(scoring.constant_mse) - datapath.wiener_db < LEARNING_DB:
        # With nothing to learn, any steps will do that keep within `convergence`.
        return replace(tuning, bound_db=datapath.wiener_db + 0.7 * design.limits.convergence)
    return replace(
        tuning,
        bound_db=datapath.wiener_db,
        record=["w", *(p.name for p in datapath.memory.parameters)],
        frozen_db=partial(_frozen_db, datapath.memory, record),
    )


def _starts(datapath: "FilterDatapath") -> list[Start]:
    design, memory, record = datapath.design, datapath.memory, datapath.record
    starts = Starts(design, memory, record)
    open_steps = [key for key in datapath.steps if design.value(key) is None]
    missing = [p.name for p in memory.parameters if design.value(f"filter.{p.name}") is None]
    why, found = "the valley of the error in which float runs ended lowest", []
    for fit in starts.candidates() if missing else [starts.reached(datapath.values)]:
        keys = {f"filter.{name}": Choice(fit.values[name], why) for name in missing}
        limits = stability_limits(memory, datapath.adapt, record, fit) if open_steps else {}
        usual = {
            key: limits[key] + (_USUAL_WEIGHT if key == "adapt.weight_step" else _USUAL_PARAMETER)
            for key in open_steps
        }
        found.append(Start({**keys, **starts.limits(fit.values)}, usual))
    return found


def _frozen_db(memory: Memory, record: Record, trace: Trace) -> float:
    """The error on a whole record of the filter frozen halfway through scoring and after."""
    scored = np.flatnonzero(record.scoring.scored)
    problem = record.least_squares(memory, whole=True)
    errors = [
        problem.mse(
            {p.name: float(trace[p.name][0, at]) for p in memory.parameters}, trace["w"][0, at]
        )
        for at in scored[[len(scored) // 2, -1]]
    ]
    return float(record.scoring.relative_db(np.mean(errors)))


def choose_leakage(datapath: "FilterDatapath") -> Choices:
    """The most leakage that costs next to nothing for long, unless the weights' rule was given."""
    if datapath.adapt.leakage is not None or "adapt.weight_step" not in datapath.notes:
        return {}
    designs = [datapath.design.updated({"adapt.leakage": each}) for each in _LEAKAGES]
    losses = drift_of(datapath).float_losses(designs)
    why = f"it holds the weights where the input does not, for under {_LEAKAGE_DB:g} dB"
    for leakage, loss in zip(_LEAKAGES, losses, strict=True):
        if loss < _LEAKAGE_DB:
            return {"adapt.leakage": Choice(leakage, why)}
    return {}
