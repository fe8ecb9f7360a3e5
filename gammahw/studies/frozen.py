"""A filter with its learned values frozen, and the `validation` check on unseen data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.design import Design
from gammahw.engines.run import run
from gammahw.errors import InputError
from gammahw.results import Check
from gammahw.signals.selection import SignalLike
from gammahw.signals.stimulus import Stimulus, load_stimulus
from gammahw.studies.learning import Learning
from gammahw.studies.scoring import LEARNING_DB, Scoring

_CLEARLY_DB = 1.0


@dataclass(frozen=True, eq=False)
class FrozenScore:
    """The errors of a filter that does not adapt, in dB of the desired signal's variance."""

    label: str
    float_db: float
    fixed_db: float
    constant_db: float
    variance: float
    overflows: dict[str, int]

    @property
    def float_mse(self) -> float:
        """The float error in real units, its floor included."""
        return self.variance * 10 ** (self.float_db / 10)

    @property
    def useful(self) -> bool:
        """Whether float beats the best constant by enough for a loss against it to matter."""
        return self.constant_db - self.float_db >= LEARNING_DB


def freeze(learning: Learning, stimulus: Stimulus) -> tuple[Design, bool]:
    """The design with no `[adapt]` and the values that the fixed-point run ended on.

    Steps that follow a short record can end far from where they mostly were. So the means over
    the scored samples are taken instead if they are clearly better; the flag says if they were.
    """
    run, outputs = learning.fixed, {"weight": "w", "mu": "mu"}
    last = {name: run.state[name] for name in outputs if name in run.state}
    means: dict[str, Any] = {}
    for name in last:
        form = learning.design.formats.quantizers()[name].format
        means[name] = form.load(learning.settled(run, outputs[name]).mean(axis=0)) * form.lsb
    designs = [_holding(learning.design, values) for values in (last, means)]
    ended, averaged = (
        score_frozen(design, stimulus.u, learning.inputs["d"], "").fixed_db for design in designs
    )
    better = averaged < ended - _CLEARLY_DB
    return designs[better], better


def _holding(design: Design, registers: Mapping[str, Floats]) -> Design:
    changes: dict[str, object] = {"adapt": None, "analog.learning": None}
    if "weight" in registers:
        changes["filter.weights"] = np.ravel(registers["weight"]).tolist()
    if "mu" in registers:
        changes["filter.mu"] = float(np.ravel(registers["mu"])[0])
    return design.updated(changes)


def score_frozen(design: Design, u: Floats, d: Floats, label: str) -> FrozenScore:
    """Score on every active sample once the memory has filled: there is no learning to wait for."""
    memory, scoring = design.require_filter("validation"), Scoring.of(u, d)
    filling = 4 * memory.order / min(memory.mu or 1.0, 2 - (memory.mu or 1.0))
    scored = scoring.scored | scoring.active & (scoring.ends >= filling)
    spread = float(d[scoring.spread(scored)].var())
    variance = max(spread, 1e-3 * float(d.var())) or scoring.variance
    scoring = replace(scoring, scored=scored, variance=variance, constant_mse=spread)
    graph, inputs = gamma_filter(design), {"u": u, "d": d}
    floating, fixed = (
        run(graph, inputs, engine=engine, record=[], every=scoring.block, score=True)
        for engine in ("float", "fixed")
    )
    # Without adaptation these two signals feed nothing.
    overflows = {
        name: int(count)
        for name, count in fixed.overflows.items()
        if count and name not in ("desired", "error")
    }
    float_db, fixed_db = (float(scoring.mse_db(trace.score)) for trace in (floating, fixed))
    constant_db = float(scoring.relative_db(spread))
    return FrozenScore(label, float_db, fixed_db, constant_db, variance, overflows)


def unseen_stimulus(training: Stimulus, input: SignalLike, desired: SignalLike | None) -> Stimulus:
    """Other signals, read as the training signals were: the same columns, plant or horizon."""
    spec = training.design.signal
    unseen = load_stimulus(
        training.design.updated({"adapt": None, "analog.learning": None}), input, desired
    )
    if unseen.d is None:
        source = "is a file of its own" if spec.desired else "is missing"
        raise InputError(
            f"the design's desired signal {source}, so --validate has nothing to be scored "
            "against: give --validate-desired too"
        )
    if spec.sample_rate and not np.isclose(unseen.sample_rate, spec.sample_rate, rtol=1e-3, atol=0):
        raise InputError(
            f"the filter is made for {training.sample_rate:.9g} Hz, but the validation signal is "
            f"sampled at {unseen.sample_rate:.9g} Hz: resample it"
        )
    return unseen


def check_validation(design: Design, score: FrozenScore) -> Check:
    """The frozen filter's loss in fixed point. It must also beat a constant."""
    limit, loss = design.limits.validation, score.fixed_db - score.float_db
    detail = f"frozen MSE {score.fixed_db:.2f} dB in fixed point, {score.float_db:.2f} dB in float"
    if not score.float_db <= score.constant_db:
        return Check.at_most(
            "validation",
            score.float_db - score.constant_db,
            0.0,
            unit="dB",
            detail=f"worse than a constant on unseen data: {detail}",
            advice="The weights fit only the data that they were learned on. Lower "
            "adapt.weight_step, learn on a longer record, or check signal.offset and "
            "signal.desired_offset.",
        )
    if not score.useful and loss <= limit:
        reason = f"{detail}: within {LEARNING_DB:g} dB of a constant, so any format would pass"
        return Check("validation", "not-run", None, limit, "dB", reason)
    if score.overflows:
        detail += f"; overflowed: {', '.join(score.overflows)}"
        advice = (
            f"Give {', '.join(f'formats.{name}' for name in score.overflows)} more integer bits."
        )
    else:
        advice = "Give formats.input, formats.tap and formats.output more fraction bits."
    return Check.at_most("validation", loss, limit, unit="dB", detail=detail, advice=advice)
