"""The course of `optimize`: steady the steps, search, harden, confirm, and judge the result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from gammahw import progress
from gammahw.datapaths.assessment import Assessment
from gammahw.datapaths.cases import TestCases, cases
from gammahw.datapaths.protocol import Datapath
from gammahw.design import Design
from gammahw.design.formats import PORTS
from gammahw.results import Check
from gammahw.studies.adaptation.steps import steadied
from gammahw.studies.evaluate import CaseEvaluation
from gammahw.studies.ranges import merged_peaks
from gammahw.studies.wordlength.confirmation import REQUIRED_YIELD, Tally
from gammahw.studies.wordlength.hardening import Confirmed, Hardening, search_fraction
from gammahw.studies.wordlength.judge import Candidate, Measure, Terms
from gammahw.studies.wordlength.options import Entry, combined, searched

_SEEDS = 60
"""So many passes in a row show a yield of 95% at 95% confidence."""
_SPARE = 1.2
"""Steps must be stable this far above the loudest level, for data that the few cases lack."""


@dataclass(frozen=True, eq=False)
class Optimum:
    """What the search found.

    Attributes:
        evaluation: The search's first cases.
        entries: The design as it is and with each option that was tried, the chosen one first.
        confirmed: None if no formats pass.
        uniform: The cheapest design with one length for all words that meets the same test.
    """

    evaluation: CaseEvaluation
    limit: float
    entries: Sequence[Entry] = ()
    confirmed: Confirmed | None = None
    uniform: Candidate | None = None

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
        checks = [
            level_check(tally, self.confirmed.unseen, self.limit)
            for tally in self.confirmed.tallies
        ]
        checks += _verify_check(source, design) + source.final_checks(design)
        return checks + self._assessment.use_checks()

    def _unmet(self) -> Check:
        """Why no formats were found."""
        evaluation, limit = self.evaluation, self.limit
        if not evaluation.valid.any():
            advice = "Run `gammahw verify` on it first."
            return Check("loss", "fail", None, limit, "dB", evaluation.why_none_counts(), advice)
        judge = next(entry.judge for entry in self.entries if not entry.variant.changes)
        wide = judge.candidate(judge.wide)
        if judge.locked and judge.would_pass_unlocked():
            names = ", ".join(f"formats.{name}" for name in judge.locked)
            detail = f"no words are wide enough beside the locked {names}"
            advice = "A run with those wide too passes: widen them, or give them locked = false."
        elif wide.faults:
            detail = f"even the widest words fail the {' and '.join(wide.faults)} check of verify"
            advice = "Run `gammahw verify` for the cause."
        else:
            detail = "even the widest words lose too much to leave a margin under the limit"
            advice = "The run hangs on tiny differences, so no format is the cause."
        return Check("loss", "fail", wide.loss, limit, "dB", detail, advice)


def carried_levels(
    datapath: Datapath, source: TestCases, levels: Sequence[float]
) -> tuple[tuple[float, ...], list[str]]:
    """The levels, with none louder than the locked formats can carry, and a remark if any was."""
    formats, signals = datapath.design.formats, datapath.graph.signals
    names = [name for name in PORTS if name in signals and formats.is_locked(name)]
    if not names or levels[-1] <= 1:
        return tuple(levels), []
    # The confirmation must fit through the ports too. Case i is on unseen piece i.
    chosen = cases(8) + cases(2 * (source.pieces or 0), unseen=True)
    batches = (chosen[first : first + 16] for first in range(0, len(chosen), 16))
    peaks = merged_peaks(*(CaseEvaluation(datapath, source, each).peaks() for each in batches))
    quantizers = formats.quantizers()
    room = {name: quantizers[name].format.max / (_SPARE * peaks[name] or 1e-30) for name in names}
    name = min(room, key=room.__getitem__)
    if (top := max(math.floor(10 * room[name]) / 10, 1.0)) >= levels[-1]:
        return tuple(levels), []
    said = f"The locked formats.{name} would clip a louder signal, so the top level is {top:g}×."
    return tuple(sorted({min(level, top) for level in levels})), [said]


def steadied_at(datapath: Datapath, source: TestCases, level: float) -> tuple[Datapath, list[str]]:
    """With the derived steps lowered as little as keeps float stable at `level`, and a remark.

    They stay if that would cost more than the limit on loss at the nominal level.
    """
    design, keys = datapath.design, [key for key in datapath.steps if key in datapath.notes]
    if level <= 1 or not keys:
        return datapath, []
    if not (lower := steadied(design, keys, source.batch(cases(8, (_SPARE * level,))))):
        return datapath, []
    nominal = CaseEvaluation(datapath, source, cases(8))
    losses = nominal.losses([design.updated(lower)], "float")[0, nominal.valid]
    loss = max(float(losses.mean()), 0.0) if len(losses) else 0.0
    settings = " and ".join(f"{key} = {step:g}" for key, step in lower.items())
    said = f"Float is stable at {level:g}× the level only with {settings}, below what is derived."
    if loss <= design.limits.adaptation:
        datapath = datapath.with_design(design.updated(lower))
        said += f" design.toml has that, which costs {loss:.2f} dB at the nominal level."
    else:
        said += f" That would cost {loss:.2f} dB at the nominal level, so it is not taken."
    return datapath, [f"{said} adapt.normalize, or a lower --level, would spare it."]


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
    confirmed = hardening.confirmed(best.words, count)
    if plain is not entries[0]:
        hardening = Hardening(plain.judge, levels, limit)
    uniform = plain.best and hardening.uniform(plain.best.words, confirmed)
    measured = plain.judge.measured
    if uniform and measured(uniform.best.design) < measured(confirmed.best.design):
        confirmed, entries = uniform, [plain, *(entry for entry in entries if entry is not plain)]
    return Optimum(evaluation, limit, entries, confirmed, uniform.best if uniform else None)


def level_check(tally: Tally, unseen: bool, limit: float) -> Check:
    """The yield at one level."""
    name, counted = f"yield at {tally.level:g}×", tally.judged + tally.unstable
    ran = counted + tally.touchy
    detail = f"{tally.passes} of {ran} cases lose at most {limit:g} dB"
    if tally.unstable:
        detail += f"; {tally.unstable} run away even in float"
    if tally.touchy:
        detail += f"; in {tally.touchy} even wide words do not follow float"
    if idle := tally.trials - ran:
        detail += f"; in {idle} more, float learns nothing"
    if tally.met and (doubt := _doubt(tally, unseen)):
        return Check(name, "not-run", None, REQUIRED_YIELD, "", f"{detail}. {doubt}")
    detail += f": a yield of at least {tally.least_yield:.1%} at {tally.confidence:.0%} confidence"
    if tally.independent < counted:
        pieces = "piece" if tally.independent == 1 else "pieces"
        detail += f", from {tally.independent} independent {pieces} of data"
    if tally.met:
        return Check(name, "pass", tally.passes / ran, REQUIRED_YIELD, "", detail)
    if tally.unstable:
        advice = "No format fixes that: the steps are too large for this level."
    else:
        advice = "Wider words did not fix it."
    return Check(name, "fail", tally.passes / ran, REQUIRED_YIELD, "", detail, advice)


def _doubt(tally: Tally, unseen: bool) -> str:
    """Why a count that is met shows nothing, if it does not."""
    if not tally.shown:
        return "The design is too near to instability at this level for any format to be judged."
    if 2 * (tally.judged + tally.unstable) < tally.trials:
        return "That leaves too few to judge."
    if not unseen:
        return "But this data was needed to repair the design: give unseen data with --validate."
    return ""


def _verify_check(source: TestCases, design: Design) -> list[Check]:
    judged = [check for check in source.checks(design) if check.status != "not-run"]
    failed = [check.name for check in judged if check.status == "fail"]
    names = ", ".join(failed or [check.name for check in judged])
    detail = f"{'missed' if failed else 'met'} on the design's own data: {names}"
    advice = "Wider words did not fix it. `gammahw verify` on design.toml gives the cause."
    return [Check.at_most("verify", len(failed), 0, detail=detail, advice=advice)] if judged else []
