"""The rule by which a slice, a transposition or a broadcast reads its source."""

import math
from dataclasses import dataclass

from numpy.lib.stride_tricks import as_strided

from gammahw.arrays import Ints

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Affine:
    """A flat element number: `offset`, plus a stride times the index on each axis.

    An axis of length 1 has the stride 0, so that equal rules compare equal.
    """

    offset: int
    strides: tuple[int, ...]

    @classmethod
    def flat(cls, shape: Shape, offset: int = 0) -> "Affine":
        """Consecutive elements, from `offset` on."""
        strides = (math.prod(shape[axis + 1 :]) if n > 1 else 0 for axis, n in enumerate(shape))
        return cls(offset, tuple(strides))

    @classmethod
    def of(cls, view: Ints) -> "Affine":
        """The rule of a NumPy view of `np.arange`."""
        pairs = zip(view.strides, view.shape, strict=True)
        strides = (stride // view.itemsize if size > 1 else 0 for stride, size in pairs)
        return cls(int(view.flat[0]), tuple(strides))

    def view(self, source: Ints, shape: Shape) -> Ints:
        """The elements of a flat array that this rule reads, as a NumPy view."""
        strides = [stride * source.itemsize for stride in self.strides]
        return as_strided(source[self.offset :], shape, strides, writeable=False)

    def positions(self, shape: Shape) -> list[int]:
        """The element numbers that this rule reads, in order."""
        found = [self.offset]
        for size, stride in zip(shape, self.strides, strict=True):
            found = [start + stride * index for start in found for index in range(size)]
        return found
