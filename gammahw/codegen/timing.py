"""The longest path through one clock, by a count of the arithmetic on it."""

import math
from dataclasses import dataclass, replace

from gammahw.codegen.layout import Layout
from gammahw.codegen.netlist import Netlist, is_literal, is_saturation
from gammahw.codegen.ports import Hardware
from gammahw.graph import ops
from gammahw.graph.ops import Op

MULTIPLIER = 3
"""A multiplier's delay, in carry chains."""


@dataclass(frozen=True)
class CriticalPath:
    """A path from an input or a register to a register.

    `adders` includes comparisons, and a sum of n terms counts as a tree of ⌈log₂ n⌉. A scan counts
    once for each of its stages.
    """

    signals: tuple[str, ...] = ()
    multipliers: int = 0
    adders: int = 0

    @property
    def delay(self) -> int:
        return MULTIPLIER * self.multipliers + self.adders


def critical_path(hardware: Hardware) -> CriticalPath:
    """The slowest path of a module that takes one sample a clock."""
    netlist = Netlist(hardware)
    wires = Layout(netlist).wires
    paths: dict[Op, CriticalPath] = {}

    def extend(op: Op) -> None:
        if isinstance(op, ops.Input | ops.Register | ops.DelayLine):
            paths[op] = CriticalPath((op.name,))
        elif before := [paths[source] for source in op.sources if source in paths]:
            path = max(before, key=lambda path: path.delay)
            named = op in wires and op.name not in path.signals
            paths[op] = CriticalPath(
                (*path.signals, op.name) if named else path.signals,
                path.multipliers + isinstance(op, ops.Mul),
                path.adders + _adders(op),
            )

    for op in netlist.order:
        extend(op)
        if isinstance(op, ops.Scan):
            for _ in range(op.shape[0] - 1):
                for member in netlist.scans[op]:
                    extend(member)
    ends = [(held.name, held.following) for held in netlist.registers]
    ends += [(op.name, op.args[0]) for op in netlist.order if isinstance(op, ops.DelayLine)]
    ends += [(port.name, value) for port, value in netlist.outputs.items()]
    name, value = max((end for end in ends if end[1] in paths), key=lambda end: paths[end[1]].delay)
    return replace(paths[value], signals=(*paths[value].signals, name))


def _adders(op: Op) -> int:
    if isinstance(op, ops.Sum):
        return math.ceil(math.log2(op.args[0].shape[-1]))
    if isinstance(op, ops.ShiftLeft):
        return not is_literal(op.args[1])
    return is_saturation(op) or isinstance(
        op, ops.Add | ops.Sub | ops.Less | ops.Lookup | ops.BitLength
    )
