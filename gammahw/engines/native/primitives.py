"""LLVM code for each primitive of a program, but for its ports and registers."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gammahw.engines.native.counters import Counter
from gammahw.engines.native.dot import dot
from gammahw.engines.native.frame import Frame
from gammahw.engines.native.guard import Limits, guard
from gammahw.engines.native.ir import DOUBLE, Reg, integer_type, splat, type_bits
from gammahw.engines.native.lanes import Array
from gammahw.graph.lower_float import ROUNDER
from gammahw.graph.program import Op

_DTYPES = {"i32": np.int32, "i64": np.int64, DOUBLE: np.float64}


class Primitives:
    """`emit` writes the code of one operation, into `values`. `_kind` does each kind."""

    def __init__(self, frame: Frame, gates: dict[Op, Op], *, fixed: bool) -> None:
        self.frame, self.lanes, self.function = frame, frame.lanes, frame.lanes.function
        self.gates, self.fixed = gates, fixed
        self.values: dict[Op, Array] = {}
        self.counters: list[Counter] = []

    def scalar(self, *ops: Op) -> str:
        """The lane that holds every one of these."""
        return integer_type(max(op.bits for op in ops)) if self.fixed else DOUBLE

    def emit(self, op: Op) -> None:
        result = getattr(self, f"_{op.kind}")(op, *(self.values[arg] for arg in op.args))
        self.values[op] = self.lanes.resize(result, self.scalar(op))

    def _map(self, operation: Callable[..., Reg], scalar: str, *args: Array) -> Array:
        return self.lanes.map(operation, *(self.lanes.resize(arg, scalar) for arg in args))

    def _const(self, op: Op) -> Array:
        return self.frame.constant(op.attrs["values"], self.scalar(op), literal=op.attrs["literal"])

    def _modular(self, op: Op, *args: Array) -> Array:
        opcode = op.kind if self.fixed else f"f{op.kind}"
        return self._map(partial(self.function.binary, opcode), self.scalar(op), *args)

    _add = _sub = _mul = _div = _and = _or = _xor = _modular

    def _shift(self, op: Op, value: Array, amount: Array) -> Array:
        opcode, scalar = ("shl", self.scalar(op)) if op.kind == "shl" else ("ashr", value.scalar)
        if op.args[1].high >= (bits := type_bits(scalar)):
            # To LLVM a shift by the whole lane is poison; one bit less gives the same result.
            most = self.lanes.constant([bits - 1], amount.scalar)
            amount = self.lanes.map(partial(self.function.intrinsic, "smin"), amount, most)
        return self._map(partial(self.function.binary, opcode), scalar, value, amount)

    _shl = _shr = _shift

    def _extreme(self, op: Op, *args: Array) -> Array:
        def pick(a: Reg, b: Reg) -> Reg:
            if self.fixed:
                return self.function.intrinsic(f"s{op.kind}", a, b)
            beyond = self.function.binary("fcmp olt" if op.kind == "min" else "fcmp ogt", b, a)
            return self.function.select(beyond, b, a)

        return self._map(pick, self.scalar(*op.args), *args)

    _min = _max = _extreme

    def _less(self, op: Op, *args: Array) -> Array:
        compare, widen = ("icmp slt", "zext") if self.fixed else ("fcmp olt", "uitofp")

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

        sized = (self.lanes.resize(choice, self.scalar(op)) for choice in choices)
        return self.lanes.map(pick, condition, *sized)

    def _gather(self, op: Op, *args: Array) -> Array:
        sources = [self.lanes.resize(arg, self.scalar(op)) for arg in args]
        return self.lanes.gather(sources, op.attrs["index"])

    def _sum(self, op: Op, terms: Array) -> Array:
        if self.lanes.runs == op.size == 1 and op.args[0].kind == "mul":
            factors = [self.values[factor] for factor in op.args[0].args]
            words = all(factor.scalar == "i32" and factor.size == terms.size for factor in factors)
            if words and self.scalar(op) == "i64":
                return dot(self.frame, *factors)
        return self.lanes.sum(self.lanes.resize(terms, self.scalar(op)), op.args[0].shape[-1])

    def _project(self, op: Op, vector: Array) -> Array:
        """A loop over the inputs, each adding its column of the matrix to all of the outputs."""
        lanes, function, scalar = self.lanes, self.function, self.scalar(op)
        stored = scalar if scalar in _DTYPES else "i64"
        cuts = lanes.cuts(op.size)
        padded = [element for cut in cuts for element in cut]
        matrix = self.frame.data(op.attrs["matrix"][padded].T.astype(_DTYPES[stored]))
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

    def _lookup(self, op: Op, index: Array) -> Array:
        function, scalar = self.function, self.scalar(op)
        entries = self.frame.data(op.attrs["entries"].astype(_DTYPES[scalar]))

        def fetch(part: Reg) -> Reg:
            result = Reg("poison", scalar, part.width)
            for lane in range(part.width):
                address = function.at(entries, function.extract(part, lane), scalar)
                result = function.insert(result, function.load(address, scalar), lane)
            return result

        return self.lanes.map(fetch, index)

    def _bit_length(self, op: Op, value: Array) -> Array:
        def length(part: Reg) -> Reg:
            zeros = self.function.intrinsic("ctlz", part, Reg("false", "i1"))
            return self.function.binary("sub", splat(type_bits(part.scalar), *part[1:]), zeros)

        return self.lanes.map(length, value)

    def _pow2(self, op: Op, exponent: Array) -> Array:
        def power(part: Reg) -> Reg:
            # The sum has the biased exponent in its lowest bits.
            total = self.function.binary("fadd", part, ROUNDER + 1023)
            field = self.function.binary("shl", self.function.convert("bitcast", total, "i64"), 52)
            return self.function.convert("bitcast", field, DOUBLE)

        return self.lanes.map(power, exponent)

    def _exponent(self, op: Op, value: Array) -> Array:
        def exponent(part: Reg) -> Reg:
            field = self.function.binary("lshr", self.function.convert("bitcast", part, "i64"), 52)
            unbiased = self.function.binary("sub", self.function.resize(field, "i32"), 1023)
            return self.function.convert("sitofp", unbiased, DOUBLE)

        return self.lanes.map(exponent, value)

    def _fit(self, op: Op, *args: Array) -> Array:
        value, *ends = (self.lanes.resize(arg, self.scalar(*op.args)) for arg in args)
        limits = None
        if self.fixed:
            limits = Limits(ends[0], ends[1], op.args[1].high < 0, op.attrs["overflow"] == "wrap")
        return self.guarded(op, value, limits)

    def guarded(self, op: Op, value: Array, limits: Limits | None) -> Array:
        assert op.fractions is not None
        value, counter = guard(self.frame, value, limits, op.attrs["signal"], op.fractions)
        self.counters.append(counter)
        return value
