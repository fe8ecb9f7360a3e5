"""Run a graph, or many variants of one, on an engine."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Floats
from gammahw.engines.native.execute import Native
from gammahw.engines.request import Outcome, Request
from gammahw.engines.samples import Samples
from gammahw.errors import unknown
from gammahw.graph.graph import Graph
from gammahw.graph.lower_fixed import lower_fixed
from gammahw.graph.lower_float import lower_float
from gammahw.graph.program import Program, signed_bits
from gammahw.traces import State, Trace

Engine = Literal["fixed", "float", "fxpmath"]


def run(
    graph: Graph,
    inputs: Mapping[str, ArrayLike | None],
    *,
    engine: Engine = "fixed",
    record: Iterable[str] | None = None,
    state: State | None = None,
    every: int = 1,
    score: bool = False,
) -> Trace:
    """Run a graph over its inputs, each (samples, *port shape) or (runs, samples, *port shape).

    `record` names outputs or columns; None is all of them. With `every`, only the last sample of
    each block of that many is recorded, and the last block may be short. `score` asks for each
    block's mean square of the graph's score. A register that `state` leaves out starts afresh.
    """
    if engine not in ("fixed", "float", "fxpmath"):
        raise unknown("engine", engine, ("fixed", "float", "fxpmath"))
    samples, request = Samples(graph, inputs), Request.of(graph, record, score, every)
    native = _single(graph, engine != "float")
    start = samples.state(native.program, state)
    if engine == "fxpmath":
        from gammahw.engines.oracle import run_oracle

        samples.require_finite()
        outcome = run_oracle(graph, samples.ports, request, every, start)
    else:
        outcome = native.run(samples.ports, request, every, start)
    return next(_traces([graph], samples, request, outcome, every, engine != "float", state))


def run_variants(
    graphs: Sequence[Graph],
    inputs: Mapping[str, ArrayLike | None],
    *,
    engine: Literal["fixed", "float"] = "fixed",
    record: Iterable[str] | None = None,
    state: State | None = None,
    every: int = 1,
    score: bool = False,
) -> list[Trace]:
    """`run` each graph on the same inputs, giving the same bits.

    Graphs that differ only in formats, rounding, steps, limits and starting values share one
    kernel, which takes those at run time; later calls reuse it if their lanes are as wide.
    """
    if engine not in ("fixed", "float"):
        raise unknown("engine for variants", engine, ("fixed", "float"))
    fixed, names = engine == "fixed", None if record is None else list(record)
    families: dict[Hashable, list[Graph]] = {}
    for graph in dict.fromkeys(graphs):
        families.setdefault(graph.structure(fixed=fixed), []).append(graph)
    traces: dict[Graph, Trace] = {}
    for family in families.values():
        samples, request = Samples(family[0], inputs), Request.of(family[0], names, score, every)
        for members, program in _lowered(family, fixed):
            start = samples.state(program, state)
            outcome = Native(program, literal=False).run(samples.ports, request, every, start)
            found = _traces(members, samples, request, outcome, every, fixed, state)
            traces.update(zip(members, found, strict=True))
    return [traces[graph] for graph in graphs]


@lru_cache(maxsize=64)
def _single(graph: Graph, fixed: bool) -> Native:
    return Native(_lower([graph], fixed), literal=True)


def _lower(graphs: Sequence[Graph], fixed: bool) -> Program:
    return lower_fixed(*graphs, for_processor=True) if fixed else lower_float(*graphs)


def _lowered(family: list[Graph], fixed: bool) -> Iterator[tuple[list[Graph], Program]]:
    """Variants that need more than 64 bits go apart, since they would slow all of the others."""
    program = _lower(family, fixed)
    wide = np.zeros(len(family), dtype=bool)
    for op in program.ops:
        if op.bits > 64:
            wide |= np.frompyfunc(signed_bits, 2, 1)(op.lows, op.highs) > 64
    if wide.all() or not wide.any():
        yield family, program
    else:
        for chosen in (wide, ~wide):
            members = [graph for graph, member in zip(family, chosen, strict=True) if member]
            yield members, _lower(members, fixed)


def _traces(
    graphs: Sequence[Graph],
    samples: Samples,
    request: Request,
    outcome: Outcome,
    every: int,
    fixed: bool,
    state: State | None,
) -> Iterator[Trace]:
    """Cut an outcome into a trace for each variant, without copying the recorded rows."""
    first = graphs[0]
    if not all(
        np.isfinite(outcome.peaks[node.signal]).all()
        for node in first.inputs.values()
        if node.signal
    ):
        samples.require_finite()
    if request.score and first.score:
        lengths = np.diff([*range(0, samples.count, every), samples.count]) if every > 1 else 1
        outcome.rows[..., -1] /= lengths * first.score.output.size
    for variant, graph in enumerate(graphs):
        at: Any = variant if samples.batch else (variant, 0)
        peaks, overflows = _counts(graph, outcome, variant, fixed, state or {})
        if not samples.batch:
            peaks = {name: float(peak[0]) for name, peak in peaks.items()}
            overflows = {name: int(count[0]) for name, count in overflows.items()}
        rows = outcome.rows[at]
        held = {name: values[at] for name, values in outcome.state.items()}
        score = rows[..., -1] if request.score else None
        yield Trace(*_named(graph, request, rows), peaks, overflows, held, score)


def _counts(
    graph: Graph, outcome: Outcome, variant: int, fixed: bool, state: State
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Peaks and overflows by signal, with those of loading its coefficients or starting values."""
    zeros = np.zeros(outcome.rows.shape[:2], dtype=np.int64)
    peaks = {name: outcome.peaks.get(name, zeros)[variant] for name in graph.signals}
    overflows = {name: outcome.overflows.get(name, zeros)[variant] for name in graph.signals}
    for node, peak, count in _loads(graph, fixed):
        if node.name not in state:
            peaks[node.signal] = np.maximum(peaks[node.signal], peak)
            overflows[node.signal] = overflows[node.signal] + (0 if state else count)
    return peaks, overflows


@lru_cache(maxsize=64)
def _loads(graph: Graph, fixed: bool) -> list[tuple[Any, float, int]]:
    loads = []
    for node in graph.nodes:
        if "values" in node.attrs and (values := node.attrs["values"]).any():
            count = 0
            if fixed:
                form = graph.quantizer(node).format
                values = np.rint(values / form.lsb) * form.lsb
                count = int(np.count_nonzero((values < form.min) | (values > form.max)))
            loads.append((node, float(np.abs(values).max()), count))
    return loads


def _named(
    graph: Graph, request: Request, rows: Floats
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    columns, arrays, start = {}, {}, 0
    for name, elements in request.pieces:
        node, piece = graph.outputs[name], rows[..., start : start + len(elements)]
        start += len(elements)
        for place, element in enumerate(elements):
            columns[f"{name}{element}" if node.shape else name] = piece[..., place]
        if node.shape and len(elements) == node.size:
            arrays[name] = piece.reshape(*piece.shape[:-1], *node.shape)
    return columns, arrays
