"""How the error, μ and the weights move in float and in fixed point, and the Wiener profile."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gammahw.arrays import Floats
from gammahw.report import style
from gammahw.report.page import Block, Heading, Plot, Table
from gammahw.studies.learning import Learning
from gammahw.traces import Trace

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_POINTS = 250
_MAX_WEIGHTS = 9


def blocks(learning: Learning) -> list[Block]:
    runs = (learning.floating, learning.fixed)
    best = learning.wiener.weights if learning.adapt.weights != "off" else runs[0]["w"][-1]
    rows: list[list[object]] = [
        ["MSE, dB", learning.wiener_db, learning.float_db, learning.fixed_db],
        ["μ", learning.wiener.mu, *(run["mu"][-1] for run in runs)],
        *([f"w{k}", weight, *(run["w"][-1, k] for run in runs)] for k, weight in enumerate(best)),
    ]
    return [
        Heading("Learning"),
        Plot(
            "learning",
            "Errors are relative to the desired signal's variance, with a floor of −60 dB. The "
            "checks score the active samples in the shaded part. The Wiener profile is the least "
            "error that constant weights reach there at each μ; the runs' paths lie over it, and "
            "end at the marks.",
            partial(_draw, learning),
            (9, 5.6),
        ),
        Table(["", "Wiener", "Float", "Fixed point"], rows),
    ]


def _draw(learning: Learning, figure: "Figure") -> None:
    (errors, profile), (mus, weights) = figure.subplots(2, 2)
    scoring = learning.scoring
    for name, run, colour, width in (
        ("float", learning.floating, style.REFERENCE, 2.0),
        ("fixed point", learning.fixed, style.HARDWARE, 1.0),
    ):
        samples, mu, error = _course(learning, run)
        errors.plot(samples, error, color=colour, lw=width, label=name)
        style.waveform(mus, scoring.ends, style.bounded(run["mu"]), color=colour, lw=width)
        profile.plot(mu, error, color=colour, lw=width / 2, alpha=0.7)
        profile.plot(mu[-1], error[-1], "o", color=colour, ms=2 + 3 * width, zorder=3)
        for k in style.spread(run["w"].shape[1], _MAX_WEIGHTS):
            weight = style.bounded(run["w"][:, k])
            weights.plot(*style.thin(scoring.ends, weight, 600), color=colour, lw=width * 0.7)
            if run is learning.fixed:
                end = (scoring.samples, weight[-1])
                weights.annotate(f" w{k}", end, va="center", fontsize=7, annotation_clip=False)
    errors.axhline(learning.wiener_db, color=style.INK, ls=":", lw=1, label="Wiener minimum")
    mus.axhline(learning.wiener.mu, color=style.INK, ls=":", lw=1)
    first = scoring.scored.argmax() * scoring.block
    for axes, label in ((errors, "MSE, dB"), (mus, "μ"), (weights, "Weights")):
        axes.axvspan(first, scoring.samples, color=style.TARGET, alpha=0.12, lw=0)
        axes.set(xlabel="Sample", ylabel=label, xlim=(0, scoring.samples))
        axes.locator_params(axis="x", nbins=5)
    style.legend_above(errors)
    _draw_profile(learning, profile)


def _draw_profile(learning: Learning, axes: "Axes") -> None:
    profile, wiener = learning.profile, learning.wiener
    curve = learning.scoring.relative_db(profile.mses)
    axes.plot(
        profile.mus,
        curve,
        color=style.INK,
        lw=1.2,
        label="Wiener profile, its minimum at +",
        zorder=1,
    )
    axes.plot(wiener.mu, learning.wiener_db, "+", color=style.INK, ms=14)
    seen = np.concatenate([learning.fixed["mu"], [wiener.mu]])
    axes.set(xscale="log", xlabel="μ", ylabel="MSE, dB", xlim=(min(seen.min(), 0.1) / 4, 2))
    style.legend_above(axes)


def _course(learning: Learning, run: Trace) -> tuple[Floats, Floats, Floats]:
    """The sample, μ and error in dB at the ends of a few hundred groups of active blocks."""
    scoring = learning.scoring
    active = np.flatnonzero(scoring.active)
    groups = np.array_split(active, min(_POINTS, max(len(active) * scoring.block // 32, 1)))
    groups = [group for group in groups if len(group)]
    ends, score = [group[-1] for group in groups], np.asarray(run.score)
    with np.errstate(over="ignore"):
        errors = scoring.relative_db([score[group].mean() for group in groups])
    return scoring.ends[ends].astype(float), run["mu"][ends], np.where(errors < 60, errors, np.nan)
