"""The course of `optimize`: search, harden, confirm, and judge the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from gammahw import progress
from gammahw.datapaths.assessment import Assessment
from gammahw.datapaths.cases import TestCases, cases
from gammahw.datapaths.protocol import Datapath
from gammahw.design import Design
from gammahw.results import Check
from gammahw.studies.evaluate import CaseEvaluation
from gammahw.studies.wordlength.acceptance import LUCK
from gammahw.studies.wordlength.confirmation import level_check
from gammahw.studies.wordlength.hardening import Confirmed, Hardening, search_fraction
from gammahw.studies.wordlength.judge import Candidate, Measure, Terms
from gammahw.studies.wordlength.options import Entry, combined, searched

_SEEDS = 60
"""So many passes in a row show a yield of 95% at 95% confidence."""


@dataclass(frozen=True, eq=False)
class Optimum:
    """What the search found.

    Attributes:
        evaluation: The search's first cases.
        entries: The design as it is and with each option that was tried, the chosen one first.
        confirmed: None if no formats pass.
        uniform: The cheapest design with one length for all words that meets the same test.
        endurance: The check of the longest run, if one was needed.
    """

    evaluation: CaseEvaluation
    limit: float
    entries: Sequence[Entry] = ()
    confirmed: Confirmed | None = None
    uniform: Candidate | None = None
    endurance: Sequence[Check] = ()

    @cached_property
    def _assessment(self) -> Assessment:
        """What `verify` measures of the result."""
        assert self.confirmed
        return self.evaluation.datapath.with_design(self.confirmed.best.design).assess()

    def headline(self) -> str:
        return self._assessment.headline() if self.confirmed else ""

    def checks(self) -> list[Check]:
        if self.confirmed is None:
            return [self._unmet()]
        source, design = self.evaluation.source, self.confirmed.best.design
        checks = [level_check(tally, self.limit) for tally in self.confirmed.tallies]
        checks += _verify_check(source, design) + source.final_checks(design)
        return [*checks, *self._assessment.use_checks(), *self.endurance]

    def _unmet(self) -> Check:
        """Why no formats were found."""
        evaluation, limit = self.evaluation, self.limit
        if not evaluation.valid.any():
            advice = "Run gammahw verify on it first."
            return Check("loss", "fail", None, limit, "dB", evaluation.why_none_counts(), advice)
        judge = next(entry.judge for entry in self.entries if not entry.variant.changes)
        wide = judge.candidate(judge.wide)
        if judge.locked and judge.would_pass_unlocked():
            names = ", ".join(f"formats.{name}" for name in judge.locked)
            detail = f"no words are wide enough beside the locked {names}"
            advice = "A run with those wide too passes: widen them, or give them locked = false."
        elif failed := [name for name in wide.faults if name != LUCK]:
            detail = f"even the widest words fail the {' and '.join(failed)} check of verify"
            advice = "Run gammahw verify for the cause."
        else:
            detail = (
                "even the widest words end too far from float to leave a margin under the limit"
            )
            advice = "The run hangs on tiny differences, so no format is the cause."
        return Check("loss", "fail", wide.loss, limit, "dB", detail, advice)


def optimum(
    datapath: Datapath,
    source: TestCases,
    limit: float,
    levels: Sequence[float],
    *,
    measure: Measure,
    saturate: bool,
    options: Sequence[str],
    seeds: int | None,
) -> Optimum:
    """The cheapest formats that lose at most `limit` at each of the rising `levels`."""
    # Rounding does most harm at the lowest level, so that gets the most cases.
    evaluation = CaseEvaluation(datapath, source, cases(4, levels) + cases(4, levels[:1], first=4))
    if not evaluation.valid.any():
        return Optimum(evaluation, limit)
    with progress.task("Searching formats"):
        plain = searched(evaluation, Terms(search_fraction(source) * limit, measure, saturate))
        entries = combined(plain, options)
    if (best := entries[0].best) is None:
        return Optimum(evaluation, limit, entries)
    count = seeds or (_SEEDS if source.pieces is None else max(2 * source.pieces, 8))
    hardening = Hardening(entries[0].judge, levels, limit)
    confirmed, endurance = hardening.confirmed(best.words, count), hardening.endurance
    if plain is not entries[0]:
        hardening = Hardening(plain.judge, levels, limit)
    uniform = plain.best and hardening.uniform(plain.best.words, confirmed)
    measured = plain.judge.measured
    if uniform and uniform.rank(measured) < confirmed.rank(measured):
        confirmed, entries = uniform, [plain, *(entry for entry in entries if entry is not plain)]
        endurance = hardening.endurance
    lasting = endurance.checks(confirmed.best.design)
    return Optimum(
        evaluation, limit, entries, confirmed, uniform.best if uniform else None, lasting
    )


def _verify_check(source: TestCases, design: Design) -> list[Check]:
    judged = [check for check in source.checks(design) if check.status != "not-run"]
    failed = [check.name for check in judged if check.status == "fail"]
    names = ", ".join(failed or [check.name for check in judged])
    detail = f"{'missed' if failed else 'met'} on the design's own data: {names}"
    advice = "Wider words did not fix it. Run gammahw verify on design.toml for the cause."
    return [Check.at_most("verify", len(failed), 0, detail=detail, advice=advice)] if judged else []
