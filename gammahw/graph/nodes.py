"""Nodes of a dataflow graph, and the exact arithmetic on them.

Only `Round`, `Fit`, `Clamp` and `Table` lose bits, and `Graph` makes those. Shapes and indexing
follow NumPy. A condition is a node that is 0 or 1.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Floats, Ints
from gammahw.graph.affine import Affine
from gammahw.graph.affine import Shape as Shape
from gammahw.graph.functions import Function

if TYPE_CHECKING:
    from gammahw.graph.graph import Graph

Bounds = tuple[float, float]


@dataclass(eq=False, repr=False)
class Node:
    """An array with one value for each sample. Its class says how it follows from `args`."""

    graph: "Graph"
    """The graph that built it. Formats come from the graph that is run, which may be a copy."""
    args: tuple["Node", ...]
    shape: Shape
    _: KW_ONLY
    name: str = ""
    signal: str | None = None
    """The signal whose format this node has, if it has one."""

    __array_ufunc__ = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def rate(self) -> Fraction:
        """For a condition, the largest fraction of the samples on which it is 1."""
        return Fraction(1)

    def compiled_fields(self) -> Hashable:
        """What a kernel cannot take at run time, beside the class, shape, name and signal."""
        return None

    def named(self, name: str) -> "Node":
        """This value, with the name that its wire will have in hardware."""
        if isinstance(self, Input | Stored | Delay | DelayLine | Counter):  # known by their names
            rule = Affine.flat(self.shape)
            return self.graph.append(View(self.graph, (self,), self.shape, name=name, rule=rule))
        self.name = name
        return self

    def __add__(self, other: "Operand") -> "Node":
        return _elementwise(Add, self, other)

    def __sub__(self, other: "Operand") -> "Node":
        return _elementwise(Sub, self, other)

    def __rsub__(self, other: "Operand") -> "Node":
        return _elementwise(Sub, other, self)

    def __mul__(self, other: "Operand") -> "Node":
        return _elementwise(Mul, self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Node":
        return 0 - self

    def __lt__(self, other: "Operand") -> "Node":
        return _elementwise(Less, self, other)

    def __gt__(self, other: "Operand") -> "Node":
        return _elementwise(Less, other, self)

    def __bool__(self) -> bool:
        raise TypeError("a node has no truth value while the graph is built: use select")

    def __getitem__(self, key: Any) -> "Node":
        keys = key if isinstance(key, tuple) else (key,)
        subscript = f"[{', '.join(map(_spelled, keys))}]"
        if not any(part is ... for part in keys):
            keys = (*keys, ...)  # or NumPy would copy a single element out
        return _view(self, lambda elements: elements[keys], subscript)

    def reshape(self, *shape: int) -> "Node":
        return _view(self, lambda elements: elements.reshape(shape), "")

    def transpose(self, *axes: int) -> "Node":
        subscript = f".T{list(axes)}" if axes else ".T"
        return _view(self, lambda elements: elements.transpose(axes or None), subscript)

    def broadcast(self, shape: Shape) -> "Node":
        return _view(self, lambda elements: np.broadcast_to(elements, shape), "")

    def sum(self, axis: int = -1) -> "Node":
        """The exact sum along one axis."""
        terms = _moved(self, axis, -1)
        return self.graph.append(Sum(self.graph, (terms,), terms.shape[:-1]))

    def times_power_of_two(self, factor: "float | Node") -> "Node":
        """A shift: by a constant power of two, or by 2 to the power of an integer node."""
        if isinstance(factor, Node):
            return _elementwise(Scale, self, factor)
        mantissa, exponent = math.frexp(factor)
        if mantissa != 0.5:
            raise ValueError(f"{factor} is not a power of two")
        return self.graph.append(Shift(self.graph, (self,), self.shape, places=exponent - 1))

    def exponent(self, lowest: int, *, root: bool = False) -> "Node":
        """⌊log₂ max(x, 2^lowest)⌋, a leading-bit count; with `root`, half of that, floored."""
        found = Exponent(self.graph, (self,), self.shape, lowest=lowest, root=root)
        return self.graph.append(found)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name or self.signal or ''}{list(self.shape)}>"


@dataclass(eq=False, repr=False, kw_only=True)
class Input(Node):
    """A port that takes samples from outside. Without a signal it is one bit."""

    offset: float
    """What is subtracted from each sample."""
    idle: bool
    """It is 0 if it is not driven."""

    def compiled_fields(self) -> Hashable:
        return self.idle


@dataclass(eq=False, repr=False, kw_only=True)
class Constant(Node):
    """Exact numbers, in flat order."""

    numbers: tuple[float, ...]

    def compiled_fields(self) -> Hashable:
        return self.numbers


@dataclass(eq=False, repr=False, kw_only=True)
class Stored(Node):
    """Values that are loaded into a signal and clamped to `bounds`."""

    values: Floats
    bounds: Bounds | None

    @property
    def variable(self) -> bool:
        """It is a register, and `values` are where it starts."""
        return isinstance(self, Register)


class Coefficients(Stored):
    """Stored values that never change."""


class Register(Stored):
    """Stored values that `Graph.updates` replaces after each sample."""


class Delay(Node):
    """A register that starts at 0 and has the format of its argument."""


@dataclass(eq=False, repr=False, kw_only=True)
class DelayLine(Node):
    """Its argument as that was `samples` ago, or 0 until then."""

    samples: int

    def compiled_fields(self) -> Hashable:
        return self.samples


@dataclass(eq=False, repr=False, kw_only=True)
class Counter(Node):
    """A register that holds an integer from 0 to `period` - 1."""

    period: int

    def compiled_fields(self) -> Hashable:
        return self.period


class Elementwise(Node):
    """A function of each element alone. An argument has the node's shape, or is a scalar."""


class Add(Elementwise):
    """The sum of two arguments."""


class Sub(Elementwise):
    """The first argument less the second."""


class Mul(Elementwise):
    """The product of two arguments."""


class Min(Elementwise):
    """The lesser of two arguments."""


class Max(Elementwise):
    """The greater of two arguments."""


class Less(Elementwise):
    """1 where the first argument is below the second, else 0."""


class Select(Elementwise):
    """The second argument where the first is 1, else the third."""


class Enabled(Select):
    """A select whose condition is an enable: the second argument is needed only at its rate."""


@dataclass(eq=False, repr=False, kw_only=True)
class Strobe(Enabled):
    """A condition that is 1 on the last of every `period` enabled samples."""

    period: int

    @property
    def rate(self) -> Fraction:
        return self.args[0].rate / self.period


class Scale(Elementwise):
    """The first argument times 2 to the power of the second."""


@dataclass(eq=False, repr=False, kw_only=True)
class Shift(Elementwise):
    """Its argument times 2 to the power of `places`."""

    places: int


@dataclass(eq=False, repr=False, kw_only=True)
class Exponent(Elementwise):
    """The result of `Node.exponent`."""

    lowest: int
    root: bool

    def compiled_fields(self) -> Hashable:
        return self.root


@dataclass(eq=False, repr=False, kw_only=True)
class Round(Elementwise):
    """Its argument on the grid of its signal. `site` names its dither and its residue."""

    site: str

    def compiled_fields(self) -> Hashable:
        return self.site


class Fit(Elementwise):
    """Its argument, which is on the grid of its signal, saturated or wrapped into its range."""


@dataclass(eq=False, repr=False, kw_only=True)
class Clamp(Elementwise):
    """Its argument held within `bounds`, which does not count as an overflow."""

    bounds: Bounds


@dataclass(eq=False, repr=False, kw_only=True)
class Table(Elementwise):
    """A function that is looked up, and loaded into its signal."""

    function: Function

    @property
    def address(self) -> Node:
        return self.args[0]

    def compiled_fields(self) -> Hashable:
        return self.function


@dataclass(eq=False, repr=False, kw_only=True)
class View(Node):
    """Elements of its argument, read by one rule. `subscript` is how that was written."""

    rule: Affine
    subscript: str = ""

    def compiled_fields(self) -> Hashable:
        return self.rule


class Concatenate(Node):
    """The elements of its arguments, laid end to end."""


class Sum(Node):
    """The sum along its argument's last axis."""


@dataclass(eq=False, repr=False, kw_only=True)
class Project(Node):
    """The first argument, which is `matrix`, times the second."""

    matrix: Coefficients

    def compiled_fields(self) -> Hashable:
        return self.matrix.values.tobytes(), self.matrix.bounds


@dataclass(eq=False, repr=False)
class Previous(Node):
    """The results of `scan` one row back. Its argument stands in row 0."""

    scan: "Scan" = field(init=False)


@dataclass(eq=False, repr=False, kw_only=True)
class Scan(Node):
    """The results of a scan. Its arguments are its `Previous`, and what one step makes of that."""

    body: tuple["AnyNode", ...]
    """The nodes of the step that depend on the `Previous`, in order."""


AnyNode = (
    Input | Constant | Coefficients | Register | Delay | DelayLine | Counter
    | Add | Sub | Mul | Min | Max | Less | Select | Scale | Shift | Exponent
    | Round | Fit | Clamp | Table
    | View | Concatenate | Sum | Project | Previous | Scan
)  # fmt: skip
"""Every class of node, so that mypy can tell whether a `match` covers them all."""

Operand = Node | ArrayLike
"""A node, or numbers that become an exact constant."""


def select(condition: Node, chosen: Operand, otherwise: Operand) -> Node:
    """`chosen` where the condition is 1, and `otherwise` where it is 0."""
    return _elementwise(Select, condition, chosen, otherwise)


def enabled(enable: Node | None, value: Node, otherwise: Operand = 0) -> Node:
    """`select`, stating that `value` is needed only at the rate of `enable`. None is always.

    Native code may then skip the work behind `value`, and the cost counts it at that rate.
    """
    if enable is None:
        return value
    return _elementwise(Select if enable.shape else Enabled, enable, value, otherwise)


def maximum(first: Operand, second: Operand) -> Node:
    return _elementwise(Max, first, second)


def minimum(first: Operand, second: Operand) -> Node:
    return _elementwise(Min, first, second)


def sign(value: Node) -> Node:
    """-1, 0 or 1."""
    return (value > 0) - (value < 0)


def dot(first: Node, second: Operand) -> Node:
    """The sum of products along the last axis."""
    return (first * second).sum()


def concatenate(parts: Sequence[Operand], axis: int = 0) -> Node:
    """Parts joined along an axis. A scalar counts as one element."""
    nodes = [_moved(node, axis, 0) if node.shape else node for node in _nodes(parts)]
    if len({node.shape[1:] for node in nodes}) > 1:
        raise ValueError(f"cannot join {nodes} along axis {axis}")
    shape = (sum(node.shape[0] if node.shape else 1 for node in nodes), *nodes[0].shape[1:])
    graph = nodes[0].graph
    if len(nodes) == 1:
        return _moved(nodes[0].reshape(*shape), 0, axis)
    return _moved(graph.append(Concatenate(graph, tuple(nodes), shape)), 0, axis)


def _nodes(operands: Sequence[Operand]) -> list[Node]:
    graph = next(operand.graph for operand in operands if isinstance(operand, Node))
    return [item if isinstance(item, Node) else graph.constant(item) for item in operands]


def _elementwise(
    kind: type[Add | Sub | Mul | Min | Max | Less | Select | Scale], *operands: Operand
) -> Node:
    nodes = _nodes(operands)
    shapes = {node.shape for node in nodes} - {()}
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
    args = tuple(n if n.shape in ((), shape) else n.broadcast(shape) for n in nodes)
    return nodes[0].graph.append(kind(nodes[0].graph, args, shape))


def _moved(node: Node, axis: int, to: int) -> Node:
    rank = len(node.shape)
    if not -rank <= axis < rank:
        raise ValueError(f"{node!r} has no axis {axis}")
    order = [other for other in range(rank) if other != axis % rank]
    order.insert(to % rank, axis % rank)
    if order == sorted(order):
        return node
    return node.transpose(*order) if rank > 2 else node.transpose()


def _view(node: Node, arrange: Callable[[Ints], Ints], subscript: str) -> Node:
    """`arrange` applied to a node. A view of a view becomes one view wherever NumPy's does."""
    starts = [(node, Affine.flat(node.shape), subscript)]
    if isinstance(node, View):
        starts.insert(0, (node.args[0], node.rule, node.subscript + subscript))
    for source, rule, written in starts:
        elements = np.arange(source.size)
        chosen = arrange(rule.view(elements, node.shape))
        if not chosen.size:
            raise ValueError(f"an empty selection of {node!r}")
        if np.may_share_memory(chosen, elements):
            found = Affine.of(chosen)
            if (chosen.shape, found) == (node.shape, rule):
                return node
            view = View(node.graph, (source,), chosen.shape, rule=found, subscript=written)
            return node.graph.append(view)
    # Indexing by a list has no rule, so each element is a part of its own.
    flat = node.reshape(-1)
    return concatenate([flat[at] for at in chosen.ravel().tolist()]).reshape(*chosen.shape)


def _spelled(key: Any) -> str:
    if isinstance(key, slice):
        parts = ("" if part is None else str(part) for part in (key.start, key.stop, key.step))
        return ":".join(parts).removesuffix(":")
    return "..." if key is ... else str(key)
