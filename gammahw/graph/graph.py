"""A datapath as a graph: its ports, registers and casts. `nodes` has the arithmetic between."""

import copy
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Floats
from gammahw.errors import InputError
from gammahw.graph.formats import Quantizer
from gammahw.graph.functions import Function
from gammahw.graph.nodes import Bounds, Input, Node, Shape, Stored, Table, minimum, select
from gammahw.graph.signals import SignalInfo, describe_signals

_N = TypeVar("_N", bound=Node)

_RUN_TIME = {"values", "exponent", "lowest", "offset", "bounds"}
"""Attributes that may differ between graphs that share one compiled kernel."""


@dataclass(frozen=True)
class Score:
    """A run is judged by the mean square of an input port, unquantized, less a node."""

    target: str
    output: Node


class Graph:
    """What one sample does. All registers change at once, after it.

    `quantizers` gives each signal's format and modes; the float engine needs none. A node's
    arguments always come before it in `nodes`. A graph must not change once it has run.
    """

    def __init__(self, name: str, quantizers: Mapping[str, Quantizer]) -> None:
        self.name = name
        self.quantizers = quantizers
        self.nodes: list[Node] = []
        self.inputs: dict[str, Input] = {}
        self.parameters: dict[str, Stored] = {}
        """Coefficients and parameters, by name."""
        self.registers: dict[str, Stored] = {}
        """The registers that have a signal, variable parameters among them, by name."""
        self.tables: list[Table] = []
        self.outputs: dict[str, Node] = {}
        self.updates: dict[Node, Node] = {}
        """Each register's next value."""
        self.score: Score | None = None
        self._taken: set[str] = set()
        self._original = self
        """The graph that built the nodes, which holds what does not depend on formats."""

    def with_quantizers(self, quantizers: Mapping[str, Quantizer]) -> "Graph":
        """The same nodes with other formats and modes. Nothing is rebuilt."""
        other = copy.copy(self)
        other.quantizers = quantizers
        return other

    def _append(self, node: _N) -> _N:
        self.nodes.append(node)
        return node

    def node(
        self,
        kind: str,
        args: tuple[Node, ...],
        shape: Shape,
        name: str = "",
        signal: str | None = None,
        **attrs: Any,
    ) -> Node:
        self.nodes.append(Node(self, kind, args, shape, attrs, name, signal))
        return self.nodes[-1]

    def input(
        self, port: str, signal: str, shape: Shape = (), *, offset: float = 0.0, idle: bool = False
    ) -> Input:
        """Samples from outside, less `offset`, loaded. An `idle` port is 0 if it is not driven."""
        self.inputs[port] = self._append(
            Input(self, "input", (), shape, {"offset": offset, "idle": idle}, port, signal)
        )
        return self.inputs[port]

    def control(self, port: str) -> Node:
        """A one-bit input, which is 0 if it is not driven."""
        self.inputs[port] = self._append(
            Input(self, "input", (), (), {"offset": 0.0, "idle": True}, port)
        )
        return self.inputs[port]

    def output(self, name: str, node: Node) -> None:
        """Make a node recordable. Element i of an array `x` is the column `xi`."""
        self.outputs[name] = node

    def constant(self, values: ArrayLike) -> Node:
        """Exact numbers, on the coarsest grid that holds them."""
        array = np.asarray(values, dtype=np.float64)
        return self.node("constant", (), array.shape, exact=tuple(array.ravel().tolist()))

    def coefficients(
        self, name: str, signal: str, values: ArrayLike, *, bounds: Bounds | None = None
    ) -> Stored:
        """Numbers from outside, loaded into a signal and clamped to `bounds`."""
        return self.parameter(name, signal, values, bounds=bounds, variable=False)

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
        if variable:
            self.parameters[name] = self.register(name, signal, values, bounds=bounds)
        else:
            self.parameters[name] = self._stored("coefficients", name, signal, values, bounds)
        return self.parameters[name]

    def _stored(
        self, kind: str, name: str, signal: str, values: ArrayLike, bounds: Bounds | None
    ) -> Stored:
        array = np.array(values, dtype=np.float64)
        attrs = {"values": array, "bounds": bounds}
        return self._append(Stored(self, kind, (), array.shape, attrs, self._unique(name), signal))

    def register(
        self, name: str, signal: str, initial: ArrayLike, *, bounds: Bounds | None = None
    ) -> Stored:
        """State that starts as `coefficients` would, and holds until `assign` says otherwise."""
        register = self.registers[name] = self._stored("register", name, signal, initial, bounds)
        self.updates[register] = register
        return register

    def assign(self, register: Node, value: Node, *, enable: Node | None = None) -> None:
        """Give a register its next value, which must be of its signal, when `enable` is 1."""
        if value.shape != register.shape:
            raise ValueError(f"{value!r} does not have the shape of {register!r}")
        self.updates[register] = value if enable is None else select(enable, value, register)

    def delay(self, name: str, value: Node, *, enable: Node | None = None) -> Node:
        """A register that starts at 0 and takes `value`, in whatever format that has."""
        register = self.node("delay", (value,), value.shape, self._unique(name))
        self.assign(register, value, enable=enable)
        return register

    def counter(self, name: str, period: int, *, enable: Node | None = None) -> Node:
        """Counts 0, 1, ... `period` - 1 and starts again. A test on it enables decimation."""
        count = self.node("counter", (), (), self._unique(name), period=period)
        following = select(count < period - 1, minimum(count + 1, period - 1), 0)
        self.assign(count, following, enable=enable)
        return count

    def round(self, signal: str, value: Node, *, name: str = "") -> Node:
        """Round to the grid of a signal. Dither and error feedback are state of this node."""
        site = name or signal
        self._unique(f"{site} cast")
        return self.node("round", (value,), value.shape, f"{site}_rounded", signal, site=site)

    def cast(self, signal: str, value: Node, *, name: str = "") -> Node:
        """Round, then apply the overflow mode. A signal's further casts each need a `name`."""
        rounded = self.round(signal, value, name=name)
        return self.node("fit", (rounded,), value.shape, name or signal, signal)

    def add(self, register: Node, increment: Node, *, name: str = "") -> Node:
        """Round the increment, add it, then clamp to the register's bounds or else overflow."""
        site, signal, bounds = name or register.name, register.signal, register.attrs["bounds"]
        total = (register + self.round(str(signal), increment, name=site)).named(f"{site}_sum")
        if bounds is not None:
            return self.clamp(register, total).named(f"{site}_next")
        return self.node("fit", (total,), total.shape, f"{site}_next", signal)

    def clamp(self, register: Node, value: Node) -> Node:
        """Hold a value on the register's grid within its bounds. This is not an overflow."""
        bounds = register.attrs["bounds"]
        return self.node("clamp", (value,), value.shape, "", register.signal, bounds=bounds)

    def project(self, matrix: Node, vector: Node) -> Node:
        """Sums of products with `coefficients` of shape (outputs, inputs), run as a loop."""
        if matrix.kind != "coefficients" or matrix.shape[1:] != vector.shape:
            raise ValueError(f"cannot project {vector!r} by {matrix!r}")
        return self.node("project", (matrix, vector), matrix.shape[:1])

    def table(self, signal: str, function: Function, address: Node, *, name: str = "") -> Node:
        """`function` at every code of `address`, which is a cast, loaded into `signal`."""
        if address.kind != "fit":
            raise ValueError(f"a table's address is a cast, not {address!r}")
        attrs = {"function": function}
        table = Table(self, "table", (address,), address.shape, attrs, name or signal, signal)
        self.tables.append(table)
        return self._append(table)

    @cached_property
    def signals(self) -> Mapping[str, SignalInfo]:
        """The signals that this datapath uses, in order of appearance."""
        return describe_signals(self) if self._original is self else self._original.signals

    @cached_property
    def columns(self) -> dict[str, tuple[str, int]]:
        """Every column of a full trace: its output, and which element of that."""
        return {
            f"{name}{index}" if node.shape else name: (name, index)
            for name, node in self.outputs.items()
            for index in range(node.size)
        }

    def quantizer(self, node: Node) -> Quantizer:
        return self._quantizer_of(node.signal)

    def _quantizer_of(self, signal: str | None) -> Quantizer:
        if signal is None or signal not in self.quantizers:
            raise InputError(f"formats.{signal} is needed to run in fixed point")
        return self.quantizers[signal]

    def code_bounds(self, node: Node) -> tuple[int, int]:
        """The least and greatest code that a node of a signal may hold."""
        form, bounds = self.quantizer(node).format, node.attrs.get("bounds")
        if bounds is None:
            return form.min_code, form.max_code
        low, high = form.codes_within(*bounds)
        if low > high:
            raise InputError(
                f"formats.{node.signal} = {form.describe()} has no value from {bounds[0]:g} to "
                f"{bounds[1]:g}: give it more bits, or widen those limits"
            )
        return low, high

    def loaded(self, node: Node, *, fixed: bool) -> Floats:
        """The values of coefficients, or those that a register starts with."""
        values, bounds = node.attrs["values"], node.attrs["bounds"]
        if not fixed:
            return values if bounds is None else np.clip(values, *bounds)
        form = self.quantizer(node).format
        return np.clip(form.load(values), *self.code_bounds(node)).astype(np.float64) * form.lsb

    def structure(self, *, fixed: bool) -> Hashable:
        """Equal for graphs that differ only in what a kernel can take at run time."""
        topology, matrices = self._original._topology
        parts: list[Hashable] = [topology]
        parts += [self.loaded(matrix, fixed=fixed).tobytes() for matrix in matrices]
        if fixed:
            for signal in self.signals:
                q = self._quantizer_of(signal)
                parts += [q.overflow, q.error_feedback, q.rounding == "stochastic", q.format.signed]
            baked = [*matrices, *self.tables, *(table.address for table in self.tables)]
            parts += [self.quantizer(node).format for node in baked]
        return tuple(parts)

    @cached_property
    def _topology(self) -> tuple[Hashable, list[Node]]:
        """The part of `structure` that formats do not change, and the matrices of `project`."""
        place = {node: index for index, node in enumerate(self.nodes)}
        parts: list[Hashable] = [tuple(self.outputs), tuple(map(place.get, self.updates.values()))]
        for node in self.nodes:
            attrs = [value for key, value in node.attrs.items() if key not in _RUN_TIME]
            args = map(place.get, node.args)
            parts.append((node.kind, node.shape, node.name, node.signal, *args, *attrs))
        matrices = [node.args[0] for node in self.nodes if node.kind == "project"]
        # A frozenset keeps its hash, so copies do not hash all of the nodes again.
        return frozenset([tuple(parts)]), matrices

    def _unique(self, name: str) -> str:
        if name in self._taken:
            raise ValueError(f"the graph already has {name!r}: give this one a name")
        self._taken.add(name)
        return name
