"""Overflow handling and its counters, kept off the hot path.

Each cast remembers the largest magnitude so far that fitted. While values stay within that, there
is no overflow and no new peak, so the hot path is one comparison that nothing waits for. Only a
new record or an overflow takes the branch that counts, and saturates or wraps.
"""

from dataclasses import dataclass
from functools import partial, reduce

from gammahw.engines.native.counters import Counter
from gammahw.engines.native.frame import Frame
from gammahw.engines.native.ir import DOUBLE, Function, Reg, literal, splat, type_bits
from gammahw.engines.native.lanes import Array
from gammahw.graph.ops import Each

_MAGNITUDE = (1 << 63) - 1
"""Without its sign, a double's bits order as its size does, with NaN above infinity."""


@dataclass(frozen=True)
class Limits:
    low: Array
    high: Array
    signed: bool
    wrap: bool = False


def guard(
    frame: Frame, value: Array, limits: Limits | None, signal: str | None, fractions: Each
) -> tuple[Array, Counter]:
    """`value` brought within `limits`, which have its type. With none, only the peak is kept."""
    lanes, function = frame.lanes, frame.lanes.function
    slots = len(lanes.cuts(value.size)[0])
    counter = Counter(signal, fractions, frame.reserve(slots), frame.reserve(slots))
    keys = [_key(function, part, limits is None or limits.signed) for part in value.parts]
    records, alarms = [], []
    for width in dict.fromkeys(key.width for key in keys):
        key = reduce(partial(function.intrinsic, "umax"), (k for k in keys if k.width == width))
        cells = -(-type_bits(key.scalar) // 64) * width // lanes.runs
        pointer = frame.pointer(frame.reserve(cells, aligned=True).start)
        seen = function.load(pointer, key.scalar, width)
        records.append((key, seen, pointer))
        alarms.append(function.any(function.binary("icmp ugt", key, seen)))
    alarm, hot = reduce(partial(function.binary, "or"), alarms), function.block

    with function.rarely(alarm):
        for key, seen, pointer in records:
            record = function.intrinsic("umax", key, seen)
            if limits is not None:
                high = lanes.broadcast(limits.high, key.width // lanes.runs).parts[0]
                fits = function.binary("icmp ule", record, _key(function, high, False))
                record = function.select(fits, record, seen)
            function.store(record, pointer)
        signed = limits is None or limits.signed
        sizes = (
            [key for key, _, _ in records]
            if signed
            else [_key(function, part, True) for part in value.parts]
        )
        for size in sizes:
            if value.scalar != DOUBLE:
                size = function.convert("bitcast", _real(function, size), "i64")
            pointer = frame.pointer(counter.peak.start)
            peak = function.load(pointer, "i64", size.width)
            function.store(function.intrinsic("umax", peak, size), pointer)
        if limits is None:
            return value, counter
        fitted = lanes.map(partial(_fitted, function, limits.wrap), value, limits.low, limits.high)
        _count(frame, counter, value, fitted)
        cold = function.block

    def merged(a: Reg, b: Reg) -> Reg:
        return function.emit(f"phi {a.type} [{a.text}, %{hot}], [{b.text}, %{cold}]", *a[1:])

    return lanes.map(merged, value, fitted), counter


def _key(function: Function, value: Reg, signed: bool) -> Reg:
    """An unsigned integer that grows with the size of `value`. Unsigned, a negative is huge."""
    if value.scalar == DOUBLE:
        bits = function.convert("bitcast", value, "i64")
        return function.binary("and", bits, _MAGNITUDE) if signed else bits
    return function.intrinsic("abs", value, Reg("false", "i1")) if signed else value


def signed_real(function: Function, value: Reg) -> Reg:
    """An integer of any width as a double, exactly if a double can hold it."""
    if type_bits(value.scalar) <= 64:
        return function.convert("sitofp", value, DOUBLE)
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


def _fitted(function: Function, wrap: bool, value: Reg, low: Reg, high: Reg) -> Reg:
    if value.scalar == DOUBLE:
        value = function.select(function.binary("fcmp ogt", value, low), value, low)
        return function.select(function.binary("fcmp olt", value, high), value, high)
    if wrap:
        mask = function.binary("sub", high, low)
        return function.binary(
            "add", function.binary("and", function.binary("sub", value, low), mask), low
        )
    return function.intrinsic("smin", function.intrinsic("smax", value, low), high)


def _count(frame: Frame, counter: Counter, value: Array, fitted: Array) -> None:
    lanes, function = frame.lanes, frame.lanes.function
    differs = "fcmp une" if value.scalar == DOUBLE else "icmp ne"
    totals: dict[int, Reg] = {}
    for cut, before, after in zip(lanes.cuts(value.size), value.parts, fitted.parts, strict=True):
        real = [int(cut[0] + slot == element) for slot, element in enumerate(cut)]
        ones = literal([flag for flag in real for _ in range(lanes.runs)], "i32")
        zeros = splat(0, "i32", before.width)
        found = function.select(function.binary(differs, before, after), ones, zeros)
        totals[found.width] = function.binary("add", found, totals.get(found.width, zeros))
    pointer = frame.pointer(counter.count.start)
    for total in totals.values():
        count = function.load(pointer, "i64", total.width)
        function.store(function.binary("add", count, function.resize(total, "i64")), pointer)
