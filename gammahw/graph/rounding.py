"""Rounding and overflow as integer primitives: the one place that native code and RTL share."""

import zlib
from collections.abc import Sequence
from typing import Literal

import numpy as np

from gammahw.graph import ops
from gammahw.graph.builder import Builder
from gammahw.graph.formats import Overflow, Rounding
from gammahw.graph.ops import Each, Op, Range

DITHER_BITS = 16
"""Stochastic rounding adds this many of the generator's top bits, just below the LSB."""
DITHER_SHIFTS = (13, -17, 5)
"""The generator is xorshift32, a 32-bit LFSR that takes a whole word's step for each sample."""
SIGN_BLIND = frozenset(["floor", "ceil", "half-up", "half-even"])
"""The modes that treat a negative value as they do a positive one."""
RESIDUE_BITS = 32
"""Error feedback keeps this many bits below the LSB; lower ones are floored away first."""


def dither_seed(site: str) -> int:
    """Each cast starts its generator at another point, and never at 0."""
    return zlib.crc32(site.encode()) | 1


def _biases(mode: Rounding, dropped: int) -> tuple[int, int, int]:
    """What is added before `dropped` bits are shifted out: to a value that is not negative, to a
    negative one, and further if the lowest bit that stays is set."""
    if dropped == 0:
        return 0, 0, 0
    half, full = 1 << dropped - 1, (1 << dropped) - 1
    return {
        "floor": (0, 0, 0),
        "ceil": (full, full, 0),
        "toward-zero": (0, full, 0),
        "half-up": (half, half, 0),
        "half-away": (half, half - 1, 0),
        "half-even": (half - 1, half - 1, 1),
    }[mode]


def round_bias(build: Builder, value: Op, dropped: Each, modes: Sequence[Rounding]) -> Op:
    """`value` with what makes a floor by `dropped` bits round as each variant's mode does."""
    plus, minus, odd = map(list, zip(*map(_biases, modes, dropped), strict=True))
    bias: Op = build.const(plus)
    if (plus != minus or build.general) and value.low < 0:
        bias = build.op(ops.Select, build.by(ops.Less, value, 0), build.const(minus), bias)
    biased = build.op(ops.Add, value, bias)
    if any(odd) or build.general:
        parity = build.by(ops.Bit, value, dropped)
        if not all(odd) or build.general:
            parity = build.by(ops.And, parity, odd)
        biased = build.op(ops.Add, biased, parity)
    return biased


def shallow_half_even(build: Builder, value: Op, dropped: Each) -> Op:
    """Half-even in three dependent steps, not four, for the price of a second adder.

    Rounding ties up and ties down gives one number, or neighbours of which the even one is wanted.
    """
    biases = list(zip(*(_biases("half-away", bits) for bits in dropped), strict=True))[:2]
    up, down = (
        build.by(ops.ShiftRight, build.by(ops.Add, value, list(bias)), dropped) for bias in biases
    )
    parity = build.op(ops.Or, down, build.const(-2), within=(build.each(-2), build.each(-1)))
    return build.op(ops.And, up, parity, within=(down.lows, up.highs))


def masked_rounding(build: Builder, value: Op, dropped: Each, modes: Sequence[Rounding]) -> Op:
    """A test, a conditional sum and a shift, for modes that are `SIGN_BLIND`.

    Half-even adds a half unless the lowest bit that stays and all bits below the half are 0: such
    a value is even already, or a tie that goes down. The other modes test the dropped bits.
    """
    masks, biases = [], []
    for mode, bits in zip(modes, dropped, strict=True):
        even, full = mode == "half-even", (1 << bits) - 1
        masks.append(full >> 1 | 1 << bits if even else full)
        biases.append(_biases("half-up" if even else mode, bits)[0])
    if not any(biases) and not build.general:
        return build.by(ops.ShiftRight, value, dropped)
    # The range is stated as wide as the value's, so that the test stays in the value's lanes.
    within = build.zeros, np.maximum(np.maximum(value.highs, ~value.lows), build.each(masks))
    tested = build.op(ops.And, value, build.const(masks), within=within)
    moves = build.op(ops.Less, build.const(0), tested)
    biased = build.op(ops.Select, moves, build.by(ops.Add, value, biases), value)
    within = _rounded_range(build, value, dropped, modes)
    return build.op(ops.ShiftRight, biased, build.const(dropped), within=within)


def can_part(total: Op, dropped: Each) -> bool:
    """Whether this is a wide sum of 32-bit terms, which `parted_sum` can round in 32 bits."""
    if not (isinstance(total, ops.Sum) and total.args[0].bits <= 32 < total.bits):
        return False
    rest = total.args[0].shape[-1] << dropped + 1
    return max(*rest, *np.maximum(total.highs, -total.lows) >> dropped) < 1 << 29


def parted_sum(build: Builder, total: Op, dropped: Each, modes: Sequence[Rounding]) -> Op:
    """A sum as an even number of LSBs and a rest, which alone needs rounding by a mode that is
    `SIGN_BLIND`."""
    terms, cuts = total.args[0], dropped + 1
    tops = build.op(ops.Sum, build.by(ops.ShiftRight, terms, cuts), shape=total.shape)
    # These two may wrap in a 32-bit lane. Their difference, the sum of the low bits, is exact.
    lane = build.each(-(1 << 31)), build.each((1 << 31) - 1)
    whole = build.op(ops.Sum, terms, shape=total.shape, within=lane)
    moved = build.op(ops.ShiftLeft, tops, build.const(cuts), within=lane)
    rest = build.op(ops.Sub, whole, moved, within=(build.zeros, terms.shape[-1] << cuts))
    parts = build.op(ops.Add, tops, tops), masked_rounding(build, rest, dropped, modes)
    return build.op(ops.Add, *parts, within=_rounded_range(build, total, dropped, modes))


def _rounded_range(build: Builder, value: Op, dropped: Each, modes: Sequence[Rounding]) -> Range:
    """What `round_bias` and its shift give for modes that are `SIGN_BLIND`, so that no other form
    of a rounding needs a wider register."""
    plus, _, odd = map(build.each, zip(*map(_biases, modes, dropped), strict=True))
    return value.lows + plus >> dropped, value.highs + plus + odd >> dropped


def dither_bias(build: Builder, value: Op, dropped: Each, generator: Op) -> Op:
    """`value` plus a random fraction of the LSB that will stay."""
    noise = build.by(ops.ShiftRight, generator, 32 - np.minimum(dropped, DITHER_BITS))
    return build.op(
        ops.Add, value, build.by(ops.ShiftLeft, noise, np.maximum(dropped - DITHER_BITS, 0))
    )


def next_dither(build: Builder, generator: Op) -> Op:
    for shift in DITHER_SHIFTS:
        moved = build.by(ops.ShiftLeft if shift > 0 else ops.ShiftRight, generator, abs(shift))
        if shift > 0:
            moved = build.by(ops.And, moved, 0xFFFFFFFF)
        generator = build.op(ops.Xor, generator, moved)
    return generator


def fit(
    build: Builder, value: Op, limits: Range, overflow: Overflow | Literal["clamp"], signal: str
) -> Op:
    """Saturate or wrap to `limits`. The result's range shows if that cannot happen."""
    lows, highs = limits
    least = np.minimum(np.maximum(value.lows, lows), highs)
    most = np.minimum(np.maximum(value.highs, lows), highs)
    if overflow == "wrap":
        safe = (value.lows >= lows) & (value.highs <= highs)
        least, most = np.where(safe, least, lows), np.where(safe, most, highs)
    args = value, build.const(lows), build.const(highs)
    return build.append(ops.Fit(args, value.shape, (least, most), signal=signal, overflow=overflow))
