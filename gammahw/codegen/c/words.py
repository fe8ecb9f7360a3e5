"""The integer types of the C code, and numbers written in them."""

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gammahw.codegen.constants import in_rows
from gammahw.graph.formats import code_range
from gammahw.graph.ops import signed_bits

COLUMNS = 100
LIMB_BITS = 32
"""A value past 64 bits is a structure of such words."""


@dataclass(frozen=True)
class Word:
    """A C type, and the codes that it holds."""

    name: str
    bits: int
    signed: bool = True

    @property
    def low(self) -> int:
        return code_range(self.bits, signed=self.signed)[0]

    @property
    def high(self) -> int:
        return code_range(self.bits, signed=self.signed)[1]

    @property
    def bytes(self) -> int:
        return -(-self.bits // 8)

    @property
    def wide(self) -> bool:
        return self.bits > 64

    def holds(self, low: int, high: int) -> bool:
        return self.low <= low and high <= self.high


BOOL = Word("bool", 1, signed=False)
INT = Word("int", 16)
"""The type of a comparison and of a small number, at the least width that C promises."""
INT32, INT64 = Word("int32_t", 32), Word("int64_t", 64)
_MINIMA = {INT32.low: "INT32_MIN", INT64.low: "INT64_MIN"}
"""C has no negative constants, and the negation of these would overflow or widen."""
_STORED = [
    *(
        Word(f"{'int' if signed else 'uint'}{bits}_t", bits, signed)
        for bits in (8, 16, 32)
        for signed in (True, False)
    ),
    INT64,
]


def narrowest(low: int, high: int) -> Word:
    """The smallest type in which a range of at most 64 bits can be stored."""
    return next(word for word in _STORED if word.holds(low, high))


class Words:
    """The types of one file, whose widest value has `bits` bits."""

    def __init__(self, bits: int) -> None:
        self.limbs = max(-(-bits // LIMB_BITS), 3)
        self.wide = Word("wide", self.limbs * LIMB_BITS)

    def computed(self, bits: int) -> Word:
        """The type of arithmetic on signed values of that width."""
        return next(word for word in (INT32, INT64, self.wide) if bits <= word.bits)

    def stored(self, low: int, high: int) -> Word:
        return narrowest(low, high) if signed_bits(low, high) <= 64 else self.wide


def number(value: int, word: Word = INT64) -> str:
    """A constant, or the initializer of a wide one."""
    if word.wide:
        limbs = ((value >> at) % (1 << LIMB_BITS) for at in range(0, word.bits, LIMB_BITS))
        return f"{{{{{', '.join(f'{limb:#x}' if limb else '0' for limb in limbs)}}}}}"
    return _MINIMA.get(value) or str(value)


def table(name: str, word: Word, codes: Iterable[int], comment: str = "") -> Iterator[str]:
    """The definition of a constant array."""
    items = [f"{number(code, word)}," for code in codes]
    yield f"static const {word.name} {name}[{len(items)}] = {{{comment}"
    count = max((COLUMNS - 4) // (max(map(len, items)) + 1), 1)
    count = 1 << count.bit_length() - 1
    yield from indented(in_rows(items, " ", count))
    yield "};"


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def file_text(lines: Iterable[str]) -> str:
    """The lines as a file, with long statements and comments wrapped."""
    return "".join(f"{part}\n" for line in lines for part in _wrapped(line))


def _wrapped(line: str) -> list[str]:
    if len(line) <= COLUMNS:
        return [line]
    margin = " " * (len(line) - len(line.lstrip()))
    code, _, comment = line.partition("//")
    head, _, value = code.rstrip().partition(" = ")
    if value and len(code.rstrip()) > COLUMNS:
        first = f"{head} =  //{comment}" if comment else f"{head} ="
        return [first, *_wrapped(f"{margin}    {value}")]
    if code.strip() and comment:
        return [*_wrapped(f"{margin}//{comment}"), *_wrapped(code.rstrip())]
    hanging = f"{margin}// " if comment else f"{margin}    "
    return textwrap.wrap(
        line, COLUMNS, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
    )
