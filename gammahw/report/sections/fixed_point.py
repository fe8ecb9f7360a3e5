"""The formats with their ranges, the taps' noise, and the values that were derived."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from gammahw.design import Design
from gammahw.report import style
from gammahw.report.page import Block, Heading, Plot, Table, Text
from gammahw.report.wording import cell
from gammahw.studies.ranges import SignalUse

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def blocks(uses: Sequence[SignalUse]) -> list[Block]:
    """Each signal's format beside what a run put into it."""
    caption = (
        "The bits of each word by their value, with the largest magnitude that the signal reached. "
        "Qi.f has i + f bits, the sign counted in i."
    )
    header = ["Signal", "Format", "Bits", "Range", "Step", "Modes", "Peak", "Overflows"]
    return [
        Heading("Formats"),
        Plot("formats", caption, partial(_draw, uses), (9, 1.0 + 0.22 * len(uses))),
        Table(header, [_row(use) for use in uses]),
    ]


def noise_blocks(sqnr_db: Mapping[str, float], limit: float) -> list[Block]:
    """The SQNR of some of the stages, the noisiest among them."""
    if not (names := list(sqnr_db)):
        return []
    noisiest = names.index(min(names, key=sqnr_db.__getitem__))
    shown = [names[at] for at in sorted({*style.spread(len(names), 9), noisiest})]
    return [
        Text(
            "Each stage's signal-to-quantization-noise ratio, against float on the unquantized "
            f"input and with the same coefficients. The limit is {limit:g} dB."
        ),
        Table(["Stage", *shown], [["SQNR, dB", *(round(sqnr_db[name], 1) for name in shown)]]),
    ]


def derived_blocks(design: Design, notes: Mapping[str, str]) -> list[Block]:
    """Each key that the design left out, with its value and the reason for it."""
    if not notes:
        return []
    keys = {key.removesuffix(".format"): why for key, why in notes.items()}
    return [
        Heading("Derived values"),
        Text("The design left these keys out. design.toml has them all, and reproduces this run."),
        Table(["Key", "Value", "Why"], [[k, _value(design, k), why] for k, why in keys.items()]),
    ]


def _value(design: Design, key: str) -> object:
    value = design.value(key)
    if isinstance(value, tuple):
        return ", ".join([*map(cell, value[:9]), *(["…"] if len(value) > 9 else [])])
    return value


def _row(use: SignalUse) -> list[object]:
    quantizer, form = use.quantizer, use.quantizer.format
    modes: list[str] = [
        quantizer.rounding,
        quantizer.overflow,
    ]
    if quantizer.error_feedback:
        modes.append("error feedback")
    span = f"[{form.min:g}, {form.max + form.lsb:g})"
    return [use.name, form, form.bits, span, form.lsb, ", ".join(modes), use.peak, use.overflows]


def _draw(uses: Sequence[SignalUse], figure: "Figure") -> None:
    axes, rows = figure.subplots(), range(len(uses))
    forms = [use.quantizer.format for use in uses]
    lows, sizes = [-form.fraction for form in forms], [form.bits - form.signed for form in forms]
    colours = [style.BAD if use.overflows and not use.allowed else style.REFERENCE for use in uses]
    axes.barh(rows, sizes, 0.6, lows, color=colours, alpha=0.45)
    signs = [int(form.signed) for form in forms]
    tops = [low + size for low, size in zip(lows, sizes, strict=True)]
    axes.barh(rows, signs, 0.6, tops, color=style.TARGET, alpha=0.6, label="sign bit")
    peaks = [math.log2(use.peak) if 0 < use.peak < math.inf else math.nan for use in uses]
    axes.plot(peaks, rows, "D", color=style.HARDWARE, ms=5, label="peak")
    axes.set_yticks(rows, [f"{use.name}  {form}" for use, form in zip(uses, forms, strict=True)])
    axes.set(xlabel="Power of two", ylim=(len(uses) - 0.5, -0.5))
    axes.use_sticky_edges = False
    axes.grid(axis="y", visible=False)
    axes.locator_params(axis="x", integer=True)
    style.legend_above(axes)
