"""From the formats that a few cases allow to formats that hold on data never seen.

A search overfits its cases: the cheapest words are those that were lucky on them. So its result
meets further cases, each failure joins the search's own and is repaired, and only then is the
result confirmed on unseen data. That data never steers a repair, so it stays unseen: if the result
fails there, the next of a few wider candidates that were fixed beforehand takes its place.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress

import numpy as np

from gammahw import progress
from gammahw.background import in_background
from gammahw.datapaths.cases import Case, TestCases, cases
from gammahw.design import Design, adapts
from gammahw.studies.wordlength.confirmation import (
    Outcomes,
    Tally,
    ill_conditioned,
    outcomes,
    tallies,
)
from gammahw.studies.wordlength.drift import drift_of
from gammahw.studies.wordlength.endurance import Endurance
from gammahw.studies.wordlength.judge import Candidate, Judge
from gammahw.studies.wordlength.words import Words

CONFIDENCE = 0.95

_CONFIRMING = "Confirming on unseen data"
_MARGINS = ((0, 0), (1, 0), (0, 1), (1, 1), (2, 2), (4, 4))
"""The integer and the fraction bits that each attempt at confirmation adds to every word."""
_POOL_SEEDS, _CLEAN_ROUNDS, _MAX_ROUNDS = 16, 3, 10
"""The new seeds in a round, the rounds in a row that must need no repair, and the most rounds."""
_ON_LEARNING = ("adaptation", "convergence", "performance")
_ENDURING = ((0, 0, 0), (4, 0, 0), (4, 0, 1), (6, 1, 2), (8, 3, 3))
"""The fraction bits to add to the registers that learn, which cost no area, and to other words;
and the integer bits for weights that go on growing, as in the corpus's `tones-predictor`."""
_MAX_CASES = 40
"""The most cases on which a repair runs each candidate."""
_UNIFORM_SEEDS = 30
"""Those on which a uniform word is confirmed if it serves only as a comparison."""


@dataclass(frozen=True, eq=False)
class Confirmed:
    """Formats with their confirmation.

    Attributes:
        attempts: How many candidates the unseen data has judged, up to this one.
        searched: How many cases the search and its repairs ran on.
        sound: It is `shown`, lasts, and passes each check of `verify` that wide words pass.
    """

    best: Candidate
    outcomes: Outcomes
    tallies: Sequence[Tally]
    attempts: int
    searched: int
    sound: bool = False

    def rank(self, cost: Callable[[Design], int]) -> tuple[bool, int]:
        """Lower is better."""
        return not self.sound, cost(self.best.design)

    @property
    def shown(self) -> bool:
        """Whether it `holds` with no need to excuse an ill-conditioned case."""
        return self.holds and all(tally.shown or not tally.met for tally in self.tallies)

    @property
    def holds(self) -> bool:
        """Whether no level misses its yield through the formats' fault."""
        return all(tally.met or tally.passes == tally.judged for tally in self.tallies)


def search_fraction(source: TestCases) -> float:
    """The fraction of the limit that the search's own cases may lose. Segments of one recording
    differ less from each other than from the next recording, so they must leave more room."""
    return 0.8 if source.pieces is None else 0.5


class Hardening:
    """`limit` is the loss that the result may have at each of `levels`."""

    def __init__(self, judge: Judge, levels: Sequence[float], limit: float) -> None:
        self._judge, self._levels, self._limit = judge, levels, limit
        self._source, self._met = judge.evaluation.source, set(judge.evaluation.cases)
        self._datapath = judge.evaluation.datapath.with_design(judge.design)
        self.endurance = Endurance(self._datapath)

    def confirmed(self, best: Words, seeds: int) -> Confirmed:
        """Harden `best`, then confirm it on `seeds` unseen seeds or segments at each level."""
        # The checks on learning score the very samples that are held out, so they must wait.
        waiting = _ON_LEARNING if self._source.holds_out else ()
        best = self._verified(self._hardened(best), waiting)
        chosen, tried = cases(seeds, self._levels, unseen=True), list[Confirmed]()
        # The long runs leave a core idle and seldom change a word. If they do, this is not read.
        with in_background(_CONFIRMING, partial(self._outcomes, best, chosen, self._limit)) as run:
            lasting = self._lasting(best)
            outcomes_of_best = run() if lasting == best else None
        for integer, fraction in _MARGINS:
            words = self._judge.search.grown(lasting, lasting, integer, fraction)
            if words == best and outcomes_of_best is not None:
                found = outcomes_of_best
            else:
                found = self._unseen(words, chosen)
            tried.append(self._tallied(words, found, len(tried) + 1))
            if tried[-1].shown and self._is_sound(words):
                return replace(tried[-1], sound=True)
        return next((each for each in tried if each.holds), tried[0])

    def _unseen(self, words: Words, chosen: Sequence[Case]) -> Outcomes:
        with progress.task(_CONFIRMING):
            return self._outcomes(words, chosen, self._limit)

    def _tallied(self, words: Words, found: Outcomes, attempt: int) -> Confirmed:
        # Each further candidate is another chance to be lucky, so it must show more.
        risk = (1 - CONFIDENCE) / attempt**2
        counts = tallies(found, self._limit, self._source.pieces, 1 - risk)
        best = self._judge.candidate(words)
        return Confirmed(best, found, counts, attempt, len(self._met))

    def uniform(self, like: Words, mixed: Confirmed) -> Confirmed | None:
        """The cheapest formats of one length that pass the search's cases, `verify` and the unseen
        cases of `mixed`. Their search may use all of the limit, so they are no straw man."""
        judge, tested = self._judge.with_limit(self._limit), mixed.outcomes
        chosen = list(compress(tested.cases, ~np.isnan(tested.losses)))
        attempt = mixed.attempts
        with progress.task("Finding the best uniform word"):
            for words in judge.uniform(like) if chosen else []:
                # Only formats that would be handed over need the whole of the confirmation.
                wins = (False, judge.measured(judge.design_of(words))) < mixed.rank(judge.measured)
                attempt += wins
                these = tested.cases if wins else chosen[: _UNIFORM_SEEDS * len(self._levels)]
                found = self._tallied(words, self._unseen(words, these), attempt)
                if (found.shown and self._is_sound(words)) if wins else found.holds:
                    return replace(found, sound=wins)
        return None

    def _hardened(self, best: Words) -> Words:
        first = 1 + max(case.index for case in self._met)
        clean = 0
        searched = self._judge.terms.limit
        # Segments of one recording soon stop being news.
        needed = _CLEAN_ROUNDS if self._source.pieces is None else 1
        with progress.task("Trying the result on further data"):
            for start in range(first, first + _MAX_ROUNDS * _POOL_SEEDS, _POOL_SEEDS):
                pool = cases(_POOL_SEEDS, self._levels, first=start)
                self._met.update(pool)
                failures = self._outcomes(best, pool, searched).hardest(
                    (searched + self._limit) / 2, 3
                )
                repaired = self._repaired(best, failures)
                best, clean = repaired, clean + 1 if repaired == best else 0
                if clean == needed:
                    break
        return best

    def _outcomes(self, words: Words, chosen: Sequence[Case], bar: float) -> Outcomes:
        """A loss above `bar` is excluded if wide words do not follow float in that case either."""
        judge, evaluation = self._judge, self._judge.evaluation
        found = outcomes(evaluation, judge.design_of(words), chosen)
        failures, wide = found.hardest(bar, len(chosen)), judge.roomy_ideal
        # An option may differ from the original's float run by design, up to the search's limit.
        gap = judge.terms.limit * (0.5 if judge.design == evaluation.reference else 1.0)
        return found.without(ill_conditioned(evaluation, wide, failures, gap))

    def _repaired(self, best: Words, failures: Sequence[Case]) -> Words:
        """`best`, widened to pass these cases too."""
        if not failures:
            return best
        judge, evaluation = self._judge, self._judge.evaluation
        kept = dict.fromkeys([*failures, *compress(evaluation.cases, evaluation.valid)])
        judge.use(evaluation.on(list(kept)[:_MAX_CASES]))
        if (repaired := judge.search.repaired(best, judge.knobs)) is None:
            judge.use(evaluation)  # No words pass them, so they would defeat every later repair.
            return best
        return judge.or_given(repaired)

    def _is_sound(self, words: Words) -> bool:
        """Whether it passes each check of `verify`, and each long run, that wide words pass."""
        if (found := self._violations(words)) and found - self._unavoidable:
            return False
        return self._lasts(words) or not self._lasts(self._judge.roomy)

    @cached_property
    def _unavoidable(self) -> set[str]:
        return self._violations(self._judge.roomy)

    def _lasts(self, words: Words) -> bool:
        if not adapts(design := self._judge.design_of(words)):
            return True
        return drift_of(self._datapath).holds(design) and self.endurance.holds(design)

    def _lasting(self, best: Words) -> Words:
        """`best`, widened if it would drift."""
        if self._lasts(best):
            return best
        judge, drift = self._judge, drift_of(self._datapath)
        if not drift.holds(design := judge.design_of(best)):
            best = {**best, **(drift.lasting(design, [*best]) or {})}
        signals, grown = self._datapath.graph.signals, judge.search.grown
        registers = [name for name in best if signals[name].role == "coefficient"]
        weights = [name for name in best if (signals[name].source or name) in registers]
        for finer, others, integer in _ENDURING:
            wider = grown(grown(best, weights, integer, 0), best, 0, others)
            wider = grown(wider, registers, 0, finer - others)
            if self.endurance.holds(judge.design_of(wider)):
                return wider
        return best

    def _violations(self, words: Words) -> set[str]:
        checks = self._source.checks(self._judge.design_of(words))
        return {check.name for check in checks if check.status == "fail"}

    def _verified(self, best: Words, ignored: Sequence[str] = ()) -> Words:
        """`best`, widened if `verify` would fail it on a check that wide words pass."""
        judge = self._judge
        if not (found := self._violations(best) - {*ignored}):
            return best
        allowed = self._unavoidable | {*ignored}
        if found <= allowed:
            return best
        return (
            judge.search.repaired(best, judge.knobs, lambda new: self._violations(new) <= allowed)
            or best
        )
