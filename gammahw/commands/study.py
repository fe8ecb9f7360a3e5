"""How many bits each signal needs before learning suffers, and why."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gammahw.arguments import checked
from gammahw.background import in_background
from gammahw.commands.loading import load_design
from gammahw.commands.options import listed, loss_limit
from gammahw.datapaths.cases import TestCases, cases
from gammahw.datapaths.data import Data
from gammahw.datapaths.protocol import Datapath
from gammahw.design import Design, DesignLike
from gammahw.errors import InputError, unknown
from gammahw.files import Content
from gammahw.graph.formats import Rounding
from gammahw.networks.training_data import DataLike
from gammahw.results import Check, Result
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.studies.derive import complete
from gammahw.studies.evaluate import CaseEvaluation
from gammahw.studies.filters.insights import Insights
from gammahw.studies.wordlength.curves import Curve, Point, loss_curves
from gammahw.studies.wordlength.judge import Terms
from gammahw.studies.wordlength.options import OPTIONS, Entry, ranked, searched
from gammahw.studies.wordlength.step_map import StepMap, step_map
from gammahw.studies.wordlength.words import wide_design

ROUNDINGS: tuple[Rounding, ...] = ("floor", "toward-zero", "half-up", "half-even", "stochastic")
MAX_SEEDS = 256


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Study(Result):
    """If float learns nothing, there are no curves, and the one check did not run."""

    kind = "study"

    datapath: Datapath
    test_cases: TestCases
    limit_db: float
    cases: int
    """How many of the test cases count."""
    notes: Sequence[str]
    own: Point | None = None
    """The design with all of its own formats."""
    curves: Sequence[Curve] = ()
    step_map: StepMap | None = None
    insights: Insights | None = None
    ranking: Sequence[Entry] = ()
    """The design and its options by the area of their cheapest formats."""

    @property
    def min_fraction_bits(self) -> dict[str, dict[str, int | None]]:
        """By signal and rounding, the fewest bits from which on every width passes every case."""
        found: dict[str, dict[str, int | None]] = {}
        for curve in self.curves:
            found.setdefault(curve.signal, {}).update(dict.fromkeys(curve.roundings, curve.fewest))
        return found

    @property
    def margin_bits(self) -> dict[str, int | None]:
        """By signal, how many fraction bits the design has to spare with its own rounding."""
        own, margins = self.datapath.graph.quantizers, dict[str, int | None]()
        for name, fewest in self.min_fraction_bits.items():
            least = fewest[own[name].rounding]
            margins[name] = None if least is None else own[name].format.fraction - least
        return margins

    def data(self) -> dict[str, Any]:
        curves: dict[str, dict[str, Any]] = {}
        for curve in self.curves:
            points = [curve.points[bits] for bits in sorted(curve.points)]
            curves.setdefault(curve.signal, {}).update(dict.fromkeys(curve.roundings, points))
        more, names = self.insights, ("parameter_bits", "floor_biases", "taps", "ranges", "steps")
        return {
            "max_loss_db": self.limit_db,
            "trials": self.cases,
            "min_fraction_bits": self.min_fraction_bits,
            "margin_bits": self.margin_bits,
            "diagnosis": self.own and self.own.diagnosis,
            "curves": curves,
            "step_map": self.step_map,
            "theory": more and {name: getattr(more, name) for name in names},
            "limit_cycles": more.limit_cycles if more else [],
            "ranking": [entry.data() for entry in self.ranking],
            "notes": self.notes,
        }

    def attachments(self, folder: Path) -> dict[str, Content]:
        return self.datapath.attachments(folder)


@checked
def study(
    design: DesignLike,
    input: DataLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
    max_loss_db: float | None = None,
    signals: Sequence[str] = (),
    roundings: Sequence[str] = (),
    seeds: int = 8,
    samples: int | None = None,
    rank: bool = True,
) -> Study:
    """Sweep the fraction bits and the rounding of each signal, with the others wide.

    Each point is run beside float, from a cold start and with the plant's μ off by up to 5%.

    Args:
        design: A design, its tables, or its file.
        input: A path, `Signal` or array in place of the design's input.
        desired: The same for the desired signal.
        input_column: The header or number of the input's column, in a file that has several.
        desired_column: The same for the desired signal.
        max_loss_db: What no test case may lose; by default `limits.adaptation`.
        signals: Those to sweep; by default all.
        roundings: The modes to sweep beside the design's own; by default five.
        seeds: How many seeds or segments each point is run on.
        samples: The length of a run. By default it is made long enough.
        rank: Also search the cheapest formats with each remedy, gradient form and sign rule.

    Raises:
        InputError: The design, a signal or an argument cannot be used.
    """
    given = load_design(design)
    limit, modes = loss_limit(given, max_loss_db), _roundings(given, listed(roundings))
    if not 2 <= seeds <= MAX_SEEDS:
        raise InputError(f"a study takes 2 to {MAX_SEEDS} seeds, not {seeds}")
    data = Data(input, desired, input_column, desired_column)
    datapath = complete(given, data)
    known, idle = datapath.graph.signals, datapath.idle
    working = [name for name in known if name not in idle]
    chosen = list(dict.fromkeys(name.lower() for name in listed(signals))) or working
    for name in chosen:
        if name not in known:
            raise unknown("signal", name, known)

    source = datapath.test_cases(samples=samples)
    evaluation, notes = CaseEvaluation(datapath, source, cases(seeds), watch=True), [*source.notes]
    result = Study(
        design=datapath.design,
        checks=(),
        inputs=(*given.input_files(), *data.files),
        datapath=datapath,
        test_cases=source,
        limit_db=limit,
        cases=0,
        notes=notes,
    )
    wide = datapath.design
    if evaluation.valid.any():
        wide = wide_design(evaluation, datapath.design, working, source.ranges, limit)
    if not evaluation.valid.any():
        return replace(result, checks=(_unjudged(evaluation, limit),))
    for count, why in (
        (evaluation.unstable.sum(), "float itself runs away"),
        ((~evaluation.counted.any(axis=1) & ~evaluation.unstable).sum(), "float learns nothing"),
        (evaluation.excluded.sum(), "even the widest words lose"),
    ):
        if count:
            notes.append(f"{count} of {seeds} test cases are left out, since {why} in them.")

    # The ranking mostly compiles and the curves mostly simulate, so together they fill the cores.
    with in_background(
        "Trying options", lambda: _ranking(evaluation, limit) if rank else []
    ) as ranking:
        curves = loss_curves(evaluation, wide, chosen, modes, limit)
        result = replace(
            result,
            cases=int(evaluation.valid.sum()),
            own=Point.of(evaluation, evaluation.outcome(), 0, limit),
            curves=curves,
            step_map=_step_map(evaluation, wide, curves),
            insights=datapath.insights(source, wide, curves, limit),
            ranking=ranking(),
        )
    return replace(result, checks=_checks(result))


def _roundings(design: Design, names: Sequence[str]) -> Sequence[Rounding]:
    """The modes as a design file would read them."""
    modes = [design.updated({"formats.rounding": name}).formats.rounding for name in names]
    return list(dict.fromkeys(modes)) or ROUNDINGS


def _unjudged(evaluation: CaseEvaluation, limit: float) -> Check:
    if not (evaluation.unstable | evaluation.excluded).any():
        return Check("loss", "not-run", None, limit, "dB", evaluation.why_none_counts())
    advice = "Run gammahw verify on the design for the cause."
    return Check("loss", "fail", None, limit, "dB", evaluation.why_none_counts(), advice)


def _step_map(evaluation: CaseEvaluation, wide: Design, curves: Sequence[Curve]) -> StepMap | None:
    """That of the last thing that learns, which is a pole if any is."""
    datapath = evaluation.datapath
    if not datapath.steps:
        return None
    key, signal = list(datapath.steps.items())[-1]
    own = datapath.graph.quantizers[signal].rounding
    curve = next((c for c in curves if c.signal == signal and own in c.roundings), None)
    return step_map(evaluation, wide, curve, key) if curve else None


def _ranking(like: CaseEvaluation, limit: float) -> list[Entry]:
    if not any(map(like.datapath.option, OPTIONS)):
        return []
    evaluation = like.on(cases(2, (0.5, 1.0, 2.0)))
    if not evaluation.valid.any():
        return []
    return ranked(searched(evaluation, Terms(limit, verified=False)), OPTIONS)


def _checks(result: Study) -> tuple[Check, ...]:
    own, margins, fewest = result.own, result.margin_bits, result.min_fraction_bits
    if own is None:
        return result.checks
    why = f"; {own.diagnosis.cause}: {own.diagnosis.detail}" if own.diagnosis else ""
    loss = Check.at_most(
        "loss",
        own.worst_db,
        result.limit_db,
        unit="dB",
        detail=f"the design's own formats, worst of {result.cases} test cases{why}",
    )
    bits = {name: -np.inf if margin is None else margin for name, margin in margins.items()}
    least = min(bits.values())
    nearest = [name for name, margin in bits.items() if margin == least]
    quantizers = result.datapath.graph.quantizers
    short = {name: fewest[name][quantizers[name].rounding] for name in bits if bits[name] < 0}
    needs = [f"{name} {'more than a word has' if n is None else n}" for name, n in short.items()]
    margin = Check.at_least(
        "margin",
        least,
        0,
        unit="bits",
        detail=f"nearest to the cliff: {', '.join(nearest)}",
        advice=f"Fraction bits needed: {', '.join(needs)}.",
    )
    return loss, margin
