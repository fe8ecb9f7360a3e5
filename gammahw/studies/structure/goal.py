"""What makes one candidate better than another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gammahw.studies.structure.candidate import Candidate

DOUBLING_DB = 0.25
"""Without a target, twice the multiplications have to gain this much."""
_ALIKE_DB = 0.1
"""Of errors that are this near, that of the earlier and plainer memory is taken."""


@dataclass(frozen=True)
class Goal:
    """The fewest multiplications that reach `target_db`, or else those past which more gain little.

    Attributes:
        target_db: The error to reach, if there is one.
        training_samples: How many samples the candidates are fitted on.
        frozen_loss_db: What formats may add to the error of the frozen filter; None if that
            filter need not reach the target.
    """

    target_db: float | None
    training_samples: int
    frozen_loss_db: float | None = None

    def is_met(self, candidate: Candidate) -> bool:
        """Whether a candidate's errors are below the target by their margins."""
        bound_db = candidate.mse_db + candidate.margin_db
        if self.frozen_loss_db is not None:
            frozen_db = candidate.frozen_db + self.frozen_loss_db + candidate.frozen_margin_db
            bound_db = max(bound_db, frozen_db)
        return self.target_db is not None and bound_db <= self.target_db

    def preferred(self, candidates: Sequence[Candidate]) -> Candidate:
        """The best of some candidates. If none meets the target, one that comes near it."""
        if meeting := [each for each in candidates if self.is_met(each)]:
            fewest = min(each.multipliers for each in meeting)
            candidates = [each for each in meeting if each.multipliers == fewest]
        elif self.target_db is not None:
            candidates = [
                each for each in candidates if each.mse_db <= self.target_db
            ] or candidates
        prices = [each.mse_db + self._price_db(each) for each in candidates]
        best = candidates[prices.index(min(prices))]
        return next(
            each
            for each, price in zip(candidates, prices, strict=True)
            if each.multipliers == best.multipliers and price <= min(prices) + _ALIKE_DB
        )

    def _price_db(self, candidate: Candidate) -> float:
        """What its size has to gain. Among many candidates, a large one wins a little by chance."""
        structure = candidate.structure
        fitted = structure.order + 1 + len(structure.values)
        chance = 10 * math.log10(1 + fitted / self.training_samples)
        return DOUBLING_DB * math.log2(max(candidate.multipliers, 1)) + chance
