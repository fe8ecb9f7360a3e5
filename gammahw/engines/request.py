"""What a caller asks of an engine, and what an engine hands back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from gammahw.arrays import Floats, Ints
from gammahw.errors import unknown
from gammahw.graph.graph import Graph


@dataclass(frozen=True)
class Request:
    """The columns of a recorded row: `pieces` of outputs, then the sum of squared misses."""

    pieces: tuple[tuple[str, tuple[int, ...]], ...]
    score: bool
    blocks: bool
    """A row is recorded for each block of samples, not for each sample."""

    @classmethod
    def of(cls, graph: Graph, record: Iterable[str] | None, score: bool, every: int) -> "Request":
        """`record` names outputs or single columns; None is everything."""
        if score and graph.score is None:
            raise ValueError(f"the graph {graph.name!r} has no score")
        wanted: dict[str, set[int]] = {}
        for name in graph.outputs if record is None else record:
            if name in graph.outputs:
                wanted[name] = set(range(graph.outputs[name].size))
            elif name in graph.columns:
                output, element = graph.columns[name]
                wanted.setdefault(output, set()).add(element)
            else:
                raise unknown("signal to record", name, {**graph.outputs, **graph.columns})
        pieces = tuple((name, tuple(sorted(elements))) for name, elements in wanted.items())
        return cls(pieces, score, every > 1)

    @property
    def width(self) -> int:
        return sum(len(elements) for _, elements in self.pieces) + self.score


@dataclass(frozen=True)
class Outcome:
    """Every array starts with the axes (variants, runs)."""

    rows: Floats
    state: Mapping[str, Floats]
    peaks: dict[str, Floats]
    overflows: dict[str, Ints]
