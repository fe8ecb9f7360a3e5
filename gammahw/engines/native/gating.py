"""The matrix products that a kernel skips while their enable is 0."""

from gammahw.graph.ops import Op, Project
from gammahw.graph.program import Program
from gammahw.graph.rates import rates


def gates(program: Program) -> dict[Op, Op]:
    """The enable of each `Project` that has a rate. Other work is cheaper than a branch."""
    found = rates(program, simulated=True)
    return {op: rate.enable for op, rate in found.items() if isinstance(op, Project)}
