"""The checks on a network's scores, which `train`, `verify` and `optimize` share."""

import numpy as np

from gammahw.design import Design
from gammahw.errors import InputError
from gammahw.networks.examples import Examples
from gammahw.networks.scores import LabelScore, Score, TargetScore
from gammahw.results import Check
from gammahw.studies.checks import check_performance
from gammahw.studies.scoring import LEARNING_DB, block_parts, floored_db, loss_db, spikes


def score_loss(fixed: Score, floating: Score) -> float:
    """What fixed point costs: a fraction of the examples for a classifier, or else dB of error."""
    if isinstance(fixed, LabelScore):
        assert isinstance(floating, LabelScore)
        return float((floating.confusion - fixed.confusion).trace() / fixed.confusion.sum())
    assert isinstance(floating, TargetScore)
    parts = [block_parts(each.errors) / len(each.errors) for each in (fixed, floating)]
    calm = ~spikes(parts[1], len(parts[1]))
    return max(
        float(loss_db(*(floored_db(part.sum(where=kept)) for part in parts)))
        for kept in (True, calm)
    )


def check_learning(found: Score) -> Check:
    """A net that learned nothing would do as well in two-bit hardware, so that is a failure."""
    if isinstance(found, TargetScore):
        detail = "test error in float, over that of the best constant"
        return Check.at_most("learning", found.error_db, -LEARNING_DB, unit="dB", detail=detail)
    # Two standard errors above guessing, unless the test set is too small to show even that.
    chance, count = found.chance, found.confusion.sum()
    limit = min(chance + 2 * np.sqrt(chance * (1 - chance) / count), 1.0)
    detail = "test accuracy in float, against what guessing could reach"
    return Check.at_least("learning", found.accuracy, limit, detail=detail)


def check_use(design: Design, examples: Examples, stride: int, found: Score) -> Check | None:
    """`performance`, for a network that is scored on targets."""
    if not isinstance(found, TargetScore):
        if design.limits.performance is not None:
            raise InputError("limits.performance is an error in dB, which a classifier has not")
        return None
    baselines, targets = {"a constant": 0.0}, examples.targets["output"]
    last = examples.inputs[:, stride - 1 :: stride]
    if design.signal.horizon and last.shape == targets.shape:
        relative = np.nanmean((targets - last) ** 2) / (np.nanvar(targets) or 1.0)
        baselines["the last sample"] = float(floored_db(relative))
    return check_performance(found.error_db, baselines, design.limits.performance)


def check_score(name: str, fixed: Score, floating: Score, limit: float, data: str) -> Check:
    """What fixed point loses against float on some `data`."""
    if isinstance(fixed, LabelScore) and isinstance(floating, LabelScore):
        unit, count = "", int(fixed.confusion.sum())
        right = [int(score.confusion.trace()) for score in (fixed, floating)]
        detail = (
            f"fraction of {data} lost: {right[0]:,} of {count:,} are right, {right[1]:,} in float"
        )
    else:
        unit, detail = "dB", f"fixed-point error over float on {data}"
    return Check.at_most(name, score_loss(fixed, floating), limit, unit=unit, detail=detail)
