"""Choosing a filter's memory, order, bulk delay and parameters from its data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gammahw.arguments import checked
from gammahw.commands.init import default_design
from gammahw.commands.loading import load_design
from gammahw.datapaths.data import Data
from gammahw.design import Design, DesignLike, design_text
from gammahw.design.filter import MAX_BULK_DELAY
from gammahw.design.limits import FLOOR
from gammahw.errors import InputError
from gammahw.files import Content
from gammahw.memories import memory_names, memory_type
from gammahw.results import Check, Result
from gammahw.signals.rate import rate_data, rate_text
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.studies.assessment import LEARNED_FILE
from gammahw.studies.filters.datapath import FilterDatapath
from gammahw.studies.structure import verdict
from gammahw.studies.structure.candidate import Candidate
from gammahw.studies.structure.fitted import Fitted, fitted
from gammahw.studies.structure.template import load_template

_FLOOR_DB = 10 * math.log10(FLOOR)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Fitting(Result):
    """The filter that suits a record. `design` is complete, and adapts from zero weights.

    Attributes:
        found: All that the search and the runs found.
    """

    kind = "fit"

    found: Fitted

    @property
    def chosen(self) -> Candidate:
        return self.found.chosen

    @property
    def candidates(self) -> Sequence[Candidate]:
        """All that were judged, by memory and then by order."""
        return self.found.candidates

    @property
    def learned(self) -> Design | None:
        """The same filter, complete, and frozen at the least-squares weights.

        None if it predicts or tracks, and is of no use frozen.
        """
        return None if self.found.frozen_defect else self.found.learned.design

    def attachments(self, folder: Path) -> dict[str, Content]:
        files = self.found.runs.datapath.attachments(folder)
        return files | {LEARNED_FILE: design_text(self.learned, folder)} if self.learned else files

    def data(self) -> dict[str, Any]:
        stimulus, rival = self.found.runs.datapath.stimulus, self.found.runs.long_filter
        signal = {"label": stimulus.label, "samples": len(stimulus.u)}
        return {
            "target_db": self.found.goal.target_db,
            "chosen": self.chosen.data(),
            "candidates": [each.data() for each in self.candidates],
            "long_filter": rival and rival._asdict(),
            "signal": signal | rate_data(self.design),
        }


@checked
def fit(
    design: DesignLike | None = None,
    input: SignalLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
    target_db: float | None = None,
    memories: Sequence[str] = (),
    max_delay: int = MAX_BULK_DELAY,
) -> Fitting:
    """Choose the memory, order, bulk delay and parameters that need the fewest multiplications.

    Args:
        design: A design, its tables, or its file, for its `[signal]` or `[target]` and its other
            settings. It need not have `[filter]`, which is chosen anew with its steps and formats.
        input: A path, `Signal` or array in place of the design's input.
        desired: The same for the desired signal. With none, the filter predicts its input.
        input_column: The header or number of the input's column, in a file that has several.
        desired_column: The same for the desired signal.
        target_db: The error to reach, in dB of the desired signal's variance. By default
            `limits.performance`; with neither, the error past which more taps gain little.
        memories: The names of the memories to search. By default, all.
        max_delay: The longest bulk delay to try, in samples.

    Raises:
        InputError: The design, a signal or an option cannot be used, or the record is too short.
    """
    template = fit_template(design, has_signal=input is not None or desired is not None)
    target_db = template.limits.performance if target_db is None else target_db
    if target_db is not None and not _FLOOR_DB < target_db < 0:
        raise InputError(
            f"the target is an error between {_FLOOR_DB:g} and 0 dB, such as -30, not {target_db:g}"
        )
    if not 0 <= max_delay <= MAX_BULK_DELAY:
        raise InputError(f"max_delay goes from 0 to {MAX_BULK_DELAY:,} samples, not {max_delay:,}")
    asked = {memory_type(name.strip().lower()) for name in memories}
    kinds = [kind for kind in map(memory_type, memory_names()) if kind in asked or not asked]

    data = Data(input, desired, input_column, desired_column)
    datapath = FilterDatapath.load(template.updated({"limits.performance": target_db}), data)
    found = fitted(datapath, kinds, target_db, max_delay)
    checks = verdict.checks(found)
    return Fitting(
        design=found.runs.design,
        checks=tuple(checks),
        inputs=template.input_files(),
        headline=_headline(found, checks),
        verdict_notes=_notes(found, checks),
        found=found,
    )


def fit_template(design: DesignLike | None, *, has_signal: bool) -> Design:
    """What `fit` keeps of a design, or starts from if there is none."""
    given = default_design(has_signal=has_signal) if design is None else design
    return load_design(load_template(given))


def _headline(found: Fitted, checks: Sequence[Check]) -> str:
    chosen, target_db = found.chosen, found.goal.target_db
    reaches = (
        f"{chosen.structure} reaches {chosen.mse_db:.1f} dB with {chosen.multipliers} "
        "multiplications a sample."
    )
    if all(check.status != "fail" for check in checks):
        rivals = {each.structure.memory for each in found.candidates} - {chosen.structure.memory}
        if rivals and not chosen.structure.values:
            return f"The FIR wins: {reaches}"
        return reaches[0].upper() + reaches[1:]
    if target_db is None:
        return f"No filter is of use on this record. At best, {reaches}"
    return f"The target of {target_db:g} dB cannot be met: {reaches}"


def _notes(found: Fitted, checks: Sequence[Check]) -> tuple[str, ...]:
    design = found.runs.design
    notes = ["It judges the error alone: run gammahw verify on design.toml for the rest."]
    if all(check.status != "fail" for check in checks):
        notes += filter(None, [verdict.convergence_note(found)])
    notes += filter(None, [found.frozen_defect])
    if design.target and not design.signal.sample_rate:
        notes.append(f"The target is sampled at {rate_text(None)}: set signal.sample_rate.")
    return tuple(notes)
