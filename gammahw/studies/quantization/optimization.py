"""The result of `optimize`, with its checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.files import Content
from gammahw.graph.cost import Cost, cost
from gammahw.results import Check, Result
from gammahw.studies.quantization.bench import Bench
from gammahw.studies.quantization.confirmation import REQUIRED_SHARE, Tally
from gammahw.studies.quantization.hardening import Confirmed
from gammahw.studies.quantization.judge import Candidate, Measure, strained
from gammahw.studies.quantization.ranking import Entry
from gammahw.studies.subject import Subject, Trial

_STEADY = "Lower the steps, set adapt.normalize, or choose --level."


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Optimization(Result):
    """`design` has the chosen formats. If none pass, `confirmed` is None and it has its own."""

    kind = "optimize"

    subject: Subject
    limit_db: float
    measure: Measure
    entries: Sequence[Entry]
    """The design as it is and with each option that was tried, the chosen one first."""
    confirmed: Confirmed | None
    uniform: Candidate | None
    """The cheapest design with one length for all words that meets the same test."""
    concessions: Sequence[str]
    """How `design` asks less of `verify` than the given one did, and what no format can mend."""
    curves: tuple[Floats, Floats] | None
    """Block mean squares of one nominal run, in float and with the chosen formats."""
    every: int

    @property
    def cost(self) -> Cost:
        return cost(self.subject.graph(self.design))

    @property
    def given_cost(self) -> Cost:
        """With the formats that the design gave, or that were derived for it."""
        return cost(self.subject.graph(self.subject.design))

    @property
    def formats(self) -> dict[str, Any]:
        graph = self.subject.graph(self.design)
        return {name: graph.quantizers[name].format for name in graph.signals}

    def data(self) -> dict[str, Any]:
        confirmed, uniform = self.confirmed, self.uniform
        return {
            "max_loss_db": self.limit_db,
            "found": confirmed is not None,
            "formats": self.formats,
            "cost": cost_data(self.cost),
            "given_cost": cost_data(self.given_cost),
            "uniform": uniform
            and cost_data(uniform.cost)
            | {"bits": max(form.bits for form in uniform.words.values()), "formats": uniform.words},
            "changes": self.entries[0].variant.changes if confirmed else {},
            "options": [entry_data(entry) for entry in self.entries],
            "confirmation": confirmed and confirmed.tallies,
            "confirmed_on_unseen_data": bool(confirmed and confirmed.unseen),
            "concessions": self.concessions,
            "notes": self.subject.notes,
        }

    def attachments(self, folder: Path) -> dict[str, Content]:
        return self.subject.attachments()


def cost_data(found: Cost) -> dict[str, Any]:
    return {
        name: getattr(found, name)
        for name in ("area", "register_bits", "multipliers", "table_bits")
    }


def entry_data(entry: Entry) -> dict[str, Any]:
    option, best = entry.variant, entry.best
    found = cost_data(best.cost) | {"loss_db": best.loss, "formats": best.words} if best else {}
    head = {"option": option.name, "changes": option.changes, "found": best is not None}
    return head | {"float_loss_db": option.float_loss_db} | found


def concluded(
    given: Design,
    bench: Bench,
    limit: float,
    measure: Measure,
    entries: Sequence[Entry],
    confirmed: Confirmed | None,
    uniform: Candidate | None,
    inputs: tuple[Path, ...],
) -> Optimization:
    subject, curves, concessions = bench.subject, None, []
    if confirmed is None:
        design = subject.design.updated({"limits.adaptation": given.limits.adaptation})
        checks = [_unmet(bench, entries, limit)]
    else:
        design, concessions = (
            confirmed.best.design,
            _concessions(given, subject.design, confirmed.best.design),
        )
        checks = [_level_check(tally, confirmed, limit) for tally in confirmed.tallies]
        checks += _verify_check(subject, design) + subject.final_checks(design)
        concessions += subject.caveats()
        one = Bench(subject, [Trial(0)])
        scores = (one.floating.score, next(one.paired([design])).trace.score)
        if scores[0] is not None and scores[1] is not None and subject.watched:
            curves = scores[0][0], scores[1][0]
    return Optimization(
        design=design,
        checks=tuple(checks),
        inputs=inputs,
        subject=subject,
        limit_db=limit,
        measure=measure,
        entries=entries,
        confirmed=confirmed,
        uniform=uniform,
        concessions=concessions,
        curves=curves,
        every=bench.batch.every,
    )


def _unmet(bench: Bench, entries: Sequence[Entry], limit: float) -> Check:
    """Why no formats were found."""
    if not bench.valid.any():
        calm = not (bench.unstable | bench.touchy).any()
        advice = "Give a signal that the design can learn" if calm else "Lower the steps"
        advice += ", and run `gammahw verify` on it first."
        return Check("loss", "fail", None, limit, "dB", bench.why_void(), advice)
    search = next(entry.search for entry in entries if not entry.variant.changes)
    wide = search.judge([search.wide])[0]
    if wide and wide.faults:
        detail = f"even the widest words fail the {' and '.join(wide.faults)} check of verify"
        advice = "Run `gammahw verify` for the cause, or loosen that key of [limits]."
    else:
        detail = "even the widest words lose too much to leave a margin under the limit"
        advice = "The run hangs on tiny differences. Lower the steps, or raise --max-loss-db."
    return Check("loss", "fail", wide.loss if wide else None, limit, "dB", detail, advice)


def _level_check(tally: Tally, confirmed: Confirmed, limit: float) -> Check:
    name, counted = f"yield at {tally.level:g}×", tally.judged + tally.unstable
    ran = counted + tally.touchy
    detail = f"{tally.passes} of {ran} trials lose at most {limit:g} dB"
    if tally.unstable:
        detail += f"; {tally.unstable} run away even in float"
    if tally.touchy:
        detail += f"; in {tally.touchy} even wide words do not follow float"
    if void := tally.trials - ran:
        detail += f"; in {void} more, float learns nothing"
    if tally.met and (doubt := _doubt(tally, confirmed)):
        return Check(name, "not-run", None, REQUIRED_SHARE, "", f"{detail}. {doubt}")
    detail += f": a yield of at least {tally.least_yield:.1%} at {tally.confidence:.0%} confidence"
    if tally.independent < counted:
        detail += (
            f", from {tally.independent} independent piece{'s' * (tally.independent > 1)} of data"
        )
    if tally.met:
        return Check(name, "pass", tally.passes / ran, REQUIRED_SHARE, "", detail)
    if tally.unstable:
        advice = f"No format mends that. {_STEADY}"
    else:
        advice = "Wider words did not mend it. Lower the steps, or raise --max-loss-db."
    return Check(name, "fail", tally.passes / ran, REQUIRED_SHARE, "", detail, advice)


def _doubt(tally: Tally, confirmed: Confirmed) -> str:
    """Why a count that is met shows nothing, if it does not."""
    if not tally.shown:
        return f"The filter is too near to instability for any format to be judged. {_STEADY}"
    if 2 * (tally.judged + tally.unstable) < tally.trials:
        return "That leaves too few to judge."
    if not confirmed.unseen:
        return "But this data was needed to repair the design: give another --validate file."
    return ""


def _verify_check(subject: Subject, design: Design) -> list[Check]:
    strains = subject.strains([design], whole=True)
    if not strains:
        return []
    failed = strained(strains)
    detail = (
        f"{'missed' if failed else 'met'} on the design's own data: {', '.join(failed or strains)}"
    )
    advice = "Wider words did not mend it. `gammahw verify` on design.toml gives the cause."
    return [Check.at_most("verify", len(failed), 0, detail=detail, advice=advice)]


def _concessions(given: Design, completed: Design, design: Design) -> list[str]:
    clipped = [
        name
        for name, signal in design.formats.signals
        if signal.allow_overflow and not completed.formats[name].allow_overflow
    ]
    said = []
    if clipped:
        said.append(
            f"allow_overflow is set for {', '.join(clipped)}. Such a signal only steers the "
            "learning, and saturates on purpose; that can slow the start. --no-saturate forbids it."
        )
    if not np.isclose(design.limits.adaptation, given.limits.adaptation):
        said.append(
            f"limits.adaptation is raised to the {design.limits.adaptation:g} dB asked for."
        )
    return said
