"""The `convergence` check: whether a filter reaches the Wiener minimum, and if not, why not."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gammahw import progress
from gammahw.datapaths.choices import Choice, Choices
from gammahw.design.limits import Limits
from gammahw.errors import InputError
from gammahw.memories.base import in_symbols
from gammahw.memories.clamps import least_decay
from gammahw.results import Check
from gammahw.studies.adaptation.stability import check_stability
from gammahw.studies.adaptation.steps import Start, Tuner, Tuning, octave
from gammahw.studies.checks import key_settings
from gammahw.studies.filters.datapath import FilterDatapath
from gammahw.studies.filters.starts import Starts
from gammahw.studies.wordlength.drift import drift_of

if TYPE_CHECKING:
    from gammahw.studies.filters.comparison import FilterComparison

_CONFIRMED = 6
"""The most remedies that are run again as they would be typed, and checked for stability."""

Tried = tuple[dict[str, float], float]
"""Changes to a design, with the excess over the Wiener minimum that they leave."""


def check_convergence(runs: "FilterComparison", adaptation: Check, advise: bool) -> Check | None:
    """The float error over the Wiener minimum.

    Two small losses can add up to a miss. So where `adaptation` does not fail, and its limit was
    not loosened, the fixed-point error must meet this limit too. A miss in float is no fault of the
    formats, and without `advise` it gives no check.
    """
    datapath, limits = runs.datapath, runs.design.limits
    wiener_db, limit = datapath.wiener_db, limits.convergence
    excess, minimum = float(runs.evaluation.float_db[0, 0]) - wiener_db, _minimum(datapath)
    if not excess <= limit:
        return _missed(datapath) if advise else None
    total = float(runs.fixed.error_db[0, 0]) - wiener_db
    if total > limit and adaptation.status != "fail" and limits.adaptation <= Limits().adaptation:
        detail = f"float is within the limit, at {excess:.2f} dB, but fixed point is not; {minimum}"
        advice = runs.loss_advice(limit - excess) if advise else ""
        return Check.at_most("convergence", total, limit, unit="dB", detail=detail, advice=advice)
    if excess < -limit:
        minimum += "; float does better by following the signal"
    return Check.at_most("convergence", excess, limit, unit="dB", detail=minimum)


def _minimum(datapath: FilterDatapath) -> str:
    said, best = f"the Wiener minimum is {datapath.wiener_db:.2f} dB", datapath.wiener.values
    places = in_symbols(datapath.memory.parameters, best)
    return f"{said} at {', '.join(places)}" if places else said


def _missed(datapath: FilterDatapath) -> Check:
    """A failure with its cause, unless a recording is too short or too varied for any setting.

    The filter then learns on the recording in a loop, and must reach the minimum of all of it.
    Where no setting reaches the minimum, it is enough to reach the error that the design asks for.
    """
    design, excess, limit = datapath.design, datapath.excess_db, datapath.design.limits.convergence
    derived = all(key in datapath.notes for key in _learning_keys(datapath))
    fixable, advice = (False, "") if derived else _remedy(datapath)
    later = ""
    if not (fixable or design.signal.plant or datapath.float_run.unstable.any()):
        long, replayed = drift_of(datapath), datapath.replayed
        if (left := long.float_db - replayed.wiener_db) <= limit:
            detail = (
                f"after {long.samples:,} samples of the record in a loop, since one pass leaves "
                f"{excess:.2f} dB; over all of the record, {_minimum(replayed)}"
            )
            return Check.at_most("convergence", left, limit, unit="dB", detail=detail)
        later = f"; {left:.2f} dB is still left after {long.samples:,} samples in a loop"
    detail = f"{_cause(datapath)}; {_minimum(datapath)}{later}"
    target = design.limits.performance
    if not fixable and target is not None and excess <= (room := target - datapath.wiener_db):
        detail = f"the limit is limits.performance, since no steps reach the minimum: {detail}"
        return Check.at_most("convergence", excess, room, unit="dB", detail=detail)
    advice = _remedy(datapath)[1] if derived else advice
    return Check.at_most("convergence", excess, limit, unit="dB", detail=detail, advice=advice)


def _remedy(datapath: FilterDatapath) -> tuple[bool, str]:
    """Whether other settings remove most of the miss, and advice if a run shows that any help."""
    excess, limit = datapath.excess_db, datapath.design.limits.convergence
    with progress.task("Looking for steps that would do"):
        derived, tried = _other_settings(datapath)
    tried.sort(key=lambda pair: (max(pair[1], limit), pair[1] > limit / 2, len(pair[0])))
    fixable = excess - derived[1] > max(excess / 2, limit)
    for changes, expected in tried[:_CONFIRMED]:
        if not changes or (expected > limit and excess - expected <= limit):
            continue
        changed = datapath.with_design(datapath.design.updated({**changes, "formats": None}))
        left = float(changed.float_run.float_db[0, 0]) - datapath.wiener_db
        # The best of many runs on one record gains a little by chance.
        reaches, gains = left <= limit, excess - left > limit
        if (reaches or gains) and check_stability(changed, advise=False).status == "pass":
            if "adapt.normalize" in datapath.notes:  # It is not derived once a step is given.
                changes = {**changes, "adapt.normalize": True}
            advice = f"Set {key_settings(changes)}: a run in float is then at {left:.2f} dB."
            return (reaches and gains) or fixable, advice
    return fixable, ""


def _learning_keys(datapath: FilterDatapath) -> list[str]:
    """The steps, and the start and the limits of each parameter that learns."""
    keys = [*datapath.steps]
    for p in datapath.learned_parameters:
        keys += [f"filter.{p.name}", f"adapt.{p.name}_min", f"adapt.{p.name}_max"]
    return keys


def _other_settings(datapath: FilterDatapath) -> tuple[Tried, list[Tried]]:
    """What deriving would change, and all that the tuner ran around that and around the design."""
    design, keys = datapath.design, _learning_keys(datapath)
    opened = datapath.with_design(design.updated(dict.fromkeys([*keys, "formats"])))
    own = {key: octave(design.value(key)) for key in datapath.steps}
    kept = {key: Choice(design.value(key)) for key in keys if key not in own}
    roomy = {**kept, **_room(datapath)}
    best = {
        f"filter.{p.name}": Choice(datapath.memory.tidy(datapath.wiener.values, 3)[p.name])
        for p in datapath.learned_parameters
    }
    try:
        tuning = opened.tuning(datapath.record)
    except InputError:
        return ({}, math.inf), [({}, math.inf)]
    starts = [Start(roomy, own), Start({**roomy, **best}, own)]
    box = {p.name: (datapath.values[p.name],) * 2 for p in datapath.memory.parameters}
    for name in (p.name for p in datapath.learned_parameters):
        box[name] = roomy[f"adapt.{name}_min"].value, roomy[f"adapt.{name}_max"].value
    if least_decay(datapath.memory, box) <= 0:  # No limits hold both the start and the best.
        at_best = Starts(opened.design, datapath.memory, datapath.record)
        values = {
            **datapath.wiener.values,
            **{k.removeprefix("filter."): c.value for k, c in best.items()},
        }
        starts = [Start(kept, own), Start({**best, **at_best.limits(values)}, own)]
    derived, tried = _tried(tuning, datapath)
    tried += _tried(replace(tuning, starts=starts, frozen_db=None), datapath)[1]
    return derived, tried


def _tried(tuning: Tuning, datapath: FilterDatapath) -> tuple[Tried, list[Tried]]:
    """A tuner's best candidate, and all of them, as changes to the design."""
    tuner, design = Tuner(tuning), datapath.design
    lift = float(np.max(tuning.bound_db)) - datapath.wiener_db
    best, found = tuner.best(), {}
    for candidate, errors in tuner.errors.items():
        values = {key: choice.value for key, choice in tuner.choices(candidate).items()}
        changes = {key: value for key, value in values.items() if value != design.value(key)}
        excess = errors.online + lift
        found[candidate] = changes, excess if tuner.is_clear(candidate) else math.inf
    return found[best], list(found.values())


def _room(datapath: FilterDatapath) -> Choices:
    """Wider limits for each parameter whose own keep it from its best value."""
    room = {}
    for p in datapath.learned_parameters:
        best = datapath.wiener.values[p.name]
        least, most = datapath.memory.limits_around(p, best, best)
        low, high = datapath.adapt.required_limits(p.name)
        if best * 0.99 < low:
            room[f"adapt.{p.name}_min"] = Choice(least)
        if best * 1.01 > high:
            room[f"adapt.{p.name}_max"] = Choice(most)
    return room


def _cause(datapath: FilterDatapath) -> str:
    """Why the float run misses the minimum."""
    if datapath.float_run.unstable.any():
        return "float is unstable"
    best, scale = datapath.wiener.values, datapath.record.scoring.relative_db
    enough = min(datapath.excess_db / 2, datapath.design.limits.convergence)

    def explains(mse: float) -> bool:
        return bool(scale(mse) - datapath.wiener_db > enough)

    if datapath.adapt.weights != "off":
        reached = Starts(datapath.design, datapath.memory, datapath.record).reached(best)
        if explains(reached.mse):
            spread = np.linalg.cond(datapath.least_squares.moments(best)[0])
            return (
                f"the taps are ill-conditioned, with an eigenvalue spread of {spread:.0e} at the "
                "minimum, so LMS cannot learn its weights in a record of this length"
            )
    mean = datapath.fit_of(datapath.settled_values)
    held = mean if datapath.adapt.weights == "off" else datapath.least_squares.solve(mean.values)
    if datapath.learned_parameters and explains(held.mse):
        return _misplaced(datapath, mean.values)
    if explains(mean.mse):
        return "the weights have not settled by the end of the record"
    return "the filter jitters about the minimum"


def _misplaced(datapath: FilterDatapath, values: Mapping[str, float]) -> str:
    """The same for the parameter that is farthest from its best value."""
    wiener = datapath.wiener.values
    p = max(
        datapath.learned_parameters,
        key=lambda p: abs(values[p.name] - wiener[p.name]) / p.room(wiener[p.name]),
    )
    value, best = values[p.name], wiener[p.name]
    low, high = datapath.adapt.required_limits(p.name)
    if not low <= best <= high:
        key, bound = (f"adapt.{p.name}_min", low) if best < low else (f"adapt.{p.name}_max", high)
        return f"{key} = {bound:g} keeps {p.symbol} from it"
    if not datapath.same_valley({p.name: np.asarray(best)}, {p.name: np.asarray(value)}):
        return f"{p.symbol} ends in another valley, at {value:.4g}"
    return f"{p.symbol} has only reached {value:.4g}"
