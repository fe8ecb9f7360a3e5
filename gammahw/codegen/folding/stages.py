"""The logic of one loop: its wires, and the registers that carry values from stage to stage."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from copy import copy

from gammahw.codegen.constants import described, literal, typed
from gammahw.codegen.folding import nodes
from gammahw.codegen.folding.arithmetic import Arithmetic, Signal, carry
from gammahw.codegen.folding.nodes import Node, Use
from gammahw.codegen.folding.sequencer import Turns
from gammahw.codegen.folding.tasks import Storage
from gammahw.codegen.layout import NOUNS
from gammahw.codegen.netlist import is_literal
from gammahw.codegen.text import indented
from gammahw.graph import ops
from gammahw.graph.ops import Op


class Stages:
    """A loop's nodes as text.

    A node's result is a signal for as long as it lasts. Where it is used later, it passes through
    registers that each keep it for one interval: `NAME_q`, `NAME_q2` and so on. A result that is
    only used later has no wire, and its first register takes its name.

    Args:
        turns: The loop's control.
        say: Prints expressions.
        registers: The name of each storage.
        shared: Gives the register in which a multiplier or a RAM leaves a node's result.
    """

    def __init__(
        self,
        turns: Turns,
        say: Arithmetic,
        registers: Mapping[Storage, str],
        shared: Callable[[nodes.Product | nodes.Read], Op],
    ) -> None:
        self.turns, self.loop, self.say = turns, turns.loop, say
        self.registers, self.shared = registers, shared
        self._places: dict[Node, Counter[int]] = defaultdict(Counter)
        """For each node, how often its own signal (0) and each of its registers is used."""
        for node in self.loop.nodes:
            for source, back in node.inputs():
                self._places[source][
                    self._place(source, node.stage + back * self.loop.interval)
                ] += 1
        self._merged = set(filter(None, map(self._merged_into, self.loop.nodes)))
        self._signals = {node: self._named(node, name) for node, name in self._names().items()}

    def _lasts(self, node: Node) -> int:
        if isinstance(node, nodes.Read):
            return node.lasts
        return self.loop.interval if isinstance(node, nodes.Accumulate | nodes.Entry) else 1

    def _place(self, node: Node, stage: int) -> int:
        waited = stage - node.ready - self._lasts(node)
        return 0 if waited < 0 else waited // self.loop.interval + 1

    def _merged_into(self, write: Node) -> Node | None:
        """The node that goes straight into a scalar's register, and so needs no wire."""
        if not isinstance(write, nodes.Write) or write.storage.words > 1:
            return None
        node = write.args[0].node
        alone = isinstance(node, nodes.Compute) and self._places[node] == {0: 1}
        return node if alone and node.op.width == write.op.width and not node.inline else None

    def _names(self) -> dict[Node, str]:
        """A node without a name is called after the one that it leads to."""
        names: dict[Node, str] = {}
        stems: dict[Node, str] = {}
        for node in reversed(self.loop.nodes):
            stem = node.op.name or stems.get(node, "value")
            if isinstance(node, nodes.Write):
                stem = node.storage.name
            elif isinstance(node, nodes.Flag):
                names[node] = f"{self.turns.name}_{node.op.name}"
            elif node not in self._merged:
                names[node] = node.op.name or f"{stem}_{NOUNS.get(type(node.op), 'value')}"
            stems.update({source: stem for source, _ in node.inputs()})
        return dict(reversed(names.items()))

    def _named(self, node: Node, wanted: str) -> dict[int, str]:
        """The identifier of a node's own signal, if it has one, and of each of its registers."""
        fresh, places = self.turns.sequencer.names.fresh, self._places[node]
        if isinstance(node, nodes.Accumulate) and node.storage:
            return {0: self.registers[node.storage]}
        name = self.shared(node).name if isinstance(node, nodes.Read) else fresh(wanted)
        first = 0 if node.latency or places[0] else 1
        signals = {first: name}
        for count in range(1, max(places) - first + 1):
            signals[first + count] = fresh(f"{name}_q{count if count > 1 else ''}")
        return signals

    def value(self, use: Use, stage: int) -> Op:
        """An argument of a node at that stage, as an expression over signals."""
        node, stage = use.node, stage + use.back * self.loop.interval
        if isinstance(node, nodes.Held):
            return Signal.like(node.op, self.registers[node.storage])
        if isinstance(node, nodes.Counter):
            return Signal.like(node.op, self.turns.counter(node, stage))
        if node.inline:
            return self._operation(node, stage)
        return Signal.like(node.op, self._signals[node][self._place(node, stage)])

    def _operation(self, node: Node, stage: int) -> Op:
        if not node.args:
            return node.op
        op = copy(node.op)
        op.args = tuple(self.value(use, stage) for use in node.args)
        return op

    def argument(self, node: Node, place: int, bits: int) -> str:
        """One of a node's arguments, in that many bits."""
        if node.args[place].node in self._merged:
            return self._definition(node.args[place].node)
        return self.say.operand(self.value(node.args[place], node.stage), bits)

    def enable(self, node: Node, place: int) -> str:
        """Whether a node has a turn, for which its argument at `place` is 1."""
        active = self.turns.active(node.stage)
        if is_literal(node.args[place].node.op, 1):
            return active
        return f"{active} && {self.argument(node, place, 1)}"

    def _definition(self, node: Node) -> str:
        if isinstance(node, nodes.Product):
            return self.say.cut(self.shared(node), node.op.width, ())
        op = self._operation(node, node.stage)
        if isinstance(node, nodes.Carry):
            return carry(op.args[0], node.mode, node.dropped)
        if isinstance(node, nodes.Flag):
            number = literal(node.number, op.args[0].width, signed=False)
            return f"{op.args[0].name} {node.relation} {number}"
        return self.say.definition(op, ())

    def lines(self) -> list[str]:
        """Its registers, its wires, and what each stage stores. Shared parts are not among them."""
        registers, wires = list[str](), list[str]()
        updates: dict[int, list[str]] = defaultdict(list)
        for node, signals in self._signals.items():
            kind, comment = typed(node.op.width, node.op.signed), described(node.op, _note(node))
            held = [name for place, name in signals.items() if place]
            if isinstance(node, nodes.Accumulate | nodes.Entry):
                updates[node.stage].append(self._update(node, signals[0]))
                if not (isinstance(node, nodes.Accumulate) and node.storage):
                    held.insert(0, signals[0])
            elif 0 in signals and not isinstance(node, nodes.Read):
                wires.append(f"wire{kind} {signals[0]} = {self._definition(node)};{comment}")
            if held:
                registers.append(f"logic{kind} {', '.join(held)};{comment}")
            for place in filter(None, signals):
                stage = node.ready + self._lasts(node) - 1 + (place - 1) * self.loop.interval
                if place - 1 in signals:
                    before = self.say.cut(
                        Signal.like(node.op, signals[place - 1]), node.op.width, ()
                    )
                else:
                    before = self._definition(node)
                updates[stage].append(f"{signals[place]} <= {before};")
        return [*registers, *wires, *self._clocked(updates)]

    def _update(self, node: nodes.Accumulate | nodes.Entry, name: str) -> str:
        if isinstance(node, nodes.Entry):
            return f"{name} <= {self._definition(node)};"
        term = self.argument(node, 0, node.op.width)
        update = f"{name} <= {self.argument(node, 1, 1)} ? {term} : {name} + {term};"
        if is_literal(node.args[2].node.op, 1):
            return update
        return f"if ({self.argument(node, 2, 1)}) {update}"

    def _clocked(self, updates: Mapping[int, list[str]]) -> Iterator[str]:
        if not updates:
            return
        yield "always_ff @(posedge clk) begin"
        for stage, lines in sorted(updates.items()):
            test = f"  if ({self.turns.active(stage)})"
            if len(lines) == 1 and not lines[0].startswith("if"):
                yield f"{test} {lines[0]}"
            else:
                yield from (f"{test} begin", *indented(indented(lines)), "  end")
        yield "end"


def _note(node: Node) -> str:
    if isinstance(node, nodes.Carry):
        return f"rounds {node.mode}"
    return node.op.overflow if isinstance(node.op, ops.Fit) else ""
