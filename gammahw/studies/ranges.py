"""The one definition of headroom: from a signal's peak to the integer bits of its format."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from gammahw.design import Design
from gammahw.errors import InputError
from gammahw.graph.formats import MAX_BITS, MAX_POINT, MIN_BITS, Format, Quantizer
from gammahw.graph.graph import Graph
from gammahw.graph.lower_fixed import MAX_TABLE_BITS

HEADROOM = 1.5
"""A range over the peak that was seen: room for a signal 25% louder, and for a longer record."""
LEVEL_MARGIN = 1.2
"""`optimize` tests each level itself, so a level needs only this for data that its cases lack."""
ROUNDING_MARGIN = 1.01
"""Over a float peak that is known to be the largest: fixed point may overshoot it a little."""

_PLACEHOLDER_BITS = 20


def reach(graph: Graph, name: str, peak: float, *, growing: bool = False) -> float:
    """The magnitude that a signal's format should hold, given its peak in some runs.

    The weights of a net that learns as it runs go on `growing`, and its signals with them.
    """
    if growing:
        return peak * 2 * HEADROOM
    signal = graph.signals[name]
    held = graph.signals[signal.source] if signal.source else signal
    if held.role == "coefficient" and not held.variable:
        return peak * (1 + 2.0**-16)  # A fitted 0.4999999 is rounded up to 0.5 in any wide word.
    # What steers the learning is a product of two signals, and grows as their level squared.
    return peak * (HEADROOM**2 if signal.learning_only and signal.role != "port" else HEADROOM)


def integer_bits(top: float, *, signed: bool) -> int:
    """The fewest integer bits whose range goes past `top`."""
    return math.frexp(top)[1] + signed


def holding(name: str, top: float, fraction: int, *, signed: bool, least_bits: int) -> Format:
    """A format that holds `top` even when it is rounded up, with that fraction if a word can."""
    integer = integer_bits(top + min(2.0**-fraction, top / 2), signed=signed)
    bits = min(max(integer + fraction, least_bits), MAX_BITS)
    if abs(bits - integer) > MAX_POINT:
        raise InputError(f"{name} peaks at {top:.3g}, beyond every format: rescale the input")
    return Format(integer, bits - integer, signed)


def widened_to(form: Format, top: float) -> Format:
    """`form` with the range for `top`, and as fine as it was if a word can be."""
    integer = max(integer_bits(top, signed=form.signed), form.integer)
    return Format(integer, min(form.fraction, MAX_BITS - integer), form.signed)


def merged_peaks(*peaks: Mapping[str, float]) -> dict[str, float]:
    """Each signal's largest peak."""
    names = dict.fromkeys(name for each in peaks for name in each)
    return {name: max(each.get(name, 0.0) for each in peaks) for name in names}


def most_bits(graph: Graph) -> dict[str, int]:
    """The widest word that each signal may have."""
    addresses = {table.address.signal for table in graph.tables}
    return {name: MAX_TABLE_BITS if name in addresses else MAX_BITS for name in graph.signals}


def with_placeholders(design: Design, graph: Graph, peaks: Mapping[str, float]) -> Design:
    """The design with each format that it lacks too wide to matter, given its float peaks."""
    most, words = most_bits(graph), {}
    for name, signal in graph.signals.items():
        if design.formats[name].format is None:
            top = reach(graph, name, max(peaks[name], *signal.bounds or (0.0,))) or 1.0
            bits = most[name] if signal.role != "operand" and signal.variable else _PLACEHOLDER_BITS
            fraction = min(bits, most[name]) - integer_bits(top, signed=True)
            words[name] = holding(name, top, fraction, signed=True, least_bits=MIN_BITS)
    return design.with_formats(words)


def format_settings(formats: Mapping[str, Format | None]) -> str:
    """Formats as the keys that a user would type."""
    return ", ".join(f'formats.{name} = "{form}"' for name, form in formats.items())


@dataclass(frozen=True)
class SignalUse:
    """How some runs used one signal's format. Peaks are magnitudes before saturation or wrap.

    Attributes:
        allowed: The design allows this signal to overflow.
    """

    name: str
    quantizer: Quantizer
    peak: float
    float_peak: float
    overflows: int
    allowed: bool

    @property
    def roomy_format(self) -> Format | None:
        """A format that would not overflow, as fine as this one if it can be; None if none is."""
        form = self.quantizer.format
        # μ is clamped to its range, which counts as no overflow.
        if not (self.overflows or self.float_peak > form.max):
            return form
        # Past an overflow the fixed-point run goes astray, so the float run tells the true range.
        peak = self.float_peak if self.float_peak > form.max else self.peak
        if not peak * HEADROOM < 2.0 ** (MAX_POINT - 1):
            return None
        if peak <= form.max and not form.signed:  # so it went below zero
            form = Format(form.integer + 1, min(form.fraction, MAX_BITS - form.integer - 1))
        return widened_to(form, peak * HEADROOM)
