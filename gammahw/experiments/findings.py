"""What an experiment hands to the report: claims with verdicts, and the numbers behind them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gammahw.results import Check

Verdict = Literal["holds", "does not hold", "unclear"]


@dataclass(frozen=True)
class Claim:
    source: str
    claim: str
    result: str
    verdict: Verdict


@dataclass(frozen=True)
class Panel:
    """One set of axes, with each curve's (x, y) by its label."""

    title: str
    x_label: str
    y_label: str
    curves: Mapping[str, tuple[ArrayLike, ArrayLike]]


@dataclass(frozen=True)
class Finding:
    """`checks` are on our own computing. They do not depend on whether a claim holds."""

    title: str
    method: str
    claims: Sequence[Claim]
    panels: Sequence[Panel] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    checks: Sequence[Check] = ()


def judged(holds: bool | np.bool_) -> Verdict:
    return "holds" if holds else "does not hold"


def by_majority(outcomes: ArrayLike) -> Verdict:
    """A claim holds if it does in 80% of the trials, and does not if it fails in half."""
    fraction = np.mean(outcomes)  # type: ignore[arg-type]
    return "holds" if fraction >= 0.8 else "does not hold" if fraction <= 0.5 else "unclear"


def tally(outcomes: ArrayLike) -> str:
    return f"{np.count_nonzero(outcomes)} of {np.size(outcomes)}"
