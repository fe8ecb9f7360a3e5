"""A study's loss curves, the diagnosis of each failure, and the map of loss over bits and step."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from gammahw.commands.study import Study
from gammahw.graph.formats import ROUNDINGS
from gammahw.report import style
from gammahw.report.page import Block, Heading, Plot, Table, Text
from gammahw.studies.wordlength.curves import Curve
from gammahw.studies.wordlength.step_map import StepMap

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = dict(zip(ROUNDINGS, (style.SERIES[at] for at in (3, 6, 1, 5, 7, 0, 2)), strict=True))
_PANELS = 12
_CEILING_DB = 70.0


def blocks(study: Study) -> list[Block]:
    own = study.datapath.graph.quantizers
    fewest, margins = study.min_fraction_bits, study.margin_bits
    modes = [mode for mode in ROUNDINGS if any(mode in row for row in fewest.values())]
    rows = [
        [name, own[name].format.describe(), own[name].rounding, margins[name], *map(row.get, modes)]
        for name, row in fewest.items()
    ]
    found: list[Block] = [
        Heading("Fewest fraction bits"),
        Text(
            f"From these widths on, none of {study.cases} test cases loses more than "
            f"{study.limit_db:g} dB while the other signals are wide. Losses add up, so a design "
            "needs a bit or two more; gammahw optimize searches them together."
        ),
        Table(["Signal", "The design's format", "Its rounding", "Bits to spare", *modes], rows),
    ]
    names = list(fewest)
    for start in range(0, len(names), _PANELS):
        chosen = names[start : start + _PANELS]
        found.append(
            Plot(
                f"loss-curves{f'-{start // _PANELS + 1}' * bool(start)}",
                "Mean loss with its 95% confidence interval. The dashed line is the limit, and the "
                "grey one the design's own width.",
                partial(_draw_curves, study, chosen),
                (9, 0.9 + 2.0 * -(-len(chosen) // 4)),
            )
        )
    if study.step_map:
        found += [Heading("Bits against step"), _map_plot(study.step_map, study.limit_db)]
    return found


def diagnoses(study: Study) -> list[Block]:
    rows = [row for curve in study.curves if (row := _diagnosis_row(curve))]
    header = ["Signal", "Rounding", "Worst loss one bit short, dB", "Why", "With fewer bits still"]
    return [Heading("Why narrower words fail"), Table(header, rows)] if rows else []


def _diagnosis_row(curve: Curve) -> list[object]:
    points = (curve.points[bits] for bits in sorted(curve.points, reverse=True))
    failing = [(point, point.diagnosis) for point in points if point.diagnosis]
    if not failing:
        return []
    (edge, why), later = failing[0], []
    for cause, group in groupby(failing[1:], key=lambda pair: pair[1].cause):
        later.append(f"{', '.join(str(point.fraction_bits) for point, _ in group)}: {cause}")
    mode = curve.roundings[0] if len(curve.roundings) == 1 else "any"
    return [
        curve.signal,
        mode,
        round(edge.worst_db, 2),
        f"{why.cause}: {why.detail}",
        "; ".join(later),
    ]


def _draw_curves(study: Study, names: Sequence[str], figure: "Figure") -> None:
    from matplotlib.lines import Line2D

    columns = min(len(names), 4)
    panels = figure.subplots(-(-len(names) // columns), columns, sharey=True, squeeze=False)
    own = study.datapath.graph.quantizers
    for axes in panels.ravel()[len(names) :]:
        axes.remove()
    for axes, name in zip(panels.ravel(), names, strict=False):
        curves = [curve for curve in study.curves if curve.signal == name]
        _draw_panel(axes, curves, own[name].format.fraction, study.limit_db)
    for axes in panels[:, 0]:
        axes.set_ylabel("Loss, dB")
    figure.supxlabel("Fraction bits", fontsize=9)
    modes = dict.fromkeys(c.roundings[0] for c in study.curves if len(c.roundings) == 1)
    keys = [Line2D([], [], color=_COLOURS[mode], label=mode) for mode in modes]
    if keys:
        figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)


def _draw_panel(axes: "Axes", curves: Sequence[Curve], own: int, limit: float) -> None:
    for curve in curves:
        points = [curve.points[bits] for bits in sorted(curve.points)]
        bits = [point.fraction_bits for point in points]
        colour = _COLOURS[curve.roundings[0]] if len(curve.roundings) == 1 else style.INK
        low, high = np.reshape([point.interval_db for point in points], (-1, 2)).T
        axes.plot(bits, [point.mean_db for point in points], ".-", color=colour, ms=4, lw=1)
        axes.fill_between(bits, low, high, color=colour, alpha=0.2, lw=0)
    edges = [own, *(curve.fewest for curve in curves if curve.fewest is not None)]
    axes.axhline(limit, color=style.INK, ls="--", lw=0.8)
    axes.axvline(own, color=style.TARGET, lw=2, zorder=1)
    axes.set_yscale("symlog", linthresh=limit, linscale=0.8)
    ticks = [0, limit, *(tick for tick in (2, 10, 40) if tick > 1.5 * limit)]
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set(title=curves[0].signal, xlim=(min(edges) - 5.5, max(edges) + 2.5))
    axes.set_ylim(-0.3 * limit, max(_CEILING_DB, 4 * limit))
    axes.locator_params(axis="x", integer=True, nbins=5)


def _map_plot(found: StepMap, limit: float) -> Plot:
    def draw(figure: "Figure") -> None:
        from matplotlib.colors import LogNorm

        axes = figure.subplots()
        losses = np.column_stack([found.loss_db, found.float_db])
        scale = LogNorm(limit / 10, max(60.0, 2 * limit))
        shown = np.clip(losses, limit / 10, 1e3)
        axes.imshow(shown, cmap="OrRd", norm=scale, origin="lower", aspect="auto", alpha=0.8)
        for (row, column), loss in np.ndenumerate(losses):
            text = "∞" if loss > 999 else f"{round(loss, 1) + 0.0:.{int(loss < 9.95)}f}"
            weight = "bold" if loss <= limit else "normal"
            axes.text(column, row, text, ha="center", va="center", fontsize=8, weight=weight)
        labels = [f"2^{np.log2(step):.0f}" for step in found.steps]
        labels[list(found.steps).index(found.step)] += " (own)"
        axes.set_xticks(range(losses.shape[1]), [*map(str, found.fraction_bits), "float"])
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlabel=f"Fraction bits of {found.signal}", ylabel=found.key)
        axes.grid(False)

    caption = (
        "The worst loss in dB against the design's own float run; bold passes. A smaller step "
        "stalls at a wider word, and a larger one adds noise even in float."
    )
    return Plot("step-map", caption, draw, (9, 3.6))
