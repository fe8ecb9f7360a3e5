"""Nodes of a dataflow graph, and the exact arithmetic on them.

Nothing here rounds or overflows: that happens only in the casts of `Graph`. Shapes and indexing
follow NumPy. A condition is a node that is 0 or 1.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Floats

if TYPE_CHECKING:
    from gammahw.graph.graph import Graph

Shape = tuple[int, ...]
Bounds = tuple[float, float]


@dataclass(eq=False, repr=False)
class Node:
    """One value for each sample. `kind` says how it follows from `args` and `attrs`."""

    graph: "Graph"
    kind: str
    args: tuple["Node", ...]
    shape: Shape
    attrs: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    signal: str | None = None
    """The signal whose format this node has, if it has one."""

    __array_ufunc__ = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def named(self, name: str) -> "Node":
        """This node, with the name that its wire will have in hardware."""
        self.name = name
        return self

    def __add__(self, other: "Operand") -> "Node":
        return _elementwise("add", self, other)

    def __sub__(self, other: "Operand") -> "Node":
        return _elementwise("sub", self, other)

    def __rsub__(self, other: "Operand") -> "Node":
        return _elementwise("sub", other, self)

    def __mul__(self, other: "Operand") -> "Node":
        return _elementwise("mul", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Node":
        return 0 - self

    def __lt__(self, other: "Operand") -> "Node":
        return _elementwise("less", self, other)

    def __gt__(self, other: "Operand") -> "Node":
        return _elementwise("less", other, self)

    def __bool__(self) -> bool:
        raise TypeError("a node has no truth value while the graph is built: use select")

    def __getitem__(self, key: Any) -> "Node":
        return _gather([self], self._positions()[key])

    def reshape(self, *shape: int) -> "Node":
        return _gather([self], self._positions().reshape(shape))

    def transpose(self, *axes: int) -> "Node":
        return _gather([self], self._positions().transpose(axes or None))

    def broadcast(self, shape: Shape) -> "Node":
        return _gather([self], np.broadcast_to(self._positions(), shape))

    def sum(self, axis: int = -1) -> "Node":
        """The exact sum along one axis."""
        last = _gather([self], np.moveaxis(self._positions(), axis, -1))
        return self.graph.node("sum", (last,), last.shape[:-1])

    def times_power_of_two(self, factor: "float | Node") -> "Node":
        """A shift: by a constant power of two, or by 2 to the power of an integer node."""
        if isinstance(factor, Node):
            return _elementwise("scale", self, factor)
        mantissa, exponent = math.frexp(factor)
        if mantissa != 0.5:
            raise ValueError(f"{factor} is not a power of two")
        return self.graph.node("shift", (self,), self.shape, exponent=exponent - 1)

    def exponent(self, lowest: int, *, root: bool = False) -> "Node":
        """⌊log₂ max(x, 2^lowest)⌋, a leading-bit count; with `root`, half of that, floored."""
        return self.graph.node("exponent", (self,), self.shape, lowest=lowest, root=root)

    def _positions(self) -> Any:
        return np.arange(self.size).reshape(self.shape)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name or self.signal or ''}{list(self.shape)}>"


class Input(Node):
    """A port that takes samples from outside."""

    @property
    def offset(self) -> float:
        """What is subtracted from each sample."""
        return self.attrs["offset"]

    @property
    def idle(self) -> bool:
        """It is 0 if it is not driven."""
        return self.attrs["idle"]


class Stored(Node):
    """Coefficients, or a register with the values that it starts from."""

    @property
    def values(self) -> Floats:
        return self.attrs["values"]

    @property
    def bounds(self) -> Bounds | None:
        return self.attrs["bounds"]

    @property
    def variable(self) -> bool:
        """It is a register."""
        return self.kind == "register"


class Table(Node):
    """A function that is looked up."""

    @property
    def address(self) -> Node:
        return self.args[0]


Operand = Node | ArrayLike
"""A node, or numbers that become an exact constant."""


def select(condition: Node, chosen: Operand, otherwise: Operand) -> Node:
    return _elementwise("select", condition, chosen, otherwise)


def maximum(first: Operand, second: Operand) -> Node:
    return _elementwise("max", first, second)


def minimum(first: Operand, second: Operand) -> Node:
    return _elementwise("min", first, second)


def sign(value: Node) -> Node:
    """-1, 0 or 1."""
    return (value > 0) - (value < 0)


def dot(first: Node, second: Operand) -> Node:
    """The sum of products along the last axis."""
    return (first * second).sum()


def concatenate(parts: Sequence[Operand], axis: int = 0) -> Node:
    """Join parts along an axis. A scalar counts as one element."""
    nodes = _nodes(parts)
    starts = np.cumsum([0, *(node.size for node in nodes)])
    pieces = [np.atleast_1d(n._positions() + at) for n, at in zip(nodes, starts, strict=False)]
    return _gather(nodes, np.concatenate(pieces, axis))


def _nodes(operands: Sequence[Operand]) -> list[Node]:
    graph = next(operand.graph for operand in operands if isinstance(operand, Node))
    return [item if isinstance(item, Node) else graph.constant(item) for item in operands]


def _elementwise(kind: str, *operands: Operand) -> Node:
    """Each argument of the result has its shape, or is a scalar."""
    nodes = _nodes(operands)
    shapes = {node.shape for node in nodes} - {()}
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
    args = tuple(n if n.shape in ((), shape) else n.broadcast(shape) for n in nodes)
    return nodes[0].graph.node(kind, args, shape)


def _gather(sources: Sequence[Node], positions: Any) -> Node:
    """`positions` count through the sources' elements laid end to end."""
    index, shape = tuple(np.ravel(positions).tolist()), np.shape(positions)
    first = sources[0]
    if not index:
        raise ValueError(f"an empty selection of {first!r}")
    if shape == first.shape and index == tuple(range(first.size)):
        return first
    return first.graph.node("gather", tuple(sources), shape, index=index)
