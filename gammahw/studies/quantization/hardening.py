"""From the formats that a few trials allow to formats that hold on data never seen.

A search overfits its trials: the cheapest words are those that were lucky on them. So its result
meets further trials, each failure joins the search's own and is repaired, and only then is the
result confirmed, once, on unseen data.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from gammahw import progress
from gammahw.studies.quantization.bench import Bench
from gammahw.studies.quantization.confirmation import Outcomes, Tally, outcomes, tallies
from gammahw.studies.quantization.judge import Candidate, strained
from gammahw.studies.quantization.search import Search
from gammahw.studies.subject import Trial, trials

SEARCH_SHARE = 0.8
"""The share of the limit that the search's own trials may lose."""
CONFIDENCE = 0.95
_POOL_SHARE = 0.9
_POOL_SEEDS, _CLEAN_ROUNDS, _MAX_ROUNDS = 16, 3, 10
_ATTEMPTS = 3
_MAX_TRIALS = 40


@dataclass(frozen=True, eq=False)
class Confirmed:
    """`unseen` is false if the confirming data had to be used to repair the design."""

    best: Candidate
    outcomes: Outcomes
    tallies: Sequence[Tally]
    unseen: bool
    attempts: int
    searched: int
    """How many trials the search and its repairs ran on."""


class Hardening:
    def __init__(self, search: Search, levels: Sequence[float], limit: float) -> None:
        self._search, self._levels, self._limit = search, levels, limit
        self._judge, self._subject = search.judge, search.judge.subject
        self._met = set(self._judge.bench.trials)

    def confirmed(self, best: Candidate, seeds: int) -> Confirmed:
        """Harden `best`, then confirm it on `seeds` unseen seeds or segments at each level."""
        subject, limit, fresh = self._subject, self._limit, self._subject.pieces is None
        best = self._hardened(best)
        if not subject.holds_out:
            best = self._within_limits(best)
        unseen = True
        for attempt in range(1, _ATTEMPTS + 1):
            chosen = trials(seeds, self._levels, first=(attempt - 1) * seeds * fresh, unseen=True)
            with progress.task("Confirming on unseen data"):
                (found,) = outcomes(subject, [best.design], chosen)
            # Each further look at fresh data is another chance to be lucky, so it must show more.
            counts = tallies(found, limit, subject.pieces, 1 - (1 - CONFIDENCE) / attempt**2)
            missed = any(not tally.met and tally.passes < tally.judged for tally in counts)
            mended = self._repaired(best, found.hardest(limit, 4)) if missed else best
            if attempt == _ATTEMPTS or (mended := self._within_limits(mended)).words == best.words:
                break
            best, unseen = mended, fresh
        return Confirmed(best, found, counts, unseen, attempt, len(self._met))

    def _hardened(self, best: Candidate) -> Candidate:
        first, clean = 1 + max(trial.index for trial in self._met), 0
        # Stretches of one recording soon stop being news.
        needed = _CLEAN_ROUNDS if self._subject.pieces is None else 1
        with progress.task("Trying the result on further data"):
            for start in range(first, first + _MAX_ROUNDS * _POOL_SEEDS, _POOL_SEEDS):
                pool = trials(_POOL_SEEDS, self._levels, first=start)
                self._met.update(pool)
                (found,) = outcomes(self._subject, [best.design], pool)
                mended = self._repaired(best, found.hardest(_POOL_SHARE * self._limit, 3))
                best, clean = mended, clean + 1 if mended.words == best.words else 0
                if clean == needed:
                    break
        return best

    def _repaired(self, best: Candidate, failures: Sequence[Trial]) -> Candidate:
        """`best` widened for those of the failures that wide words would pass."""
        if failures:
            (wide,) = outcomes(self._subject, [self._judge.design_of(self._search.wide)], failures)
            hopeless = wide.failed(self._judge.limit)
            failures = [trial for trial, lost in zip(failures, hopeless, strict=True) if not lost]
        if not failures:
            return best
        kept = dict.fromkeys([*failures, *self._judge.bench.trials])
        self._judge.use(Bench(self._subject, list(kept)[:_MAX_TRIALS]))
        return self._search.repaired(best.words) or best

    def _within_limits(self, best: Candidate) -> Candidate:
        """`best`, widened if `verify` would fail it on a check that wide words pass."""

        def faults(candidate: Candidate) -> set[str]:
            return set(strained(self._subject.strains([candidate.design], whole=True)))

        if not (found := faults(best)):
            return best
        (wide,) = self._judge([self._search.wide])
        hopeless = faults(wide) if wide else found
        if found <= hopeless:
            return best
        return self._search.repaired(best.words, lambda new: faults(new) <= hopeless) or best
