"""Chooses how many runs share a vector: the number that ends a job soonest, compiling included."""

from collections import Counter

from gammahw.engines.native import jit
from gammahw.graph import ops
from gammahw.graph.program import Program

_UNSHARED = 20
"""Other jobs reuse kernels with one lane or with all. Those between must gain this much more."""
_WAIT = 3
"""A step of a loop waits for the one before, which takes as long as this many vectors would."""


class Workload:
    """A model of a program's kernels, in which each vector instruction takes the same time."""

    def __init__(self, program: Program) -> None:
        self.wide = program.fixed and any(op.bits > 64 for op in program.ops)
        """It has integers past 64 bits, of which no processor has vectors."""
        self._steps: Counter[tuple[int, int]] = Counter()
        """How many operations there are on so many elements, repeated so often by a loop."""
        for op in program.ops:
            if isinstance(op, ops.Project):
                self._steps[op.size, op.args[0].size] += 2
            elif op in program.scans:
                rows = program.scans[op][-1].shape[0]
                self._steps[op.size // rows, rows] += 1
            elif not isinstance(op, ops.Const):
                self._steps[op.size, 1] += 1
        self.elements = sum(size * count for (size, _), count in self._steps.items())
        """Operations on single elements in the code of one run."""

    def lanes(self, jobs: int, threads: int, compiling: float) -> int:
        """The runs in a pack. A compilation takes `compiling` times as long as one pack's run."""
        if jobs == 1 or self.wide:
            return 1
        width = jit.target().lanes

        def time(lanes: int) -> float:
            rounds = -(-jobs // (lanes * threads))
            price = compiling if lanes in (1, width) else compiling * _UNSHARED
            total = 0.0
            for (size, repeats), count in self._steps.items():
                vectors = -(-size * lanes // width)
                running = vectors if repeats == 1 else max(vectors, _WAIT) * repeats
                total += count * (rounds * running + price * vectors)
            return total

        return min((1 << power for power in range(width.bit_length())), key=time)
