"""The schedule of one sample: when each loop starts, and on which multipliers it runs."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby

import numpy as np

from gammahw.arrays import Ints
from gammahw.codegen.folding import nodes
from gammahw.codegen.folding.fusion import fuse
from gammahw.codegen.folding.nodes import IDLE, Loop, Node, Use
from gammahw.codegen.folding.pipeline import pipeline
from gammahw.codegen.folding.tasks import Storage, Tasks
from gammahw.codegen.ports import Hardware
from gammahw.graph.rates import Rate


@dataclass(eq=False)
class Multiplier:
    """A shared multiplier: its two operands' signed widths and sources, and its busy clocks."""

    bits: list[int] = field(default_factory=lambda: [0, 0])
    sources: tuple[set[object], set[object]] = field(default_factory=lambda: (set(), set()))
    busy: set[int] = field(default_factory=set)

    def cost(self, operands: list[Use]) -> tuple[int, int]:
        """What taking on a product adds: inputs to its multiplexers, and then area."""
        a, b = (max(n, use.node.op.bits) for n, use in zip(self.bits, operands, strict=True))
        pairs = zip(self.sources, operands, strict=True)
        inputs = sum(bool(known) and _source(use) not in known for known, use in pairs)
        return inputs, a * b - self.bits[0] * self.bits[1]

    def take(self, operands: list[Use], clocks: range) -> None:
        for side, use in enumerate(operands):
            self.bits[side] = max(self.bits[side], use.node.op.bits, 2)
            self.sources[side].add(_source(use))
        self.busy.update(clocks)


def _source(use: Use) -> object:
    return use.node.storage if isinstance(use.node, nodes.Held | nodes.Read) else use.node


@dataclass(frozen=True)
class Skip:
    """At the clock `at`, the sequence goes on to the clock `to` unless `guard` is 1."""

    at: int
    to: int
    guard: Rate


@dataclass(frozen=True)
class Step:
    """A row of the schedule's table: a loop, or a scalar with one turn."""

    first: int
    last: int
    turns: int
    interval: int | None
    products: int
    results: tuple[str, ...]
    when: str


@dataclass(frozen=True, eq=False)
class Schedule:
    """The loops of a sample. Clock 0 follows the one on which the sample is taken.

    Attributes:
        last: The clock on which the work ends, and the next sample can be taken.
        skips: The parts that run only on some samples.
    """

    tasks: Tasks
    loops: list[Loop]
    multipliers: list[Multiplier]
    skips: list[Skip]
    last: int

    @property
    def clocks(self) -> int:
        """The most clocks from one sample to the next."""
        return self.last + 1

    @property
    def mean_clocks(self) -> float:
        """The clocks of a sample on average, if each guard is 1 as often as it can be."""
        spared = ((skip.to - skip.at - 1) * (1 - skip.guard.fraction) for skip in self.skips)
        return float(self.clocks - sum(spared))

    @property
    def latency(self) -> int:
        """The most clocks from taking a sample to its `out_valid`."""
        return next(loop.end for loop in self.loops if loop.stores[0].kind == "strobe") + 2

    @property
    def storage(self) -> list[Storage]:
        """All that is read or written, in the order of the program."""
        used = {storage for loop in self.loops for storage in loop.stores}
        inputs = [each for each in self.tasks.stored.values() if each.kind == "input"]
        return [*inputs, *(task.storage for task in self.tasks.all if task.storage in used)]

    def steps(self) -> list[Step]:
        return [
            Step(
                loop.start,
                loop.end,
                loop.turns,
                loop.interval if loop.turns > 1 else None,
                sum(isinstance(node, nodes.Product) for node in loop.nodes),
                tuple(storage.name for storage in loop.stores),
                self.tasks.stored[loop.guard.enable].name if loop.guard else "",
            )
            for loop in self.loops
        ]


@lru_cache(maxsize=16)
def schedule(hardware: Hardware) -> Schedule:
    """The schedule of a module that has at most `hardware.multipliers` multipliers."""
    assert hardware.multipliers
    tasks = Tasks(hardware)
    loops = fuse(tasks)
    products = [node for loop in loops for node in loop.nodes if isinstance(node, nodes.Product)]
    for product in products:
        product.sharing = -(-len(products) // hardware.multipliers)
    placer = _Placer(tasks, hardware.multipliers)
    skips: list[Skip] = []
    last = -1
    for guard, group in groupby(loops, key=lambda loop: loop.guard):
        # The first clock of a part is for deciding on it, or for arriving after a skip.
        opening = last + 1 if guard or skips else -1
        for loop in group:
            pipeline(loop, hardware.multipliers)
            placer.place(loop, opening + 1)
            last = max(last, loop.end)
        if guard:
            skips.append(Skip(opening, last + 1, guard))
    placer.keep_words()
    used = [unit for unit in placer.multipliers if unit.busy]
    made = Schedule(tasks, sorted(loops, key=lambda loop: loop.start), used, skips, last)
    return replace(made, last=max(last, made.latency - 1, *(skip.to + 1 for skip in skips)))


def clocks_per_sample(hardware: Hardware) -> int:
    """The most clocks from one sample to the next, in the folded or the parallel form."""
    return schedule(hardware).clocks if hardware.multipliers else 1


class _Placer:
    """Starts each loop as early as its data and the free multipliers and RAM ports allow."""

    def __init__(self, tasks: Tasks, multipliers: int) -> None:
        self.most = multipliers
        self.multipliers: list[Multiplier] = []
        self._shown = next(task.reads for task in tasks.all if task.storage.kind == "strobe")
        self._ports: dict[Storage, set[int]] = defaultdict(set)
        self._reads: list[tuple[Loop, nodes.Read]] = []
        # For each element, the first clock on which it may be read, and on which overwritten.
        self._readable: dict[Storage, Ints] = {}
        self._writable: dict[Storage, Ints] = {}

    def place(self, loop: Loop, earliest: int) -> None:
        loop.start = 0
        for storage, elements, clocks, writes in self._accesses(loop):
            limits = (self._writable if writes else self._readable).get(storage)
            if limits is not None:
                earliest = max(earliest, int((limits[elements] - clocks).max()))
        loop.start = earliest
        while not self._book(loop):
            loop.start += 1
        for storage, elements, clocks, writes in self._accesses(loop):
            limits = (self._readable if writes else self._writable).setdefault(
                storage, np.zeros(storage.op.size, np.int64)
            )
            # A register may be overwritten on the clock of its last use, but a RAM's word may not.
            np.maximum.at(limits, elements, clocks + (writes or storage.words > 1))

    def _accesses(self, loop: Loop) -> Iterator[tuple[Storage, Ints, Ints, bool]]:
        """Each storage that a loop touches, the elements, their clocks, and whether it writes."""
        for node in loop.nodes:
            clocks = np.array(loop.clocks(node))
            for source, _ in node.leaves():
                if isinstance(source, nodes.Held):
                    yield source.storage, np.zeros_like(clocks), clocks, False
            if isinstance(node, nodes.Read | nodes.Write | nodes.Accumulate) and node.storage:
                used, writes = node.elements != IDLE, not isinstance(node, nodes.Read)
                yield node.storage, node.elements[used], clocks[used], writes
                if node.storage.kind == "strobe":
                    for shown in self._shown:
                        yield shown, np.arange(shown.op.size), clocks, False

    def _book(self, loop: Loop) -> bool:
        """Reserve what a loop shares with others, if all of that is free at its `start`."""
        reads = [node for node in loop.nodes if isinstance(node, nodes.Read)]
        if not all(self._ports[read.storage].isdisjoint(loop.clocks(read)) for read in reads):
            return False
        products = [node for node in loop.nodes if isinstance(node, nodes.Product)]
        spare = min(len(products), self.most - len(self.multipliers))
        units = [*self.multipliers, *(Multiplier() for _ in range(spare))]
        chosen: dict[Node, Multiplier] = {}
        for product in products:
            slot = product.stage % loop.interval
            taken = [unit for other, unit in chosen.items() if other.stage % loop.interval == slot]
            free = [u for u in units if u not in taken and u.busy.isdisjoint(loop.clocks(product))]
            if not free:
                return False
            orders = product.args, product.args[::-1]
            chosen[product] = min(
                free, key=lambda u: (min(map(u.cost, orders))[0], u in chosen.values())
            )
        for product in products:
            unit = chosen[product]
            if unit not in self.multipliers:
                self.multipliers.append(unit)
            product.unit = self.multipliers.index(unit)
            product.args = min(product.args, product.args[::-1], key=lambda o: unit.cost(o)[::-1])
            unit.take(product.args, loop.clocks(product))
        for read in reads:
            self._ports[read.storage].update(loop.clocks(read))
            self._reads.append((loop, read))
        return True

    def keep_words(self) -> None:
        """Note how long each word stays on its RAM's port, where it needs no register."""
        ordered = {storage: sorted(clocks) for storage, clocks in self._ports.items()}
        for loop, read in self._reads:
            clocks, read.lasts = ordered[read.storage], loop.interval
            for clock in loop.clocks(read):
                if (following := bisect_right(clocks, clock)) < len(clocks):
                    read.lasts = min(read.lasts, clocks[following] - clock)
