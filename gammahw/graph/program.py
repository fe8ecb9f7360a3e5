"""A graph lowered to primitive operations, which native code and RTL both print.

An integer operation is exact, and its result is known to lie in `low..high`. So `add`, `sub`,
`mul` and `shl` may be computed modulo any word that holds that range. An argument has the shape
of the result or is a scalar, except where this table says otherwise.

| kind | result |
|---|---|
| `const` | `attrs["values"]`: a row of flat elements for each variant |
| `input` | the port `name` |
| `register` | the state `name`; see `Program.registers` |
| `add` `sub` `mul` `and` `or` `xor` `min` `max` | of two arguments, in two's complement |
| `shl` `shr` | the first argument shifted by the second; `shr` is arithmetic |
| `less` | 1 or 0 |
| `select` | the second argument if the first is 1, else the third |
| `gather` | element i is element `attrs["index"][i]` of the arguments laid end to end |
| `sum` | along the last axis |
| `project` | `attrs["matrix"]`, of shape (outputs, inputs), times the argument |
| `lookup` | `attrs["entries"]` at the argument |
| `bit_length` | of an argument that is not negative |
| `fit` | the first argument brought into the range of the other two by `attrs["overflow"]` |

A `fit` is also where `attrs["signal"]` has its peak and overflows counted. A floating-point
program has `div`, `pow2` and `exponent` (⌊log₂⌋) for the bit operations, and its `fit` only counts.

For readers that name things, the `shr` that ends a rounding has `attrs["site"]`, `attrs["mode"]`
and the operation that it rounds, `attrs["exact"]`; the `fit` that ends a clamp has
`attrs["clamped"]`.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammahw.arrays import Floats
from gammahw.graph.nodes import Shape

Each = NDArray[Any]
"""One unbounded Python integer for each of the variants that are lowered together."""


def lsb(fractions: Each) -> Floats:
    return np.ldexp(1.0, -fractions.astype(np.int64))


def signed_bits(low: int, high: int) -> int:
    """The two's complement word that holds a range."""
    return max(high, ~low, 0).bit_length() + 1


@dataclass(eq=False, repr=False)
class Op:
    """One primitive. Its integer, times 2^-fraction, is the value of the node that it came from."""

    kind: str
    args: tuple["Op", ...]
    shape: Shape
    lows: Each
    highs: Each
    attrs: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    fractions: Each | None = None
    """None for a step inside the lowering of a node."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def low(self) -> int:
        return min(self.lows)

    @property
    def high(self) -> int:
        return max(self.highs)

    @property
    def bits(self) -> int:
        """Its width as a signed word."""
        return signed_bits(self.low, self.high)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}{list(self.shape)} {self.low}..{self.high}>"


@dataclass(frozen=True)
class Value:
    """An operation whose integer stands for a multiple of 2^-fraction."""

    op: Op
    fractions: Each


@dataclass(frozen=True)
class Register:
    """`initial` has a row of flat elements for each variant, as values rather than codes."""

    op: Op
    following: Op
    fractions: Each
    initial: Floats


@dataclass(frozen=True)
class Program:
    """`ops` come after their arguments, and all of them are needed."""

    ops: list[Op]
    inputs: dict[str, Value]
    outputs: dict[str, Value]
    registers: dict[str, Register]
    score: tuple[str, Value] | None
    fixed: bool
    variants: int
