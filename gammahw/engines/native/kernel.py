"""The whole time loop of a program, with the conversion of samples, as one LLVM function.

`run(frame, words, count, cursors)` takes `count` samples. `cursors` holds a pointer for each input
port and then one for the recorded rows, each for every lane, and the call advances them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammahw.arrays import Ints
from gammahw.engines.native import jit
from gammahw.engines.native.counters import Counters
from gammahw.engines.native.frame import COUNTDOWN, EVERY, LEFT, Frame
from gammahw.engines.native.gating import gates
from gammahw.engines.native.guard import Limits, signed_real
from gammahw.engines.native.ir import DOUBLE, Function, Reg, Variable, splat
from gammahw.engines.native.lanes import Array, Lanes
from gammahw.engines.native.options import Options
from gammahw.engines.native.ordering import frugal_order
from gammahw.engines.native.primitives import Primitives
from gammahw.engines.native.scans import scan
from gammahw.engines.native.staging import ARGUMENTS, Call, staged
from gammahw.engines.request import Request
from gammahw.graph import ops
from gammahw.graph.lower_fixed import MAX_STATE_BITS
from gammahw.graph.lower_float import ROUNDER
from gammahw.graph.ops import Op, lsb
from gammahw.graph.program import Program, Value, in_order


@dataclass(frozen=True)
class Kernel:
    """Compiled code, and the map of its frame.

    Attributes:
        word_runs: The run in each lane of the words.
        sizes: The elements in a sample of each input, and last the columns of a recorded row.
        blocks: A row is recorded for each block of samples.
        state: For each register, whether it is in the words, not the cells, and its places.
        cells, words: What the frame starts as: a row for each variant.
    """

    code: jit.Compiled
    runs: int
    word_runs: list[int]
    sizes: list[int]
    blocks: bool
    cells: Ints
    words: NDArray[np.int32]
    state: dict[str, tuple[bool, slice]]
    counters: Counters
    kept: Any

    def caller(self) -> Call:
        """The function for one thread to call."""
        if self.runs == 1:
            return self.code.call
        return staged(self.code, self.runs, self.sizes, blocks=self.blocks)


def compile_kernel(program: Program, request: Request, options: Options) -> Kernel:
    """Write and compile the code that runs a program and records what is requested."""
    runs = options.runs
    function = Function(f"void @run({ARGUMENTS})")
    lanes = Lanes(function, runs, _width(program, options))
    frame = Frame(lanes, program.variants, literal=options.literal)
    primitives = Primitives(frame, gates(program), options, fixed=program.fixed)
    loop = _Loop(program, request, primitives)
    return Kernel(
        jit.compile_function(function.module(), 4),
        runs,
        lanes.word_runs,
        [*(value.op.size for value in program.inputs.values()), request.width],
        request.blocks,
        frame.cells.start(),
        frame.words.start(),
        loop.state,
        Counters(primitives.counters),
        frame.kept,
    )


def _width(program: Program, options: Options) -> int:
    """The lanes in a vector. Half a register and one scalar are summed sooner than a whole one."""
    most = jit.target().lanes
    if options.runs > 1:
        return most
    if options.scalar:
        return 1
    return most // 2 if max(op.size for op in program.ops) == most // 2 + 1 > 5 else most


class _Loop:
    """The time loop of a kernel, which is written as this is constructed."""

    def __init__(self, program: Program, request: Request, primitives: Primitives) -> None:
        self.program, self.request, self.primitives = program, request, primitives
        self.frame, self.lanes = primitives.frame, primitives.lanes
        self.function = primitives.function
        self.values = self.primitives.values
        self.samples: dict[Op, Array] = {}
        self.state: dict[str, tuple[bool, slice]] = {}
        self._carried: list[tuple[slice, list[Variable]]] = []
        self._write()

    def _write(self) -> None:
        program, function = self.program, self.function
        for op in program.ops:
            if isinstance(op, ops.Const):
                self.primitives.emit(op)
        held = {}
        for name, register in program.registers.items():
            held[name] = self._carry(register.size, self.primitives.scalar(register))
            self.state[name] = self.primitives.scalar(register) == "i32", self._carried[-1][0]
        scored = program.score if self.request.score else None
        squares = self._carry(scored[1].op.size, DOUBLE) if scored else []
        places = [function.at(Reg("%cursors", "ptr"), n) for n in range(len(program.inputs) + 1)]
        cursors = [function.variable(function.load(place, "ptr")) for place in places]
        ports = dict(zip((value.op for value in program.inputs.values()), cursors, strict=False))
        countdown = function.variable(function.load(self.frame.cells.pointer(COUNTDOWN), "i64"))

        order = frugal_order(program) if self.lanes.runs > 1 else program.ops
        with function.loop(0, Reg("%count", "i64")):
            for name, register in program.registers.items():
                self.values[register] = _current(register.size, held[name])
            for op in in_order(order, self.primitives.gates):
                if isinstance(op, ops.Input):
                    self.values[op] = self._input(op, ports[op])
                elif isinstance(op, ops.DelayLine):
                    self.values[op] = self._delayed(op)
                elif isinstance(op, ops.Scan):
                    scan(self.primitives, program.scans[op], _read_outside(program, op))
                elif op not in self.values and op not in program.scans:
                    self.primitives.emit(op)
            for name, register in program.registers.items():
                scalar = self.primitives.scalar(register)
                _replace(held[name], self.lanes.resize(self.values[register.following], scalar))
            if scored:
                self._accumulate(squares, program.inputs[scored[0]].op, scored[1])
            if self.request.blocks:
                self._record_block(cursors[-1], squares, countdown)
            else:
                self._record(cursors[-1], squares)

        for cells, variables in self._carried:
            self.frame.write(cells, _current(cells.stop - cells.start, variables))
        for place, cursor in zip(places, cursors, strict=True):
            function.store(cursor.get(), place)
        function.store(countdown.get(), self.frame.cells.pointer(COUNTDOWN))
        function.do("ret void")

    def _carry(self, size: int, scalar: str) -> list[Variable]:
        """An array that lives in registers during a call, and in the frame between calls."""
        cells = self.frame.table(scalar).reserve(size)
        variables = [self.function.variable(part) for part in self.frame.read(cells, scalar).parts]
        self._carried.append((cells, variables))
        return variables

    def _with(self, opcode: str, array: Array, constants: Any) -> Array:
        operation = partial(self.function.binary, opcode)
        return self.lanes.map(operation, array, self.frame.constant(constants, DOUBLE))

    def _take(self, cursor: Variable, size: int) -> Reg:
        pointer = cursor.get()
        cursor.set(self.function.at(pointer, size * self.lanes.runs))
        return pointer

    def _input(self, op: ops.Input, cursor: Variable) -> Array:
        lanes, function = self.lanes, self.function
        samples = lanes.load(self._take(cursor, op.size), op.size, DOUBLE)
        if op.offsets.any():
            samples = self._with("fsub", samples, op.offsets)
        self.samples[op] = samples
        if not self.program.fixed:
            return self.primitives.guarded(op, samples, None)
        # The product is exact, so it may be fused with the sum.
        scaled = self._with("fmul contract", samples, 1 / lsb(op.grid))
        shifted = lanes.map(lambda part: function.binary("fadd contract", part, ROUNDER), scaled)
        rounded = lanes.map(lambda part: function.binary("fsub", part, ROUNDER), shifted)
        low, high = (self.frame.constant(ends, DOUBLE) for ends in (op.lows, op.highs))
        codes = self.primitives.guarded(op, rounded, Limits(low, high, op.high > 0 > op.low))
        scalar = self.primitives.scalar(op)
        return lanes.map(lambda part: lanes.to_integer(part, scalar), codes)

    def _delayed(self, line: ops.DelayLine) -> Array:
        """Exchange the oldest row of a ring in the frame for the newest. All runs keep in step."""
        lanes, function, frame = self.lanes, self.function, self.frame
        ring = frame.cells.reserve(line.samples * line.size)
        self.state[line.name] = False, ring
        pointer = frame.cells.pointer(frame.cells.reserve(1).start)
        row = function.load(pointer, "i64")
        following = function.binary("add", row, 1)
        wraps = function.binary("icmp eq", following, line.samples)
        function.store(function.select(wraps, splat(0, "i64"), following), pointer)
        offset = function.binary("mul", row, line.size * lanes.runs)
        place, stored = (
            function.at(frame.cells.pointer(ring.start), offset),
            "i64" if self.program.fixed else DOUBLE,
        )
        oldest = lanes.load(place, line.size, stored)
        lanes.store(lanes.resize(self.values[line.args[0]], stored), place)
        return lanes.resize(oldest, self.primitives.scalar(line))

    def _real(self, value: Value, elements: Sequence[int]) -> Array:
        array = self.lanes.gather([self.values[value.op]], elements)
        if not self.program.fixed:
            return array
        if _significant_bits(value.op) > MAX_STATE_BITS + 1:
            raise ValueError(f"{value.op!r} is too wide to record exactly: cast it first")
        codes = self.lanes.map(partial(signed_real, self.lanes), array)
        return self._with("fmul", codes, lsb(value.fractions))

    def _accumulate(self, squares: list[Variable], target: Op, output: Value) -> None:
        def more(total: Reg, wanted: Reg, got: Reg) -> Reg:
            miss = self.function.binary("fsub", wanted, got)
            return self.function.binary("fadd", total, self.function.binary("fmul", miss, miss))

        size = output.op.size
        real = self._real(output, range(size))
        _replace(squares, self.lanes.map(more, _current(size, squares), self.samples[target], real))

    def _record(self, cursor: Variable, squares: list[Variable]) -> None:
        for name, elements in self.request.pieces:
            piece = self._real(self.program.outputs[name], elements)
            self.lanes.store(piece, self._take(cursor, piece.size))
        if squares and self.program.score:
            size = self.program.score[1].op.size
            self.lanes.store(self.lanes.sum(_current(size, squares), size), self._take(cursor, 1))
            _replace(squares, self.lanes.constant([0] * size, DOUBLE))

    def _record_block(self, cursor: Variable, squares: list[Variable], countdown: Variable) -> None:
        function, cell = self.function, self.frame.cells.pointer
        countdown.set(remaining := function.binary("sub", countdown.get(), 1))
        with function.rarely(function.binary("icmp eq", remaining, 0)):
            self._record(cursor, squares)
            every = function.load(cell(EVERY), "i64")
            left = function.binary("sub", function.load(cell(LEFT), "i64"), every)
            function.store(left, cell(LEFT))
            countdown.set(function.intrinsic("smin", every, left))


def _read_outside(program: Program, end: ops.Scan) -> set[Op]:
    """What is read by anything but the body of one scan."""
    body = program.scans[end]
    read = {arg for op in program.ops if program.scans.get(op) is not body for arg in op.sources}
    shown = [*program.outputs.values(), *(program.score[1:] if program.score else ())]
    return read | {value.op for value in shown}


def _significant_bits(op: Op) -> int:
    """Words of far-apart formats share one wide array, yet each is as short as it was."""
    if not isinstance(op, ops.View | ops.Concatenate | ops.ShiftLeft):
        return op.bits
    sources = op.args if isinstance(op, ops.Concatenate) else op.args[:1]
    return min(op.bits, max(map(_significant_bits, sources)))


def _current(size: int, variables: Sequence[Variable]) -> Array:
    return Array(size, [variable.get() for variable in variables])


def _replace(variables: Sequence[Variable], array: Array) -> None:
    for variable, part in zip(variables, array.parts, strict=True):
        variable.set(part)
