"""The cheapest formats for a design, and for each of its options, under one test."""

from collections.abc import Sequence
from dataclasses import dataclass

from gammahw import progress
from gammahw.studies.quantization.bench import Bench
from gammahw.studies.quantization.judge import Candidate, Judge, Measure
from gammahw.studies.quantization.options import Variant, variant
from gammahw.studies.quantization.search import Search
from gammahw.studies.quantization.words import wide_design, words_of

AS_DESIGNED = "as designed"
_HEADROOM = 1.2


@dataclass(frozen=True, eq=False)
class Entry:
    """`best` is None if no formats pass."""

    variant: Variant
    search: Search
    best: Candidate | None


@dataclass(frozen=True)
class Contest:
    """The terms on which designs are searched: see `Judge`."""

    bench: Bench
    limit: float
    measure: Measure = "area"
    saturate: bool = True
    strains: bool = True

    def entry(self, option: Variant | None = None, near: Candidate | None = None) -> Entry:
        """A quick search for an option, or for the design as it is; `near` may shorten it."""
        subject = self.bench.subject
        option = option or Variant(AS_DESIGNED, subject.design, {}, 0.0)
        terms = {"saturate": self.saturate, "strains": self.strains}
        judge = Judge(self.bench, option.design, self.limit, measure=self.measure, **terms)
        if option.float_loss_db > self.limit:
            return Entry(option, Search(judge, words_of(subject.graph(option.design))), None)
        wide = wide_design(self.bench, option.design, self.limit, headroom=_HEADROOM)
        search = Search(judge, words_of(subject.graph(wide)))
        return Entry(
            option,
            search,
            search.cheapest(near.words if near else None) if self.bench.valid.any() else None,
        )

    def ranked(self, base: Entry, names: Sequence[str]) -> list[Entry]:
        """`base`, and `base` with each of those options that apply, cheapest first."""
        entries = [base]
        with progress.task("Trying options", len(names)) as advance:
            for name in names:
                if option := variant(self.bench, base.variant.design, name):
                    changes = {**base.variant.changes, **option.changes}
                    label = name if not base.variant.changes else f"{base.variant.name} + {name}"
                    entries.append(
                        self.entry(
                            Variant(label, option.design, changes, option.float_loss_db), base.best
                        )
                    )
                advance(1)
        return sorted(entries, key=self.rank)

    def rank(self, entry: Entry) -> tuple[float, ...]:
        if entry.best is None:
            return (1, entry.variant.float_loss_db)
        return (0, *entry.search.judge.price(entry.best)[:2])
