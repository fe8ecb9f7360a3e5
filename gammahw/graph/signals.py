"""What each signal of a graph is for, worked out from the graph's structure."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from gammahw.graph.nodes import (
    Bounds,
    Concatenate,
    Delay,
    DelayLine,
    Input,
    Node,
    Previous,
    Round,
    Stored,
    Table,
    View,
)
from gammahw.graph.reach import reachable

if TYPE_CHECKING:
    from gammahw.graph.graph import Graph

Role = Literal["port", "coefficient", "state", "operand"]


@dataclass(frozen=True)
class SignalInfo:
    """One signal of a graph: all the values that share a format.

    Attributes:
        role: `"coefficient"` for coefficients and parameters, with their load ports; `"state"`
            for other registers; `"port"` for other inputs; `"operand"` for any other cast.
        variable: It is a coefficient in a register, which learns or can be loaded.
        learning_only: It reaches the output only through the update of a parameter, if at all.
        source: The signal of which it is a direct cast, as `mu` is for `mu_operand`.
        size: Its elements.
        bounds: The limits to which it is clamped.
        outputs: The outputs of the graph that carry it.
    """

    role: Role
    variable: bool
    learning_only: bool
    source: str | None
    size: int
    bounds: Bounds | None
    outputs: tuple[str, ...]


def describe_signals(graph: "Graph") -> dict[str, SignalInfo]:
    """Every signal of a graph, in order of appearance."""
    members: dict[str, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if node.signal:
            members[node.signal].append(node)
    forward = _forward_path(graph)
    carried = {name: _carried(node) for name, node in graph.outputs.items()}
    described = {}
    for signal, nodes in members.items():
        role, owners = _role(graph, nodes)
        stored = [node for node in owners if isinstance(node, Stored)]
        described[signal] = SignalInfo(
            role=role,
            variable=role == "coefficient" and any(node.variable for node in stored),
            learning_only=forward.isdisjoint(nodes),
            source=_source(nodes) if role == "operand" else None,
            size=sum(node.size for node in owners),
            bounds=next((node.bounds for node in stored if node.bounds), None),
            outputs=tuple(name for name, signals in carried.items() if signal in signals),
        )
    return described


def _role(graph: "Graph", nodes: list[Node]) -> tuple[Role, list[Node]]:
    """A signal's role, and those of its nodes that give it that role."""
    candidates: list[tuple[Role, list[Node]]] = [
        ("coefficient", [node for node in nodes if graph.parameters.get(node.name) is node]),
        ("port", [node for node in nodes if isinstance(node, Input)]),
        ("state", [node for node in nodes if isinstance(node, Stored)]),
        ("operand", [node for node in nodes if isinstance(node, Round | Table)]),
        ("operand", nodes[:1]),
    ]
    return next((role, owners) for role, owners in candidates if owners)


def _forward_path(graph: "Graph") -> set[Node]:
    """The nodes on which the output depends while the parameters stay as they are."""
    outputs = graph.outputs
    roots = [outputs["output"]] if "output" in outputs else list(outputs.values())
    parameters = set[Node](graph.parameters.values())

    def sources(node: Node) -> tuple[Node, ...]:
        if node in graph.updates and node not in parameters:
            return *node.args, graph.updates[node]
        return (*node.args, node.scan) if isinstance(node, Previous) else node.args

    return set(reachable(roots, sources))


def _carried(node: Node) -> set[str | None]:
    """The signals of a node's elements, through rearrangements and delays. None is no signal."""
    if node.signal is None and isinstance(node, View | Concatenate | Delay | DelayLine):
        return set().union(*map(_carried, node.args))
    return {node.signal}


def _source(nodes: list[Node]) -> str | None:
    sources = set().union(*(_carried(node.args[0]) for node in nodes if isinstance(node, Round)))
    return sources.pop() if len(sources) == 1 else None
