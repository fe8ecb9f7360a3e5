"""The walk over a graph that fixed-point and floating-point lowering share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gammahw.arrays import Floats
from gammahw.graph.builder import Builder
from gammahw.graph.graph import Graph
from gammahw.graph.nodes import Node
from gammahw.graph.program import Op, Program, Register, Value


class Walk(ABC):
    """Lowers graphs of one structure in step. A method `_kind` lowers each kind of node."""

    fixed: bool

    def __init__(self, graphs: Sequence[Graph]) -> None:
        self.graphs = graphs
        self.build = Builder(len(graphs), fixed=self.fixed)
        self.registers: dict[str, Register] = {}
        self.twins: Sequence[Node] = ()
        """The node being lowered, in every variant."""
        self._initial: dict[str, Floats] = {}

    def program(self) -> Program:
        graph = self.graphs[0]
        values: dict[Node, Value] = {}
        for twins in zip(*(variant.nodes for variant in self.graphs), strict=True):
            self.twins, node = twins, twins[0]
            lower = getattr(self, f"_{node.kind}")
            value = values[node] = lower(node, *(values[arg] for arg in node.args))
            if value.op.fractions is None:
                value.op.fractions = value.fractions
            value.op.name = value.op.name or node.name
        for node, following in graph.updates.items():
            held = values[node]
            update = self.stored(node, held, values[following])
            initial = self._initial[node.name]
            self.registers[node.name] = Register(held.op, update, held.fractions, initial)
        inputs = {port: values[node] for port, node in graph.inputs.items()}
        outputs = {name: values[node] for name, node in graph.outputs.items()}
        score = (graph.score.target, values[graph.score.output]) if graph.score else None
        roots = [op for op in self.build.ops if op.kind in ("fit", "input", "register")]
        roots += [value.op for value in (*outputs.values(), *([score[1]] if score else []))]
        roots += [register.following for register in self.registers.values()]
        ops = self.build.needed(roots)
        return Program(ops, inputs, outputs, self.registers, score, self.fixed, len(self.graphs))

    @abstractmethod
    def aligned(self, *values: Value) -> Sequence[Value]:
        """The values on one grid."""

    @abstractmethod
    def stored(self, node: Node, register: Value, following: Value) -> Op:
        """A register's next value, in the register's own format."""

    def across(self, read: Callable[[Node], Any]) -> Any:
        """Something about the node being lowered, for each variant."""
        return self.build.each([read(node) for node in self.twins])

    def pairs(self) -> list[tuple[Graph, Node]]:
        """The node being lowered, with its graph, in every variant."""
        return list(zip(self.graphs, self.twins, strict=True))

    def loaded(self) -> Floats:
        """The node's coefficients or starting values: a row for each variant."""
        return np.array([g.loaded(n, fixed=self.fixed).ravel() for g, n in self.pairs()])

    def state(self, node: Node, within: Any) -> Op:
        """The register of a node, which starts at its own values or else at 0."""
        rows = len(self.graphs), node.size
        self._initial[node.name] = self.loaded() if "values" in node.attrs else np.zeros(rows)
        return self.build.op("register", shape=node.shape, within=within)

    def _alike(self, node: Node, *args: Value) -> Value:
        """An operation on arguments of one grid, whose result lies on that grid too."""
        args = tuple(self.aligned(*args))
        op = self.build.op(node.kind, *(arg.op for arg in args), shape=node.shape, **node.attrs)
        return Value(op, args[0].fractions)

    _add = _sub = _min = _max = _gather = _sum = _alike

    def _less(self, node: Node, *args: Value) -> Value:
        return Value(self._alike(node, *args).op, self.build.zeros)

    def _mul(self, node: Node, a: Value, b: Value) -> Value:
        return Value(self.build.op("mul", a.op, b.op), a.fractions + b.fractions)

    def _select(self, node: Node, condition: Value, *choices: Value) -> Value:
        a, b = self.aligned(*choices)
        return Value(self.build.op("select", condition.op, a.op, b.op), a.fractions)
