"""Overflow handling and its counters, kept off the hot path.

Each cast remembers the largest magnitude so far that fitted. While values stay within that, there
is no overflow and no new peak, so the hot path is one comparison that nothing waits for. Only a
new record or an overflow takes the branch that counts, and saturates or wraps. A signal that is
known to overflow often has no such branch.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial, reduce

from gammahw.engines.native.counters import Counter
from gammahw.engines.native.frame import Frame
from gammahw.engines.native.ir import DOUBLE, Function, Reg, literal, splat, type_bits
from gammahw.engines.native.lanes import Array, Lanes
from gammahw.graph.ops import Each

_MAGNITUDE = (1 << 63) - 1
"""Without its sign, a double's bits order as its size does, with NaN above infinity."""


@dataclass(frozen=True)
class Limits:
    low: Array
    high: Array
    signed: bool
    wrap: bool = False


class Guard:
    """The code and the counter of one cast, for values of the size and type of `value`."""

    def __init__(self, frame: Frame, value: Array, signal: str | None, fractions: Each) -> None:
        self._frame, self._lanes, self._function = frame, frame.lanes, frame.lanes.function
        self._value = Array(value.size, value.parts)
        # A short last vector has places of its own: a load waits long for a narrower store.
        cuts = self._lanes.cuts(value.size)
        slots = sum({len(cuts[0]), len(cuts[-1])})
        self._offsets = {len(cuts[-1]) * self._lanes.runs: len(cuts[0])}
        self._offsets[len(cuts[0]) * self._lanes.runs] = 0
        kept_as = value.scalar if value.scalar in ("i32", "i64") else DOUBLE
        self._peaks = frame.table(kept_as)
        peak = self._peaks.reserve(slots, aligned=slots > 1)
        count = frame.words.reserve(slots, aligned=slots > 1)
        self.counter = Counter(signal, fractions, kept_as, peak, count)

    def watched(self, *, signed: bool = True) -> Array:
        """The value itself, whose peak is kept. Unless it is `signed`, it is never negative."""
        function, sizes = self._function, self._keys(signed=signed)
        if [size.type for size in sizes] in (["i32"], ["i64"]):  # where a maximum is dear
            peak = function.load(self._peaks.pointer(self.counter.peak.start), sizes[0].scalar)
            with function.rarely(function.binary("icmp ugt", sizes[0], peak)):
                function.store(sizes[0], self._peaks.pointer(self.counter.peak.start))
        else:
            self._raise_peak(sizes)
        return self._value

    def often_limited(self, limits: Limits) -> Array:
        """The value within `limits`, which have its type, by code with no branch to mispredict."""
        self.watched()
        return self._fitted(limits)

    def seldom_limited(self, limits: Limits) -> Array:
        """The same, by code that is faster while few samples overflow."""
        lanes, function = self._lanes, self._function
        keys = self._keys(signed=limits.signed)
        records = [self._record(key) for key in keys]
        alarms = [
            function.any(function.binary("icmp ugt", key, seen))
            for key, (seen, _) in zip(keys, records, strict=True)
        ]
        alarm, hot = reduce(partial(function.binary, "or"), alarms), function.block
        with function.rarely(alarm):
            self._raise_peak(keys if limits.signed else self._keys(signed=True))
            for key, (seen, pointer) in zip(keys, records, strict=True):
                high = lanes.broadcast(limits.high, key.width // lanes.runs).parts[0]
                record = function.intrinsic("umax", key, seen)
                highest = _key(function, high, False)
                if limits.signed:
                    record = function.intrinsic("umin", record, highest)
                else:  # A negative value is no record: larger peaks may still follow.
                    fits = function.binary("icmp ule", record, highest)
                    record = function.select(fits, record, seen)
                function.store(record, pointer)
            fitted = self._fitted(limits)
            cold = function.block

        def merged(a: Reg, b: Reg) -> Reg:
            return function.emit(f"phi {a.type} [{a.text}, %{hot}], [{b.text}, %{cold}]", *a[1:])

        return lanes.map(merged, self._value, fitted)

    def _keys(self, *, signed: bool) -> list[Reg]:
        """The largest key in each lane of the value's vectors, for each width that they have."""
        keys = [_key(self._function, part, signed) for part in self._value.parts]
        return [
            reduce(partial(self._function.intrinsic, "umax"), (k for k in keys if k.width == width))
            for width in dict.fromkeys(key.width for key in keys)
        ]

    def _record(self, key: Reg) -> tuple[Reg, Reg]:
        """The largest key so far that fitted, and where it is kept."""
        table = self._frame.table(key.scalar)
        places = -(-type_bits(key.scalar) // 64) * key.width // self._lanes.runs
        pointer = table.pointer(table.reserve(places, aligned=places > 1).start)
        return self._function.load(pointer, key.scalar, key.width), pointer

    def _raise_peak(self, sizes: Iterable[Reg]) -> None:
        function = self._function
        for size in sizes:
            pointer = self._peaks.pointer(self.counter.peak.start + self._offsets[size.width])
            if type_bits(size.scalar) > 64:
                size = function.convert("bitcast", _real(function, size), "i64")
            peak = function.load(pointer, size.scalar, size.width)
            function.store(function.intrinsic("umax", peak, size), pointer)

    def _fitted(self, limits: Limits) -> Array:
        """Saturate or wrap, and count the elements that this changes."""
        lanes, function, value = self._lanes, self._function, self._value
        ends = (lanes.broadcast(end, value.size).parts for end in (limits.low, limits.high))
        scalar = "i32" if value.scalar == "i32" or not lanes.paired else "i64"
        fitted, found = [], defaultdict(list)
        for cut, part, low, high in zip(lanes.cuts(value.size), value.parts, *ends, strict=True):
            result, changed = _fitted(function, limits.wrap, part, low, high)
            ones, zeros = _ones(cut, lanes.runs, scalar), splat(0, scalar, part.width)
            fitted.append(result)
            found[part.width].append(function.select(changed, ones, zeros))
        for width, flags in found.items():
            pointer = self._frame.words.pointer(self.counter.count.start + self._offsets[width])
            total = lanes.resized(reduce(partial(function.binary, "add"), flags), "i32")
            count = function.load(pointer, "i32", width)
            function.store(function.binary("add", count, total), pointer)
        return Array(value.size, fitted)


def _ones(cut: tuple[int, ...], runs: int, scalar: str) -> Reg:
    """1 in each lane of a vector that is not padding."""
    real = [int(cut[0] + slot == element) for slot, element in enumerate(cut)]
    if all(real):
        return splat(1, scalar, len(cut) * runs)
    return literal([flag for flag in real for _ in range(runs)], scalar)


def _key(function: Function, value: Reg, signed: bool) -> Reg:
    """An unsigned integer that grows with the size of `value`. Unsigned, a negative is huge."""
    if value.scalar == DOUBLE:
        bits = function.convert("bitcast", value, "i64")
        return function.binary("and", bits, _MAGNITUDE) if signed else bits
    return function.intrinsic("abs", value, Reg("false", "i1")) if signed else value


def signed_real(lanes: Lanes, value: Reg) -> Reg:
    """An integer of any width as a double, exactly if a double can hold it."""
    if type_bits(value.scalar) <= 64:
        return lanes.to_real(value)
    function = lanes.function
    size = _real(function, _key(function, value, True))
    negative = function.binary("icmp slt", value, 0)
    return function.select(negative, function.binary("fmul", size, -1.0), size)


def _real(function: Function, size: Reg) -> Reg:
    """An unsigned integer as a double, 64 bits at a time: a wider step is a library call."""
    bits = type_bits(size.scalar)
    if bits <= 64:
        return function.convert("uitofp", size, DOUBLE)
    low = _real(function, function.resize(size, "i64"))
    high = _real(function, function.resize(function.binary("lshr", size, 64), f"i{bits - 64}"))
    return function.binary("fadd", function.binary("fmul", high, 2.0**64), low)


def _fitted(function: Function, wrap: bool, value: Reg, low: Reg, high: Reg) -> tuple[Reg, Reg]:
    """`value` within limits that have 0 between them, and where that has changed it."""
    if value.scalar == DOUBLE:
        raised = function.select(function.binary("fcmp ogt", value, low), value, low)
        fitted = function.select(function.binary("fcmp olt", raised, high), raised, high)
        return fitted, function.binary("fcmp une", value, fitted)
    if not wrap and value.width > 1:
        fitted = function.intrinsic("smin", function.intrinsic("smax", value, low), high)
        return fitted, function.binary("icmp ne", value, fitted)
    span, above = function.binary("sub", high, low), function.binary("sub", value, low)
    outside = function.binary("icmp ugt", above, span)
    if wrap:
        return function.binary("add", function.binary("and", above, span), low), outside
    # Of a scalar minimum and maximum, LLVM would make two branches.
    negative = function.binary("ashr", value, type_bits(value.scalar) - 1)
    end = function.binary(
        "xor", high, function.binary("and", negative, function.binary("xor", low, high))
    )
    return function.select(outside, end, value, unpredictable=True), outside
