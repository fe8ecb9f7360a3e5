"""Copies of a graph whose nodes can be rewired, for asking what another datapath would do."""

import copy
from collections.abc import Callable, Container, Iterable
from functools import cached_property

from gammahw.graph.graph import Graph
from gammahw.graph.nodes import Node, Round
from gammahw.graph.reach import reachable


def editable_copy(graph: Graph) -> Graph:
    """A graph with nodes of its own. After a change to any `args`, call `sort_nodes`."""
    other = copy.deepcopy(graph.nodes[0].graph)
    other.quantizers = dict(graph.quantizers)
    for name, member in vars(Graph).items():
        if isinstance(member, cached_property):
            vars(other).pop(name, None)
    return other


def sort_nodes(graph: Graph) -> None:
    """Put each node behind its arguments again, moving as few as may be.

    Raises:
        ValueError: If a node depends on itself within one sample.
    """
    places: dict[Node, int] = {}
    entered: set[Node] = set()
    waiting: list[Node] = list(reversed(graph.nodes))
    while waiting:
        missing = [arg for arg in waiting[-1].args if arg not in places]
        if not missing:
            places.setdefault(waiting.pop(), len(places))
        elif waiting[-1] in entered:
            raise ValueError(f"{waiting[-1]!r} depends on itself")
        else:
            entered.add(waiting[-1])
            waiting += missing
    graph.nodes.sort(key=places.__getitem__)


def cone(roots: Iterable[Node], passes: Callable[[Node], bool]) -> list[Node]:
    """`roots` and what they are computed from, as far as the nodes that `passes` accepts reach."""
    return reachable(filter(passes, roots), lambda node: filter(passes, node.args))


def recomputed(node: Node, swaps: dict[Node, Node], within: Container[Node]) -> Node:
    """`node` computed again with `swaps` in place of their keys, through the nodes `within`.

    The nodes that are there stay as they are. Each new one is added to `swaps`.
    """
    if node in swaps or node not in within:
        return swaps.get(node, node)
    args = tuple(recomputed(arg, swaps, within) for arg in node.args)
    swaps[node] = node
    if args != node.args:
        twin = swaps[node] = copy.copy(node)
        twin.args, twin.name = args, ""
        if isinstance(twin, Round):
            twin.site = f"{twin.site}_{len(node.graph.nodes)}"
        node.graph.append(twin)  # type: ignore[type-var]
    return swaps[node]
