"""The closed forms of `reference.quantization`, each beside a measurement of the datapath."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.design import Design
from gammahw.engines.run import run_variants
from gammahw.errors import InputError
from gammahw.graph.formats import Format, Rounding
from gammahw.reference import discrete, quantization
from gammahw.signals.activity import most_active
from gammahw.studies.derive.reach import Reach
from gammahw.studies.derive.record import Record
from gammahw.studies.derive.scales import rule_gain
from gammahw.studies.quantization.bench import UNSTABLE_DB, Bench
from gammahw.studies.quantization.curves import Curve
from gammahw.studies.quantization.filter_subject import FilterSubject

_NOISE_SAMPLES = 1 << 16
_TAP_MODES: Sequence[tuple[Rounding, bool]] = (
    ("floor", False),
    ("toward-zero", False),
    ("half-even", False),
    ("stochastic", False),
    ("floor", True),
    ("half-even", True),
)


@dataclass(frozen=True)
class Pair:
    """`predicted` is None where the closed form does not apply."""

    predicted: float | None
    measured: float


@dataclass(frozen=True)
class FloorBias:
    """How far a floor leaves μ from where float settles."""

    fraction_bits: int
    bias: Pair


@dataclass(frozen=True)
class TapEffects:
    """The last tap's errors in LSB, with the filter frozen at its settled μ."""

    rounding: Rounding
    error_feedback: bool
    bias: Pair
    dead_band: Pair
    noise: Pair


@dataclass(frozen=True)
class Range:
    """`worst_case` is the L1 bound for any input with the record's peak, at the settled values."""

    signal: str
    format: Format
    observed: float
    worst_case: float | None


@dataclass(frozen=True)
class StepMargin:
    """`measured` is the largest power of two at which float did not run away."""

    key: str
    step: float
    limit: Pair


class Theory:
    """`bench` has the plant unmoved, and watches what learns."""

    def __init__(self, subject: FilterSubject, bench: Bench, wide: Design) -> None:
        self._subject, self._bench, self._wide = subject, bench, wide
        self._record = Record.of(subject.design, subject.stimulus.u, subject.stimulus.d)
        self._problem, self._order = subject.derivation.profile.problem, len(subject.weights) - 1
        mu, weights = subject.mu, subject.weights
        products = self._problem.tap_moments(mu)[0]
        self._end = Reach(mu, weights, self._problem.mse(mu, weights), products)

    def floor_biases(self, curve: Curve) -> list[FloorBias]:
        """Around the fewest bits of μ's floor `curve`."""
        adapt, mu, bench = self._subject.adapt, self._subject.mu, self._bench
        if curve.fewest is None:
            return []
        widths = [
            bits for bits in range(curve.fewest - 2, curve.fewest + 2) if bits in curve.points
        ]
        # Each form but the ladder gives μ times the gradient.
        step = (adapt.mu_step or 0.0) * self._gain * (1 if adapt.gradient == "ladder" else mu)
        bend = quantization.curvature(self._problem, mu)
        if adapt.weights == "off":
            bend = self._end.gradient_power("ladder")
        applies = adapt.mu == "lms" and not adapt.normalize and bend > 0
        found = []
        results = bench.paired([curve.design(self._wide, bits) for bits in widths])
        for bits, runs in zip(widths, results, strict=True):
            gaps = runs.trace["mu"] - bench.floating["mu"]
            means = [
                gaps[at, bench.batch.settled(at, gaps.shape[1])].mean()
                for at in np.flatnonzero(bench.valid).tolist()
            ]
            predicted = quantization.floor_bias(2.0**-bits, step, bend) if applies else None
            found.append(FloorBias(bits, Pair(predicted, float(np.mean(means)))))
        return found

    def tap_effects(self) -> list[TapEffects]:
        """With the design's own format for the taps, and every other signal exact or wide."""
        order, design = self._order, self._subject.design
        own, operand = (self._wide.formats[name].format for name in ("tap", "mu_operand"))
        tap = design.formats["tap"].format
        if not (own and operand and tap):
            return []
        fraction = min(tap.fraction, 32 - own.integer)
        tap, mu = Format(own.integer, max(fraction, 2 - own.integer)), self._subject.mu
        keys = {"adapt": None, "signal": None, "filter.mu": mu, "formats.tap.format": tap}
        still = self._wide.updated(keys | {"formats.mu.format": "UQ1.31"})
        u = self._record.input[most_active(self._record.input, _NOISE_SAMPLES)]
        held = still.formats.quantizers()["input"].format
        graphs = [
            gamma_filter(
                still.updated(
                    {"formats.tap.rounding": mode, "formats.tap.error_feedback": feedback}
                )
            )
            for mode, feedback in _TAP_MODES
        ]
        # The same graph with wide taps is the reference, so that nothing else rounds differently.
        finest = Format(own.integer, 32 - own.integer)
        exact = gamma_filter(still.updated({"formats.tap": {"format": finest}}))
        last = [f"x{order}"]
        ideal, *noisy = run_variants([exact, *graphs], {"u": held.load(u) * held.lsb}, record=last)
        settling = min(4 * discrete.settling_samples(order, mu), 1 << 20)
        state = {"tap": np.repeat([[tap.max], [tap.min]], order, axis=1)}
        rested = run_variants(
            graphs, {"u": np.zeros((2, settling))}, record=last, state=state, every=settling
        )
        found = []
        for (mode, feedback), trace, rest in zip(_TAP_MODES, noisy, rested, strict=True):
            errors = (trace[last[0]] - ideal[last[0]]) / tap.lsb
            bias = 0.0 if feedback else quantization.tap_bias(order, mu, mode)[-1]
            band = 0.0 if feedback else quantization.dead_band(order, mu, mode)[-1]
            noise = quantization.tap_noise(order, mu, mode, feedback=feedback)[-1]
            found.append(
                TapEffects(
                    mode,
                    feedback,
                    Pair(float(bias), float(errors.mean())),
                    Pair(
                        float(band) if mu <= 1 else None,
                        float(np.abs(rest[last[0]]).max() / tap.lsb),
                    ),
                    # A truncation's error has the sign of the increment, which is no white noise.
                    Pair(None if mode == "toward-zero" else float(noise), float(errors.std())),
                )
            )
        return found

    def ranges(self) -> list[Range]:
        order, mu, weights = self._order, self._subject.mu, self._subject.weights
        peaks, samples = self._bench.peaks(), min(discrete.settling_samples(order + 1, mu), 1 << 18)
        slopes = discrete.sensitivity_kernels(order, mu, samples)
        rows = np.abs(slopes).sum(axis=1)
        gains = {
            "input": 1.0,
            "tap": float(discrete.peak_gains(order, mu)[1:].max()),
            "sensitivity": float(rows.max()),
            "output": _l1(weights @ discrete.kernels(order, mu, samples)),
            "gradient": {
                "ladder": _l1(weights @ slopes),
                "tap": mu * _l1(weights @ slopes),
                "last-tap": mu * abs(weights[-1]) * rows[-1],
            }[self._subject.adapt.gradient],
        }
        bounds = {name: float(gain * peaks["input"]) for name, gain in gains.items()}
        bounds["error"] = bounds["output"] + peaks["desired"]
        quantizers = self._subject.graph(self._subject.design).quantizers
        return [Range(n, quantizers[n].format, peak, bounds.get(n)) for n, peak in peaks.items()]

    def step_margins(self) -> list[StepMargin]:
        adapt, end, found = self._subject.adapt, self._end, []
        if adapt.weights != "off" and adapt.weight_step:
            power = float(end.tap_powers.sum()) * self._gain
            limit = quantization.weight_step_limit(power, adapt.delay)
            found.append(self._margin("adapt.weight_step", adapt.weight_step, adapt.weights, limit))
        if adapt.mu != "off" and adapt.mu_step:
            power = math.sqrt(end.gradient_power("ladder") * end.gradient_power(adapt.gradient))
            power = max(power * self._gain, 1e-300)
            limit = quantization.mu_step_limit(self._order, end.mu, power, adapt.delay)
            found.append(self._margin("adapt.mu_step", adapt.mu_step, adapt.mu, limit))
        return found

    @property
    def _gain(self) -> float:
        """What `normalize` does to the size of an LMS update."""
        return rule_gain(self._subject.adapt, "lms", self._record, 1.0, 1.0)

    def _margin(self, key: str, step: float, rule: str, limit: float) -> StepMargin:
        """A sign rule's updates are bounded, so it has no such limit: it only gets noisier."""
        designs, bench = {}, self._bench
        top = max(math.ceil(math.log2(min(limit, 2.0**90) / step)), 0) + 8
        for factor in 2.0 ** np.arange(max(top - 15, 1), top + 1):
            try:
                designs[step * factor] = self._subject.design.updated({key: float(step * factor)})
            except InputError:
                break
        stable = step
        for tried, runs in zip(designs, bench.paired(list(designs.values()), "float"), strict=True):
            # Halfway, in dB, from the design's own error to none of the signal being removed.
            own, constant = bench.float_db[:, 0], bench.batch.constant_db[:, 0]
            bar = np.maximum((own + constant) / 2, own + UNSTABLE_DB)
            if not (runs.errors[:, 0] <= bar)[bench.valid].all():
                break
            stable = float(tried)
        return StepMargin(key, step, Pair(limit if rule == "lms" else None, stable))


def _l1(response: Floats) -> float:
    return float(np.abs(response).sum())
