"""The checks of a network, which `train` and `verify` share."""

from dataclasses import replace

import numpy as np

from gammahw.networks.scores import LabelScore, Score, TargetScore
from gammahw.results import Check
from gammahw.signals.activity import most_active
from gammahw.studies import digital_checks
from gammahw.studies.network.bench import loss
from gammahw.studies.network.evaluation import Evaluation
from gammahw.studies.network.prepare import Prepared

_REPLAYED_FROM = 1 << 16
"""The stretch for fxpmath is chosen among this many frames."""


def check_learning(found: Score) -> Check:
    """A net that learned nothing would do as well in two-bit hardware, so that is a failure."""
    advice = "look at the learning curves; the net may need more data, context or epochs"
    if isinstance(found, TargetScore):
        detail = "test error in float, over that of the best constant"
        return Check.at_most(
            "learning", found.error_db, -1, unit="dB", detail=detail, advice=advice
        )
    # Two standard errors above guessing, unless the test set is too small to show even that.
    chance, count = found.chance, found.confusion.sum()
    limit = min(chance + 2 * np.sqrt(chance * (1 - chance) / count), 1.0)
    detail = "test accuracy in float, against what guessing could reach"
    return Check.at_least("learning", found.accuracy, limit, detail=detail, advice=advice)


def fixed_point_checks(evaluation: Evaluation) -> tuple[Check, ...]:
    """`fxpmath`, `overflow`, and `accuracy` or else the `adaptation` of a net that learns.

    `sqnr` joins them if the design gives that limit.
    """
    prepared = evaluation.prepared
    limit = prepared.bench.limit(prepared.design)
    name = "adaptation" if prepared.bench.online else "accuracy"
    check = check_loss(name, evaluation.fixed, evaluation.floating, limit, "the test set")
    if check.status == "fail":
        check = replace(check, advice=_advice(evaluation, limit))
    overflow = digital_checks.check_overflow(evaluation.signals, prepared.design.limits.overflow)
    noise = [_check_sqnr(evaluation)] if prepared.design.limits.gives_sqnr else []
    return _check_fxpmath(prepared), *noise, overflow, check


def _check_sqnr(evaluation: Evaluation) -> Check:
    stage, value = min(evaluation.sqnr_db.items(), key=lambda pair: pair[1])
    return Check.at_least(
        "sqnr",
        value,
        evaluation.prepared.design.limits.sqnr,
        unit="dB",
        detail=f"the noisiest stage on the test set: {stage}",
        advice="Widen the formats up to that stage: each bit on all of them gives 6 dB.",
    )


def check_loss(name: str, fixed: Score, floating: Score, limit: float, data: str) -> Check:
    """What fixed point loses against float on some `data`."""
    if isinstance(fixed, LabelScore) and isinstance(floating, LabelScore):
        unit, count = "", int(fixed.confusion.sum())
        right = [int(score.confusion.trace()) for score in (fixed, floating)]
        detail = f"share of {data} lost: {right[0]:,} of {count:,} are right, {right[1]:,} in float"
    else:
        unit, detail = "dB", f"fixed-point error over float on {data}"
    advice = "Give the formats more bits, or more range if they overflow on this data."
    value = loss(fixed, floating)
    return Check.at_most(name, value, limit, unit=unit, detail=detail, advice=advice)


def _advice(evaluation: Evaluation, limit: float) -> str:
    prepared = evaluation.prepared
    network = prepared.design.network
    assert network is not None
    if not np.isfinite(getattr(evaluation.floating, "error_db", 0.0)):
        return "The float run diverges too: lower adapt.weight_step."
    failing = [
        b for b, s in evaluation.word_lengths.items() if loss(s, evaluation.floating) > limit
    ]
    enough = [bits for bits in evaluation.word_lengths if bits > max(failing, default=0)]
    advice = "No word length that was tried meets it: look at the overflows, or try more bits."
    if enough:
        given = " and leave [formats] to be derived" if prepared.given.formats.quantizers() else ""
        advice = f"Set network.bits = {enough[0]}{given}: that meets the limit on this test set."
    if not (prepared.bench.online or network.training.quantized_epochs):
        advice += " network.training.quantized_epochs lets training see the rounding."
    return advice


def _check_fxpmath(prepared: Prepared) -> Check:
    """Every layer is compared, and the stretch ends on a frame where all of them work."""
    graph = prepared.bench.graph(prepared.design, probes=True)
    ports, stride = prepared.stream(_REPLAYED_FROM), prepared.model.network.stride
    u, length = ports["u"], digital_checks.oracle_samples(graph)
    active = most_active(u.reshape(len(u), -1)[:, 0], length)
    stop = -(-active.stop // stride) * stride
    stretch = slice(max(stop - length, 0), stop)
    return digital_checks.check_fxpmath(graph, ports, stretch, prepared.design.limits.fxpmath)
