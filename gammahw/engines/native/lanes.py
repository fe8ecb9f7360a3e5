"""Lays an array out over vector registers, for one run or several side by side.

Element e of run r takes flat place `e * runs + r`, and the places are cut into vectors of the
processor's width. With one run the vectors so go across the taps; with as many runs as lanes each
element has a vector of its own, and rearranging costs nothing. The last vector is padded to a
power of two by repeating the last element, so padding never holds a value that is out of range.

Where runs fill a vector, 64-bit lanes take two registers, and moving a lane across a register is
slow. So 32-bit lanes are then paired: each lies within the place that its run has at 64 bits.
"""

from collections.abc import Callable, Sequence
from functools import cache

from gammahw.engines.native.ir import DOUBLE, Function, Reg, literal, splat
from gammahw.graph.lower_float import ROUNDER


class Array:
    """`size` elements for each run, in vectors of one type."""

    def __init__(self, size: int, parts: Sequence[Reg]) -> None:
        self.size, self.scalar, self._parts = size, parts[0].scalar, parts

    @property
    def parts(self) -> Sequence[Reg]:
        return self._parts


class Constant(Array):
    """An array that is `made` wherever it is used, in the type that is wanted there.

    It so holds no register, and costs no conversion.
    """

    def __init__(self, size: int, scalar: str, made: Callable[[str], Array]) -> None:
        self.size, self.scalar, self.made = size, scalar, made

    @property
    def parts(self) -> Sequence[Reg]:
        return self.made(self.scalar).parts


@cache
def _cuts(size: int, most: int) -> tuple[tuple[int, ...], ...]:
    pieces = []
    for start in range(0, size, most):
        count = 1 << (min(most, size - start) - 1).bit_length()
        pieces.append(tuple(min(start + slot, size - 1) for slot in range(count)))
    return tuple(pieces)


class Lanes:
    """Whole-array operations for `runs` runs in vectors of at most `width` lanes."""

    def __init__(self, function: Function, runs: int, width: int) -> None:
        self.function = function
        self.runs = runs
        self.slots = width // runs
        """Elements in a full vector."""
        self.paired = runs == width > 1
        self.word_runs = [n // 2 + n % 2 * runs // 2 if self.paired else n for n in range(runs)]
        """The run in each 32-bit lane of an element."""

    def cuts(self, size: int) -> tuple[tuple[int, ...], ...]:
        """The elements in each vector of an array."""
        return _cuts(size, self.slots)

    def spread(self, slots: Sequence[int | None]) -> list[int | None]:
        """A shuffle of elements as a shuffle of lanes."""
        runs = range(self.runs)
        return [None if slot is None else slot * self.runs + run for slot in slots for run in runs]

    def constant(self, values: Sequence[float], scalar: str) -> Array:
        parts = [
            splat(values[cut[0]], scalar, len(cut) * self.runs)
            if len({values[element] for element in cut}) == 1
            else literal([values[element] for element in cut for _ in range(self.runs)], scalar)
            for cut in self.cuts(len(values))
        ]
        return Array(len(values), parts)

    def map(self, operation: Callable[..., Reg], *arrays: Array) -> Array:
        """Apply an operation on vectors to arrays of one size, or of size one."""
        size = max(array.size for array in arrays)
        columns = (self.broadcast(array, size).parts for array in arrays)
        return Array(size, [operation(*parts) for parts in zip(*columns, strict=True)])

    def resize(self, array: Array, scalar: str) -> Array:
        if array.scalar == scalar:
            return array
        if isinstance(array, Constant):
            return Constant(array.size, scalar, array.made)
        return Array(array.size, [self.resized(part, scalar) for part in array.parts])

    def resized(self, part: Reg, scalar: str) -> Reg:
        """Integers in other lanes: their signs extended, or their tops cut off."""
        function, runs = self.function, self.runs
        if not self.paired or (part.scalar == "i32") == (scalar == "i32"):
            return function.resize(part, scalar)
        if scalar == "i32":
            halves = function.bitcast(part, "i32", 2 * runs)
            return function.shuffle(halves, [2 * run for run in self.word_runs])
        even, odd = function.widened_in_place(part)
        return function.shuffle(even, range(runs), odd)

    def to_real(self, part: Reg) -> Reg:
        """Signed integers of up to 64 bits as doubles."""
        if self.paired and part.scalar == "i32":
            part = self.function.shuffle(part, [self.word_runs.index(n) for n in range(self.runs)])
        return self.function.convert("sitofp", part, DOUBLE)

    def to_integer(self, part: Reg, scalar: str) -> Reg:
        """Doubles that are whole numbers as integers."""
        if self.paired and scalar == "i32":  # The sum has the integer in its lowest bits.
            total = self.function.binary("fadd", part, ROUNDER)
            return self.resized(self.function.convert("bitcast", total, "i64"), scalar)
        return self.function.convert("fptosi", part, scalar)

    def broadcast(self, array: Array, size: int) -> Array:
        if array.size == size:
            return array
        if self.slots == 1:
            return Array(size, [*array.parts] * size)
        (part,), counts = array.parts, [len(cut) for cut in self.cuts(size)]
        made = {n: self.function.shuffle(part, self.spread([0] * n)) for n in dict.fromkeys(counts)}
        return Array(size, [made[count] for count in counts])

    def gather(self, sources: Sequence[Array], index: Sequence[int]) -> Array:
        """Element i is element `index[i]` of the sources laid end to end."""
        homes = [
            (parts[element // self.slots], element % self.slots)
            for size, parts in ((source.size, source.parts) for source in sources)
            for element in range(size)
        ]
        picks = [tuple(homes[index[element]] for element in cut) for cut in self.cuts(len(index))]
        made = {pick: self._assemble(pick) for pick in dict.fromkeys(picks)}
        return Array(len(index), [made[pick] for pick in picks])

    def _assemble(self, picks: Sequence[tuple[Reg, int]]) -> Reg:
        if self.slots == 1:
            return picks[0][0]
        result = None
        for source in dict.fromkeys(part for part, _ in picks):
            slots = [slot if part == source else None for part, slot in picks]
            moved = self.function.shuffle(source, self.spread(slots))
            if result is None:
                result = moved
            else:
                blend = [at + (0 if slot is None else len(slots)) for at, slot in enumerate(slots)]
                result = self.function.shuffle(result, self.spread(blend), moved)
        assert result is not None
        return result

    def sum(self, array: Array, length: int) -> Array:
        """The sum of each `length` consecutive elements.

        The order of the additions depends on `length` alone, so that a floating-point run gives
        the same bits alone and in a batch.
        """
        rows = range(0, array.size, length)
        opcode = "fadd" if array.scalar == DOUBLE else "add"
        zero = self.constant([0], array.scalar)

        def columns(start: int, stop: int) -> Array:
            index = [
                row + at if at < length else array.size for row in rows for at in range(start, stop)
            ]
            return self.gather([array, zero], index)

        def add(a: Reg, b: Reg) -> Reg:
            return a if b == zero.parts[0] else self.function.binary(opcode, a, b)

        if length == 1:
            return array
        half = 1 << (length - 1).bit_length() - 1
        if length == half + 1:
            return self.map(add, self.sum(columns(0, half), half), columns(half, length))
        return self.sum(self.map(add, columns(0, half), columns(half, 2 * half)), half)

    def load(self, pointer: Reg, size: int, scalar: str, *, constant: bool = False) -> Array:
        """Read an array that lies in memory in its flat order, with no padding."""
        parts = []
        for cut in self.cuts(size):
            address = self.function.at(pointer, cut[0] * self.runs, scalar)
            width = (cut[-1] - cut[0] + 1) * self.runs
            stored = self.function.load(address, scalar, width, constant=constant)
            if width < len(cut) * self.runs:
                stored = self.function.shuffle(stored, self.spread([e - cut[0] for e in cut]))
            parts.append(stored)
        return Array(size, parts)

    def store(self, array: Array, pointer: Reg) -> None:
        for cut, part in zip(self.cuts(array.size), array.parts, strict=True):
            real = self.function.shuffle(part, self.spread(range(cut[-1] - cut[0] + 1)))
            self.function.store(real, self.function.at(pointer, cut[0] * self.runs, part.scalar))
