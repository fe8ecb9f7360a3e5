"""How the error, μ and the weights move in float and in fixed point, and the Wiener profile."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gammahw.arrays import Floats
from gammahw.report import style
from gammahw.report.page import Block, Heading, Plot, Table
from gammahw.report.timeline import Timeline
from gammahw.studies.filters.comparison import Learning
from gammahw.studies.filters.datapath import FilterDatapath
from gammahw.studies.scoring import Scoring
from gammahw.traces import Trace

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_POINTS = 250
_MAX_WEIGHTS = 9
_LABEL_HEIGHT = 0.045
"""As a fraction of the axis."""


def blocks(datapath: FilterDatapath, learning: Learning) -> list[Block]:
    runs, wiener = (learning.floating, learning.fixed), learning.wiener
    rows: list[list[object]] = [
        ["MSE, dB", learning.wiener_db, learning.float_db, learning.fixed_db],
        *(
            [p.symbol, wiener.values[p.name], *(run[p.name][-1] for run in runs)]
            for p in datapath.memory.parameters
        ),
        *(
            [f"w{k}", weight, *(run["w"][-1, k] for run in runs)]
            for k, weight in enumerate(wiener.weights)
        ),
    ]
    caption = (
        "Errors are relative to the desired signal's variance, with a floor of −60 dB. The checks "
        "score the active samples in the shaded part."
    )
    if datapath.memory.parameters:
        others = "".join(f", with {p.symbol} at its best" for p in datapath.memory.parameters[1:])
        caption += (
            " The Wiener profile is the least error that constant weights reach there at each "
            f"μ{others}; "
            "the runs' paths lie over it, and end at the marks."
        )
    size = (9, 5.6 if datapath.memory.parameters else 3.0)
    return [
        Heading("Learning"),
        Plot("learning", caption, partial(_draw, datapath, learning), size),
        Table(["", "Wiener", "Float", "Fixed point"], rows),
    ]


def _draw(datapath: FilterDatapath, learning: Learning, figure: "Figure") -> None:
    scoring, parameters = datapath.record.scoring, datapath.memory.parameters
    learned, layout = datapath.learned_parameters, [["errors", "weights"]]
    if parameters:
        layout = [["errors", "profile"], ["poles" if learned else "weights", "weights"]]
    panels = figure.subplot_mosaic(layout)  # type: ignore[arg-type]
    timeline = Timeline.of(datapath.design.signal.sample_rate, scoring.samples)
    times, last = scoring.ends * timeline.scale, scoring.samples * timeline.scale
    for name, run, colour, width in (
        ("float", learning.floating, style.REFERENCE, 2.0),
        ("fixed point", learning.fixed, style.HARDWARE, 1.0),
    ):
        blocks, error = _course(scoring, run)
        panels["errors"].plot(times[blocks], error, color=colour, lw=width, label=name)
        for parameter in learned:
            values = style.bounded(run[parameter.name])
            style.waveform(panels["poles"], times, values, color=colour, lw=width)
        if parameters:
            path = run[parameters[0].name][blocks]
            panels["profile"].plot(path, error, color=colour, lw=width / 2, alpha=0.7)
            panels["profile"].plot(
                path[-1], error[-1], "o", color=colour, ms=2 + 3 * width, zorder=3
            )
        for k in style.spread(run["w"].shape[1], _MAX_WEIGHTS):
            weight = style.bounded(run["w"][:, k])
            panels["weights"].plot(*style.thin(times, weight, 600), color=colour, lw=width * 0.7)
    _name_weights(panels["weights"], last, style.bounded(learning.fixed["w"][-1]))
    panels["errors"].axhline(
        learning.wiener_db, color=style.INK, ls=":", lw=1, label="Wiener minimum"
    )
    for parameter in learned:
        best = learning.wiener.values[parameter.name]
        panels["poles"].axhline(best, color=style.INK, ls=":", lw=1)
        if len(parameters) > 1:
            end = (last, best)
            panels["poles"].annotate(
                f" {parameter.symbol}", end, va="center", annotation_clip=False
            )
    first = int(scoring.scored.argmax()) * scoring.block * timeline.scale
    labels = {
        "errors": "MSE, dB",
        "poles": ", ".join(p.symbol for p in learned),
        "weights": "Weights",
    }
    for name in labels.keys() & panels.keys():
        panels[name].axvspan(first, last, color=style.TARGET, alpha=0.12, lw=0)
        panels[name].set(xlabel=timeline.label, ylabel=labels[name], xlim=(0, last))
        panels[name].locator_params(axis="x", nbins=5)
    style.legend_above(panels["errors"])
    if parameters:
        _draw_profile(datapath, learning, panels["profile"])


def _name_weights(axes: "Axes", time: float, weights: Floats) -> None:
    """Beside each line's end. Those that end too near each other share one label."""
    near, groups = _LABEL_HEIGHT * np.ptp(axes.get_ylim()), list[list[int]]()
    for k in sorted(style.spread(len(weights), _MAX_WEIGHTS), key=weights.__getitem__):
        if groups and weights[k] - weights[groups[-1][0]] < near:
            groups[-1].append(k)
        else:
            groups.append([k])
    for group in groups:
        label = f" w{','.join(map(str, sorted(group)))}"
        end = (time, weights[group].mean())
        axes.annotate(label, end, va="center", fontsize=7, annotation_clip=False)


def _draw_profile(datapath: FilterDatapath, learning: Learning, axes: "Axes") -> None:
    parameter, (places, errors) = datapath.memory.parameters[0], datapath.least_squares.profile
    best, curve = (
        learning.wiener.values[parameter.name],
        datapath.record.scoring.relative_db(errors),
    )
    axes.plot(
        places, curve, color=style.INK, lw=1.2, label="Wiener profile, its minimum at +", zorder=1
    )
    axes.plot(best, learning.wiener_db, "+", color=style.INK, ms=14)
    lowest = min(learning.fixed[parameter.name].min(), best, 0.1) / 4
    axes.set(xscale="log", xlabel=parameter.symbol, ylabel="MSE, dB", xlim=(lowest, parameter.high))
    style.legend_above(axes)


def _course(scoring: Scoring, run: Trace) -> tuple[list[int], Floats]:
    """The last block and the error in dB of each of a few hundred groups of active blocks."""
    active = np.flatnonzero(scoring.active)
    groups = np.array_split(active, min(_POINTS, max(len(active) * scoring.block // 32, 1)))
    groups = [group for group in groups if len(group)]
    ends, score = [group[-1] for group in groups], np.asarray(run.score)
    with np.errstate(over="ignore"):
        errors = scoring.relative_db([score[group].mean() for group in groups])
    return ends, np.where(errors < 60, errors, np.nan)
