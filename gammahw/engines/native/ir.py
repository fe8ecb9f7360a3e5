"""Writes one LLVM function as text, which is several times faster than llvmlite's object model."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

DOUBLE = "double"
_ATTRIBUTES = 'nounwind "frame-pointer"="all"'
"""Without a frame pointer LLVM does not align the stack, and each spilled vector lies across two
cache lines."""


def integer_type(bits: int) -> str:
    """The lane that holds a signed word: 32 bits, or else a multiple of 64."""
    return "i32" if bits <= 32 else f"i{-(-bits // 64) * 64}"


def type_bits(scalar: str) -> int:
    return 64 if scalar == DOUBLE else int(scalar[1:])


def vector_type(scalar: str, width: int) -> str:
    return scalar if width == 1 else f"<{width} x {scalar}>"


def _packed(scalar: str) -> str:
    """A type that lies in memory as `scalar` does in a vector: LLVM pads a lone `i192`."""
    wide = scalar.startswith("i") and type_bits(scalar) > 64
    return f"[{type_bits(scalar) // 64} x i64]" if wide else scalar


class Reg(NamedTuple):
    """An LLVM value of `width` lanes. One lane is a plain scalar."""

    text: str
    scalar: str
    width: int = 1

    @property
    def type(self) -> str:
        return vector_type(self.scalar, self.width)

    def __str__(self) -> str:
        text, scalar, width = self
        return f"{scalar} {text}" if width == 1 else f"<{width} x {scalar}> {text}"


def literal(values: Sequence[float], scalar: str) -> Reg:
    texts = [_spelled(value, scalar) for value in values]
    if len(texts) == 1:
        return Reg(texts[0], scalar)
    return Reg(f"<{', '.join(f'{scalar} {text}' for text in texts)}>", scalar, len(texts))


def splat(value: float, scalar: str, width: int = 1) -> Reg:
    text = _spelled(value, scalar)
    return Reg(text if width == 1 else f"splat ({scalar} {text})", scalar, width)


def _spelled(value: float, scalar: str) -> str:
    return f"0x{struct.pack('>d', value).hex()}" if scalar == DOUBLE else str(value)


@lru_cache(maxsize=1024)
def _mask(lanes: tuple[int | None, ...]) -> str:
    listed = ", ".join(f"i32 {'poison' if lane is None else lane}" for lane in lanes)
    return f"<{len(lanes)} x i32> <{listed}>"


class Function:
    """Instructions in the order that they are asked for."""

    def __init__(self, header: str) -> None:
        self.header = header
        self.declarations: dict[str, None] = {}
        self.block = "entry"
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._count = 0

    def module(self) -> str:
        """The text of a module that has only this function."""
        body = ["entry:", *self._slots, *self._lines]
        return "\n".join([*self.declarations, f"define {self.header} {_ATTRIBUTES} {{", *body, "}"])

    def fresh(self, stem: str = "v") -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def emit(self, instruction: str, scalar: str, width: int = 1) -> Reg:
        self._count += 1
        name = f"%v{self._count}"
        self._lines.append(f"{name} = {instruction}")
        return Reg(name, scalar, width)

    def start(self, block: str) -> None:
        self.block = block
        self.do(f"{block}:")

    def binary(self, opcode: str, a: Reg, b: Reg | float) -> Reg:
        other = b if isinstance(b, Reg) else splat(b, a.scalar, a.width)
        scalar = "i1" if "cmp" in opcode else a.scalar
        return self.emit(f"{opcode} {a}, {other.text}", scalar, a.width)

    def convert(self, opcode: str, a: Reg, scalar: str) -> Reg:
        return self.emit(f"{opcode} {a} to {vector_type(scalar, a.width)}", scalar, a.width)

    def resize(self, a: Reg, scalar: str) -> Reg:
        """An integer in another lane: its sign extended, or its top cut off."""
        if a.scalar == scalar:
            return a
        return self.convert(
            "sext" if type_bits(scalar) > type_bits(a.scalar) else "trunc", a, scalar
        )

    def bitcast(self, a: Reg, scalar: str, width: int) -> Reg:
        """The same bits as other lanes."""
        return self.emit(f"bitcast {a} to {vector_type(scalar, width)}", scalar, width)

    def widened_in_place(self, words: Reg) -> list[Reg]:
        """The even and the odd 32-bit lanes of a vector, each in 64 bits."""
        pairs = self.bitcast(words, "i64", words.width // 2)
        return [self.binary("ashr", bits, 32) for bits in (self.binary("shl", pairs, 32), pairs)]

    def select(self, condition: Reg, a: Reg, b: Reg, *, unpredictable: bool = False) -> Reg:
        """LLVM may make a branch of a scalar choice, unless that is `unpredictable`."""
        hint = ", !unpredictable !{}" if unpredictable else ""
        return self.emit(f"select {condition}, {a}, {b}{hint}", a.scalar, a.width)

    def intrinsic(self, name: str, *args: Reg) -> Reg:
        """An overloaded intrinsic whose result has the type of its first argument."""
        a = args[0]
        symbol = f"@llvm.{name}.{f'v{a.width}' if a.width > 1 else ''}{a.scalar}"
        self.declarations[f"declare {a.type} {symbol}({', '.join(x.type for x in args)})"] = None
        return self.emit(f"call {a.type} {symbol}({', '.join(map(str, args))})", a.scalar, a.width)

    def any(self, flags: Reg) -> Reg:
        if flags.width == 1:
            return flags
        return self.binary("icmp ne", self.bitcast(flags, f"i{flags.width}", 1), 0)

    def extract(self, a: Reg, lane: int) -> Reg:
        return a if a.width == 1 else self.emit(f"extractelement {a}, i32 {lane}", a.scalar)

    def insert(self, a: Reg, value: Reg, lane: int) -> Reg:
        if a.width == 1:
            return value
        return self.emit(f"insertelement {a}, {value}, i32 {lane}", a.scalar, a.width)

    def shuffle(self, a: Reg, lanes: Sequence[int | None], b: Reg | None = None) -> Reg:
        """Lanes of `a`, counting on into `b`. A lane that is None may hold anything."""
        if len(lanes) == a.width and all(lane in (at, None) for at, lane in enumerate(lanes)):
            return a
        if len(lanes) == 1:
            return self.extract(a, lanes[0] or 0)
        source = str(a)
        if a.width == 1:
            box = f"<1 x {a.scalar}>"
            boxed = self.emit(f"insertelement {box} poison, {a}, i32 0", a.scalar)
            source = f"{box} {boxed.text}, {box} poison"
        else:
            source += f", {b or f'{a.type} poison'}"
        return self.emit(f"shufflevector {source}, {_mask(tuple(lanes))}", a.scalar, len(lanes))

    def at(self, pointer: Reg, offset: Reg | int, scalar: str = "i64") -> Reg:
        if offset == 0:
            return pointer
        index = offset if isinstance(offset, Reg) else f"i64 {offset}"
        return self.emit(f"getelementptr {_packed(scalar)}, {pointer}, {index}", "ptr")

    def load(self, pointer: Reg, scalar: str, width: int = 1, *, constant: bool = False) -> Reg:
        """LLVM may read `constant` memory again, or ahead, instead of keeping a copy."""
        instruction = f"load {vector_type(scalar, width)}, {pointer}, align 4"
        if constant:
            instruction += ", !invariant.load !{}"
        return self.emit(instruction, scalar, width)

    def prefetch(self, pointer: Reg) -> None:
        """Start to bring a line into the cache. Any address will do."""
        self.declarations["declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"] = None
        self.do(f"call void @llvm.prefetch.p0({pointer}, i32 0, i32 3, i32 1)")

    def store(self, value: Reg, pointer: Reg) -> None:
        self.do(f"store {value}, {pointer}, align 4")

    def buffer(self, scalar: str, count: int) -> Reg:
        """Stack memory that lasts for the whole call."""
        name = f"%{self.fresh()}"
        self._slots.append(f"{name} = alloca {scalar}, i64 {count}, align 64")
        return Reg(name, "ptr")

    def variable(self, initial: Reg) -> "Variable":
        variable = Variable(self, self.buffer(initial.type, 1), initial.scalar, initial.width)
        variable.set(initial)
        return variable

    @contextmanager
    def rarely(self, condition: Reg) -> Iterator[None]:
        """What is written inside runs if `condition` holds, and is kept off the hot path."""
        taken, after = self.fresh("rare"), self.fresh("after")
        weights = '!prof !{!"branch_weights", i32 1, i32 100000}'
        self.do(f"br {condition}, label %{taken}, label %{after}, {weights}")
        self.start(taken)
        yield
        self.do(f"br label %{after}")
        self.start(after)

    @contextmanager
    def loop(self, start: Reg | int, stop: Reg | int, step: Reg | int = 1) -> Iterator[Reg]:
        """What is written inside runs for each index of `range(start, stop, step)`."""
        first, last = (x if isinstance(x, Reg) else splat(x, "i64") for x in (start, stop))
        body, after = self.fresh("body"), self.fresh("after")
        counter = self.variable(first)
        self.do(f"br {self.binary('icmp slt', first, last)}, label %{body}, label %{after}")
        self.start(body)
        index = counter.get()
        yield index
        counter.set(following := self.binary("add", index, step))
        self.do(f"br {self.binary('icmp slt', following, last)}, label %{body}, label %{after}")
        self.start(after)


class Variable(NamedTuple):
    """A value that changes. LLVM turns it into registers."""

    function: Function
    pointer: Reg
    scalar: str
    width: int

    def get(self) -> Reg:
        return self.function.load(self.pointer, self.scalar, self.width)

    def set(self, value: Reg) -> None:
        self.function.store(value, self.pointer)
