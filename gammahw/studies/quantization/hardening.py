"""From the formats that a few trials allow to formats that hold on data never seen.

A search overfits its trials: the cheapest words are those that were lucky on them. So its result
meets further trials, each failure joins the search's own and is repaired, and only then is the
result confirmed, once, on unseen data.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

from gammahw import progress
from gammahw.studies.quantization.bench import Bench
from gammahw.studies.quantization.confirmation import Outcomes, Tally, outcomes, tallies, touchy
from gammahw.studies.quantization.judge import Candidate, strained
from gammahw.studies.quantization.search import Search
from gammahw.studies.subject import Subject, Trial, trials

CONFIDENCE = 0.95
_POOL_SEEDS, _CLEAN_ROUNDS, _MAX_ROUNDS = 16, 3, 10
_ATTEMPTS = 3
_ON_LEARNING = ("adaptation", "convergence")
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


def search_share(subject: Subject) -> float:
    """The share of the limit that the search's own trials may lose. Stretches of one recording
    differ less from each other than from the next recording, so they must leave more room."""
    return 0.8 if subject.pieces is None else 0.5


class Hardening:
    def __init__(self, search: Search, levels: Sequence[float], limit: float) -> None:
        self._search, self._levels, self._limit = search, levels, limit
        self._judge, self._subject = search.judge, search.judge.subject
        self._met = set(self._judge.bench.trials)

    def confirmed(self, best: Candidate, seeds: int) -> Confirmed:
        """Harden `best`, then confirm it on `seeds` unseen seeds or segments at each level."""
        subject, limit, fresh = self._subject, self._limit, self._subject.pieces is None
        # The checks on learning score the very samples that are held out, so they must wait.
        best = self._within_limits(self._hardened(best), _ON_LEARNING if subject.holds_out else ())
        unseen = True
        for attempt in range(1, _ATTEMPTS + 1):
            chosen = trials(seeds, self._levels, first=(attempt - 1) * seeds * fresh, unseen=True)
            with progress.task("Confirming on unseen data"):
                found = self._outcomes(best, chosen, limit)
            # Each further look at fresh data is another chance to be lucky, so it must show more.
            risk = (1 - CONFIDENCE) / (attempt**2 if fresh else 1)
            counts = tallies(found, limit, subject.pieces, 1 - risk)
            if attempt == _ATTEMPTS:
                break
            missed = any(not tally.met and tally.passes < tally.judged for tally in counts)
            failures = found.hardest(self._judge.limit, _MAX_TRIALS // 2) if missed else []
            mended = self._within_limits(self._repaired(best, failures))
            if mended.words == best.words:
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
                found = self._outcomes(best, pool, self._judge.limit)
                mended = self._repaired(
                    best, found.hardest((self._judge.limit + self._limit) / 2, 3)
                )
                best, clean = mended, clean + 1 if mended.words == best.words else 0
                if clean == needed:
                    break
        return best

    def _outcomes(self, best: Candidate, chosen: Sequence[Trial], bar: float) -> Outcomes:
        """A loss above `bar` is void if wide words do not follow float in that trial either."""
        (found,) = outcomes(self._subject, [best.design], chosen)
        failures, wide = found.hardest(bar, len(chosen)), self._judge.design_of(self._search.roomy)
        # An option may differ from the original's float run by design, up to the search's limit.
        plain = self._judge.design == self._subject.design
        gap = self._judge.limit * (0.5 if plain else 1.0)
        return found.without(touchy(self._subject, wide, failures, gap))

    def _repaired(self, best: Candidate, failures: Sequence[Trial]) -> Candidate:
        """`best`, widened to pass these trials too."""
        if not failures:
            return best
        bench = self._judge.bench
        kept = dict.fromkeys([*failures, *compress(bench.trials, bench.valid)])
        self._judge.use(Bench(self._subject, list(kept)[:_MAX_TRIALS]))
        return self._search.or_given(self._search.repaired(best.words) or best)

    def _within_limits(self, best: Candidate, ignored: Sequence[str] = ()) -> Candidate:
        """`best`, widened if `verify` would fail it on a check that wide words pass."""

        def faults(candidate: Candidate) -> set[str]:
            return set(strained(self._subject.strains([candidate.design], whole=True))) - {*ignored}

        if not (found := faults(best)):
            return best
        (wide,) = self._judge([self._search.roomy])
        hopeless = faults(wide) if wide else found
        if found <= hopeless:
            return best
        return self._search.repaired(best.words, lambda new: faults(new) <= hopeless) or best
