"""The range of each element of each operation, over all runs from a reset.

A program gives one range for a whole array, and lets a register take any code. Here a tap stays
within the range of the one before it, less the dead band of its rounding.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np

from gammahw.graph import ops
from gammahw.graph.ops import Each, Op
from gammahw.graph.program import Program

Range = tuple[Each, Each]
"""The least and the greatest code of each element."""

_MONOTONIC = (ops.Add, ops.Sub, ops.Mul, ops.ShiftLeft, ops.ShiftRight, ops.Min, ops.Max)


@dataclass(frozen=True)
class _Interpolation:
    """x + round(m (a − x)) with 0 ≤ m ≤ 1, which a tap's update is.

    The grid of a is `finer` bits below that of x, and the rounding drops `dropped` bits.
    """

    x: Op
    m: Op
    a: Op
    finer: int
    dropped: int
    mode: str

    @classmethod
    def of(cls, total: Op) -> "_Interpolation | None":
        if not isinstance(total, ops.Add) or not isinstance(rounded := total.args[1], ops.Rounded):
            return None
        x, step = total.args[0], rounded.exact
        if not isinstance(step, ops.Mul) or not isinstance(step.args[1], ops.Sub):
            return None
        m, (a, aligned) = step.args[0], step.args[1].args
        start, finer = _unshifted(aligned)
        dropped = rounded.args[1].low
        if start is not x or m.low < 0 or m.high << finer > 1 << dropped:
            return None
        return cls(x, m, a, finer, dropped, rounded.mode)

    def stops(self, a: Range, m: Range) -> Range:
        """The codes past which no update moves x, downwards and upwards."""
        reach_down, reach_up = (self._dead_band(side, m[1]) for side in ("ceil", "floor"))
        return (a[0] + reach_down) >> self.finer, -((reach_up - a[1]) >> self.finer)

    def _dead_band(self, truncating: str, m: Each) -> Each:
        """The greatest |a − x| that certainly rounds to no change, on the side that a mode cuts."""
        if self.mode in (truncating, "toward-zero"):
            below = 1 << self.dropped
        else:
            below = 1 << self.dropped - 1 if self.mode.startswith("half") else 1
        return (below - 1) // np.maximum(m, 1)


def _unshifted(op: Op) -> tuple[Op, int]:
    """What an operation shifts left by a constant, and by how many places."""
    if isinstance(op, ops.ShiftLeft) and isinstance(op.args[1], ops.Const):
        return op.args[0], op.args[1].low
    return op, 0


def _same(one: Op, other: Op) -> bool:
    if isinstance(one, ops.View) and isinstance(other, ops.View):
        return (one.args, one.rule, one.shape) == (other.args, other.rule, other.shape)
    return one is other


def _blend(total: Op, ranges: dict[Op, Range]) -> Range | None:
    """The range of x + m (a − x) before any rounding, in which x has one value in both places."""
    match total:
        case ops.Add(args=(held, ops.Mul(args=(m, ops.Sub(args=(a, subtracted)))))):
            (x, places), (again, finer) = _unshifted(held), _unshifted(subtracted)
            if _same(x, again):
                corners = product(ranges[x], ranges[m], ranges[a])
                ends = [(x << places) + m * (a - (x << finer)) for x, m, a in corners]
                return np.min(ends, axis=0), np.max(ends, axis=0)
    return None


def element_ranges(program: Program) -> dict[Op, Range]:
    """Bounds that no run passes."""
    taps = {}
    for register in program.registers.values():
        update = register.following
        if isinstance(update, ops.Fit) and not register.initial.any():
            found = _Interpolation.of(update.args[0])
            if found and found.x is register:
                taps[update] = found
    cone = {op for tap in taps.values() for op in (tap.a, tap.m)}
    for op in reversed(program.ops):
        if op in cone:
            cone.update(op.args)
    registers = {tap.x: _own(tap.x) for tap in taps.values()}
    # Each pass starts from bounds that are true, and tightens those of one more stage.
    for _ in range(sum(op.size for op in registers) + 1):
        ranges, before = _forward((op for op in program.ops if op in cone), registers), registers
        registers = {tap.x: _tap(update, tap, ranges) for update, tap in taps.items()}
        if all(np.array_equal(registers[op], before[op]) for op in registers):
            break
    ranges = _forward(program.ops, registers)
    delays: dict[Op, Range] = {
        op: _delayed(op, ranges) for op in program.registers.values() if op.delay
    }
    if all(np.array_equal(delays[op], ranges[op]) for op in delays):
        return ranges
    return _forward(program.ops, {**registers, **delays})


def _delayed(register: ops.Register, ranges: dict[Op, Range]) -> Range:
    """A chain of delays that start at 0 holds only that, and the values that it takes."""
    chain: list[Op] = []
    source: Op = register
    while isinstance(source, ops.Register) and source.delay and not source.initial.any():
        if source in chain:
            break
        chain.append(source)
        source = source.taken
    low, high = (np.broadcast_to(end, register.size) for end in ranges[source])
    return np.minimum(low, 0), np.maximum(high, 0)


def _tap(update: ops.Fit, tap: _Interpolation, ranges: dict[Op, Range]) -> Range:
    low, high = (
        np.broadcast_to(end, tap.x.size) for end in tap.stops(ranges[tap.a], ranges[tap.m])
    )
    return _fitted(update, (np.minimum(low, 0), np.maximum(high, 0)))


def _forward(operations: Iterable[Op], registers: dict[Op, Range]) -> dict[Op, Range]:
    ranges = dict(registers)
    for op in operations:
        if op not in ranges:
            low, high = (np.broadcast_to(end, op.size) for end in _range(op, ranges))
            ranges[op] = np.maximum(low, _own(op)[0]), np.minimum(high, _own(op)[1])
    return ranges


def _range(op: Op, ranges: dict[Op, Range]) -> Range:
    args = [ranges[arg] for arg in op.args]
    if tap := _Interpolation.of(op):
        low, high = tap.stops(ranges[tap.a], ranges[tap.m])
        return np.minimum(low, args[0][0]), np.maximum(high, args[0][1])
    if blend := _blend(op, ranges):
        return blend
    if isinstance(op, _MONOTONIC):
        ends = [op.function(a, b) for a in args[0] for b in args[1]]
        low, high = np.min(ends, axis=0), np.max(ends, axis=0)
        is_square = isinstance(op, ops.Mul) and op.args[0] is op.args[1]
        return np.maximum(low, 0) if is_square else low, high
    match op:
        case ops.Const():
            return op.values[0], op.values[0]
        case ops.And() | ops.Bit() | ops.Less() if all(np.array_equal(*arg) for arg in args):
            exact = op.function(args[0][0], args[1][0], dtype=object)
            return exact, exact
        case ops.Select() if not args[0][1].any():
            return args[2]
        case ops.Select() if args[0][0].all():
            return args[1]
        case ops.View():
            positions = op.rule.positions(op.shape)
            return args[0][0][positions], args[0][1][positions]
        case ops.Concatenate():
            low, high = map(np.concatenate, zip(*args, strict=True))
            return low, high
        case ops.Sum():
            low, high = (end.reshape(op.size, -1).sum(axis=1) for end in args[0])
            return low, high
        case ops.Fit():
            return _fitted(op, args[0])
    return _own(op)


def _fitted(fit: ops.Fit, given: Range) -> Range:
    low, high = fit.limits
    if fit.overflow == "wrap":
        wraps = (given[0] < low) | (given[1] > high)
        return np.where(wraps, low, given[0]), np.where(wraps, high, given[1])
    return np.clip(given[0], low, high), np.clip(given[1], low, high)


def _own(op: Op) -> Range:
    return np.full(op.size, op.low, dtype=object), np.full(op.size, op.high, dtype=object)
