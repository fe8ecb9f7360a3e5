"""How many bits each signal needs before learning suffers, and why."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gammahw.arguments import checked
from gammahw.design import Design, DesignLike, load_design
from gammahw.errors import InputError, unknown
from gammahw.files import Content
from gammahw.graph.formats import Rounding
from gammahw.results import Check, Result
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.studies.background import in_background
from gammahw.studies.quantization.bench import Bench
from gammahw.studies.quantization.curves import Curve, Point, loss_curves
from gammahw.studies.quantization.filter_subject import FilterSubject
from gammahw.studies.quantization.insights import Insights, insights
from gammahw.studies.quantization.opening import files_read, listed, loss_limit, open_subject
from gammahw.studies.quantization.optimization import entry_data
from gammahw.studies.quantization.options import OPTIONS
from gammahw.studies.quantization.ranking import Contest, Entry
from gammahw.studies.quantization.step_map import StepMap, step_map
from gammahw.studies.quantization.words import wide_design
from gammahw.studies.subject import Subject, trials

ROUNDINGS: tuple[Rounding, ...] = ("floor", "toward-zero", "half-up", "half-even", "stochastic")
MAX_SEEDS = 256
_HEADROOM = 2.0


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Study(Result):
    """If float learns nothing, there are no curves, and the one check did not run."""

    kind = "study"

    subject: Subject
    limit_db: float
    trials: int
    """How many of the trials count."""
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
        """By signal and rounding, the fewest bits from which on every width passes every trial."""
        found: dict[str, dict[str, int | None]] = {}
        for curve in self.curves:
            found.setdefault(curve.signal, {}).update(dict.fromkeys(curve.roundings, curve.fewest))
        return found

    @property
    def margin_bits(self) -> dict[str, int | None]:
        """By signal, how many fraction bits the design has to spare with its own rounding."""
        own, margins = self.subject.graph(self.design).quantizers, dict[str, int | None]()
        for name, fewest in self.min_fraction_bits.items():
            least = fewest[own[name].rounding]
            margins[name] = None if least is None else own[name].format.fraction - least
        return margins

    def data(self) -> dict[str, Any]:
        curves: dict[str, dict[str, Any]] = {}
        for curve in self.curves:
            points = [curve.points[bits] for bits in sorted(curve.points)]
            curves.setdefault(curve.signal, {}).update(dict.fromkeys(curve.roundings, points))
        more, names = self.insights, ("floor_biases", "taps", "ranges", "steps")
        return {
            "max_loss_db": self.limit_db,
            "trials": self.trials,
            "min_fraction_bits": self.min_fraction_bits,
            "margin_bits": self.margin_bits,
            "diagnosis": self.own and self.own.diagnosis,
            "curves": curves,
            "step_map": self.step_map,
            "theory": more and {name: getattr(more, name) for name in names},
            "limit_cycles": more.limit_cycles if more else [],
            "ranking": [entry_data(entry) for entry in self.ranking],
            "notes": self.notes,
        }

    def attachments(self, folder: Path) -> dict[str, Content]:
        return self.subject.attachments()


@checked
def study(
    design: DesignLike,
    input: SignalLike | None = None,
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
    """Sweep the fraction bits and rounding of each of `signals` (default: all), the others wide.

    Each point is run on `seeds` seeds or segments beside float, from a cold start and with the
    plant's μ off by up to 5%, and passes if none loses more than `max_loss_db` (default:
    `limits.adaptation`). Runs are made long enough unless `samples` is given. `rank` also searches
    the cheapest formats with each remedy, gradient form and sign rule.
    """
    given = load_design(design)
    limit, modes = loss_limit(given, max_loss_db), _roundings(given, listed(roundings))
    if not 2 <= seeds <= MAX_SEEDS:
        raise InputError(f"a study takes 2 to {MAX_SEEDS} seeds, not {seeds}")
    subject = open_subject(
        given,
        input,
        desired,
        input_column=input_column,
        desired_column=desired_column,
        samples=samples,
    )
    known = subject.graph(subject.design).signals
    chosen = list(dict.fromkeys(name.lower() for name in listed(signals)))
    chosen = chosen or [name for name in known if name not in subject.idle]
    for name in chosen:
        if name not in known:
            raise unknown("signal", name, known)

    bench, notes = Bench(subject, trials(seeds), watch=True), list(subject.notes)
    result = Study(
        design=subject.design,
        checks=(),
        inputs=files_read(given, input, desired),
        subject=subject,
        limit_db=limit,
        trials=0,
        notes=notes,
    )
    wide = (
        wide_design(bench, subject.design, limit, headroom=_HEADROOM) if bench.valid.any() else None
    )
    if wide is None or not bench.valid.any():
        return replace(result, checks=(_unjudged(bench, limit),))
    for count, why in (
        (bench.unstable.sum(), "float itself runs away"),
        ((~bench.valid & ~bench.unstable & ~bench.touchy).sum(), "float learns nothing"),
        (bench.touchy.sum(), "even the widest words lose"),
    ):
        if count:
            notes.append(f"{count} of {seeds} trials are left out, since {why} in them.")

    # The ranking mostly compiles and the curves mostly simulate, so together they fill the cores.
    with in_background(
        "Trying options", lambda: _ranking(subject, limit) if rank else []
    ) as ranked:
        curves = loss_curves(bench, wide, chosen, modes, limit)
        result = replace(
            result,
            trials=int(bench.valid.sum()),
            own=Point.of(bench, next(bench.paired([subject.design])), 0, limit),
            curves=curves,
            step_map=_step_map(bench, wide, curves),
            insights=insights(subject, wide, curves)
            if isinstance(subject, FilterSubject)
            else None,
            ranking=ranked(),
        )
    return replace(result, checks=_checks(result))


def _roundings(design: Design, names: Sequence[str]) -> Sequence[Rounding]:
    """The modes as a design file would read them."""
    modes = [design.updated({"formats.rounding": name}).formats.rounding for name in names]
    return list(dict.fromkeys(modes)) or ROUNDINGS


def _unjudged(bench: Bench, limit: float) -> Check:
    if not (bench.unstable | bench.touchy).any():
        return Check("loss", "not-run", None, limit, "dB", bench.why_void())
    advice = "Lower the steps, and run `gammahw verify` on the design first."
    return Check("loss", "fail", None, limit, "dB", bench.why_void(), advice)


def _step_map(bench: Bench, wide: Design, curves: Sequence[Curve]) -> StepMap | None:
    if bench.subject.step is None:
        return None
    signal, key = bench.subject.step
    own = bench.subject.graph(wide).quantizers[signal].rounding
    curve = next((c for c in curves if c.signal == signal and own in c.roundings), None)
    return step_map(bench, wide, curve, key) if curve else None


def _ranking(subject: Subject, limit: float) -> list[Entry]:
    if not isinstance(subject, FilterSubject):
        return []
    bench = Bench(subject, trials(2, (0.5, 1.0, 2.0)))
    if not bench.valid.any():
        return []
    contest = Contest(bench, limit, strains=False)
    return contest.ranked(contest.entry(), OPTIONS)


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
        detail=f"the design's own formats, worst of {result.trials} trials{why}",
        advice="Widen the signals with the least margin, or run `gammahw optimize`.",
    )
    bits = {name: -np.inf if margin is None else margin for name, margin in margins.items()}
    least = min(bits.values())
    nearest = [name for name, margin in bits.items() if margin == least]
    quantizers = result.subject.graph(result.design).quantizers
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
