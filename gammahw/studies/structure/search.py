"""The best parameters and bulk delay of each memory at each order, by closed forms alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gammahw import progress
from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.design.filter import FROZEN, MAX_ORDER, Filter
from gammahw.memories import Memory, Values
from gammahw.memories.minima import local_minima
from gammahw.reference.wiener import best_mixture
from gammahw.studies.filters.starts import expected_weights
from gammahw.studies.structure.candidate import Candidate, Structure
from gammahw.studies.structure.goal import Goal
from gammahw.studies.structure.holdout import Holdout, drift_margin_db, margin_db
from gammahw.studies.structure.window import MAX_LAGS, Moments

LEARNING_SAMPLES = 1 << 17
"""Hardware runs for longer than a short record, so LMS is given at least this many samples."""

_ORDER_GROWTH = 1.25
_MAX_RECURSIVE_ORDER = 128
_SAMPLES_PER_WEIGHT = 8
_LEAST_ORDER = 8
_GAIN_DB = 0.25
"""Past the least order, a memory is given up once twice the order gains less than this."""
_COST_RATIO = 2
"""It is also given up at this many times the cost of the best candidate so far."""
_DELAY_DB = 0.1
"""What a bulk delay has to gain, since it takes a RAM."""
_RUNNING_LOSS_DB = 0.15
"""About what misadjustment and derived formats add to the error of the mean weights."""


def search(
    holdout: Holdout, template: Design, kinds: Sequence[type[Memory]], goal: Goal
) -> list[Candidate]:
    """Candidates of each kind of memory, by rising order, for as long as they may be of use."""
    searches = [_OrderSearch(holdout, template, kind, goal) for kind in kinds]

    def best() -> Candidate:
        return goal.preferred([each for one in searches for each in one.found])

    with progress.task("Searching the memories"):
        going = list(searches)
        while going:
            # The cheapest goes next, so that none runs far past what another can do for less.
            one = min(going, key=lambda one: one.cost_so_far)
            one.add(one.next_order)
            if one.is_spent(best()):
                going.remove(one)
        for one in searches:
            one.bisect(best())
    return [each for one in searches for each in one.found]


@dataclass(eq=False)
class _OrderSearch:
    """The search of one kind of memory. Each order starts from what the others found.

    Attributes:
        found: Its candidates, by rising order.
    """

    holdout: Holdout
    template: Design
    kind: type[Memory]
    goal: Goal
    found: list[Candidate] = field(default_factory=list)
    _guesses: list[Values] = field(default_factory=list)
    _gridded: int = 0

    @property
    def cost_so_far(self) -> int:
        """A delay line is quick to search, and goes first: it bounds the others."""
        return self.found[-1].multipliers if self.found and self.kind.parameters else 0

    @property
    def next_order(self) -> int:
        """Every low order comes, and then ever fewer, up to the highest."""
        stage, last = self.kind.taps_per_stage, self.found[-1].structure.order if self.found else 0
        highest = _MAX_RECURSIVE_ORDER if self.kind.parameters else MAX_ORDER
        highest = min(highest, self.holdout.training.count // _SAMPLES_PER_WEIGHT)
        order = min(max(last + stage, int(last * _ORDER_GROWTH)), highest)
        return max(order // stage, 1) * stage

    def is_spent(self, best: Candidate) -> bool:
        """Whether higher orders are unlikely to be chosen, or to tell anything."""
        order = self.found[-1].structure.order
        if self.next_order == order:
            return True
        # A delay line goes on to its end: a late echo shows only there.
        if order < _LEAST_ORDER or not self.kind.parameters:
            return False
        half = min(each.mse_db for each in self.found if 2 * each.structure.order <= order)
        gains = min(each.mse_db for each in self.found) < half - _GAIN_DB
        will_do = self.goal.is_met(best) or self.goal.target_db is None
        return not gains or (will_do and self.cost_so_far > _COST_RATIO * best.multipliers)

    def bisect(self, best: Candidate) -> None:
        """Add the orders that lead down to the least one that meets the goal, if it may matter."""
        stage = self.kind.taps_per_stage
        while at := next((at for at, each in enumerate(self.found) if self.goal.is_met(each)), 0):
            low, high = (each.structure.order for each in self.found[at - 1 : at + 1])
            outclassed = self.found[at - 1].multipliers >= best.multipliers
            if high - low == stage or (outclassed and self.kind.parameters):
                return
            self.add((low + high) // 2 // stage * stage)

    def add(self, order: int) -> None:
        """Find the best filter of this order on the training samples, and judge it."""
        known = (each.structure.bulk_delay for each in self.found)
        delays = sorted({*self.holdout.delays, *known})
        values = self._best_values(order, delays)
        while True:  # The best delay's neighbours come nearer until they are one sample away.
            at = int(np.argmin(self._errors_db(order, values, delays)))
            delay, beside = delays[at], delays[max(at - 1, 0) : at + 2]
            if not (between := {(delay + other) // 2 for other in beside} - {*delays}):
                break
            delays = sorted({*delays, *between})
            values = self._best_values(order, sorted({*beside, *between}), values)
        self.found.append(self._judged(Structure(self.kind.name, order, delay, values)))
        self.found.sort(key=lambda each: each.structure.order)

    def _best_values(self, order: int, delays: list[int], start: Values | None = None) -> Values:
        memory = self.kind(order)
        if not memory.parameters:
            return {}
        guesses, grid = [start] if start else self._starts(memory), False
        # A grid has many points for two parameters, whose valleys are found by guesses anyway.
        if not self._gridded or (order >= 2 * self._gridded and len(memory.parameters) == 1):
            self._gridded, grid = order, True
        (best,) = local_minima(
            lambda values: float(self._errors_db(order, values, delays).min()),
            memory,
            memory.search_bounds(self.holdout.split),
            guesses,
            count=1,
            grid=grid,
        )
        tidy = {p.name: p.tidy(best[p.name]) for p in memory.parameters}
        return tidy if abs(memory.decay(tidy) / memory.decay(best) - 1) < 0.01 else best

    def _starts(self, memory: Memory) -> list[Values]:
        """The memory's own guesses, and places around the best values of the nearest order."""
        if not self.found:
            record, split = self.holdout.record, self.holdout.split
            self._guesses = memory.least_squares(
                record.input[:split], record.target[:split]
            ).guesses()
            return self._guesses
        structures = (each.structure for each in self.found)
        nearest = min(structures, key=lambda each: abs(each.order - memory.order))
        around = [memory.moved(nearest.values, by) for by in (-0.3, -0.15, 0, 0.15, 0.3, 0.6)]
        return [*around, *self._guesses]

    def _memory(self, order: int, values: Values) -> Memory:
        """With the options that a design derives for these parameters."""
        return self.kind.of(Filter(order=order).model_copy(update=values))

    def _errors_db(self, order: int, values: Values, delays: list[int]) -> Floats:
        """For each delay, the error on the training samples of the weights that LMS reaches."""
        memory = self._memory(order, values)
        if memory.filling_samples(values) > MAX_LAGS:
            return np.full(len(delays), math.inf)
        with np.errstate(over="ignore", invalid="ignore"):
            moments = self.holdout.training.moments(memory, values, delays)
        if not np.isfinite(moments.gram).all():
            return np.full(len(delays), math.inf)
        errors = np.maximum(moments.errors(self._learned(moments)), 0.0)
        # Each delay has its own samples of the desired signal, and so a little more or less of it.
        errors *= self.holdout.record.scoring.variance / np.maximum(moments.powers, 1e-300)
        return self.holdout.record.scoring.relative_db(errors) + _DELAY_DB * np.sign(delays)

    def _learned(self, moments: Moments) -> Floats:
        """For each delay, where LMS is expected to take the weights from zero."""
        record = self.holdout.record
        samples = max(record.duty * len(record.u), LEARNING_SAMPLES)
        lag = (self.template.adapt or FROZEN).delay
        return expected_weights(moments.gram, moments.cross, samples, lag, record.input_power)

    def _judged(self, structure: Structure) -> Candidate:
        holdout, values, delay = self.holdout, structure.values, structure.bulk_delay
        memory = self._memory(structure.order, values)
        moments = holdout.training.moments(memory, values, [delay])
        kernels = holdout.training.kernels(memory, values)
        frozen, learned = (
            holdout.errors(
                weights @ kernels, delay, moments.levels[0] - weights @ moments.tap_levels
            )
            for weights in (best_mixture(moments.gram, moments.cross[0]), self._learned(moments)[0])
        )
        record = holdout.record
        scores = [record.scoring.score(errors) for errors in (frozen, learned)]
        frozen_db, learned_db = map(float, record.scoring.mse_db(scores))
        expected_db = max(learned_db, frozen_db) + _RUNNING_LOSS_DB
        frozen_margin_db, learned_margin_db = (
            margin_db(record, score) + drift_margin_db(record, errors)
            for score, errors in zip(scores, (frozen, learned), strict=True)
        )
        return Candidate(
            structure,
            structure.multipliers(self.template),
            frozen_db,
            expected_db,
            mse_db=expected_db,
            margin_db=learned_margin_db,
            frozen_margin_db=frozen_margin_db,
        )
