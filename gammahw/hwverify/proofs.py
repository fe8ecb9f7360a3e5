"""What the ranges of a program prove about values that can never occur."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce

import numpy as np

from gammahw.arrays import Ints
from gammahw.graph import ops
from gammahw.graph.ops import Op
from gammahw.graph.program import Program
from gammahw.hwverify.ranges import Range

_MOST_CODES = 1 << 18
_POLYNOMIAL = (ops.Add, ops.Sub, ops.Mul)


@dataclass(frozen=True)
class Steps:
    """A register's codes are one of its `origins` plus a multiple of `size`."""

    origins: set[int]
    size: int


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
            case ops.Fit() if not op.acts.any():
                found[op] = zeros[0]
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
    return "its range holds no such value" if low + (residue - low) % modulus > high else ""


def register_steps(program: Program, zeros: Mapping[Op, int]) -> dict[Op, Steps]:
    """The registers that only ever add an increment, and then meet their limits."""
    found: dict[Op, Steps] = {}
    for register in program.registers.values():
        update = register.following
        while isinstance(update, ops.Select) and register in update.args[1:]:
            update = update.args[2] if update.args[1] is register else update.args[1]
        if not isinstance(update, ops.Fit):
            continue
        total, (low, high) = update.args[0], update.limits
        if isinstance(total, ops.Add) and total.args[0] is register:
            origins = set(register.initial_codes)
            if update.overflow != "wrap":
                origins |= {low, high}
            places = min(zeros[total.args[1]], (high - low).bit_length())
            found[register] = Steps(origins, 1 << places)
    return found


def never_steps_to(steps: Steps | None, residue: int, modulus: int) -> str:
    """Why a register that moves in those steps never leaves that remainder, if so."""
    if steps is None:
        return ""
    if any((origin - residue) % min(steps.size, modulus) == 0 for origin in steps.origins):
        return ""
    return f"it moves in steps of {steps.size:,} codes, which never lead there"


def no_such_function_value(op: Op, zeros: Mapping[Op, int], residue: int, modulus: int) -> str:
    """Why a polynomial in one short word, such as 1 − v², never leaves that remainder, if so.

    It may have further terms that are multiples of the modulus.
    """

    def values(term: Op, word: Op) -> Ints:
        """Modulo 2^64, for every code of the word."""
        if term.low == term.high:
            return np.array([term.low % modulus])
        if 1 << zeros[term] >= modulus:
            return np.array([0])
        if term is word:
            return np.arange(term.low, term.high + 1)
        if isinstance(term, ops.ShiftLeft) and term.args[1].low == term.args[1].high:
            return values(term.args[0], word) * ((1 << term.args[1].low) % modulus)
        if isinstance(term, _POLYNOMIAL):
            return term.function(*(values(arg, word) for arg in term.args))
        raise LookupError

    for word in _terms(op) if modulus <= 1 << 62 else ():
        if 0 < word.high - word.low <= _MOST_CODES and word.bits <= 62:
            with suppress(LookupError):  # it depends on another word too
                if not (values(op, word) % modulus == residue).any():
                    return "no code of the word that it is computed from gives that"
    return ""


def _terms(polynomial: Op) -> Iterator[Op]:
    """All that it is built from."""
    if isinstance(polynomial, (*_POLYNOMIAL, ops.ShiftLeft)):
        for arg in polynomial.args:
            yield from (arg, *_terms(arg))


def no_dead_band(rounded: ops.Rounded, zeros: Mapping[Op, int], ranges: Mapping[Op, Range]) -> str:
    """Why no increment but 0 rounds to 0, if so."""

    def smallest(op: Op) -> int:
        """A bound on its magnitude, unless it is 0."""
        if isinstance(op, ops.Mul):
            return smallest(op.args[0]) * smallest(op.args[1])
        low, high = ranges[op]
        return max(1 << zeros[op], int(np.maximum(low, -high).min()))

    unit, least = 1 << rounded.args[1].low, smallest(rounded.exact)
    if least >= unit:
        return "no increment is below one LSB"
    if rounded.mode.startswith("half") and 2 * least > unit:
        return "every increment is above half an LSB"
    return ""


def no_overflow(
    ranges: Mapping[str, tuple[float, float] | None], low: int, high: int, lsb: float
) -> Mapping[str, str]:
    """For the `top` and the `bottom`, why a value never passes that limit, or nothing.

    `ranges` are bounds on the value, by the words that lead up to each.
    """
    why = {"top": "", "bottom": ""}
    for reason, bounds in ranges.items():
        if bounds and bounds[1] <= high and not why["top"]:
            why["top"] = f"{reason}it never exceeds {bounds[1] * lsb:.6g}"
        if bounds and bounds[0] >= low and not why["bottom"]:
            why["bottom"] = f"{reason}it is never below {bounds[0] * lsb:.6g}"
    return why
