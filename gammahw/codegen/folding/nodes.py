"""A loop, and the scalar nodes that do one turn of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from gammahw.arrays import Ints
from gammahw.codegen.folding.tasks import Storage
from gammahw.graph.formats import Rounding
from gammahw.graph.ops import Op
from gammahw.graph.rates import Rate

IDLE = -1
"""In a table of the element that each turn works on: a turn whose result nothing uses."""
NEVER = 1 << 40
"""The clocks from one turn to the next, in a loop that has only one."""


class Use(NamedTuple):
    """A node's value in this turn, or that many turns `back`."""

    node: "Node"
    back: int = 0


@dataclass(eq=False)
class Node:
    """One step of a turn.

    Attributes:
        op: A scalar with the name, the range and the grid of the result.
        inline: It is only wiring, and so a part of each node that uses it.
        stage: The clock of its turn on which it takes its arguments.
    """

    op: Op
    args: list[Use] = field(default_factory=list)
    inline: bool = False
    stage: int = 0

    latency: ClassVar[int] = 0
    """Clocks until the result, which then comes from a register."""

    @property
    def ready(self) -> int:
        return self.stage + self.latency

    def leaves(self, back: int = 0) -> Iterator[Use]:
        """Its arguments, seen through those that are wiring."""
        for arg in self.args:
            if arg.node.inline and arg.node.args:
                yield from arg.node.leaves(back + arg.back)
            else:
                yield Use(arg.node, back + arg.back)

    def inputs(self) -> list[Use]:
        """Those of its leaves that have a stage."""
        return [use for use in self.leaves() if not use.node.inline]


class Compute(Node):
    """`op` of the arguments. With none, `op` is a constant."""


@dataclass(eq=False, kw_only=True)
class Held(Node):
    """The value in a scalar's register."""

    storage: Storage


@dataclass(eq=False, kw_only=True)
class Counter(Node):
    """`first` on the first turn. Then it grows by `step`, or by `jump` at the end of a row."""

    first: int
    step: int
    jump: int


@dataclass(eq=False, kw_only=True)
class Flag(Node):
    """Whether a counter stands in `relation` to `number`."""

    relation: str
    number: int


@dataclass(eq=False, kw_only=True)
class Carry(Node):
    """1 if the argument is rounded up when it loses `dropped` bits."""

    mode: Rounding
    dropped: int


@dataclass(eq=False, kw_only=True)
class Product(Node):
    """A product on the shared multiplier `unit`, which has registers before it and after."""

    unit: int = 0
    sharing: int = 1
    """How many of the module's products there are for each multiplier."""
    latency = 2


class Entry(Node):
    """A word of the table of `op`, which is a `Lookup`."""

    latency = 1


@dataclass(eq=False, kw_only=True)
class Read(Node):
    """The word of `storage` at the argument. It stays on the port for `lasts` clocks."""

    storage: Storage
    elements: Ints
    lasts: int = 1
    latency = 1


@dataclass(eq=False, kw_only=True)
class Accumulate(Node):
    """A running total. Its arguments are a term, whether that is the first, and whether it counts.

    The total of a whole array is left in `storage`, at the turns that `elements` marks.
    """

    storage: Storage | None
    elements: Ints
    latency = 1


@dataclass(eq=False, kw_only=True)
class Write(Node):
    """Its arguments are a word, whether to store it, and in a RAM its address.

    It must not overtake the reads that it comes `after`.
    """

    storage: Storage
    elements: Ints
    after: list[Use] = field(default_factory=list)


@dataclass(eq=False)
class Loop:
    """`rows` times `columns` turns, one every `interval` clocks from the clock `start`.

    Attributes:
        nodes: Those that have a stage. Each follows what it uses, except around a scan.
        guard: The samples on which it runs, if not all.
    """

    rows: int
    columns: int
    nodes: list[Node]
    guard: Rate | None
    interval: int = NEVER
    start: int = 0

    @property
    def turns(self) -> int:
        return self.rows * self.columns

    @property
    def stores(self) -> list[Storage]:
        sinks = (node for node in self.nodes if isinstance(node, Write | Accumulate))
        return [node.storage for node in sinks if node.storage]

    @property
    def depth(self) -> int:
        """The last stage of a turn. If other turns follow, one lasts at least an interval."""
        last = max(node.stage for node in self.nodes)
        return max(last, self.interval - 1) if self.turns > 1 else last

    @property
    def end(self) -> int:
        """Its last clock."""
        return self.start + (self.turns - 1) * self.interval + self.depth

    def clocks(self, node: Node) -> range:
        """When a node takes its arguments."""
        first = self.start + node.stage
        return range(first, first + self.turns * self.interval, self.interval)
