"""Prints a datapath as one synthesizable SystemVerilog module."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from gammahw.codegen.constants import Constants, described, typed
from gammahw.codegen.expressions import Expressions, part_select
from gammahw.codegen.indexing import Affine, Where
from gammahw.codegen.layout import Block, Layout, Store
from gammahw.codegen.nets import Net, Nets, constant, is_literal
from gammahw.codegen.ports import Hardware, Port
from gammahw.errors import InputError
from gammahw.graph.nodes import Shape

MAX_ELEMENTS = 1 << 18
"""In one array. Each becomes its own logic."""

_COLUMNS = 100
_HANDSHAKE = (
    "A sample is taken on a rising edge with in_valid and in_ready high, and nothing changes",
    "without one. Its results follow one clock later, with out_valid high for that clock.",
    "Data ports carry raw codes; an array is flat, with element 0 in the low bits.",
    "In Qi.f the sign counts in i. Every wire is as wide as the values that it can hold.",
)


def print_module(hardware: Hardware, *, name: str | None = None) -> str:
    """The text of `NAME.sv`."""
    return _Printer(hardware, name or hardware.name).text()


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" if line else "" for line in lines]


def _folded(line: str) -> list[str]:
    """A long statement over several lines: broken after its `=`, then between its choices."""
    if len(line) <= _COLUMNS or line.lstrip().startswith("//"):
        return [line]
    code, mark, comment = line.partition("  //")
    sign = " <= " if " <= " in code else " = "
    head, _, rest = code.partition(sign)
    if not rest or head.lstrip().startswith(("for", "localparam")) or code.count(";") > 1:
        return [line]
    margin = " " * (len(line) - len(line.lstrip()) + 4)
    if len(margin + rest) > _COLUMNS and " ? " in rest:
        parts = rest.replace(" : ", " :\n").split("\n")
    else:
        glued = rest.replace(" +: ", "\0+:\0")
        for operator in ("+", "-", "*", ">>>", ">>", "<<<", "<<"):
            glued = glued.replace(f" {operator} ", f" {operator}\0")
        wrapped = textwrap.wrap(
            glued, _COLUMNS - len(margin), break_long_words=False, break_on_hyphens=False
        )
        parts = [part.replace("\0", " ") for part in wrapped]
    return [head + sign.rstrip() + mark + comment, *(margin + part for part in parts)]


class _Printer:
    def __init__(self, hardware: Hardware, name: str) -> None:
        if (size := max(op.size for op in hardware.program.ops)) > MAX_ELEMENTS:
            raise InputError(f"an array of {size:,} values is past the RTL's {MAX_ELEMENTS:,}")
        self.hardware, self.name = hardware, name
        self.nets = Nets(hardware)
        self.layout = Layout(self.nets)
        self.constants = Constants(self.layout.names)
        self.say = Expressions(self.layout, self.constants)
        self._sizes: dict[str, int] = {}

    def text(self) -> str:
        state = ["", "// State"]
        for held in self.nets.following:
            kind = f"{'(* mem2reg *) ' * (held.size > 1)}logic{typed(held.bits, held.signed)}"
            state.append(f"{kind} {held.name}{self._extent(held)};{described(held)}")
        state += ["", "assign in_ready = !rst;", "wire take = in_valid && in_ready;"]
        logic: list[str] = []
        after_scalars = False
        for block in self.layout.blocks:
            logic += [""] * (bool(block.shape) or not after_scalars) + list(self._block(block))
            after_scalars = not (block.shape or block.stores)
        logic += [*self._outputs(), *self._properties()]
        sizes = [f"localparam int {name} = {size};" for name, size in self._sizes.items()]
        body = ["", *sizes, *self.constants.lines, *self.constants.tables, *state, *logic]
        head = [f"// {line}".rstrip() for line in (*self.hardware.about, "", *_HANDSHAKE)]
        lines = [*head, "", f"module {self.name} (", *self._ports(), ");", *_indented(body)]
        return "\n".join(part for line in [*lines, "", "endmodule\n"] for part in _folded(line))

    def _ports(self) -> list[str]:
        def row(direction: str, port: Port) -> tuple[str, str, str, str]:
            kind = typed(port.width, port.signed and not port.shape)
            if port.shape:
                kind = f" [{port.count}*{port.bits}-1:0]"
            less = f", the sample less {port.offset:g}" if port.offset else ""
            return direction, kind, port.name, port.format + less if port.width > 1 else ""

        rows = [
            ("input", "", "clk", ""),
            ("input", "", "rst", "synchronous, high"),
            ("input", "", "in_valid", ""),
            ("output", "", "in_ready", ""),
            *(row("input", port) for port in self.hardware.inputs),
            ("output", "", "out_valid", ""),
            *(row("output", port) for port in self.hardware.outputs),
        ]
        kinds, names = (max(len(each[at]) for each in rows) for at in (1, 2))
        return [
            f"  {direction:6} logic{kind:{kinds}} {name + ',' * (at < len(rows)):{names + 1}}"
            f"{'  // ' * bool(comment)}{comment}".rstrip()
            for at, (direction, kind, name, comment) in enumerate(rows, 1)
        ]

    def _count(self, size: int) -> str:
        for name, value in self.hardware.sizes.items():
            if 0 <= size - value <= 2:
                self._sizes[name] = value
                return f"{name}+{size - value}".removesuffix("+0")
        return str(size)

    def _extent(self, net: Net) -> str:
        return f" [{'*'.join(self._count(n) for n in net.shape if n > 1)}]" if net.size > 1 else ""

    def _loops(self, name: str, spans: Sequence[range], where: Where, body: list[str]) -> list[str]:
        loops = [pair for pair in zip(spans, where, strict=True) if isinstance(pair[1], str)]
        for depth, (span, variable) in reversed(list(enumerate(loops))):
            label = f"g_{variable}" if depth else self.layout.names.fresh(f"g_{name}")
            bounds = f"{variable} = {span.start}; {variable} < {self._count(span.stop)}"
            head = f"for (genvar {bounds}; {variable}++) begin : {label}"
            body = [head, *_indented(body), "end"]
        return body

    def _block(self, block: Block) -> Iterator[str]:
        where = _variables(block.shape)
        for net in block.wires:
            if net.size > 1 and net not in self.layout.local:
                kind = typed(net.bits, net.signed)
                yield f"wire{kind} {net.name}{self._extent(net)};{described(net)}"
        if block.wires and block.wires[0].kind == "join":
            yield from self._join(block.wires[0])
            return
        body = [line for net in block.wires for line in self._wire(net, where)]
        updates = [self._update(store, where) for store in block.stores]
        for enable, group in groupby(updates, key=lambda update: update[0]):
            _, resets, changes = map(list, zip(*group, strict=True))
            body += _clocked(resets, enable, changes)
        last = block.stores[0].target if block.stores else block.wires[-1]
        yield from self._loops(last.name, [range(size) for size in block.shape], where, body)

    def _join(self, net: Net) -> Iterator[str]:
        shape = net.attrs["loops"]
        for view, piece in zip(net.args, net.attrs["pieces"], strict=True):
            names = zip(_variables(shape), piece.ranges, strict=True)
            # Outside a loop, Icarus 11 leaves a word undriven that is a word of a register array.
            loops = view.args[0].kind == "register" and view.args[0].size > 1
            where = [name if len(span) > 1 or loops else span.start for name, span in names]
            target = f"{net.name}[{Affine.flat(shape).text(where)}]"
            line = f"assign {target} = {self.say.cut(view, net.bits, where)};"
            yield from self._loops(net.name, piece.ranges, where, [line])

    def _wire(self, net: Net, where: Where) -> Iterator[str]:
        kind, target = typed(net.bits, net.signed), self._element(net, where)
        declared = target != net.name
        if net.kind == "sum":
            total = self.layout.names.fresh(f"{net.name}_each") if declared else net.name
            term = self.say.cut(net.args[0], net.bits, [*where, "i"])
            yield f"logic{kind} {total};{'' if declared else described(net)}"
            yield "always_comb begin"
            yield f"  {total} = '0;"
            count = self._count(net.args[0].shape[-1])
            yield f"  for (int i = 0; i < {count}; i++) {total} += {term};"
            yield "end"
            yield from [f"assign {target} = {total};"] * declared
        elif declared:
            yield f"assign {target} = {self.say.definition(net, where)};"
        else:
            yield f"wire{kind} {target} = {self.say.definition(net, where)};{described(net)}"

    def _element(self, net: Net, where: Where) -> str:
        return self.say.element(net, Affine.flat(net.shape), where)

    def _update(self, store: Store, where: Where) -> tuple[str, str, str]:
        """A register's enable, and its assignments on a reset and on that enable."""
        enable, value = "take", store.value
        if value.kind == "select" and value not in self.layout.wires and store.target in value.args:
            holds = value.args[1] is store.target
            enable += f" && {'!' * holds}{self.say.condition(value.args[0], where)}"
            value = value.args[1 + holds]
        held, start = store.target, store.target.attrs["initial"]
        if is_literal(start, 0):
            first = "'0"
        else:
            start.low, start.high = held.low, held.high
            start = self.constants.named(f"{held.name}_init", start, held.fraction)
            first = self.say.cut(start, held.bits, where)
        target = self._element(held, where)
        return (
            enable,
            f"{target} <= {first};",
            f"{target} <= {self.say.cut(value, held.bits, where)};",
        )

    def _outputs(self) -> Iterator[str]:
        yield from ("", "// The row of the sample just taken, as it was before the state changed")
        strobe = "take"
        if self.nets.valid:
            strobe = "emit"
            yield f"wire emit = take && {self.say.condition(self.nets.valid, ())};"
        yield f"always_ff @(posedge clk) out_valid <= {strobe};"
        resets, updates, arrays = list[str](), list[str](), list[str]()
        for port, net in self.nets.outputs.items():
            where, target = _variables(port.shape), port.name
            if port.shape:
                target = part_select(port.name, Affine.flat(port.shape).text(where), port.bits)
            value = self.say.cut(net, port.bits, where)
            reset, update = [f"{target} <= '0;"], [f"{target} <= {value};"]
            if net.kind == "const":
                body = [f"assign {target} = {value};"]
            elif port.shape:
                body = _clocked(reset, strobe, update)
            else:
                resets, updates, body = resets + reset, updates + update, []
            arrays += self._loops(port.name, [range(size) for size in port.shape], where, body)
        yield from (*_clocked(resets, strobe, updates), *arrays)

    def _properties(self) -> Iterator[str]:
        """That each clamped register stays within its limits, for a formal tool."""
        if not self.nets.bounded:
            return
        yield from ("", "`ifdef FORMAL", "logic was_reset = 1'b0;")
        yield "always_ff @(posedge clk) if (rst) was_reset <= 1'b1;"
        for held in self.nets.bounded:
            where = _variables(held.shape)
            value = self._element(held, where)
            low, high = (
                self.say.cut(constant(end), held.bits, ()) for end in (held.low, held.high)
            )
            claim = f"always_comb if (was_reset) assert ({value} >= {low} && {high} >= {value});"
            spans = [range(size) for size in held.shape]
            yield from self._loops(f"{held.name}_clamp", spans, where, [claim])
        yield "`endif"


def _variables(shape: Shape) -> list[str | int]:
    """A loop variable for each axis that is longer than 1."""
    names = ["j", "k", "m", "n", *(f"n{axis}" for axis in range(4, len(shape)))]
    places = zip(["k"] if len(shape) == 1 else names, shape, strict=False)
    return [name if size > 1 else 0 for name, size in places]


def _clocked(resets: list[str], enable: str, updates: list[str]) -> list[str]:
    if len(updates) <= 1:
        lines = [f"if (rst) {line}" for line in resets]
        lines += [f"else if ({enable}) {line}" for line in updates]
    else:
        lines = ["if (rst) begin", *_indented(resets), f"end else if ({enable}) begin"]
        lines += [*_indented(updates), "end"]
    return ["always_ff @(posedge clk)", *_indented(lines)] if lines else []
