"""The outcome of comparing RTL or a trace with the model."""

from collections.abc import Sequence
from dataclasses import dataclass

from gammahw.hwverify.comparison import Comparison
from gammahw.hwverify.golden import Coverage
from gammahw.results import Check


@dataclass(frozen=True, eq=False)
class Verdict:
    """A comparison with its diagnosis.

    `name` is that of the check, `title` says what was compared, and `remarks` how.
    """

    name: str
    title: str
    comparison: Comparison
    causes: tuple[str, ...]
    remarks: tuple[str, ...] = ()
    coverage: Sequence[Coverage] = ()

    @property
    def check(self) -> Check:
        found = self.comparison
        faults = [str(fault) for fault in (found.first, found.fault) if fault]
        agreed = f"{found.rows:,} rows of {', '.join(found.signals):.200} equal the model's"
        return Check.at_most(
            self.name,
            max(found.differing, bool(faults)),
            0,
            unit="rows",
            detail="; ".join(faults) or agreed,
            advice=f"Likely cause: {'; or '.join(self.causes)}." if self.causes else "",
        )
