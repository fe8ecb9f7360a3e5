"""The steps, the starting μ and its limits: estimated from the signal's powers, chosen by runs."""

import math
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np

from gammahw.design import Design
from gammahw.design.filter import Adapt
from gammahw.studies.derive.choice import Choice, Choices, completed, octave, tidy_mu
from gammahw.studies.derive.reach import Reach, allowed_mus, promising_starts, reach
from gammahw.studies.derive.record import Record
from gammahw.studies.derive.scales import least_level, rule_gain
from gammahw.traces import Trace

_SEARCHED_SAMPLES = 1 << 21
_ROUNDS = 6
_USUAL_WEIGHT, _USUAL_MU = -5, -7
"""Steps, in octaves below their stability limits, that track well and cost little noise."""
_PER_OCTAVE_DB = 0.03
"""What a step has to gain to be worth each octave away from the usual one."""
_NEAR_UNSTABLE_DB = 1.0
"""The price of steps that run away when doubled, as they would on a signal 3 dB louder."""


class Candidate(NamedTuple):
    """A start by its rank, and the steps in octaves from that start's stability limits."""

    start: int
    weight: int
    mu: int


def choose_adaptation(design: Design, record: Record) -> Choices:
    """Whatever `[adapt]` and `filter.mu` leave out."""
    adapt, start = design.adapt or Adapt(), design.require_filter("derive").mu
    choices = {}
    if adapt.normalize and adapt.level_min is None:
        choices["adapt.level_min"] = Choice(least_level(record), "30 dB below the input's peak")
        design = completed(design, choices)
    if start is not None and not any(_open_steps(adapt)):
        return choices | _limits(design, record, start)
    excerpt = record.excerpt(_SEARCHED_SAMPLES)
    search = _Search(design, record, excerpt)
    best = search.best()
    for _ in range(_ROUNDS if excerpt is not record else 0):
        if not record.diverged(record.run([search.design(best)], "float")[0]):
            break
        best = search.moved(best, -2, -2)
    return choices | search.choices(best)


def _open_steps(adapt: Adapt) -> tuple[bool, bool]:
    """Whether the weights' step, and μ's, is needed and not given."""
    return (
        adapt.weights != "off" and adapt.weight_step is None,
        adapt.mu != "off" and adapt.mu_step is None,
    )


def _limits(design: Design, record: Record, start: float) -> Choices:
    """Limits around the start and the Wiener minimum, so that they hide nothing better."""
    adapt, choices = design.adapt or Adapt(), dict[str, Choice]()
    if adapt.mu == "off" or None not in (adapt.mu_min, adapt.mu_max):
        return choices
    best = record.profile.best_within(*allowed_mus(design, record)).mu
    low, high = min(start, best), max(start, best)
    if adapt.mu_min is None:
        why = "an eighth of the start or of the best μ, whichever is lower"
        choices["adapt.mu_min"] = Choice(2.0 ** octave(low / 8), why)
    if adapt.mu_max is None:
        room = min(0.25, 2 / record.order) * (2 - high)
        top = Choice(tidy_mu(high + room), "a little above the start and the best μ")
        if design.analog.topology == "switched-cap" and high < 1:
            top = Choice(max(high, 0.9375), "a switched capacitor needs μ below 1")
        elif high + room <= 1:
            top = Choice(1.0, "a plain delay line; above it the taps have gain")
        choices["adapt.mu_max"] = top
    return choices


class _Search:
    """A coarse grid of candidates in float, then a walk downhill from the best."""

    def __init__(self, design: Design, record: Record, excerpt: Record) -> None:
        self._design, self._record = design, excerpt
        self._adapt = design.adapt or Adapt()
        self._open = _open_steps(self._adapt)
        given = design.require_filter("derive").mu
        starts = [reach(design, record, given)] if given else promising_starts(design, record)
        errors = record.scoring.relative_db([start.mse for start in starts])
        self._starts = [at for at, db in zip(starts, errors, strict=True) if db <= errors[0] + 6]
        low, high = allowed_mus(design, record)
        self._mus = [given or min(max(tidy_mu(at.mu), low), high) for at in self._starts]
        self._limits = [_limits(design, record, mu) for mu in self._mus]
        self._bounds = [self._stability_limits(start, record) for start in self._starts]
        least = record.profile.best_within(low, high) if self._adapt.mu != "off" else None
        self._wiener_db = record.scoring.relative_db(
            (least or record.scored.solve(self._mus[0])).mse
        )
        self._costs: dict[Candidate, float] = {}

    def _stability_limits(self, start: Reach, record: Record) -> tuple[int, int]:
        """The exponents of the steps near which the weights, and μ, stop settling."""
        adapt, variance = self._adapt, record.scoring.variance
        # A sign rule's gain grows as its error falls; it has to serve from start to finish.
        error = math.sqrt(math.sqrt(variance * (start.mse + 1e-6 * variance)))
        taps = float(start.tap_powers.sum()) or 1.0
        weight_gain = taps * rule_gain(
            adapt, adapt.weights, record, error, taps / (record.order + 1)
        )
        # With little to learn the gradient vanishes, and its noise sets the limit instead.
        exact = max(start.gradient_power("ladder"), 0.1 * variance / start.mu**2)
        used = exact if adapt.gradient == "ladder" else exact * start.mu**2
        used = max(used, start.gradient_power(adapt.gradient))
        mu_gain = math.sqrt(exact * used) * rule_gain(adapt, adapt.mu, record, error, used)
        mu_gain *= record.order / min(start.mu, 2 - start.mu)
        lag = 1 + adapt.delay / 4
        return octave(1 / (weight_gain * lag)), octave(1 / (mu_gain * lag))

    def moved(self, candidate: Candidate, weight: int, mu: int) -> Candidate:
        """The candidate with those of its steps that are open moved by these octaves."""
        start, old_weight, old_mu = candidate
        return Candidate(start, old_weight + weight * self._open[0], old_mu + mu * self._open[1])

    def choices(self, candidate: Candidate) -> Choices:
        start, *octaves = candidate
        choices = dict(self._limits[start])
        if self._design.require_filter("derive").mu is None:
            why = "the valley of the error in which float runs ended lowest"
            choices["filter.mu"] = Choice(self._mus[start], why)
        keys = ("adapt.weight_step", "adapt.mu_step")
        for key, is_open, bound, below in zip(
            keys, self._open, self._bounds[start], octaves, strict=True
        ):
            if is_open:
                why = f"the best of {len(self._costs)} float runs, judged on line and frozen"
                choices[key] = Choice(2.0 ** octave(2.0 ** (bound + below)), why)
        return choices

    def design(self, candidate: Candidate) -> Design:
        return completed(self._design, self.choices(candidate))

    def best(self) -> Candidate:
        usual = [Candidate(start, _USUAL_WEIGHT, _USUAL_MU) for start in range(len(self._starts))]
        self._try(
            [self.moved(usual[0], *by) for by in product((-4, -2, 0, 2, 4), (-6, -3, 0, 3))]
            + [self.moved(at, *by) for at in usual[1:] for by in product((0, 3), (-4, 0))]
        )
        for _ in range(_ROUNDS):
            best = min(self._costs, key=self._judged)
            if self._costs[best] == math.inf:
                around = [self.moved(min(self._costs), -by, -by) for by in range(1, 9)]
            else:
                moves = [*product((-1, 0, 1), repeat=2), (0, -3), (0, 2), (-2, 0)]
                around = [self.moved(best, *by) for by in moves]
                around += [best._replace(start=at.start) for at in usual]
            if not self._try(around):
                break
        return min(self._costs, key=lambda candidate: (self._judged(candidate), candidate))

    def _judged(self, candidate: Candidate) -> float:
        unusual = abs(candidate.weight - _USUAL_WEIGHT) + abs(candidate.mu - _USUAL_MU)
        risky = self._costs.get(self.moved(candidate, 1, 1)) == math.inf
        return self._costs[candidate] + _PER_OCTAVE_DB * unusual + _NEAR_UNSTABLE_DB * risky

    def _try(self, candidates: Iterable[Candidate]) -> bool:
        """Run those that are new, and say whether any was."""
        new = [at for at in dict.fromkeys(candidates) if at not in self._costs]
        if new:
            traces = self._record.run([self.design(at) for at in new], "float", "mu", "w")
            self._costs.update(zip(new, map(self._cost, traces), strict=True))
        return bool(new)

    def _cost(self, trace: Trace) -> float:
        """The run's error in decibels: on line, and with its weights frozen, in equal parts.

        A large step follows the signal, and can seem to beat the Wiener filter with weights that
        are useless a moment later. That earns nothing here.
        """
        record, scoring = self._record, self._record.scoring
        moments = np.flatnonzero(scoring.scored)[[scoring.scored.sum() // 2, -1]]
        mus, weights = trace["mu"][moments], trace["w"][moments]
        if record.diverged(trace) or not np.isfinite(mus).all():
            return math.inf
        excess = max(float(scoring.mse_db(trace.score) - self._wiener_db), 0.0)
        frozen = np.mean([record.whole.mse(*at) for at in zip(mus, weights, strict=True)])
        failing = min(max(excess - 0.7 * self._design.limits.convergence, 0.0), 1.0)
        return (excess + float(scoring.relative_db(frozen))) / 2 + failing
