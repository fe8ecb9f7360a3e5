"""Decides which nets are wires, what they are called, and which of them share a loop."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from gammahw.codegen.nets import Net, Nets, is_literal
from gammahw.graph.nodes import Shape

_ALWAYS = {"mul", "sum", "join", "saturate", "lookup", "copy"}
_GIVEN = {"const", "input", "register"}
_NOUNS = {
    "mul": "product", "sum": "total", "add": "sum", "sub": "difference", "neg": "negated",
    "shl": "scaled", "shr": "shifted", "select": "choice", "less": "test", "xor": "mixed",
    "join": "terms", "lookup": "entry", "bit_length": "length", "saturate": "held",
    "const": "factors",
}  # fmt: skip
_RENAMED = {"output": "y"}
_RESERVED = (
    "clk rst take emit in_valid in_ready out_valid was_reset i j k m n input output table time "
    "bit byte cell config design edge event force final logic local matches program rand ref reg "
    "signed small large soft static tag this type use var wait weak wire with within"
)
_STAGE = re.compile(r"_(exact|rounded|sum|next|product|terms)$")
_MOST_INLINED = 7
"""Operators in one expression."""


@dataclass(eq=False)
class Store:
    """A clocked assignment, to a register or an output port."""

    target: Net
    value: Net


@dataclass(eq=False)
class Block:
    """Statements of one shape, which share a loop if that is an array's."""

    shape: Shape
    wires: list[Net] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)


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
    """`wires` have a statement of their own; the `local` ones live inside their block's loop."""

    def __init__(self, nets: Nets) -> None:
        self.nets = nets
        self.names = Names()
        self._users: dict[Net, list[Net]] = defaultdict(list)
        for net in nets.order:
            for arg in net.args:
                self._users[arg].append(net)
        self._stored = Counter([*nets.following.values(), *nets.outputs.values(), nets.valid])
        self.wires: set[Net] = set()
        self._choose_wires()
        self._name()
        self.blocks = self._group()
        self.local = self._locals()

    def reads(self, net: Net) -> list[Net]:
        """The named nets in the expression of `net`'s own statement."""
        return [found for arg in net.args for found in self.leaves(arg)]

    def leaves(self, net: Net) -> list[Net]:
        """The named nets in the text that stands for `net`."""
        return [net] if net in self.wires or net.kind in _GIVEN else self.reads(net)

    def _choose_wires(self) -> None:
        operators: dict[Net, int] = {}
        for net in self.nets.order:
            operators[net] = 0
            if net.kind in _GIVEN or net.kind == "view":
                continue
            users = self._users[net]
            count = 1 + sum(operators[arg] for arg in net.args)
            # A wire that only a wrap reads would have high bits that nothing uses.
            wrapped = [user.kind for user in users] == ["wrap"] and not self._stored[net]
            if wrapped and net.kind not in _ALWAYS - {"mul"}:
                users[0].note = ", ".join(filter(None, (net.note, users[0].note)))
                operators[net] = count
            elif (
                net.name
                or net.kind in _ALWAYS
                or count > _MOST_INLINED
                or len(users) + self._stored[net] > 1
                or (net.kind == "wrap" and "limits" in net.attrs)
                or any(u.kind in ("view", "bit", "saturate", "mul", "sum") for u in users)
                or any(user.shape != net.shape for user in users)
            ):
                self.wires.add(net)
            else:
                operators[net] = count

    def _name(self) -> None:
        """A wire that the graph left unnamed is called after the signal that it leads to."""
        nets = self.nets
        for port in nets.outputs:
            self.names.fresh(port.name)
        leads_to = {net: port.key for port, net in nets.outputs.items()}
        leads_to |= {value: f"{held.name}_next" for held, value in nets.following.items()}
        if nets.valid:
            leads_to[nets.valid] = "due"
        wanted: dict[Net, str] = {}
        for net in reversed(nets.order):
            own = net.name or leads_to.get(net, "")
            stem = _STAGE.sub("", own) or next((leads_to[u] for u in self._users[net]), "")
            if net in self.wires or (net.kind in _GIVEN and not is_literal(net)):
                wanted[net] = own or f"{stem}_{_NOUNS.get(net.kind, 'value')}"
            leads_to[net] = stem
        for net in sorted(nets.order, key=lambda net: net.kind not in ("input", "register")):
            if net in wanted:
                name = wanted[net].upper() if net.kind == "const" else wanted[net]
                net.name = self.names.fresh(name)

    def _group(self) -> list[Block]:
        """Follow the graph's order. A register is updated as soon as its next value exists."""
        place = {net: at for at, net in enumerate(self.nets.order)}
        due: dict[int, list[Store]] = defaultdict(list)
        for held, value in self.nets.following.items():
            due[max(place[held], place[value])].append(Store(held, value))
        blocks = [Block(())]
        for at, net in enumerate(self.nets.order):
            if net in self.wires:
                last = blocks[-1]
                if net.kind == "join":
                    blocks += [Block(net.shape, [net]), Block(())]
                elif last.shape == net.shape and not last.stores:
                    last.wires.append(net)
                elif last.shape and not (net.shape or last.stores or self._needs(net, last)):
                    blocks.insert(-1, Block((), [net]))
                else:
                    blocks.append(Block(net.shape, [net]))
            for store in due[at]:
                if blocks[-1].shape == store.target.shape:
                    blocks[-1].stores.append(store)
                elif blocks[-1].shape and not (blocks[-1].stores or store.target.shape):
                    blocks.append(Block((), [], [store]))
                    if not set(self.leaves(store.value)) & set(blocks[-2].wires):
                        blocks[-2:] = blocks[:-3:-1]
                else:
                    blocks.append(Block(store.target.shape, [], [store]))
        return [block for block in blocks if block.wires or block.stores]

    def _needs(self, net: Net, block: Block) -> bool:
        return bool(set(self.reads(net)) & set(block.wires))

    def _locals(self) -> set[Net]:
        shared = {arg for net in self.nets.order if net.kind in ("view", "sum") for arg in net.args}
        for net in filter(None, (*self.nets.outputs.values(), self.nets.valid)):
            shared.update(self.leaves(net))
        for block in self.blocks:
            read = [found for net in block.wires for found in self.reads(net)]
            read += [found for store in block.stores for found in self.leaves(store.value)]
            shared.update(set(read) - set(block.wires))
        return {net for net in self.wires - shared if net.shape and net.kind != "join"}
