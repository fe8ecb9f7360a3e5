"""Finds the matrix products whose result is thrown away unless one flag is set.

A layer after a decimation is idle on most samples. Hardware has a `select` there; a processor can
skip the work.
"""

from gammahw.graph.program import Op, Program


def gates(program: Program) -> dict[Op, Op]:
    """The flag of each `project` that matters only while that flag is 1."""
    kept = [value.op for value in program.outputs.values()]
    kept += [register.following for register in program.registers.values()]
    kept += [program.score[1].op] if program.score else []
    needs: dict[Op, Op | None] = dict.fromkeys(kept)
    for op in reversed(program.ops):
        # A fit counts what it sees, and a lookup's address must always be a real one.
        need = None if op.kind in ("fit", "lookup") else needs.get(op)
        for place, arg in enumerate(op.args):
            chosen = op.kind == "select" and place == 1 and op.args[0].size == 1
            flag = op.args[0] if chosen else need
            needs[arg] = flag if needs.get(arg, flag) is flag else None
    return {op: flag for op, flag in needs.items() if flag and op.kind == "project"}


def flags_first(ops: list[Op], flags: dict[Op, Op]) -> list[Op]:
    """The same operations, with each flag ahead of what it gates as well as of its users."""
    ordered: dict[Op, None] = {}
    for op in ops:
        waiting = [op]
        while waiting:
            top = waiting[-1]
            before = [*top.args, flags[top]] if top in flags else top.args
            if missing := [other for other in before if other not in ordered]:
                waiting += missing
            else:
                ordered[waiting.pop()] = None
    return list(ordered)
