"""The outcome of comparing RTL or a trace with the model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from gammahw.hwverify.closure import Closure
from gammahw.hwverify.comparison import Comparison
from gammahw.hwverify.golden import Coverage
from gammahw.hwverify.inner import InnerValue, inner_values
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
    closure: Closure | None = None

    @property
    def coverage(self) -> Sequence[Coverage]:
        """The cover points, which count only for a module."""
        return self.closure.coverage if self.closure else ()

    @cached_property
    def model_values(self) -> Sequence[InnerValue]:
        """The model's inner values at the first mismatch, if there is one."""
        found = self.comparison
        return (
            inner_values(found.hardware, found.vectors, found.first.sample) if found.first else ()
        )

    @property
    def checks(self) -> tuple[Check, ...]:
        """The comparison, and once a module passes that, its coverage."""
        if self.closure and self.check.status == "pass":
            return self.check, self.closure.check
        return (self.check,)

    @property
    def notes(self) -> Iterator[str]:
        """What the verdict covers."""
        found = self.comparison
        if self.check.status != "pass":
            return
        yield "This compares bits with the model; verify judges whether the design works."
        ports = found.hardware.outputs
        if absent := [port.name for port in ports if port.name not in found.capture.outputs]:
            yield f"Not compared: {', '.join(absent)}."
        if self.closure is None:
            yield f"It covers only the trace's {found.rows:,} rows."
        elif self.closure.waived:
            yield f"Waived: {'; '.join(self.closure.waived)}."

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
