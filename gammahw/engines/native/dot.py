"""One run's sum of products of 32-bit words, which is the longest step of an adaptive loop.

Widening lanes and summing across them are both slow, as they move data across the vector. So the
even and the odd lanes are multiplied where they lie, and the last few sums go through memory.
"""

from collections import defaultdict

from gammahw.engines.native.frame import Frame
from gammahw.engines.native.ir import Function, Reg, splat
from gammahw.engines.native.lanes import Array


def dot(frame: Frame, first: Array, second: Array) -> Array:
    """The 64-bit sum of the products of two arrays of one size."""
    function = frame.lanes.function
    products: dict[int, list[Reg]] = defaultdict(list)
    for cut, a, b in zip(frame.lanes.cuts(first.size), first.parts, second.parts, strict=True):
        unpadded = [lane if cut[0] + lane == cut[lane] else b.width for lane in range(b.width)]
        b = function.shuffle(b, unpadded, splat(0, "i32", b.width))
        for x, y in zip(_widened(function, a), _widened(function, b), strict=True):
            products[x.width].append(function.binary("mul", x, y))
    terms = products.pop(1, [])
    for width, vectors in products.items():
        total = _total(function, vectors)
        cells = frame.cells.pointer(frame.cells.reserve(width, aligned=True).start)
        # Volatile, or LLVM would turn the loads back into shuffles.
        function.do(f"store volatile {total}, {cells}, align 8")
        places = [function.at(cells, lane) for lane in range(width)]
        terms += [function.emit(f"load volatile i64, {place}", "i64") for place in places]
    return Array(1, [_total(function, terms)])


def _widened(function: Function, words: Reg) -> list[Reg]:
    if words.width == 1:
        return [function.resize(words, "i64")]
    return function.widened_in_place(words)


def _total(function: Function, terms: list[Reg]) -> Reg:
    while len(terms) > 1:
        terms = [*terms[2:], function.binary("add", terms[0], terms[1])]
    return terms[0]
