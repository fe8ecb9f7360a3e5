"""What `verify` measures of a datapath on one record."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.assessment import Validation
from gammahw.datapaths.cases import Batch
from gammahw.datapaths.protocol import Datapath
from gammahw.design import Design, adapts, design_text
from gammahw.engines import agreement
from gammahw.files import Content
from gammahw.results import Check
from gammahw.signals.activity import most_active
from gammahw.signals.rate import rate_data, rate_notes
from gammahw.studies.assessment import LEARNED_FILE, Comparison
from gammahw.studies.checks import check_performance, spike_note, unless_by_chance, unless_following
from gammahw.studies.evaluate import Evaluation
from gammahw.studies.noise import EXACT_DB, NoiseTest
from gammahw.studies.records.baselines import LongFilter, last_sample_db, long_filter
from gammahw.studies.records.datapath import RecordDatapath
from gammahw.studies.scoring import LEARNING_DB
from gammahw.studies.wordlength.drift import drift_of
from gammahw.traces import Trace

_CLEARLY_DB, _FAR_DB = 1.0, 6.0
_OTHER_PLANT_DB = 10.0
"""Another recording of one plant can be some decibels worse, but not this many."""
_PAST_CHANCE_DB = 20.0
"""No frozen filter beats a constant by this much on a signal that has nothing to do with it."""

R = TypeVar("R", bound=RecordDatapath)


@dataclass(frozen=True, eq=False)
class FrozenScore:
    """The errors of a datapath in which nothing learns, in dB of the desired signal's variance.

    `loss_db` is more than their difference where a few blocks swamp both.
    """

    label: str
    float_db: float
    fixed_db: float
    loss_db: float
    constant_db: float
    variance: float
    overflows: dict[str, int]

    @classmethod
    def of(cls, datapath: RecordDatapath) -> "FrozenScore":
        evaluation, idle = Evaluation(datapath.own, datapath.design), datapath.idle
        fixed = evaluation.outcome()
        counts = {name: int(n[0]) for name, n in fixed.trace.overflows.items() if name not in idle}
        return cls(
            datapath.label,
            float(evaluation.float_db[0, 0]),
            float(fixed.error_db[0, 0]),
            float(fixed.gap_db[0, 0]),
            float(datapath.own.constant_db[0, 0]),
            datapath.own.scorings[0][0].variance,
            {name: count for name, count in counts.items() if count},
        )

    @property
    def useful(self) -> bool:
        """Whether float beats the best constant by enough for a loss against it to matter."""
        return self.constant_db - self.float_db >= LEARNING_DB


@dataclass(frozen=True, eq=False)
class Excerpt:
    """A short segment of both runs at every sample. Offsets are subtracted, as in the datapath."""

    start: int
    u: Floats
    d: Floats | None
    floating: Trace
    fixed: Trace


class RecordComparison(Comparison[R]):
    """Its own checks are `adaptation` if it learns, and else `output`."""

    kind = "record"

    @cached_property
    def frozen(self) -> R:
        """With the values that the fixed-point run ended on, or else with their means."""
        return self._freezes[self.averaged] if adapts(self.design) else self.datapath

    @cached_property
    def averaged(self) -> bool:
        """Whether the means over the scored samples are clearly better than the last values.

        Steps that follow a short record can end far from where they mostly were.
        """
        if not adapts(self.design):
            return False
        batch = self._freezes[0].own
        ended, averaged = batch.run([each.design for each in self._freezes], "fixed")
        return bool(batch.error_db(averaged) < batch.error_db(ended) - _CLEARLY_DB)

    @cached_property
    def _learned(self) -> list[dict[str, Floats]]:
        """The last values, and their means."""
        datapath, trace, means = self.datapath, self.fixed.trace, {}
        for name in datapath.watched:
            form = datapath.graph.quantizer(datapath.graph.outputs[name]).format
            means[name] = form.nearest(trace[name][0, datapath.own.settled(0)].mean(axis=0))
        return [datapath.ending(trace), means]

    @cached_property
    def _freezes(self) -> list[R]:
        return [self.datapath.holding(values) for values in self._learned]

    @cached_property
    def frozen_score(self) -> FrozenScore | None:
        """The frozen datapath on its own record, if that has a desired signal."""
        return None if self.datapath.record.d is None else FrozenScore.of(self.frozen)

    @cached_property
    def noise_test(self) -> NoiseTest:
        return self.datapath.noise_test(self._learned[self.averaged])

    @cached_property
    def excerpt(self) -> Excerpt:
        """The most active few depths of the memory, among the scored samples if it learns."""
        record, graph, ports = self.datapath.record, self.datapath.graph, self.datapath.stream()
        earliest = int(record.scoring.mask.argmax()) if adapts(self.design) else 0
        length = int(np.clip(3 * self.frozen.filling_samples(), 200, 20_000))
        found = most_active(record.u[earliest:], length)
        segment = slice(earliest + found.start, earliest + found.stop)
        return Excerpt(
            segment.start,
            record.input[segment],
            None if record.d is None else record.target[segment],
            agreement.replay(graph, ports, segment, "float"),
            agreement.replay(graph, ports, segment, "fixed"),
        )

    @cached_property
    def long_filter(self) -> LongFilter | None:
        """What a long FIR filter reaches on the scored samples."""
        record = self.datapath.record
        return None if record.d is None else long_filter(record, self.datapath.input_delay)

    def performance(self) -> Check | None:
        datapath, spec, limits = self.datapath, self.design.signal, self.design.limits
        if datapath.record.d is None:
            if limits.performance is None:
                return None
            detail = "limits.performance is given, but there is no desired signal"
            return Check("performance", "not-run", None, limits.performance, "dB", detail)
        baselines = _baselines(datapath)
        check = check_performance(float(self.fixed.error_db[0, 0]), baselines, limits.performance)
        if check.status == "fail" or not adapts(self.design) or spec.horizon or spec.varying:
            return check
        before = max(int(datapath.own.settled(0).argmax()) - 1, 0)
        held = datapath.holding({n: self.fixed.trace[n][0, before] for n in datapath.watched})
        (trace,) = datapath.own.run([held.design], "fixed")
        frozen = check_performance(float(datapath.own.error_db(trace)[0, 0]), baselines, None)
        if frozen.status == "pass" and (frozen.value or 0.0) > -_PAST_CHANCE_DB:
            from gammahw.engines.run import run

            d, scored = datapath.record.target, datapath.record.scoring.mask
            errors = d - run(held.graph, {"u": datapath.record.u}, record=["output"])["output"]
            return unless_by_chance(check, errors[scored], d[scored])
        return unless_following(check, frozen)

    def headline(self) -> str:
        if self.datapath.record.d is None:
            return f"The output is {self.noise.sqnr_db['output']:.1f} dB above its rounding noise."
        error_db, fir = float(self.fixed.error_db[0, 0]), self.long_filter
        said = f"The error is {error_db:.1f} dB of the desired signal in fixed point."
        if fir is None:
            return said
        said += f" {fir} on this record"
        if self._falls_short_of(fir.error_db):
            return f"{said}: gammahw fit searches other memories and orders."
        return f"{said}."

    def _falls_short_of(self, rival_db: float) -> bool:
        """Whether float stays far above that error, however long it runs, and meets no target."""
        float_db, target = float(self.evaluation.float_db[0, 0]), self.design.limits.performance
        if float_db <= rival_db + _FAR_DB or (target is not None and float_db <= target):
            return False
        return not adapts(self.design) or drift_of(self.datapath).float_db > rival_db + _FAR_DB

    def unless_untested(self, checks: Sequence[Check]) -> list[Check]:
        """Any design passes on an input that is 0 throughout, so such a pass says nothing."""
        if self.datapath.record.input.any():
            return list(checks)
        return [
            Check(c.name, "not-run", None, c.limit, c.unit, "the input is silent")
            if c.status == "pass"
            else c
            for c in checks
        ]

    def notes(self) -> tuple[str, ...]:
        return (
            rate_notes(self.design) if "depth" in self.datapath.notes.get("filter.mu", "") else ()
        )

    def _overflow_batches(self) -> list[Batch]:
        return [self.datapath.raw] if self.datapath.wild else []

    def validation(self, unseen: Datapath) -> Validation:
        assert isinstance(unseen, RecordDatapath)
        frozen = unseen.with_design(self.frozen.design)
        score, files = FrozenScore.of(frozen), unseen.stimulus.design.input_files()
        performance = self._unseen_performance(frozen, score)
        return Validation(_check_validation(frozen, score), score, files, performance)

    def _unseen_performance(self, frozen: RecordDatapath, score: FrozenScore) -> Check:
        """Without a target, a plant that is said to stay the same must not have become another."""
        spec, target = self.design.signal, self.design.limits.performance
        if spec.varying and adapts(self.design):
            learning = frozen.with_design(self.design)
            (trace,) = learning.own.run([self.design], "fixed")
            return check_performance(
                float(learning.own.error_db(trace)[0, 0]), _baselines(learning), target
            )
        check = check_performance(score.fixed_db, _baselines(frozen), target)
        if check.status == "fail" or target is not None or spec.horizon or not self.frozen_score:
            return check
        fir, own_db = long_filter(frozen.record, frozen.input_delay), self.frozen_score.fixed_db
        if fir is None or score.fixed_db <= (limit := max(own_db, fir.error_db) + _OTHER_PLANT_DB):
            return check
        detail = (
            f"the MSE; it is {own_db:.2f} dB on its own record, and an FIR filter reaches "
            f"{fir.error_db:.2f} dB here, so what it learned does not carry over"
        )
        return Check.at_most("performance", score.fixed_db, limit, unit="dB", detail=detail)

    def data(self) -> dict[str, Any]:
        stimulus = self.datapath.stimulus
        signal = {"label": stimulus.label, "samples": len(stimulus.u)}
        return super().data() | {
            "signal": signal | rate_data(self.design),
            "averaged": self.averaged,
            "frozen": self.frozen_score,
            "long_filter": self.long_filter and self.long_filter._asdict(),
            "wild_samples": [wild._asdict() for wild in self.datapath.wild],
        }

    def attachments(self, folder: Path, learned: Design | None) -> dict[str, Content]:
        files = self.datapath.attachments(folder)
        if learned:
            files[LEARNED_FILE] = design_text(learned, folder)
        return files

    def _limits_sqnr(self) -> bool:
        return bool(self.noise_test.probes)

    def _own_checks(self, advise: bool) -> list[Check]:
        return [self.adaptation(advise) if adapts(self.design) else self._output(advise)]

    def _output(self, advise: bool) -> Check:
        """The output against float.

        It need not be much cleaner than the float error, if there is one: noise that costs no more
        than `limits.adaptation` passes.
        """
        limits, score = self.design.limits, self.frozen_score
        limit, detail = limits.output, "the output against float"
        if score and score.useful and limits.adaptation:
            error = score.variance * 10 ** (score.float_db / 10)
            harmless = error * (10 ** (min(limits.adaptation, EXACT_DB) / 10) - 1)
            if (enough := 10 * np.log10(self.noise.signal["output"] / harmless)) < limit:
                limit = float(enough)
                detail += f"; at this limit its noise adds {limits.adaptation:g} dB to the error"
        check = Check.at_least(
            "output", self.noise.sqnr_db["output"], limit, unit="dB", detail=detail
        )
        if check.status == "fail" and advise:
            return replace(check, advice=self.noise_advice(["output"], limit))
        return check


def _baselines(datapath: RecordDatapath) -> dict[str, float]:
    """The errors of what needs no filter, on the samples on which the datapath is scored."""
    baselines = {"a constant": float(datapath.own.constant_db[0, 0])}
    if datapath.design.signal.horizon:
        baselines["the last sample"] = last_sample_db(datapath.record, datapath.own.scorings[0][0])
    return baselines


def _check_validation(frozen: RecordDatapath, score: FrozenScore) -> Check:
    """The frozen datapath's loss in fixed point. It must also beat a constant."""
    loss, limit = score.loss_db, frozen.design.limits.validation
    detail = f"frozen MSE {score.fixed_db:.2f} dB in fixed point, {score.float_db:.2f} dB in float"
    if not score.float_db <= score.constant_db:
        detail = f"worse than a constant on unseen data: {detail}"
        over = score.float_db - score.constant_db
        return Check.at_most("validation", over, 0.0, unit="dB", detail=detail)
    if not score.useful and loss <= limit:
        reason = f"{detail}: within {LEARNING_DB:g} dB of a constant, so any format would pass"
        return Check("validation", "not-run", None, limit, "dB", reason)
    detail += spike_note(loss, score.fixed_db, score.float_db)
    if score.overflows:
        detail += f"; overflowed: {', '.join(score.overflows)}"
    advice = "" if loss <= limit else RecordComparison(frozen).loss_advice(limit)
    return Check.at_most("validation", loss, limit, unit="dB", detail=detail, advice=advice)
