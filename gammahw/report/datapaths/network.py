"""A network in fixed point: scores by word length, noise by layer, cost, and on-line learning."""

from collections.abc import Iterator
from dataclasses import astuple
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gammahw.datapaths.assessment import Validation
from gammahw.networks.memory import network_memory
from gammahw.networks.scores import LabelScore, Score
from gammahw.report import style
from gammahw.report.page import Block, Heading, Plot, Table, Text
from gammahw.report.sections import fixed_point
from gammahw.report.timeline import Timeline
from gammahw.report.wording import cell
from gammahw.studies.networks.comparison import LEARNED_MODEL, NetworkComparison

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CURVE_POINTS = 200
_COLOURS = {"float": style.REFERENCE, "fixed": style.HARDWARE}


def in_words(score: Score) -> str:
    if isinstance(score, LabelScore):
        return f"{score.accuracy:.2%} accuracy"
    return f"{score.error_db:.2f} dB normalised error"


def summary(runs: NetworkComparison, validation: Validation | None) -> Iterator[str]:
    dataset = runs.datapath.data.dataset
    tested = f"{dataset.sizes()['test']:,} test {dataset.unit}"
    yield f"{runs.datapath.network.weight_count():,} weights, scored on {tested}."
    yield from findings(runs)
    if runs.datapath.data.online:
        for p in network_memory(runs.datapath.network).parameters:
            yield f"It ends at {p.symbol} = {runs.frozen.model.arrays[f'memory.{p.name}'][0]:.4g}."
        if not runs.frozen_defect:
            yield f"learned.toml is the frozen net, with its values in {LEARNED_MODEL}."
    if validation:
        ((key, scores),) = validation.figures.items()
        fixed, floating = (
            f"{scores[e]:.2%}" if key == "accuracy" else f"{scores[e]:.2f} dB"
            for e in ("fixed", "float")
        )
        yield f"On the validation data: {fixed} in fixed point, {floating} in float."


def blocks(runs: NetworkComparison, validation: Validation | None) -> list[Block]:
    return datapath_blocks(runs)


def closing(runs: NetworkComparison) -> list[Block]:
    return [Text(note) for note in runs.datapath.data.dataset.notes]


def findings(runs: NetworkComparison) -> Iterator[str]:
    """The fixed-point score with the widths that gave it, and the cost."""
    total, online = runs.costs[-1], ", learning as it runs" if runs.datapath.data.online else ""
    floating = (
        in_words(runs.float_score).removesuffix(" normalised error").removesuffix(" accuracy")
    )
    weights = f"{_widths(runs, ('weight', 'bias'))} weights"
    if operands := _widths(runs, ("weight_operand",)):
        weights += f" ({operands} where they multiply)"
    yield (
        f"Fixed point{online}: {in_words(runs.fixed_score)}, against "
        f"{floating} in float, with "
        f"{weights} and "
        f"{_widths(runs, ('input', 'activation', 'output'))} activations."
    )
    yield (
        f"For each input frame: {cell(total.products)} products and {cell(total.lookups)} table "
        f"look-ups. Storage: {total.weight_bits:,} bits of weights, {total.state_bits:,} of state "
        f"and {total.table_bits:,} of tables."
    )


def datapath_blocks(runs: NetworkComparison) -> list[Block]:
    """Everything about one datapath."""
    lengths = runs.word_lengths
    labelled = isinstance(runs.fixed_score, LabelScore)
    caption = (
        "Left: the test set with every format derived for each word length, from training data "
        "alone. Right: each stage of this design against float; noise adds up from stage to stage."
    )
    header = ["Stage", "Multipliers", "Products a frame", "Look-ups a frame"]
    return [
        *learning_blocks(runs),
        Heading("Fixed point"),
        Plot("word-length", caption, partial(_draw, runs)),
        Table(
            ["Bits", *map(str, lengths), "float"],
            [
                [
                    "Accuracy, %" if labelled else "Error, dB",
                    *(round(_height(s), 2) for s in (*lengths.values(), runs.float_score)),
                ]
            ],
        ),
        Heading("Operations and storage"),
        Text(
            "Multipliers are those of a datapath that takes a frame on every clock. Products and "
            "look-ups are means for each input frame: a layer above a decimation mostly idles."
        ),
        Table(
            [*header, "Weight bits", "State bits", "Table bits", "SQNR, dB"],
            [[*astuple(s), _sqnr(runs, s.name)] for s in runs.costs],
        ),
        *fixed_point.blocks(runs.signals),
        Text(
            "Peaks and overflows are over all of the data. A sum that addresses a table may "
            "saturate where the function is flat. The datapath works on standardised values: "
            "(real value − offset) / scale, with the model's offset and scale for each channel."
        ),
        *fixed_point.derived_blocks(runs.design, _without_formats(runs)),
    ]


def learning_blocks(runs: NetworkComparison) -> list[Block]:
    """The curves of a net that learns as it runs."""
    if not runs.datapath.data.online:
        return []
    caption = "Each error is taken before the net learns from that sample. The last part is scored."
    return [Heading("Learning as it runs"), Plot("online", caption, partial(_draw_curves, runs))]


def _without_formats(runs: NetworkComparison) -> dict[str, str]:
    """The table of formats has already shown those."""
    notes = runs.datapath.notes
    return {key: why for key, why in notes.items() if not key.startswith("formats.")}


def _widths(runs: NetworkComparison, parts: tuple[str, ...]) -> str:
    uses = [use for use in runs.signals if use.name.rpartition(".")[2] in parts]
    bits = sorted({use.quantizer.format.bits for use in uses})
    return (
        "" if not bits else f"{bits[0]}-bit" if len(bits) == 1 else f"{bits[0]}- to {bits[-1]}-bit"
    )


def _sqnr(runs: NetworkComparison, stage: str) -> float | None:
    found = runs.noise.sqnr_db.get(f"{stage}.output")
    return None if found is None else round(found, 1)


def _height(score: Score) -> float:
    return 100 * score.accuracy if isinstance(score, LabelScore) else score.error_db


def _draw(runs: NetworkComparison, figure: "Figure") -> None:
    left, right = figure.subplots(1, 2)
    lengths, network = runs.word_lengths, runs.design.network
    heights = style.bounded([_height(score) for score in lengths.values()])
    if np.isfinite(level := _height(runs.float_score)):
        left.axhline(level, color=style.REFERENCE, label="float")
    left.plot(list(lengths), heights, "o-", color=style.HARDWARE, ms=4, label="fixed point")
    # Formats that are given need not have the length that `bits` says.
    if network and _widths(runs, ("input",)) == f"{network.bits}-bit":
        own = style.bounded([_height(runs.fixed_score)])
        left.plot([network.bits], own, "o", ms=9, mfc="none", color=style.INK, label="this design")
    labelled = isinstance(runs.fixed_score, LabelScore)
    left.set(xlabel="Bits", ylabel="Accuracy, %" if labelled else "Normalised error, dB")
    left.locator_params(axis="x", integer=True)
    style.legend_above(left)
    names = [name.removesuffix(".output").replace("layer", "") for name in runs.noise.sqnr_db]
    right.bar(names, style.bounded(list(runs.noise.sqnr_db.values())), color=style.HARDWARE)
    right.set(xlabel="Stage", ylabel="SQNR, dB")
    right.grid(axis="x", visible=False)


def _draw_curves(runs: NetworkComparison, figure: "Figure") -> None:
    left, right = figure.subplots(1, 2, sharex=True)
    batch, traces = (
        runs.evaluation.batch,
        {"float": runs.evaluation.floating, "fixed": runs.fixed.trace},
    )
    settled, variance = batch.settled(0), runs.datapath.stream()["d"].var()
    groups = np.array_split(np.arange(len(settled)), min(_CURVE_POINTS, len(settled)))
    lasts = np.array([group[-1] for group in groups])
    timeline = Timeline.of(runs.design.signal.sample_rate, len(settled) * batch.every)
    block = batch.every * timeline.scale
    ends = (lasts + 1) * block
    for engine, trace in traces.items():
        line = {
            "color": _COLOURS[engine],
            "label": engine,
            "linewidth": 2.2 if engine == "float" else 1.0,
        }
        with np.errstate(all="ignore"):
            errors = 10 * np.log10(
                [np.asarray(trace.score)[0, group].mean() / variance for group in groups]
            )
        left.plot(ends, style.bounded(errors), **line)
        if "mu" in trace:
            right.plot(ends, style.bounded(trace["mu"][0, lasts]), **line)
    left.axvspan(settled.argmax() * block, ends[-1], color=style.TARGET, alpha=0.2, lw=0)
    left.set(xlabel=timeline.label, ylabel="Normalised error, dB")
    right.set(xlabel=timeline.label, ylabel="μ")
    style.legend_above(left)
