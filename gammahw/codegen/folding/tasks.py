"""A program as tasks, each of which computes one array or scalar and stores it.

What is not stored is computed again wherever it is needed. That is cheap for sums and casts, so
only products, tables and scans are kept from being done twice.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from gammahw.codegen.layout import Layout
from gammahw.codegen.netlist import Netlist, is_literal
from gammahw.codegen.ports import Hardware, Port
from gammahw.graph import ops
from gammahw.graph.builder import Builder
from gammahw.graph.ops import Op
from gammahw.graph.rates import Rate, rates
from gammahw.graph.reach import reachable
from gammahw.graph.rewrite import Rewriter

_MOST_REPEATS = 8
"""How often an array without products is computed before it is stored instead."""


class Rounding(ops.Rounded):
    """A rounding whose first argument is the exact value, with no bias added to it."""


@dataclass(eq=False)
class Storage:
    """A register, a RAM or a port, which holds the elements of `op`.

    Attributes:
        kind: A `"value"` lasts for one sample, and `"state"` until the next. An `"output"` is a
            port's register, and the `"strobe"` is `out_valid`.
        pointer: For a delay line, the register with the address of its oldest row.
        filled: For a delay line, the register that says that every row has been written.
    """

    op: Op
    kind: Literal["input", "value", "state", "output", "strobe"]
    name: str
    port: Port | None = None
    pointer: ops.Register | None = None
    filled: ops.Register | None = None

    @property
    def starts_from(self) -> ops.Register | None:
        """The register whose first values a reset puts here, if it does."""
        return self.op if self.kind == "state" and isinstance(self.op, ops.Register) else None

    @property
    def words(self) -> int:
        return self.op.size * (self.op.samples if isinstance(self.op, ops.DelayLine) else 1)


@dataclass(eq=False)
class Task:
    """The elements of `op` go into `storage`, on the samples on which `guard` is 1.

    Attributes:
        total: The sum whose terms it runs through, one a turn. Without one it does an element a
            turn.
        updates: The state whose next value it computes.
        reads: The storage that it needs.
    """

    op: Op
    storage: Storage
    guard: Rate | None = None
    total: ops.Sum | None = None
    updates: Storage | None = None
    reads: set[Storage] = field(default_factory=set)

    @property
    def turns(self) -> int:
        return (self.total.args[0] if self.total else self.op).size


def is_wiring(op: Op) -> bool:
    """Whether it is a shift by a constant, which takes no logic."""
    shifts = isinstance(op, ops.ShiftLeft | ops.ShiftRight) and not isinstance(op, Rounding)
    return shifts and is_literal(op.args[1])


class Tasks:
    """The tasks of one sample.

    Attributes:
        all: The tasks, each after those whose values it reads.
        stored: Where each stored operation is read from.
        wired: The output ports that show a constant or a stored scalar, and so need no task.
    """

    def __init__(self, hardware: Hardware) -> None:
        self.netlist = netlist = Netlist(hardware, _Unbiased)
        Layout(netlist)  # names the operations
        self._scans = netlist.program.scans
        self._rates = rates(netlist.program, simulated=False)
        self.users: dict[Op, list[Op | None]] = defaultdict(list)
        """None stands for a register or a port."""
        for op in netlist.order:
            for arg in op.args:
                self.users[arg].append(op)
        shown = [*netlist.outputs.values(), *filter(None, [netlist.valid])]
        for op in (*shown, *(held.following for held in netlist.registers)):
            self.users[op].append(None)

        self.stored: dict[Op, Storage] = {}
        self.wired: dict[Port, Op] = {}
        ports = {port.name: port for port in hardware.inputs}
        ends: list[Task] = []
        for op in netlist.order:
            if isinstance(op, ops.Input):
                self.stored[op] = Storage(op, "input", ports[op.name].key, ports[op.name])
            elif isinstance(op, ops.Register):
                ends += self._register(op)
            elif isinstance(op, ops.DelayLine):
                ends += self._delay_line(op)
        ends = [*self._outputs(), *ends]
        self.all = [*self._values(ends), *ends]
        for task in self.all:
            task.reads |= self._reads(task)

    def _guard(self, op: Op) -> Rate | None:
        """When an operation is needed, if that is known on every sample."""
        rate = self._rates.get(op)
        if rate is None or rate.enable in self._rates or isinstance(rate.enable, ops.Const):
            return None
        return rate

    def _register(self, held: ops.Register) -> list[Task]:
        self.stored[held] = Storage(held, "state", held.name)
        update = held.following
        if held.size > 1 and held.enable and not isinstance(held.enable, ops.Const):
            assert isinstance(update, ops.Enabled)
            return self._update(held, held.taken, Rate(held.enable, update.rate))
        return self._update(held, update, None)

    def _update(self, held: Op, value: Op, guard: Rate | None) -> list[Task]:
        """Computing the next value and storing it are two tasks, since others may read between."""
        name, state = f"{held.name}_next", self.stored[held]
        following = ops.Copy((value,), held.shape, held.within, name=name, fractions=held.fractions)
        self.stored[following] = Storage(following, "value", name)
        return [
            Task(following, self.stored[following], guard, updates=state),
            Task(following, state, guard),
        ]

    def _delay_line(self, line: ops.DelayLine) -> list[Task]:
        """A ring in a RAM. No reset clears it, so it reads as 0 until it is full."""
        build, last = Builder(1, fixed=True), (line.samples - 1) * line.size
        pointer, filled = (
            ops.Register(
                (), (), (build.zeros, build.each(high)), name=name, initial=np.zeros((1, 1))
            )
            for name, high in ((f"{line.name}_pointer", last), (f"{line.name}_filled", 1))
        )
        wraps = build.op(ops.Less, build.const(last - 1), pointer)
        onward = build.by(ops.Add, pointer, line.size)
        pointer.following = build.op(
            ops.Select, wraps, build.const(0), onward, within=pointer.within
        )
        filled.following = build.op(ops.Select, wraps, build.const(1), filled)
        self.stored[line] = Storage(line, "state", line.name, pointer=pointer, filled=filled)
        own = self._update(line, line.args[0], None)
        return [*own, *self._register(pointer), *self._register(filled)]

    def _outputs(self) -> list[Task]:
        tasks, valid = [], self.netlist.valid
        guard = None
        if valid and not isinstance(valid, ops.Const):
            guard = Rate(valid, self.netlist.program.output_rate)
        for port, op in self.netlist.outputs.items():
            while isinstance(op, ops.View) and op.args[0].size == op.size == 1:
                op = op.args[0]
            if isinstance(op, ops.Const) or (op.size == 1 and op not in self.stored):
                self.wired[port] = op
            else:
                tasks.append(Task(op, Storage(op, "output", port.name, port), guard))
        due = valid or Builder(1, fixed=True).const(1)
        strobe = Task(due, Storage(due, "strobe", "out_valid"))
        strobe.reads = {task.storage for task in tasks}
        return [*tasks, strobe]

    def _values(self, ends: list[Task]) -> list[Task]:
        """Tasks for the operations that are stored. Each is decided after all of its users."""
        totals = self._totals()
        guards = [*map(self._guard, self.netlist.order), *(task.guard for task in ends)]
        always = {*totals, *self.wired.values(), *(guard.enable for guard in guards if guard)}
        costly: set[Op] = set()
        for op in self.netlist.order:
            if op not in self._scans and any(arg in self._scans for arg in op.args):
                always.add(op)
            inlined = op.size > 1 and op not in always and op not in self.stored
            if inlined and (isinstance(op, ops.Mul | ops.Lookup) or not costly.isdisjoint(op.args)):
                costly.add(op)

        # A use is a task, and the route by which that picks the elements.
        uses: dict[Op, set[tuple[Task, object]]] = defaultdict(set)
        for task in ends:
            uses[task.op.args[0] if task.updates else task.op].add((task, None))
        tasks, shown = [], {op: port.key for port, op in self.wired.items()}
        for op in reversed(self.netlist.order):
            if op in self.stored or isinstance(op, ops.Const):
                continue
            if isinstance(op, ops.Scan):
                every = set().union(*(uses[member] for member in self._scans[op]))
                uses.update({member: set(every) for member in self._scans[op]})
            if op in always or self._worth_storing(op, uses[op], costly=op in costly):
                self.stored[op] = Storage(op, "value", op.name or shown.get(op, "element"))
                tasks.append(Task(op, self.stored[op], self._guard(op), totals.get(op)))
                uses[op] = {(tasks[-1], None)}
            for place, arg in enumerate(op.args):
                if isinstance(op, ops.Elementwise | ops.Scan) or arg.size == 1:
                    uses[arg] |= uses[op]
                else:
                    repeats = 2 if isinstance(op, ops.View) and op.size > arg.size else 1
                    uses[arg] |= {
                        (task, (route, op, place, repeat))
                        for task, route in uses[op]
                        for repeat in range(repeats)
                    }
        return tasks[::-1]

    def _worth_storing(self, op: Op, uses: set[tuple[Task, object]], *, costly: bool) -> bool:
        if op in self._scans or is_wiring(op):
            return False
        if isinstance(op, ops.View) and (op.size > 1 or op.args[0].size == 1):
            return False
        if op.size == 1:
            return len(uses) > 1 or any(task.turns > 1 for task, _ in uses)
        if not costly:
            return len(uses) > _MOST_REPEATS
        guard = self._guard(op)
        return len(uses) > 1 or any(guard and task.guard != guard for task, _ in uses)

    def _totals(self) -> dict[Op, ops.Sum]:
        """Each sum, by the last operation that can be done in its own loop as each total ends."""
        place = {op: at for at, op in enumerate(self.netlist.order)}
        totals: dict[Op, ops.Sum] = {}
        claimed: set[Op] = set()
        for total in self.netlist.order:
            if not isinstance(total, ops.Sum) or total.args[0].size == total.size:
                continue
            chain: list[Op] = [total]
            length, waiting = 1, set(self.users[total])
            while total.size > 1 and waiting and None not in waiting:
                op = min(filter(None, waiting), key=place.__getitem__)
                alike = op.shape == total.shape and self._guard(op) == self._guard(total)
                if not (alike and isinstance(op, ops.Elementwise)):
                    break
                if op in claimed or op in self._scans:
                    break
                chain.append(op)
                waiting.remove(op)
                if not waiting:
                    length = len(chain)
                waiting.update(self.users[op])
            claimed.update(chain[:length])
            totals[chain[length - 1]] = total
        return totals

    def _reads(self, task: Task) -> set[Storage]:
        computes = self.stored.get(task.op) is task.storage
        roots = list(task.op.sources if computes else [task.op])
        if task.guard:
            roots.append(task.guard.enable)
        if task.storage.pointer:
            roots.append(task.storage.pointer)
        if task.storage.kind == "strobe":
            roots += self.wired.values()
        return {self.stored[op] for op in reachable(roots, self._sources) if op in self.stored}

    def _sources(self, op: Op) -> Iterable[Op]:
        """What reading an operation needs. A stored one is not computed again."""
        storage = self.stored.get(op)
        return filter(None, (storage.pointer, storage.filled)) if storage else op.sources


class _Unbiased(Rewriter):
    """Leaves each rounding to be done as a carry, which spares an adder as wide as a product."""

    def replacement(self, op: Op) -> Op | None:
        if not isinstance(op, ops.Rounded) or op.mode in ("floor", "stochastic"):
            return None
        args, exact = (op.exact, op.args[1]), op.exact
        return self.build.append(
            Rounding(
                args, op.shape, op.within, site=op.site, signal=op.signal, mode=op.mode, exact=exact
            )
        )
