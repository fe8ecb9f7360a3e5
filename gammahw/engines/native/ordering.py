"""The order in which a batch's kernel computes a sample, which decides how much LLVM must spill."""

from collections.abc import Callable, Iterable

from gammahw.graph.ops import Concatenate, Op, View
from gammahw.graph.program import Program


def frugal_order(program: Program) -> list[Op]:
    """The operations for the score, then those for each register's next value, then the rest.

    A register comes after the others that read it, where it can, so that its old and its new value
    are not held together.
    """
    score = _behind([program.score[1].op] if program.score else [], lambda op: True)
    needs, reads = {}, {}
    for register in program.registers.values():
        needs[register] = _behind([register.following], lambda op: op not in score) - score
        args = [arg for op in needs[register] for arg in op.args]
        reads[register] = _behind(args, lambda op: isinstance(op, View | Concatenate))
    readers = {
        held: {other for other in reads if other is not held and held in reads[other]}
        for held in reads
    }
    groups = [score]
    while needs:
        groups.append(needs.pop(min(needs, key=lambda held: len(readers[held] & needs.keys()))))
    turns = {op: turn for turn, group in reversed(list(enumerate(groups))) for op in group}
    return sorted(program.ops, key=lambda op: turns.get(op, len(groups)))


def _behind(roots: Iterable[Op], through: Callable[[Op], bool]) -> set[Op]:
    """`roots`, and what they need within a sample by way of operations that are `through`."""
    found, waiting = set[Op](), list(roots)
    while waiting:
        if (op := waiting.pop()) not in found:
            found.add(op)
            if through(op):
                waiting += op.args
    return found
