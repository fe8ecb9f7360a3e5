"""LLVM code for each primitive of a program, but for its ports and its state."""

from collections.abc import Callable
from functools import cache, partial
from typing import assert_never

import numpy as np

from gammahw.engines.native.counters import Counter
from gammahw.engines.native.dot import dot
from gammahw.engines.native.frame import Frame
from gammahw.engines.native.guard import Guard, Limits
from gammahw.engines.native.ir import DOUBLE, Reg, integer_type, splat, type_bits
from gammahw.engines.native.lanes import Array
from gammahw.engines.native.options import Options
from gammahw.graph import ops
from gammahw.graph.lower_float import ROUNDER
from gammahw.graph.ops import Op

_DTYPES = {"i32": np.int32, "i64": np.int64, DOUBLE: np.float64}


class Primitives:
    """The emitter of single operations. `values` has the vectors of those written so far."""

    def __init__(self, frame: Frame, gates: dict[Op, Op], options: Options, *, fixed: bool) -> None:
        self.frame, self.lanes, self.function = frame, frame.lanes, frame.lanes.function
        self.gates, self.fixed, self.options = gates, fixed, options
        self._lane_bits = cache(_lane_bits)
        self.values: dict[Op, Array] = {}
        self.counters: list[Counter] = []

    def scalar(self, *held: Op) -> str:
        """The lane that holds every one of these."""
        if not self.fixed:
            return DOUBLE
        return integer_type(max(self.options.least_bits, *map(self._lane_bits, held)))

    def emit(self, op: Op) -> None:
        """Write the code of an operation whose arguments are in `values`."""
        self.values[op] = self.computed(op, *(self.values[arg] for arg in op.args))

    def computed(self, op: Op, *args: Array) -> Array:
        """Write the code of an operation on `args`, which within a scan are single rows."""
        return self.lanes.resize(self._written(op, *args), self.scalar(op))

    def _written(self, op: Op, *args: Array) -> Array:
        match op:
            case ops.Const():
                return self.frame.constant(op.values, self.scalar(op), literal=op.literal)
            case ops.Add():
                return self._modular("add", op, *args)
            case ops.Sub():
                return self._modular("sub", op, *args)
            case ops.Mul():
                return self._modular("mul", op, *args)
            case ops.Div():
                return self._modular("div", op, *args)
            case ops.And():
                return self._modular("and", op, *args)
            case ops.Or():
                return self._modular("or", op, *args)
            case ops.Xor():
                return self._modular("xor", op, *args)
            case ops.ShiftLeft():
                return self._shift("shl", self.scalar(op), op, *args)
            case ops.ShiftRight():
                return self._shift("ashr", args[0].scalar, op, *args)
            case ops.Bit():
                shifted = self._shift("ashr", args[0].scalar, op, *args)
                return self.lanes.map(lambda part: self.function.binary("and", part, 1), shifted)
            case ops.Min():
                return self._extreme("min", self.scalar(*op.args), *args)
            case ops.Max():
                return self._extreme("max", self.scalar(*op.args), *args)
            case ops.Less():
                return self._less(op, *args)
            case ops.Select():
                return self._select(op, *args)
            case ops.View():
                return self.lanes.gather(args, op.rule.positions(op.shape))
            case ops.Concatenate():
                parts = [self.lanes.resize(arg, self.scalar(op)) for arg in args]
                return self.lanes.gather(parts, range(op.size))
            case ops.Sum():
                return self._sum(op, *args)
            case ops.Project():
                return self._project(op, *args)
            case ops.Lookup():
                return self._lookup(op, *args)
            case ops.BitLength():
                return self._bit_length(*args)
            case ops.Pow2():
                return self._pow2(*args)
            case ops.Log2():
                return self._log2(*args)
            case ops.Fit():
                return self._fit(op, *args)
            case ops.Peak():
                return self.guarded(op, args[0], None)
            case ops.Copy() | ops.Scan():
                return args[-1]
            case ops.Input() | ops.Register() | ops.DelayLine() | ops.Previous():
                raise ValueError(f"{op!r} is written by the loop that it belongs to")
            case _:
                assert_never(op)

    def _map(self, operation: Callable[..., Reg], scalar: str, *args: Array) -> Array:
        return self.lanes.map(operation, *(self.lanes.resize(arg, scalar) for arg in args))

    def _modular(self, opcode: str, op: Op, *args: Array) -> Array:
        opcode = opcode if self.fixed else f"f{opcode}"
        return self._map(partial(self.function.binary, opcode), self.scalar(op), *args)

    def _shift(self, opcode: str, scalar: str, op: Op, value: Array, amount: Array) -> Array:
        if op.args[1].high >= (bits := type_bits(scalar)):
            # To LLVM a shift by the whole lane is poison; one bit less gives the same result.
            most = self.lanes.constant([bits - 1], amount.scalar)
            amount = self.lanes.map(partial(self.function.intrinsic, "smin"), amount, most)
        return self._map(partial(self.function.binary, opcode), scalar, value, amount)

    def _extreme(self, which: str, scalar: str, *args: Array) -> Array:
        def pick(a: Reg, b: Reg) -> Reg:
            if self.fixed:
                return self.function.intrinsic(f"s{which}", a, b)
            beyond = self.function.binary("fcmp olt" if which == "min" else "fcmp ogt", b, a)
            return self.function.select(beyond, b, a)

        return self._map(pick, scalar, *args)

    def _less(self, op: Op, *args: Array) -> Array:
        compare, widen = ("icmp slt", "zext") if self.fixed else ("fcmp olt", "uitofp")
        if self.fixed and isinstance(op.args[1], ops.And) and _is_literal_zero(op.args[0]):
            compare = "icmp ne"  # which makes one instruction of the mask and the test

        def less(a: Reg, b: Reg) -> Reg:
            return self.function.convert(
                widen, self.function.binary(compare, a, b), self.scalar(op)
            )

        return self._map(less, self.scalar(*op.args), *args)

    def _is_set(self, flag: Reg) -> Reg:
        return self.function.binary("icmp ne" if self.fixed else "fcmp une", flag, 0)

    def _select(self, op: Op, condition: Array, *choices: Array) -> Array:
        def pick(flag: Reg, a: Reg, b: Reg) -> Reg:
            return self.function.select(self._is_set(flag), a, b)

        if self.lanes.paired:
            condition = self.lanes.resize(condition, self.scalar(op))
        sized = (self.lanes.resize(choice, self.scalar(op)) for choice in choices)
        return self.lanes.map(pick, condition, *sized)

    def _sum(self, op: Op, terms: Array) -> Array:
        if self.lanes.runs == op.size == 1 and isinstance(op.args[0], ops.Mul):
            # The factors of a product inside a scan are not at hand as whole arrays.
            factors = [self.values[factor] for factor in op.args[0].args if factor in self.values]
            words = all(factor.scalar == "i32" and factor.size == terms.size for factor in factors)
            if len(factors) == 2 and words and self.scalar(op) == "i64":
                return dot(self.frame, factors[0], factors[1], self.scalar(op.args[0]))
        return self.lanes.sum(self.lanes.resize(terms, self.scalar(op)), op.args[0].shape[-1])

    def _project(self, op: ops.Project, vector: Array) -> Array:
        """A loop over the inputs, each adding its column of the matrix to all of the outputs."""
        lanes, function, scalar = self.lanes, self.function, self.scalar(op)
        stored = scalar if scalar in _DTYPES else "i64"
        cuts = lanes.cuts(op.size)
        padded = [element for cut in cuts for element in cut]
        matrix = self.frame.data(op.matrix[padded].T.astype(_DTYPES[stored]))
        inputs = function.buffer(scalar, vector.size * lanes.runs)
        lanes.store(lanes.resize(vector, scalar), inputs)
        totals = [function.variable(part) for part in lanes.constant([0] * op.size, scalar).parts]
        times, plus = ("mul", "add") if self.fixed else ("fmul", "fadd")
        count = splat(vector.size, "i64")
        if op in self.gates:
            wanted = function.any(self._is_set(self.values[self.gates[op]].parts[0]))
            count = function.select(wanted, count, splat(0, "i64"))
        with function.loop(0, count) as index:
            at = function.at(inputs, function.binary("mul", index, lanes.runs), scalar)
            factors = lanes.broadcast(lanes.load(at, 1, scalar), op.size).parts
            column = function.at(matrix, function.binary("mul", index, len(padded)), stored)
            for cut, total, factor in zip(cuts, totals, factors, strict=True):
                weights = function.load(function.at(column, cut[0], stored), stored, len(cut))
                copies = [slot for slot in range(len(cut)) for _ in range(lanes.runs)]
                weights = function.shuffle(function.resize(weights, scalar), copies)
                total.set(
                    function.binary(plus, total.get(), function.binary(times, weights, factor))
                )
        return Array(op.size, [total.get() for total in totals])

    def _lookup(self, op: ops.Lookup, index: Array) -> Array:
        function, scalar = self.function, self.scalar(op)
        entries = self.frame.data(op.entries.astype(_DTYPES[scalar]))

        def fetch(part: Reg) -> Reg:
            result = Reg("poison", scalar, part.width)
            for lane in range(part.width):
                address = function.at(entries, function.extract(part, lane), scalar)
                result = function.insert(result, function.load(address, scalar), lane)
            return result

        return self.lanes.map(fetch, self.lanes.resize(index, scalar))

    def _bit_length(self, value: Array) -> Array:
        def length(part: Reg) -> Reg:
            zeros = self.function.intrinsic("ctlz", part, Reg("false", "i1"))
            return self.function.binary("sub", splat(type_bits(part.scalar), *part[1:]), zeros)

        return self.lanes.map(length, value)

    def _pow2(self, exponent: Array) -> Array:
        def power(part: Reg) -> Reg:
            # The sum has the biased exponent in its lowest bits.
            total = self.function.binary("fadd", part, ROUNDER + 1023)
            field = self.function.binary("shl", self.function.convert("bitcast", total, "i64"), 52)
            return self.function.convert("bitcast", field, DOUBLE)

        return self.lanes.map(power, exponent)

    def _log2(self, value: Array) -> Array:
        def exponent(part: Reg) -> Reg:
            field = self.function.binary("lshr", self.function.convert("bitcast", part, "i64"), 52)
            unbiased = self.function.binary("sub", self.lanes.resized(field, "i32"), 1023)
            return self.lanes.to_real(unbiased)

        return self.lanes.map(exponent, value)

    def _fit(self, op: ops.Fit, *args: Array) -> Array:
        scalar = self.scalar(*op.args)
        value, low, high = (self.lanes.resize(arg, scalar) for arg in args)
        if op.overflow == "clamp":
            held = self._extreme("min", scalar, self._extreme("max", scalar, value, low), high)
            return self.guarded(op, self.lanes.resize(held, self.scalar(op)), None)
        return self.guarded(
            op, value, Limits(low, high, op.args[1].high < 0, op.overflow == "wrap")
        )

    def guarded(
        self, op: ops.Input | ops.Fit | ops.Peak, value: Array, limits: Limits | None
    ) -> Array:
        """`value` within `limits`, with its peak and overflows counted for the signal of `op`."""
        guard = Guard(self.frame, value, op.signal, op.grid)
        self.counters.append(guard.counter)
        if limits is None:
            return guard.watched(signed=op.signed or not self.fixed)
        if op.signal in self.options.overflowing:
            return guard.often_limited(limits)
        return guard.seldom_limited(limits)


def _lane_bits(op: Op) -> int:
    """The result of a comparison stays in the lanes that were compared, where it mostly chooses."""
    if isinstance(op, ops.Less):
        return min(max(arg.bits for arg in op.args), 64)
    return op.bits


def _is_literal_zero(op: Op) -> bool:
    return isinstance(op, ops.Const) and op.literal and op.low == op.high == 0
