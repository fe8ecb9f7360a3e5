"""The checks that hold for any datapath, each from a figure that was measured elsewhere."""

import math
from collections.abc import Mapping, Sequence

from gammahw.results import Check
from gammahw.studies.evaluate import Evaluation, Outcome
from gammahw.studies.noise import EXACT_DB, Noise
from gammahw.studies.ranges import SignalUse, format_settings
from gammahw.studies.scoring import LEARNING_DB


def check_overflow(uses: Sequence[SignalUse], limit: int) -> Check:
    """No signal overflows, other than those that the design allows to."""
    counted = [use for use in uses if use.overflows and not use.allowed]
    counts = [_overflowed(use) for use in uses if use.overflows]
    causes = [use for use in counted if not use.float_peak <= use.quantizer.format.max] or counted
    if any(use.roomy_format is None or not math.isfinite(use.float_peak) for use in causes):
        advice = "The float run is unbounded too, so no format would do: make the design stable."
    else:
        settings = format_settings({use.name: use.roomy_format for use in causes})
        advice = f"Set {settings}. Where overflow is intended, give that signal allow_overflow."
    return Check.at_most(
        "overflow",
        sum(use.overflows for use in counted),
        limit,
        detail=f"overflowed: {', '.join(counts)}" if counts else "no signal left its range",
        advice=advice,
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
        advice = "Make the design stable in float first."
        return Check(name, "fail", math.inf, limit, "dB", "the float run is not finite", advice)
    if not evaluation.valid.all():
        gain = float(evaluation.batch.constant_db[0, 0]) - float_db
        detail = (
            f"nothing to learn: float is {abs(gain):.2f} dB {'better' if gain > 0 else 'worse'} "
            f"than the best constant, and unless it is {LEARNING_DB:g} dB better any format passes"
        )
        return Check(name, "not-run", None, limit, "dB", detail)
    detail = f"MSE {fixed_db:.2f} dB in fixed point, {float_db:.2f} dB in float"
    return Check.at_most(name, float(fixed.loss_db[0]), limit, unit="dB", detail=detail)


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


def symbol(name: str) -> str:
    """A value's name as equations write it."""
    return {"mu": "μ", "nu": "ν"}.get(name, name)
