"""A format for each signal: its range from float runs, its precision confirmed by fixed ones."""

import math
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.design import Design, adapts
from gammahw.errors import InputError
from gammahw.studies.derive.choice import Choices, completed
from gammahw.studies.derive.precision import least_fractions, output_power
from gammahw.studies.derive.ranges import Ranges
from gammahw.studies.derive.reach import Reach, reach
from gammahw.studies.derive.record import Record
from gammahw.studies.derive.widening import Fractions, widened
from gammahw.traces import Trace

SQNR_MARGIN_DB = 6.0
LOSS_SHARE = 0.4
"""How much of the `adaptation` limit the derived formats may use on the record itself."""

_PASSES = 4


def choose_formats(design: Design, record: Record) -> Choices:
    """The formats that the datapath needs and the design does not give."""
    missing = [name for name in gamma_filter(design).signals if not design.formats[name].format]
    return _Sizing(design, record, missing).choices() if missing else {}


class _Sizing:
    """Sizes the filter frozen where it ends for `sqnr`, and the learning one for `adaptation`."""

    def __init__(self, design: Design, record: Record, missing: list[str]) -> None:
        self._design, self._record, self._missing = design, record, missing
        self._ranges = Ranges(design, missing)
        self._trials = self._float_trials() if adapts(design) else []

    def _float_trials(self) -> list[tuple[Design, Trace]]:
        """The design's float run, and one whose μ has to travel; none if the design diverges."""
        design, record = self._design, self._record
        designs, mu = [design], design.require_filter("derive").mu or 1.0
        if design.adapt and design.adapt.mu != "off":
            # A start at the best μ would hide a register too short to move.
            away = mu - min(mu, 2 - mu) * 0.1 / math.sqrt(record.order)
            designs.append(design.updated({"filter.mu": max(away, design.adapt.mu_min or 0.0)}))
        traces = record.run(designs, "float", "mu", "w")
        if record.diverged(traces[0]):
            return []
        trials = [run for run in zip(designs, traces, strict=True) if not record.diverged(run[1])]
        for _, trace in trials:
            self._ranges.see(trace)
        return trials

    def choices(self) -> Choices:
        design, record = self._design, self._record
        end = self._end(self._trials[0][1] if self._trials else None)
        sized = self._quiet(least_fractions(design, record, end), end)
        # The fixed run takes its own path. Size again for where it ends, until nothing changes.
        for _ in range(_PASSES if self._trials or not adapts(design) else 0):
            if self._trials:
                sized = widened(sized, self._missing, self._loss)
            before = self._ranges.formats(sized)
            (trace,) = record.run([self._with(design, sized)], "fixed", "mu", "w")
            if not self._trials:
                self._ranges.see(trace)
            elif not record.diverged(trace):
                self._ranges.see(trace)
                sized = self._quiet(sized, self._end(trace))
            if self._ranges.formats(sized) == before:
                break
        return self._ranges.choices(sized)

    def _end(self, trace: Trace | None) -> Reach:
        """The filter where a run ends or, with no run, where it is expected to."""
        record = self._record
        if trace is None:
            mu = self._design.require_filter("derive").mu or 1.0
            weights = reach(self._design, record, mu).weights
            mse = 0.0 if record.d is None else record.scored.mse(mu, weights)
        else:
            mu, weights = float(trace["mu"][-1]), trace["w"][-1]
            mse = float(np.asarray(trace.score)[record.scoring.scored].mean())
        products = record.whole.tap_moments(mu)[0]
        if not np.abs(products).max() < 1e100:
            raise InputError(
                f"at mu = {mu:.4g} the last of {record.order} taps has too much gain for any "
                "format: lower mu or the order"
            )
        return Reach(mu, weights, mse, products)

    def _with(self, design: Design, fractions: Fractions) -> Design:
        return completed(design, self._ranges.choices(fractions))

    def _quiet(self, least: Fractions, end: Reach) -> Fractions:
        """Bits with which the filter frozen at `end` meets `sqnr` and `output` with a margin."""
        design, record, limits = self._design, self._record, self._design.limits
        frozen = design.updated(
            {"adapt": None, "filter.mu": end.mu, "filter.weights": end.weights.tolist()}
        )
        (ideal,) = record.run([frozen], "float", "x", "output")
        self._ranges.see(ideal)
        # For an adaptive filter the error against the desired signal is what counts.
        output_db = limits.output - 10 * adapts(design)
        allowed = 10 ** (-SQNR_MARGIN_DB / 10) * np.append(
            record.tap_variances(end.mu) * 10 ** (-limits.sqnr / 10),
            (output_power(record, end) or np.inf) * 10 ** (-output_db / 10),
        )
        names = [name for name in gamma_filter(frozen).signals if name in self._missing]
        return widened(least, names, partial(self._noise, frozen, ideal, allowed))

    def _noise(
        self, frozen: Design, ideal: Trace, allowed: Floats, options: Sequence[Fractions]
    ) -> Floats:
        """The noisiest of the taps and the output, against what each is allowed."""
        designs = [self._with(frozen, option) for option in options]
        gaps = [
            np.column_stack([trace[name] - ideal[name] for name in ("x", "output")])
            for trace in self._record.run(designs, "fixed", "x", "output")
        ]
        return np.max(np.mean(np.square(gaps), axis=1) / allowed, axis=1)

    def _loss(self, options: Sequence[Fractions]) -> Floats:
        """The worst trial's loss, against what it is allowed."""
        designs = [self._with(design, option) for option in options for design, _ in self._trials]
        scores = np.array([trace.score for trace in self._record.run(designs, "fixed")])
        floats = np.array([trace.score for _, trace in self._trials])
        losses = self._record.scoring.loss_db(scores.reshape(len(options), *floats.shape), floats)
        return np.max(losses / self._allowed_losses, axis=1)

    @cached_property
    def _allowed_losses(self) -> Floats:
        """For each trial. The design's own must not lose what is left of `convergence` either."""
        limits, scoring = self._design.limits, self._record.scoring
        allowed = np.full(len(self._trials), max(LOSS_SHARE * limits.adaptation, 1e-3))
        wiener_db = scoring.relative_db(self._record.profile.best.mse)
        left = limits.convergence - float(scoring.mse_db(self._trials[0][1].score) - wiener_db)
        if left > 0:
            allowed[0] = min(allowed[0], 0.9 * left)
        return allowed
