"""The look that all figures share, and the thinning that keeps long waveforms quick to draw.

Text in figures is plain: write `μ` and `10⁻³`, since `$...$` is shown as typed.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

REFERENCE = "#1f6fb2"
"""Floating point, the ideal memory, theory."""
HARDWARE = "#e07b00"
"""Fixed point, the circuit, what was measured."""
TARGET = "#9aa3ad"
"""Inputs, desired signals and other background."""
GOOD = "#1a7f4b"
BAD = "#c62828"
INK = "#22272e"
SERIES = (REFERENCE, HARDWARE, GOOD, BAD, "#7b4fb0", "#0f9aa8", "#8c5a3c", "#d1569b", "#6b7480")

SETTINGS: dict[str, Any] = {
    "axes.edgecolor": TARGET,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.labelcolor": INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.size": 9,
    "grid.color": "#e6e9ed",
    "legend.fontsize": 8,
    "legend.framealpha": 0.85,
    "lines.linewidth": 1.3,
    "text.color": INK,
    "text.parse_math": False,
    "xtick.color": "#57606a",
    "ytick.color": "#57606a",
}


def tap_colours(count: int) -> list[Any]:
    """Colours that run in order from the first tap to the last."""
    from matplotlib import colormaps

    return list(colormaps["viridis"](np.linspace(0.0, 0.85, count)))


def thin(x: ArrayLike, y: ArrayLike, points: int = 2000) -> tuple[Floats, Floats]:
    """About `points` samples of a waveform: both ends, and the extremes of each segment."""
    x, y = np.asarray(x, dtype=np.float64), np.asarray(y, dtype=np.float64)
    if len(y) <= points:
        return x, y
    width = -(-2 * len(y) // points)
    whole = len(y) // width * width
    blocks, starts = y[:whole].reshape(-1, width), np.arange(0, whole, width)
    kept = [starts + blocks.argmin(axis=1), starts + blocks.argmax(axis=1), [0, len(y) - 1]]
    if whole < len(y):
        kept.append([whole + y[whole:].argmin(), whole + y[whole:].argmax()])
    index = np.unique(np.concatenate(kept))
    return x[index], y[index]


def waveform(axes: "Axes", x: ArrayLike, y: ArrayLike, **line: Any) -> None:
    """Plot a waveform of any length; `line` goes to `Axes.plot`."""
    axes.plot(*thin(x, y), **line)


def bounded(values: ArrayLike) -> Floats:
    """The values with gaps where a run has blown up, since Matplotlib cannot scale to those."""
    array = np.asarray(values, dtype=np.float64)
    return np.where(np.abs(array) < 1e100, array, np.nan)


def spread(count: int, most: int) -> list[int]:
    """At most `most` of the indices below `count`, evenly spaced, the first and last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def legend_above(axes: "Axes") -> None:
    """A legend in one row above the axes, where it hides neither data nor the scale's power."""
    axes.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=len(axes.get_legend_handles_labels()[0]),
        frameon=False,
        borderaxespad=0.1,
        columnspacing=1.0,
        handlelength=1.4,
        handletextpad=0.4,
    )
