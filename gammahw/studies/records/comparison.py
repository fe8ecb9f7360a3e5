"""What `verify` measures of a datapath on one record."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.protocol import Datapath, Validation
from gammahw.design import Design, adapts, design_text
from gammahw.files import Content
from gammahw.results import Check
from gammahw.signals.activity import most_active
from gammahw.signals.rate import rate_data, rate_notes
from gammahw.studies import oracle
from gammahw.studies.assessment import Comparison
from gammahw.studies.evaluate import Evaluation
from gammahw.studies.noise import EXACT_DB, NoiseTest
from gammahw.studies.records.datapath import RecordDatapath
from gammahw.studies.scoring import LEARNING_DB
from gammahw.traces import Trace

LEARNED_FILE = "learned.toml"
_CLEARLY_DB = 1.0

R = TypeVar("R", bound=RecordDatapath)


@dataclass(frozen=True, eq=False)
class FrozenScore:
    """The errors of a datapath in which nothing learns, in dB of the desired signal's variance."""

    label: str
    float_db: float
    fixed_db: float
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
            oracle.replay(graph, ports, segment, "float"),
            oracle.replay(graph, ports, segment, "fixed"),
        )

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

    def validation(self, unseen: Datapath) -> Validation:
        assert isinstance(unseen, RecordDatapath)
        score = FrozenScore.of(unseen.with_design(self.frozen.design))
        check = _check_validation(score, self.design.limits.validation)
        return Validation(check, score, unseen.stimulus.design.input_files())

    def data(self) -> dict[str, Any]:
        stimulus = self.datapath.stimulus
        signal = {"label": stimulus.label, "samples": len(stimulus.u)}
        return super().data() | {
            "signal": signal | rate_data(self.design),
            "averaged": self.averaged,
            "frozen": self.frozen_score,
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


def _check_validation(score: FrozenScore, limit: float) -> Check:
    """The frozen datapath's loss in fixed point. It must also beat a constant."""
    loss = score.fixed_db - score.float_db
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
        names = ", ".join(f"formats.{name}" for name in score.overflows)
        advice = f"Give {names} more integer bits."
    else:
        advice = "Give formats.input, formats.tap and formats.output more fraction bits."
    return Check.at_most("validation", loss, limit, unit="dB", detail=detail, advice=advice)
