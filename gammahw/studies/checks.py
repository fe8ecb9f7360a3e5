"""The checks that hold for any datapath, each from a figure that was measured elsewhere."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gammahw.arrays import Floats
from gammahw.results import Check
from gammahw.studies.evaluate import Evaluation, Outcome
from gammahw.studies.noise import EXACT_DB, Noise
from gammahw.studies.ranges import SignalUse
from gammahw.studies.scoring import LEARNING_DB, floored_db

PASSES = "a run with that passes this check."
"""How advice ends. None is given unless a run has tried it."""

_IF_VARYING = "If the plant really changes, say so with signal.varying = true."
_CHANGES = 32
"""Over so many independent changes, chance seldom explains a decibel."""


def key_settings(values: Mapping[str, float]) -> str:
    """Numbers and switches as the keys that a user would type."""
    return ", ".join(f"{key} = {json.dumps(value)}" for key, value in values.items())


def check_overflow(uses: Sequence[SignalUse], limit: int) -> Check:
    """No signal overflows, other than those that the design allows to."""
    counts = [_overflowed(use) for use in uses if use.overflows]
    return Check.at_most(
        "overflow",
        sum(use.overflows for use in uses if not use.allowed),
        limit,
        detail=f"overflowed: {', '.join(counts)}" if counts else "no signal left its range",
    )


def _overflowed(use: SignalUse) -> str:
    text = f"{use.name} {use.overflows:,} {'time' if use.overflows == 1 else 'times'}"
    return f"{text} (allowed)" if use.allowed else text


def check_sqnr(noise: Noise, stages: Sequence[str], limit: float) -> Check:
    """The noisiest of some stages, against float on the unquantized input."""
    stage = min(stages, key=noise.sqnr_db.__getitem__)
    value = noise.sqnr_db[stage]
    detail = "every stage is exact" if value == EXACT_DB else f"{stage} is the noisiest stage"
    return Check.at_least("sqnr", value, limit, unit="dB", detail=detail)


def check_loss(name: str, evaluation: Evaluation, fixed: Outcome, limit: float) -> Check:
    """The fixed-point error over the float error, in a batch of one case."""
    float_db, fixed_db = float(evaluation.float_db[0, 0]), float(fixed.error_db[0, 0])
    if not math.isfinite(float_db):
        return Check(name, "fail", math.inf, limit, "dB", "the float run is not finite")
    if not evaluation.valid.all():
        gain = float(evaluation.batch.constant_db[0, 0]) - float_db
        detail = (
            f"nothing to learn: float is {abs(gain):.2f} dB {'better' if gain > 0 else 'worse'} "
            f"than the best constant, and unless it is {LEARNING_DB:g} dB better any format passes"
        )
        return Check(name, "not-run", None, limit, "dB", detail)
    detail = f"MSE {fixed_db:.2f} dB in fixed point, {float_db:.2f} dB in float"
    loss = float(fixed.loss_db[0])
    detail += spike_note(loss, fixed_db, float_db)
    return Check.at_most(name, loss, limit, unit="dB", detail=detail)


def spike_note(loss_db: float, fixed_db: float, float_db: float) -> str:
    """The end of a check's detail, if its loss is more than the difference of its two errors."""
    if loss_db > fixed_db - float_db + 0.01:
        return "; the loss is without a few blocks that swamp both"
    return ""


def check_performance(
    error_db: float, baselines: Mapping[str, float], target: float | None
) -> Check:
    """An error beats each of the `baselines` by enough to be of use, and meets any target."""
    name = min(baselines, key=baselines.__getitem__)
    limit, detail = baselines[name] - LEARNING_DB, f"{name} gives {baselines[name]:.2f} dB"
    if target is not None and target < limit:
        limit, detail = target, f"the target is limits.performance; {detail}"
    elif not error_db <= limit:
        detail = f"of no use: {detail}"
    return Check.at_most("performance", error_db, limit, unit="dB", detail=f"the MSE; {detail}")


def unless_following(learning: Check, frozen: Check) -> Check:
    """`performance` while it learns, unless what it had learned before is of no use `frozen`.

    A large step can follow a signal that has nothing to do with the input.
    """
    if frozen.status == "pass":
        return learning
    detail = (
        f"it reaches {learning.value:.2f} dB only by following the signal: this is the MSE with "
        "what it had learned frozen before the scored samples"
    )
    return replace(frozen, detail=detail, advice=_IF_VARYING)


def unless_by_chance(check: Check, errors: Floats, d: Floats) -> Check:
    """`performance`, unless these errors are below the desired signal only in its slowest drift.

    Two unrelated random walks often fit each other, but their changes do not. A filter that is of
    use explains the changes over some lag of which the samples hold many.
    """
    if len(d) < _CHANGES:
        return check
    lags = np.unique(np.geomspace(1, len(d) // _CHANGES, 6).round().astype(int))
    with np.errstate(all="ignore"):
        ratios = [np.var(errors[n:] - errors[:-n]) / np.var(d[n:] - d[:-n]) for n in lags]
    if (changes_db := float(floored_db(ratios).min())) <= -LEARNING_DB:
        return check
    detail = (
        f"it reaches {check.value:.2f} dB only as any two slow signals fit each other: this is the "
        "MSE of the desired signal's changes, with what it had learned frozen"
    )
    return Check.at_most(
        "performance", changes_db, -LEARNING_DB, unit="dB", detail=detail, advice=_IF_VARYING
    )


def symbol(name: str) -> str:
    """A value's name as equations write it."""
    return {"mu": "μ", "nu": "ν"}.get(name, name)
