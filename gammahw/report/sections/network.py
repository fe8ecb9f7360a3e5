"""A network in fixed point: scores by word length, noise by layer, cost, and on-line learning."""

from collections.abc import Iterator
from dataclasses import astuple
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gammahw.networks.scores import LabelScore, Score
from gammahw.report import style
from gammahw.report.page import Block, Heading, Plot, Table, Text
from gammahw.report.sections import fixed_point
from gammahw.report.wording import cell
from gammahw.studies.network.evaluation import Curves, Evaluation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NAMES = {"msdnn": "MSDNN", "focused": "focused gamma net", "general": "general gamma net"}

_COLOURS = {"float": style.REFERENCE, "fixed": style.HARDWARE}


def in_words(score: Score) -> str:
    if isinstance(score, LabelScore):
        return f"{score.accuracy:.2%} accuracy"
    return f"{score.error_db:.2f} dB normalised error"


def summary(evaluation: Evaluation) -> Iterator[str]:
    """The fixed-point score with the widths that gave it, and the cost."""
    total, online = evaluation.costs[-1], evaluation.curves is not None
    floating = (
        in_words(evaluation.floating).removesuffix(" normalised error").removesuffix(" accuracy")
    )
    weights = f"{_widths(evaluation, ('weight', 'bias'))} weights"
    if operands := _widths(evaluation, ("weight_operand",)):
        weights += f" ({operands} where they multiply)"
    yield (
        f"Fixed point{', learning as it runs' * online}: {in_words(evaluation.fixed)}, against "
        f"{floating} in float, with "
        f"{weights} and "
        f"{_widths(evaluation, ('input', 'activation', 'output'))} activations."
    )
    yield (
        f"For each input frame: {cell(total.products)} products and {cell(total.lookups)} table "
        f"look-ups. Storage: {total.weight_bits:,} bits of weights, {total.state_bits:,} of state "
        f"and {total.table_bits:,} of tables."
    )


def blocks(evaluation: Evaluation) -> list[Block]:
    """Everything about the datapath of one evaluation."""
    prepared, lengths = evaluation.prepared, evaluation.word_lengths
    labelled = isinstance(evaluation.fixed, LabelScore)
    caption = (
        "Left: the test set with every format derived for each word length, from training data "
        "alone. Right: each stage of this design against float; noise adds up from stage to stage."
    )
    header = ["Stage", "Multipliers", "Products a frame", "Look-ups a frame"]
    return [
        *learning_blocks(evaluation),
        Heading("Fixed point"),
        Plot("word-length", caption, partial(_draw, evaluation)),
        Table(
            ["Bits", *map(str, lengths), "float"],
            [
                [
                    "Accuracy, %" if labelled else "Error, dB",
                    *(round(_height(s), 2) for s in (*lengths.values(), evaluation.floating)),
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
            [[*astuple(s), _sqnr(evaluation, s.name)] for s in evaluation.costs],
        ),
        *fixed_point.blocks(evaluation.signals),
        Text(
            "Peaks and overflows are over all of the data. A sum that addresses a table may "
            "saturate where the function is flat. The datapath works on standardised values: "
            "(real value − offset) / scale, with the model's offset and scale for each channel."
        ),
        *fixed_point.derived_blocks(prepared.design, _without_formats(evaluation)),
    ]


def learning_blocks(evaluation: Evaluation) -> list[Block]:
    """The curves of a net that learns as it runs."""
    if evaluation.curves is None:
        return []
    caption = "Each error is taken before the net learns from that sample. The last part is scored."
    draw = partial(
        _draw_curves, evaluation.curves, evaluation.prepared.bench.dataset.sizes()["test"]
    )
    return [Heading("Learning as it runs"), Plot("online", caption, draw)]


def _without_formats(evaluation: Evaluation) -> dict[str, str]:
    """The table of formats has already shown those."""
    notes = evaluation.prepared.notes
    return {key: why for key, why in notes.items() if not key.startswith("formats.")}


def _widths(evaluation: Evaluation, parts: tuple[str, ...]) -> str:
    uses = [use for use in evaluation.signals if use.name.rpartition(".")[2] in parts]
    bits = sorted({use.quantizer.format.bits for use in uses})
    return (
        "" if not bits else f"{bits[0]}-bit" if len(bits) == 1 else f"{bits[0]}- to {bits[-1]}-bit"
    )


def _sqnr(evaluation: Evaluation, stage: str) -> float | None:
    found = evaluation.sqnr_db.get(f"{stage}.output")
    return None if found is None else round(found, 1)


def _height(score: Score) -> float:
    return 100 * score.accuracy if isinstance(score, LabelScore) else score.error_db


def _draw(evaluation: Evaluation, figure: "Figure") -> None:
    left, right = figure.subplots(1, 2)
    lengths, network = evaluation.word_lengths, evaluation.prepared.design.network
    heights = style.bounded([_height(score) for score in lengths.values()])
    if np.isfinite(level := _height(evaluation.floating)):
        left.axhline(level, color=style.REFERENCE, label="float")
    left.plot(list(lengths), heights, "o-", color=style.HARDWARE, ms=4, label="fixed point")
    if network and network.bits:
        own = style.bounded([_height(evaluation.fixed)])
        left.plot([network.bits], own, "o", ms=9, mfc="none", color=style.INK, label="this design")
    labelled = isinstance(evaluation.fixed, LabelScore)
    left.set(xlabel="Bits", ylabel="Accuracy, %" if labelled else "Normalised error, dB")
    left.locator_params(axis="x", integer=True)
    style.legend_above(left)
    names = [name.removesuffix(".output").replace("layer", "") for name in evaluation.sqnr_db]
    right.bar(names, style.bounded(list(evaluation.sqnr_db.values())), color=style.HARDWARE)
    right.set(xlabel="Stage", ylabel="SQNR, dB")
    right.grid(axis="x", visible=False)


def _draw_curves(curves: Curves, scored: int, figure: "Figure") -> None:
    left, right = figure.subplots(1, 2, sharex=True)
    for engine, colour in _COLOURS.items():
        line = {"color": colour, "label": engine, "linewidth": 2.2 if engine == "float" else 1.0}
        left.plot(curves.ends, style.bounded(curves.error_db[engine]), **line)
        right.plot(curves.ends, style.bounded(curves.mu[engine]), **line)
    left.axvspan(curves.ends[-1] - scored, curves.ends[-1], color=style.TARGET, alpha=0.2, lw=0)
    left.set(xlabel="Sample", ylabel="Normalised error, dB")
    right.set(xlabel="Sample", ylabel="μ")
    style.legend_above(left)
