"""The page of `fit`: error against multiplications for each memory, and the chosen filter."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from gammahw.commands.fit import Fitting
from gammahw.memories import memory_names, memory_type
from gammahw.memories.base import in_symbols
from gammahw.report import style
from gammahw.report.datapaths import record
from gammahw.report.page import Block, Heading, Page, Plot, Table, Text
from gammahw.report.sections import learning, waveforms
from gammahw.studies.structure.candidate import Candidate
from gammahw.studies.structure.fitted import Fitted
from gammahw.studies.structure.search import LEARNING_SAMPLES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MARKERS = "soD^vP"
_UNSETTLED_DB = 1.0


def build(result: Fitting) -> Page:
    found, runs = result.found, result.found.runs
    assert runs.learning is not None
    caption = (
        "Each point is one order, at its best parameters and bulk delay. Solid lines are the error "
        f"that LMS is expected to reach after {LEARNING_SAMPLES:,} samples or the whole record, "
        "and dotted lines that of least squares. Crosses are runs of the adaptive filter; the "
        "chosen one's is in fixed point."
    )
    blocks: list[Block] = [
        Heading("Error against multiplications"),
        Plot("candidates", caption, partial(_draw, found), (9, 4.6)),
        Text("The best candidate of each memory. Errors are on the held-out samples."),
        _table(_best_of_each(found), found.chosen),
        *waveforms.blocks(runs.excerpt, runs.design.signal.sample_rate),
        *learning.blocks(runs.datapath, runs.learning),
        *record.closing(runs),
        Heading("All candidates"),
        _table(found.candidates, found.chosen),
    ]
    return Page("Choice of memory, order and delay", list(_summary(result)), blocks)


def _summary(result: Fitting) -> Iterator[str]:
    found, runs = result.found, result.found.runs
    yield from record.signal_summary(runs)
    chosen = found.chosen
    if not found.settles and chosen.mse_db > chosen.expected_db + _UNSETTLED_DB:
        yield (
            "The record ends before the weights have settled from zero. After "
            f"{LEARNING_SAMPLES:,} samples {chosen.expected_db:.1f} dB is expected."
        )
    memory, structure = runs.datapath.memory, chosen.structure
    settings = in_symbols(memory.parameters, structure.values)
    if structure.learns_poles:
        yield f"Adapting with the weights, from a start of {' and '.join(settings)}."
    elif settings:
        extra = found.multipliers_learning_poles - chosen.multipliers
        yield (
            f"Held at {' and '.join(settings)}: adapting that too would take {extra} more "
            "multiplications a sample."
        )
    if runs.datapath.adapt.normalize:
        yield "The steps are normalised by the input's level."
    if others := [each for each in _best_of_each(found) if each is not found.chosen]:
        yield f"The others at their best: {'; '.join(_standing(each, found) for each in others)}."


def _standing(candidate: Candidate, found: Fitted) -> str:
    structure = candidate.structure
    said = (
        f"{memory_type(structure.memory).title} of order {structure.order}, "
        f"{candidate.mse_db:.1f} dB with {candidate.multipliers}"
    )
    if found.goal.target_db is None or found.goal.is_met(candidate):
        return said
    if candidate.mse_db <= found.goal.target_db:
        return f"{said} (too near the target to tell)"
    return f"{said} (misses the target)"


def _by_memory(found: Fitted) -> dict[str, list[Candidate]]:
    groups: dict[str, list[Candidate]] = {}
    for each in found.candidates:
        groups.setdefault(each.structure.memory, []).append(each)
    return groups


def _best_of_each(found: Fitted) -> list[Candidate]:
    best = [
        found.chosen if found.chosen in group else found.goal.preferred(group)
        for group in _by_memory(found).values()
    ]
    return sorted(best, key=lambda each: (each is not found.chosen, each.multipliers))


def _table(candidates: Sequence[Candidate], chosen: Candidate) -> Table:
    rows = []
    for each in candidates:
        structure, kind = each.structure, memory_type(each.structure.memory)
        settings = in_symbols(kind.parameters, structure.values)
        errors = (each.frozen_db, each.expected_db, each.measured_db, each.margin_db)
        rows.append(
            [
                f"{kind.title} (chosen)" if each is chosen else kind.title,
                structure.order,
                structure.bulk_delay,
                ", ".join([*settings, "adapting"] if structure.learns_poles else settings) or None,
                each.multipliers,
                *(None if error is None else round(error, 2) for error in errors),
            ]
        )
    header = ["Memory", "Order", "Bulk delay", "Parameters", "Multiplications"]
    errors_header = ["Least squares, dB", "LMS expected, dB", "Run, dB", "Margin, dB"]
    return Table([*header, *errors_header], rows)


def _draw(found: Fitted, figure: "Figure") -> None:
    from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

    axes, chosen = figure.subplots(), found.chosen
    for name, group in _by_memory(found).items():
        place = memory_names().index(name)
        colour, marker = style.SERIES[place % len(style.SERIES)], _MARKERS[place % len(_MARKERS)]
        held = [each for each in group if not each.structure.learns_poles]
        costs = [each.multipliers for each in held]
        expected = style.bounded([each.expected_db for each in held])
        look: dict[str, Any] = {"color": colour, "marker": marker, "ms": 4.5, "mfc": "none"}
        axes.plot(costs, expected, label=memory_type(name).title, **look)
        axes.plot(costs, style.bounded([each.frozen_db for each in held]), ":", color=colour, lw=1)
        for each in group:
            if each.measured_db is not None:
                axes.plot(each.multipliers, each.measured_db, "x", color=colour, ms=8, mew=2)
    ring: dict[str, Any] = {"color": style.INK, "ms": 13, "mfc": "none", "ls": "none"}
    axes.plot(chosen.multipliers, chosen.fixed_db or 0.0, marker="o", label="chosen", **ring)
    if found.goal.target_db is not None:
        axes.axhline(found.goal.target_db, color=style.INK, ls="--", lw=1, label="target")
    axes.set(xscale="log", xlabel="Multiplications a sample", ylabel="Held-out error (dB)")
    axes.set_ylim(top=min(axes.get_ylim()[1], 6))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.xaxis.set_minor_formatter(NullFormatter())
    style.legend_above(axes)
