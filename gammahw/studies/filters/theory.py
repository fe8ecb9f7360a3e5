"""Closed forms for a filter, each beside a measurement of its datapath."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.design.limits import FLOOR
from gammahw.engines.run import run_variants
from gammahw.graph.formats import MAX_BITS, MIN_BITS, Format, Rounding
from gammahw.reference import quantization
from gammahw.signals.activity import most_active
from gammahw.studies.evaluate import CaseEvaluation
from gammahw.studies.filters.datapath import FilterDatapath
from gammahw.studies.filters.scales import rule_gain
from gammahw.studies.wordlength.curves import Curve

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
    """How far a floor leaves a parameter from where float settles."""

    parameter: str
    fraction_bits: int
    bias: Pair


@dataclass(frozen=True)
class ParameterBits:
    """The fraction bits that a parameter needs, and the two figures that set them.

    Attributes:
        parameter: Its name.
        half_width: δ, how far it may be from its best value within the limit on loss.
        time_constant: τ, the samples in which it closes 63% of a small gap.
        floor: The bits of its register with a floor, log₂(τ / 2δ).
        operand: The bits of its operand with rounding to nearest, log₂(1 / δ): as
            the register moves, the operand takes the codes on both sides of the best value.
    """

    parameter: str
    half_width: float
    time_constant: float
    floor: Pair | None
    operand: Pair | None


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
    """`measured` is the largest power of two at which float still settled."""

    key: str
    step: float
    limit: Pair


class Theory:
    """`evaluation` has the plant unmoved, and watches what learns."""

    def __init__(self, datapath: FilterDatapath, evaluation: CaseEvaluation, wide: Design) -> None:
        self._datapath, self._evaluation, self._wide = datapath, evaluation, wide
        self._memory = datapath.memory
        self._adapt = datapath.adapt
        self._problem = datapath.least_squares
        self._form = self._memory.gradient_form(self._adapt)
        self._end = datapath.fit_of(datapath.settled_values)

    def floor_biases(self, curve: Curve) -> list[FloorBias]:
        """Around the fewest bits of a parameter's floor `curve`."""
        name, evaluation = curve.signal, self._evaluation
        if curve.fewest is None:
            return []
        widths = [
            bits for bits in range(curve.fewest - 2, curve.fewest + 2) if bits in curve.points
        ]
        step, bend = self._linear_step(name), self._curvature(name)
        applies = step > 0 and bend > 0
        found = []
        outcomes = evaluation.outcomes([curve.design(self._wide, bits) for bits in widths])
        for bits, outcome in zip(widths, outcomes, strict=True):
            gaps = outcome.trace[name] - evaluation.floating[name]
            counted = np.flatnonzero(evaluation.valid).tolist()
            measured = np.mean([gaps[at, evaluation.batch.settled(at)].mean() for at in counted])
            predicted = quantization.floor_bias(2.0**-bits, step, bend) if applies else None
            found.append(FloorBias(name, bits, Pair(predicted, float(measured))))
        return found

    def parameter_bits(
        self, name: str, curves: Sequence[Curve], limit_db: float
    ) -> ParameterBits | None:
        """None unless the parameter learns by plain LMS, in a valley."""
        step, bend = self._linear_step(name), self._curvature(name)
        if not (step > 0 and bend > 0):
            return None
        error = self._end.mse + FLOOR * self._datapath.record.scoring.variance
        half_width = math.sqrt(error * (10 ** (limit_db / 10) - 1) / bend)
        time_constant = 1 / (step * bend)

        def beside(signal: str, rounding: Rounding, levels: float) -> Pair | None:
            found = (c.fewest for c in curves if c.signal == signal and rounding in c.roundings)
            fewest = next(found, None)
            return None if fewest is None else Pair(math.log2(levels), fewest)

        return ParameterBits(
            name,
            half_width,
            time_constant,
            beside(name, "floor", time_constant / (2 * half_width)),
            beside(f"{name}_operand", "half-even", 1 / half_width),
        )

    def _linear_step(self, name: str) -> float:
        """A parameter's step along the exact gradient; 0 if its rule is not plain LMS."""
        adapt = self._adapt
        if adapt.rule(name) != "lms" or adapt.normalize:
            return 0.0
        scale = self._memory.gradient_scale(self._end.values, self._form)
        return float(getattr(adapt, f"{name}_step")) * scale

    def _curvature(self, name: str) -> float:
        """H in MSE ≈ least + H·(parameter − best)², with all else that learns following it."""
        end, problem = self._end, self._problem
        names = [parameter.name for parameter in self._datapath.learned_parameters]
        step = 2e-3 * self._memory.decay(end.values)

        def error(change: Floats) -> float:
            moved = {each: end.values[each] + by for each, by in zip(names, change, strict=True)}
            values = {**end.values, **moved}
            if self._adapt.weights == "off":
                return problem.mse(values, end.weights)
            return problem.solve(values).mse

        axes = step * np.eye(len(names))
        differences = [
            [error(a + b) - error(a - b) - error(b - a) + error(-a - b) for a in axes] for b in axes
        ]
        bends = np.array(differences) / (8 * step**2)
        if np.linalg.eigvalsh(bends)[0] <= 0:
            return 0.0
        return float(1 / np.diag(np.linalg.inv(bends))[names.index(name)])

    def tap_effects(self) -> list[TapEffects]:
        """With the design's own format for the taps, and every other signal exact or wide."""
        datapath, order, values = self._datapath, self._memory.order, self._end.values
        wide = datapath.core.graph(self._wide).quantizers
        integer, own = wide["tap"].format.integer, datapath.graph.quantizers["tap"].format
        tap = Format(integer, min(max(own.fraction, MIN_BITS - integer), MAX_BITS - integer))
        frozen = (
            datapath.with_design(self._wide)
            .holding(datapath.settled_values)
            .design.updated({"signal": None, "filter.bulk_delay": 0})
        )
        modes = [{"format": tap, "rounding": mode, "error_feedback": on} for mode, on in _TAP_MODES]
        # The same graph with wide taps is the reference, so that nothing else rounds differently.
        finest = {"format": Format(integer, MAX_BITS - integer)}
        exact, *graphs = (
            datapath.core.graph(frozen.updated({"formats.tap": m})) for m in (finest, *modes)
        )
        u, held = datapath.record.input, wide["input"].format
        u, last = held.nearest(u[most_active(u, _NOISE_SAMPLES)]), f"x{order}"
        ideal, *noisy = run_variants([exact, *graphs], {"u": u}, record=[last])
        settling = min(4 * self._memory.settling_samples(values), 1 << 20)
        state = {"tap": np.repeat([[tap.max], [tap.min]], exact.registers["tap"].size, axis=1)}
        rested = run_variants(
            graphs, {"u": np.zeros((2, settling))}, record=[last], state=state, every=settling
        )
        found = []
        for (mode, feedback), trace, rest in zip(_TAP_MODES, noisy, rested, strict=True):
            errors, band = (trace[last] - ideal[last]) / tap.lsb, np.abs(rest[last]).max() / tap.lsb
            predicted = self._memory.tap_errors(values, mode, feedback=feedback)
            pairs = map(Pair, predicted, map(float, (errors.mean(), band, errors.std())))
            found.append(TapEffects(mode, feedback, *pairs))
        return found

    def ranges(self) -> list[Range]:
        memory, values, weights = self._memory, self._end.values, self._end.weights
        peaks, samples = self._evaluation.peaks(), min(2 * memory.settling_samples(values), 1 << 18)
        kernels = memory.kernels(values, samples)
        gains = {"input": 1.0, "tap": _l1(kernels[1:]), "output": _l1(weights @ kernels)}
        if names := [parameter.name for parameter in self._datapath.learned_parameters]:
            slopes = [memory.sensitivity_kernels(values, name, samples) for name in names]
            gradients = [
                memory.gradient_kernel(values, weights, name, self._form, samples) for name in names
            ]
            gains |= {"sensitivity": _l1(np.vstack(slopes)), "gradient": _l1(np.array(gradients))}
        bounds = {name: gain * peaks["input"] for name, gain in gains.items()}
        bounds["error"] = bounds["output"] + peaks["desired"]
        quantizers = self._datapath.graph.quantizers
        return [Range(n, quantizers[n].format, peak, bounds.get(n)) for n, peak in peaks.items()]

    def step_margins(self) -> list[StepMargin]:
        adapt, memory, end, found = self._adapt, self._memory, self._end, []
        if adapt.weights != "off":
            power = float(np.trace(self._problem.moments(end.values)[0])) * self._gain
            limit = quantization.weight_step_limit(power, adapt.delay)
            found.append(self._margin("adapt.weight_step", adapt.weights, limit))
        for name in (parameter.name for parameter in self._datapath.learned_parameters):
            powers = (
                self._problem.gradient_power(end.values, w, name)
                for w in (end.weights, self._gradient_weights)
            )
            power = math.sqrt(math.prod(powers)) * memory.gradient_scale(end.values, self._form)
            limit = quantization.mu_step_limit(
                memory.order, memory.decay(end.values), max(power * self._gain, 1e-300), adapt.delay
            )
            found.append(self._margin(f"adapt.{name}_step", adapt.rule(name), limit))
        return found

    @property
    def _gradient_weights(self) -> Floats:
        """Those that the design's form of the gradient reads."""
        weights = self._end.weights
        return (
            weights * (np.arange(len(weights)) == len(weights) - 1)
            if self._form == "last-tap"
            else weights
        )

    @property
    def _gain(self) -> float:
        """What `normalize` does to the size of an LMS update."""
        return rule_gain(self._adapt, "lms", self._datapath.record, 1.0, 1.0)

    def _margin(self, key: str, rule: str, limit: float) -> StepMargin:
        """A sign rule's updates are bounded, so it has no such limit: it only gets noisier."""
        evaluation, design = self._evaluation, self._datapath.design
        stable = step = design.value(key)
        top = max(math.ceil(math.log2(min(limit, 2.0**90) / step)), 0) + 8
        steps = [
            step * 2.0**n for n in range(max(top - 15, 1), top + 1) if step * 2.0**n <= 2.0**100
        ]
        # A clamped μ stops settling long before anything bursts. So the bar is halfway, in dB, from
        # the design's own error to none of the signal being removed.
        own, constant = evaluation.float_db[:, 0], evaluation.batch.constant_db[:, 0]
        bar = np.maximum((own + constant) / 2, own + 3)
        outcomes = evaluation.outcomes([design.updated({key: each}) for each in steps], "float")
        for tried, outcome in zip(steps, outcomes, strict=True):
            if not (outcome.error_db[:, 0] <= bar)[evaluation.valid].all():
                break
            stable = tried
        return StepMargin(key, step, Pair(limit if rule == "lms" else None, stable))


def _l1(responses: Floats) -> float:
    """The greatest gain of any of these impulse responses for a bounded input."""
    return float(np.abs(responses).sum(axis=-1).max())
