"""Decides which operations are wires, what they are called, and which of them share a loop."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from gammahw.codegen.netlist import Netlist, is_literal, is_negation, is_saturation, is_wrap
from gammahw.graph import ops
from gammahw.graph.affine import Shape
from gammahw.graph.ops import Op

_STATEMENTS = (
    ops.Sum,
    ops.Concatenate,
    ops.Lookup,
    ops.Copy,
    ops.Previous,
    ops.Scan,
    ops.DelayLine,
)
"""Operations that cannot stand inside an expression. Nor can a saturation."""
NOUNS: dict[type, str] = {
    ops.Mul: "product", ops.Sum: "total", ops.Add: "sum", ops.Sub: "difference",
    ops.ShiftLeft: "scaled", ops.ShiftRight: "shifted", ops.Rounded: "shifted",
    ops.Select: "choice", ops.Enabled: "choice", ops.Less: "test", ops.Xor: "mixed",
    ops.Concatenate: "terms", ops.Lookup: "entry", ops.BitLength: "length", ops.Fit: "held",
    ops.Const: "factors",
}  # fmt: skip
_RENAMED = {"output": "y"}
_RESERVED = (
    "clk rst take emit in_valid in_ready out_valid was_reset i j k m n input output table time "
    "bit byte cell config design edge event force final logic local matches program rand ref reg "
    "signed small large soft static tag this type use var wait weak wire with within"
)
_STAGE = re.compile(r"_(exact|rounded|sum|next|product|terms)$")
MOST_INLINED = 7
"""Operators in one expression."""


@dataclass(eq=False)
class Block:
    """Statements of one shape, which share a loop if that is an array's."""

    shape: Shape
    wires: list[Op] = field(default_factory=list)
    stores: list[ops.Register] = field(default_factory=list)
    """The registers that it updates."""


class Names:
    """Hands out identifiers, each once."""

    def __init__(self) -> None:
        self._taken = set(_RESERVED.split())

    def fresh(self, wanted: str) -> str:
        base = re.sub(r"\W", "_", _RENAMED.get(wanted, wanted), flags=re.ASCII)
        name, count = base, 1
        while name in self._taken:
            count += 1
            name = f"{base}_{count}"
        self._taken.add(name)
        return name


class Layout:
    """The wires of a module, in blocks.

    `wires` have a statement of their own, and the `local` ones live inside their block's loop.
    """

    def __init__(self, netlist: Netlist) -> None:
        self.netlist = netlist
        self.names = Names()
        self._users: dict[Op, list[Op]] = defaultdict(list)
        for op in netlist.order:
            for arg in op.args:
                self._users[arg].append(op)
        self._stored = Counter(
            [
                *(held.following for held in netlist.registers),
                *netlist.outputs.values(),
                netlist.valid,
            ]
        )
        self.wires: set[Op] = set()
        self._choose_wires()
        self._name()
        self.blocks = self._group()
        self.local = self._locals()

    def reads(self, op: Op) -> list[Op]:
        """The named operations in the expression of `op`'s own statement."""
        return [found for arg in op.args for found in self.leaves(arg)]

    def leaves(self, op: Op) -> list[Op]:
        """The named operations in the text that stands for `op`."""
        return [op] if op in self.wires or isinstance(op, ops.Given) else self.reads(op)

    def note(self, op: Op) -> str:
        """How a wire's statement rounds and overflows, for its comment."""
        if isinstance(op, ops.Fit):
            inlined = "" if op.args[0] in self.wires else self.note(op.args[0])
            return f"{inlined}, {op.overflow}" if inlined else op.overflow
        return op.mode if isinstance(op, ops.Rounded) else ""

    def sole_wrap(self, op: Op) -> Op | None:
        """The wrap that alone reads an operation, whose high bits nothing then uses."""
        users = self._users[op]
        return users[0] if len(users) == 1 and is_wrap(users[0]) and not self._stored[op] else None

    def _choose_wires(self) -> None:
        operators: dict[Op, int] = {}
        for op in self.netlist.order:
            operators[op] = 0
            if isinstance(op, ops.Given | ops.View):
                continue
            users = self._users[op]
            count = 1 + sum(operators[arg] for arg in op.args)
            statement = isinstance(op, _STATEMENTS) or is_saturation(op)
            if self.sole_wrap(op) and not statement:
                operators[op] = count
            elif (
                op.name
                or statement
                or isinstance(op, ops.Mul | ops.Fit)
                or count > MOST_INLINED
                or len(users) + self._stored[op] > 1
                or any(isinstance(user, ops.View | ops.Bit | ops.Mul | ops.Sum) for user in users)
                or any(map(is_saturation, users))
                or any(user.shape != op.shape for user in users)
            ):
                self.wires.add(op)
            else:
                operators[op] = count

    def _name(self) -> None:
        """A wire that the graph left unnamed is called after the signal that it leads to."""
        netlist = self.netlist
        for port in netlist.outputs:
            self.names.fresh(port.name)
        leads_to = {op: port.key for port, op in netlist.outputs.items()}
        leads_to |= {held.following: f"{held.name}_next" for held in netlist.registers}
        if netlist.valid:
            leads_to[netlist.valid] = "due"
        wanted: dict[Op, str] = {}
        for op in reversed(netlist.order):
            own = op.name or leads_to.get(op, "")
            stem = _STAGE.sub("", own) or next((leads_to[u] for u in self._users[op]), "")
            if op in self.wires or (isinstance(op, ops.Given) and not is_literal(op)):
                noun = "negated" if is_negation(op) else NOUNS.get(type(op), "value")
                wanted[op] = own or f"{stem}_{noun}"
            leads_to[op] = stem
        for op in sorted(
            netlist.order, key=lambda op: not isinstance(op, ops.Input | ops.Register)
        ):
            if op in wanted:
                name = wanted[op].upper() if isinstance(op, ops.Const) else wanted[op]
                op.name = self.names.fresh(name)

    def _group(self) -> list[Block]:
        """Follow the graph's order. A register is updated as soon as its next value exists."""
        place = {op: at for at, op in enumerate(self.netlist.order)}
        place |= {op: place[scan[-1]] for op, scan in self.netlist.scans.items()}
        due: dict[int, list[ops.Register]] = defaultdict(list)
        for held in self.netlist.registers:
            due[max(place[held], place[held.following])].append(held)
        blocks = [Block(())]
        for at, op in enumerate(self.netlist.order):
            if op in self.wires:
                last = blocks[-1]
                if isinstance(op, ops.Concatenate | ops.DelayLine):
                    blocks += [Block(op.shape, [op]), Block(())]
                elif isinstance(op, ops.Previous):
                    blocks.append(Block(op.shape, [op]))
                elif last.shape == op.shape and not last.stores:
                    last.wires.append(op)
                elif last.shape and not (op.shape or last.stores or self._needs(op, last)):
                    blocks.insert(-1, Block((), [op]))
                else:
                    blocks.append(Block(op.shape, [op]))
            for store in due[at]:
                if blocks[-1].shape == store.shape:
                    blocks[-1].stores.append(store)
                elif blocks[-1].shape and not (blocks[-1].stores or store.shape):
                    blocks.append(Block((), [], [store]))
                    if not set(self.leaves(store.following)) & set(blocks[-2].wires):
                        blocks[-2:] = blocks[:-3:-1]
                else:
                    blocks.append(Block(store.shape, [], [store]))
        return [block for block in blocks if block.wires or block.stores]

    def _needs(self, op: Op, block: Block) -> bool:
        return bool(set(self.reads(op)) & set(block.wires))

    def _locals(self) -> set[Op]:
        shared = {op.args[0] for op in self.netlist.order if isinstance(op, ops.View | ops.Sum)}
        for op in filter(None, (*self.netlist.outputs.values(), self.netlist.valid)):
            shared.update(self.leaves(op))
        for block in self.blocks:
            read = [found for op in block.wires for found in self.reads(op)]
            read += [found for store in block.stores for found in self.leaves(store.following)]
            shared.update(set(read) - set(block.wires))
        return {
            op for op in self.wires - shared if op.shape and not isinstance(op, ops.Concatenate)
        }
