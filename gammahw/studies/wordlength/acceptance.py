"""The test that a candidate of `optimize` must pass, which drops it as soon as it has failed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

from gammahw.design import Design
from gammahw.studies.evaluate import CaseEvaluation, Outcome, worst

_FIRST_CASES = 4
_RUNS_AT_ONCE = 32
"""So few runs take no longer than their first cases alone, which leave lanes and cores idle."""
LUCK = "luck"
_LUCKY = 4
"""Formats that beat float by this many times the limit have left its path, and will lose as much
on other data. Without this, speech with a floor passes only with a uniform word of 28 bits.
Louder cases do not count: there saturation can steady a run, and `focused-online` in the corpus
would cost 30% more."""


@dataclass(frozen=True)
class Measured:
    """What is known of a candidate.

    Attributes:
        loss: The worst in dB of the cases that it has run.
        others: By name, the fraction that it uses of each further limit.
    """

    loss: float
    others: Mapping[str, float]

    @property
    def faults(self) -> tuple[str, ...]:
        """What rules it out, beside its loss."""
        return tuple(name for name, used in self.others.items() if not used <= 1)

    def used(self, limit: float) -> float:
        """The largest fraction of any limit. A search spends its bits against this."""
        return max([self.loss / limit, *self.others.values()])


@dataclass(frozen=True, eq=False)
class Acceptance:
    """The cases of `evaluation` that count, hardest first if that is known.

    Attributes:
        limit: The loss in dB that no case may pass.
        verified: The further limits of `verify` hold too.
        same_algorithm: The candidates differ from the float reference in their formats alone.
    """

    evaluation: CaseEvaluation
    limit: float
    verified: bool
    same_algorithm: bool

    def measured(self, designs: Sequence[Design], *, rough: bool = False) -> list[Measured]:
        """Each design on the first few cases; and on the rest, unless it has failed or `rough`."""
        others: Sequence[Mapping[str, float]] = [{}] * len(designs)
        if self.verified:
            others = self.evaluation.source.limits_used(designs)
        found = [Measured(-math.inf, each) for each in others]
        running = list(range(len(designs)))
        for part in self._parts(len(designs), rough):
            outcomes = part.outcomes([designs[at] for at in running])
            for at, outcome in zip(running, outcomes, strict=True):
                found[at] = self._with_run(found[at], part, outcome)
            running = [at for at in running if found[at].used(self.limit) <= 1]
        return found

    def _with_run(self, known: Measured, part: CaseEvaluation, outcome: Outcome) -> Measured:
        others = dict(known.others)
        if part.overflowed(outcome).any():
            others["overflow"] = math.inf
        gaps = outcome.gap_db[part.counted & (part.valid & part.nominal)[:, None]]
        if self.same_algorithm and (gaps < -_LUCKY * self.limit).any():
            others[LUCK] = math.inf
        return Measured(max(known.loss, float(worst(outcome.loss_db))), others)

    def _parts(self, designs: int, rough: bool) -> Sequence[CaseEvaluation]:
        whole = self.evaluation
        if not rough and designs * len(whole.cases) <= _RUNS_AT_ONCE:
            return [whole]
        counted = tuple(compress(whole.cases, whole.valid))
        parts = (
            [counted[:_FIRST_CASES]] if rough else [counted[:_FIRST_CASES], counted[_FIRST_CASES:]]
        )
        return [whole.part(part) for part in parts if part]
