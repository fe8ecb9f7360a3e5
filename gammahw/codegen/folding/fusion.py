"""Puts the tasks in order, and gathers those of about one length into loops.

Tasks in one loop share its reads, and hand each other values without a RAM between them.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from gammahw.arrays import Ints
from gammahw.codegen.folding import nodes
from gammahw.codegen.folding.body import ConflictError, live, loop_body
from gammahw.codegen.folding.nodes import IDLE, Loop, Node
from gammahw.codegen.folding.tasks import Storage, Task, Tasks
from gammahw.graph.rates import Rate

_MOST_IDLE = 2
"""Turns by which a task may be shorter than its loop."""


def fuse(tasks: Tasks) -> list[Loop]:
    """The loops of one sample, in an order in which they can run. A scalar has one turn."""
    return _without_unread_values(tasks, list(_Fusion(tasks).loops()))


class _Fusion:
    def __init__(self, tasks: Tasks) -> None:
        self.tasks = tasks
        self.waiting = dict.fromkeys(tasks.all)
        writers = {task.storage: task for task in tasks.all if task.storage.kind != "state"}
        self.readers: dict[Storage, set[Task]] = {task.storage: set() for task in tasks.all}
        for task in tasks.all:
            for storage in task.reads & self.readers.keys():
                self.readers[storage].add(task)
        self.before = {task: {writers[s] for s in task.reads if s in writers} for task in tasks.all}
        self.early: set[Task] = set()
        """The tasks that lead to a sum or an output. The rest only update the state."""
        for task in reversed(tasks.all):
            if task.storage.kind == "state":
                self.before[task] |= self.readers[task.storage] - {task}
            elif task in self.early or task.total or task.storage.kind != "value":
                self.early |= {task, *self.before[task]}

    def loops(self) -> Iterator[Loop]:
        guard = None
        while self.waiting:
            loop = self._loop(self._first(guard))
            guard = loop.guard
            yield loop

    def _ready(self) -> list[Task]:
        return [task for task in self.waiting if self.waiting.keys().isdisjoint(self.before[task])]

    def _first(self, guard: Rate | None) -> Task:
        """The task that opens the next loop. Updates wait, so that they can be made in place."""
        early_left = not self.early.isdisjoint(self.waiting)

        def priority(task: Task) -> tuple[bool, bool, bool, bool, int]:
            array = task.turns > 1
            readers = self.readers[task.updates] - {task} if task.updates else set()
            return (
                array and early_left and task not in self.early,
                not self.waiting.keys().isdisjoint(readers),
                task.guard != guard,
                array,
                -task.turns,
            )

        return min(self._ready(), key=priority)

    def _loop(self, first: Task) -> Loop:
        rows = first.op.size if first.total else 1
        columns = first.turns // rows
        members: list[tuple[Task, Ints]] = []
        body: list[Node] = []
        tried: set[Task] = set()
        candidates = [first]
        while candidates:
            task = max(candidates, key=lambda task: (task.storage.kind != "state", task.turns))
            tried.add(task)
            bodies = []
            for elements in _placings(task, rows, columns):
                with suppress(ConflictError):
                    trial = [*members, (task, elements)]
                    bodies.append((loop_body(self.tasks, rows, columns, trial), trial))
            if bodies:
                body, members = min(bodies, key=lambda pair: len(pair[0]))
                del self.waiting[task]
            candidates = [t for t in self._ready() if t not in tried and self._joins(t, first)]
        return Loop(rows, columns, body, first.guard)

    def _joins(self, task: Task, first: Task) -> bool:
        if task.guard != first.guard:
            return False
        if first.turns == 1:
            return task.storage is first.updates
        return task.turns > 1 and (task in self.early) == (first in self.early)


def _placings(task: Task, rows: int, columns: int) -> Iterator[Ints]:
    """The ways to lay a task over a loop's turns, the latest first: what it finishes on each."""
    turns, size = rows * columns, task.op.size
    if rows > 1:
        sums_alike = task.total is not None and task.turns == turns
        if size == rows and (sums_alike or task.storage.kind == "output"):
            elements = np.full(turns, IDLE)
            elements[columns - 1 :: columns] = np.arange(size)
            yield elements
    elif 0 <= turns - task.turns <= _MOST_IDLE and not (task.total and size > 1):
        for end in range(turns, task.turns - 1, -1):
            elements = np.full(turns, IDLE)
            elements[end - size : end] = np.arange(size)
            yield elements


def _without_unread_values(tasks: Tasks, loops: list[Loop]) -> list[Loop]:
    """The loops, less the stores of values that were only ever handed on within one."""
    read = {tasks.stored.get(op) for op in tasks.wired.values()}
    for loop in reversed(loops):
        sinks = [
            node
            for node in loop.nodes
            if isinstance(node, nodes.Write | nodes.Accumulate)
            and node.storage
            and (node.storage.kind != "value" or node.storage in read)
        ]
        loop.nodes = live(loop.nodes, sinks)
        for node in loop.nodes:
            if isinstance(node, nodes.Write):
                node.after = [use for use in node.after if use.node in loop.nodes]
            sources = (node, *(use.node for use in node.leaves()))
            read |= {each.storage for each in sources if isinstance(each, nodes.Read | nodes.Held)}
        if loop.guard and loop.nodes:
            read.add(tasks.stored[loop.guard.enable])
    return [loop for loop in loops if loop.nodes]
