"""Rerun the experiments of the two papers, and set each claim beside the result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar

from gammahw import progress
from gammahw.arguments import checked
from gammahw.errors import InputError, unknown
from gammahw.experiments.findings import Claim, Finding
from gammahw.experiments.prediction import DESIGN
from gammahw.results import Result

EXPERIMENTS = (
    "kernels", "continuous", "gradients", "sinusoids", "identification", "prediction", "warping",
    "pulse", "aliasing",
)  # fmt: skip
MAX_SEEDS = 300


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PapersResult(Result):
    """The checks are on our own computing. `design` is the Mackey-Glass predictor's."""

    kind: ClassVar[str] = "papers"

    findings: Mapping[str, Finding]

    @property
    def claims(self) -> list[Claim]:
        return [claim for finding in self.findings.values() for claim in finding.claims]

    def data(self) -> dict[str, Any]:
        return {"claims": self.claims}


@checked
def papers(only: Sequence[str] = EXPERIMENTS, *, seeds: int = 30) -> PapersResult:
    """Rerun the papers' experiments, and judge each of their claims.

    Args:
        only: The experiments to run; by default all. `kernels` always runs.
        seeds: The random trials for each result. Experiments that train whole networks take a
            third of this, and the pulse task twice as many.

    Raises:
        InputError: An experiment is unknown, or `seeds` is out of range.
    """
    for name in only:
        if name not in EXPERIMENTS:
            raise unknown("experiment", name, EXPERIMENTS)
    if not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"seeds should be 1 to {MAX_SEEDS}, not {seeds}")
    names = [name for name in EXPERIMENTS if name in only or name == "kernels"]
    findings = {}
    with progress.task("Running the experiments", len(names)) as advance:
        for name in names:
            findings[name] = import_module(f"gammahw.experiments.{name}").run(seeds)
            advance(1)
    checks = tuple(check for finding in findings.values() for check in finding.checks)
    return PapersResult(design=DESIGN, checks=checks, findings=findings)
