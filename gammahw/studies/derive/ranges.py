"""From peaks and fraction bits to formats."""

import math
from collections.abc import Iterable

from gammahw.design import Design, adapts
from gammahw.design.filter import Adapt
from gammahw.errors import InputError
from gammahw.graph.formats import MAX_BITS, MAX_POINT, Format
from gammahw.studies.derive.choice import Choice, Choices, completed, octave
from gammahw.studies.derive.widening import Fractions
from gammahw.traces import Trace

HEADROOM = 1.4
"""Ranges hold this many times the peaks that were seen; those of products, its square."""

_MIN_BITS = 4
_MUS = ("mu", "mu_operand")
_REGISTERS = {"weight_operand": "weight", "mu_operand": "mu"}


def with_wide_formats(design: Design, trace: Trace) -> Design:
    """The design with every format that it lacks too wide to matter, given its float run."""
    missing = [name for name in trace.peaks if not design.formats[name].format]
    ranges = Ranges(design, missing)
    ranges.see(trace)
    bits = dict.fromkeys(missing, 20) | dict.fromkeys(("weight", "mu", "level"), 28)
    fractions = {name: bits[name] - octave(trace.peaks[name] or 1.0) for name in missing}
    return completed(design, ranges.choices(fractions))


class Ranges:
    """The greatest magnitude that each signal in need of a format has reached in any run."""

    def __init__(self, design: Design, names: Iterable[str]) -> None:
        self._design = design
        self._peaks = dict.fromkeys(sorted(names), 0.0)

    def see(self, trace: Trace) -> None:
        for name in self._peaks.keys() & trace.peaks.keys():
            self._peaks[name] = max(self._peaks[name], float(trace.peaks[name]))

    def formats(self, fractions: Fractions) -> dict[str, Format]:
        """Formats with these fraction bits, as far as words of 4 to 32 bits allow."""
        formats: dict[str, Format] = {}
        for name in self._peaks:
            top, fraction = self._top(name), fractions[name]
            if register := _REGISTERS.get(name):
                # Bits that its register lacks are of no use to an operand.
                source = self._design.formats[register].format or formats[register]
                fraction = min(fraction, source.fraction)
            # Rounding up must not pass the end of the range.
            signed, rounded = name not in (*_MUS, "level"), top + min(2.0**-fraction, top / 2)
            integer = math.frexp(rounded)[1] + signed
            bits = min(max(integer + fraction, _MIN_BITS), MAX_BITS)
            if abs(bits - integer) > MAX_POINT:
                raise InputError(
                    f"{name} peaks at {top:.3g}, beyond every format: rescale the input"
                )
            formats[name] = Format(integer, bits - integer, signed)
        return formats

    def choices(self, fractions: Fractions) -> Choices:
        """Those formats, each with its reason."""
        choices = {}
        for name, held in self.formats(fractions).items():
            holds = f"μ up to {self._top(name):.4g}"
            if name not in _MUS:
                holds = f"a peak of {self._peaks[name]:.3g}"
            why = f"holds {holds}, in steps of {held.lsb:.2g}"
            choices[f"formats.{name}.format"] = Choice(held, why)
        return choices

    def _top(self, name: str) -> float:
        design, peaks = self._design, self._peaks
        if name in _MUS:
            adapt, mu = design.adapt or Adapt(mu="off"), design.require_filter("derive").mu or 1.0
            return max(adapt.mu_max or 1.0, mu) if adapt.mu != "off" or design.rtl.load else mu
        peak = peaks[name]
        if name in ("desired", "output", "error"):
            # On other data the first error, before anything is learned, can be any desired sample.
            peak = max(peak, peaks.get("desired", 0.0)) or peaks.get("output", 0.0)
        if name.startswith("weight") and not adapts(design):
            return peak or 1.0
        return peak * (HEADROOM**2 if name in ("gradient", "level") else HEADROOM) or 1.0
