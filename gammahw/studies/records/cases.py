"""A record's test cases: they start cold, run long enough and move the plant."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from gammahw import progress
from gammahw.arrays import Floats
from gammahw.datapaths.cases import Case, TestCases, cases
from gammahw.design import Design, adapts
from gammahw.design.signal import Plant
from gammahw.errors import InputError
from gammahw.memories.base import MU
from gammahw.results import Check
from gammahw.studies.assessment import Comparison
from gammahw.studies.batches import RecordBatch
from gammahw.studies.evaluate import largest_peaks
from gammahw.studies.noise import NoiseTest
from gammahw.studies.ranges import ROUNDING_MARGIN
from gammahw.studies.records.datapath import RecordDatapath
from gammahw.studies.records.record import Record
from gammahw.studies.records.sources import Pieces, Seeds, Take
from gammahw.studies.scoring import Scoring

LEAST_SAMPLES = 300_000
"""A shorter run hides the bias of a floor, which builds up as slowly as μ converges."""
MAX_SAMPLES = 1 << 22

_RANDOM = ("white", "sinusoids")
_SAME_DB = 0.25
"""Errors this near to each other count as equal."""
_NOISE_SAMPLES, _NOISE_MARGIN_DB = 1 << 14, 0.5


class RecordCases(TestCases):
    """Fresh seeds of a random stimulus, or pieces of any other signal.

    Attributes:
        samples: The length of a run.
        start: The design's keys that make the start cold.
    """

    notes: list[str]

    def __init__(
        self,
        datapath: RecordDatapath,
        samples: int | None,
        hold: bool,
        unseen: RecordDatapath | None,
    ) -> None:
        if samples is not None and not 1000 <= samples <= MAX_SAMPLES:
            raise InputError(f"a run takes 1,000 to {MAX_SAMPLES:,} samples, not {samples:,}")
        self._datapath, self._design, self.notes = datapath, datapath.design, []
        self._settled = datapath.holding(datapath.settled_values) if datapath.watched else datapath
        self._source = self._opened(hold, unseen)
        self._take = lru_cache(maxsize=24)(self._made)
        self.pieces, self.ranges = self._source.pieces, datapath.ranges
        if self.holds_out:  # `verify` allows no overflow on the part that is kept back either.
            peaks, signals = largest_peaks(datapath.float_run.floating), datapath.graph.signals
            kept = [n for n, s in signals.items() if s.role == "port" or not s.learning_only]
            self.ranges = {name: ROUNDING_MARGIN * peaks[name] for name in kept} | dict(self.ranges)
        own = len(datapath.record.u) if self.pieces is None else 0
        self.samples = samples or min(max(own, LEAST_SAMPLES), MAX_SAMPLES)
        self.start: dict[str, Any] = {}
        if adapts(self._design):
            with progress.task("Setting up the test cases"):
                self._start_cold()
                if samples is None:
                    self._lengthen()
        if self.samples > own > 0:
            self.notes.append(
                f"Runs last {self.samples:,} samples, since a short run hides the bias of a floor. "
                f"Each is also judged after the design's own {own:,}."
            )

    def ranges_at(self, level: float) -> Mapping[str, float]:
        """The part of a recording that is kept back may hold its loudest sample."""
        graph = self._datapath.graph
        ports = [graph.inputs["u"].signal, graph.inputs["d"].signal, graph.outputs["output"].signal]
        return {n: top * level if n in ports else top for n, top in self.ranges.items()}

    def batch(self, chosen: Sequence[Case]) -> RecordBatch:
        from gammahw.engines.parallel import in_parallel

        inputs = {port: np.empty((len(chosen), self.samples)) for port in ("u", "d")}
        nominal = [replace(case, level=1.0) for case in chosen]
        sources = list(dict.fromkeys(nominal))

        def fill(at: int, _: int) -> tuple[Take, list[Scoring]]:
            take, views = self._take(sources[at], self.samples)
            for row, case in enumerate(chosen):
                if nominal[row] == sources[at]:
                    np.multiply(take.u, case.level, out=inputs["u"][row])
                    np.multiply(take.d, case.level, out=inputs["d"][row])
            return take, views

        made = dict(zip(sources, in_parallel("Making test cases", len(sources), fill), strict=True))
        freezes, scorings = [], []
        for case, source in zip(chosen, nominal, strict=True):
            take, views = made[source]
            scorings.append([view.at_level(case.level) for view in views])
            freezes.append(take.frozen)
        if self.pieces is not None:
            inputs["freeze"] = np.array(freezes, dtype=np.float64)
        start = {**self.start, "signal": None, "rtl.load": False, "rtl.freeze": "freeze" in inputs}
        core, rehearsed = self._datapath.core, self.pieces is not None
        return RecordBatch(core, inputs, scorings, tuple(start.items()), rehearsed)

    def limits_used(self, designs: Sequence[Design]) -> list[dict[str, float]]:
        """`sqnr` on an excerpt and with a margin: quick enough for every candidate."""
        test, least = self._noise_test, self._design.limits.sqnr + _NOISE_MARGIN_DB
        if not test.stages:
            return [{} for _ in designs]
        return [{"sqnr": noise.used(test.stages, least)} for noise in test.measure(designs)]

    def checks(self, design: Design) -> list[Check]:
        comparison = self._datapath.with_design(design).assess()
        assert isinstance(comparison, Comparison)
        checks = comparison.format_checks(advise=False)
        aimed = design.limits.performance is not None and comparison.performance()
        return [*checks, aimed] if aimed else checks

    @cached_property
    def _noise_test(self) -> NoiseTest:
        test = self._datapath.noise_test(self._datapath.settled_values)
        return replace(test, output=None).excerpt(_NOISE_SAMPLES)

    def _responses(self, u: Floats, jitters: Sequence[float]) -> list[Floats]:
        """The settled datapath's outputs in float, with its poles off by each of `jitters`."""
        from gammahw.engines.run import run_variants

        designs = [self._settled.moved(jitter).updated({"signal": None}) for jitter in jitters]
        graphs = list(map(self._settled.core.graph, designs))
        traces = run_variants(graphs, {"u": u}, engine="float", record=["output"])
        return [np.ascontiguousarray(trace["output"]) for trace in traces]

    def _float_output(self, u: Floats) -> Floats:
        return self._responses(u, [0.0])[0]

    def _centred(self, record: Record) -> tuple[Floats, Floats]:
        return record.input, self._float_output(record.input) if record.d is None else record.target

    def _opened(self, hold: bool, unseen: RecordDatapath | None) -> Seeds | Pieces:
        spec, record = self._design.signal, self._datapath.record
        if record.d is None:
            self.notes.append(
                "With no desired signal, the float output is the target, and output noise at "
                "limits.output counts as a loss of limits.adaptation."
            )
        if spec.built_in in _RANDOM and spec.desired is None and unseen is None:
            return Seeds(self._design, self._float_output)
        self.holds_out = hold and unseen is None
        if unseen is not None:
            self.notes.append(f"Unseen data: {unseen.label}.")
        self.notes.append(
            "Each case learns on another segment of the record, looped if it is short. It is "
            "judged on line after its first pass and its last, then frozen on samples that it has "
            "not seen. The worst of the three counts."
        )
        second = self._centred(unseen.record) if unseen else None
        lag = self._settled.filling_samples()
        return Pieces.of(
            self._centred(record), second, hold=hold, lag=lag, delay=self._settled.input_delay
        )

    def _made(self, case: Case, samples: int) -> tuple[Take, list[Scoring]]:
        take = self._jittered(case, samples)
        every = max(self._source.block, 1 << (samples // 8192).bit_length())
        starts = np.arange(0, samples, every)
        views = [np.logical_and.reduceat(view, starts) for view in take.views]
        first = Scoring.on(take.d, every, views[0])
        scorings = [first, *(first.scoring(take.d, view) for view in views[1:])]
        if self._datapath.record.d is None:
            # At this floor, noise at the `output` limit is a loss at the `adaptation` limit.
            limits, variance = self._design.limits, float(take.d.var()) or 1.0
            floor = 10 ** (-limits.output / 10) / (10 ** (max(limits.adaptation, 1e-3) / 10) - 1)
            scorings = [replace(each, variance=variance, floor=floor) for each in scorings]
        return take, scorings

    def _jittered(self, case: Case, samples: int) -> Take:
        # A plant that constant poles cannot follow raises the error, which flatters narrow words.
        jitter = case.jitter if self._datapath.learns_poles else 0.0
        plant: Plant | None = self._design.signal.plant if self.pieces is None else None
        mu = MU.moved(plant.mu, jitter) if plant and plant.mu else None
        take = self._source.take(case.index, samples, unseen=case.unseen, plant_mu=mu)
        if mu or not jitter:
            return take
        # Any other plant is moved by moving the part of it that the datapath can match.
        moved, settled = self._responses(take.u, [jitter, 0.0])
        return replace(take, d=take.d + moved - settled)

    def _start_cold(self) -> None:
        self.start, farther = self._datapath.cold_starts()
        if self.start:
            self.notes.append("The weights start at 0, since a warm start hides stalling.")
        if farther is None:
            return
        batch, tried = self.batch(cases(4)), [{}, *farther]
        traces = batch.run([self._design.updated(keys) for keys in tried], "float")
        warm, *cold = (batch.error_db(trace)[:, 0] for trace in traces)
        for keys, errors in zip(tried[1:], cold, strict=True):
            if (errors <= warm + _SAME_DB).all():
                self.start |= keys
                settings = ", ".join(f"{key} = {value:.4g}" for key, value in keys.items())
                self.notes.append(
                    f"Runs start at {settings}: the design starts so near to where it settles "
                    "that a stall would not show."
                )
                return
        self.cautions = [
            "With these steps, even float does not bring μ back from 5% away. So μ starts near to "
            "where it settles, and its bits say little about learning: raise adapt.mu_step, or set "
            'adapt.mu = "off".'
        ]

    def _lengthen(self) -> None:
        """Double the runs, at most twice, while float is still improving at their end."""
        for _ in range(2):
            batch = self.batch(cases(4))
            (trace,) = batch.run([self._design], "float")
            falls = []
            for score, (scoring, *_) in zip(np.asarray(trace.score), batch.scorings, strict=True):
                late = np.cumsum(scoring.weights) > 0.5
                halves = (replace(scoring, scored=scoring.scored & half) for half in (~late, late))
                with np.errstate(invalid="ignore"):
                    falls.append(np.subtract(*(half.mse_db(score) for half in halves)))
            if not np.min(falls) > _SAME_DB or 2 * self.samples > MAX_SAMPLES:
                return
            self.samples *= 2
