"""What `verify` measures and accepts of every datapath. Each kind adds its own checks to these."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from gammahw import progress
from gammahw.datapaths.assessment import Assessment
from gammahw.datapaths.cases import Batch
from gammahw.datapaths.protocol import Datapath
from gammahw.design import Design, adapts
from gammahw.engines import agreement
from gammahw.graph.formats import Format
from gammahw.results import Check
from gammahw.signals.activity import most_active
from gammahw.studies.adaptation.stability import check_stability
from gammahw.studies.checks import PASSES, check_loss, check_overflow, check_sqnr, symbol
from gammahw.studies.evaluate import Evaluation, Outcome
from gammahw.studies.noise import Noise, NoiseTest
from gammahw.studies.ranges import SignalUse, format_settings
from gammahw.studies.wordlength.advice import widening_advice
from gammahw.studies.wordlength.drift import drift_of

D = TypeVar("D", bound=Datapath)

LEARNED_FILE = "learned.toml"
_ADVICE_SAMPLES = 1 << 16
_OVERFLOW_ROUNDS = 4


class Comparison(Assessment, Generic[D]):
    """Fixed point beside float. Everything is measured when it is first asked for."""

    datapath: D

    def __init__(self, datapath: D) -> None:
        self.datapath, self.design = datapath, datapath.design

    @cached_property
    def evaluation(self) -> Evaluation:
        """The float run on the datapath's own data, with its coefficients at each block's end."""
        with progress.task("Running float"):
            return Evaluation(self.datapath.own, self.design, coefficient_outputs(self.datapath))

    @cached_property
    def fixed(self) -> Outcome:
        """The same in fixed point."""
        with progress.task("Running fixed point"):
            return self.evaluation.outcome()

    @cached_property
    def frozen(self) -> D:
        return self.datapath.frozen(self.fixed.trace) if adapts(self.design) else self.datapath

    @cached_property
    def frozen_defect(self) -> str:
        """Only one that predicts or tracks may owe all to learning as it runs."""
        spec = self.design.signal
        return (
            uselessness(self.frozen)
            if adapts(self.design) and (spec.horizon or spec.varying)
            else ""
        )

    @cached_property
    def signals(self) -> tuple[SignalUse, ...]:
        """How each signal that works used its format, over all of the data."""
        return self._uses(self.design)

    @cached_property
    def _whole_evaluations(self) -> list[Evaluation]:
        batches = self._overflow_batches()
        return [Evaluation(batch, self.design) for batch in batches] or [self.evaluation]

    def _uses(self, design: Design) -> tuple[SignalUse, ...]:
        """The same with any formats."""
        runs = []
        for each in self._whole_evaluations:
            is_own = design is self.design and not self._overflow_batches()
            runs.append((each.floating, (self.fixed if is_own else each.outcome(design)).trace))
        graph, idle, uses = self.datapath.core.graph(design), self.datapath.idle, []
        for name, signal in graph.signals.items():
            # A constant is loaded once, however many runs count that load.
            total = np.max if signal.role == "coefficient" and not signal.variable else np.sum
            count = int(total(np.hstack([fixed.overflows[name] for _, fixed in runs])))
            float_peak, peak = np.max([[t.peaks[name].max() for t in run] for run in runs], axis=0)
            allowed = self.design.formats[name].allow_overflow
            uses.append(SignalUse(name, graph.quantizers[name], peak, float_peak, count, allowed))
        return tuple(use for use in uses if use.name not in idle)

    @property
    @abstractmethod
    def noise_test(self) -> NoiseTest:
        """The test of the frozen datapath's noise."""

    @cached_property
    def noise(self) -> Noise:
        return self.noise_test.measure()[0]

    def checks(self, *, advise: bool = True) -> list[Check]:
        return [self.fxpmath(), *self.format_checks(advise=advise), *self.use_checks(advise=advise)]

    def use_checks(self, *, advise: bool = True) -> list[Check]:
        """Whether it is of use, and stays so on louder data and in a long run."""
        checks = [check] if (check := self.performance()) else []
        if adapts(self.design):
            with progress.task("Raising the steps"):
                checks.append(check_stability(self.datapath, advise=advise))
            # What is lost from the start has its advice in `adaptation`.
            later = advise and not self.fixed.loss_db[0] > self.design.limits.adaptation
            checks.append(drift_of(self.datapath).check(self.design, advise=later))
        return checks

    @abstractmethod
    def performance(self) -> Check | None:
        """The fixed-point error beside simpler means and any target; None if there is no error."""

    def format_checks(self, *, advise: bool = True) -> list[Check]:
        """The checks that depend on the design, and not on gammahw's own soundness."""
        checks = [self._sqnr(advise)] if self._limits_sqnr() else []
        checks.append(self._overflow(advise))
        return checks + self._own_checks(advise)

    def fxpmath(self) -> Check:
        """Every stage is compared, on an active segment that ends where all of them work."""
        graph, inputs = self.datapath.core.graph(self.design, probes=True), self.datapath.stream()
        u, length, stride = inputs["u"], agreement.oracle_samples(graph), self.datapath.core.stride
        stop = -(-most_active(u.reshape(len(u), -1)[:, 0], length).stop // stride) * stride
        segment = slice(max(stop - length, 0), stop)
        return agreement.check_fxpmath(graph, inputs, segment, self.design.limits.fxpmath)

    def adaptation(self, advise: bool) -> Check:
        """What fixed point loses while it learns."""
        limit = self.design.limits.adaptation
        check = check_loss("adaptation", self.evaluation, self.fixed, limit)
        if check.status != "fail" or check.advice or not advise:
            return check
        return replace(check, advice=f"{self._symptom()} {self.loss_advice(limit)}".strip())

    def loss_advice(self, limit: float) -> str:
        """Formats that bring the fixed-point error within `limit` of the float one."""

        def used(designs: Sequence[Design]) -> list[float]:
            outcomes = self.evaluation.outcomes(designs)
            return [float(each.gap_db[0, 0]) / max(limit, 1e-3) for each in outcomes]

        return widening_advice(self.design, self.datapath.graph, self.signals, used) or (
            "No words of up to 32 bits close the gap, so the run hangs on tiny differences."
        )

    def noise_advice(self, stages: Sequence[str], limit: float) -> str:
        """Formats that lift the noisiest of these stages to `limit`."""
        test = self.noise_test.excerpt(_ADVICE_SAMPLES)
        # The excerpt can be less noisy than the whole, and the search must make up for that.
        aim = limit + max(test.measure()[0].least_db(stages) - self.noise.least_db(stages), 0.0)

        def used(designs: Sequence[Design]) -> list[float]:
            return [noise.used(stages, aim) for noise in test.measure(designs)]

        uses = [use for use in self.signals if use.name in test.signals]
        return widening_advice(test.design, test.graph, uses, used) or (
            "No words of up to 32 bits reach the limit: the signal is lost among far larger values."
        )

    def data(self) -> dict[str, Any]:
        return {
            "derived": self.datapath.notes,
            "sqnr_db": {stage: self.noise.sqnr_db[stage] for stage in self.noise_test.stages},
            "formats": {use.name: _format_data(use) for use in self.signals},
        }

    @abstractmethod
    def _own_checks(self, advise: bool) -> list[Check]:
        """The checks on its error."""

    def _limits_sqnr(self) -> bool:
        return True

    def _overflow_batches(self) -> list[Batch]:
        """All of the data, if that is more than the one case that is scored."""
        return []

    def _overflow(self, advise: bool) -> Check:
        check = check_overflow(self.signals, self.design.limits.overflow)
        if check.status == "fail" and advise:
            return replace(check, advice=self._overflow_advice())
        return check

    def _overflow_advice(self) -> str:
        """Wider formats. One signal's clipping can hide another's, so it may take some rounds."""
        if adapts(self.design) and self.datapath.own.diverged(self.evaluation.floating).any():
            return "The float run bursts too, so the formats are not the cause: see stability."
        uses, wider = self.signals, dict[str, Format]()
        for _ in range(_OVERFLOW_ROUNDS):
            counted = [use for use in uses if use.overflows and not use.allowed]
            causes = [use for use in counted if not use.float_peak <= use.quantizer.format.max]
            for use in causes or counted:
                if use.roomy_format is None or not np.isfinite(use.float_peak):
                    return "The float run is unbounded too, so no format would do."
                wider[use.name] = use.roomy_format
            uses = self._uses(self.design.with_formats(wider))
            if check_overflow(uses, self.design.limits.overflow).status == "pass":
                return (
                    f"Set {format_settings(wider)}: {PASSES} Where overflow is intended, give "
                    "that signal allow_overflow."
                )
        return ""

    def _sqnr(self, advise: bool) -> Check:
        stages, limit = self.noise_test.stages, self.design.limits.sqnr
        check = check_sqnr(self.noise, stages, limit)
        if check.status == "fail" and advise:
            return replace(check, advice=self.noise_advice(stages, limit))
        return check

    def _symptom(self) -> str:
        """Where a single learned value ends, if that is away from float's."""
        settled = self.evaluation.batch.settled(0)
        for name in self.datapath.watched:
            fixed, ideal = (
                t[name][0, settled] for t in (self.fixed.trace, self.evaluation.floating)
            )
            scatter = max(2 * ideal.std(), 0.005 * abs(ideal.mean()))
            if fixed.ndim == 1 and abs(fixed.mean() - ideal.mean()) > scatter:
                verb = "settles" if np.ptp(fixed) else "stalls"
                place = f"{fixed.mean():.4g}, where float reaches {ideal.mean():.4g}"
                return f"{symbol(name)} {verb} at {place}."
        return ""


def uselessness(frozen: Datapath) -> str:
    """A sentence for the verdict if `verify` would find this datapath of no use; else nothing."""
    comparison = frozen.with_design(frozen.design.updated({"limits.performance": None})).assess()
    assert isinstance(comparison, Comparison)
    if (check := comparison.performance()) is None or check.status != "fail":
        return ""
    return (
        f"There is no {LEARNED_FILE}: it has to keep adapting, since frozen it gives "
        f"{check.value:.1f} dB and would be of use only below {check.limit:.1f} dB."
    )


def coefficient_outputs(datapath: Datapath) -> list[str]:
    """The outputs of the graph that show a coefficient."""
    graph = datapath.graph
    shown = {name: node.signal for name, node in graph.outputs.items() if node.signal}
    return [name for name, signal in shown.items() if graph.signals[signal].role == "coefficient"]


def _format_data(use: SignalUse) -> dict[str, Any]:
    form = use.quantizer.format
    return {
        "format": form,
        "bits": form.bits,
        "min": form.min,
        "max": form.max,
        "rounding": use.quantizer.rounding,
        "overflow": use.quantizer.overflow,
        "peak": use.peak,
        "overflows": use.overflows,
        "allow_overflow": use.allowed,
    }
