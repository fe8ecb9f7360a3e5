"""The `sqnr` and `output` checks: quantization noise of a filter whose weights and μ stand still.

An adaptive filter is frozen first. Otherwise μ would take one path in float and another in fixed
point, and their distance would be counted as noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gammahw import progress
from gammahw.arrays import Bools, Floats
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.design import Design
from gammahw.engines.run import Engine, run
from gammahw.graph.graph import Graph
from gammahw.reference.discrete import settling_samples
from gammahw.results import Check
from gammahw.signals import activity
from gammahw.studies.digital_checks import SignalUse
from gammahw.studies.format_advice import widening_advice

EXACT_DB = 300.0
"""The ratio that stands for no noise at all."""
_HELD_VALUES = 1 << 20
_TRIAL_SAMPLES = 1 << 18
_TAP_SIGNALS = ("input", "tap", "mu", "mu_operand")
_OUTPUT_SIGNALS = (*_TAP_SIGNALS, "weight", "weight_operand", "output")


@dataclass(frozen=True, eq=False)
class Noise:
    """Powers in real units: one for each tap, and last the output's."""

    signal: Floats
    noise: Floats

    @property
    def sqnr_db(self) -> Floats:
        with np.errstate(all="ignore"):
            ratio = np.clip(10 * np.log10(self.signal / self.noise), -EXACT_DB, EXACT_DB)
        return np.where(self.noise == 0, EXACT_DB, ratio)


@dataclass(frozen=True, eq=False)
class NoiseTest:
    """A design in which nothing adapts, and its input."""

    design: Design
    u: Floats

    def measure(self, design: Design | None = None) -> Noise:
        """The noise against float, in bounded memory. `design` tries other formats."""
        graphs: dict[Engine, Graph] = {
            "fixed": gamma_filter(design or self.design),
            "float": gamma_filter(self.design),
        }
        order = self.design.require_filter("sqnr").order
        counted, step = self._counted(), _HELD_VALUES // (order + 2)
        count, mean, spread, noise = 0, *np.zeros((3, order + 2))
        states = dict.fromkeys(graphs)
        with progress.task("Quantization noise", len(self.u)) as advance, np.errstate(all="ignore"):
            for start in range(0, len(self.u), step):
                u, chosen, rows = self.u[start : start + step], counted[start : start + step], []
                for engine, graph in graphs.items():
                    trace = run(
                        graph, {"u": u}, engine=engine, record=["x", "output"], state=states[engine]
                    )
                    states[engine] = trace.state
                    both = np.vstack([trace["x"].T, trace["output"]])
                    rows.append(both if chosen.all() else both[:, chosen])
                if size := rows[1].shape[1]:
                    shift = rows[1].mean(axis=1) - mean
                    spread += size * (rows[1].var(axis=1) + shift**2 * count / (count + size))
                    count += size
                    mean += shift * size / count
                    noise += np.square(rows[0] - rows[1]).sum(axis=1)
                advance(len(u))
        # A DC level is no signal, and would flatter a coarse format: unless it is all there is.
        level = 0.0 if np.ptp(self.u[counted]) else mean**2
        return Noise(spread / count + level, noise / count)

    def _counted(self) -> Bools:
        """The input's active samples, and those on which the memory still rings."""
        memory = self.design.require_filter("sqnr")
        ringing = settling_samples(memory.order, memory.mu or 1.0) // activity.BLOCK + 1
        active = activity.active_blocks(self.u)
        places = np.arange(len(active))
        since = places - np.maximum.accumulate(np.where(active, places, -np.inf))
        return np.repeat(since <= ringing, activity.BLOCK)[: len(self.u)]

    def advice(self, uses: Sequence[SignalUse], rows: slice, limit: float) -> str | None:
        """Formats that lift the worst of those `rows` to `limit`."""
        short = replace(self, u=self.u[activity.most_active(self.u, _TRIAL_SAMPLES)])
        # The most active stretch is the least noisy, so the trials must make up the difference.
        gap = short.measure().sqnr_db[rows].min() - self.measure().sqnr_db[rows].min()

        def measure(designs: Sequence[Design]) -> Floats:
            return np.array([gap - short.measure(each).sqnr_db[rows].min() for each in designs])

        return widening_advice(self.design, uses, measure, -limit, margin=3.0)


def as_multiplied(design: Design) -> Design:
    """The design with μ on its operand's grid: that rounding is for `adaptation` to judge."""
    mu = design.require_filter("sqnr").mu or 1.0
    form = design.formats.quantizers()["mu_operand"].format
    rounded = float(form.load(mu)) * form.lsb
    usable = 0 < rounded < 2 and abs(rounded - mu) <= form.lsb
    return design.updated({"filter.mu": rounded}) if usable else design


def check_sqnr(test: NoiseTest, noise: Noise, uses: Sequence[SignalUse]) -> Check:
    """The worst tap, x0 included, against float on the unquantized input."""
    taps, limit = noise.sqnr_db[:-1], test.design.limits.sqnr
    worst = int(np.argmin(taps))
    detail = f"x{worst} is the noisiest tap" if taps[worst] != EXACT_DB else "every tap is exact"
    check = Check.at_least("sqnr", taps[worst], limit, unit="dB", detail=detail)
    if check.status == "pass":
        return check
    advice = test.advice([use for use in uses if use.name in _TAP_SIGNALS], slice(-1), limit)
    fallback = "No words of up to 32 bits reach the limit: lower filter.order, or move μ towards 1."
    return replace(check, advice=advice or fallback)


def check_output(
    test: NoiseTest, noise: Noise, uses: Sequence[SignalUse], error: float | None
) -> Check:
    """The output against float. `error` is the float filter's mean square error, if it has a use.

    The output then need not be much cleaner than that error: noise that costs no more than
    `limits.adaptation` passes.
    """
    limits = test.design.limits
    limit, detail = limits.output, "the weighted sum against float"
    if error is not None and limits.adaptation:
        harmless = error * (10 ** (min(limits.adaptation, EXACT_DB) / 10) - 1)
        if (enough := 10 * np.log10(noise.signal[-1] / harmless)) < limit:
            limit = float(enough)
            detail += f"; at this limit its noise adds {limits.adaptation:g} dB to the error"
    check = Check.at_least("output", noise.sqnr_db[-1], limit, unit="dB", detail=detail)
    if check.status == "pass":
        return check
    chosen = [use for use in uses if use.name in _OUTPUT_SIGNALS]
    fallback = "No words of up to 32 bits reach the limit: the weights nearly cancel each other."
    return replace(check, advice=test.advice(chosen, slice(-1, None), limit) or fallback)
