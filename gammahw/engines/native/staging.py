"""Feeds a kernel with several lanes: each run's samples are a row, but a vector wants a column.

Tiles are transposed into a buffer that fits the first-level cache, and the results back out.
"""

from collections.abc import Sequence

from gammahw.engines.native.ir import DOUBLE, Function, Reg, splat

_TILE_CELLS = 4096
_BURST = 8
"""Doubles that one load takes from a row: a cache line."""


def stage(function: Function, runs: int, sizes: Sequence[int], width: int) -> Function:
    """Write a loop around `step`, for inputs of `sizes` elements and rows of `width` columns."""
    tile = max(_TILE_CELLS // (runs * (sum(sizes) + width)) // _BURST, 1) * _BURST
    buffers = [function.buffer(DOUBLE, max(tile * size * runs, 1)) for size in (*sizes, width)]
    inner = function.buffer("ptr", len(buffers))
    count = Reg("%count", "i64")
    with function.loop(0, count, tile) as start:
        steps = function.intrinsic("smin", function.binary("sub", count, start), splat(tile, "i64"))
        for port, buffer in enumerate(buffers):
            function.store(buffer, function.at(inner, port))
        for port, size in enumerate(sizes):
            cells = function.binary("mul", steps, size)
            _transpose(function, port, buffers[port], runs, cells, inward=True)
        function.do(f"call void @step(ptr %frame, {steps}, {inner})")
        end = function.load(function.at(inner, len(sizes)), "i64")
        written = function.binary("sub", end, function.convert("ptrtoint", buffers[-1], "i64"))
        cells = function.binary("udiv", written, 8 * runs)
        _transpose(function, len(sizes), buffers[-1], runs, cells, inward=False)
    function.do("ret void")
    return function


def _transpose(
    function: Function, port: int, buffer: Reg, runs: int, cells: Reg, *, inward: bool
) -> None:
    """Move `cells` doubles of each lane between its row and the buffer, and advance its cursor."""
    cursors = function.at(Reg("%cursors", "ptr"), port * runs)
    whole = function.binary("and", cells, -_BURST)
    with function.loop(0, whole, _BURST) as cell:
        rows = [
            function.at(function.load(function.at(cursors, lane), "ptr"), cell)
            for lane in range(runs)
        ]
        first = function.at(buffer, function.binary("mul", cell, runs))
        staged = [function.at(first, part * _BURST) for part in range(runs)]
        sources, targets = (rows, staged) if inward else (staged, rows)
        parts = [function.load(source, DOUBLE, _BURST) for source in sources]
        for _ in range(runs.bit_length() - 1):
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
