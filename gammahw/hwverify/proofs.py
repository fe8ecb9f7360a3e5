"""What the ranges of a program prove about values that can never occur."""

from collections.abc import Iterable, Mapping
from functools import reduce

from gammahw.graph.program import Op


def trailing_zeros(ops: Iterable[Op]) -> dict[Op, int]:
    """How many low bits are 0 in every value of each operation."""
    found: dict[Op, int] = {}
    for op in ops:
        zeros = [found[arg] for arg in op.args]
        if op.kind == "const":
            codes = reduce(int.__or__, map(int, op.attrs["values"][0]))
            found[op] = (codes & -codes).bit_length() - 1 if codes else 256
        elif op.kind in ("add", "sub", "gather", "sum", "min", "max", "select"):
            found[op] = min(zeros[op.kind == "select" :])
        elif op.kind == "shl":
            found[op] = zeros[0] + op.args[1].low
        else:
            found[op] = sum(zeros) if op.kind == "mul" else 0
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
    if total.kind != "add" or "site" not in total.args[1].attrs:
        return None
    held, rounded = total.args
    product = rounded.attrs["exact"]
    if product.kind != "mul" or product.args[1].kind != "sub" or rounded.kind != "shr":
        return None
    fraction, (toward, start), finer = product.args[0], product.args[1].args, 0
    if start.kind == "shl" and start.args[1].kind == "const":
        start, finer = start.args[0], start.args[1].low
    if start is not held or fraction.low < 0 or fraction.high << finer > 1 << rounded.args[1].low:
        return None
    low, high = min(held.low, toward.low >> finer), max(held.high, -(-toward.high >> finer))
    return max(low, total.low), min(high, total.high)
