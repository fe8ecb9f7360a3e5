"""Prints a datapath as one synthesizable SystemVerilog module."""

from collections.abc import Iterator
from itertools import groupby

from gammahw.codegen.constants import Constants, described, literal, typed
from gammahw.codegen.expressions import Expressions, part_select
from gammahw.codegen.folding.printer import print_folded
from gammahw.codegen.indexing import Where, index_text
from gammahw.codegen.layout import Block, Layout
from gammahw.codegen.netlist import Netlist, is_state_array
from gammahw.codegen.ports import Hardware
from gammahw.codegen.text import clocked, indented, module_text
from gammahw.errors import InputError
from gammahw.graph import ops
from gammahw.graph.affine import Affine, Shape
from gammahw.graph.ops import Op

MAX_ELEMENTS = 1 << 18
"""In one array. Each becomes its own logic."""

_HANDSHAKE = (
    "A sample is taken on a rising edge with in_valid and in_ready high, and nothing changes",
    "without one. Its results follow one clock later, with out_valid high for that clock.",
)


def print_module(hardware: Hardware, *, name: str | None = None) -> str:
    """The text of `NAME.sv`: folded if the hardware has a number of multipliers, else parallel.

    Raises:
        InputError: If an array has more than `MAX_ELEMENTS`.
    """
    if (size := max(op.size for op in hardware.program.ops)) > MAX_ELEMENTS:
        raise InputError(f"an array of {size:,} values is past the RTL's {MAX_ELEMENTS:,}")
    if hardware.multipliers:
        return print_folded(hardware, name or hardware.name)
    return _Printer(hardware, name or hardware.name).text()


class _Printer:
    def __init__(self, hardware: Hardware, name: str) -> None:
        self.hardware, self.name = hardware, name
        self.netlist = Netlist(hardware)
        self.layout = Layout(self.netlist)
        self.constants = Constants(self.layout.names)
        self.say = Expressions(self.constants, self.layout.wires, self.layout.local)
        self._sizes: dict[str, int] = {}
        self._genvars: set[str] = set()

    def text(self) -> str:
        state = ["", "// State"]
        for held in self.netlist.registers:
            kind = f"logic{typed(held.width, held.signed)}"
            if held.size > 1:
                kind = f"(* mem2reg *) {kind}"
            state.append(f"{kind} {held.name}{self._extent(held)};{described(held)}")
        state += ["", "assign in_ready = !rst;", "wire take = in_valid && in_ready;"]
        logic: list[str] = []
        after_scalars = False
        for block in self.layout.blocks:
            if block.shape or not after_scalars:
                logic.append("")
            logic += self._block(block)
            after_scalars = not (block.shape or block.stores)
        logic += [*self._outputs(), *self._properties()]
        sizes = [f"localparam int {name} = {size};" for name, size in self._sizes.items()]
        if self._genvars:
            sizes.append(f"genvar {', '.join(sorted(self._genvars))};")
        body = ["", *sizes, *self.constants.lines, *self.constants.tables, *state, *logic]
        return module_text(self.hardware, self.name, _HANDSHAKE, body)

    def _count(self, size: int) -> str:
        for name, value in self.hardware.sizes.items():
            if 0 <= size - value <= 2:
                self._sizes[name] = value
                return f"{name}+{size - value}".removesuffix("+0")
        return str(size)

    def _extent(self, op: Op) -> str:
        return f" [{'*'.join(self._count(n) for n in op.shape if n > 1)}]" if op.size > 1 else ""

    def _label(self, name: str, where: Where) -> str:
        """A name for the outermost loop over `where`, if there is one."""
        looped = any(isinstance(place, str) for place in where)
        return self.layout.names.fresh(f"g_{name}") if looped else ""

    def _loops(self, label: str, shape: Shape, where: Where, body: list[str]) -> list[str]:
        loops = [pair for pair in zip(shape, where, strict=True) if isinstance(pair[1], str)]
        for depth, (size, variable) in reversed(list(enumerate(loops))):
            bounds = f"{variable} = 0; {variable} < {self._count(size)}"
            scope = f"g_{variable}" if depth else label
            body = [f"for ({bounds}; {variable}++) begin : {scope}", *indented(body), "end"]
            self._genvars.add(str(variable))
        if loops:  # Quartus Lite needs these words, and each genvar declared apart.
            body = [f"generate {body[0]}", *body[1:-1], "end endgenerate"]
        return body

    def _each(self, name: str, shape: Shape, body: list[str]) -> list[str]:
        """`body` for every element of an array."""
        where = _variables(shape)
        return self._loops(self._label(name, where), shape, where, body)

    def _described(self, op: Op) -> str:
        return described(op, self.layout.note(op))

    def _block(self, block: Block) -> Iterator[str]:
        where, first = _variables(block.shape), next(iter(block.wires), None)
        for op in block.wires:
            if op.size > 1 and op not in self.layout.local:
                kind = typed(op.width, op.signed)
                yield f"wire{kind} {op.name}{self._extent(op)};{self._described(op)}"
        if isinstance(first, ops.Concatenate):
            yield from self._concatenation(first)
            return
        if isinstance(first, ops.DelayLine):
            yield from self._delay_line(first)
            return
        label = self._label((block.stores or block.wires[-1:])[0].name, where)
        body: list[str] = []
        for op in block.wires:
            body += (
                self._previous(op, label, where)
                if isinstance(op, ops.Previous)
                else self._wire(op, where)
            )
        updates = [self._update(register, where) for register in block.stores]
        for enable, group in groupby(updates, key=lambda update: update[0]):
            _, resets, changes = map(list, zip(*group, strict=True))
            body += clocked(resets, enable, changes)
        yield from self._loops(label, block.shape, where, body)

    def _concatenation(self, op: ops.Concatenate) -> Iterator[str]:
        start = 0
        for part in op.args:
            where, shape = _variables(part.shape), part.shape
            target = f"{op.name}[{index_text(Affine.flat(shape, start), where)}]"
            line = f"assign {target} = {self.say.cut(part, op.width, where)};"
            # Outside a loop, Icarus 11 leaves a word undriven that is a word of a register array.
            read = self.layout.leaves(part)
            if part.size == 1 and any(map(is_state_array, read)):
                where, shape = ["k"], (1,)
            yield from self._loops(self._label(op.name, where), shape, where, [line])
            start += part.size

    def _previous(self, op: ops.Previous, label: str, where: Where) -> Iterator[str]:
        """What a stage of a scan is fed: the result in the turn before of the loop `label`."""
        kind, (stage, *others) = typed(op.width, op.signed), where
        first = self.say.cut(op.args[0], op.width, others)
        if isinstance(stage, int):
            yield self._driven(op, where, first)
            return
        scopes = [f"{label}[{stage}-1]", *(f"g_{v}[{v}]" for v in others if isinstance(v, str))]
        before = ".".join([*scopes, op.following.name])
        if op.following.width != op.width:
            before = f"{op.width}'({before})"
        yield f"wire{kind} {op.name};{described(op)}"
        yield f"if ({stage} == 0) begin : g_first"
        yield f"  assign {op.name} = {first};"
        yield "end else begin : g_later"
        yield f"  assign {op.name} = {before};"
        yield "end"

    def _delay_line(self, line: ops.DelayLine) -> Iterator[str]:
        """A RAM, read a sample ahead. No reset clears it, so it is masked until it is full."""
        parts = "pointer", "following", "filled", "ram", "read"
        pointer, following, filled, ram, read = (
            self.layout.names.fresh(f"{line.name}_{part}") for part in parts
        )
        bits, where = (line.samples - 1).bit_length(), _variables(line.shape)
        last, one = (literal(number, bits, signed=False) for number in (line.samples - 1, 1))
        address, kind = typed(bits, signed=False), typed(line.width, line.signed)
        yield f"// A delay of {line.samples} samples"
        yield f"logic{address} {pointer};"
        yield f"logic {filled};"
        yield f"wire{address} {following} = {pointer} == {last} ? '0 : {pointer} + {one};"
        yield from clocked(
            [f"{pointer} <= '0;", f"{filled} <= 1'b0;"],
            "take",
            [f"{pointer} <= {following};", f"{filled} <= {filled} || {pointer} == {last};"],
        )
        zero = literal(0, line.width, line.signed)
        body = [
            f"logic{kind} {ram} [{line.samples}];",
            f"logic{kind} {read};",
            "always_ff @(posedge clk)",
            "  if (take) begin",
            f"    {ram}[{pointer}] <= {self.say.cut(line.args[0], line.width, where)};",
            f"    {read} <= {ram}[{following}];",
            "  end",
            self._driven(line, where, f"{filled} ? {read} : {zero}"),
        ]
        yield from self._each(line.name, line.shape, body)

    def _wire(self, op: Op, where: Where) -> Iterator[str]:
        if not isinstance(op, ops.Sum):
            yield self._driven(op, where, self.say.definition(op, where))
            return
        declared = self._element(op, where) != op.name
        total = self.layout.names.fresh(f"{op.name}_each") if declared else op.name
        term = self.say.cut(op.args[0], op.width, [*where, "i"])
        # The total is written once: chained blocks whose results glitch can hang Icarus 11.
        partial, count = self.layout.names.fresh(f"{op.name}_partial"), op.args[0].shape[-1]
        comment = "" if declared else described(op)
        kind, result = typed(op.width, op.signed), partial
        if not declared and (wrap := self.layout.sole_wrap(op)) and wrap.width < op.width:
            result = f"{wrap.width}'({partial})"
            yield f"logic{kind} {partial};{comment}"
            yield f"logic{typed(wrap.width, op.signed)} {total};  // its low bits"
        else:
            yield f"logic{kind} {total}, {partial};{comment}"
        yield "always_comb begin"
        yield f"  {partial} = '0;"
        yield f"  for (int i = 0; i < {self._count(count)}; i++) {partial} += {term};"
        yield f"  {total} = {result};"
        yield "end"
        if declared:
            yield self._driven(op, where, total)

    def _driven(self, op: Op, where: Where, value: str) -> str:
        """The statement of an element of a declared array, or of a wire that it declares."""
        target = self._element(op, where)
        if target != op.name:
            return f"assign {target} = {value};"
        return f"wire{typed(op.width, op.signed)} {target} = {value};{self._described(op)}"

    def _element(self, op: Op, where: Where) -> str:
        return self.say.element(op, Affine.flat(op.shape), where)

    def _update(self, held: ops.Register, where: Where) -> tuple[str, str, str]:
        """A register's enable, and its assignments on a reset and on that enable."""
        enable, value = "take", held.following
        if (
            isinstance(value, ops.Select)
            and value not in self.layout.wires
            and held in value.args[1:]
        ):
            condition, chosen, otherwise = value.args
            test = self.say.condition(condition, where)
            enable += f" && !{test}" if chosen is held else f" && {test}"
            value = otherwise if chosen is held else chosen
        first = "'0"
        if held.initial.any():
            first = self.say.cut(self.constants.initial(held), held.width, where)
        target = self._element(held, where)
        return (
            enable,
            f"{target} <= {first};",
            f"{target} <= {self.say.cut(value, held.width, where)};",
        )

    def _outputs(self) -> Iterator[str]:
        yield from ("", "// The row of the sample just taken, as it was before the state changed")
        strobe = "take"
        if self.netlist.valid:
            strobe = "emit"
            yield f"wire emit = take && {self.say.condition(self.netlist.valid, ())};"
        yield f"always_ff @(posedge clk) out_valid <= {strobe};"
        resets, updates, arrays = list[str](), list[str](), list[str]()
        for port, op in self.netlist.outputs.items():
            where, target = _variables(port.shape), port.name
            if port.shape:
                target = part_select(
                    port.name, index_text(Affine.flat(port.shape), where), port.bits
                )
            value = self.say.cut(op, port.bits, where)
            reset, update = [f"{target} <= '0;"], [f"{target} <= {value};"]
            if isinstance(op, ops.Const):
                body = [f"assign {target} = {value};"]
            elif port.shape:
                body = clocked(reset, strobe, update)
            else:
                resets, updates, body = resets + reset, updates + update, []
            arrays += self._each(port.name, port.shape, body)
        yield from (*clocked(resets, strobe, updates), *arrays)

    def _properties(self) -> Iterator[str]:
        """That each clamped register stays within its limits, for a formal tool."""
        clamped = [held for held in self.netlist.registers if held.clamped]
        if not clamped:
            return
        yield from ("", "`ifdef FORMAL", "logic was_reset = 1'b0;")
        yield "always_ff @(posedge clk) if (rst) was_reset <= 1'b1;"
        for held in clamped:
            where = _variables(held.shape)
            value = self._element(held, where)
            low, high = (literal(end, held.width, end < 0) for end in (held.low, held.high))
            claim = f"always_comb if (was_reset) assert ({value} >= {low} && {high} >= {value});"
            yield from self._each(f"{held.name}_clamp", held.shape, [claim])
        yield "`endif"


def _variables(shape: Shape) -> list[str | int]:
    """A loop variable for each axis that is longer than 1."""
    names = ["j", "k", "m", "n", *(f"n{axis}" for axis in range(4, len(shape)))]
    places = zip(["k"] if len(shape) == 1 else names, shape, strict=False)
    return [name if size > 1 else 0 for name, size in places]
