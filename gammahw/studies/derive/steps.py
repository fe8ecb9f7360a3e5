"""The steps, the starting μ and its limits: estimated from the signal's powers, chosen by runs."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from gammahw.design import Design
from gammahw.design.filter import Adapt
from gammahw.design.limits import FLOOR
from gammahw.errors import InputError
from gammahw.studies.derive.choice import Choice, Choices, completed, octave, tidy_mu
from gammahw.studies.derive.ranges import with_wide_formats
from gammahw.studies.derive.reach import Reach, allowed_mus, reach
from gammahw.studies.derive.record import Record
from gammahw.studies.derive.scales import least_level, rule_gain
from gammahw.studies.derive.starts import candidate_starts, mu_limits
from gammahw.studies.scoring import LEARNING_DB
from gammahw.traces import Trace

_SEARCHED_SAMPLES = 1 << 21
_ROUNDS = 6
_USUAL_WEIGHT, _USUAL_MU = -5, -7
"""Steps, in octaves below their stability limits, that track well and cost little noise."""
_PER_OCTAVE_DB = 0.03
"""What a step has to gain to be worth each octave away from the usual one."""
_NEAR_UNSTABLE_DB = 1.0
"""The price of steps that run away when doubled, as they would on a signal 3 dB louder."""
_FROZEN_SLACK_DB = 1.5
"""How far the frozen error may lie above the best candidate's before it costs more."""
_BURST, _BURST_DB = 4.0, 3.0
"""The price of an error that at some time has this many times the desired signal's top power."""


class Candidate(NamedTuple):
    """A start by its rank, and the steps in octaves from that start's stability limits."""

    start: int
    weight: int
    mu: int


class Errors(NamedTuple):
    """Of one run, in decibels: on line over the Wiener minimum, and with its weights frozen."""

    online: float
    frozen: float
    unsteady: bool = False
    loss: float = 0.0


_RAN_AWAY = Errors(math.inf, math.inf)


def choose_adaptation(design: Design, record: Record) -> Choices:
    """Whatever `[adapt]` and `filter.mu` leave out."""
    adapt, start = design.adapt or Adapt(), design.require_filter("derive").mu
    choices = {}
    if adapt.normalize and adapt.level_min is None:
        choices["adapt.level_min"] = Choice(least_level(record), "48 dB below the input's peak")
        design = completed(design, choices)
    if start is not None and not any(_open_steps(adapt)):
        return choices | mu_limits(design, record, start)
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


class _Search:
    """A coarse grid of candidates in float, then a walk downhill from the best."""

    def __init__(self, design: Design, record: Record, excerpt: Record) -> None:
        self._design, self._record = design, excerpt
        self._adapt = design.adapt or Adapt()
        self._open = _open_steps(self._adapt)
        given = design.require_filter("derive").mu
        self._starts = [reach(design, record, given)] if given else candidate_starts(design, record)
        low, high = allowed_mus(design, record)
        self._mus = [given or min(max(tidy_mu(at.mu), low), high) for at in self._starts]
        self._limits = [mu_limits(design, record, mu) for mu in self._mus]
        self._bounds = [self._stability_limits(start, record) for start in self._starts]
        held = self._adapt.mu == "off" and given
        least = record.scored.solve(self._mus[0]) if held else record.profile.best
        self._wiener_db = record.scoring.relative_db(least.mse)
        constant_db = record.scoring.relative_db(record.scoring.constant_mse)
        self._learnable = constant_db - self._wiener_db >= LEARNING_DB
        self._errors: dict[Candidate, Errors] = {}

    def _stability_limits(self, start: Reach, record: Record) -> tuple[int, int]:
        """The exponents of the steps near which the weights, and μ, stop settling."""
        adapt, variance = self._adapt, record.scoring.variance
        # A sign rule's gain grows as its error falls; it has to serve from start to finish.
        error = math.sqrt(math.sqrt(variance * (start.mse + FLOOR * variance)))
        # The loud part sets the limits, and it need not be the part that is scored.
        overall = replace(start, products=record.whole.tap_moments(start.mu)[0] / record.duty)
        start = max(start, overall, key=lambda at: at.tap_powers.sum())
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
        if not 2.0**-90 < weight_gain < 2.0**80:
            raise InputError(
                f"an input of rms {math.sqrt(record.input_power):.3g} needs steps beyond 2^±100: "
                "rescale it, or set adapt.normalize = true"
            )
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
                why = f"the best of {len(self._errors)} float runs, judged on line and frozen"
                choices[key] = Choice(2.0 ** octave(2.0 ** (bound + below)), why)
        return choices

    def design(self, candidate: Candidate) -> Design:
        return completed(self._design, self.choices(candidate))

    def best(self) -> Candidate:
        usual = [Candidate(start, _USUAL_WEIGHT, _USUAL_MU) for start in range(len(self._starts))]
        self._try(
            [self.moved(usual[0], *by) for by in product((-4, -2, 0, 2, 4), (-6, -3, 0, 3))]
            + [self.moved(usual[0], weight, -24) for weight in (-8, -2, 0, 3)]
            + [self.moved(at, *by) for at in usual[1:] for by in product((0, 3), (-4, 0))]
        )
        for _ in range(_ROUNDS):
            best = min(self._errors, key=self._judged)
            if self._errors[best] is _RAN_AWAY:
                around = [self.moved(min(self._errors), -by, -by) for by in range(1, 9)]
            else:
                moves = [*product((-1, 0, 1), repeat=2), (0, -3), (0, 2), (0, 6), (-2, 0)]
                around = [self.moved(best, *by) for by in moves]
                around += [best._replace(start=at.start) for at in usual]
            if not self._try(around):
                break
        # If every run diverged, a step that the design gives is at fault.
        return min([usual[0], *self._errors], key=self._judged)

    def _judged(self, candidate: Candidate) -> float:
        """A cost in decibels, in which the error on line and the error frozen count alike.

        A large step follows the signal, and can seem to beat the Wiener filter with weights that
        are useless a moment later. That earns nothing here, and cannot buy poor frozen weights.
        """
        errors = self._errors[candidate]
        if errors is _RAN_AWAY:
            return math.inf
        best_frozen = min(other.frozen for other in self._errors.values())
        unusual = abs(candidate.weight - _USUAL_WEIGHT) + abs(candidate.mu - _USUAL_MU)
        return (
            (errors.online + errors.frozen) / 2
            + min(max(errors.online - 0.7 * self._design.limits.convergence, 0.0), 1.0)
            + 2 * min(max(errors.frozen - best_frozen - _FROZEN_SLACK_DB, 0.0), 3.0)
            # Capped, or a format that is too short would be hidden behind a poor float run.
            + min(2 * errors.loss, 1.2 + 0.02 * errors.loss)
            + _PER_OCTAVE_DB * unusual
            + _BURST_DB * errors.unsteady
            + _NEAR_UNSTABLE_DB * (self._errors.get(self.moved(candidate, 1, 1)) is _RAN_AWAY)
        )

    def _try(self, candidates: Iterable[Candidate]) -> bool:
        """Run those that are new, and say whether any was."""
        new = [at for at in dict.fromkeys(candidates) if at not in self._errors]
        if new:
            traces = self._record.run([self.design(at) for at in new], "float", "mu", "w")
            self._errors.update(zip(new, map(self._measured, traces), strict=True))
            formats = self._design.formats
            if self._learnable and (formats["weight"].format or formats["mu"].format):
                self._try_fixed(dict(zip(new, traces, strict=True)))
        return bool(new)

    def _try_fixed(self, floats: dict[Candidate, Trace]) -> None:
        """Charge each run what it loses in the design's registers, which a small step stalls."""
        floats = {at: trace for at, trace in floats.items() if self._errors[at] is not _RAN_AWAY}
        designs = [with_wide_formats(self.design(at), trace) for at, trace in floats.items()]
        for at, fixed in zip(floats, self._record.run(designs, "fixed"), strict=True):
            loss = float(self._record.scoring.loss_db(fixed.score, floats[at].score))
            self._errors[at] = self._errors[at]._replace(loss=max(loss, 0.0))

    def _measured(self, trace: Trace) -> Errors:
        record, scoring = self._record, self._record.scoring
        moments = np.flatnonzero(scoring.scored)[[scoring.scored.sum() // 2, -1]]
        mus, weights = trace["mu"][moments], trace["w"][moments]
        if record.diverged(trace):
            return _RAN_AWAY
        unsteady = record.burst(trace) > _BURST
        online = max(float(scoring.mse_db(trace.score) - self._wiener_db), 0.0)
        if not self._learnable:  # Any steps will then do that keep within `convergence`.
            return Errors(online * (online > self._design.limits.convergence), 0.0, unsteady)
        frozen = np.mean([record.whole.mse(*at) for at in zip(mus, weights, strict=True)])
        if not np.isfinite(frozen):
            return _RAN_AWAY
        return Errors(online, float(scoring.relative_db(frozen)), unsteady)
