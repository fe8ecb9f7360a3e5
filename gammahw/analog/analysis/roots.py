"""Where a figure of a circuit meets its limit, by `scipy.optimize`, in few simulations."""

import math
from collections.abc import Callable
from functools import cache

_MOST_WIDENINGS = 10
_LONGEST_STEP = math.log(30)
_OVERSHOOT = 1.1
_LEAST_RATIO = 1e-30


def last_passing(passes: Callable[[float], bool], low: float, high: float, steps: int) -> float:
    """The highest value that bisection finds to pass, so that advice errs on the safe side.

    Args:
        passes: The test, which is taken to pass at `low` and to fail at `high`.
        low: One end of the search, and the result if nothing else passes.
        high: The other end.
        steps: How many values are tested.
    """
    from scipy.optimize import bisect

    passed = [low]

    def side(value: float) -> float:
        if value != high and (value == low or passes(value)):
            passed.append(value)
            return -1.0
        return 1.0

    bisect(side, low, high, maxiter=steps, disp=False)
    return max(passed)


def unit_crossing(ratio: Callable[[float], float], guess: float, tolerance: float) -> float | None:
    """The positive value at which `ratio` is 1, or None if it never gets there.

    Args:
        ratio: A function that is about proportional to its argument.
        guess: Where the search starts.
        tolerance: The relative accuracy of the result.
    """
    from scipy.optimize import brentq

    @cache
    def excess(logarithm: float) -> float:
        return math.log(max(ratio(math.exp(logarithm)), _LEAST_RATIO))

    here = math.log(guess)
    for _ in range(_MOST_WIDENINGS):
        if abs(excess(here)) < tolerance:
            return math.exp(here)
        # On logarithmic axes the slope is about 1, so this step should just pass the root.
        there = here - min(max(_OVERSHOOT * excess(here), -_LONGEST_STEP), _LONGEST_STEP)
        if excess(here) * excess(there) <= 0:
            return math.exp(brentq(excess, here, there, xtol=tolerance))
        here = there
    return None
