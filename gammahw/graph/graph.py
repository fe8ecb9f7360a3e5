"""A datapath as a graph: its ports, registers and casts. `nodes` has the arithmetic between."""

import copy
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Floats
from gammahw.errors import InputError
from gammahw.graph import nodes
from gammahw.graph.formats import Format, Quantizer
from gammahw.graph.functions import Function
from gammahw.graph.nodes import AnyNode, Bounds, Input, Node, Register, Shape, Stored, Table
from gammahw.graph.signals import SignalInfo, describe_signals

VALID = "valid"
"""An output of this name is a condition: the other outputs mean something only while it is 1."""
MAX_DELAY = 1 << 16
"""The samples in one delay line."""

_N = TypeVar("_N", bound=AnyNode)


@dataclass(frozen=True)
class Score:
    """The error that judges a run: the mean square of an input port, unquantized, less a node."""

    target: str
    output: Node


class Graph:
    """What one sample does. All registers change at once, after it.

    A node's arguments always come before it in `nodes`. A graph must not change once it has been
    run, copied or asked for its signals.

    Args:
        name: The name of its module in hardware.
        quantizers: Each signal's format and modes. The float engine needs none.
    """

    def __init__(self, name: str, quantizers: Mapping[str, Quantizer]) -> None:
        self.name = name
        self.quantizers = quantizers
        self.nodes: list[AnyNode] = []
        self.inputs: dict[str, Input] = {}
        self.parameters: dict[str, Stored] = {}
        """Coefficients and parameters, by name."""
        self.registers: dict[str, Register] = {}
        """The registers that have a signal, variable parameters among them, by name."""
        self.tables: list[Table] = []
        self.outputs: dict[str, Node] = {}
        self.updates: dict[Node, Node] = {}
        """Each register's next value."""
        self.score: Score | None = None
        self.admits: Callable[[Mapping[str, Format]], bool] | None = None
        """Whether formats are safe, where that takes more than a run or a signal's bounds."""
        self._taken: set[str] = set()
        self._scanning = False
        self._original = self
        """The graph that built the nodes, which holds what does not depend on formats."""

    def with_quantizers(self, quantizers: Mapping[str, Quantizer]) -> "Graph":
        """The same nodes with other formats and modes. Nothing is rebuilt."""
        other = copy.copy(self)
        other.quantizers = quantizers
        return other

    def append(self, node: _N) -> _N:
        """Add a node whose arguments are in the graph already."""
        self.nodes.append(node)
        return node

    def input(
        self, port: str, signal: str, shape: Shape = (), *, offset: float = 0.0, idle: bool = False
    ) -> Input:
        """Samples from outside, less `offset`, loaded. An `idle` port is 0 if it is not driven."""
        self.inputs[port] = Input(
            self, (), shape, name=port, signal=signal, offset=offset, idle=idle
        )
        return self.append(self.inputs[port])

    def control(self, port: str, shape: Shape = ()) -> Node:
        """A one-bit input, or an array of them, which is 0 if it is not driven."""
        self.inputs[port] = Input(self, (), shape, name=port, offset=0.0, idle=True)
        return self.append(self.inputs[port])

    def output(self, name: str, node: Node) -> None:
        """Make a node recordable. Element i of an array `x` is the column `xi`."""
        self.outputs[name] = node

    def constant(self, values: ArrayLike) -> Node:
        """Exact numbers, on the coarsest grid that holds them."""
        array = np.asarray(values, dtype=np.float64)
        numbers = tuple(array.ravel().tolist())
        return self.append(nodes.Constant(self, (), array.shape, numbers=numbers))

    def coefficients(
        self, name: str, signal: str, values: ArrayLike, *, bounds: Bounds | None = None
    ) -> Stored:
        """Numbers from outside, loaded into a signal and clamped to `bounds`."""
        array, name = np.array(values, dtype=np.float64), self._unique(name)
        self.parameters[name] = held = nodes.Coefficients(
            self, (), array.shape, name=name, signal=signal, values=array, bounds=bounds
        )
        return self.append(held)

    def register(
        self, name: str, signal: str, initial: ArrayLike, *, bounds: Bounds | None = None
    ) -> Stored:
        """State that starts as `coefficients` would, and stays until `assign` says otherwise."""
        array, name = np.array(initial, dtype=np.float64), self._unique(name)
        self.registers[name] = held = Register(
            self, (), array.shape, name=name, signal=signal, values=array, bounds=bounds
        )
        self.updates[held] = held
        return self.append(held)

    def parameter(
        self,
        name: str,
        signal: str,
        values: ArrayLike,
        *,
        bounds: Bounds | None = None,
        variable: bool,
    ) -> Stored:
        """A coefficient: a register if it is `variable` (it learns, or can be loaded)."""
        make = self.register if variable else self.coefficients
        self.parameters[name] = make(name, signal, values, bounds=bounds)
        return self.parameters[name]

    def assign(self, register: Node, value: Node, *, enable: Node | None = None) -> None:
        """Give a register its next value, which must be of its signal, when `enable` is 1."""
        if register not in self.updates:
            raise ValueError(f"{register!r} is not a register")
        if value.shape != register.shape:
            raise ValueError(f"{value!r} does not have the shape of {register!r}")
        self.updates[register] = nodes.enabled(enable, value, register)

    def delay(self, name: str, value: Node, *, enable: Node | None = None) -> Node:
        """A register that starts at 0 and takes `value`, in whatever format that has."""
        register = self.append(nodes.Delay(self, (value,), value.shape, name=self._unique(name)))
        self.updates[register] = nodes.enabled(enable, value, register)
        return register

    def delay_line(self, name: str, value: Node, samples: int) -> Node:
        """`value` as it was `samples` ago, and 0 until then. In hardware it is a RAM.

        Its state has a row for each sample, the oldest first. A line of one sample is a `delay`,
        and a line of none is `value` itself.

        Raises:
            InputError: If `samples` is negative or above `MAX_DELAY`.
        """
        if not 0 <= samples <= MAX_DELAY:
            raise InputError(f"a delay is 0 to {MAX_DELAY:,} samples, not {samples:,}")
        if samples < 2:
            return self.delay(name, value) if samples else value
        name = self._unique(name)
        return self.append(nodes.DelayLine(self, (value,), value.shape, name=name, samples=samples))

    def counter(self, name: str, period: int, *, enable: Node | None = None) -> Node:
        """A register that counts 0, 1, ... `period` - 1 and starts again."""
        count = self.append(nodes.Counter(self, (), (), name=self._unique(name), period=period))
        following = nodes.select(count < period - 1, nodes.minimum(count + 1, period - 1), 0)
        self.updates[count] = nodes.enabled(enable, following, count)
        return count

    def decimate(self, name: str, period: int, *, enable: Node | None = None) -> Node:
        """A condition that is 1 on the last of every `period` samples for which `enable` is 1.

        Its `rate` is known, and passes to what it enables. Its counter is the register `name`.
        """
        last = self.counter(name, period, enable=enable) > period - 2
        args = self.constant(1) if enable is None else enable, last, self.constant(0)
        return self.append(nodes.Strobe(self, args, (), period=period))

    def round(self, signal: str, value: Node, *, name: str = "") -> Node:
        """Round to the grid of a signal. Dither and error feedback are state of this node."""
        site = name or signal
        self._unique(f"{site} cast")
        return self.append(
            nodes.Round(
                self, (value,), value.shape, name=f"{site}_rounded", signal=signal, site=site
            )
        )

    def cast(self, signal: str, value: Node, *, name: str = "") -> Node:
        """Round, then apply the overflow mode. A signal's further casts each need a `name`."""
        rounded = self.round(signal, value, name=name)
        return self.append(
            nodes.Fit(self, (rounded,), value.shape, name=name or signal, signal=signal)
        )

    def add(self, register: Node, increment: Node, *, name: str = "") -> Node:
        """Round the increment, add it, then clamp to the register's bounds or else overflow."""
        if not isinstance(register, Stored):
            raise ValueError(f"{register!r} is not a register with a signal")
        site, signal = name or register.name, str(register.signal)
        total = (register + self.round(signal, increment, name=site)).named(f"{site}_sum")
        if register.bounds is not None:
            return self.clamp(register, total).named(f"{site}_next")
        return self.append(
            nodes.Fit(self, (total,), total.shape, name=f"{site}_next", signal=signal)
        )

    def clamp(self, register: Node, value: Node) -> Node:
        """Keep a value on the register's grid within its bounds. This is not an overflow."""
        if not isinstance(register, Stored) or register.bounds is None:
            raise ValueError(f"{register!r} has no bounds")
        return self.append(
            nodes.Clamp(self, (value,), value.shape, signal=register.signal, bounds=register.bounds)
        )

    def project(self, matrix: Node, vector: Node) -> Node:
        """Sums of products with `coefficients` of shape (outputs, inputs), run as a loop."""
        if not isinstance(matrix, nodes.Coefficients) or matrix.shape[1:] != (vector.size,):
            raise ValueError(f"cannot project {vector!r} by {matrix!r}")
        vector = vector.reshape(-1)
        return self.append(nodes.Project(self, (matrix, vector), matrix.shape[:1], matrix=matrix))

    def table(self, signal: str, function: Function, address: Node, *, name: str = "") -> Node:
        """`function` at every code of `address`, which is a cast, loaded into `signal`."""
        if not isinstance(address, nodes.Fit):
            raise ValueError(f"a table's address is a cast, not {address!r}")
        table = Table(
            self, (address,), address.shape, name=name or signal, signal=signal, function=function
        )
        self.tables.append(table)
        return self.append(table)

    def scan(
        self, name: str, signal: str, first: Node, length: int, step: Callable[[Node], Node]
    ) -> Node:
        """A chain of `length` stages within one sample, each fed by the result of the one before.

        Args:
            name: The name of the results, whose shape is `(length, *first.shape)`.
            signal: The signal whose format holds `first` and every result.
            first: What the first stage is fed.
            length: The number of stages.
            step: All of the stages at once. It is called with an array whose row k is the result
                of stage k - 1, and returns the results, cast. It may use any node of the graph,
                but only elementwise arithmetic, casts and tables on what depends on its argument.
                Those nodes can be used freely after the scan.

        Raises:
            ValueError: If the step rearranges or sums its argument, or starts another scan.
        """
        if self._scanning or length < 1:
            raise ValueError(f"the scan {name!r} is inside another, or has no stages")
        shape, start = (length, *first.shape), len(self.nodes)
        previous = nodes.Previous(self, (first,), shape, name=f"{name}_previous", signal=signal)
        self._scanning = True
        result = step(self.append(previous))
        self._scanning = False
        if result.shape != shape:
            raise ValueError(f"the step of {name!r} gives {result!r}, not the shape {shape}")
        inside: set[Node] = {previous}
        body: list[AnyNode] = []
        for node in self.nodes[start:]:
            if not inside.isdisjoint(node.args):
                if not isinstance(node, nodes.Elementwise):
                    raise ValueError(f"the step of {name!r} is not elementwise: it has {node!r}")
                inside.add(node)
                body.append(node)
        previous.scan = nodes.Scan(
            self, (previous, result), shape, name=name, signal=signal, body=tuple(body)
        )
        return self.append(previous.scan)

    @cached_property
    def signals(self) -> Mapping[str, SignalInfo]:
        """The signals that this datapath uses, in order of appearance."""
        return describe_signals(self) if self._original is self else self._original.signals

    @cached_property
    def columns(self) -> dict[str, tuple[str, int]]:
        """Every column of a full trace: its output, and which element of that."""
        if self._original is not self:
            return self._original.columns
        return {
            f"{name}{index}" if node.shape else name: (name, index)
            for name, node in self.outputs.items()
            for index in range(node.size)
        }

    def quantizer(self, node: Node) -> Quantizer:
        """The format and modes of a node's signal.

        Raises:
            InputError: If the graph was given none.
        """
        return self._quantizer_of(node.signal)

    def _quantizer_of(self, signal: str | None) -> Quantizer:
        if signal is None or signal not in self.quantizers:
            raise InputError(f"formats.{signal} is needed to run in fixed point")
        return self.quantizers[signal]

    def code_bounds(self, node: Node) -> tuple[int, int]:
        """The least and greatest code that a node of a signal may hold.

        Raises:
            InputError: If its format has no value within its bounds.
        """
        form = self.quantizer(node).format
        bounds = node.bounds if isinstance(node, Stored | nodes.Clamp) else None
        if bounds is None:
            return form.min_code, form.max_code
        low, high = form.codes_within(*bounds)
        if low > high:
            raise InputError(
                f"formats.{node.signal} = {form.describe()} has no value from {bounds[0]:g} to "
                f"{bounds[1]:g}: give it more bits, or widen those limits"
            )
        return low, high

    def loaded(self, node: Stored, *, fixed: bool) -> Floats:
        """The values of coefficients, or those that a register starts with."""
        if not fixed:
            return node.values if node.bounds is None else np.clip(node.values, *node.bounds)
        form, (low, high) = self.quantizer(node).format, self.code_bounds(node)
        if node.bounds is None and not node.values.any():
            return np.zeros(node.shape)
        return np.minimum(np.maximum(form.load(node.values), low), high) * form.lsb

    def structure(self, *, fixed: bool) -> Hashable:
        """A key that is equal for graphs that differ only in what a kernel takes at run time."""
        topology, signals, tabulated = self._original._topology
        if not fixed:
            return topology
        modes = [
            (q.overflow, q.error_feedback, q.rounding == "stochastic", q.format.signed)
            for q in map(self._quantizer_of, signals)
        ]
        return topology, *modes, *(self.quantizer(node).format for node in tabulated)

    @cached_property
    def _topology(self) -> tuple[Hashable, list[str], list[Node]]:
        """What formats do not change, the signals, and the nodes whose formats fill tables."""
        place: dict[Node, int] = {node: index for index, node in enumerate(self.nodes)}
        parts: list[object] = [
            tuple((name, place[node]) for name, node in self.outputs.items()),
            tuple(place[node] for node in self.updates.values()),
            self.score and (self.score.target, place[self.score.output]),
        ]
        tabulated: list[Node] = [node for table in self.tables for node in (table, table.address)]
        for node in self.nodes:
            args, fields = map(place.get, node.args), node.compiled_fields()
            parts.append((type(node), node.shape, node.name, node.signal, fields, *args))
            if isinstance(node, nodes.Project):
                tabulated.append(node.matrix)
        signals = list(dict.fromkeys(node.signal for node in self.nodes if node.signal))
        # A frozenset keeps its hash, so copies do not hash all of the nodes again.
        return frozenset([tuple(parts)]), signals, tabulated

    def _unique(self, name: str) -> str:
        if name in self._taken:
            raise ValueError(f"the graph already has {name!r}: give this one a name")
        self._taken.add(name)
        return name
