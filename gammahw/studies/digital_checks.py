"""The checks that hold for any datapath: `fxpmath` and `overflow`. They see only its graph."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.engines.run import Engine, run
from gammahw.graph.formats import MAX_BITS, MAX_POINT, Format, Quantizer
from gammahw.graph.graph import Graph
from gammahw.results import Check
from gammahw.traces import Trace

Inputs = Mapping[str, Floats]

HEADROOM = 1.25
"""What a suggested format allows above the peak that was seen."""
_ORACLE_WORK = 200_000
"""Values that fxpmath works out in about half a second. A node costs as much as 10 of them."""


@dataclass(frozen=True)
class SignalUse:
    """How a run used one signal's format. Peaks are magnitudes before saturation or wrap."""

    name: str
    quantizer: Quantizer
    peak: float
    float_peak: float
    overflows: int
    allowed: bool
    """Whether the design allows this signal to overflow."""

    @property
    def roomy_format(self) -> Format | None:
        """A format that would not overflow, as fine as this one if it can be; None if none is."""
        form = self.quantizer.format
        # μ is clamped to its range, which counts as no overflow.
        if not (self.overflows or self.float_peak > form.max):
            return form
        # Past an overflow the fixed-point run goes astray, so the float run tells the true range.
        peak = self.float_peak if self.float_peak > form.max else self.peak
        if not peak * HEADROOM < 2.0**MAX_POINT:
            return None
        signed = form.signed or peak <= form.max
        integer = Format.holding(max(peak * HEADROOM, form.max), MAX_BITS, signed=signed).integer
        return Format(integer, min(form.fraction, MAX_BITS - integer), signed)


def signal_uses(
    design: Design, graph: Graph, fixed: Trace, floating: Trace
) -> tuple[SignalUse, ...]:
    """Each signal of the graph, from a fixed-point and a float run on the same inputs."""
    return tuple(
        SignalUse(
            name,
            graph.quantizers[name],
            float(np.max(fixed.peaks.get(name, 0.0))),
            float(np.max(floating.peaks.get(name, 0.0))),
            int(np.sum(fixed.overflows.get(name, 0))),
            design.formats[name].allow_overflow,
        )
        for name in graph.signals
    )


def check_overflow(uses: tuple[SignalUse, ...], limit: int) -> Check:
    """No signal overflows, other than those that the design allows to."""
    counted = [use for use in uses if use.overflows and not use.allowed]
    counts = [
        f"{use.name} {use.overflows:,} time{'s' * (use.overflows > 1)}{' (allowed)' * use.allowed}"
        for use in uses
        if use.overflows
    ]
    causes = [use for use in counted if not use.float_peak <= use.quantizer.format.max] or counted
    if any(use.roomy_format is None or not math.isfinite(use.float_peak) for use in causes):
        advice = "The float run is unbounded too, so no format would do: make the design stable."
    else:
        settings = format_settings({use.name: use.roomy_format for use in causes})
        advice = f"Set {settings}. Where overflow is intended, give that signal allow_overflow."
    return Check.at_most(
        "overflow",
        sum(use.overflows for use in counted),
        limit,
        detail=f"overflowed: {', '.join(counts)}" if counts else "no signal left its range",
        advice=advice,
    )


def format_settings(formats: Mapping[str, Format | None]) -> str:
    """Formats as the keys that a user would type."""
    return ", ".join(f'formats.{name} = "{form}"' for name, form in formats.items())


def oracle_samples(graph: Graph) -> int:
    """The length of a stretch that fxpmath replays quickly."""
    return min(max(_ORACLE_WORK // sum(node.size + 10 for node in graph.nodes), 16), 1024)


def replay(graph: Graph, inputs: Inputs, stretch: slice, engine: Engine) -> Trace:
    """Every column on a `stretch` of the inputs, going on from the state that a run has there."""
    state = None
    if stretch.start:
        before = {port: samples[: stretch.start] for port, samples in inputs.items()}
        native: Engine = "float" if engine == "float" else "fixed"
        state = run(
            graph, before, engine=native, every=stretch.start, score=bool(graph.score)
        ).state
    within = {port: samples[stretch] for port, samples in inputs.items()}
    return run(graph, within, engine=engine, state=state, score=bool(graph.score))


def check_fxpmath(graph: Graph, inputs: Inputs, stretch: slice, limit: int) -> Check:
    """Native code equals fxpmath on `stretch`, in every column and in the registers after it."""
    native, oracle = (replay(graph, inputs, stretch, engine) for engine in ("fixed", "fxpmath"))
    wrong = {name: native[name] != oracle[name] for name in native}
    registers = {
        name: np.not_equal(native.state[name], oracle.state[name]) for name in native.state
    }
    values = [*wrong.values(), *registers.values()]
    count = sum(int(np.count_nonzero(marks)) for marks in values)
    detail = (
        f"{count:,} of {sum(marks.size for marks in values):,} values differ on samples "
        f"{stretch.start:,} to {stretch.stop - 1:,}"
    )
    if firsts := [(int(marks.argmax()), name) for name, marks in wrong.items() if marks.any()]:
        at, name = min(firsts)
        detail += (
            f", first {name} at sample {stretch.start + at:,}: {float(native[name][at])!r} in "
            f"native code, {float(oracle[name][at])!r} in fxpmath"
        )
    elif count:
        detail += f", in the final {next(name for name in registers if registers[name].any())}"
    advice = (
        "The fault is gammahw's, not the design's: do not rely on these fixed-point results, and "
        "report it with design.toml."
    )
    return Check.at_most("fxpmath", count, limit, detail=detail, advice=advice)
