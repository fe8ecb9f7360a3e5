"""The walk over a graph that fixed-point and floating-point lowering share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from typing import TypeVar, assert_never, cast

import numpy as np

from gammahw.arrays import Floats
from gammahw.graph import nodes, ops
from gammahw.graph.builder import Builder
from gammahw.graph.graph import VALID, Graph
from gammahw.graph.nodes import AnyNode, Node
from gammahw.graph.ops import Each, Op, Plain, Range
from gammahw.graph.program import Program, Value

_N = TypeVar("_N", bound=Node)


class Walk(ABC):
    """The lowering of graphs of one structure, in step.

    Exact arithmetic, state and rearrangement are the same in both kinds of program. A subclass
    lowers the nodes that have to do with formats.
    """

    def __init__(self, graphs: Sequence[Graph], build: Builder) -> None:
        self.graphs = graphs
        self.build = build
        self._place = 0

    def program(self) -> Program:
        graph = self.graphs[0]
        values: dict[Node, Value] = {}
        for self._place, node in enumerate(graph.nodes):
            value = values[node] = self._lower(node, *[values[arg] for arg in node.args])
            if value.op.fractions is None:
                value.op.fractions = value.fractions
            value.op.name = value.op.name or node.name
        for register, following in graph.updates.items():
            held = values[register]
            assert isinstance(held.op, ops.Register)
            held.op.following = self.stored(register, held, values[following])
        return Program(
            self.build.ops,
            {port: values[node] for port, node in graph.inputs.items()},
            {name: values[node] for name, node in graph.outputs.items()},
            (graph.score.target, values[graph.score.output]) if graph.score else None,
            graph.outputs[VALID].rate if VALID in graph.outputs else Fraction(1),
            self.build.fixed,
            len(self.graphs),
        ).arranged()

    def twins(self, node: _N) -> list[_N]:
        """The node being lowered, in every variant."""
        return cast(list[_N], [graph.nodes[self._place] for graph in self.graphs])

    def loaded(self, node: nodes.Stored) -> Floats:
        """Coefficients or starting values: a row for each variant."""
        pairs = zip(self.graphs, self.twins(node), strict=True)
        return np.array([g.loaded(twin, fixed=self.build.fixed).ravel() for g, twin in pairs])

    def _lower(self, node: AnyNode, *args: Value) -> Value:
        build = self.build
        match node:
            case nodes.Add():
                return self._on_one_grid(ops.Add, node, args)
            case nodes.Sub():
                return self._on_one_grid(ops.Sub, node, args)
            case nodes.Min():
                return self._on_one_grid(ops.Min, node, args)
            case nodes.Max():
                return self._on_one_grid(ops.Max, node, args)
            case nodes.Sum():
                return self._on_one_grid(ops.Sum, node, args)
            case nodes.Concatenate():
                return self._on_one_grid(ops.Concatenate, node, args)
            case nodes.Less():
                return Value(self._on_one_grid(ops.Less, node, args).op, build.zeros)
            case nodes.Mul():
                a, b = args
                return Value(build.op(ops.Mul, a.op, b.op), a.fractions + b.fractions)
            case nodes.View():
                return Value(build.view(args[0].op, node.shape, node.rule), args[0].fractions)
            case nodes.Select():
                return self._select(node, *args)
            case nodes.Round():
                return self.round(node, *args)
            case nodes.Fit():
                return self.fit(node, *args)
            case nodes.Clamp():
                return self.clamp(node, *args)
            case nodes.Input():
                return self._input(node)
            case nodes.Constant():
                return self.constant(node)
            case nodes.Coefficients():
                return self.coefficients(node)
            case nodes.Register():
                start, clamped = self.loaded(node), node.bounds is not None
                held = ops.Register(
                    (), node.shape, self.limits(node), initial=start, clamped=clamped
                )
                return Value(build.append(held), self.fractions(node))
            case nodes.Counter():
                within = build.zeros, build.each(node.period - 1 if build.fixed else 0)
                count = ops.Register((), (), within, initial=np.zeros((build.variants, 1)))
                return Value(build.append(count), build.zeros)
            case nodes.Delay() | nodes.DelayLine():
                return self._delay(node, *args)
            case nodes.Shift():
                return self.shift(node, *args)
            case nodes.Scale():
                return self.scale(node, *args)
            case nodes.Exponent():
                return self.exponent(node, *args)
            case nodes.Project():
                return self.project(node, *args)
            case nodes.Table():
                return self.table(node, *args)
            case nodes.Previous():
                return self._previous(node, *args)
            case nodes.Scan():
                return self._scan(node, *args)
            case _:
                assert_never(node)

    def _on_one_grid(self, kind: type[Plain], node: Node, args: Sequence[Value]) -> Value:
        args = self.aligned(*args)
        op = self.build.op(kind, *(arg.op for arg in args), shape=node.shape)
        return Value(op, args[0].fractions)

    def _select(self, node: nodes.Select, condition: Value, *choices: Value) -> Value:
        a, b = self.aligned(*choices)
        args, within = (condition.op, a.op, b.op), ops.union(a.op, b.op)
        if isinstance(node, nodes.Enabled):
            chosen: Op = ops.Enabled(args, node.shape, within, rate=node.args[0].rate)
        else:
            chosen = ops.Select(args, node.shape, within)
        return Value(self.build.append(chosen), a.fractions)

    def _input(self, node: nodes.Input) -> Value:
        build = self.build
        if node.signal is None:
            within, fractions = (build.zeros, build.each(int(build.fixed))), build.zeros
        else:
            within, fractions = self.limits(node), self.fractions(node)
        offsets = build.each([twin.offset for twin in self.twins(node)])
        port = ops.Input((), node.shape, within, offsets=offsets, signal=node.signal)
        return Value(build.append(port), fractions)

    def _delay(self, node: nodes.Delay | nodes.DelayLine, value: Value) -> Value:
        within = np.minimum(value.op.lows, 0), np.maximum(value.op.highs, 0)
        if isinstance(node, nodes.DelayLine):
            held: Op = ops.DelayLine((value.op,), node.shape, within, samples=node.samples)
            self.stored(node, Value(held, value.fractions), value)
        else:
            zeros = np.zeros((self.build.variants, node.size))
            held = ops.Register((), node.shape, within, initial=zeros, delay=True)
        return Value(self.build.append(held), value.fractions)

    def _previous(self, node: nodes.Previous, first: Value) -> Value:
        previous = Value(ops.Previous((), node.shape, self.limits(node)), self.fractions(node))
        previous.op.args = (self.stored(node, previous, first),)
        self.build.append(previous.op)
        return previous

    def _scan(self, node: nodes.Scan, previous: Value, result: Value) -> Value:
        assert isinstance(previous.op, ops.Previous)
        stored = self.stored(node, previous, result)
        previous.op.following = self.build.op(ops.Scan, previous.op, stored, within=stored.within)
        return Value(previous.op.following, previous.fractions)

    @abstractmethod
    def aligned(self, *values: Value) -> Sequence[Value]:
        """The values on one grid."""

    @abstractmethod
    def stored(self, node: Node, holder: Value, value: Value) -> Op:
        """A value that `node` takes, in the format of `holder`, which must hold it."""

    @abstractmethod
    def fractions(self, node: Node) -> Each:
        """The fraction bits of the node being lowered, which has a signal."""

    @abstractmethod
    def limits(self, node: Node) -> Range:
        """The least and greatest codes of the node being lowered, which has a signal."""

    @abstractmethod
    def constant(self, node: nodes.Constant) -> Value: ...

    @abstractmethod
    def coefficients(self, node: nodes.Coefficients) -> Value: ...

    @abstractmethod
    def shift(self, node: nodes.Shift, value: Value) -> Value: ...

    @abstractmethod
    def scale(self, node: nodes.Scale, value: Value, exponent: Value) -> Value: ...

    @abstractmethod
    def exponent(self, node: nodes.Exponent, value: Value) -> Value: ...

    @abstractmethod
    def round(self, node: nodes.Round, value: Value) -> Value: ...

    @abstractmethod
    def fit(self, node: Node, value: Value) -> Value: ...

    @abstractmethod
    def clamp(self, node: nodes.Clamp, value: Value) -> Value: ...

    @abstractmethod
    def project(self, node: nodes.Project, matrix: Value, vector: Value) -> Value: ...

    @abstractmethod
    def table(self, node: nodes.Table, address: Value) -> Value: ...
