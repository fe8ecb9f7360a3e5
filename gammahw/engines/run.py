"""Run a graph, or many variants of one, on an engine."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Literal

from numpy.typing import ArrayLike

from gammahw.engines.outcome import cut_traces
from gammahw.engines.programs import programs_of
from gammahw.engines.request import Request
from gammahw.engines.samples import Samples
from gammahw.errors import unknown
from gammahw.graph.graph import Graph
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
    programs = programs_of((graph,), fixed=engine != "float", literal=True)
    ((_, native),) = programs.suited(samples.runs, samples.count)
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
        programs = programs_of(tuple(graphs[at] for at in family), fixed=fixed, literal=False)
        for members, native in programs.suited(samples.runs, samples.count):
            members = [family[at] for at in members]
            chosen, given = [graphs[at] for at in members], [states[at] for at in members]
            start = samples.state(native.program, given)
            outcome = native.run(samples.ports, request, every, start)
            found = cut_traces(chosen, given, samples, request, outcome, every, fixed)
            traces.update(zip(members, found, strict=True))
    return [traces[places[key]] for key in keys]
