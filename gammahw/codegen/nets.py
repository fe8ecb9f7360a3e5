"""A lowered program in the terms that hardware is written in.

The arithmetic is the program's. This only drops what the ranges decide, and gives a few patterns
a kind of their own:

| kind | from |
|---|---|
| `view` | a gather from one array by one `rule`; it is an index, not a wire |
| `join` | any other gather: its arguments are views, one for each of `pieces` |
| `saturate` | a `fit` that can act, or a clamp; `limits` are codes |
| `wrap` | a `fit` that can act, or a mask of the low bits |
| `bit` | one bit of a word |
| `neg` | a difference from 0 |

`min` and `max` become `select`, and `project` becomes a `sum` of `mul`.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gammahw.codegen.indexing import Affine, pieces
from gammahw.codegen.ports import VALID, Hardware, word
from gammahw.graph.nodes import Shape
from gammahw.graph.program import Op


@dataclass(eq=False, repr=False)
class Net:
    """`fraction` is None for a step inside a cast. `note` goes into its comment."""

    kind: str
    args: tuple["Net", ...]
    shape: Shape
    low: int
    high: int
    attrs: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    fraction: int | None = None
    note: str = ""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def signed(self) -> bool:
        return self.low < 0

    @property
    def bits(self) -> int:
        return word(self.low, self.high)


def constant(values: Any, shape: Shape = (), name: str = "", fraction: int | None = None) -> Net:
    codes = [int(value) for value in np.ravel(np.array(values, dtype=object))]
    return Net("const", (), shape, min(codes), max(codes), {"codes": codes}, name, fraction)


def is_literal(net: Net, value: int | None = None) -> bool:
    """Whether it is one number that has no name."""
    return net.kind == "const" and not net.name and net.low == net.high and value in (None, net.low)


class Nets:
    """`order` has the live nets after their arguments; `following` has registers' next values."""

    def __init__(self, hardware: Hardware) -> None:
        program = hardware.program
        self._graph = hardware.graph
        self._made: list[Net] = []
        self._of: dict[Op, Net] = {}
        for op in program.ops:
            net = self._of[op] = self._convert(op, *(self._of[arg] for arg in op.args))
            if op.name and (not net.name or (op.kind == "fit" and net.name.endswith("_rounded"))):
                net.name = "" if op.kind != "const" and is_literal(net) else op.name
            if net.fraction is None and op.fractions is not None:
                net.fraction = int(op.fractions[0])
            if "site" in op.attrs:
                net.note = op.attrs["mode"]
        for port in hardware.inputs:
            self._of[program.inputs[port.key].op].name = port.name
        following = {}
        for name, register in program.registers.items():
            held = self._of[register.op]
            codes = np.ldexp(register.initial[0], int(register.fractions[0]))
            held.name, held.attrs = name, {"initial": constant(codes, held.shape)}
            following[held] = self._of[register.following]
        self.outputs = {port: self._of[program.outputs[port.key].op] for port in hardware.outputs}
        self.valid = self._of[program.outputs[VALID].op] if hardware.decimates else None
        self.bounded = [
            self._of[program.registers[node.name].op]
            for node in hardware.graph.updates
            if node.attrs.get("bounds")
        ]
        """Registers that a clamp holds."""

        live: set[Net] = set()
        waiting = [*self.outputs.values(), *filter(None, [self.valid])]
        while waiting:
            if (net := waiting.pop()) not in live:
                live.add(net)
                waiting += [following[net]] if net in following else net.args
        self.order = [net for net in self._made if net in live]
        self.following = {held: value for held, value in following.items() if held in live}
        self.bounded = [held for held in self.bounded if held in live]

    def _add(self, net: Net) -> Net:
        self._made.append(net)
        return net

    def _like(self, op: Op, kind: str, *args: Net, **attrs: Any) -> Net:
        return self._add(Net(kind, args, op.shape, int(op.low), int(op.high), attrs))

    def _number(self, value: int) -> Net:
        return self._add(constant(value))

    def _convert(self, op: Op, *args: Net) -> Net:
        if op.kind == "const":
            return self._add(constant(op.attrs["values"][0], op.shape))
        unmoved = all(arg.kind == "const" for arg in args) or args[0].kind == "register"
        if args and unmoved and op.low == op.high and op.fractions is None:
            return self._number(op.low)
        special = getattr(self, f"_{op.kind}", None) if op.kind != "add" else self._plus
        return (special and special(op, *args)) or self._like(op, op.kind, *args, **op.attrs)

    def _spread(self, net: Net, shape: Shape) -> Net:
        """`net` in place of a result of that shape."""
        if net.shape == shape:
            return net
        return self._view(net, shape, Affine(0, (0,) * len(shape)))

    def _view(self, source: Net, shape: Shape, rule: Affine) -> Net:
        return self._add(Net("view", (source,), shape, source.low, source.high, {"rule": rule}))

    def _plus(self, op: Op, a: Net, b: Net) -> Net | None:
        if is_literal(b, 0):
            return self._spread(a, op.shape)
        return None

    def _sub(self, op: Op, a: Net, b: Net) -> Net | None:
        if is_literal(b) and b.low < 0:
            return self._like(op, "add", a, self._number(-b.low))
        return self._like(op, "neg", b) if is_literal(a, 0) else self._plus(op, a, b)

    def _mul(self, op: Op, a: Net, b: Net) -> Net | None:
        if is_literal(b, 1):
            return self._spread(a, op.shape)
        return self._like(op, "and", a, b) if a.bits == b.bits == 1 else None

    def _and(self, op: Op, value: Net, mask: Net) -> Net | None:
        if is_literal(mask, 1) and value.kind == "shr" and is_literal(value.args[1]):
            return self._like(op, "bit", value.args[0], place=value.args[1].low)
        if is_literal(mask) and mask.low.bit_count() == mask.bits and value.kind == "shl":
            return self._like(op, "wrap", value)
        return None

    def _less(self, op: Op, a: Net, b: Net) -> Net:
        if a.high < b.low or a.low >= b.high:
            return self._spread(self._number(a.high < b.low), op.shape)
        return self._add(Net("less", (a, b), op.shape, 0, 1))

    def _select(self, op: Op, condition: Net, a: Net, b: Net) -> Net | None:
        if condition.low == condition.high:
            return self._spread(a if condition.low else b, op.shape)
        if is_literal(a, 1) and is_literal(b, 0):
            return self._spread(condition, op.shape)
        return None

    def _max(self, op: Op, a: Net, b: Net) -> Net:
        below = self._less(op, a, b)
        chosen = (b, a) if op.kind == "max" else (a, b)
        return self._select(op, below, *chosen) or self._like(op, "select", below, *chosen)

    _min = _max

    def _fit(self, op: Op, value: Net, low: Net, high: Net) -> Net:
        clamps = op.attrs.get("clamped") is not None
        if clamps:
            value = self._of[op.attrs["clamped"]]
        if low.low <= value.low and value.high <= high.low:
            return value
        kind = op.attrs["overflow"]
        net = self._like(op, kind, value, limits=(low.low, high.low), signal=op.attrs["signal"])
        net.note = "clamp" if clamps else kind
        return net

    def _gather(self, op: Op, *args: Net) -> Net:
        sources, index = list(args), np.array(op.attrs["index"])
        starts = np.cumsum([0, *(net.size for net in args)])
        which = np.searchsorted(starts, index, side="right") - 1
        index = index - starts[which]
        # Read through a view, and through a join that has no name unless this repeats it.
        for at, inner in enumerate(args):
            if inner.kind == "view" and "flat" not in inner.attrs:
                inner.attrs["flat"] = [inner.args[0]], *np.zeros((2, inner.size), dtype=int)
            if "flat" in inner.attrs and (
                inner.kind == "view" or (not inner.name and op.size <= inner.size)
            ):
                theirs, their_which, their_index = inner.attrs["flat"]
                here = which == at
                which[here] = len(sources) + their_which[index[here]]
                index[here] = their_index[index[here]]
                sources += theirs
        shape, found = pieces(*(np.reshape(array, op.shape or 1) for array in (which, index)))
        if len(found) == 1 and (shape == op.shape or not op.shape):
            rule = found[0].rule if op.shape else Affine(int(index[0]), ())
            net = self._view(sources[found[0].source], op.shape, rule)
        else:
            views = [self._view(sources[piece.source], shape, piece.rule) for piece in found]
            net = self._like(op, "join", *views, pieces=found, loops=shape)
        net.attrs["flat"] = sources, which, index
        return net

    def _project(self, op: Op, vector: Net) -> Net:
        codes, name = op.attrs["matrix"], op.attrs["matrix_name"]
        fraction = None
        if op.fractions is not None and vector.fraction is not None:
            fraction = int(op.fractions[0]) - vector.fraction
        matrix = self._add(constant(codes, codes.shape, name or "matrix", fraction))
        if vector.kind == "view":
            vector = self._add(Net("copy", (vector,), vector.shape, vector.low, vector.high))
        rows = self._view(vector, codes.shape, Affine(0, (0, 1)))
        ends = [a * b for a in (matrix.low, matrix.high) for b in (vector.low, vector.high)]
        products = self._add(Net("mul", (matrix, rows), codes.shape, min(ends), max(ends)))
        products.name = f"{name}_product"
        products.fraction = None if op.fractions is None else int(op.fractions[0])
        return self._like(op, "sum", products)
