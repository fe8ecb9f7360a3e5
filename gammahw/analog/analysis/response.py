"""The `response` check: the circuit as it is built, against its job."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gammahw.analog.fitting.fit import CircuitFit
from gammahw.analog.fitting.objectives import Baseline, Ratio
from gammahw.analog.solver.linear import respond
from gammahw.analog.solver.transient import Waveform
from gammahw.analog.topologies.assembly import approximate_model, ideal_model
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.draws import complete_tolerance, draw, random_variables, varied
from gammahw.arrays import Floats
from gammahw.results import Check
from gammahw.studies.scoring import LEARNING_DB

_CHANGED_DB = 6.0
_TRIALS = 128
_MOST_STATES = 80


@dataclass(frozen=True, eq=False, kw_only=True)
class Response:
    """How well a circuit does its job. Errors are in dB of the desired signal's variance.

    Attributes:
        job: The desired signal or the target, in words.
        nominal_db: The circuit's error with its parts at their nominal values.
        expected_db: The same on average, with the weights' spread.
        typical_db: The same with every part's spread, from a few trials; None for a user's
            subcircuit, a topology with no model or a very large circuit.
        best_db: The expected error of the best ladder of ideal parts.
        filter_db: The error of the frozen discrete filter in floating point.
        earlier_loss_db: How much worse it does on the samples to which it was not fitted.
        spread: The standard deviation of each weight, as a fraction of it.
        ratio: The gain of y over that of the job.
    """

    job: str
    nominal_db: float
    expected_db: float
    typical_db: float | None
    best_db: float
    filter_db: float
    earlier_loss_db: float | None
    spread: float
    ratio: Ratio
    check: Check

    def notes(self, performance: float | None) -> Iterator[str]:
        """For the verdict's line: what a pass does not cover."""
        if self.check.status != "pass":
            return
        if self.earlier_loss_db is not None and self.earlier_loss_db > _CHANGED_DB:
            yield (
                f"The circuit is {self.earlier_loss_db:.0f} dB worse on the earlier samples, to "
                "which it was not fitted: its job changes along the record."
            )
        typical = self.typical_db
        if performance is not None and typical is not None and typical > performance:
            yield (
                f"With every part's spread, a built circuit gives about {typical:.0f} dB and "
                "misses limits.performance: tighten [analog.tolerance]."
            )

    def data(self) -> dict[str, Any]:
        ratio = self.ratio
        return {
            "mse_db": {
                "nominal": self.nominal_db,
                "expected": self.expected_db,
                "typical": self.typical_db,
                "best": self.best_db,
                "filter": self.filter_db,
            },
            "earlier_loss_db": self.earlier_loss_db,
            "weight_spread": self.spread,
            "over_target": {
                "frequency": ratio.hertz,
                "gain_db": ratio.gain_db,
                "phase": ratio.phase,
                "group_delay": ratio.group_delay,
            },
        }


def measure_response(
    circuit: Circuit, fit: CircuitFit, wave: Waveform, y: Floats, *, own: bool = True
) -> Response:
    """Run a circuit against its job.

    Its linear equations run on the whole job. What they lack, such as compression or a vendor's
    op-amps, is measured on one segment and added. A constant offset is left to its own check.

    Args:
        circuit: The circuit, with its scale.
        fit: Its job.
        wave: That segment, in volts.
        y: What the whole circuit gives on it.
        own: False if `y` is that of a user's subcircuit, whose equations are the ideal memory's.
    """
    objective = fit.ladders.objective
    model = approximate_model(circuit).unbiased() if own else ideal_model(circuit)
    linear = respond(model, wave.samples, wave.period)[-1]
    lacking = float(np.var(y - linear) / linear.var()) * objective.variance if linear.var() else 0.0
    ladder = fit.ladders.at(circuit.rate)
    varying = ladder.spread_mse(circuit.summer.built_weights(circuit))
    match = objective.match(model, lacking + varying)
    nominal, expected = (objective.db(match.mse + lacking + more) for more in (0.0, varying))
    typical = None
    if own and circuit.topology.has_model and len(model.a) <= _MOST_STATES:
        others = _scatter(circuit, wave, linear) * objective.variance
        # An ideal sum of exact weights stands for resistors.
        unvaried = circuit.spec.summing == "ideal" and not _weights_vary(circuit)
        typical = objective.db(match.mse + lacking + others + (varying if unvaried else 0.0))
    best = objective.db(min(fit.best.mse, ladder.mse))
    detail = (
        f"against {objective.label}: {nominal:.1f} dB with nominal parts, {expected:.1f} dB with "
        f"the weights' spread; the best ladder gives {best:.1f} dB"
    )
    limits = fit.given.limits
    loss = round(expected - best, 6) + 0.0
    check = Check.at_most("response", loss, limits.response, unit="dB", detail=detail)
    worst = min(match.baselines, key=lambda each: each.reference_db - each.error_db)
    if not worst.error_db <= worst.reference_db - LEARNING_DB:
        check = _of_no_use(worst, detail)
    elif check.status == "fail":
        intended = objective.db(ladder.expected_mse(circuit.weights))
        losses = objective.db(ladder.mse) - best, intended - objective.db(ladder.mse)
        advice = _advice(circuit, fit, *losses, expected - intended)
        check = replace(check, advice=advice)
    elif limits.performance is not None and not expected <= limits.performance:
        advice = (
            "No ladder of this order meets limits.performance with such parts: raise filter.order, "
            "or tighten analog.tolerance.resistance."
        )
        check = Check("response", "fail", expected, limits.performance, "dB", detail, advice)
    elif match.earlier_loss_db is None:
        reason = "the record is too short to try the circuit on samples to which it was not fitted"
        check = Check("response", "not-run", None, limits.response, "dB", reason)
    return Response(
        job=objective.label,
        nominal_db=nominal,
        expected_db=expected,
        typical_db=typical,
        best_db=best,
        filter_db=fit.filter_db,
        earlier_loss_db=match.earlier_loss_db,
        spread=ladder.spread,
        ratio=match.ratio,
        check=check,
    )


def _scatter(circuit: Circuit, wave: Waveform, nominal: Floats) -> float:
    """The mean power by which trials of a circuit differ from its `nominal` y, over that of y."""
    spec = complete_tolerance(circuit, strict=False)
    drawn = random_variables(circuit, spec)
    if not drawn or not nominal.var():
        return 0.0
    models = approximate_model(varied(circuit, drawn, draw(spec, drawn, 0, _TRIALS))).unbiased()
    trials = respond(models.signals(slice(-1, None)), wave.samples, wave.period)[..., 0, :]
    return float(np.var(trials - nominal, axis=-1).mean() / nominal.var())


def _weights_vary(circuit: Circuit) -> bool:
    spread = circuit.spec.tolerance and circuit.spec.tolerance.weight
    return bool(spread and spread.mismatch)


def _of_no_use(baseline: Baseline, detail: str) -> Check:
    excess = baseline.error_db - baseline.reference_db
    detail = (
        f"of no use: on {baseline.where}, it gives {baseline.error_db:.1f} dB and "
        f"{baseline.reference} gives {baseline.reference_db:.1f} dB; {detail}"
    )
    advice = (
        "A circuit's weights are fixed, so it cannot follow a signal or a plant that changes. To "
        'verify the datapath alone, set analog.topology = "none".'
    )
    value = excess if math.isfinite(excess) else math.inf
    return Check("response", "fail", value, -LEARNING_DB, "dB", detail, advice)


def _advice(circuit: Circuit, fit: CircuitFit, rate: float, weights: float, parts: float) -> str:
    """The remedy for the largest of three losses: in the rate, in the weights and in the parts."""
    spec = fit.given.analog
    if parts >= max(rate, weights):
        if defect := circuit.topology.defect(circuit):
            return f"{defect.cause} {defect.remedy}"
        return (
            f"The parts cost {parts:.1f} dB against ideal ones, as the job needs more accuracy "
            "than limits.circuit and limits.distortion ask: lower them, and their checks name the "
            "cause."
        )
    if spec.weights is not None:
        return (
            "The design's analog.rate and analog.weights do not suit this job, or this tolerance: "
            "remove both, and they are derived."
        )
    if weights > rate:
        return f"Rounding to {spec.series} costs {weights:.1f} dB: choose a finer analog.series."
    given = "analog.rate" if spec.rate else circuit.topology.rate_key(spec)
    fix = f"remove {given}" if given else "choose a finer analog.series, or another capacitance"
    return f"1/RC is {circuit.rate:.4g} per second, and {fit.best.rate:.4g} is best: {fix}."
