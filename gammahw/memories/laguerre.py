"""The Laguerre memory: one leaky stage, then a chain of all-passes. Its taps are orthogonal."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Bools, Floats
from gammahw.design.filter import MAX_GAIN, Adapt, Filter
from gammahw.graph.formats import Rounding
from gammahw.graph.nodes import Bounds, Node, concatenate
from gammahw.memories.base import MU, Memory, Parameter, System, TapErrors, Taps, Twin, Values
from gammahw.memories.least_squares import Fit, LeastSquares, ProfiledLeastSquares
from gammahw.reference.laguerre import gamma_weights, ladder_system, laguerre_coefficients
from gammahw.reference.wiener import Solution


@dataclass(frozen=True)
class Laguerre(Memory):
    """The same filters as a gamma memory of that order and μ, from taps that LMS can learn on.

    `docs/arithmetic.md` gives its bits.

    Attributes:
        gain: The power of two ahead of the first stage.
    """

    gain: float = 1.0

    name = "laguerre"
    title = "Laguerre"
    parameters = (MU,)
    options = ("gain",)
    gradients = ("tap", "last-tap")

    @classmethod
    def of(cls, table: Filter) -> Self:
        gain = table.gain or (level_gain(table.mu) if table.mu else 1.0)
        return cls(table.order, gain, bulk_delay=table.bulk_delay)

    def derived_options(self, values: Values) -> dict[str, tuple[float, str]]:
        return {"gain": (level_gain(values["mu"]), "the taps are about as large as a white input")}

    def gradient_form(self, adapt: Adapt) -> str:
        """The last tap alone gives the gradient only where the weights are at their best."""
        if adapt.gradient in self.gradients:
            return adapt.gradient
        return "tap" if adapt.weights == "off" else "last-tap"

    def build(
        self, u: Node, operands: Mapping[str, Node], *, prefix: str = "", gradient: str = "ladder"
    ) -> Taps:
        graph, order, mu, tap = u.graph, self.order, operands["mu"], f"{prefix}tap"
        stages = order + 1 if gradient in self.gradients else order
        taps = graph.register(tap, tap, np.zeros((stages, *u.shape)))
        drop = (u.times_power_of_two(self.gain) - taps[0]).named(f"{tap}_drop")
        first = graph.cast(tap, taps[0] + mu * drop, name=f"{tap}_first")

        def all_pass(previous: Node) -> Node:
            across = (taps[1:] - previous).named(f"{tap}_across")
            return graph.cast(tap, taps[:-1] + across - mu * across, name=f"{tap}_all_pass")

        following = [first.reshape(1, *u.shape)]
        if stages > 1:
            following.append(graph.scan(f"{tap}_chain", tap, first, stages - 1, all_pass))
        graph.assign(taps, concatenate(following))
        line = concatenate([u.reshape(1, *u.shape), taps]).named(f"{prefix}line")

        def derivative(parameter: str, weights: Node) -> Node:
            """μ (2 − μ) ∂x_k/∂μ = x_k − k x_(k+1) + (k − 1) x_(k−1)."""
            name = f"{prefix}gradient_product"
            if gradient == "last-tap":
                return -(weights[order - 1] * taps[order]).named(name)
            k = np.arange(1, order + 1).reshape(order, *[1] * len(u.shape))
            slopes = taps[:-1] - taps[1:] * k + line[:order] * (k - 1)
            return (weights * slopes.named(f"{tap}_slope")).named(name).sum(0)

        return Taps(line[: order + 1], derivative)

    def state_space(self, values: Values) -> System:
        transition, feed = ladder_system(self.order, values["mu"])
        return transition, feed * self.tap_level(values["mu"])

    def continuous(self, values: Values, sample_rate: float) -> System:
        """G p / (s + p), then the all-passes (p − s) / (p + s)."""
        rate, signs = values["mu"] * sample_rate, (-1.0) ** np.arange(self.order)
        below = -2 * np.tril(np.outer(signs, signs), -1)
        return rate * (below - np.eye(self.order)), rate * self.gain * signs

    def twin(self, values: Values) -> Twin:
        return Twin.of_real_poles(values["mu"], self.gain)

    def decay(self, values: Values) -> float:
        return MU.room(values["mu"])

    def filling_samples(self, values: Values) -> int:
        """An all-pass delays twice as long as a leaky stage."""
        return super().filling_samples(values) + math.ceil(self.order / self.decay(values))

    def settling_samples(self, values: Values) -> int:
        return super().settling_samples(values) + math.ceil(self.order / self.decay(values))

    def dc_gains(self, values: Values) -> Floats:
        return np.append(1.0, np.full(self.order, self.gain))

    def gradient_scale(self, values: Values, form: str) -> float:
        scale = values["mu"] * (2 - values["mu"])
        return scale / self.order if form == "last-tap" else scale

    def gradient_kernel(
        self, values: Values, weights: Floats, parameter: str, form: str, samples: int
    ) -> Floats:
        if form != "last-tap":
            return super().gradient_kernel(values, weights, parameter, form, samples)
        return -weights[-1] * replace(self, order=self.order + 1).kernels(values, samples)[-1]

    def limits_around(self, parameter: Parameter, low: float, high: float) -> Bounds:
        """The taps' power grows with μ, and takes the weights' margin of stability with it."""
        least, most = super().limits_around(parameter, low, high)
        return least, min(most, parameter.scaled(high, 2))

    def tap_errors(self, values: Values, rounding: Rounding, *, feedback: bool) -> TapErrors:
        """An error passes down the chain within its sample, times μ − 1 at each stage."""
        stages = np.subtract.outer(np.arange(self.order), np.arange(self.order))
        spread = np.tril((values["mu"] - 1) ** np.abs(stages))
        return self.linear_tap_errors(values, rounding, spread, feedback=feedback)

    def least_squares(self, u: Floats, d: Floats, active: Bools | None = None) -> LeastSquares:
        return LaguerreLeastSquares(self, u, d, active)

    def tap_level(self, mu: float) -> float:
        """The rms of each of x₁ to x_K for a white input of rms 1."""
        return self.gain * math.sqrt(mu / (2 - mu))

    def tap_levels(self, mu: float) -> Floats:
        """The rms of x₀ to x_K for a white input of rms 1."""
        return np.append(1.0, np.full(self.order, self.tap_level(mu)))

    def from_gamma(self, weights: ArrayLike, mu: float) -> Floats:
        """The weights w₀ to w_K that make the same filter as a gamma memory with these."""
        return laguerre_coefficients(np.asarray(weights, np.float64), mu) / self.tap_levels(mu)

    def to_gamma(self, weights: ArrayLike, mu: float) -> Floats:
        """The inverse of `from_gamma`. Gamma's weights can grow as 3^order."""
        return gamma_weights(np.asarray(weights, np.float64) * self.tap_levels(mu), mu)


def level_gain(mu: float) -> float:
    """The power of two nearest to √((2 − μ) / μ), at which the taps have a white input's rms."""
    return float(np.clip(2.0 ** round(math.log2((2 - mu) / mu) / 2), 1 / MAX_GAIN, MAX_GAIN))


class LaguerreLeastSquares(ProfiledLeastSquares):
    """Its taps are the basis in which the profile is solved, but for their level."""

    memory: Laguerre

    def as_fit(self, solution: Solution) -> Fit:
        weights = solution.coefficients / self.memory.tap_levels(solution.mu)
        return Fit({"mu": solution.mu}, solution.mse, weights)
