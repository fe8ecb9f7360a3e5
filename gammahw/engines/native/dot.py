"""One run's sum of products of 32-bit words, which is the longest step of an adaptive loop.

Widening lanes and summing across them are both slow, as they move data across the vector. So the
even and the odd lanes are multiplied where they lie, and the last few sums go through memory.
"""

from collections import defaultdict

import numpy as np

from gammahw.engines.native.frame import Frame
from gammahw.engines.native.ir import Function, Reg
from gammahw.engines.native.lanes import Array

_FEW_TERMS = 7
"""Up to this many products of 32 bits are all summed through memory."""


def dot(frame: Frame, first: Array, second: Array, scalar: str) -> Array:
    """The 64-bit sum of the products of two arrays of one size. `scalar` holds one product."""
    function, cuts = frame.lanes.function, frame.lanes.cuts(first.size)
    vectors: dict[int, list[Reg]] = defaultdict(list)
    terms: list[Reg] = []
    for cut, a, b in zip(cuts, first.parts, second.parts, strict=True):
        real = cut[-1] - cut[0] + 1
        if scalar == "i32" and first.size <= _FEW_TERMS:
            products = _taken_apart(frame, function.binary("mul", a, b), real)
            terms += [function.resize(product, "i64") for product in products]
            continue
        if real < len(cut):
            b = function.binary("and", b, _mask(frame, real, len(cut)))
        for x, y in zip(_widened(function, a), _widened(function, b), strict=True):
            vectors[x.width].append(function.binary("mul", x, y))
    for width, products in vectors.items():
        terms += _taken_apart(frame, _total(function, products), width)
    return Array(1, [_total(function, terms)])


def _taken_apart(frame: Frame, vector: Reg, count: int) -> list[Reg]:
    """The first `count` lanes of a vector."""
    if vector.width == 1:
        return [vector]
    function, scalar, table = frame.lanes.function, vector.scalar, frame.table(vector.scalar)
    first = table.pointer(table.reserve(vector.width, aligned=True).start)
    # Volatile, or LLVM would turn the loads back into shuffles.
    function.do(f"store volatile {vector}, {first}, align 4")
    places = [function.at(first, lane, scalar) for lane in range(count)]
    return [function.emit(f"load volatile {scalar}, {place}", scalar) for place in places]


def _mask(frame: Frame, real: int, width: int) -> Reg:
    """Ones in the lanes that are not padding.

    It is read from the frame: of a known mask LLVM makes `vpexpandd`, which on Zen waits for the
    old value of its result's register.
    """
    places = frame.words.fill(-(np.arange(width) < real).astype(np.int32)[None])
    return frame.lanes.function.load(frame.words.pointer(places.start), "i32", width, constant=True)


def _widened(function: Function, words: Reg) -> list[Reg]:
    if words.width == 1:
        return [function.resize(words, "i64")]
    return function.widened_in_place(words)


def _total(function: Function, terms: list[Reg]) -> Reg:
    while len(terms) > 1:
        terms = [*terms[2:], function.binary("add", terms[0], terms[1])]
    return terms[0]
