"""The gamma memory: a cascade of identical leaky stages."""

from collections.abc import Mapping

import numpy as np

from gammahw.arrays import Bools, Complexes, Floats
from gammahw.graph.formats import Rounding
from gammahw.graph.nodes import Bounds, Node, concatenate, dot
from gammahw.memories.base import MU, Memory, Parameter, System, TapErrors, Taps, Twin, Values
from gammahw.memories.least_squares import Fit, LeastSquares, ProfiledLeastSquares
from gammahw.reference import discrete, quantization
from gammahw.reference.laguerre import laguerre_coefficients
from gammahw.reference.profile import HIGHEST_MU
from gammahw.reference.wiener import Solution

_MAX_GAIN = 2.0**10
"""No μ is chosen at which the last tap has a greater gain: one format could not hold every tap."""


class Gamma(Memory):
    """x_k ← x_k + μ (x_(k−1) − x_k). `docs/arithmetic.md` gives its bits."""

    name = "gamma"
    parameters = (MU,)
    options = ("depth",)
    gradients = ("ladder", "tap", "last-tap")

    def build(
        self, u: Node, operands: Mapping[str, Node], *, prefix: str = "", gradient: str = "ladder"
    ) -> Taps:
        graph, order, mu = u.graph, self.order, operands["mu"]
        stages = order if gradient == "ladder" else order + 1
        taps = graph.register(f"{prefix}tap", f"{prefix}tap", np.zeros((stages, *u.shape)))
        line = concatenate([u.reshape(1, *u.shape), taps]).named(f"{prefix}line")
        drop = (line[:-1] - taps).named(f"{prefix}tap_drop")
        graph.assign(taps, graph.add(taps, mu * drop))

        def derivative(parameter: str, weights: Node) -> Node:
            """From the sensitivity ladder, or μ times that from one more tap."""
            name = f"{prefix}gradient_product"
            if gradient == "last-tap":
                return (weights[order - 1] * drop[order]).named(name) * order
            if gradient == "tap":
                return dot((weights * drop[1:]).named(name), np.arange(1, order + 1))
            return (weights * _sensitivities(mu, drop, f"{prefix}sensitivity")).named(name).sum(0)

        return Taps(line[: order + 1], derivative)

    def state_space(self, values: Values) -> System:
        a, b = self.continuous(values, 1.0)
        return np.eye(self.order) + a, b

    def continuous(self, values: Values, sample_rate: float) -> System:
        rate, order = values["mu"] * sample_rate, self.order
        return rate * (np.eye(order, k=-1) - np.eye(order)), rate * np.eye(1, order)[0]

    def twin(self, values: Values) -> Twin:
        return Twin.of_real_poles(values["mu"])

    def decay(self, values: Values) -> float:
        return MU.room(values["mu"])

    def depth(self, values: Values) -> float:
        return discrete.depth(self.order, values["mu"])

    def kernels(self, values: Values, samples: int) -> Floats:
        return discrete.kernels(self.order, values["mu"], samples)

    def sensitivity_kernels(self, values: Values, parameter: str, samples: int) -> Floats:
        return discrete.sensitivity_kernels(self.order, values["mu"], samples)

    def gains(self, values: Values, cycles: Floats) -> Complexes:
        return discrete.frequency_response(self.order, values["mu"], cycles)

    def dc_gains(self, values: Values) -> Floats:
        return np.ones(self.order + 1)

    def gradient_scale(self, values: Values, form: str) -> float:
        return 1.0 if form == "ladder" else values["mu"]

    def search_bounds(self, samples: int) -> dict[str, Bounds]:
        low = min(max(2 * self.order / samples, 2.0**-12), 0.5)
        return {"mu": (low, min(MU.tidy(2 / (1 + _MAX_GAIN ** (-1 / self.order))), HIGHEST_MU))}

    def limits_around(self, parameter: Parameter, low: float, high: float) -> Bounds:
        """Up to μ = 1, the plain delay line, no tap has gain, so that much room costs no bit."""
        least, most = super().limits_around(parameter, low, high)
        return least, max(most, 1.0)

    def tap_errors(self, values: Values, rounding: Rounding, *, feedback: bool) -> TapErrors:
        order, mu = self.order, values["mu"]
        bias = 0.0 if feedback else float(quantization.tap_bias(order, mu, rounding)[-1])
        band = 0.0 if feedback else float(quantization.dead_band(order, mu, rounding)[-1])
        noise = float(quantization.tap_noise(order, mu, rounding, feedback=feedback)[-1])
        # A truncation's error has the sign of the increment, which is no white noise.
        return TapErrors(
            bias, band if mu <= 1 else None, None if rounding == "toward-zero" else noise
        )

    def least_squares(self, u: Floats, d: Floats, active: Bools | None = None) -> LeastSquares:
        return GammaLeastSquares(self, u, d, active)


def _sensitivities(mu: Node, drop: Node, signal: str) -> Node:
    """α = ∂x/∂μ of taps 1 to K."""
    graph = mu.graph
    alpha = graph.register(signal, signal, np.zeros(drop.shape))
    before = concatenate([np.zeros((1, *mu.shape)), alpha])[:-1].named(f"{signal}_before")
    product = (mu * (before - alpha).named(f"{signal}_drop")).named(f"{signal}_product")
    graph.assign(alpha, graph.add(alpha, product + drop))
    return alpha


class GammaLeastSquares(ProfiledLeastSquares):
    """Solved in the Laguerre basis, since at high order the taps' own matrix is singular."""

    def moments(self, values: Values) -> tuple[Floats, Floats]:
        products, cross = self.problem.tap_moments(values["mu"])
        return products[:-1, :-1], cross[:-1]

    def means(self, values: Values) -> Floats:
        basis = laguerre_coefficients(np.eye(self.memory.order + 1), values["mu"])
        return self.problem.means(values["mu"]) @ basis

    def sensitivity_moments(self, values: Values, parameter: str) -> Floats:
        # α_k = (k / μ)(x_k − x_(k+1))
        size, mu = self.memory.order + 1, values["mu"]
        mixtures = (
            np.arange(size)[:, None] / mu * (np.eye(size, size + 1) - np.eye(size, size + 1, 1))
        )
        with np.errstate(over="ignore", invalid="ignore"):
            return mixtures @ self.problem.tap_moments(mu)[0] @ mixtures.T

    def mse(self, values: Values, weights: Floats) -> float:
        return self.problem.mse(values["mu"], weights)

    def as_fit(self, solution: Solution) -> Fit:
        return Fit({"mu": solution.mu}, solution.mse, solution.weights)
