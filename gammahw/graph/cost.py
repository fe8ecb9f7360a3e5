"""What a datapath costs in hardware: its multipliers and register bits, read off its lowering.

Widths are taken for each element. A concatenation puts elements of different formats on one grid,
but no hardware pays for the zeros that this appends, or for the range of the wider neighbour.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gammahw.arrays import Ints
from gammahw.graph.builder import bit_length
from gammahw.graph.graph import Graph
from gammahw.graph.lower_fixed import lower_fixed
from gammahw.graph.program import Each, Op, Program

SMALL_LITERAL_BITS = 9
"""A product by a literal constant of up to this many bits is a few adders, not a multiplier."""


@dataclass(frozen=True)
class Multipliers:
    """`count` multipliers of one size. An operand that is never negative has no sign bit."""

    name: str
    count: int
    widths: tuple[int, int]

    @property
    def area(self) -> int:
        return self.count * self.widths[0] * self.widths[1]


@dataclass(frozen=True)
class Cost:
    """The cost at one sample a clock. Coefficients are operands, whatever their values."""

    products: tuple[Multipliers, ...]
    registers: Mapping[str, int]
    """Bits by register, with the generators of dither and the residues of error feedback."""
    table_bits: int = 0
    """The entries of all tables, with a copy for each element that looks one up."""

    @property
    def multipliers(self) -> int:
        return sum(group.count for group in self.products)

    @property
    def area(self) -> int:
        """The sum over the multipliers of the product of their operands' widths."""
        return sum(group.area for group in self.products)

    @property
    def register_bits(self) -> int:
        return sum(self.registers.values())


def cost(graph: Graph) -> Cost:
    """The cost of a graph whose signals all have formats."""
    return costs([graph])[0]


def costs(graphs: Sequence[Graph]) -> list[Cost]:
    """The cost of each graph. Those of one structure are lowered together, which is faster."""
    families: dict[Hashable, list[Graph]] = {}
    for graph in dict.fromkeys(graphs):
        families.setdefault(graph.structure(fixed=True), []).append(graph)
    found: dict[Graph, Cost] = {}
    for family in families.values():
        found.update(zip(family, _Meter(family[0], lower_fixed(*family)).costs(), strict=True))
    return [found[graph] for graph in graphs]


class _Elements(NamedTuple):
    """Ranges and trailing zeros: a row for each variant, and a column for each element or all."""

    lows: Each
    highs: Each
    zeros: Each
    literal: bool = False

    @property
    def widths(self) -> Ints:
        lows, highs = self.lows >> self.zeros, self.highs >> self.zeros
        return (bit_length(np.maximum(highs, ~lows)) + (lows < 0)).astype(np.int64)

    @property
    def needs_multiplier(self) -> Each:
        """False for a sign, which only selects, and for a small literal."""
        if self.literal:
            return self.widths > SMALL_LITERAL_BITS
        return np.maximum(-self.lows, self.highs) >> self.zeros > 1


_ALL_ZEROS = 1 << 12
"""The trailing zeros of a 0."""


class _Meter:
    def __init__(self, graph: Graph, program: Program) -> None:
        self._program = program
        self._known: dict[Op, _Elements] = {}
        self._delayed: dict[Op, Op] = {}
        for node in graph.nodes:
            if node.kind == "delay":
                held = program.registers[node.name]
                gated = held.following.kind == "select" and held.following.args[2] is held.op
                self._delayed[held.op] = held.following.args[1] if gated else held.following

    def costs(self) -> Iterator[Cost]:
        products = list(self._products())
        bits = {
            name: self._spread(self._elements(held.op).widths, held.op.size).sum(axis=1)
            for name, held in self._program.registers.items()
        }
        lookups = [op for op in self._program.ops if op.kind == "lookup"]
        tables = sum(op.size * len(op.attrs["entries"]) * op.bits for op in lookups)
        for variant in range(self._program.variants):
            groups: Counter[tuple[str, tuple[int, int]]] = Counter()
            for name, first, second, counts in products:
                rows = (part[variant].tolist() for part in (first, second, counts))
                for one, other, count in zip(*rows, strict=True):
                    groups[name, (one, other)] += count
            yield Cost(
                tuple(Multipliers(name, n, widths) for (name, widths), n in groups.items() if n),
                {name: int(total[variant]) for name, total in bits.items()},
                tables,
            )

    def _products(self) -> Iterator[tuple[str, Ints, Ints, Ints]]:
        """For each product: a name, the operands' widths, and how many multipliers have them."""
        for op in self._program.ops:
            if op.kind == "mul":
                one, other = map(self._elements, op.args)
                first, name, size = one.widths, op.name or "product", op.size
                counts = one.needs_multiplier & other.needs_multiplier
            elif op.kind == "project":
                matrix, other = op.attrs["matrix"], self._elements(op.args[0])
                low, high = (np.array([[int(end)]], object) for end in (matrix.min(), matrix.max()))
                first = _Elements(low, high, low * 0).widths
                name, size = op.attrs["matrix_name"], matrix.size
                counts = other.needs_multiplier
            else:
                continue
            first, second, counts = np.broadcast_arrays(first, other.widths, counts)
            yield name, first, second, counts.astype(np.int64) * (size // counts.shape[1])

    def _spread(self, columns: Each, size: int) -> Each:
        return np.broadcast_to(columns, (self._program.variants, size))

    def _elements(self, op: Op) -> _Elements:
        if op not in self._known:
            self._known[op] = self._traced(op)
        return self._known[op]

    def _traced(self, op: Op) -> _Elements:
        """Follow the operations that only align, rearrange or add; others use their whole range."""
        lows, highs = op.lows[:, None], op.highs[:, None]
        if op in self._delayed:
            source = self._elements(self._delayed[op])
            return _Elements(np.minimum(source.lows, 0), np.maximum(source.highs, 0), source.zeros)
        if op.kind == "const" and op.attrs["literal"]:
            values = op.attrs["values"]
            zeros = np.where(values == 0, _ALL_ZEROS, bit_length(values & -values) - 1)
            return _Elements(values, values, zeros, literal=True)
        if op.kind == "shl" and op.args[1].kind == "const":
            value, by = self._elements(op.args[0]), op.args[1].attrs["values"]
            return _Elements(value.lows << by, value.highs << by, value.zeros + by, value.literal)
        if op.kind in ("add", "sub"):
            a, b = map(self._elements, op.args)
            less, more = (b.lows, b.highs) if op.kind == "add" else (-b.highs, -b.lows)
            bounds = np.maximum(a.lows + less, lows), np.minimum(a.highs + more, highs)
            return _Elements(*bounds, np.minimum(a.zeros, b.zeros))
        if op.kind == "fit":
            # Where it cannot act, it keeps its argument's trailing zeros.
            value, before = self._elements(op.args[0]), op.args[0]
            idle = ((before.lows == op.lows) & (before.highs == op.highs))[:, None]
            pairs = zip(value[:3], (lows, highs, lows * 0), strict=True)
            low, high, zeros = (np.where(idle, kept, whole) for kept, whole in pairs)
            return _Elements(low, high, zeros)
        if op.kind == "gather":
            return self._gathered(op)
        return _Elements(lows, highs, lows * 0)

    def _gathered(self, op: Op) -> _Elements:
        parts = [self._elements(arg) for arg in op.args]
        if len(parts) == 1 and parts[0].lows.shape[1] == parts[0].zeros.shape[1] == 1:
            return parts[0]
        sizes, index = [arg.size for arg in op.args], list(op.attrs["index"])
        lows, highs, zeros = (
            np.hstack(list(map(self._spread, columns, sizes)))[:, index]
            for columns in zip(*(part[:3] for part in parts), strict=True)
        )
        return _Elements(lows, highs, zeros, all(part.literal for part in parts))
