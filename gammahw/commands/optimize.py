"""The cheapest word lengths that keep the loss under a limit, confirmed on unseen data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gammahw.arguments import checked
from gammahw.arrays import Floats
from gammahw.commands.loading import load_design
from gammahw.commands.options import listed, loss_limit
from gammahw.datapaths.cases import Case, TestCases
from gammahw.datapaths.data import Data
from gammahw.datapaths.ports import with_error_operand
from gammahw.datapaths.protocol import Datapath
from gammahw.design import Design, DesignLike, adapts
from gammahw.design.formats import ERROR_OPERAND
from gammahw.errors import InputError, unknown
from gammahw.files import Content
from gammahw.graph.cost import Cost, cost
from gammahw.graph.devices import device_named
from gammahw.graph.formats import Format
from gammahw.networks.training_data import DataLike
from gammahw.results import Result
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.studies.derive import datapath_type
from gammahw.studies.wordlength.hardening import Confirmed
from gammahw.studies.wordlength.judge import Candidate, Measure, cost_data
from gammahw.studies.wordlength.levels import carried_levels, steadied_at
from gammahw.studies.wordlength.optimization import Optimum, optimum
from gammahw.studies.wordlength.options import Entry, named_options
from gammahw.studies.wordlength.words import words_of

LEVELS = (0.5, 1.0, 2.0)
MAX_LEVELS, MAX_SEEDS = 8, 10_000
_MEASURES: dict[str, Measure] = {"area": "area", "registers": "registers"}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Optimization(Result):
    """`design` has the chosen formats. If none pass, `confirmed` is None and it has its own.

    Attributes:
        datapath: With the formats that the design gave, or that were derived for it.
        entries: The design as it is and with each option that was tried, the chosen one first.
        uniform: The cheapest design with one length for all words that meets the same test.
        concessions: How `design` asks less of `verify` than the given one did, and what no format
            can fix.
        curves: The error in each block of one nominal run, in float and with the chosen formats.
        every: The samples in such a block.
    """

    kind = "optimize"

    datapath: Datapath
    test_cases: TestCases
    limit_db: float
    measure: Measure
    entries: Sequence[Entry]
    confirmed: Confirmed | None
    uniform: Candidate | None
    concessions: Sequence[str]
    curves: tuple[Floats, Floats] | None
    every: int

    @property
    def cost(self) -> Cost:
        return cost(self.datapath.core.graph(self.design))

    @property
    def given_cost(self) -> Cost:
        return cost(self.datapath.graph)

    @property
    def formats(self) -> dict[str, Format]:
        return words_of(self.datapath.core.graph(self.design))

    def data(self) -> dict[str, Any]:
        confirmed, uniform = self.confirmed, self.uniform
        return {
            "max_loss_db": self.limit_db,
            "found": confirmed is not None,
            "formats": self.formats,
            "cost": cost_data(self.cost),
            "given_cost": cost_data(self.given_cost),
            "uniform": uniform
            and cost_data(uniform.cost) | {"bits": uniform.bits, "formats": uniform.formats},
            "changes": self.entries[0].variant.changes if confirmed else {},
            "options": [entry.data() for entry in self.entries],
            "confirmation": confirmed and confirmed.tallies,
            "confirmed_on_unseen_data": confirmed is not None,
            "concessions": self.concessions,
            "notes": self.test_cases.notes,
        }

    def attachments(self, folder: Path) -> dict[str, Content]:
        return self.datapath.attachments(folder, self.design)


@checked
def optimize(
    design: DesignLike,
    input: DataLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
    max_loss_db: float | None = None,
    cost: str = "area",
    device: str | None = None,
    levels: Sequence[float] = LEVELS,
    options: Sequence[str] = (),
    saturate: bool = True,
    seeds: int | None = None,
    samples: int | None = None,
    validate: DataLike | None = None,
    validate_desired: SignalLike | None = None,
) -> Optimization:
    """Search every signal's integer and fraction bits for the least cost, and confirm the result.

    The loss against float stays under its limit at each level, from a cold start and with the
    plant's μ off by up to 5%, and the checks of `verify` still hold.

    Args:
        design: A design, its tables, or its file.
        input: A path, `Signal` or array in place of the design's input.
        desired: The same for the desired signal.
        input_column: The header or number of the input's column, in a file that has several.
        desired_column: The same for the desired signal.
        max_loss_db: The limit on loss; by default `limits.adaptation`.
        cost: "area" or "registers".
        device: "ice40-up5k" or "ecp5": the cost is then that device's DSP blocks and logic.
        levels: The gains on the signals at which the limit must hold, beside 1.
        options: Remedies, gradient forms or sign rules to try. Without any, only formats change.
        saturate: Let signals that only steer the learning clip.
        seeds: How many unseen seeds or segments to confirm on at each level.
        samples: The length of a run. By default it is made long enough.
        validate: A second recording to confirm on, in place of a record's last third.
        validate_desired: Its desired signal, if that has a file of its own.

    Raises:
        InputError: The design, a signal or an argument cannot be used.
    """
    given = load_design(design)
    limit, names = loss_limit(given, max_loss_db), named_options(listed(options))
    gains = checked_levels(levels)
    if (measure := _MEASURES.get(cost.strip().lower())) is None:
        raise unknown("cost", cost, _MEASURES)
    if device is not None:
        if measure != "area":
            raise InputError("a device has a cost of its own: give --device or --cost, not both")
        measure = device_named(device)
    if seeds is not None and not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"confirm on 1 to {MAX_SEEDS:,} seeds, not {seeds:,}")
    if names:
        given.require_filter("trying options")
    data = Data(input, desired, input_column, desired_column)
    other = Data.for_validation(validate, validate_desired)
    # A looser limit would otherwise give a design that fails its own `adaptation` check.
    asked = given.updated({"limits.adaptation": max(limit, given.limits.adaptation)})
    if adapts(given) and given.limits.drift is None and limit < given.limits.adaptation:
        asked = asked.updated({"limits.drift": limit})  # A tighter one holds in the long run too.
    datapath = datapath_type(asked).load(asked, data).completed()
    completed = datapath.design
    if adapts(completed):
        narrow = datapath.with_design(with_error_operand(datapath.design))
        datapath = narrow if ERROR_OPERAND in narrow.graph.signals else datapath
    unseen = datapath.unseen(other) if other else None
    source = datapath.test_cases(samples=samples, hold=True, unseen=unseen)
    gains, capped = carried_levels(datapath, source, gains)
    steady, remarks = steadied_at(datapath, source, gains[-1])
    if steady is not datapath:
        datapath, source = steady, steady.test_cases(samples=samples, hold=True, unseen=unseen)
    found = optimum(
        datapath,
        source,
        limit,
        gains,
        measure=measure,
        saturate=saturate,
        options=names,
        seeds=seeds,
    )
    chosen = completed.model_copy(update={"limits": given.limits})
    concessions = []
    if found.confirmed:
        chosen = found.confirmed.best.design
        if chosen.network:
            chosen = chosen.updated({"network.bits": None})  # Each word has its own length now.
        concessions = [
            *_concessions(given, datapath.design, chosen),
            *capped,
            *remarks,
            *datapath.caveats(),
        ]
    return Optimization(
        design=chosen,
        checks=tuple(found.checks()),
        inputs=(*given.input_files(), *data.files, *(other.files if other else ())),
        verdict_notes=(
            "It covers the formats; gammahw verify judges convergence and the circuit.",
        ),
        headline=found.headline(),
        datapath=datapath,
        test_cases=source,
        limit_db=limit,
        measure=measure,
        entries=found.entries,
        confirmed=found.confirmed,
        uniform=found.uniform,
        concessions=concessions,
        curves=_curves(found),
        every=found.evaluation.batch.every,
    )


def checked_levels(levels: Sequence[float]) -> tuple[float, ...]:
    """The levels in order, the nominal one always among them."""
    gains = tuple(sorted({1.0, *map(float, levels)}))
    if len(gains) > MAX_LEVELS or not all(math.isfinite(g) and 1e-6 <= g <= 1e6 for g in gains):
        raise InputError(
            f"levels are up to {MAX_LEVELS} gains from 1e-6 to 1e6, such as 0.5 and 2, "
            f"not {', '.join(f'{level:g}' for level in levels)}"
        )
    return gains


def _curves(found: Optimum) -> tuple[Floats, Floats] | None:
    if found.confirmed is None or not found.evaluation.datapath.steps:
        return None
    one = found.evaluation.on([Case(0)])
    runs = one.floating, one.outcome(found.confirmed.best.design).trace
    return one.batch.learning_curve(runs[0], 0), one.batch.learning_curve(runs[1], 0)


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
