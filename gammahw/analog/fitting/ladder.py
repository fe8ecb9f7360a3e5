"""The ideal ladder that does a job best, once the spread of its weights is counted."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gammahw.analog.fitting.objectives import Match, Objective
from gammahw.analog.solver.model import StateSpace
from gammahw.analog.topologies.components import RESISTOR_SPREAD
from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.design.analog import Analog
from gammahw.design.tolerance import Tolerance
from gammahw.errors import required
from gammahw.memories import memory_of
from gammahw.reference.wiener import best_mixture, mixture_mse
from gammahw.signals.rate import sample_rate

FASTEST = 4.0
"""The highest 1/RC that is tried, over the sample rate: it equals a discrete μ of 0.98."""
_VALLEYS = 2
_SIZE_PRICE = 1e-5
"""Where y is as large as the largest tap, a weight of 100 must save a tenth of the error."""


def weight_spread(spec: Analog) -> float:
    """The standard deviation of each weight, as a fraction of it.

    It is that of the resistors. An ideal sum stands for such resistors, unless the design gives
    `analog.tolerance.weight`.
    """
    table = spec.tolerance or Tolerance()
    limit = (table.resistance or RESISTOR_SPREAD).mismatch
    if spec.summing == "ideal" and table.weight and table.weight.mismatch:
        limit = table.weight.mismatch
    return limit * table.deviation


@dataclass(frozen=True, eq=False)
class Ladder:
    """The ideal memory at one `rate`, with the mean products of its taps.

    `products` has `spread`² times each tap's `moves` added, so every error here is an expected one.
    """

    rate: float
    products: Floats
    cross: Floats
    power: float
    spread: float
    moves: Floats

    @cached_property
    def weights(self) -> Floats:
        """Those of least `cost`."""
        return best_mixture(self.priced_products, self.cross)

    @cached_property
    def priced_products(self) -> Floats:
        """`products` with the ridge that stands for the price of large weights in `cost`."""
        priced = self.products
        for _ in range(2):
            error = self.expected_mse(best_mixture(priced, self.cross))
            priced = self.products + error * self._size_price * np.eye(len(priced))
        return priced

    @property
    def cost(self) -> float:
        """`mse`, raised for huge weights: they magnify the offset and noise of a faint tap."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self.mse * (1 + self._size_price * float(self.weights @ self.weights))

    @property
    def _size_price(self) -> float:
        return _SIZE_PRICE * float(np.diag(self.products)[1:].max()) / (self.power or 1.0)

    @cached_property
    def mse(self) -> float:
        """The expected error of `weights`."""
        return self.expected_mse(self.weights)

    def expected_mse(self, weights: Floats) -> float:
        return mixture_mse(weights, self.products, self.cross, self.power)

    def spread_mse(self, weights: Floats) -> float:
        """What the spread adds to the error of any weights."""
        return float(weights**2 @ self.moves) * self.spread**2


class Ladders:
    """A design's memory at any rate, against one objective.

    The rate scales the time of the memory's continuous twin. A `clocked` circuit is the discrete
    memory itself, whose μ is the rate over the sample rate.
    """

    def __init__(self, design: Design, objective: Objective, *, clocked: bool) -> None:
        self.objective, self.clocked = objective, clocked
        self.spread = weight_spread(design.analog)
        self._memory, self._sample_rate = memory_of(design), sample_rate(design)
        self._values = self._memory.values(design.require_filter("a circuit"))
        self._twin = self._memory.twin(self._values)
        self.filter_rate = self._twin.rate * self._sample_rate

    def at(self, rate: float) -> Ladder:
        products, cross, moves = self.objective.moments(self._taps(rate, self.clocked))
        products = products + np.diag(self.spread**2 * moves)
        return Ladder(rate, products, cross, self.objective.power, self.spread, moves)

    def match(self, ladder: Ladder) -> Match:
        """How one of them does, with its best weights and their spread."""
        taps, weights = self._taps(ladder.rate, self.clocked), ladder.weights[None]
        summed = replace(taps, c=weights @ taps.c, d=weights @ taps.d, level=np.zeros(1))
        return self.objective.match(summed, ladder.spread_mse(ladder.weights))

    def filter_mse(self, weights: Floats) -> float:
        """The error of the discrete memory with these weights."""
        products, cross, _ = self.objective.moments(self._taps(self.filter_rate, True))
        return mixture_mse(weights, products, cross, self.objective.power)

    def best(self, samples: int) -> Ladder:
        """The ladder of least expected error that a record of this length can tell."""
        from scipy.optimize import minimize_scalar

        if self.clocked:
            return self.at(self.filter_rate)

        def error(octave: float) -> float:
            return self.objective.db(self.at(2.0**octave * self._sample_rate).cost)

        mu, order = self._twin.rate, self._memory.order
        low = math.log2(min(self._memory.search_bounds(samples)["mu"][0], mu))
        high = math.log2(FASTEST)
        grid = np.linspace(low, high, math.ceil((high - low) * min(math.sqrt(order), 4)) + 1)
        if exact := self._twin.exact_rate:
            grid = np.union1d(grid, min(math.log2(exact), high))
        errors = np.array([error(octave) for octave in grid])
        padded = np.r_[np.inf, errors, np.inf]
        valleys = np.flatnonzero((errors <= padded[:-2]) & (errors <= padded[2:]))
        found = [(errors.min(), grid[errors.argmin()])]
        for at in valleys[np.argsort(errors[valleys])[:_VALLEYS]]:
            bounds = grid[max(at - 1, 0)], grid[min(at + 1, len(grid) - 1)]
            if errors[at] < errors.min() + 10:
                least = minimize_scalar(
                    error, bounds=bounds, method="bounded", options={"xatol": 1e-3}
                )
                found.append((least.fun, least.x))
        digits = 7 if self._twin.pitch else 4  # A resonance must stay within its own width.
        return self.at(float(f"{2.0 ** min(found)[1] * self._sample_rate:.{digits}g}"))

    def _taps(self, rate: float, clocked: bool) -> StateSpace:
        """The model whose signals are x0 to xK."""
        memory, values, clock = self._memory, self._values, None
        if clocked:
            a, b = memory.state_space({**values, "mu": values["mu"] * (rate / self.filter_rate)})
            a, clock = a - np.eye(len(a)), 1 / self._sample_rate
        else:
            a, b = required(
                memory.continuous(values, rate / self._twin.rate), "a continuous memory"
            )
        size, signals = len(a), memory.order + 1
        return StateSpace(
            a=a,
            b=b,
            drift=np.zeros(size),
            c=np.eye(signals, size, k=-1),
            d=np.eye(1, signals)[0],
            level=np.zeros(signals),
            noise=np.zeros_like(a),
            slew=np.full(size, np.inf),
            soft=np.zeros(size, bool),
            rails=np.tile([-np.inf, np.inf], (size, 1)),
            clock=clock,
        )
