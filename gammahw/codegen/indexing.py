"""Finds the loops in a list of element numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gammahw.arrays import Ints
from gammahw.graph.nodes import Shape

Where = Sequence[str | int]
"""The element being printed: for each axis a loop variable, or a fixed place."""


@dataclass(frozen=True)
class Affine:
    """An element number that is `offset` plus a stride times each loop variable."""

    offset: int
    strides: tuple[int, ...]

    @classmethod
    def flat(cls, shape: Shape) -> "Affine":
        """An array's own elements in order."""
        return cls(0, tuple(int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))))

    @classmethod
    def fitting(cls, index: Ints, starts: Sequence[int]) -> "Affine | None":
        """The rule behind a block of element numbers whose loops begin at `starts`, if any."""
        first = int(index.flat[0])
        strides = tuple(
            int(np.take(index, 1, axis).flat[0]) - first if size > 1 else 0
            for axis, size in enumerate(index.shape)
        )
        grid = np.indices(index.shape, sparse=True)
        if (index != first + sum(map(np.multiply, strides, grid))).any():
            return None
        return cls(first - sum(map(int.__mul__, strides, starts)), strides)

    def text(self, where: Where) -> str:
        offset, terms = self.offset, []
        for stride, place in zip(self.strides, where, strict=False):
            if isinstance(place, int):
                offset += stride * place
            elif stride:
                terms.append(place if stride == 1 else f"{stride}*{place}")
        terms += [str(offset)] if offset or not terms else []
        return "+".join(terms).replace("+-", "-")


@dataclass(frozen=True)
class Piece:
    """A block of an array, with a range on each axis, that reads one source by one rule."""

    ranges: tuple[range, ...]
    source: int
    rule: Affine


def pieces(sources: Ints, index: Ints) -> tuple[Shape, list[Piece]]:
    """Cut a gather into few blocks. The shape is its own, or flat if that takes fewer."""
    cuts = [(index.shape, list(_along(sources, index, axis))) for axis in range(index.ndim)]
    whole = [
        (shape, found)
        for shape, found in cuts
        if sum(np.prod([len(span) for span in piece.ranges]) for piece in found) == index.size
    ]
    if whole:
        return min(whole, key=lambda cut: len(cut[1]))
    return (index.size,), list(_along(sources.ravel(), index.ravel(), 0))


def _along(sources: Ints, index: Ints, axis: int) -> Iterator[Piece]:
    """The longest blocks along one axis, until a slice has no rule."""

    def piece(start: int, stop: int) -> Piece | None:
        ranges = [range(size) for size in index.shape]
        ranges[axis] = range(start, stop)
        block = tuple(slice(span.start, span.stop) for span in ranges)
        rule = Affine.fitting(index[block], [span.start for span in ranges])
        if rule is None or np.ptp(sources[block]):
            return None
        return Piece(tuple(ranges), int(sources[block].flat[0]), rule)

    start, size = 0, index.shape[axis]
    while start < size and (best := piece(start, size) or piece(start, start + 1)):
        while (stop := best.ranges[axis].stop) < size and (longer := piece(start, stop + 1)):
            best = longer
        yield best
        start = stop
