"""The `fxpmath` check: native code against a second implementation of the arithmetic."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from gammahw.arrays import Floats
from gammahw.graph.graph import Graph
from gammahw.results import Check
from gammahw.traces import Trace

if TYPE_CHECKING:
    from gammahw.engines.run import Engine

Inputs = Mapping[str, Floats]

_ORACLE_WORK = 200_000
"""Values that fxpmath works out in about half a second. A node costs as much as 10 of them."""


def oracle_samples(graph: Graph) -> int:
    """The length of a segment that fxpmath replays quickly."""
    return min(max(_ORACLE_WORK // sum(node.size + 10 for node in graph.nodes), 16), 1024)


def replay(graph: Graph, inputs: Inputs, segment: slice, engine: "Engine") -> Trace:
    """Every column on a `segment` of the inputs, going on from the state that a run has there."""
    from gammahw.engines.run import run

    state = None
    if segment.start:
        before = {port: samples[: segment.start] for port, samples in inputs.items()}
        native: Engine = "float" if engine == "float" else "fixed"
        state = run(
            graph, before, engine=native, every=segment.start, score=bool(graph.score)
        ).state
    within = {port: samples[segment] for port, samples in inputs.items()}
    return run(graph, within, engine=engine, state=state, score=bool(graph.score))


def check_fxpmath(graph: Graph, inputs: Inputs, segment: slice, limit: int) -> Check:
    """Native code equals fxpmath on `segment`, in every column and in the registers after it."""
    native, oracle = (replay(graph, inputs, segment, engine) for engine in ("fixed", "fxpmath"))
    wrong = {name: native[name] != oracle[name] for name in native}
    registers = {
        name: np.not_equal(native.state[name], oracle.state[name]) for name in native.state
    }
    values = [*wrong.values(), *registers.values()]
    count = sum(int(np.count_nonzero(marks)) for marks in values)
    detail = (
        f"{count:,} of {sum(marks.size for marks in values):,} values differ on samples "
        f"{segment.start:,} to {segment.stop - 1:,}"
    )
    if firsts := [(int(marks.argmax()), name) for name, marks in wrong.items() if marks.any()]:
        at, name = min(firsts)
        detail += (
            f", first {name} at sample {segment.start + at:,}: {float(native[name][at])!r} in "
            f"native code, {float(oracle[name][at])!r} in fxpmath"
        )
    elif count:
        detail += f", in the final {next(name for name in registers if registers[name].any())}"
    advice = (
        "The fault is gammahw's, not the design's: do not rely on these fixed-point results, and "
        "report it with design.toml."
    )
    return Check.at_most("fxpmath", count, limit, detail=detail, advice=advice)
