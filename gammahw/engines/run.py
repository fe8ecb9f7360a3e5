"""Run a graph, or many variants of one, on an engine."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gammahw.engines.native.execute import Native
from gammahw.engines.outcome import cut_traces
from gammahw.engines.request import Request
from gammahw.engines.samples import Samples
from gammahw.errors import unknown
from gammahw.graph.graph import Graph
from gammahw.graph.lower_fixed import Tuning, lower_fixed
from gammahw.graph.lower_float import lower_float
from gammahw.graph.ops import signed_bits
from gammahw.graph.program import Program
from gammahw.graph.simplify import simplify
from gammahw.traces import State, Trace

Engine = Literal["fixed", "float", "fxpmath"]

_SHORT_WORK = 1 << 27
"""Up to this many operations, a kernel for the given formats saves less than compiling it costs."""
_FEW_JOBS = 4
"""So few runs seldom share a vector, and each is then bound by its longest chain of operations."""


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
    native = _single(graph, None if engine == "float" else _tuning(samples.runs))
    start = samples.state(native.program, states := [state or {}])
    if engine == "fxpmath":
        from gammahw.engines.oracle import run_oracle

        samples.require_finite()
        outcome = run_oracle(graph, samples.ports, request, every, start)
    else:
        outcome = native.run(samples.ports, request, every, start)
    return next(cut_traces([graph], states, samples, request, outcome, every, engine != "float"))


def run_variants(
    graphs: Sequence[Graph],
    inputs: Mapping[str, ArrayLike | None],
    *,
    engine: Literal["fixed", "float"] = "fixed",
    record: Iterable[str] | None = None,
    state: State | Sequence[State] | None = None,
    every: int = 1,
    score: bool = False,
) -> list[Trace]:
    """`run` each graph on the same inputs, giving the same bits. `state` may be one for each.

    Graphs that differ only in formats, rounding, steps, limits and starting values share one
    kernel, which takes those at run time. Short jobs share one whatever their formats are.
    """
    if engine not in ("fixed", "float"):
        raise unknown("engine for variants", engine, ("fixed", "float"))
    fixed, names = engine == "fixed", None if record is None else list(record)
    states = state if isinstance(state, Sequence) else [state or {}] * len(graphs)
    keys = [(graph, id(start)) for graph, start in zip(graphs, states, strict=True)]
    places = {key: place for place, key in enumerate(keys)}
    families: dict[Hashable, list[int]] = {}
    for place in places.values():
        families.setdefault(graphs[place].structure(fixed=fixed), []).append(place)
    traces: dict[int, Trace] = {}
    for family in families.values():
        first = graphs[family[0]]
        samples, request = Samples(first, inputs), Request.of(first, names, score, every)
        variants = _variants(tuple(graphs[at] for at in family), fixed)
        for members, native in variants.natives(samples):
            members = [family[at] for at in members]
            chosen, given = [graphs[at] for at in members], [states[at] for at in members]
            start = samples.state(native.program, given)
            outcome = native.run(samples.ports, request, every, start)
            found = cut_traces(chosen, given, samples, request, outcome, every, fixed)
            traces.update(zip(members, found, strict=True))
    return [traces[places[key]] for key in keys]


def _tuning(jobs: int) -> Tuning:
    return "throughput" if jobs > _FEW_JOBS else "latency"


@lru_cache(maxsize=64)
def _single(graph: Graph, tuning: Tuning | None) -> Native:
    program = _lower([graph], tuning)
    return Native(simplify(program) if tuning else program, literal=True)


def _lower(graphs: Sequence[Graph], tuning: Tuning | None) -> Program:
    """In fixed point, or with no tuning in float."""
    return lower_fixed(*graphs, tuning=tuning) if tuning else lower_float(*graphs)


class _Variants:
    """Graphs of one structure, with their programs. A long run asks again for each segment."""

    def __init__(self, graphs: tuple[Graph, ...], fixed: bool) -> None:
        self._graphs, self._fixed = graphs, fixed
        self._elements = sum(node.size for node in graphs[0].nodes)
        self._work = 0
        self._lowered: dict[Tuning | None, list[tuple[list[int], Native]]] = {}

    def natives(self, samples: Samples) -> list[tuple[list[int], Native]]:
        """The programs that suit these samples, each with the places of the graphs that it runs."""
        jobs = len(self._graphs) * samples.runs
        self._work += jobs * samples.count * self._elements
        tuning: Tuning | None = None
        if self._fixed:
            tuning = "reuse" if self._work <= _SHORT_WORK else _tuning(jobs)
        if tuning not in self._lowered:
            self._lowered[tuning] = self._split(tuning)
        return self._lowered[tuning]

    def _split(self, tuning: Tuning | None) -> list[tuple[list[int], Native]]:
        """Variants that need more than 64 bits go apart, since they would slow all of the others.

        These programs are not simplified: what the ranges decide changes with the formats, and each
        change would be another kernel to compile.
        """
        graphs = self._graphs
        native = partial(Native, literal=False, least_bits=64 if tuning == "reuse" else 0)
        program = _lower(graphs, tuning)
        wide = np.zeros(len(graphs), dtype=bool)
        for op in program.ops:
            if op.bits > 64:
                wide |= np.frompyfunc(signed_bits, 2, 1)(op.lows, op.highs) > 64
        if wide.all() or not wide.any():
            return [(list(range(len(graphs))), native(program))]
        groups = (np.flatnonzero(chosen).tolist() for chosen in (wide, ~wide))
        return [(each, native(_lower([graphs[at] for at in each], tuning))) for each in groups]


_variants = lru_cache(maxsize=32)(_Variants)
