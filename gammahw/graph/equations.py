"""A graph's recursion as equations, for the head of its RTL and for people to read."""

from collections import Counter
from typing import NamedTuple, assert_never

from gammahw.graph import nodes
from gammahw.graph.graph import Graph
from gammahw.graph.nodes import AnyNode, Node

LEGEND = (
    "Arithmetic is exact and elementwise, and <= gives the value for the next sample. R() rounds",
    "to a signal's grid, and Q() also brings the value into its range.",
)

_CHOICE, _COMPARISON, _SUM, _PRODUCT, _SIGN, _ATOM = range(6)
"""How tightly an expression binds."""
_NAMED = (nodes.Input, nodes.Stored, nodes.Delay, nodes.Counter)
"""Nodes that are known by their names, and have no equation but their update."""
_MOST_LISTED = 6
_MOST_INLINED = 48
"""Characters, past which a named node gets a line of its own."""


class _Text(NamedTuple):
    code: str
    binds: int = _ATOM

    def within(self, binds: int) -> str:
        return self.code if self.binds >= binds else f"({self.code})"


def equations(graph: Graph) -> list[str]:
    """A line for each cast, each value that is used twice and each register's update.

    `LEGEND` explains the notation. What reaches neither an output nor a register is left out.
    """
    return _Writer(graph).lines


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self.lines: list[str] = []
        self._texts: dict[Node, _Text] = {}
        self._unnamed = 0
        self._stored = set(graph.updates.values())
        """What goes straight into a register or out of a scan, and is written there."""
        self._uses = Counter([*graph.outputs.values(), *graph.updates.values()])
        for node in reversed(graph.nodes):
            if isinstance(node, nodes.Scan):
                self._uses.update(node.args)
                self._stored.add(node.args[1])
            elif self._uses[node] and not isinstance(node, _NAMED):
                self._uses.update(node.args)
                if node in self._stored and isinstance(node, nodes.Select):
                    self._stored.update(node.args[1:])
        for node in graph.nodes:
            if isinstance(node, _NAMED):
                offset = node.offset if isinstance(node, nodes.Input) else 0
                self._texts[node] = _Text(f"({node.name} - {offset:g})" if offset else node.name)
            elif self._uses[node] or isinstance(node, nodes.Scan):
                self._write(node)
        for register, following in graph.updates.items():
            if following is not register:
                self.lines.append(f"{register.name} <= {self._texts[following].code}")
        for name, shown in graph.outputs.items():
            if self._texts[shown].code != name:
                self.lines.append(f"{name} = {self._texts[shown].code}")

    def _write(self, node: AnyNode) -> None:
        text = self._texts[node] = self._text(node, *(self._texts[arg] for arg in node.args))
        if self._has_line(node, text):
            if not node.name:
                self._unnamed += 1
            name = node.name or f"t{self._unnamed}"
            self.lines.append(f"{name} = {text.code}")
            self._texts[node] = _Text(name)

    def _has_line(self, node: Node, text: _Text) -> bool:
        if isinstance(node, nodes.Previous | nodes.Scan | nodes.DelayLine):
            return True
        if self._uses[node] > 1:
            return bool(node.name) or not isinstance(node, nodes.Constant | nodes.View)
        if node in self._stored or any(isinstance(arg, nodes.Round) for arg in (node, *node.args)):
            return isinstance(node, nodes.Fit) and node not in self._stored
        return isinstance(node, nodes.Table) or (bool(node.name) and len(text.code) > _MOST_INLINED)

    def _text(self, node: AnyNode, *args: _Text) -> _Text:
        match node:
            case (
                nodes.Input()
                | nodes.Coefficients()
                | nodes.Register()
                | nodes.Delay()
                | nodes.Counter()
            ):
                return _Text(node.name)
            case nodes.Constant():
                return _numbers(node.numbers)
            case nodes.Add():
                return _infix(args[0], "+", args[1], _SUM)
            case nodes.Sub() if args[0].code == "0":
                return _Text(f"-{args[1].within(_ATOM)}", _SIGN)
            case nodes.Sub():
                return _infix(args[0], "-", args[1], _SUM)
            case nodes.Mul():
                return _infix(args[0], "*", args[1], _PRODUCT)
            case nodes.Project():
                return _infix(args[0], "@", args[1], _PRODUCT)
            case nodes.Less() if isinstance(node.args[0], nodes.Constant):
                return _Text(f"{args[1].within(_SUM)} > {args[0].code}", _COMPARISON)
            case nodes.Less():
                return _Text(f"{args[0].within(_SUM)} < {args[1].within(_SUM)}", _COMPARISON)
            case nodes.Select() if args[0].code == "1":
                return args[1]
            case nodes.Select():
                condition, chosen = (arg.within(_COMPARISON) for arg in args[:2])
                return _Text(f"{condition} ? {chosen} : {args[2].code}", _CHOICE)
            case nodes.Shift():
                return _Text(f"2^{node.places} * {args[0].within(_PRODUCT)}", _PRODUCT)
            case nodes.Scale():
                return _Text(f"2^{args[1].within(_SIGN)} * {args[0].within(_PRODUCT)}", _PRODUCT)
            case nodes.Exponent():
                logarithm = f"log2(max({args[0].code}, 2^{node.lowest}))"
                return _Text(f"floor({logarithm} / 2)" if node.root else f"floor({logarithm})")
            case nodes.Min():
                return _call("min", *args)
            case nodes.Max():
                return _call("max", *args)
            case nodes.Sum():
                return _call("sum", *args)
            case nodes.Round():
                return _call("R", *args)
            case nodes.Fit():
                rounded = isinstance(node.args[0], nodes.Round)
                return _call("Q", self._texts[node.args[0].args[0]] if rounded else args[0])
            case nodes.Clamp():
                return _call("clamp", *args, *(_numbers((bound,)) for bound in node.bounds))
            case nodes.Table():
                return _call("Q", _call(node.function.__name__, *args))
            case nodes.View():
                return _Text(args[0].within(_ATOM) + node.subscript) if node.subscript else args[0]
            case nodes.Concatenate():
                return _Text(f"[{', '.join(arg.code for arg in args)}]")
            case nodes.DelayLine():
                return _Text(f"{args[0].within(_ATOM)} delayed by {node.samples}", _CHOICE)
            case nodes.Previous():
                return _Text(f"[{args[0].code}, {node.scan.name}[:-1]]")
            case nodes.Scan():
                return args[1]
            case _:
                assert_never(node)


def _infix(left: _Text, operator: str, right: _Text, binds: int) -> _Text:
    return _Text(f"{left.within(binds)} {operator} {right.within(binds + 1)}", binds)


def _call(function: str, *args: _Text) -> _Text:
    return _Text(f"{function}({', '.join(arg.code for arg in args)})")


def _numbers(numbers: tuple[float, ...]) -> _Text:
    texts = [f"{number:.10g}" for number in numbers]
    if len(set(texts)) == 1:
        return _Text(texts[0], _SIGN if numbers[0] < 0 else _ATOM)
    if len(texts) > _MOST_LISTED:
        texts[3:-1] = ["..."]
    return _Text(f"[{', '.join(texts)}]")
