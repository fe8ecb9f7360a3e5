"""What every job returns: checks, a verdict, and the design that reproduces it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import gammahw
from gammahw.design import Design
from gammahw.files import Content, PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Status = Literal["pass", "fail", "not-run"]
Verdict = Literal["PASSED", "FAILED", "INCOMPLETE"]


@dataclass(frozen=True)
class Check:
    """One measured value compared with its limit.

    `detail` says what was measured, or why it was not; `advice` says what to change on a failure.
    A check that does not apply, or that the user turned off, is left out, since "not-run" makes
    the verdict INCOMPLETE.
    """

    name: str
    status: Status
    value: float | None = None
    limit: float | None = None
    unit: str = ""
    detail: str = ""
    advice: str = ""

    @classmethod
    def at_most(cls, name: str, value: float, limit: float, **text: str) -> "Check":
        """Passes if `value` is finite and no more than `limit`."""
        return cls._judged(name, float("-inf") < value <= limit, value, limit, text)

    @classmethod
    def at_least(cls, name: str, value: float, limit: float, **text: str) -> "Check":
        """Passes if `value` is finite and no less than `limit`."""
        return cls._judged(name, limit <= value < float("inf"), value, limit, text)

    @classmethod
    def _judged(
        cls, name: str, good: bool, value: float, limit: float, text: dict[str, str]
    ) -> "Check":
        words = {**text, "advice": ""} if good else text
        return cls(name, "pass" if good else "fail", float(value), float(limit), **words)


class Shown:
    """Something that has figures, and that a notebook displays as a page."""

    kind: ClassVar[str]
    """Names the module in `report.pages` that shows it."""

    # Presentation lives above this module, so it is reached through the package's public names.

    def figures(self) -> "dict[str, Figure]":
        """The page's Matplotlib figures, drawn anew, by name."""
        return gammahw.figures(self)

    def _repr_html_(self) -> str:
        return gammahw.render_html(self, fragment=True)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(Shown):
    """The outcome of a job. `design` has every derived value filled in."""

    design: Design
    checks: tuple[Check, ...]
    inputs: tuple[Path, ...] = ()
    """Files that the job read beside those that the design names; none is ever overwritten."""
    headline: str = ""
    """The finding that leads the summary, in every form of the report."""
    verdict_notes: tuple[str, ...] = ()
    """Sentences for the verdict's own line: what it does not cover, and what it assumes."""

    @property
    def verdict(self) -> Verdict:
        """FAILED if a check failed, else INCOMPLETE if one could not be judged, else PASSED."""
        if any(check.status == "fail" for check in self.checks):
            return "FAILED"
        return "PASSED" if self.complete else "INCOMPLETE"

    @property
    def passed(self) -> bool:
        """Every check that applies ran and passed."""
        return self.verdict == "PASSED"

    @property
    def complete(self) -> bool:
        """Every check that applies did run."""
        return all(check.status != "not-run" for check in self.checks)

    def check(self, name: str) -> Check:
        """The check of that name."""
        return {check.name: check for check in self.checks}[name]

    def data(self) -> dict[str, Any]:
        """What `report.json` holds beside the verdict and the checks."""
        return {}

    def attachments(self, folder: Path) -> dict[str, Content]:
        """Further files for the report's `folder`, by relative name."""
        return {}

    def parts(self) -> "Mapping[str, Result]":
        """Results that are saved with this one, each in a subfolder of its name."""
        return {}

    def save(self, folder: PathLike, *, force: bool = False) -> list[Path]:
        """Write the report and its attachments, and give their paths.

        Args:
            folder: Where to write. It is made if need be.
            force: Replace files that gammahw did not write, or that were changed since.

        Raises:
            InputError: The folder cannot be written, or a file is in the way.
        """
        return gammahw.write_report(self, folder, force=force)

    def __repr__(self) -> str:
        checks = ", ".join(f"{check.name}: {check.status}" for check in self.checks)
        return f"<{type(self).__name__} {self.verdict} ({checks})>"
