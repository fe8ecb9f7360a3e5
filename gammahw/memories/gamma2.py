"""The gamma II memory: a cascade of identical resonant pairs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gammahw.arrays import Bools, Floats
from gammahw.errors import InputError
from gammahw.graph.formats import Rounding
from gammahw.graph.nodes import Bounds, Node, concatenate
from gammahw.memories.base import MU, Memory, Parameter, System, TapErrors, Taps, Twin, Values
from gammahw.memories.least_squares import LeastSquares

NU = Parameter("nu", "ν", 0.0, 1.0, safest=2.0**-30)


@dataclass(frozen=True)
class GammaII(Memory):
    """p ← p + μ (input − p) − ν q, and q ← q − μ q + ν p. The poles are (1 − μ) ± jν.

    The taps are p and q of each pair in turn, and q feeds the next pair.
    `docs/arithmetic.md` gives its bits.
    """

    name = "gamma2"
    title = "gamma II"
    parameters = (MU, NU)
    taps_per_stage = 2
    stable_where = "(1 − mu)² + nu² < 1"

    def __post_init__(self) -> None:
        if self.order % 2:
            raise InputError(
                f"the gamma II memory has its taps in pairs, so its order is even, not {self.order}"
            )

    def build(
        self, u: Node, operands: Mapping[str, Node], *, prefix: str = "", gradient: str = "ladder"
    ) -> Taps:
        graph, mu, nu, tap = u.graph, operands["mu"], operands["nu"], f"{prefix}tap"
        taps = graph.register(tap, tap, np.zeros((self.order, *u.shape)))
        drop, turn = _factors(u, taps, tap)
        graph.assign(taps, graph.add(taps, mu * drop + nu * turn))

        def derivative(parameter: str, weights: Node) -> Node:
            """From a second cascade, which the parameter's own factor drives."""
            own = prefix if parameter == "mu" else f"{prefix}nu_"
            name = f"{own}sensitivity"
            alpha = graph.register(name, f"{prefix}sensitivity", np.zeros(taps.shape))
            alpha_drop, alpha_turn = _factors(graph.constant(np.zeros(u.shape)), alpha, name)
            product = (mu * alpha_drop + nu * alpha_turn).named(f"{name}_product")
            graph.assign(alpha, graph.add(alpha, product + (drop if parameter == "mu" else turn)))
            return (weights * alpha).named(f"{own}gradient_product").sum(0)

        line = concatenate([u.reshape(1, *u.shape), taps]).named(f"{prefix}line")
        return Taps(line, derivative)

    def state_space(self, values: Values) -> System:
        a, b = self._increments(values["mu"], values["nu"], values["mu"])
        return np.eye(self.order) + a, b

    def continuous(self, values: Values, sample_rate: float) -> System:
        twin = self.twin(values)
        leak = twin.rate * sample_rate
        return self._increments(leak, twin.pitch * leak, twin.gain * leak)

    def twin(self, values: Values) -> Twin:
        """It rings as long as the discrete pair, at the same pitch, and about as high."""
        leak = -math.log1p(-self.decay(values))
        turn = math.atan2(values["nu"], 1 - values["mu"])
        return Twin(leak, leak, gain=values["mu"] / leak, pitch=turn / leak)

    def _increments(self, leak: float, turn: float, feed: float) -> System:
        order = self.order
        within = np.kron(np.eye(order // 2), [[-leak, -turn], [turn, -leak]])
        between = np.kron(np.eye(order // 2, k=-1), [[0.0, feed], [0.0, 0.0]])
        return within + between, feed * np.eye(1, order)[0]

    def decay(self, values: Values) -> float:
        return 1 - math.hypot(1 - values["mu"], values["nu"])

    def stabilized(self, values: Mapping[str, Floats], decay: float) -> dict[str, Floats]:
        """ν gives way."""
        highest = np.sqrt(np.maximum((1 - decay) ** 2 - (1 - values["mu"]) ** 2, NU.safest**2))
        return {"mu": values["mu"], "nu": np.minimum(values["nu"], highest)}

    def moved(self, values: Values, fraction: float) -> dict[str, float]:
        """The poles move by a fraction of their distance from the unit circle, the peak's width."""
        decay = self.decay(values)
        angle = math.atan2(values["nu"], 1 - values["mu"])
        radius = 1 - decay - fraction * min(decay, 1 - decay)
        angle += fraction * min(decay, angle, math.pi - angle)
        return {"mu": 1 - radius * math.cos(angle), "nu": radius * math.sin(angle)}

    def search_bounds(self, samples: int) -> dict[str, Bounds]:
        bounds = super().search_bounds(samples)
        return bounds | {"nu": (bounds["nu"][0], 1 - 2.0**-12)}

    def limits_around(self, parameter: Parameter, low: float, high: float) -> Bounds:
        return parameter.scaled(low, 1 / 4), parameter.scaled(high, 4)

    def tap_errors(self, values: Values, rounding: Rounding, *, feedback: bool) -> TapErrors:
        return self.linear_tap_errors(values, rounding, np.eye(self.order), feedback=feedback)

    def least_squares(self, u: Floats, d: Floats, active: Bools | None = None) -> LeastSquares:
        return GammaIILeastSquares(self, u, d, active)


class GammaIILeastSquares(LeastSquares):
    """A sharp resonance is a valley as narrow as its peak, so the spectrum is asked where it is."""

    def guesses(self) -> list[Values]:
        """For each octave of decay, the angle at which one complex pole explains the most of d."""
        auto, cross = self.problem.correlations()
        found: list[Values] = []
        for octave in range(1, min(max(self.samples // 8, 4).bit_length(), 14)):
            radius, lags = 1 - 2.0**-octave, min(8 << octave, len(auto))
            window, size = radius ** np.arange(lags), 16 << octave
            power = 2 * np.fft.rfft(auto[:lags] * window, size).real - auto[0]
            with_desired = np.abs(np.fft.rfft(cross[:lags] * window, size)) ** 2
            explained = with_desired / np.maximum(power, 1e-3 * auto[0] + 1e-300)
            angle = 2 * math.pi * (1 + int(np.argmax(explained[1:-1]))) / size
            found.append({"mu": 1 - radius * math.cos(angle), "nu": radius * math.sin(angle)})
        return found


def _factors(source: Node, state: Node, name: str) -> tuple[Node, Node]:
    """What μ multiplies, (input − p, −q), and what ν multiplies, (−q, p), for every pair."""
    p, q = state[0::2], state[1::2]
    inputs = concatenate([source.reshape(1, *source.shape), q])[:-1]
    minus_q = -q
    drop, turn = _interleaved(inputs - p, minus_q), _interleaved(minus_q, p)
    return drop.named(f"{name}_drop"), turn.named(f"{name}_turn")


def _interleaved(first: Node, second: Node) -> Node:
    pairs, *channels = first.shape
    columns = [part.reshape(pairs, 1, *channels) for part in (first, second)]
    return concatenate(columns, axis=1).reshape(2 * pairs, *channels)
