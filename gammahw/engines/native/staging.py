"""Feeds a kernel with several lanes: each run's samples are a row, but a vector wants a column.

Tiles are transposed into a buffer that fits the first-level cache, and the results back out. The
loop that does so reads the kernel and its sizes from a plan, so all kernels share it.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from gammahw.engines.native import jit
from gammahw.engines.native.ir import DOUBLE, Function, Reg
from gammahw.engines.native.vectors import aligned

Call = Callable[[int, int, int, int], None]
"""A kernel, which takes `ARGUMENTS`."""
ARGUMENTS = "ptr noalias %frame, ptr noalias %words, i64 %count, ptr noalias %cursors"

_TILE_CELLS = 1024
"""A tile is small, so that the memory that it asks for ahead arrives while the kernel works."""
_AHEAD = 64
_BURST = 8
"""Doubles that one load takes from a row: a cache line."""
_KERNEL, _TILE, _PORTS, _LISTS = range(4)
"""The cells of a plan. Its three lists have each port's size, buffer and place in that buffer."""


def staged(kernel: jit.Compiled, runs: int, sizes: Sequence[int], *, blocks: bool) -> Call:
    """A loop around `kernel`, with buffers for one thread.

    `sizes` are the elements in a sample of each input, and last the columns of a recorded row.
    With `blocks`, few samples have a row.
    """
    moved = sum(sizes[:-1] if blocks else sizes)
    tile = max(_TILE_CELLS // (runs * moved) // _BURST, 1) * _BURST
    # The plan is written on every tile. Among the buffers, it shares no line with another thread's.
    edges = np.cumsum([0, *sizes]) * tile * runs
    memory = aligned(edges[-1] + _LISTS + 3 * len(sizes) + _AHEAD).view(np.int64)
    starts, plan = memory.ctypes.data + 8 * edges[:-1], memory[edges[-1] : -_AHEAD]
    plan[:] = kernel.address, tile, len(sizes), *sizes, *starts, *starts
    loop, address = _loop(runs), plan.ctypes.data

    def call(frame: int, words: int, count: int, cursors: int) -> None:
        loop.call(frame, words, count, cursors, address)

    call.kept = kernel, memory  # type: ignore[attr-defined]
    return call


@cache
def _loop(runs: int) -> jit.Compiled:
    function = Function(f"void @run({ARGUMENTS}, ptr %plan)")
    plan, count = Reg("%plan", "ptr"), Reg("%count", "i64")
    kernel = function.load(function.at(plan, _KERNEL), "ptr")
    tile, ports = (function.load(function.at(plan, cell), "i64") for cell in (_TILE, _PORTS))
    sizes = function.at(plan, _LISTS)
    buffers = function.at(sizes, ports)
    places = function.at(buffers, ports)
    inputs = function.binary("sub", ports, 1)
    with function.loop(0, count, tile) as start:
        steps = function.intrinsic("smin", function.binary("sub", count, start), tile)
        with function.loop(0, inputs) as port:
            buffer = function.load(function.at(buffers, port), "ptr")
            function.store(buffer, function.at(places, port))
            cells = function.binary("mul", steps, function.load(function.at(sizes, port), "i64"))
            _transpose(function, port, buffer, runs, cells, inward=True)
        buffer = function.load(function.at(buffers, inputs), "ptr")
        function.store(buffer, function.at(places, inputs))
        function.do(f"call void {kernel.text}(ptr %frame, ptr %words, {steps}, {places})")
        end = function.load(function.at(places, inputs), "i64")
        written = function.binary("sub", end, function.convert("ptrtoint", buffer, "i64"))
        cells = function.binary("udiv", written, 8 * runs)
        _transpose(function, inputs, buffer, runs, cells, inward=False)
    function.do("ret void")
    return jit.compile_function(function.module(), 5)


def _transpose(
    function: Function, port: Reg, buffer: Reg, runs: int, cells: Reg, *, inward: bool
) -> None:
    """Move `cells` doubles of each lane between its row and the buffer, and advance its cursor."""
    cursors = function.at(Reg("%cursors", "ptr"), function.binary("mul", port, runs))
    whole = function.binary("and", cells, -_BURST)
    group = min(runs, _BURST)
    with function.loop(0, runs, group) as first, function.loop(0, whole, _BURST) as cell:
        pointers = function.at(cursors, first)
        rows = [
            function.at(function.load(function.at(pointers, lane), "ptr"), cell)
            for lane in range(group)
        ]
        for row in rows:  # The processor cannot follow this many streams by itself.
            function.prefetch(function.at(row, _AHEAD))
        corner = function.at(function.at(buffer, first), function.binary("mul", cell, runs))
        columns = [function.at(corner, part * max(runs, _BURST)) for part in range(group)]
        sources, targets = (rows, columns) if inward else (columns, rows)
        parts = [function.load(source, DOUBLE, _BURST) for source in sources]
        for _ in range(group.bit_length() - 1):
            parts = _riffle(function, parts) if inward else _deal(function, parts)
        for part, target in zip(parts, targets, strict=True):
            function.store(part, target)
    with function.loop(0, runs) as lane:
        cursor = function.at(cursors, lane)
        row = function.load(cursor, "ptr")
        with function.loop(whole, cells) as cell:
            place = function.binary("add", function.binary("mul", cell, runs), lane)
            ends = function.at(row, cell), function.at(buffer, place)
            function.store(function.load(ends[not inward], DOUBLE), ends[inward])
        function.store(function.at(row, cells), cursor)


def _riffle(function: Function, parts: list[Reg]) -> list[Reg]:
    """A perfect shuffle of all the lanes. log₂(runs) of them make a transposition."""
    half = len(parts) // 2
    order = [lane // 2 + lane % 2 * _BURST for lane in range(2 * _BURST)]
    return [
        function.shuffle(a, order[at : at + _BURST], b)
        for a, b in zip(parts[:half], parts[half:], strict=True)
        for at in (0, _BURST)
    ]


def _deal(function: Function, parts: list[Reg]) -> list[Reg]:
    """The inverse of `_riffle`."""
    return [
        function.shuffle(a, range(parity, 2 * _BURST, 2), b)
        for parity in (0, 1)
        for a, b in zip(parts[::2], parts[1::2], strict=True)
    ]
