"""Lays an array out over vector registers, for one run or several side by side.

Element e of run r takes flat place `e * runs + r`, and the places are cut into vectors of the
processor's width. With one run the vectors so go across the taps; with as many runs as lanes each
element has a vector of its own, and rearranging costs nothing. The last vector is padded to a
power of two by repeating the last element, so padding never holds a value that is out of range.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from gammahw.engines.native.ir import DOUBLE, Function, Reg, literal, splat


@dataclass(frozen=True)
class Array:
    size: int
    parts: Sequence[Reg]

    @property
    def scalar(self) -> str:
        return self.parts[0].scalar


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
        return self.map(lambda part: self.function.resize(part, scalar), array)

    def broadcast(self, array: Array, size: int) -> Array:
        return array if array.size == size else self.gather([array], [0] * size)

    def gather(self, sources: Sequence[Array], index: Sequence[int]) -> Array:
        """Element i is element `index[i]` of the sources laid end to end."""
        homes = [
            (source.parts[element // self.slots], element % self.slots)
            for source in sources
            for element in range(source.size)
        ]
        picks = [tuple(homes[index[element]] for element in cut) for cut in self.cuts(len(index))]
        made = {pick: self._assemble(pick) for pick in dict.fromkeys(picks)}
        return Array(len(index), [made[pick] for pick in picks])

    def _assemble(self, picks: Sequence[tuple[Reg, int]]) -> Reg:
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

    def load(self, pointer: Reg, size: int, scalar: str) -> Array:
        """Read an array that lies in memory in its flat order, with no padding."""
        parts = []
        for cut in self.cuts(size):
            address = self.function.at(pointer, cut[0] * self.runs, scalar)
            stored = self.function.load(address, scalar, (cut[-1] - cut[0] + 1) * self.runs)
            parts.append(self.function.shuffle(stored, self.spread([e - cut[0] for e in cut])))
        return Array(size, parts)

    def store(self, array: Array, pointer: Reg) -> None:
        for cut, part in zip(self.cuts(array.size), array.parts, strict=True):
            real = self.function.shuffle(part, self.spread(range(cut[-1] - cut[0] + 1)))
            self.function.store(real, self.function.at(pointer, cut[0] * self.runs, part.scalar))
