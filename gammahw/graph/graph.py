"""A datapath as a graph: its ports, registers and casts. `nodes` has the arithmetic between."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Floats
from gammahw.errors import InputError
from gammahw.graph.formats import Quantizer
from gammahw.graph.functions import Function
from gammahw.graph.nodes import Node, Shape, minimum, select

Bounds = tuple[float, float]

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
        self.inputs: dict[str, Node] = {}
        self.outputs: dict[str, Node] = {}
        self.updates: dict[Node, Node] = {}
        """Each register's next value."""
        self.score: Score | None = None
        self._taken: set[str] = set()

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
    ) -> Node:
        """Samples from outside, less `offset`, loaded. An `idle` port is 0 if it is not driven."""
        self.inputs[port] = self.node("input", (), shape, port, signal, offset=offset, idle=idle)
        return self.inputs[port]

    def control(self, port: str) -> Node:
        """A one-bit input, which is 0 if it is not driven."""
        self.inputs[port] = self.node("input", (), (), port, offset=0.0, idle=True)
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
    ) -> Node:
        """Numbers from outside, loaded into a signal and clamped to `bounds`."""
        array = np.array(values, dtype=np.float64)
        return self.node("coefficients", (), array.shape, name, signal, values=array, bounds=bounds)

    def register(
        self, name: str, signal: str, initial: ArrayLike, *, bounds: Bounds | None = None
    ) -> Node:
        """State that starts as `coefficients` would, and holds until `assign` says otherwise."""
        register = self.coefficients(self._unique(name), signal, initial, bounds=bounds)
        register.kind = "register"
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
        return self.node(
            "table", (address,), address.shape, name or signal, signal, function=function
        )

    @cached_property
    def signals(self) -> tuple[str, ...]:
        """The signals that this datapath uses, in order of appearance."""
        return tuple(dict.fromkeys(node.signal for node in self.nodes if node.signal))

    @cached_property
    def columns(self) -> dict[str, tuple[str, int]]:
        """Every column of a full trace: its output, and which element of that."""
        return {
            f"{name}{index}" if node.shape else name: (name, index)
            for name, node in self.outputs.items()
            for index in range(node.size)
        }

    def quantizer(self, node: Node) -> Quantizer:
        if node.signal is None or node.signal not in self.quantizers:
            raise InputError(f"formats.{node.signal} is needed to run in fixed point")
        return self.quantizers[node.signal]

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
        place = {node: index for index, node in enumerate(self.nodes)}
        parts: list[Hashable] = [tuple(self.outputs), tuple(map(place.get, self.updates.values()))]
        for node in self.nodes:
            attrs = [value for key, value in node.attrs.items() if key not in _RUN_TIME]
            parts.append((node.kind, node.shape, node.name, *map(place.get, node.args), *attrs))
            if node.kind == "project":
                parts.append(self.loaded(node.args[0], fixed=fixed).tobytes())
            if fixed and node.signal:
                q = self.quantizer(node)
                parts += [q.overflow, q.error_feedback, q.rounding == "stochastic", q.format.signed]
            if fixed and node.kind in ("table", "project"):
                parts += [self.quantizer(n).format for n in (node, node.args[0]) if n.signal]
        return tuple(parts)

    def _unique(self, name: str) -> str:
        if name in self._taken:
            raise ValueError(f"the graph already has {name!r}: give this one a name")
        self._taken.add(name)
        return name
