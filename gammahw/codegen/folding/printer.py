"""Prints a schedule as one synthesizable SystemVerilog module."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from gammahw.codegen.constants import Constants, described, literal, typed
from gammahw.codegen.expressions import part_select
from gammahw.codegen.folding import nodes
from gammahw.codegen.folding.arithmetic import Arithmetic, Signal
from gammahw.codegen.folding.nodes import Node
from gammahw.codegen.folding.schedule import Schedule, schedule
from gammahw.codegen.folding.sequencer import Sequencer, Turns
from gammahw.codegen.folding.stages import Stages
from gammahw.codegen.folding.tasks import Storage
from gammahw.codegen.layout import Names
from gammahw.codegen.ports import Hardware
from gammahw.codegen.text import clocked, indented, module_text
from gammahw.graph import ops
from gammahw.graph.builder import Builder
from gammahw.graph.ops import Op

_NO_COLLISIONS = 'no_rw_check, ramstyle = "no_rw_check"'
"""Tells Yosys and Quartus that no word is needed on the clock on which it is written."""
_MOST_BLOCK_RAMS = 8
"""How many of the largest arrays ask for a block RAM. Yosys builds short ones from logic cells."""

Place = tuple[Stages, Node]
"""A node, with the text of its loop."""


def print_folded(hardware: Hardware, name: str) -> str:
    """The text of a module that shares at most `hardware.multipliers` multipliers."""
    return _Printer(hardware).text(name)


def table(plan: Schedule) -> list[list[str]]:
    """The schedule: a row of headings, then one for each loop and scalar. No column is empty."""
    rows = [
        [
            f"{step.first}-{step.last}" if step.last > step.first else str(step.first),
            str(step.turns) if step.interval else "",
            str(step.interval or ""),
            str(step.products or ""),
            step.when,
            ", ".join(step.results),
        ]
        for step in plan.steps()
    ]
    headings = ["Clocks", "Turns", "Every", "Products", "Only if", "Stores"]
    shown = [at for at in range(len(headings)) if any(row[at] for row in rows)]
    return [[row[at] for at in shown] for row in (headings, *rows)]


def _timing(plan: Schedule) -> Iterator[str]:
    most = "at most " if plan.skips else ""
    yield from textwrap.wrap(
        "A sample is taken on a rising edge with in_valid and in_ready high. Its results follow "
        f"{most}{plan.latency} clocks later, with out_valid high for one clock, and stay until the "
        f"next sample is taken. That can be {most}{plan.clocks} clocks after this one: in_ready is "
        "low in between, and while the RAMs are cleared after a reset.",
        97,
    )
    yield ""
    yield "The schedule. Clock 0 follows the edge that takes the sample. A loop starts a turn every"
    yield f"so many clocks, with that many products in each. Multipliers: {len(plan.multipliers)}."
    yield ""
    rows = table(plan)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        head = "".join(f"  {cell:{width}}" for cell, width in zip(row[:-1], widths, strict=False))
        yield from textwrap.wrap(
            row[-1], 97, initial_indent=f"{head}  ", subsequent_indent=" " * (len(head) + 2)
        )
    yield ""


class _Printer:
    def __init__(self, hardware: Hardware) -> None:
        self.hardware, self.plan = hardware, schedule(hardware)
        self.names = Names()
        constants = [op.name for op in self.plan.tasks.netlist.order if isinstance(op, ops.Const)]
        for name in (*hardware.ports, *constants, "step", "busy", "clearing", "cleared", "unused"):
            self.names.fresh(name)
        self.constants = Constants(self.names)
        self.say = Arithmetic(self.constants)
        self.registers = {
            storage: storage.name
            if storage.kind in ("output", "strobe")
            else self.names.fresh(storage.name)
            for storage in self.plan.storage
        }
        cleared = [each.words for each in self.registers if each.starts_from and each.words > 1]
        self.sequencer = Sequencer(self.plan, self.names, self.registers, max(cleared, default=0))
        self._words: dict[Storage, Op] = {}
        self._products = [self._product(unit) for unit in range(len(self.plan.multipliers))]
        self.loops: list[Stages] = []
        self._users: dict[Storage | int, list[Place]] = defaultdict(list)
        """The nodes that use each storage, and each multiplier by its number."""
        for loop in self.plan.loops:
            label = self.names.fresh(f"loop{loop.start}") if loop.turns > 1 else ""
            stages = Stages(
                Turns(loop, label, self.sequencer), self.say, self.registers, self._shared
            )
            self.loops.append(stages)
            for node in loop.nodes:
                if isinstance(node, nodes.Product):
                    self._users[node.unit].append((stages, node))
                elif isinstance(node, nodes.Read | nodes.Write):
                    self._users[node.storage].append((stages, node))

    def _product(self, unit: int) -> Op:
        """A multiplier's result, which holds any of its products and either operand."""
        every = (node for loop in self.plan.loops for node in loop.nodes)
        own = [
            node.op.bits for node in every if isinstance(node, nodes.Product) and node.unit == unit
        ]
        half, build = 1 << max(*own, *self.plan.multipliers[unit].bits) - 1, Builder(1, fixed=True)
        word = ops.Copy((), (), (build.each(-half), build.each(half - 1)))
        return Signal.like(word, self.names.fresh(f"multiplier{unit}"))

    def _shared(self, node: nodes.Product | nodes.Read) -> Op:
        if isinstance(node, nodes.Product):
            return self._products[node.unit]
        if node.storage not in self._words:
            name = self.names.fresh(f"{self.registers[node.storage]}_word")
            self._words[node.storage] = Signal.like(node.op, name)
        return self._words[node.storage]

    def text(self, name: str) -> str:
        # The control is printed last, when all that it must provide is known.
        stages = [loop.lines() for loop in self.loops]
        scalars = [list(self._scalars(loop)) for loop in self.loops]
        shared = [*self._multipliers(), *self._arrays(), *self._wired()]
        logic: list[str] = []
        for loop, own, stores in zip(self.loops, stages, scalars, strict=True):
            logic += ["", *self._heading(loop), *loop.turns.lines(), *own, *stores]
        declared = [*self._declarations(), "", *self.sequencer.lines(), *self._captures()]
        if unused := self.say.partly_used:
            shared += ["", "// These have high bits that nothing needs."]
            shared += [f"wire unused = &{{1'b0, {', '.join(unused)}}};"]
        body = ["", *self.constants.lines, *self.constants.tables, *declared, *logic, *shared]
        return module_text(self.hardware, name, list(_timing(self.plan)), body)

    def _heading(self, stages: Stages) -> list[str]:
        loop = stages.loop
        stores = ", ".join(self.registers[storage] for storage in loop.stores)
        when = (
            f"Clocks {loop.start} to {loop.end}" if loop.end > loop.start else f"Clock {loop.end}"
        )
        turns = f", in {loop.turns} turns" if loop.turns > 1 else ""
        return [f"// {line}" for line in textwrap.wrap(f"{when}{turns}: {stores}", 94)]

    def _declarations(self) -> Iterator[str]:
        titles = {"input": "The sample", "state": "State", "value": "Values that last for a sample"}
        arrays = [s for s in self.registers if s.words > 1 and s.kind in ("state", "value")]
        largest = sorted(arrays, key=lambda s: -s.words * s.op.width)[:_MOST_BLOCK_RAMS]
        for kind, title in titles.items():
            if group := [storage for storage in self.registers if storage.kind == kind]:
                yield from ("", f"// {title}")
            for storage in group:
                op, name = storage.op, self.registers[storage]
                word = f"logic{typed(op.width, op.signed)}"
                if storage.words == 1:
                    yield f"{word} {name};{described(op)}"
                elif kind == "input":
                    yield f"logic [{op.size}*{op.width}-1:0] {name};{described(op)}"
                else:
                    style = 'ram_style = "block", ' if storage in largest else ""
                    yield f"(* {style}{_NO_COLLISIONS} *)"
                    yield f"{word} {name} [{storage.words}];{described(op)}"
        if self._words or self._products:
            yield from ("", "// The last word read from each array, and each multiplier's product")
        for op in (*self._words.values(), *self._products):
            yield f"logic{typed(op.width, op.signed)} {op.name};"

    def _captures(self) -> Iterator[str]:
        lines = [
            f"{name} <= {storage.port.name};"
            for storage, name in self.registers.items()
            if storage.kind == "input" and storage.port
        ]
        if lines:
            yield from ("always_ff @(posedge clk)", "  if (take) begin")
            yield from (*indented(indented(lines)), "  end")

    def _scalars(self, stages: Stages) -> Iterator[str]:
        """A loop's stores into registers and ports."""
        for node in stages.loop.nodes:
            if not isinstance(node, nodes.Write):
                continue
            storage, name, port = node.storage, self.registers[node.storage], node.storage.port
            if storage.words > 1 and port is None:
                continue
            enable = stages.enable(node, 1)
            value = stages.argument(node, 0, port.bits if port else node.op.width)
            if port and port.count > 1:
                value = f"{{{value}, {name}[{port.width - 1}:{port.bits}]}}"
            if storage.kind == "strobe":
                due = "" if value == "1'b1" else f" && ({value})"
                yield f"always_ff @(posedge clk) out_valid <= !rst && {enable}{due};"
            elif held := storage.starts_from:
                first = "'0"
                if held.initial.any():
                    first = self.say.cut(
                        self.constants.initial(held), held.width, [0] * len(held.shape)
                    )
                yield from clocked([f"{name} <= {first};"], enable, [f"{name} <= {value};"])
            else:
                yield from ("always_ff @(posedge clk)", f"  if ({enable}) {name} <= {value};")

    def _multipliers(self) -> Iterator[str]:
        for unit, product in enumerate(self._products):
            operands = [self.names.fresh(f"{product.name}_{side}") for side in "ab"]
            yield from ("", f"// Multiplier {unit}")
            updates = []
            for side, bits in enumerate(self.plan.multipliers[unit].bits):
                yield f"logic{typed(bits, signed=True)} {operands[side]};"
                options = [
                    (stages, node, stages.argument(node, side, bits))
                    for stages, node in self._users[unit]
                ]
                updates.append(f"{operands[side]} <= {self._multiplexer(options)};")
            # With an enable, Yosys takes an iCE40 DSP's output register, and not the one half way.
            updates.append(f"if (busy) {product.name} <= {' * '.join(operands)};")
            yield "always_ff @(posedge clk) begin"
            yield from indented(updates)
            yield "end"

    def _multiplexer(self, options: Sequence[tuple[Stages, Node, str]]) -> str:
        """The value of whichever node has a turn. Equal values share an input."""
        users: dict[str, list[Place]] = defaultdict(list)
        for stages, node, value in options:
            users[value].append((stages, node))
        *tested, last = users
        text = ""
        for value in tested:
            condition = " || ".join(
                stages.turns.active(node.stage) for stages, node in users[value]
            )
            text += f"{condition} ? {value} : "
        return text + last

    def _arrays(self) -> Iterator[str]:
        for storage, name in self.registers.items():
            if storage.words > 1 and storage.kind != "output":
                yield from ("", f"// The ports of {name}", *self._write_port(storage))
                if storage in self._words:  # a view may leave out all of an array
                    yield from self._read_port(storage)

    def _read_port(self, storage: Storage) -> Iterator[str]:
        name, word = self.registers[storage], self._words[storage]
        bits = (storage.words - 1).bit_length()
        reads = [place for place in self._users[storage] if isinstance(place[1], nodes.Read)]
        options = [(stages, node, stages.argument(node, 0, bits)) for stages, node in reads]
        address = self.names.fresh(f"{name}_read_at")
        yield f"wire{typed(bits, signed=False)} {address} = {self._multiplexer(options)};"
        value = f"{name}[{address}]"
        if storage.kind == "input":
            value = part_select(name, address, word.width)
        enable = " || ".join(stages.turns.active(node.stage) for stages, node in reads)
        yield from ("always_ff @(posedge clk)", f"  if ({enable}) {word.name} <= {value};")

    def _write_port(self, storage: Storage) -> Iterator[str]:
        name, op = self.registers[storage], storage.op
        bits = (storage.words - 1).bit_length()
        for stages, node in self._users[storage]:
            if not isinstance(node, nodes.Write):
                continue
            enable = stages.enable(node, 1)
            value, address = stages.argument(node, 0, op.width), stages.argument(node, 2, bits)
            if held := storage.starts_from:
                spare = self.sequencer.clear_bits > bits
                place = f"cleared[{bits - 1}:0]" if spare else "cleared"
                enable = f"clearing || ({enable})" if " " in enable else f"clearing || {enable}"
                address = f"clearing ? {place} : {address}"
                value = f"clearing ? {self._first_value(held, place)} : {value}"
            at = self.names.fresh(f"{name}_write_at")
            yield f"wire{typed(bits, signed=False)} {at} = {address};"
            yield from ("always_ff @(posedge clk)", f"  if ({enable}) {name}[{at}] <= {value};")

    def _first_value(self, held: ops.Register, place: str) -> str:
        """What a reset puts in the word `place` of a RAM."""
        first = self.constants.initial(held)
        codes = np.unique(first.values[0])
        if len(codes) == 1:
            return literal(codes[0], held.width, held.signed)
        self.constants.declare(first)
        return part_select(first.name, place, held.width)

    def _wired(self) -> Iterator[str]:
        if self.plan.tasks.wired:
            yield ""
        for port, op in self.plan.tasks.wired.items():
            if isinstance(op, ops.Const):
                codes = op.values[0].tolist()[::-1]
                items = ", ".join(literal(code, port.bits, port.signed) for code in codes)
                value = f"{{{items}}}" if len(codes) > 1 else items
            else:
                register = Signal.like(op, self.registers[self.plan.tasks.stored[op]])
                value = self.say.cut(register, port.bits, ())
            yield f"assign {port.name} = {value};"
