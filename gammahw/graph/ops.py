"""The primitive operations of a program, which native code, cost and RTL all read.

An integer operation is exact, and its result is known to lie in `low..high`. So `Add`, `Sub`,
`Mul` and `ShiftLeft` may be computed modulo any word that holds that range. In a floating-point
program every range is 0, and `Div`, `Pow2` and `Log2` stand in for the operations on bits.
"""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from fractions import Fraction
from functools import reduce
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from gammahw.arrays import Floats, Ints
from gammahw.graph.affine import Affine, Shape
from gammahw.graph.formats import Overflow, Rounding

Each = NDArray[Any]
"""One unbounded Python integer for each of the variants that are lowered together."""
Range = tuple[Each, Each]

bit_length: Callable[[Each], Each] = np.frompyfunc(int.bit_length, 1, 1)


def lsb(fractions: Each) -> Floats:
    return np.ldexp(1.0, -fractions.astype(np.int64))


def signed_bits(low: int, high: int) -> int:
    """The two's complement word that holds a range."""
    return max(high, ~low, 0).bit_length() + 1


def word(low: int, high: int) -> int:
    """The bits that hold a range in hardware: unsigned if it has no negative value."""
    return max(signed_bits(low, high), 2) if low < 0 else max(high.bit_length(), 1)


def union(*ops: "Op") -> Range:
    """The range that holds all of these."""
    lows, highs = [op.lows for op in ops], [op.highs for op in ops]
    return reduce(np.minimum, lows), reduce(np.maximum, highs)


@dataclass(eq=False, repr=False)
class Operation:
    """One primitive. Its integer, times 2^-fraction, is the value of the node that it came from."""

    args: tuple["Op", ...]
    shape: Shape
    within: Range
    _: KW_ONLY
    name: str = ""
    fractions: Each | None = None
    """None for a step inside the lowering of a node."""

    def __post_init__(self) -> None:
        self.lows, self.highs = self.within
        self.low: int = min(self.lows.tolist())
        self.high: int = max(self.highs.tolist())
        self.size = math.prod(self.shape)

    @classmethod
    def bounds(cls, *args: "Op") -> Range:
        """The range of the result, from those of the arguments."""
        return union(*args)

    @property
    def bits(self) -> int:
        """Its width as a signed word, which is how a processor holds it."""
        return signed_bits(self.low, self.high)

    @property
    def width(self) -> int:
        """Its width in hardware, where it has a sign bit only if it is `signed`."""
        return word(self.low, self.high)

    @property
    def signed(self) -> bool:
        return self.low < 0

    @property
    def grid(self) -> Each:
        """`fractions`, for an operation that always has them: a port, state or a cast."""
        assert self.fractions is not None
        return self.fractions

    @property
    def sources(self) -> tuple["Op", ...]:
        """What it depends on: its arguments, and what is fed back to it."""
        return self.args

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}{list(self.shape)} {self.low}..{self.high}>"


@dataclass(eq=False, repr=False, kw_only=True)
class Const(Operation):
    """Numbers that are known before the run."""

    values: Each
    """A row of flat elements for each variant."""
    literal: bool = False
    """No format changes it, so a kernel for many variants has it in its code."""
    coefficient: bool = False
    """It was loaded into a signal. It stays an operand, whatever its values."""


@dataclass(eq=False, repr=False, kw_only=True)
class Input(Operation):
    """The port `name`, less `offsets`. Loading it counts peaks and overflows for `signal`."""

    offsets: Each
    signal: str | None


@dataclass(eq=False, repr=False, kw_only=True)
class Register(Operation):
    """The state `name`, which takes `following` after each sample."""

    initial: Floats
    """A row of flat elements for each variant, as values rather than codes."""
    following: "Op" = field(init=False)
    clamped: bool = False
    """Its range is a pair of bounds that the design states."""
    delay: bool = False
    """It only ever takes one other value, unchanged."""

    @property
    def sources(self) -> tuple["Op", ...]:
        return (self.following,)

    @property
    def state_shape(self) -> Shape:
        return self.shape

    @property
    def initial_codes(self) -> list[int]:
        """`initial` as integers, in a program of one variant."""
        places = 0 if self.fractions is None else int(self.fractions[0])
        codes: list[int] = np.ldexp(self.initial[0], places).astype(np.int64).tolist()
        return codes

    @property
    def enable(self) -> "Op | None":
        """The condition without which it keeps its value, if it has one."""
        update = self.following
        return update.args[0] if isinstance(update, Enabled) and update.args[2] is self else None

    @property
    def taken(self) -> "Op":
        """What it takes when it is enabled."""
        return self.following if self.enable is None else self.following.args[1]


@dataclass(eq=False, repr=False, kw_only=True)
class DelayLine(Operation):
    """Its argument as that was `samples` ago. The state `name` has them all, the oldest first."""

    samples: int

    @property
    def state_shape(self) -> Shape:
        return (self.samples, *self.shape)

    @property
    def initial(self) -> Floats:
        return np.zeros((len(self.lows), self.samples * self.size))


class Elementwise(Operation):
    """A function of each element alone. An argument has the result's shape, or is a scalar."""


class Binary(Elementwise):
    """`function` of two arguments. Unless a class says otherwise, it is monotonic in each."""

    function: ClassVar[np.ufunc]

    @classmethod
    def bounds(cls, *args: "Op") -> Range:
        a, b = args
        others = (b.lows,) if isinstance(b, Const) and not b.shape else b.within
        corners = [cls.function(x, y, dtype=object) for x in a.within for y in others]
        return reduce(np.minimum, corners), reduce(np.maximum, corners)


class Add(Binary):
    """The sum of two arguments."""

    function = np.add

    @classmethod
    def bounds(cls, *args: "Op") -> Range:
        return args[0].lows + args[1].lows, args[0].highs + args[1].highs


class Sub(Binary):
    """The first argument less the second."""

    function = np.subtract

    @classmethod
    def bounds(cls, *args: "Op") -> Range:
        return args[0].lows - args[1].highs, args[0].highs - args[1].lows


class Mul(Binary):
    """The product of two arguments."""

    function = np.multiply


class Min(Binary):
    """The lesser of two arguments."""

    function = np.minimum


class Max(Binary):
    """The greater of two arguments."""

    function = np.maximum


class Less(Binary):
    """1 where the first argument is below the second, else 0."""

    function = np.frompyfunc(lambda a, b: int(a < b), 2, 1)

    @classmethod
    def bounds(cls, *args: "Op") -> Range:
        a, b = args
        return cls.function(a.highs, b.lows), cls.function(a.lows, b.highs)


class ShiftLeft(Binary):
    """The first argument times 2 to the power of the second, which is not negative."""

    function = np.left_shift


class ShiftRight(Binary):
    """The first argument over 2 to the power of the second, floored."""

    function = np.right_shift


@dataclass(eq=False, repr=False, kw_only=True)
class Rounded(ShiftRight):
    """The shift that ends the rounding of `exact` by `mode`, at the cast `site` of `signal`."""

    site: str
    signal: str
    mode: Rounding
    exact: "Op"


class And(Binary):
    """The bits of the first argument under a mask that is not negative."""

    function = np.bitwise_and

    @classmethod
    def bounds(cls, *args: "Op") -> Range:
        return args[1].lows * 0, args[1].highs


class Xor(Binary):
    """The bits in which two arguments differ. Neither is negative."""

    function = np.bitwise_xor

    @classmethod
    def bounds(cls, *args: "Op") -> Range:
        lows, highs = union(*args)
        return lows * 0, (1 << bit_length(highs)) - 1


class Or(Binary):
    """The bits that either argument has. Only a processor's program uses it."""

    function = np.bitwise_or

    @classmethod
    def bounds(cls, *args: "Op") -> Range:
        lows, highs = union(*args)
        return lows, (1 << bit_length(np.maximum(highs, 0))) - 1


class Bit(Binary):
    """The bit of the first argument that the second, a constant, numbers."""

    function = np.frompyfunc(lambda value, place: value >> place & 1, 2, 1)

    @classmethod
    def bounds(cls, *args: "Op") -> Range:
        return args[0].lows * 0, args[0].lows * 0 + 1


class BitLength(Elementwise):
    """The place, from 1, of the highest set bit of an argument that is not negative."""

    @classmethod
    def bounds(cls, *args: "Op") -> Range:
        return bit_length(args[0].lows), bit_length(args[0].highs)


class Select(Elementwise):
    """The second argument where the first is 1, else the third."""

    @classmethod
    def bounds(cls, *args: "Op") -> Range:
        condition, chosen, otherwise = args
        decided = [condition.lows == 1, condition.highs == 0]
        ends = zip(chosen.within, otherwise.within, union(chosen, otherwise), strict=True)
        lows, highs = (np.where(decided[0], a, np.where(decided[1], b, c)) for a, b, c in ends)
        return lows, highs


@dataclass(eq=False, repr=False, kw_only=True)
class Enabled(Select):
    """A select on a scalar enable, which is 1 on at most the fraction `rate` of the samples."""

    rate: Fraction


@dataclass(eq=False, repr=False, kw_only=True)
class Lookup(Elementwise):
    """`entries` at the argument. They are the table `table`, in words of `entry_bits`."""

    entries: Ints
    table: str
    entry_bits: int


@dataclass(eq=False, repr=False, kw_only=True)
class Fit(Elementwise):
    """The first argument brought within the other two, which are constants.

    It counts the peak and the overflows of `signal`. A clamp saturates, but counts no overflow and
    takes the peak of its result.
    """

    signal: str
    overflow: Overflow | Literal["clamp"]

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest code that it lets through, in a program of one variant."""
        return self.args[1].low, self.args[2].low

    @property
    def acts(self) -> NDArray[np.bool_]:
        """For each variant, whether the argument's range passes a limit."""
        value, low, high = self.args
        return (value.lows < low.lows) | (value.highs > high.highs)


@dataclass(eq=False, repr=False, kw_only=True)
class Peak(Elementwise):
    """Its argument, whose peak is counted for `signal`. It is what is left of an idle `Fit`."""

    signal: str


class Copy(Elementwise):
    """Its argument, as an array of its own."""


class Div(Elementwise):
    """The first argument over the second, in floating point."""


class Pow2(Elementwise):
    """2 to the power of an integer, in floating point."""


class Log2(Elementwise):
    """⌊log₂⌋ of a positive number, in floating point."""


@dataclass(eq=False, repr=False, kw_only=True)
class View(Operation):
    """Elements of its argument, read by one rule. It always has its argument's range."""

    rule: Affine


class Concatenate(Operation):
    """The elements of its arguments, laid end to end."""


class Sum(Operation):
    """The sum along its argument's last axis."""

    @classmethod
    def bounds(cls, *args: "Op") -> Range:
        terms = args[0]
        return terms.lows * terms.shape[-1], terms.highs * terms.shape[-1]


@dataclass(eq=False, repr=False, kw_only=True)
class Project(Operation):
    """`matrix`, of shape (outputs, inputs), times the argument."""

    matrix: NDArray[Any]
    matrix_name: str
    matrix_fractions: Each


@dataclass(eq=False, repr=False)
class Previous(Operation):
    """The start of a scan: row k is row k - 1 of `following`, and row 0 is the argument."""

    following: "Op" = field(init=False)

    @property
    def sources(self) -> tuple["Op", ...]:
        return (*self.args, self.following)


class Scan(Operation):
    """The end of a scan: its second argument. The first is its `Previous`.

    The operations between the two are elementwise, and must be computed a row at a time.
    """


Plain = (
    Add | Sub | Mul | Min | Max | Less | ShiftLeft | ShiftRight | And | Xor | Or | Bit | BitLength
    | Select | Copy | Div | Pow2 | Log2 | Concatenate | Sum | Scan
)  # fmt: skip
"""The operations that their arguments describe in full."""
State = Register | DelayLine
Given = Const | Input | Register
"""The operations that are there before a sample's arithmetic starts."""
Op = Plain | State | Const | Input | Lookup | Fit | Peak | View | Project | Previous
"""Every class of operation, so that mypy can tell whether a `match` covers them all."""


def is_number(op: Op, value: int | None = None) -> bool:
    """Whether an integer operation is one exact number, or that `value`, in every variant."""
    exact = isinstance(op, Const) and not op.coefficient
    return exact and op.low == op.high and value in (None, op.low)
