"""The ports of a datapath as hardware, and the codes that they carry."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Floats, Ints
from gammahw.graph.formats import Format, code_range, spell
from gammahw.graph.graph import VALID as VALID
from gammahw.graph.graph import Graph
from gammahw.graph.lower_fixed import lower_fixed
from gammahw.graph.nodes import Input, Node, Shape
from gammahw.graph.ops import Op
from gammahw.graph.program import Program, Value, reached

Codes = Mapping[str, Ints]
"""Raw codes by port, each of shape (samples, elements)."""

_SHORT = {"output": "y", "error": "e"}


@dataclass(frozen=True)
class Port:
    """A data port. `key` is its name in the graph; an array is flat, element 0 in the low bits."""

    name: str
    key: str
    bits: int
    signed: bool
    fraction: int
    shape: Shape = ()
    offset: float = 0.0
    """Subtracted from a sample before it becomes a code."""
    control: bool = False
    """It is not a stream of samples: it may be tied to 0."""

    @property
    def count(self) -> int:
        return int(np.prod(self.shape))

    @property
    def width(self) -> int:
        return self.bits * self.count

    @property
    def low(self) -> int:
        return code_range(self.bits, signed=self.signed)[0]

    @property
    def high(self) -> int:
        return code_range(self.bits, signed=self.signed)[1]

    @property
    def padded_bits(self) -> int:
        """An element in a whole number of bytes that is a power of two."""
        return max(1 << (self.bits - 1).bit_length(), 8)

    @property
    def element_format(self) -> str:
        return spell(self.bits, self.fraction, self.signed)

    @property
    def format(self) -> str:
        return f"{self.count} x {self.element_format}" if self.shape else self.element_format

    @property
    def offset_note(self) -> str:
        """What follows its format in a comment, if it has an offset."""
        return f", the sample less {self.offset:.9g}" if self.offset else ""

    def label(self, element: int) -> str:
        return f"{self.name}[{element}]" if self.shape else self.name

    def values(self, codes: ArrayLike) -> Floats:
        return np.asarray(codes) * 2.0**-self.fraction

    def load(self, samples: ArrayLike) -> Ints:
        """The codes of samples in real units, as the engines load them."""
        scaled = (np.asarray(samples, dtype=np.float64) - self.offset) * 2.0**self.fraction
        return (
            np.rint(np.clip(scaled, self.low, self.high)).astype(np.int64).reshape(-1, self.count)
        )

    def unpacked(self, word: int) -> list[int]:
        """The elements' bit patterns in one word. The last has all that lies above the others."""
        mask, top = (1 << self.bits) - 1, self.bits * (self.count - 1)
        return [*(word >> at & mask for at in range(0, top, self.bits)), word >> top]

    def wrapped(self, codes: Ints) -> Ints:
        """Bit patterns as this port's codes."""
        return ((codes - self.low) & ((1 << self.bits) - 1)) + self.low


@dataclass(frozen=True, eq=False)
class Hardware:
    """A graph as a module. Its ports hold codes, so the graph must subtract no offsets itself.

    `hidden` outputs get no port. `sizes` names array lengths for the printer, `offsets` gives what
    the user subtracts ahead of each input, and `about` opens the module's file. `parts` gives the
    format of each element of an output that mixes formats. `scalings` bring values of one element
    of an input from the data's units into the datapath's. With a number of `multipliers` it is
    folded onto at most that many.
    """

    graph: Graph
    hidden: tuple[str, ...] = ()
    sizes: Mapping[str, int] = field(default_factory=dict)
    offsets: Mapping[str, float] = field(default_factory=dict)
    about: tuple[str, ...] = ()
    parts: Mapping[str, Sequence[Format]] = field(default_factory=dict)
    scalings: Mapping[str, Callable[[Floats, int], Floats]] = field(default_factory=dict)
    multipliers: int | None = None

    @property
    def name(self) -> str:
        return self.graph.name

    @cached_property
    def program(self) -> Program:
        return lower_fixed(self.graph)

    @cached_property
    def outputs(self) -> tuple[Port, ...]:
        return tuple(
            self._port(f"out_{_SHORT.get(key, key)}", key, node, self.program.outputs[key])
            for key, node in self.graph.outputs.items()
            if key not in (*self.hidden, VALID)
        )

    @cached_property
    def inputs(self) -> tuple[Port, ...]:
        """Those that reach an output."""
        return tuple(
            self._port(key if self._controls(node) else f"in_{key}", key, node, value)
            for key, node in self.graph.inputs.items()
            if (value := self.program.inputs[key]).op in self.live
        )

    @cached_property
    def ports(self) -> dict[str, Port]:
        return {port.name: port for port in (*self.inputs, *self.outputs)}

    @property
    def decimates(self) -> bool:
        return VALID in self.graph.outputs

    @property
    def shown(self) -> list[str]:
        """The graph's outputs that leave the module: those with a port, and then `VALID`."""
        return [*(port.key for port in self.outputs), *([VALID] if self.decimates else [])]

    @cached_property
    def live(self) -> set[Op]:
        """The operations of `program` that reach a port."""
        return self.sources(*self.shown)

    def sources(self, *outputs: str) -> set[Op]:
        """Every operation that these outputs depend on, through registers too."""
        keys = [*outputs, *([VALID] if self.decimates else [])]
        return reached(self.program.outputs[key].op for key in keys)

    def _port(self, name: str, key: str, node: Node, value: Value) -> Port:
        bits, signed = value.op.width, value.op.signed
        if node.signal:
            form = self.graph.quantizer(node).format
            bits, signed = form.bits, form.signed
        is_input = isinstance(node, Input) and not name.startswith("out_")
        return Port(
            name.replace(".", "_"),
            key,
            bits,
            signed,
            int(value.fractions[0]),
            node.shape,
            self.offsets.get(key, 0.0) if is_input else 0.0,
            is_input and self._controls(node),
        )

    def _controls(self, node: Node) -> bool:
        """Whether an input is one bit or loads a coefficient, and so is no stream of samples."""
        return node.signal is None or self.graph.signals[node.signal].role == "coefficient"
