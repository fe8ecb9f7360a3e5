"""What the ranges of a program prove about values that can never occur."""

from collections.abc import Iterable, Mapping
from functools import reduce

from gammahw.graph import ops
from gammahw.graph.ops import Op


def trailing_zeros(operations: Iterable[Op]) -> dict[Op, int]:
    """How many low bits are 0 in every value of each operation."""
    found: dict[Op, int] = {}
    for op in operations:
        zeros = [found[arg] for arg in op.args]
        match op:
            case ops.Const():
                codes = reduce(int.__or__, map(int, op.values[0]))
                found[op] = (codes & -codes).bit_length() - 1 if codes else 256
            case ops.Add() | ops.Sub() | ops.Sum() | ops.Min() | ops.Max():
                found[op] = min(zeros)
            case ops.View() | ops.Concatenate():
                found[op] = min(zeros)
            case ops.Select():
                found[op] = min(zeros[1:])
            case ops.ShiftLeft():
                found[op] = zeros[0] + op.args[1].low
            case ops.Mul():
                found[op] = sum(zeros)
            case _:
                found[op] = 0
    return found


def no_remainder(zeros: int, low: int, high: int, residue: int, modulus: int) -> str:
    """Why no value from `low` to `high` with those trailing zeros leaves that remainder, if so."""
    if low > high:
        return "it never has that sign"
    if residue % (1 << zeros):
        return f"its low {zeros} bits are always 0"
    return "its range holds no such value" * (low + (residue - low) % modulus > high)


def no_overflow(value: Op, low: int, high: int, lsb: float) -> Mapping[str, str]:
    """For the `top` and the `bottom`, why a value never passes that limit, or nothing."""
    least, most = _interpolated(value) or (value.low, value.high)
    why = "it is a weighted mean of values that fit, so " * (
        (least, most) != (value.low, value.high)
    )
    return {
        "top": f"{why}it never exceeds {most * lsb:.6g}" * (most <= high),
        "bottom": f"{why}it is never below {least * lsb:.6g}" * (least >= low),
    }


def _interpolated(total: Op) -> tuple[int, int] | None:
    """The range of x + round(m (a − x)) with 0 ≤ m ≤ 1, which a tap's update is.

    The exact sum lies between x and a, and no rounding moves it past a point of x's grid.
    """
    if not isinstance(total, ops.Add) or not isinstance(rounded := total.args[1], ops.Rounded):
        return None
    held, product = total.args[0], rounded.exact
    if not isinstance(product, ops.Mul) or not isinstance(product.args[1], ops.Sub):
        return None
    fraction, (toward, start), finer = product.args[0], product.args[1].args, 0
    if isinstance(start, ops.ShiftLeft) and isinstance(start.args[1], ops.Const):
        start, finer = start.args[0], start.args[1].low
    if start is not held or fraction.low < 0 or fraction.high << finer > 1 << rounded.args[1].low:
        return None
    low, high = min(held.low, toward.low >> finer), max(held.high, -(-toward.high >> finer))
    return max(low, total.low), min(high, total.high)
