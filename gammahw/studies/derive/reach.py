"""Where learning can get to in the record's length, which may be far from the Wiener filter.

The gamma taps are so alike that some mixtures of weights take LMS longer than any record. The
mean of LMS has a closed form, and it ranks the values of μ for the runs that follow.
"""

import math
from dataclasses import dataclass

import numpy as np

from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.design.filter import Adapt
from gammahw.reference.profile import HIGHEST_MU
from gammahw.studies.derive.choice import tidy_mu
from gammahw.studies.derive.record import Record

_BRISK = 0.25
"""The step, times the taps' total power, at which LMS costs about 0.6 dB of misadjustment."""
_MAX_GAIN = 2.0**10
"""No start is chosen whose last tap has a greater gain: one format could not hold every tap."""
_STARTS = 4


@dataclass(frozen=True, eq=False)
class Reach:
    """A filter, its error, and the mean products of its taps with one more beyond the last."""

    mu: float
    weights: Floats
    mse: float
    products: Floats

    @property
    def tap_powers(self) -> Floats:
        return np.maximum(np.diag(self.products)[:-1], 0.0)

    def power(self, mixture: Floats) -> float:
        """The mean square of this mixture of taps 0 to order + 1."""
        return max(float(mixture @ self.products @ mixture), 0.0)

    def gradient_power(self, form: str) -> float:
        """The mean square of the gradient of μ in this form."""
        scaled = np.arange(len(self.weights)) * self.weights
        if form == "last-tap":
            scaled[:-1] = 0
        mixture = np.diff(scaled, prepend=0.0, append=0.0)
        return self.power(mixture / self.mu if form == "ladder" else mixture)


def reach(design: Design, record: Record, mu: float, *, whole: bool = False) -> Reach:
    """Where the weights are expected to be, with μ held, when scoring starts.

    They are fitted to the scored samples, or to the `whole` record.
    """
    problem = record.whole if whole else record.scored
    products, cross = problem.tap_moments(mu)
    weights = np.array(design.require_filter("derive").weights)
    if not np.isfinite(products).all():
        return Reach(mu, weights, math.inf, np.eye(len(products)))
    gram, cross = products[:-1, :-1], cross[:-1]
    if design.adapt and design.adapt.weights != "off" and record.input_power:
        step = _BRISK / (max(np.trace(gram), record.input_power) * (1 + design.adapt.delay / 4))
        time = step * 0.75 * record.duty * len(record.u)
        powers, modes = np.linalg.eigh(gram)
        powers = np.maximum(powers, 1e-9 / time)
        gains = -np.expm1(-time * powers) / powers
        weights = weights + modes @ (gains * (modes.T @ (cross - gram @ weights)))
    mse = problem.power + weights @ (gram @ weights - 2 * cross)
    return Reach(mu, weights, max(float(mse), 0.0), products)


def allowed_mus(design: Design, record: Record) -> tuple[float, float]:
    """The range in which a starting μ is looked for."""
    adapt = design.adapt or Adapt()
    low = max(record.scored.lowest_mu, min(2 * record.order / len(record.u), 0.5))
    high = min(tidy_mu(2 / (1 + _MAX_GAIN ** (-1 / record.order))), HIGHEST_MU)
    if design.analog.topology == "switched-cap":
        high = 0.9
    for name in ("mu", "mu_operand"):
        if held := design.formats[name].format:
            low, high = max(low, held.lsb), min(high, held.max)
    floor, ceiling = adapt.mu_min or 0.0, adapt.mu_max or 2.0
    return min(max(min(low, high), floor), ceiling), min(max(high, floor), ceiling)


def promising_starts(design: Design, record: Record, *, whole: bool = False) -> list[Reach]:
    """The best few local minima of the reachable error, best first."""
    low, high = allowed_mus(design, record)
    ends = [math.log(mu / (2 - mu)) for mu in (low, high)]
    grid = np.clip(2 / (1 + np.exp(-np.linspace(ends[0], ends[1], 48))), low, high)
    wiener = [at.mu for at in record.profile.minima if low <= at.mu <= high][: 2 * _STARTS]
    points = [reach(design, record, mu, whole=whole) for mu in sorted({*map(float, grid), *wiener})]
    scale = record.scoring.relative_db

    def rank(point: Reach) -> float:
        # Where μ makes no difference, prefer a moderate one.
        return float(scale(point.mse)) + 0.01 * abs(math.log(3 * point.mu / (2 - point.mu)))

    ranks = [math.inf, *map(rank, points), math.inf]
    dips = [at for at in range(len(points)) if ranks[at] > ranks[at + 1] <= ranks[at + 2]] or [0]
    starts = []
    for at in sorted(dips, key=lambda at: ranks[at + 1])[:_STARTS]:
        left, best, right = (
            points[max(at - 1, 0)].mu,
            points[at],
            points[min(at + 1, len(points) - 1)].mu,
        )
        for _ in range(7):
            left, right = (left + best.mu) / 2, (right + best.mu) / 2
            beside = (reach(design, record, mu, whole=whole) for mu in (left, right))
            found = min(best, *beside, key=rank)
            if found is not best:
                width = abs(found.mu - best.mu)
                left, best, right = found.mu - width, found, found.mu + width
        starts.append(best)
    return sorted(starts, key=rank)
