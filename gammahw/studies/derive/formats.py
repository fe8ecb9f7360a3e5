"""A format for each signal: its range from float runs, its precision confirmed by fixed ones."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.design import Design
from gammahw.design.filter import Adapt
from gammahw.errors import InputError
from gammahw.graph.formats import MAX_BITS, MAX_POINT, Format
from gammahw.studies.derive.choice import Choice, Choices
from gammahw.studies.derive.precision import least_fractions, output_power
from gammahw.studies.derive.reach import Reach, reach
from gammahw.studies.derive.record import Record, adapts
from gammahw.studies.derive.widening import Fractions, widened
from gammahw.traces import Trace

HEADROOM = 1.4
"""Ranges hold this many times the peaks that were seen."""
SQNR_MARGIN_DB = 6.0
LOSS_SHARE = 0.4
"""How much of the `adaptation` limit the derived formats may use on the record itself."""

_MIN_BITS = 4
_UNSIGNED = ("mu", "mu_operand", "level")
_REGISTERS = {"weight_operand": "weight", "mu_operand": "mu"}


def choose_formats(design: Design, record: Record) -> Choices:
    """The formats that the datapath needs and the design does not give."""
    missing = [name for name in gamma_filter(design).signals if not design.formats[name].format]
    return _Sizing(design, record, missing).choices() if missing else {}


class _Sizing:
    """Sizes the filter frozen where it ends for `sqnr`, then the learning one for `adaptation`."""

    def __init__(self, design: Design, record: Record, missing: list[str]) -> None:
        self._design, self._record, self._missing = design, record, missing
        self._peaks = dict.fromkeys(missing, 0.0)
        self._trials: list[tuple[Design, Trace]] = []
        self._end = self._where_it_ends()
        self._frozen = design.updated(
            {"adapt": None, "filter.mu": self._end.mu, "filter.weights": self._end.weights.tolist()}
        )
        (self._ideal,) = record.run([self._frozen], "float", "x", "output")
        self._see(self._ideal)

    def _where_it_ends(self) -> Reach:
        """Run in float, from the design's start and from one that makes μ travel."""
        design, record = self._design, self._record
        memory, adapt = design.require_filter("derive"), design.adapt or Adapt()
        mu, weights, mse = memory.mu or 1.0, np.array(memory.weights), None
        if adapts(design):
            designs = [design]
            if adapt.mu != "off":
                # A start at the best μ would hide a register too short to move.
                away = mu - min(mu, 2 - mu) * 0.1 / math.sqrt(record.order)
                designs.append(design.updated({"filter.mu": max(away, adapt.mu_min or 0.0)}))
            traces = record.run(designs, "float", "mu", "w")
            if record.diverged(traces[0]) or not np.isfinite(traces[0]["w"]).all():
                weights = reach(design, record, mu).weights
            else:
                mu, weights = float(traces[0]["mu"][-1]), traces[0]["w"][-1]
                mse = float(np.asarray(traces[0].score)[record.scoring.scored].mean())
                runs = zip(designs, traces, strict=True)
                self._trials = [run for run in runs if not record.diverged(run[1])]
                self._see(*(trace for _, trace in self._trials))
        if mse is None:
            mse = 0.0 if record.d is None else record.scored.mse(mu, weights)
        products = record.whole.tap_moments(mu)[0]
        if not np.abs(products).max() < 1e100:
            raise InputError(
                f"at mu = {mu:.4g} the last of {record.order} taps has too much gain for any "
                "format: lower mu or the order"
            )
        return Reach(mu, weights, mse, products)

    def _see(self, *traces: Trace) -> None:
        for trace in traces:
            for name in self._peaks.keys() & trace.peaks.keys():
                self._peaks[name] = max(self._peaks[name], float(trace.peaks[name]))

    def choices(self) -> Choices:
        least = least_fractions(self._design, self._record, self._end)
        frozen = [name for name in gamma_filter(self._frozen).signals if name in self._missing]
        sized = widened(least, frozen, self._noise)
        if self._trials:
            sized = widened(sized, self._missing, self._loss)
        for _ in range(3):
            design = self._with(self._trials[0][0] if self._trials else self._frozen, sized)
            (trace,) = self._record.run([design], "fixed")
            if not any(trace.overflows.get(name) for name in self._missing):
                break
            self._see(trace)
        return {
            f"formats.{name}.format": Choice(held, self._why(name, held))
            for name, held in self._formats(sized).items()
        }

    def _why(self, name: str, held: Format) -> str:
        if name in _UNSIGNED[:2]:
            return f"holds μ up to {self._range(name):.4g} in steps of {held.lsb:.2g}"
        return f"holds a peak of {self._peaks[name]:.3g} with room, in steps of {held.lsb:.2g}"

    def _range(self, name: str) -> float:
        adapt, peaks = self._design.adapt or Adapt(mu="off"), self._peaks
        if name in _UNSIGNED[:2]:
            moves = adapt.mu != "off" or self._design.rtl.load
            return max(adapt.mu_max or 1.0, self._end.mu) if moves else self._end.mu
        peak = peaks[name]
        if name in ("desired", "output", "error"):
            # On other data the first error, before anything is learned, can be any desired sample.
            peak = max(peak, peaks.get("desired", 0.0)) or peaks.get("output", 0.0)
        if name.startswith("weight") and not adapts(self._design):
            return peak or 1.0
        return peak * (HEADROOM**2 if name in ("gradient", "level") else HEADROOM) or 1.0

    def _formats(self, fractions: Fractions) -> dict[str, Format]:
        formats: dict[str, Format] = {}
        for name in sorted(self._missing):
            signed, top, fraction = name not in _UNSIGNED, self._range(name), fractions[name]
            if register := _REGISTERS.get(name):
                # Bits that its register lacks are of no use to an operand.
                source = self._design.formats[register].format or formats[register]
                fraction = min(fraction, source.fraction)
            # Rounding up must not pass the end of the range.
            integer = math.frexp(top + min(2.0**-fraction, top) * (top != 1))[1] + signed
            bits = min(max(integer + fraction, _MIN_BITS), MAX_BITS)
            if abs(bits - integer) > MAX_POINT:
                raise InputError(
                    f"{name} peaks at {top:.3g}, beyond every format: rescale the signal"
                )
            formats[name] = Format(integer, bits - integer, signed)
        return formats

    def _with(self, design: Design, fractions: Fractions) -> Design:
        formats = self._formats(fractions)
        return design.updated({f"formats.{name}.format": held for name, held in formats.items()})

    def _noise(self, options: Sequence[Fractions]) -> Floats:
        """The frozen filter's noisiest tap, or its output, against `sqnr` with its margin."""
        record, end = self._record, self._end
        designs = [self._with(self._frozen, option) for option in options]
        limits = self._design.limits
        allowed = 10 ** (-SQNR_MARGIN_DB / 10) * np.append(
            record.tap_variances(end.mu) * 10 ** (-limits.sqnr / 10),
            output_power(record, end) * 10 ** (-limits.output / 10),
        )
        if adapts(self._design):
            allowed[-1] *= 10  # the error against the desired signal is what counts
        strains = []
        for trace in record.run(designs, "fixed", "x", "output"):
            gaps = np.column_stack([trace[name] - self._ideal[name] for name in ("x", "output")])
            noise = np.mean(gaps**2, axis=0)
            strains.append(np.max(noise[allowed > 0] / allowed[allowed > 0], initial=0.0))
        return np.array(strains)

    def _loss(self, options: Sequence[Fractions]) -> Floats:
        """The worst trial's loss against its share of `adaptation`."""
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
