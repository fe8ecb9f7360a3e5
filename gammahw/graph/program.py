"""A graph lowered to the primitive operations of `ops`, in an order in which they can run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from gammahw.graph.ops import (
    DelayLine,
    Each,
    Fit,
    Input,
    Op,
    Peak,
    Project,
    Register,
    Scan,
    State,
)
from gammahw.graph.reach import reachable


@dataclass(frozen=True)
class Value:
    """An operation whose integer stands for a multiple of 2^-fraction."""

    op: Op
    fractions: Each


@dataclass(frozen=True)
class Program:
    """The operations of one sample, for one variant of a graph or for several of one structure.

    Attributes:
        ops: Each comes after its arguments, and the body of a scan is not interrupted.
        score: The input port and the value whose difference is the graph's score.
        output_rate: The fraction of the samples on which the outputs are valid.
    """

    ops: list[Op]
    inputs: dict[str, Value]
    outputs: dict[str, Value]
    score: tuple[str, Value] | None
    output_rate: Fraction
    fixed: bool
    variants: int

    @cached_property
    def state(self) -> dict[str, State]:
        """All that lasts from one sample to the next, by name."""
        return {op.name: op for op in self.ops if isinstance(op, State)}

    @cached_property
    def registers(self) -> dict[str, Register]:
        return {name: op for name, op in self.state.items() if isinstance(op, Register)}

    @cached_property
    def scans(self) -> dict[Op, list[Op]]:
        """For each operation of a scan, its whole body: from the `Previous` to the `Scan`."""
        return _bodies(self.ops)

    @cached_property
    def work(self) -> int:
        """Operations on single elements, for one sample."""
        return sum(op.matrix.size if isinstance(op, Project) else op.size for op in self.ops)

    def arranged(self, roots: Iterable[Op] | None = None) -> "Program":
        """This program with only the operations that `roots` need, and each scan in one piece.

        By default the roots are what a run shows: ports, state, the score and the counters.
        """
        if roots is None:
            shown = [*self.outputs.values(), *(self.score[1:] if self.score else ())]
            counted = (Input, Register, DelayLine, Fit, Peak)
            roots = [*(v.op for v in shown), *(op for op in self.ops if isinstance(op, counted))]
        live = reached(roots)
        return replace(self, ops=in_order([op for op in self.ops if op in live], {}))


def reached(roots: Iterable[Op]) -> set[Op]:
    """These operations and all that they depend on, through registers too."""
    return set(reachable(roots, lambda op: op.sources))


def in_order(ops: Sequence[Op], after: Mapping[Op, Op]) -> list[Op]:
    """The operations with each scan in one piece, and each key of `after` behind its value."""
    bodies = _bodies(ops)
    if not bodies and not after:
        return list(ops)
    ordered: dict[Op, None] = {}
    waiting = list(reversed(ops))
    while waiting:
        top = waiting[-1]
        group = bodies.get(top, [top])
        needed = [arg for op in group for arg in op.args if bodies.get(arg) is not group]
        needed += [after[op] for op in group if op in after]
        if missing := [op for op in needed if op not in ordered]:
            waiting += reversed(missing)
        else:
            waiting.pop()
            ordered.update(dict.fromkeys(group))
    return list(ordered)


def _bodies(ops: Sequence[Op]) -> dict[Op, list[Op]]:
    bodies: dict[Op, list[Op]] = {}
    for end, scan in enumerate(ops):
        if isinstance(scan, Scan):
            fed = dict.fromkeys(scan.args[:1])
            for op in ops[ops.index(scan.args[0]) : end + 1]:
                if any(arg in fed for arg in op.args):
                    fed[op] = None
            feeding: set[Op] = {scan}
            for op in reversed(fed):
                if op in feeding:
                    feeding.update(op.args)
            body = [op for op in fed if op in feeding]
            bodies |= dict.fromkeys(body, body)
    return bodies
