"""What a datapath costs in hardware: its multipliers and storage, read off its program.

Widths are taken for each element. A concatenation puts elements of different formats on one grid,
but no hardware pays for the zeros that this appends, or for the range of the wider neighbour.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gammahw.arrays import Bools, Ints
from gammahw.graph import ops
from gammahw.graph.graph import Graph
from gammahw.graph.lower_fixed import lower_fixed
from gammahw.graph.ops import Each, Op, bit_length
from gammahw.graph.program import Program
from gammahw.graph.rates import rates
from gammahw.graph.simplify import simplify

SMALL_LITERAL_BITS = 9
"""A product by a literal constant of up to this many bits is a few adders, not a multiplier."""
_LOGIC = (
    ops.Add,
    ops.Sub,
    ops.Sum,
    ops.Project,
    ops.Rounded,
    ops.Fit,
    ops.Select,
    ops.Min,
    ops.Max,
)


@dataclass(frozen=True)
class Multipliers:
    """A group of multipliers of one size. An operand that is never negative has no sign bit."""

    name: str
    count: int
    widths: tuple[int, int]
    rate: float = 1.0
    """The fraction of the samples on which their products are needed."""

    @property
    def area(self) -> int:
        return self.count * self.widths[0] * self.widths[1]


@dataclass(frozen=True)
class Lookups:
    """A table of `bits` in all, and the `count` elements that look it up at `rate`."""

    name: str
    count: int
    bits: int
    rate: float


@dataclass(frozen=True)
class Cost:
    """The cost at one sample a clock. Coefficients are operands, whatever their values."""

    products: tuple[Multipliers, ...]
    registers: Mapping[str, int]
    """Bits by register, with the generators of dither and the residues of error feedback."""
    table_bits: int = 0
    """The entries of all tables, with a copy for each element that looks one up."""
    tables: tuple[Lookups, ...] = ()
    rams: Mapping[str, int] = field(default_factory=dict)
    """Bits by delay line. Its pointer is among the registers."""
    operands: tuple[tuple[int, int], ...] = field(default=(), compare=False)
    """For each array of products, the signed words that a shared multiplier must take."""
    logic_bits: int | None = field(default=None, compare=False)
    """The widths of all sums, roundings, limits and choices, with an array counted as one word.
    None if it was lowered with other variants, whose operations it would be charged for."""

    @property
    def widest_operands(self) -> tuple[int, int]:
        """Those of one multiplier that takes every product, with the narrower operands first."""
        return max(map(min, self.operands), default=0), max(map(max, self.operands), default=0)

    @property
    def multipliers(self) -> int:
        return sum(group.count for group in self.products)

    @property
    def multiplications(self) -> float:
        """The mean for each input sample: what a datapath that shares its multipliers must do."""
        return sum(group.count * group.rate for group in self.products)

    @property
    def area(self) -> int:
        """The sum over the multipliers of the product of their operands' widths."""
        return sum(group.area for group in self.products)

    @property
    def register_bits(self) -> int:
        return sum(self.registers.values())

    @property
    def ram_bits(self) -> int:
        return sum(self.rams.values())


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
        found.update(zip(family, _Meter(simplify(lower_fixed(*family))).costs(), strict=True))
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
    def __init__(self, program: Program) -> None:
        self._program = program
        self._known: dict[Op, _Elements] = {}
        self._rates = rates(program, simulated=False)

    def costs(self) -> Iterator[Cost]:
        program, products = self._program, list(self._products())
        lines = [op for op in program.ops if isinstance(op, ops.DelayLine)]
        bits = {name: self._bits(held) for name, held in program.registers.items()}
        rams = {line.name: line.samples * line.size * self._widths(line) for line in lines}
        # A pointer has one bit more, which says that the line has filled since the reset.
        pointers = {f"{line.name}_pointer": (line.samples - 1).bit_length() + 1 for line in lines}
        tables = tuple(
            Lookups(op.table, op.size, len(op.entries) * op.entry_bits, self._rate(op))
            for op in program.ops
            if isinstance(op, ops.Lookup)
        )
        logic_bits = sum(op.bits for op in program.ops if isinstance(op, _LOGIC))
        for variant in range(program.variants):
            groups: Counter[tuple[str, tuple[int, int], float]] = Counter()
            for name, rate, columns in products:
                for one, other, count in zip(*(part[variant] for part in columns), strict=True):
                    groups[name, (one, other), rate] += count
            yield Cost(
                tuple(
                    Multipliers(name, n, widths, rate)
                    for (name, widths, rate), n in groups.items()
                    if n
                ),
                {name: total[variant] for name, total in bits.items()} | pointers,
                sum(table.count * table.bits for table in tables),
                tables,
                {name: int(total[variant]) for name, total in rams.items()},
                tuple(self._operands(variant)),
                logic_bits if program.variants == 1 else None,
            )

    def _operands(self, variant: int) -> Iterator[tuple[int, int]]:
        for op in self._program.ops:
            if isinstance(op, ops.Mul | ops.Project):
                bits = [ops.signed_bits(arg.lows[variant], arg.highs[variant]) for arg in op.args]
                if isinstance(op, ops.Project):
                    bits.append(ops.signed_bits(int(op.matrix.min()), int(op.matrix.max())))
                yield bits[0], bits[1]

    def _rate(self, op: Op) -> float:
        return float(self._rates[op].fraction) if op in self._rates else 1.0

    def _bits(self, register: Op) -> list[int]:
        return self._spread(self._elements(register).widths, register.size).sum(axis=1).tolist()

    def _widths(self, line: Op) -> Ints:
        """The words of a RAM are all of one width."""
        return self._elements(line).widths.max(axis=1)

    def _products(self) -> Iterator[tuple[str, float, list[list[list[int]]]]]:
        """For each product: its name and rate, the operands' widths, and how many have those."""
        for op in self._program.ops:
            if isinstance(op, ops.Mul):
                one, other = map(self._elements, op.args)
                first, name, size = one.widths, op.name or "product", op.size
                counts = one.needs_multiplier & other.needs_multiplier
            elif isinstance(op, ops.Project):
                matrix, other = op.matrix, self._elements(op.args[0])
                low, high = (np.array([[int(end)]], object) for end in (matrix.min(), matrix.max()))
                first = _Elements(low, high, low * 0).widths
                name, size = op.matrix_name, matrix.size
                counts = other.needs_multiplier
            else:
                continue
            first, second, counts = np.broadcast_arrays(first, other.widths, counts)
            counts = counts.astype(np.int64) * (size // counts.shape[1])
            yield name, self._rate(op), [first.tolist(), second.tolist(), counts.tolist()]

    def _spread(self, columns: Each, size: int) -> Each:
        return np.broadcast_to(columns, (self._program.variants, size))

    def _elements(self, op: Op) -> _Elements:
        if op not in self._known:
            self._known[op] = self._traced(op)
        return self._known[op]

    def _traced(self, op: Op) -> _Elements:
        """Follow the operations that only align, rearrange or add; others use their whole range.

        An operation that does nothing in only some variants outlives simplification. It is followed
        in those, so that a variant costs the same in company as alone.
        """
        lows, highs = op.lows[:, None], op.highs[:, None]
        zero = (lows == 0) & (highs == 0)
        whole = _Elements(lows, highs, np.where(zero, _ALL_ZEROS, lows * 0))
        match op:
            case ops.Register(delay=True) | ops.DelayLine():
                taken = op.taken if isinstance(op, ops.Register) else op.args[0]
                if taken is op:  # it is never enabled
                    return whole
                source = self._elements(taken)
                return _Elements(
                    np.minimum(source.lows, 0), np.maximum(source.highs, 0), source.zeros
                )
            case ops.Const(coefficient=False, values=values):
                zeros = np.where(values == 0, _ALL_ZEROS, bit_length(values & -values) - 1)
                return _Elements(values, values, zeros, literal=True)
            case ops.ShiftLeft(args=(shifted, ops.Const(values=by))):
                value = self._elements(shifted)
                return _Elements(
                    value.lows << by, value.highs << by, value.zeros + by, value.literal
                )
            case ops.Add() | ops.Sub():
                a, b = map(self._elements, op.args)
                less, more = (b.lows, b.highs) if isinstance(op, ops.Add) else (-b.highs, -b.lows)
                bounds = np.maximum(a.lows + less, lows), np.minimum(a.highs + more, highs)
                return _Elements(*bounds, np.minimum(a.zeros, b.zeros))
            case ops.Fit(args=(argument, _, _)):
                return self._through(argument, ~op.acts, whole)
            case ops.ShiftRight(args=(argument, amount)):
                return self._through(argument, amount.highs == 0, whole)
            case ops.Select(args=(condition, chosen, otherwise)):
                others = self._through(otherwise, condition.highs == 0, whole)
                return self._through(chosen, condition.lows == 1, others)
            case ops.View():
                source = self._elements(op.args[0])
                index = op.rule.positions(op.shape) if _varies(source) else [0]
                low, high, zeros = (
                    self._spread(columns, op.args[0].size)[:, index] for columns in source[:3]
                )
                return _Elements(low, high, zeros, source.literal)
            case ops.Concatenate():
                parts, sizes = list(map(self._elements, op.args)), [arg.size for arg in op.args]
                low, high, zeros = (
                    np.hstack(list(map(self._spread, columns, sizes)))
                    for columns in zip(*(part[:3] for part in parts), strict=True)
                )
                return _Elements(low, high, zeros, all(part.literal for part in parts))
            case _:
                return whole

    def _through(self, argument: Op, idle: Bools, others: _Elements) -> _Elements:
        """The elements of `argument` in the variants that are `idle`."""
        if not idle.any():
            return others
        pairs = zip(self._elements(argument)[:3], others[:3], strict=True)
        lows, highs, zeros = (np.where(idle[:, None], *pair) for pair in pairs)
        return _Elements(lows, highs, zeros)


def _varies(elements: _Elements) -> bool:
    """Whether it has a column for each element, and not one for them all."""
    return max(columns.shape[1] for columns in elements[:3]) > 1
