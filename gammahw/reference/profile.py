"""The Wiener error as a function of μ, with its local minima."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gammahw import progress
from gammahw.arrays import Floats
from gammahw.errors import InputError
from gammahw.reference.wiener import Problem, Solution

HIGHEST_MU = 2 - 2.0**-6
_MAX_POINTS = 400
_REFINED = 24
"""How many of the lowest minima are located to full precision."""
_MOST_STEPS = 12
_LEVEL = 1e-11
"""Errors that differ by less than this fraction of the desired signal's power count as equal."""

Factor = Callable[[Solution], float]
_FACTORS: tuple[Factor, Factor] = (lambda at: float(at.coefficients[-1]), lambda at: at.remainder)
"""The slope is their product. Searched apart, a minimum close beside a maximum is still found."""


@dataclass(frozen=True, eq=False)
class Profile:
    """The least mean square error at each of the ascending `mus`, which include the minima."""

    problem: Problem
    mus: Floats
    mses: Floats
    minima: tuple[Solution, ...]
    """The local minima, best first. An end of the range counts if the error falls towards it."""

    @property
    def best(self) -> Solution:
        return self.minima[0]

    def best_within(self, low: float, high: float) -> Solution:
        """The best filter whose μ lies from `low` to `high`."""
        inside = [minimum for minimum in self.minima if low <= minimum.mu <= high]
        ends = [self.problem.solve(mu) for mu in {low, high} if self.mus[0] <= mu <= self.mus[-1]]
        nearest = min(max(self.best.mu, low), high)
        return min(inside + ends or [self.problem.solve(nearest)], key=lambda at: at.mse)

    def basin(self, mu: float) -> tuple[float, float]:
        """The interval of μ that drains into the same minimum as `mu`."""
        return basin(self.mus, self.mses, mu)


def basin(places: Floats, errors: Floats, start: float) -> tuple[float, float]:
    """The interval of the ascending `places` that drains into the same minimum as `start`."""
    inner = errors[1:-1]
    crests = places[1:-1][(inner > errors[:-2]) & (inner >= errors[2:])]
    return (
        float(crests[crests < start].max(initial=places[0])),
        float(crests[crests >= start].min(initial=places[-1])),
    )


def wiener_profile(
    problem: Problem, *, low: float | None = None, high: float = HIGHEST_MU
) -> Profile:
    """Solve `problem` across μ, on a grid that is even in log(μ / (2 − μ)).

    Args:
        problem: The signals to be matched.
        low: The lowest μ; by default, the problem's.
        high: The highest.

    Raises:
        InputError: Unless 0 < `low` < `high` < 2.
    """
    low = problem.lowest_mu if low is None else low
    if not 0 < low < high < 2:
        raise InputError(f"a profile needs 0 < low < high < 2, not {low} and {high}")
    # On this scale each factor of the slope has its zeros at least about π / order apart.
    ends = [math.log(mu / (2 - mu)) for mu in (low, high)]
    count = min(math.ceil((ends[1] - ends[0]) * max(8, 0.6 * problem.order)) + 2, _MAX_POINTS)
    mus = 2 / (1 + np.exp(-np.linspace(*ends, count)))  # type: ignore[call-overload]
    mus[0], mus[-1] = low, high
    grid = []
    with progress.task("Wiener profile", count) as advance:
        for mu in mus:
            grid.append(problem.solve(mu))
            advance(1)
    brackets = [
        (left, right, factor)
        for left, right in pairwise(grid)
        for factor, other in (_FACTORS, _FACTORS[::-1])
        if _brackets_minimum(left, right, factor, other)
    ]
    brackets.sort(key=lambda bracket: min(bracket[0].mse, bracket[1].mse))
    roots = [_root(problem, *bracket) for bracket in brackets[:_REFINED]]
    roots += [_interpolated(problem, *bracket) for bracket in brackets[_REFINED:]]
    points = sorted(grid + roots, key=lambda at: at.mu)
    return Profile(
        problem,
        np.array([at.mu for at in points]),
        np.array([at.mse for at in points]),
        _valleys(points, _LEVEL * problem.power),
    )


def _brackets_minimum(left: Solution, right: Solution, factor: Factor, other: Factor) -> bool:
    """Whether `factor` has a zero between the two, at which the slope may turn upwards."""
    if (factor(left) > 0) == (factor(right) > 0):
        return False
    return any((factor(right) > 0) == (other(end) > 0) for end in (left, right)) or (
        (other(left) > 0) != (other(right) > 0)
    )


def _root(problem: Problem, left: Solution, right: Solution, factor: Factor) -> Solution:
    """The solution at the zero of `factor` between two others."""
    from scipy.optimize import brentq

    known = {left.mu: left, right.mu: right}

    def solved(mu: float) -> Solution:
        if mu not in known:
            known[mu] = problem.solve(mu)
        return known[mu]

    # Where the factor is only rounding noise it may never converge, and any μ there will do.
    limits = {"rtol": 1e-8, "maxiter": _MOST_STEPS, "disp": False}
    return solved(brentq(lambda mu: factor(solved(mu)), left.mu, right.mu, **limits))


def _interpolated(problem: Problem, left: Solution, right: Solution, factor: Factor) -> Solution:
    """The solution at the zero of the straight line between the two values of `factor`."""
    fraction = factor(right) / (factor(right) - factor(left))
    return problem.solve(right.mu + (left.mu - right.mu) * fraction)


def _valleys(points: list[Solution], level: float) -> tuple[Solution, ...]:
    """The lowest point of each dip that is deeper than `level`, best first."""
    valleys, extreme, falling = [], points[0], True
    for point in points[1:]:
        change = (point.mse - extreme.mse) * (-1 if falling else 1)
        if change > 0:
            extreme = point
        elif change < -level:
            if falling:
                valleys.append(extreme)
            extreme, falling = point, not falling
    if falling:
        valleys.append(extreme)
    return tuple(sorted(valleys, key=lambda at: at.mse))
