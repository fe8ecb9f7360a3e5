"""What a notebook shows of a sweep: its loss against each key, and the start of its table."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gammahw.report import style
from gammahw.report.page import Block, Page, Plot, Table
from gammahw.studies.sweep.table import Sweep
from gammahw.studies.sweep.task import COLUMNS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS, _MOST_LABELS, _MOST_POINTS = 30, 12, 5000


def build(sweep: Sweep) -> Page:
    summary = [
        f"{sweep.rows:,} rows"
        + (f", of which the table shows {_MOST_ROWS}" if sweep.rows > _MOST_ROWS else "")
        + "."
    ]
    if missing := int((~np.isfinite(sweep["loss_db"])).sum()):
        summary.append(f"{missing:,} have no finite loss, and are left out of the figures.")
    plots = [
        Plot(
            key,
            f"The loss against {key}: rows, and their median",
            partial(_draw, sweep, key),
            (9.0, 3.0),
        )
        for key in sweep
        if key not in (*COLUMNS, "accuracy") and len(np.unique(sweep[key])) > 1
    ]
    rows = zip(*(column[:_MOST_ROWS].tolist() for column in sweep.values()), strict=True)
    blocks: list[Block] = [*plots, Table(list(sweep), list(rows))]
    return Page("Sweep", summary, blocks)


def _draw(sweep: Sweep, key: str, figure: "Figure") -> None:
    """The key's values stand evenly spaced, in the grid's order, since they may be text."""
    values = sweep[key].tolist()
    order = {value: place for place, value in enumerate(dict.fromkeys(values))}
    finite = np.isfinite(sweep["loss_db"])
    places, losses = np.array([order[value] for value in values])[finite], sweep["loss_db"][finite]
    axes = figure.subplots()
    if len(losses):
        shown, ranked = style.spread(len(losses), _MOST_POINTS), np.argsort(places, kind="stable")
        present, starts = np.unique(places[ranked], return_index=True)
        medians = [np.median(part) for part in np.split(losses[ranked], starts[1:])]
        axes.plot(places[shown], losses[shown], ".", color=style.HARDWARE, label="row")
        axes.plot(present, medians, color=style.REFERENCE, label="median")
        style.legend_above(axes)
    ticks, names = style.spread(len(order), _MOST_LABELS), list(order)
    axes.set_xticks(
        ticks, [f"{n:g}" if isinstance(n := names[t], float) else str(n) for t in ticks]
    )
    axes.set(xlabel=key, ylabel="Loss against float (dB)")
