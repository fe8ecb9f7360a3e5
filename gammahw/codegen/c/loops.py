"""Decides which operations are C variables, in what order they run, and which share a loop.

A register is updated in place, once all that reads it has run. A value that only its own loop reads
is a scalar there, and needs no array.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import groupby

from gammahw.codegen.c.routine import Routine
from gammahw.codegen.layout import MOST_INLINED
from gammahw.codegen.ports import Port
from gammahw.graph import ops
from gammahw.graph.affine import Shape
from gammahw.graph.ops import Op

_STATEMENTS = (
    ops.Sum, ops.Project, ops.Concatenate, ops.Previous, ops.Scan, ops.DelayLine, ops.Copy, ops.Fit,
)  # fmt: skip
_READ_WHOLE = (ops.View, ops.Project, ops.Concatenate, ops.Previous)
"""Operations whose element k may need other elements than k of their arguments."""


@dataclass(eq=False)
class Statement:
    """It computes the variable `op`, or else stores `op` into `target`."""

    op: Op
    target: ops.Register | Port | None = None


@dataclass(eq=False)
class Block:
    """Statements that run for each element of `shape`, on the samples on which `guard` is 1."""

    shape: Shape
    guard: Op | None
    statements: list[Statement]


@dataclass(eq=False)
class _Task(Block):
    """The least that can be placed: one statement, or the body of a scan.

    `after` has the tasks that come first, each with whether it may be in the same loop.
    """

    place: int = 0
    after: dict["_Task", bool] = field(default_factory=dict)

    def follow(self, other: "_Task", *, in_step: bool) -> None:
        if other is not self:
            self.after[other] = in_step and self.after.get(other, True)


class Loops:
    """The body of the step.

    Attributes:
        variables: The operations that have a statement, each with the first of its users.
        sections: Runs of blocks that have one guard.
        local: Variables that only their own block reads.
        hoisted: Variables that are computed under a guard, and read outside their section.
    """

    def __init__(self, routine: Routine, written: Sequence[Port]) -> None:
        self.routine = routine
        self._stores = [(Statement(routine.outputs[p], p), routine.valid) for p in written]
        self._stores += [
            (Statement(held.taken, held), held.enable)
            for held in routine.program.registers.values()
            if held.following is not held
        ]
        returned = [op for port, op in routine.outputs.items() if port.key == "output"]
        self._last = [op for op in (*returned, routine.valid) if op]
        self.variables = self._choose_variables()
        blocks = _scheduled(self._tasks())
        self.sections = [list(run) for _, run in groupby(blocks, key=lambda block: block.guard)]
        self.local, self.hoisted = self._scopes(written)

    def reads(self, statement: Statement) -> Iterator[tuple[Op, bool]]:
        """What a statement names, each with whether it reads only the element of its own turn."""
        op = statement.op
        if statement.target:
            yield from self._leaves(op, in_step=True)
            return
        for arg in op.args[1:] if isinstance(op, ops.Scan) else op.args:
            yield from self._leaves(arg, in_step=not isinstance(op, _READ_WHOLE))

    def _leaves(self, op: Op, *, in_step: bool) -> Iterator[tuple[Op, bool]]:
        if op in self.variables or isinstance(op, ops.Given):
            yield op, in_step and not isinstance(op, ops.Sum)
            return
        for arg in op.args:
            yield from self._leaves(arg, in_step=in_step and not isinstance(op, ops.View))

    def _choose_variables(self) -> dict[Op, Op | None]:
        order = self.routine.program.ops
        kept = {*self._last, *(each for s, guard in self._stores for each in (s.op, guard) if each)}
        kept.update(self.routine.guards.values())
        users: dict[Op, list[Op]] = defaultdict(list)
        scans = {op for op in order if isinstance(op, ops.Scan)}
        for op in reversed(order):
            if op in kept or op in users or op in scans:
                for arg in op.args:
                    users[arg].append(op)
        variables: dict[Op, Op | None] = {}
        operators: dict[Op, int] = defaultdict(int)
        for op in order:
            if isinstance(op, ops.Given | ops.View) or not (op in kept or op in scans or users[op]):
                continue
            count = 1 + sum(operators[arg] for arg in op.args)
            if op in kept or isinstance(op, _STATEMENTS) or _stands_alone(op, users[op], count):
                variables[op] = users[op][-1] if users[op] else None
            else:
                operators[op] = count
        return variables

    def _tasks(self) -> list[_Task]:
        program, guards = self.routine.program, self.routine.guards
        places = {op: at for at, op in enumerate(program.ops)}
        owners: dict[Op, _Task] = {}
        for op in self.variables:
            body = program.scans.get(op, [op])
            if body[0] in owners:
                owners[op] = owners[body[0]]
                owners[op].statements.append(Statement(op))
            else:
                owners[op] = _Task(_looped(op), guards.get(body[-1]), [Statement(op)], places[op])
        stores = {
            store.target: _Task(_shape(store.op), guard, [store], places[store.op])
            for store, guard in self._stores
        }
        tasks = [*dict.fromkeys(owners.values()), *stores.values()]
        for task in tasks:
            read = [found for statement in task.statements for found in self.reads(statement)]
            if task.guard:
                read.append((task.guard, False))
            for op, in_step in read:
                if op in owners:
                    task.follow(owners[op], in_step=in_step)
                elif isinstance(op, ops.Register) and op in stores:
                    stores[op].follow(task, in_step=in_step)
        return sorted(tasks, key=lambda task: task.place)

    def _scopes(self, written: Sequence[Port]) -> tuple[set[Op], set[Op]]:
        stored = {self.routine.outputs[port] for port in written} - {self.routine.valid}
        readers: dict[Op, set[Block | None]] = defaultdict(set)
        for op in set(self._last) - stored:
            readers[op].add(None)
        for section in self.sections:
            if guard := section[0].guard:
                readers[guard].add(None)
            for block in section:
                for statement in block.statements:
                    for op, _ in self.reads(statement):
                        readers[op].add(block)
        local, hoisted = set[Op](), set[Op]()
        for section in self.sections:
            for block in section:
                for op in (each.op for each in block.statements if not each.target):
                    if block.guard and not readers[op].issubset(section):
                        hoisted.add(op)
                    elif block.shape and readers[op] <= {block} and not isinstance(op, ops.Sum):
                        local.add(op)
        return local, hoisted


def _stands_alone(op: Op, users: Sequence[Op], operators: int) -> bool:
    """Whether an elementwise operation is worth a variable, or needs one."""
    if len(users) > 1 or operators > MOST_INLINED or isinstance(users[0], ops.View | ops.Project):
        return True
    if isinstance(users[0], ops.Sum):
        return False  # so that a compiler sees a multiply-accumulate
    return bool(op.name) or users[0].shape != op.shape


def _shape(op: Op) -> Shape:
    return op.shape if op.size > 1 else ()


def _looped(op: Op) -> Shape:
    """The loop in which a variable is computed. A concatenation has loops of its own."""
    if isinstance(op, ops.Concatenate):
        return ()
    return _shape(op.args[0] if isinstance(op, ops.Sum) else op)


def _scheduled(tasks: list[_Task]) -> list[Block]:
    """Stay under one guard while there is work, and open first the loop that most waits on.

    The other loops so start late, when more statements are ready to share them.
    """
    heights = dict.fromkeys(tasks, 0)
    for task in reversed([*TopologicalSorter({t: t.after for t in tasks}).static_order()]):
        for before in task.after:
            heights[before] = max(heights[before], heights[task] + 1)
    blocks: list[Block] = []
    waiting, guard = dict.fromkeys(tasks), None

    def urgency(task: _Task) -> tuple[bool, bool, int]:
        return task.guard is guard, not task.shape, heights[task] if task.shape else 0

    while waiting:
        first = max((t for t in waiting if waiting.keys().isdisjoint(t.after)), key=urgency)
        guard = first.guard
        members = _sharing(first, list(waiting)) if first.shape else [first]
        for member in members:
            del waiting[member]
        blocks.append(Block(first.shape, guard, [s for m in members for s in m.statements]))
    return blocks


def _sharing(first: _Task, waiting: list[_Task]) -> list[_Task]:
    """All the tasks that can run in the loop of `first`, in order."""
    unfinished, members = set(waiting), list[_Task]()
    alike = [task for task in waiting if task.shape == first.shape and task.guard is first.guard]

    def fits(task: _Task) -> bool:
        return all(
            before not in unfinished or (in_step and before in members)
            for before, in_step in task.after.items()
        )

    while found := next(filter(fits, alike), None):
        alike.remove(found)
        members.append(found)
    return members
