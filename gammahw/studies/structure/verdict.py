"""Whether the filter that `fit` chose does its job, and if not, why not."""

import math
from dataclasses import replace

import numpy as np

from gammahw.results import Check
from gammahw.studies.assessment import LEARNED_FILE
from gammahw.studies.checks import check_performance
from gammahw.studies.filters.convergence import check_convergence
from gammahw.studies.records.baselines import long_filter
from gammahw.studies.records.comparison import FrozenScore
from gammahw.studies.records.record import Record
from gammahw.studies.scoring import LEARNING_DB
from gammahw.studies.structure.fitted import Fitted, follows_signal
from gammahw.studies.structure.period import late_response_db, period

_CLEARLY_DB, _INTEGRATES_DB = 3.0, 10.0


def checks(found: Fitted) -> list[Check]:
    """`performance` of the adaptive design, and `frozen` of the one with least-squares weights."""
    chosen, adaptive = found.chosen, found.runs.performance()
    assert adaptive is not None
    adaptive = _of(adaptive, "design.toml, adapting from zero")
    if adaptive.status == "fail":
        adaptive = replace(adaptive, advice=adaptive.advice or _cause(found))
        if not found.settles and chosen.expected_db <= (adaptive.limit or 0.0):
            detail = (
                "the record ends before the weights have settled from zero; on a longer one "
                f"{chosen.expected_db:.1f} dB is expected"
            )
            advice = f"Record for longer, or start from the weights in {LEARNED_FILE}."
            adaptive = replace(adaptive, status="not-run", detail=detail, advice=advice)
    adaptive = with_margin(adaptive, chosen.margin_db)
    if follows_signal(found.learned):
        return [adaptive]
    frozen = with_margin(_frozen(found), chosen.frozen_margin_db)
    adaptive, frozen = _unless_folded(found, [adaptive, frozen])
    return [adaptive, _unless_worse_elsewhere(found, frozen)]


def convergence_note(found: Fitted) -> str:
    """A warning if `verify` will fail the adaptive design for want of a target; else nothing."""
    runs = found.runs
    if found.goal.target_db is not None:
        return ""
    check = check_convergence(runs, runs.adaptation(advise=False), advise=True)
    if check is None or check.status != "fail":
        return ""
    return (
        f"LMS stays {check.value:.1f} dB above this filter's Wiener minimum, which verify accepts "
        "only if you say what error will do: give --target-db."
    )


def _frozen(found: Fitted) -> Check:
    """The held-out error of least squares, with what the frozen design's formats add to it."""
    error_db = found.chosen.frozen_db + max(FrozenScore.of(found.learned).loss_db, 0.0)
    rivals = {"a constant": float(found.runs.datapath.own.constant_db[0, 0])}
    check = check_performance(error_db, rivals, found.goal.target_db)
    return replace(_of(check, f"{LEARNED_FILE} on held-out samples"), name="frozen")


def _unless_worse_elsewhere(found: Fitted, frozen: Check) -> Check:
    """The held-out samples need not be like the rest. Those of a sweep lack most of its band."""
    if frozen.status != "pass" or found.whole_db is None or found.whole_db <= (frozen.limit or 0.0):
        return frozen
    doubt = f"but they are unlike the whole record, where the error is {found.whole_db:.1f} dB"
    advice = "Record with noise or several sweeps, and from a plant that has settled."
    return replace(frozen, status="not-run", detail=f"{frozen.detail}; {doubt}", advice=advice)


def _unless_folded(found: Fitted, checks: list[Check]) -> list[Check]:
    """An input that repeats shows the response folded onto one period.

    Any filter with the same fold fits as well, so a pass counts only if the response has sunk below
    the error within half a period.
    """
    if (lag := period(found.learned.record)) is None:
        return checks
    allowed_db = max(found.chosen.frozen_db, found.goal.target_db or -math.inf)
    if late_response_db(found.learned, lag // 2) <= allowed_db:
        return checks
    doubt = (
        f"but the input repeats every {lag:,} samples and the response lasts over half of that, so "
        "the error on another input is unknown"
    )
    advice = "Record with noise, or with a sequence that is several times as long as the response."
    return [
        replace(check, status="not-run", detail=f"{check.detail}; {doubt}", advice=advice)
        if check.status == "pass"
        else check
        for check in checks
    ]


def _of(check: Check, design: str) -> Check:
    """The check, saying which of the two designs it is about."""
    return replace(check, detail=f"{design}: {check.detail.removeprefix('the MSE; ')}")


def with_margin(check: Check, margin_db: float) -> Check:
    """A pass by less than the margin could be a miss on other data."""
    if check.status != "pass" or (check.value or 0.0) + margin_db <= (check.limit or 0.0):
        return check
    detail = f"{check.detail}; too near to tell, since other data may give {margin_db:.1f} dB more"
    return replace(check, status="not-run", detail=detail, advice="Record for longer.")


def _cause(found: Fitted) -> str:
    """Why no candidate does better."""
    chosen, target_db, rival = found.chosen, found.goal.target_db, found.runs.long_filter
    best = min(found.candidates, key=lambda each: each.frozen_db)
    wanted_db = -_CLEARLY_DB if target_db is None else target_db
    if found.runs.design.signal.varying:
        return "What is left is noise, or a change of the plant that LMS does not keep up with."
    if best.frozen_db <= wanted_db:
        return (
            f"Least squares reaches {best.frozen_db:.1f} dB, but LMS does not get there within "
            "this record. Record for longer, or with an input whose spectrum is flatter."
        )
    if rival and rival.error_db < best.frozen_db - _CLEARLY_DB:
        return (
            f"{rival}: the response is longer or has more detail than the memories that were "
            "searched can hold."
        )
    record = found.runs.datapath.record
    rates = long_filter(Record(record.input[1:], np.diff(record.target)))
    if rates and rates.error_db < min(best.frozen_db, 0.0) - _INTEGRATES_DB:
        return (
            f"The desired signal's differences follow from the input, to {rates.error_db:.1f} dB: "
            "the plant integrates, drifts, or is slower than the record. Fit those differences, "
            "or record for longer."
        )
    if best.frozen_db > -LEARNING_DB:
        return "The desired signal does not follow from the input's past. Are the two swapped?"
    said = "What is left is noise, or does not follow linearly from the input's past."
    if (chosen.fixed_db or 0.0) < best.frozen_db - _CLEARLY_DB and not follows_signal(
        found.learned
    ):
        return f"{said} If the plant changes as it runs, say so with signal.varying = true."
    return said
