"""Turns tasks into the scalar nodes of one loop.

Which element an operation works on is a table with an entry for each turn. Views and
concatenations only change these tables, so any rearrangement can be folded. A table becomes a
counter where it is regular, and a ROM where it is not.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy

import numpy as np

from gammahw.arrays import Bools, Ints
from gammahw.codegen.folding import nodes
from gammahw.codegen.folding.nodes import IDLE, Node, Use
from gammahw.codegen.folding.tasks import Rounding, Storage, Task, Tasks, is_wiring
from gammahw.codegen.netlist import is_saturation
from gammahw.graph import ops
from gammahw.graph.builder import Builder
from gammahw.graph.ops import Op
from gammahw.graph.reach import reachable

_MOST_BACK = 2
"""Turns for which a value is kept in registers, to spare reading or computing it again."""


class ConflictError(Exception):
    """The tasks cannot share a loop in this way."""


def live(made: Sequence[Node], sinks: Iterable[Node]) -> list[Node]:
    """Those of the nodes that the sinks need, in their order."""
    found = set(reachable(sinks, lambda node: (use.node for use in node.inputs())))
    return [node for node in made if node in found]


def loop_body(
    tasks: Tasks, rows: int, columns: int, members: Sequence[tuple[Task, Ints]]
) -> list[Node]:
    """The nodes of a loop.

    Args:
        tasks: All of the program's.
        rows: The totals of an array of sums, or else 1.
        columns: The turns of each row.
        members: The loop's tasks, each with the element that it finishes on each turn.

    Raises:
        ConflictError: A task needs a value that the loop has not yet computed, or has overwritten.
    """
    body = _Body(tasks, rows, columns)
    for task, elements in members:
        body.read_ahead(task, elements)
    sinks = [body.add(task, elements) for task, elements in members]
    needed = live(body.made, sinks)
    for write in needed:
        if isinstance(write, nodes.Write):
            reads = (node for node in needed if isinstance(node, nodes.Read))
            write.after = [_ahead(read, write) for read in reads if read.storage is write.storage]
    return needed


def _ahead(read: nodes.Read, write: nodes.Write) -> Use:
    """A read, with the fewest turns by which it precedes the write of the same element."""
    written, turns = np.flatnonzero(write.elements != IDLE), np.flatnonzero(read.elements != IDLE)
    lead = int((written[read.elements[turns]] - turns).min())
    if lead < 0:
        raise ConflictError
    return Use(read, lead)


def _scalar(op: Op) -> Op:
    element = copy(op)
    element.shape, element.size = (), 1
    return element


class _Body:
    def __init__(self, tasks: Tasks, rows: int, columns: int) -> None:
        self.tasks, self.rows, self.columns = tasks, rows, columns
        self.build = Builder(1, fixed=True)
        self.made: list[Node] = []
        self._turn = np.arange(rows * columns)
        self._known: dict[Op, list[tuple[Ints, Use]]] = defaultdict(list)
        self._flags: dict[tuple[bool, str, int], Use] = {}
        self._written: set[Storage] = set()
        self._open_scans: list[tuple[ops.Previous, Ints, Node]] = []

    def read_ahead(self, task: Task, elements: Ints) -> None:
        """Read each word on the turn that replaces it, so later turns get it from registers."""
        if task.updates and task.updates.op.size > 1:
            self._at(task.updates.op, elements)

    def add(self, task: Task, elements: Ints) -> Node:
        """The node that stores a task's result."""
        op, storage = task.op, task.storage
        if isinstance(op, ops.Sum) and task.total and op.size == 1:
            self._written.add(storage)
            return self._total(op, elements, storage).node
        if self.tasks.stored.get(op) is storage:
            value = self._define(op, elements)
            self._known[op].append((elements, value))
            self._written.add(storage)
        else:
            value = self._at(op, elements)
        while self._open_scans:
            previous, table, choice = self._open_scans.pop()
            result = self._at(previous.following, table)
            choice.args.append(Use(result.node, result.back + previous.size // previous.shape[0]))
        args = [value, self._flag(elements != IDLE, elements == IDLE)]
        if storage.words > 1 and storage.kind != "output":
            args.append(self._address(storage, elements))
        write = nodes.Write(_scalar(storage.op), args, storage=storage, elements=elements)
        return self._new(write).node

    def _new(self, node: Node) -> Use:
        self.made.append(node)
        return Use(node)

    def _at(self, op: Op, table: Ints) -> Use:
        """The elements `table` of an operation, from a node that has them already if one does."""
        if op.size == 1:
            table = np.minimum(table, 0)
        turns = np.flatnonzero(table != IDLE)
        for back in range(min(_MOST_BACK, turns[0]) + 1):
            for known, use in self._known[op]:
                if np.array_equal(known[turns - back], table[turns]):
                    return Use(use.node, use.back + back)
        storage = self.tasks.stored.get(op)
        use = self._load(storage, table) if storage else self._define(op, table)
        self._known[op].append((table, use))
        return use

    def _load(self, storage: Storage, table: Ints) -> Use:
        if storage in self._written:
            raise ConflictError
        op = _scalar(storage.op)
        if storage.words == 1:
            return Use(nodes.Held(op, inline=True, storage=storage))
        op.name = f"{storage.name}_word"
        word = self._new(
            nodes.Read(op, [self._address(storage, table)], storage=storage, elements=table)
        )
        if storage.filled is None:
            return word
        return self._choice(storage.op, self._at(storage.filled, table), word, self._number(0))

    def _address(self, storage: Storage, table: Ints) -> Use:
        place = self._index(table, storage.op.size)
        if storage.pointer is None:
            return place
        row = self._at(storage.pointer, table)
        if storage.op.size == 1:
            return row
        address = self._operation(ops.Add, row, place)
        address.node.op.name = f"{storage.name}_address"
        return address

    def _define(self, op: Op, table: Ints) -> Use:
        used = table != IDLE
        match op:
            case ops.Const():
                return self._constant(op, table)
            case ops.View():
                places = np.array(op.rule.positions(op.shape))
                return self._at(op.args[0], np.where(used, places[table], IDLE))
            case ops.Copy() | ops.Scan():
                return self._at(op.args[-1], table)
            case ops.Concatenate():
                return self._joined(op, op.args, table)
            case ops.Sum() if op.args[0].size == op.size:
                return self._at(op.args[0], table)
            case ops.Sum():
                return self._total(op, table, None)
            case ops.Previous():
                return self._previous(op, table)
            case Rounding():
                return self._compute(op, *self._rounding(op, table))
            case ops.Add(args=(other, Rounding() as part)) if self._only_added(part):
                kept, carry = self._rounding(part, table)
                floored = self._operation(ops.Add, self._at(other, table), kept, inline=True)
                return self._compute(op, floored, carry)
        args = [self._at(arg, table) for arg in op.args]
        if isinstance(op, ops.Mul):
            return self._new(nodes.Product(_scalar(op), args))
        if isinstance(op, ops.Lookup):
            return self._new(nodes.Entry(_scalar(op), args))
        if isinstance(op, ops.Bit) or is_saturation(op):
            args[0] = self._selectable(args[0], 0)
        return self._new(nodes.Compute(_scalar(op), args, inline=is_wiring(op)))

    def _only_added(self, part: Op) -> bool:
        """Whether a rounding's carry can go into the adder that follows it."""
        return len(self.tasks.users[part]) == 1 and part not in self.tasks.stored

    def _rounding(self, op: Rounding, table: Ints) -> tuple[Use, Use]:
        """The bits that a rounding keeps, and the carry into them."""
        dropped = op.args[1].low
        exact = self._selectable(self._at(op.args[0], table), dropped)
        kept = self._operation(ops.ShiftRight, exact, self._number(dropped), inline=True)
        bit = self._signal(0, 1, f"{op.site}_carry")
        return kept, self._new(nodes.Carry(bit, [exact], mode=op.mode, dropped=dropped))

    def _selectable(self, value: Use, place: int) -> Use:
        """A value as a named signal that has the bit `place`."""
        node = value.node
        if node.op.width > place and not (node.inline and isinstance(node, nodes.Compute)):
            return value
        op = self._signal(node.op.low, max(node.op.high, 1 << place), node.op.name)
        op.fractions = node.op.fractions
        return self._new(nodes.Compute(op, [value]))

    def _joined(self, op: Op, parts: Sequence[Op], table: Ints) -> Use:
        first, *rest = parts
        here, later = (table != IDLE) & (table < first.size), table >= first.size
        if not later.any():
            return self._at(first, table)
        others = self._joined(op, rest, np.where(later, table - first.size, IDLE))
        if not here.any():
            return others
        chosen = self._at(first, np.where(here, table, IDLE))
        return self._choice(op, self._flag(here, later), chosen, others)

    def _previous(self, op: ops.Previous, table: Ints) -> Use:
        """What a stage of a scan is fed. The result of the stage before is connected later."""
        later = table >= op.size // op.shape[0]
        first = self._at(op.args[0], np.where(later, IDLE, table))
        if not later.any():
            return first
        choice = self._choice(op, self._flag((table != IDLE) & ~later, later), first)
        self._open_scans.append((op, table, choice.node))
        return choice

    def _total(self, op: ops.Sum, table: Ints, storage: Storage | None) -> Use:
        """A sum whose terms take the turns up to each one that `table` marks."""
        count, ends = op.args[0].shape[-1], np.flatnonzero(table != IDLE)
        terms = np.full(len(table), IDLE)
        terms[(ends[:, None] + np.arange(1 - count, 1)).ravel()] = np.arange(op.args[0].size)
        used = terms != IDLE
        args = [
            self._at(op.args[0], terms),
            self._flag(used & (terms % count == 0), used & (terms % count > 0)),
            self._flag(used, self._turn > ends[-1]),
        ]
        return self._new(nodes.Accumulate(_scalar(op), args, storage=storage, elements=table))

    def _constant(self, op: ops.Const, table: Ints) -> Use:
        if op.size == 1:
            return Use(nodes.Compute(op, inline=True))
        values = op.values[0]
        if len(different := set(values[table[table != IDLE]])) == 1:
            return self._number(different.pop())
        return self._entry(op, values, self._index(table, op.size))

    def _entry(self, like: Op, entries: Ints, address: Use) -> Use:
        name, fractions = like.name.lower(), like.fractions
        lookup = ops.Lookup(
            (), (), like.within, name=name, fractions=fractions, entries=entries, table=name,
            entry_bits=like.width,
        )  # fmt: skip
        return self._new(nodes.Entry(lookup, [address]))

    def _index(self, table: Ints, size: int) -> Use:
        """A table of numbers below `size`, as a number, a counter or a ROM."""
        turns = np.flatnonzero(table != IDLE)
        wanted = table[turns]
        if (wanted == wanted[0]).all():
            return self._number(int(wanted[0]))
        places = np.column_stack([*np.divmod(turns, self.columns), np.ones_like(turns)])
        steps = np.linalg.lstsq((places - places[0])[:, :2], wanted - wanted[0])[0]
        down, across = map(int, np.rint(steps))
        first = int(wanted[0] - places[0] @ [down, across, 0])
        if np.array_equal(places @ [down, across, first], wanted):
            return self._counter(size, first, across, down - across * (self.columns - 1))
        return self._listed(np.maximum(table, 0), "order")

    def _counter(self, size: int, first: int, step: int, jump: int) -> Use:
        op = self._signal(0, (1 << (size - 1).bit_length()) - 1, "")
        jump = jump if self.rows > 1 else step
        return Use(nodes.Counter(op, inline=True, first=first, step=step, jump=jump))

    def _listed(self, numbers: Ints, name: str) -> Use:
        """A ROM with a word for each turn."""
        like = self._signal(0, int(numbers.max()), name)
        return self._entry(like, numbers, self._counter(len(numbers), 0, 1, 1))

    def _flag(self, high: Bools, low: Bools) -> Use:
        """A bit that is 1 on the turns `high`, and 0 on the turns `low`."""
        if not low.any():
            return self._number(1)
        for size in dict.fromkeys((self.columns, len(self._turn))):
            ones, zeros = (np.unique(self._turn[turns] % size) for turns in (high, low))
            tests = [
                ("==", ones[0], len(ones) == 1 and ones[0] not in zeros),
                ("!=", zeros[0], len(zeros) == 1 and zeros[0] not in ones),
                ("<", zeros[0], ones[-1] < zeros[0]),
                (">", zeros[-1], ones[0] > zeros[-1]),
            ]
            for relation, number, holds in tests:
                if holds:
                    return self._comparison(size, relation, int(number))
        return self._listed(high.astype(np.int64), "pattern")

    def _comparison(self, size: int, relation: str, number: int) -> Use:
        by_column = size == self.columns
        key = by_column, relation, number
        if key not in self._flags:
            counter = self._counter(size, 0, 1, 1 - size if by_column else 1)
            word = {"==": "is", "!=": "not", "<": "below", ">": "past"}[relation]
            bit = self._signal(0, 1, f"{word}_{number}")
            flag = nodes.Flag(bit, [counter], relation=relation, number=number)
            self._flags[key] = self._new(flag)
        return self._flags[key]

    def _signal(self, low: int, high: int, name: str) -> Op:
        return ops.Copy((), (), (self.build.each(low), self.build.each(high)), name=name)

    def _number(self, value: int) -> Use:
        return Use(nodes.Compute(self.build.const(value), inline=True))

    def _operation(self, kind: type[ops.Plain], *args: Use, inline: bool = False) -> Use:
        within = kind.bounds(*(use.node.op for use in args))
        return self._new(nodes.Compute(kind((), (), within), list(args), inline=inline))

    def _compute(self, like: Op, *args: Use, kind: type[ops.Plain] = ops.Add) -> Use:
        op = kind((), (), like.within, name=like.name, fractions=like.fractions)
        return self._new(nodes.Compute(op, list(args)))

    def _choice(self, like: Op, *args: Use) -> Use:
        return self._compute(like, *args, kind=ops.Select)
