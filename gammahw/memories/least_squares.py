"""The best constant weights for any memory on recorded samples: its Wiener filter."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gammahw.arrays import Bools, Floats
from gammahw.graph.nodes import Bounds
from gammahw.memories.base import Memory, System, Values
from gammahw.memories.minima import local_minima
from gammahw.reference.laguerre import StateSpace
from gammahw.reference.profile import Profile, basin, wiener_profile
from gammahw.reference.wiener import DataProblem, Solution, best_mixture, mixture_mse

_MINIMA, _PROFILE_POINTS = 8, 96


@dataclass(frozen=True, eq=False)
class Fit:
    """A filter with its mean square error, in the desired signal's units."""

    values: Values
    mse: float
    weights: Floats


class LeastSquares:
    """Mean products of a memory's taps over the `active` samples, and the fits that follow.

    The taps run from rest at sample 0. The record is never filtered: its correlations are taken
    once, and the memory's state space gives the rest.
    """

    def __init__(self, memory: Memory, u: Floats, d: Floats, active: Bools | None = None) -> None:
        self.memory, self.samples = memory, len(u)
        self.problem = DataProblem(memory.order, delayed(u, memory.bulk_delay), d, active)

    def moments(self, values: Values) -> tuple[Floats, Floats]:
        """The mean products of x₀ to x_K: with each other, and with the desired signal."""
        size, system = self.memory.order + 1, self._system(self.memory.state_space(values), values)
        products, cross = self.problem.moments_of(system)
        return products[:size, :size], cross[:size]

    def means(self, values: Values) -> Floats:
        """The means of x₀ to x_K."""
        system = self._system(self.memory.state_space(values), values)
        return self.problem.means_of(system)[: self.memory.order + 1]

    def sensitivity_moments(self, values: Values, parameter: str) -> Floats:
        """The mean products of the derivatives of x₀ to x_K by a parameter."""
        system = self._system(self.memory.sensitivity_space(values, parameter), values)
        size = self.memory.order + 1
        return np.pad(self.problem.moments_of(system)[0][1:size, 1:size], (1, 0))

    def gradient_power(self, values: Values, weights: Floats, parameter: str) -> float:
        """The mean square of the output's derivative by a parameter."""
        return max(float(weights @ self.sensitivity_moments(values, parameter) @ weights), 0.0)

    def variances(self, values: Values) -> Floats:
        """The variances of x₀ to x_K."""
        return np.maximum(np.diag(self.moments(values)[0]) - self.means(values) ** 2, 0.0)

    def solve(self, values: Values) -> Fit:
        """The weights of least error at these parameters."""
        products, cross = self.moments(values)
        weights = best_mixture(products, cross)
        return Fit(values, mixture_mse(weights, products, cross, self.problem.power), weights)

    def mse(self, values: Values, weights: Floats) -> float:
        """The error of the filter frozen at these parameters and weights."""
        if not self.memory.decay(values) > 0:
            return math.inf
        return mixture_mse(weights, *self.moments(values), self.problem.power)

    @cached_property
    def minima(self) -> tuple[Fit, ...]:
        """The local minima of the error over the parameters, best first."""
        bounds = self.memory.search_bounds(self.samples)
        found = local_minima(self._log_error, self.memory, bounds, self.guesses(), count=_MINIMA)
        return tuple(map(self.solve, found))

    def guesses(self) -> list[Values]:
        """Where to look for valleys that are too narrow for a grid."""
        return []

    def best_within(self, bounds: Mapping[str, Bounds]) -> Fit:
        """The best filter whose parameters lie within these bounds."""
        if all(low == high for low, high in bounds.values()):
            return self.solve({name: low for name, (low, _) in bounds.items()})
        nearest = [
            {name: float(np.clip(value, *bounds[name])) for name, value in fit.values.items()}
            for fit in self.minima
        ]
        if nearest[0] == self.minima[0].values:
            return self.minima[0]
        return self.solve(local_minima(self._log_error, self.memory, bounds, nearest, count=1)[0])

    @cached_property
    def profile(self) -> tuple[Floats, Floats]:
        """Rising values of the first parameter, each with its least error.

        Any other parameter is held where it is at the lowest minimum.
        """
        first, best = self.memory.parameters[0], self.minima[0].values
        low, high = map(first.unbounded, self.memory.search_bounds(self.samples)[first.name])
        grid = map(first.bounded, np.linspace(low, high, _PROFILE_POINTS))
        places = np.array(sorted([*grid, *(fit.values[first.name] for fit in self.minima)]))
        places = places[[self.memory.decay({**best, first.name: at}) > 0 for at in places]]
        return places, np.array([self.solve({**best, first.name: at}).mse for at in places])

    def basin(self, value: float) -> Bounds:
        """The range of the first parameter that drains into the same minimum as `value`."""
        return basin(*self.profile, value)

    def _log_error(self, values: Values) -> float:
        return math.log(self.solve(values).mse + 1e-11 * self.problem.power + 1e-300)

    def _system(self, system: System, values: Values) -> StateSpace:
        return StateSpace(*system, 2 * self.memory.settling_samples(values))


class ProfiledLeastSquares(LeastSquares, ABC):
    """For a memory whose taps span the Laguerre basis, where the error's slope by μ is known."""

    @abstractmethod
    def as_fit(self, solution: Solution) -> Fit:
        """A solution with its weights on this memory's taps."""

    def solve(self, values: Values) -> Fit:
        return self.as_fit(self.problem.solve(values["mu"]))

    @cached_property
    def minima(self) -> tuple[Fit, ...]:
        return tuple(map(self.as_fit, self._profile.minima))

    @property
    def profile(self) -> tuple[Floats, Floats]:
        return self._profile.mus, self._profile.mses

    @cached_property
    def _profile(self) -> Profile:
        return wiener_profile(self.problem)


def delayed(signal: Floats, samples: int) -> Floats:
    """A signal as it comes out of a bulk delay: as long, and 0 at first."""
    return np.pad(signal, (samples, 0))[: len(signal)] if samples else signal
