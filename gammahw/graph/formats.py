"""Fixed-point formats, and the modes that say how a value is brought into one."""

import math
import re
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Floats, Ints
from gammahw.errors import InputError

Rounding = Literal[
    "floor", "ceil", "toward-zero", "half-up", "half-away", "half-even", "stochastic"
]
Overflow = Literal["saturate", "wrap"]
ROUNDINGS: tuple[Rounding, ...] = get_args(Rounding)

MIN_BITS, MAX_BITS = 2, 32
MAX_POINT = 128
"""How far the binary point may lie from the word."""

_SPELLING = re.compile(r"(U?)Q(?:(-?[0-9]{1,4})\.)?(-?[0-9]{1,4})", re.IGNORECASE)


def code_range(bits: int, *, signed: bool) -> tuple[int, int]:
    """The lowest and the highest code of a word."""
    return -(1 << bits - 1) if signed else 0, (1 << bits - signed) - 1


def spell(bits: int, fraction: int, signed: bool) -> str:
    """A format's name, for words of any width."""
    return f"{'' if signed else 'U'}Q{bits - fraction}.{fraction}"


@dataclass(frozen=True, repr=False)
class Format:
    """`Qi.f`, two's complement with the sign counted in `i`, or the unsigned `UQi.f`."""

    integer: int
    fraction: int
    signed: bool = True

    def __post_init__(self) -> None:
        if not MIN_BITS <= self.bits <= MAX_BITS:
            raise InputError(
                f"{self} has {self.bits} bits, the sign counted in the first number; "
                f"words are {MIN_BITS} to {MAX_BITS} bits"
            )
        if abs(self.fraction) > MAX_POINT:
            raise InputError(f"{self} is out of scale: fraction bits go up to ±{MAX_POINT}")

    @classmethod
    def parse(cls, text: str) -> "Format":
        """Read `Q1.15`, `UQ0.8` or `Q-3.19`. `Q15` is `Q1.15`, and `UQ8` is `UQ0.8`."""
        match = _SPELLING.fullmatch(text.strip())
        if match is None:
            raise InputError(f"{text!r} is not a format: write Q1.15, or UQ1.15 for unsigned")
        signed = not match[1]
        return cls(int(match[2] or signed), int(match[3]), signed)

    @classmethod
    def holding(cls, peak: float, bits: int, *, signed: bool = True) -> "Format":
        """The finest format of `bits` bits that holds magnitudes up to `peak`."""
        integer = (math.frexp(peak)[1] if peak > 0 else 0) + signed
        if cls(integer, bits - integer, signed).max < peak:
            integer += 1
        return cls(integer, bits - integer, signed)

    @property
    def bits(self) -> int:
        return self.integer + self.fraction

    @property
    def lsb(self) -> float:
        return 2.0**-self.fraction

    @property
    def min_code(self) -> int:
        return code_range(self.bits, signed=self.signed)[0]

    @property
    def max_code(self) -> int:
        return code_range(self.bits, signed=self.signed)[1]

    @property
    def min(self) -> float:
        return self.min_code * self.lsb

    @property
    def max(self) -> float:
        return self.max_code * self.lsb

    def load(self, values: ArrayLike) -> Ints:
        """The codes of outside values: rounded half-even, then saturated."""
        held = np.clip(np.asarray(values, dtype=np.float64), self.min, self.max)
        return np.rint(held / self.lsb).astype(np.int64)

    def nearest(self, values: ArrayLike) -> Floats:
        """Outside values as this format holds them."""
        return self.load(values).astype(np.float64) * self.lsb

    def codes_within(self, low: float, high: float) -> tuple[int, int]:
        """The least and greatest code from `low` to `high`; they cross if there is none."""
        return (
            max(math.ceil(low / self.lsb), self.min_code),
            min(math.floor(high / self.lsb), self.max_code),
        )

    def describe(self) -> str:
        """The name with its width and range, since other tools count the sign differently."""
        return f"{self} ({self.bits} bits, [{self.min:g}, {self.max + self.lsb:g}))"

    def __str__(self) -> str:
        return spell(self.bits, self.fraction, self.signed)

    def __repr__(self) -> str:
        return f"Format.parse({str(self)!r})"


@dataclass(frozen=True)
class Quantizer:
    """All that one signal's casts need: its format and modes."""

    format: Format
    rounding: Rounding = "half-even"
    overflow: Overflow = "saturate"
    error_feedback: bool = False
