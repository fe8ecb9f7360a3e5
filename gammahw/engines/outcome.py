"""Turns what an engine hands back into traces."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gammahw.arrays import Floats
from gammahw.engines.request import Outcome, Request
from gammahw.engines.samples import Samples
from gammahw.graph.graph import Graph
from gammahw.graph.nodes import Stored
from gammahw.traces import State, Trace


def cut_traces(
    graphs: Sequence[Graph],
    states: Sequence[State],
    samples: Samples,
    request: Request,
    outcome: Outcome,
    every: int,
    fixed: bool,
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
        peaks, overflows = _counts(graph, outcome, variant, fixed, states[variant])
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
        if isinstance(node, Stored) and (values := node.values).any():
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
