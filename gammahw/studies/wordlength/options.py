"""A design with each remedy, gradient form or sign rule, and the cheapest formats for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gammahw.datapaths.choices import with_choices
from gammahw.design import Design
from gammahw.engines.parallel import in_parallel
from gammahw.errors import unknown
from gammahw.studies.adaptation.steps import Start, Tuning, octave, tuned
from gammahw.studies.evaluate import CaseEvaluation, worst
from gammahw.studies.wordlength.judge import Candidate, Judge, Terms, cost_data

GRADIENTS = ("ladder", "tap", "last-tap")
REMEDIES = ("stochastic", "error-feedback", "normalize")
RULES = ("sign-error", "sign-sign")
OPTIONS = (*REMEDIES, *GRADIENTS, *RULES)
AS_DESIGNED = "as designed"

_GROUPS = {"all": OPTIONS, "gradient": GRADIENTS, "remedies": REMEDIES, "rules": RULES}
_AT_ONCE = 3
"""A third of a search is Python, which holds the GIL, so more threads would only wait."""
_BOLDER = 3
"""Octaves above the derived steps that an option's aim for: a smaller step takes more bits."""


@dataclass(frozen=True, eq=False)
class Variant:
    """A design with an option, and its worst float loss against the original."""

    name: str
    design: Design
    changes: Mapping[str, Any]
    float_loss_db: float


@dataclass(frozen=True, eq=False)
class Entry:
    """A variant with its cheapest formats. `best` is None if none pass."""

    variant: Variant
    judge: Judge
    best: Candidate | None

    @property
    def rank(self) -> tuple[float, ...]:
        if self.best is None:
            return (1, self.variant.float_loss_db)
        return (0, *self.judge.search.price(self.best.words)[:2])

    def data(self) -> dict[str, Any]:
        """For `report.json`."""
        option, best = self.variant, self.best
        found = (
            cost_data(best.cost) | {"loss_db": best.loss, "formats": best.formats} if best else {}
        )
        head = {"option": option.name, "changes": option.changes, "found": best is not None}
        return head | {"float_loss_db": option.float_loss_db} | found


def named_options(names: Sequence[str]) -> list[str]:
    """The options that some names, of options or of groups, stand for."""
    found: list[str] = []
    for name in (name.strip().lower().replace("_", "-") for name in names):
        if name not in OPTIONS and name not in _GROUPS:
            raise unknown("option", name, [*OPTIONS, *_GROUPS])
        found += _GROUPS.get(name, (name,))
    return list(dict.fromkeys(found))


def searched(
    evaluation: CaseEvaluation,
    terms: Terms,
    option: Variant | None = None,
    near: Candidate | None = None,
) -> Entry:
    """The search for an option, or for the design as it is. `near` may shorten it."""
    option = option or Variant(AS_DESIGNED, evaluation.reference, {}, 0.0)
    judge, best = Judge(evaluation, option.design, terms), None
    if option.float_loss_db <= terms.limit:
        best = judge.cheapest(near.words if near else None)
    return Entry(option, judge, judge.candidate(best) if best else None)


def ranked(base: Entry, names: Sequence[str]) -> list[Entry]:
    """`base`, and `base` with each of those options that apply, cheapest first."""
    judge = base.judge

    def tried(at: int, _: int) -> Entry | None:
        option = variant(judge.evaluation, base.variant, names[at])
        return searched(judge.evaluation, judge.terms, option, base.best) if option else None

    entries = in_parallel("Trying options", len(names), tried, most=_AT_ONCE)
    return sorted([base, *filter(None, entries)], key=lambda entry: entry.rank)


def combined(base: Entry, names: Sequence[str]) -> list[Entry]:
    """Each option alone, then the best one with each further one that helped, cheapest first."""
    entries = ranked(base, names)
    helped = [entry.variant.name for entry in entries[: entries.index(base)] if entry.best]
    taken = helped[:1]
    for name in helped[1:]:
        if not any(name in group and set(taken) & set(group) for group in (GRADIENTS, RULES)):
            leader = entries[0]
            entries = sorted({*entries, *ranked(leader, [name])}, key=lambda entry: entry.rank)
            if entries[0] is not leader:
                taken.append(name)
    return entries


def variant(evaluation: CaseEvaluation, base: Variant, name: str) -> Variant | None:
    """`base` with an option; None if it has that already, or has nothing for it to act on."""
    changes = evaluation.datapath.with_design(base.design).option(name)
    if (design := base.design.updated(changes)) == base.design:
        return None
    if any(key.startswith("adapt.") for key in changes):
        design, changes = _retuned(evaluation, design, changes)
    loss = float(worst(evaluation.losses([design], "float")[0]))
    label = f"{base.name} + {name}" if base.changes else name
    return Variant(label, design, {**base.changes, **changes}, loss)


def _retuned(
    evaluation: CaseEvaluation, design: Design, changes: dict[str, Any]
) -> tuple[Design, dict[str, Any]]:
    """The design of a changed algorithm with steps that suit it, and what else it lacks."""
    keys = list(evaluation.datapath.steps)
    if "adapt.gradient" in changes:
        keys = [key for key in keys if key != "adapt.weight_step"]
    # Without formats, or the steps would be chosen to suit words that the search will replace.
    opened = design.updated({**dict.fromkeys(keys), "formats": None})
    guess = evaluation.datapath.with_design(opened).with_values()
    usual = {key: octave(guess.design.value(key)) + _BOLDER for key in keys}
    # Beating the original earns nothing: it would be spent on bits, and credited to the option.
    # The cases are louder than the record already, so the steps need no further margin.
    tuning = Tuning(
        guess.design, evaluation.batch, [Start({}, usual)], evaluation.float_db[:, 0], margin=0
    )
    adapt = with_choices(guess.design, tuned(tuning)).to_dict()["adapt"]
    added = {
        f"adapt.{key}": value
        for key, value in adapt.items()
        if design.value(f"adapt.{key}") != value
    }
    steps = {key: adapt[key.removeprefix("adapt.")] for key in keys}
    return guess.with_design(design.updated(added)).with_formats().design, changes | added | steps
