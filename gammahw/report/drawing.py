"""Turning a page's plots into Matplotlib figures and PNG files, without pyplot."""

import io
import math

import numpy as np
from matplotlib import rc_context, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from PIL import Image

from gammahw.report import style
from gammahw.report.page import Plot

DPI = 110
_EXACT_COLOURS = 24
_LEAST_SPAN = 0.002
"""Of a vertical axis, as a fraction of the value at its middle."""

_SETTINGS = {**style.SETTINGS, "axes.prop_cycle": cycler(color=style.SERIES)}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class _PlainLog(ticker.LogFormatter):
    """Labels for a logarithmic axis that need no mathtext, whose parser is slow."""

    def __init__(self, replaced: ticker.LogFormatter, base: float) -> None:
        super().__init__(base, replaced.labelOnlyBase, replaced.minor_thresholds)
        self.base = base

    def __call__(self, x: float, pos: int | None = None) -> str:
        if x == 0 or not super().__call__(x, pos):
            return "0" if x == 0 else ""
        if self.base == 10 and 1e-3 <= abs(x) < 1e4:
            return self.fix_minus(f"{x:g}")
        power = math.floor(math.log(abs(x), self.base) + 1e-9)
        factor = f"{x / self.base**power:.3g}×".removeprefix("1×").replace("-1×", "-")
        return self.fix_minus(factor) + f"{self.base:g}" + str(power).translate(_SUPERSCRIPTS)


class _Figure(Figure):
    """A notebook displays a plain figure only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()


def draw(plot: Plot) -> Figure:
    """A new figure in the reports' style. Matplotlib's own settings are left as they were."""
    with rc_context(_SETTINGS):  # type: ignore[arg-type]
        figure = _Figure(figsize=plot.size, dpi=DPI, layout="constrained")
        plot.draw(figure)
        for axes in figure.axes:
            for each in (axes, *axes.child_axes):
                _plain_labels(each.xaxis)
                _plain_labels(each.yaxis)
            _keep_flat(axes)
    return figure


def png(plot: Plot) -> bytes:
    """The plot as a PNG with a palette, which is a third of the size of a full-colour one."""
    with rc_context(_SETTINGS):  # type: ignore[arg-type]
        canvas = FigureCanvasAgg(draw(plot))
        pixels, size = canvas.print_to_buffer()
    file = io.BytesIO()
    _with_palette(Image.frombytes("RGBA", size, pixels).convert("RGB")).save(file, format="png")
    return file.getvalue()


def _with_palette(image: Image.Image) -> Image.Image:
    """The commonest colours stay exact, since the quantizer would blend pale ones with white."""
    shared = 256 - _EXACT_COLOURS
    reduced = image.quantize(shared, method=Image.Quantize.FASTOCTREE)
    indices, palette = np.array(reduced), (reduced.getpalette() or [])[: 3 * shared]
    packed = np.asarray(image.convert("RGBA")).view("<u4")[..., 0]
    colours, counts = np.unique(packed[::2, ::2], return_counts=True)
    for colour in colours[np.argsort(-counts, kind="stable")[:_EXACT_COLOURS]].tolist():
        indices[packed == colour] = len(palette) // 3
        palette += colour.to_bytes(4, "little")[:3]
    result = Image.fromarray(indices)
    result.putpalette(palette)
    return result


def _keep_flat(axes: Axes) -> None:
    """A curve that hardly moves is drawn flat, and not magnified until its last digits fill it."""
    if axes.get_autoscaley_on() and axes.get_yscale() == "linear":
        low, high = axes.get_ylim()
        middle = (low + high) / 2
        if 0 < high - low < (span := _LEAST_SPAN * abs(middle)):
            axes.set_ylim(middle - span / 2, middle + span / 2)


def _plain_labels(axis: Axis) -> None:
    base = getattr(axis.get_transform(), "base", 10)
    if isinstance(major := axis.get_major_formatter(), ticker.LogFormatterMathtext):
        axis.set_major_formatter(_PlainLog(major, base))
    if isinstance(minor := axis.get_minor_formatter(), ticker.LogFormatterMathtext):
        axis.set_minor_formatter(_PlainLog(minor, base))
