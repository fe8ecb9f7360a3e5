"""The `convergence` check: whether a filter reaches the Wiener minimum, and if not, why not."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gammahw import progress
from gammahw.datapaths.protocol import Choice, Choices
from gammahw.design import Design
from gammahw.design.limits import Limits
from gammahw.errors import InputError
from gammahw.memories.clamps import least_decay
from gammahw.results import Check
from gammahw.studies.adaptation.steps import Start, Tuner, octave
from gammahw.studies.filters.datapath import FilterDatapath
from gammahw.studies.filters.starts import Starts

if TYPE_CHECKING:
    from gammahw.studies.filters.comparison import FilterComparison

_UNSTABLE = "float is unstable"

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
    excess = float(runs.evaluation.float_db[0, 0]) - wiener_db
    places = [
        f"{p.symbol} = {datapath.wiener.values[p.name]:.4g}" for p in datapath.memory.parameters
    ]
    minimum = " at ".join(
        filter(None, [f"the Wiener minimum is {wiener_db:.2f} dB", ", ".join(places)])
    )
    if not excess <= limit:
        return _missed(runs, excess, minimum) if advise else None
    total = float(runs.fixed.error_db[0, 0]) - wiener_db
    if total > limit and adaptation.status != "fail" and limits.adaptation <= Limits().adaptation:
        detail = f"float is within the limit, at {excess:.2f} dB, but fixed point is not; {minimum}"
        advice = runs.loss_advice(limit - excess) if advise else ""
        return Check.at_most("convergence", total, limit, unit="dB", detail=detail, advice=advice)
    if excess < -limit:
        minimum += "; float does better by following the signal"
    return Check.at_most("convergence", excess, limit, unit="dB", detail=minimum)


def _missed(runs: "FilterComparison", excess: float, minimum: str) -> Check:
    """A failure with its cause, unless the record is what keeps every setting from the minimum."""
    datapath, limit = runs.datapath, runs.design.limits.convergence
    with progress.task("Looking for steps that would do"):
        derived, tried = _other_settings(datapath)
    changes, left = min(
        tried, key=lambda pair: (max(pair[1], limit), pair[1] > limit / 2, len(pair[0]))
    )
    cause, remedy = _diagnosis(runs)
    # The best of many runs on one record gains a little by chance.
    reaches, gains = left <= limit, not excess - left <= limit
    settings = ", ".join(f"{key} = {value!r}" for key, value in changes.items())
    found = f"Set {settings}: a run in float is then at {left:.2f} dB." if reaches or gains else ""
    # The derived settings were chosen for their frozen weights too, which a lucky run ignores.
    fixable = cause == _UNSTABLE
    if derived[0]:  # The record is no excuse for what the derived settings would fix.
        fixable |= (reaches and gains) or excess - derived[1] > max(excess / 2, limit)
    if not fixable and (reason := _out_of_reach(datapath)):
        return Check("convergence", "not-run", excess, limit, "dB", f"{reason}; {minimum}", found)
    detail, advice = f"{cause}; {minimum}", found if reaches else f"{found} {remedy}".strip()
    return Check.at_most("convergence", excess, limit, unit="dB", detail=detail, advice=advice)


def _other_settings(datapath: FilterDatapath) -> tuple[Tried, list[Tried]]:
    """What deriving would change, and all that the tuner ran around that and around the design."""
    design, keys = datapath.design, [*datapath.steps]
    for p in datapath.learned_parameters:
        keys += [f"filter.{p.name}", f"adapt.{p.name}_min", f"adapt.{p.name}_max"]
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
    derived, tried = _tried(Tuner(tuning), design)
    tried += _tried(Tuner(replace(tuning, starts=starts, frozen_db=None)), design)[1]
    return ({}, math.inf) if all(key in datapath.notes for key in keys) else derived, tried


def _tried(tuner: Tuner, design: Design) -> tuple[Tried, list[Tried]]:
    """A tuner's best candidate, and all of them, as changes to `design`."""
    best, found = tuner.best(), {}
    for candidate, errors in tuner.errors.items():
        values = {key: choice.value for key, choice in tuner.choices(candidate).items()}
        found[candidate] = {k: v for k, v in values.items() if v != design.value(k)}, errors.online
    return found[best], list(found.values())


def _room(datapath: FilterDatapath) -> Choices:
    """Wider limits for each parameter whose own keep it from its best value."""
    room = {}
    for p in datapath.learned_parameters:
        best = datapath.wiener.values[p.name]
        least, most = datapath.memory.limits_around(p, best, best)
        if best * 0.99 < datapath.design.value(f"adapt.{p.name}_min"):
            room[f"adapt.{p.name}_min"] = Choice(least)
        if best * 1.01 > datapath.design.value(f"adapt.{p.name}_max"):
            room[f"adapt.{p.name}_max"] = Choice(most)
    return room


def _out_of_reach(datapath: FilterDatapath) -> str | None:
    """Why this record cannot judge convergence. That of a design's own plant always can."""
    spec, record, best = datapath.design.signal, datapath.record, datapath.wiener.values
    scoring = record.scoring
    if spec.plant:
        return None
    earlier = scoring.spread(scoring.active & ~scoring.scored)
    # The signals before the record are unknown, so no filter fits while its memory fills.
    earlier[: min(datapath.memory.settling_samples(best), np.count_nonzero(earlier) // 2)] = False
    if earlier.any() and datapath.adapt.weights != "off":
        # The minimum is fitted in hindsight. Could a perfect learner have known it beforehand?
        past = datapath.memory.least_squares(record.input, record.target, earlier).solve(best)
        gap = (
            scoring.relative_db(datapath.least_squares.mse(best, past.weights)) - datapath.wiener_db
        )
        if gap > max(datapath.design.limits.convergence, Limits().convergence) / 2:
            return (
                "the record is too short or changes too much: even the best weights for its "
                f"earlier part miss by {gap:.1f} dB"
            )
    if spec.horizon is not None:
        return "the record is too short for a predictor to settle on the minimum"
    return None


def _diagnosis(runs: "FilterComparison") -> tuple[str, str]:
    """Why the float run misses the minimum, and what to change."""
    datapath, evaluation = runs.datapath, runs.evaluation
    steps = " and ".join(datapath.steps)
    if evaluation.unstable.any():
        return _UNSTABLE, f"Lower {steps}."
    excess = float(evaluation.float_db[0, 0]) - datapath.wiener_db

    def explains(mse: float) -> bool:
        gap = datapath.record.scoring.relative_db(mse) - datapath.wiener_db
        return bool(gap > min(excess / 2, runs.design.limits.convergence))

    mean = datapath.fit_of(datapath.settled_values)
    held = mean if datapath.adapt.weights == "off" else datapath.least_squares.solve(mean.values)
    if datapath.learned_parameters and explains(held.mse):
        return _misplaced(datapath, mean.values)
    if explains(mean.mse):
        return (
            "the weights have not settled by the end of the record",
            "Use a longer record, a larger adapt.weight_step or a lower filter.order: "
            "the taps are correlated, so some mixtures of weights learn slowly.",
        )
    return "the filter jitters about the minimum", f"Lower {steps}, on a longer record if need be."


def _misplaced(datapath: FilterDatapath, values: Mapping[str, float]) -> tuple[str, str]:
    """The same for the parameter that is farthest from its best value."""
    wiener = datapath.wiener.values
    p = max(
        datapath.learned_parameters,
        key=lambda p: abs(values[p.name] - wiener[p.name]) / p.room(wiener[p.name]),
    )
    value, best = values[p.name], wiener[p.name]
    low, high = (datapath.design.value(f"adapt.{p.name}_{end}") for end in ("min", "max"))
    start = f"filter.{p.name} = {datapath.memory.tidy(wiener, 3)[p.name]}"
    if not low <= best <= high:
        key, bound = (f"adapt.{p.name}_min", low) if best < low else (f"adapt.{p.name}_max", high)
        return f"{key} = {bound:g} keeps {p.symbol} from it", f"Move {key} past {best:.3g}."
    if not datapath.same_valley({p.name: np.asarray(best)}, {p.name: np.asarray(value)}):
        return f"{p.symbol} ends in another valley, at {value:.4g}", f"Start from {start}."
    return (
        f"{p.symbol} has only reached {value:.4g}",
        f"Start from {start}, raise adapt.{p.name}_step or use a longer record.",
    )
