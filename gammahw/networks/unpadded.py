"""Running a graph on a batch of padded sequences, each only as far as it goes."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from gammahw.arrays import Floats, Ints
from gammahw.engines.run import Engine, run
from gammahw.graph.graph import Graph
from gammahw.networks.units import Array, Arrays
from gammahw.traces import Trace


def run_unpadded(
    graph: Graph,
    ports: Mapping[str, Floats],
    lengths: Ints,
    *,
    engine: Engine = "fixed",
    record: Iterable[str] | None = None,
    every: int = 1,
) -> Trace:
    """`engines.run.run` from rest on a batch whose run n ends after `lengths[n]` frames.

    Peaks, overflows and the state leave the padding out, and recorded values are NaN in it.
    """
    names = None if record is None else list(record)
    width = next(iter(ports.values())).shape[1]
    if (lengths == width).all():
        return run(graph, ports, engine=engine, record=names, every=every)
    groups = [np.flatnonzero(lengths == length) for length in np.unique(lengths)]
    traces = []
    for rows in groups:
        cut = {name: values[rows, : lengths[rows[0]]] for name, values in ports.items()}
        traces.append(run(graph, cut, engine=engine, record=names, every=every))
    blocks = -(-width // every)
    return Trace(
        _padded([trace.columns for trace in traces], groups, blocks),
        _padded([trace.arrays for trace in traces], groups, blocks),
        _in_order([trace.peaks for trace in traces], groups),
        _in_order([trace.overflows for trace in traces], groups),
        _in_order([trace.state for trace in traces], groups),
    )


def _padded(parts: Sequence[Mapping[str, Floats]], groups: Sequence[Ints], width: int) -> Arrays:
    joined = {}
    for name, first in parts[0].items():
        joined[name] = np.full((sum(map(len, groups)), width, *first.shape[2:]), np.nan)
        for rows, part in zip(groups, parts, strict=True):
            joined[name][rows, : part[name].shape[1]] = part[name]
    return joined


def _in_order(parts: Sequence[Mapping[str, Array]], groups: Sequence[Ints]) -> Arrays:
    order = np.argsort(np.concatenate(groups))
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
