"""The `convergence` check: whether a filter reaches the Wiener minimum, and if not, why not."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np

from gammahw import progress
from gammahw.design import Design
from gammahw.design.limits import Limits
from gammahw.errors import InputError
from gammahw.reference.discrete import settling_samples
from gammahw.reference.wiener import DataProblem
from gammahw.results import Check
from gammahw.studies.derive.record import Record
from gammahw.studies.derive.steps import choose_adaptation
from gammahw.studies.digital_checks import SignalUse
from gammahw.studies.learning import Learning

_UNSTABLE = "float is unstable"
_FACTORS = (1, 1 / 4, 4, 1 / 16, 16, 1 / 256, 256)


def check_convergence(
    learning: Learning, adaptation: Check, uses: Sequence[SignalUse], given: Design | None = None
) -> Check:
    """The float error over the Wiener minimum. `given` is the design before it was completed.

    Two small losses can add up to a miss. So where `adaptation` does not fail, and its limit was
    not loosened, the fixed-point error is held to this limit too.
    """
    limits = learning.design.limits
    limit, excess = limits.convergence, learning.float_db - learning.wiener_db
    minimum = f"the Wiener minimum is {learning.wiener_db:.2f} dB at μ = {learning.wiener.mu:.4g}"
    if not excess <= limit:
        return _missed(learning, excess, minimum, given or learning.design)
    total = learning.fixed_db - learning.wiener_db
    if total > limit and adaptation.status != "fail" and limits.adaptation <= Limits().adaptation:
        detail = f"float is within the limit, at {excess:.2f} dB, but fixed point is not; {minimum}"
        advice = learning.widening(uses, limit - excess)
        return Check.at_most("convergence", total, limit, unit="dB", detail=detail, advice=advice)
    check = Check.at_most("convergence", excess, limit, unit="dB", detail=minimum)
    if excess < -limit:
        return replace(check, detail=f"{minimum}; float does better by following the signal")
    return check


def _missed(learning: Learning, excess: float, minimum: str, given: Design) -> Check:
    """A failure with its cause, unless the record is what keeps every setting from the minimum."""
    limit = learning.design.limits.convergence
    defaults = {} if given == _left_open(given) else _default_settings(learning)
    (cause, remedy), (changes, left) = _diagnosis(learning), _best_trial(learning, defaults)
    # The best of many trials on one record gains a little by chance.
    reaches, gains = left <= limit, not excess - left <= limit
    settings = ", ".join(f"{key} = {value!r}" for key, value in changes.items())
    found = f"Set {settings}: a trial run in float is then at {left:.2f} dB." * (reaches or gains)
    # The derived settings were chosen for their frozen weights too, which a lucky trial ignores.
    mendable = cause == _UNSTABLE or (reaches and gains and bool(defaults))
    if defaults and not mendable:  # The record is no excuse for what the defaults would mend.
        default_db = learning.trial_db([learning.design.updated(defaults)], "float")[0]
        mendable = learning.float_db - default_db > max(excess / 2, limit)
    if not mendable and (reason := _out_of_reach(learning)):
        return Check("convergence", "not-run", excess, limit, "dB", f"{reason}; {minimum}", found)
    detail, advice = f"{cause}; {minimum}", found if reaches else f"{found} {remedy}".strip()
    return Check.at_most("convergence", excess, limit, unit="dB", detail=detail, advice=advice)


def _left_open(design: Design) -> Design:
    """The design without its steps, its formats and, if μ adapts, μ's start and limits."""
    keys = ["adapt.weight_step", "adapt.mu_step", "formats"]
    if design.adapt and design.adapt.mu != "off":
        keys += ["filter.mu", "filter.depth", "adapt.mu_min", "adapt.mu_max"]
    return design.updated(dict.fromkeys(keys))


def _default_settings(learning: Learning) -> dict[str, float]:
    """The settings that would be derived instead of the design's, which may be any distance off."""
    design, tables = _left_open(learning.design), learning.design.to_dict()
    try:
        record = Record.of(design, learning.inputs["u"], learning.inputs["d"])
        choices = choose_adaptation(design, record)
    except InputError:
        return {}
    held = {f"{name}.{k}": v for name in ("filter", "adapt") for k, v in tables[name].items()}
    return {key: choice.value for key, choice in choices.items() if choice.value != held.get(key)}


def _out_of_reach(learning: Learning) -> str | None:
    """Why this record cannot judge convergence. That of a design's own plant always can."""
    spec, scoring = learning.design.signal, learning.scoring
    if spec.plant:
        return None
    earlier = scoring.spread(scoring.active & ~scoring.scored)
    # The signals before the record are unknown, so no filter fits while its memory fills.
    filling = settling_samples(learning.profile.problem.order, learning.wiener.mu)
    earlier[: min(filling, np.count_nonzero(earlier) // 2)] = False
    if earlier.any() and learning.adapt.weights != "off":
        # The minimum is fitted in hindsight. Could a perfect learner have known it beforehand?
        u = learning.inputs["u"] - (spec.offset or 0.0)
        d = learning.inputs["d"] - (spec.desired_offset or 0.0)
        problem = learning.profile.problem
        past = DataProblem(problem.order, u, d, earlier).solve(learning.wiener.mu)
        gap = scoring.relative_db(problem.mse(past.mu, past.weights)) - learning.wiener_db
        if gap > max(learning.design.limits.convergence, Limits().convergence) / 2:
            return (
                "the record is too short or changes too much: even the best weights for its "
                f"earlier part miss by {gap:.1f} dB"
            )
    if spec.horizon is not None:
        return "the record is too short for a predictor to settle on the minimum"
    return None


def _diagnosis(learning: Learning) -> tuple[str, str]:
    """Why the float run misses the minimum, and what to change."""
    scoring, problem, limit = learning.scoring, learning.profile.problem, learning.design.limits
    if not learning.float_db < scoring.relative_db(problem.power) + 3:
        return _UNSTABLE, "Lower adapt.weight_step and adapt.mu_step."
    mus, weights = (learning.settled(learning.floating, name) for name in ("mu", "w"))
    mu, excess = float(mus.mean()), learning.float_db - learning.wiener_db

    def explains(mse: float) -> bool:
        return bool(
            scoring.relative_db(mse) - learning.wiener_db > min(excess / 2, limit.convergence)
        )

    averaged = problem.mse(mu, weights.mean(axis=0))
    if explains(averaged if learning.adapt.weights == "off" else problem.solve(mu).mse):
        return _misplaced(learning, mu)
    if explains(averaged):
        return (
            "the weights have not settled by the end of the record",
            "Use a longer record, a larger adapt.weight_step or a lower filter.order: "
            "the taps are correlated, so some mixtures of weights learn slowly.",
        )
    return (
        "the filter jitters about the minimum",
        "Lower adapt.weight_step and adapt.mu_step, on a longer record if need be.",
    )


def _misplaced(learning: Learning, mu: float) -> tuple[str, str]:
    best, low, high = learning.wiener.mu, learning.adapt.mu_min or 0.0, learning.adapt.mu_max or 2.0
    start = f"filter.mu = {best:.3g}"
    if not low <= best <= high:
        key, bound = ("mu_min", low) if best < low else ("mu_max", high)
        return f"adapt.{key} = {bound:g} keeps μ from it", f"Move adapt.{key} past {best:.3g}."
    left, right = learning.profile.basin(mu)
    if not left <= best <= right:
        return f"μ ends in another valley, at {mu:.4g}", f"Start from {start}."
    return (
        f"μ has only reached {mu:.4g}",
        f"Start from {start}, raise adapt.mu_step or use a longer record.",
    )


def _best_trial(learning: Learning, defaults: dict[str, float]) -> tuple[dict[str, float], float]:
    """The fewest changes to the steps and to μ's start and limits that pass, else the best ones,
    with the excess over the minimum that they leave."""
    trials = []
    for changes in (*_candidates(learning), defaults):
        with suppress(InputError):
            trials.append((changes, learning.design.updated(changes)))
    with progress.task("Looking for steps that would do"):
        excesses = learning.trial_db([design for _, design in trials], "float") - learning.wiener_db
    limit = learning.design.limits.convergence
    ranks = [
        (max(excess, limit), excess > limit / 2, len(changes))
        for excess, (changes, _) in zip(excesses, trials, strict=True)
    ]
    index = ranks.index(min(ranks))
    return trials[index][0], float(excesses[index])


def _candidates(learning: Learning) -> list[dict[str, float]]:
    """Changes to try, the milder ones first."""
    adapt, best = learning.adapt, float(f"{learning.wiener.mu:.3g}")
    choices: list[list[dict[str, float]]] = []
    for key, rule, step in (
        ("adapt.weight_step", adapt.weights, adapt.weight_step),
        ("adapt.mu_step", adapt.mu, adapt.mu_step),
    ):
        if rule != "off" and step:
            choices.append([{} if factor == 1 else {key: step * factor} for factor in _FACTORS])
    if adapt.mu != "off":
        room: dict[str, float] = {}
        if best < (adapt.mu_min or 0.0):
            room["adapt.mu_min"] = 2.0 ** math.floor(np.log2(best / 2))
        if best > (adapt.mu_max or 2.0):
            room["adapt.mu_max"] = 1.0 if best < 0.9 else round((best + 2) / 2, 3)
        choices.append([room, room | {"filter.mu": best}])
    return [{k: v for part in parts for k, v in part.items()} for parts in product(*choices)]
