"""The `response` check: the circuit as it is built, against its job."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gammahw.analog.analysis.segments import choose_segment
from gammahw.analog.fitting.fit import CircuitFit
from gammahw.analog.fitting.objectives import Baseline, Ratio
from gammahw.analog.solver.linear import respond
from gammahw.analog.solver.transient import Waveform
from gammahw.analog.topologies.assembly import approximate_model, ideal_model
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.draws import complete_tolerance, random_variables, varied
from gammahw.arrays import Floats
from gammahw.design.analog import Analog
from gammahw.results import Check

_CHANGED_DB, _NOTED_DB = 6.0, 3.0
_NO_FIXED_CIRCUIT = (
    "A circuit's weights are fixed, so it cannot follow a signal or a plant that changes. To "
    'verify the datapath alone, set analog.topology = "none".'
)
_SAMPLES = 4000
_LARGE_WEIGHTS = 10
_MOST_VARIABLES, _TRIALS = 100, 8


@dataclass(frozen=True, eq=False, kw_only=True)
class Response:
    """How well a circuit does its job. Errors are in dB of the desired signal's variance.

    Attributes:
        job: The desired signal or the target, in words.
        whole_record: The errors are over all of the record, and not its scored samples.
        nominal_db: The circuit's error with its parts at their nominal values.
        expected_db: The same on average, with the weights' spread.
        typical_db: The same with every part's spread; None for a user's subcircuit, or a topology
            with no model.
        best_db: The expected error of the best ladder of ideal parts.
        filter_db: The error of the frozen discrete filter in floating point.
        earlier_loss_db: How much worse it does on the samples to which it was not fitted.
        spread: The standard deviation of each weight, as a fraction of it.
        ratio: The gain of y over that of the job.
        notes: For the verdict's line: what a pass does not cover.
    """

    job: str
    whole_record: bool
    nominal_db: float
    expected_db: float
    typical_db: float | None
    best_db: float
    filter_db: float
    earlier_loss_db: float | None
    spread: float
    ratio: Ratio
    check: Check
    notes: tuple[str, ...]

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
            "whole_record": self.whole_record,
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
    spread, culprit = varying, None
    if own and circuit.topology.has_model:
        powers = {key: each * objective.variance for key, each in _scatter(circuit, fit).items()}
        if circuit.spec.summing == "ideal" and "weight" not in powers:  # It stands for resistors.
            powers["resistance"] = powers.get("resistance", 0.0) + varying
        spread, culprit = sum(powers.values()), max(powers, key=powers.__getitem__, default=None)
    counted = max(spread, varying) if _is_to_be_built(circuit.spec) else varying
    match = objective.match(model, lacking + counted)
    nominal, expected, typical, judged = (
        objective.db(match.mse + lacking + more) for more in (0.0, varying, spread, counted)
    )
    best = objective.db(min(fit.best.mse, ladder.mse))
    where = " on the whole record" if objective.whole else ""
    every = f", {typical:.1f} dB with every part's" if culprit else ""
    detail = (
        f"against {objective.label}{where}: {nominal:.1f} dB with nominal parts, {expected:.1f} dB "
        f"with the weights' spread{every}; the best ladder gives {best:.1f} dB"
    )
    limits = fit.given.limits
    loss = round(expected - best, 6) + 0.0
    check = Check.at_most("response", loss, limits.response, unit="dB", detail=detail)
    tighten = (
        f"The parts' spread costs {judged - expected:.0f} dB: tighten analog.tolerance.{culprit}."
    )
    if check.status == "fail":
        intended = objective.db(ladder.expected_mse(circuit.ideal_weights))
        losses = objective.db(ladder.mse) - best, intended - objective.db(ladder.mse)
        check = replace(check, advice=_advice(circuit, fit, *losses, expected - intended))
    if (worst := match.worst).shortfall > 0:
        advice = check.advice if check.status == "fail" else _NO_FIXED_CIRCUIT
        if objective.match(model, lacking + varying).worst.shortfall <= 0:
            advice = tighten
        elif fit.ladders.match(fit.best).worst.shortfall > 0:
            advice = _NO_FIXED_CIRCUIT
        check = _of_no_use(worst, detail, advice)
    elif (
        check.status == "pass"
        and limits.performance is not None
        and not judged <= limits.performance
    ):
        advice = (
            "No ladder of this order meets limits.performance with such parts: raise filter.order, "
            "or tighten analog.tolerance.resistance."
        )
        advice = tighten if expected <= limits.performance else advice
        check = Check("response", "fail", judged, limits.performance, "dB", detail, advice)
    elif check.status == "pass" and match.earlier_loss_db is None:
        reason = "the record is too short to try the circuit on samples to which it was not fitted"
        check = Check("response", "not-run", None, limits.response, "dB", reason)
    notes = []
    if (match.earlier_loss_db or 0.0) > _CHANGED_DB:
        notes.append(
            f"The circuit is {match.earlier_loss_db:.0f} dB worse on the earlier samples, to which "
            "it was not fitted: its job changes along the record."
        )
    missed = limits.performance is not None and typical > limits.performance
    if missed or (limits.performance is None and judged > expected + _NOTED_DB):
        notes.append(
            f"With every part's spread, a built circuit gives about {typical:.0f} dB"
            f"{' and misses limits.performance' if missed else ''}: tighten "
            f"analog.tolerance.{culprit}."
        )
    return Response(
        job=objective.label,
        whole_record=objective.whole,
        nominal_db=nominal,
        expected_db=expected,
        typical_db=typical if culprit else None,
        best_db=best,
        filter_db=fit.filter_db,
        earlier_loss_db=match.earlier_loss_db,
        spread=ladder.spread,
        ratio=match.ratio,
        check=check,
        notes=tuple(notes) if check.status == "pass" else (),
    )


def _is_to_be_built(spec: Analog) -> bool:
    """Whether the design chose parts. The default circuit is only a model beside the datapath."""
    chose_capacitors = spec.tolerance is not None and spec.tolerance.capacitance is not None
    return chose_capacitors or (spec.topology, spec.summing) != (Analog().topology, "ideal")


def _scatter(circuit: Circuit, fit: CircuitFit) -> dict[str, float]:
    """By key of `[analog.tolerance]`, the mean power that its spread adds to y, over that of y.

    The parts are moved by one standard deviation, one at a time. A large circuit has too many for
    that, so there a few trials move all the parts of a key, each up or down at random.
    """
    spec = complete_tolerance(circuit, strict=False)
    drawn = [each for each in random_variables(circuit, spec) if each.kind != "offset"]
    segment = choose_segment(
        fit.record.input, circuit.depth_samples, wanted=_SAMPLES, most=_SAMPLES
    )
    wave = segment.waveform(circuit.sample_rate)

    def output(built: Circuit) -> Floats:
        model = approximate_model(built).unbiased().signals(slice(-1, None))
        return respond(model, wave.samples, wave.period)[..., 0, :]

    nominal, powers = output(circuit), dict[str, float]()
    for key in dict.fromkeys(each.kind for each in drawn if nominal.var()):
        alike = [each for each in drawn if each.kind == key]
        moves = np.eye(len(alike))
        if len(drawn) > _MOST_VARIABLES:
            signs = np.random.default_rng(spec.seed).choice([-1, 1], (_TRIALS, len(alike)))
            moves = signs.astype(np.float64)
        trials = output(varied(circuit, alike, moves * spec.deviation))
        each_moved = float(np.mean(moves**2)) * len(moves)
        powers[key] = float(np.var(trials - nominal, axis=-1).sum() / each_moved / nominal.var())
    return powers


def _of_no_use(baseline: Baseline, detail: str, advice: str) -> Check:
    excess = baseline.error_db - baseline.reference_db
    detail = (
        f"of no use: on {baseline.where}, it gives {baseline.error_db:.1f} dB and "
        f"{baseline.reference} gives {baseline.reference_db:.1f} dB; {detail}"
    )
    value = excess if math.isfinite(excess) else math.inf
    return Check("response", "fail", value, -baseline.margin, "dB", detail, advice)


def _advice(circuit: Circuit, fit: CircuitFit, rate: float, weights: float, parts: float) -> str:
    """The remedy for the largest of three losses: in the rate, in the weights and in the parts."""
    spec = fit.given.analog
    if parts >= max(rate, weights):
        if defect := circuit.topology.defect(circuit):
            return f"{defect.cause} {defect.remedy}"
        advice = (
            f"The parts cost {parts:.1f} dB against ideal ones. The circuit and distortion checks "
            "name the cause; if they pass, lower their limits until one does not."
        )
        if spec.summing == "opamp" and (size := np.abs(circuit.weights).sum()) > _LARGE_WEIGHTS:
            advice += f" Weights that sum to {size:.3g} need fast op-amps, or a lower filter.order."
        return advice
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
