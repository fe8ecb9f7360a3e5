"""The longest path through one clock, by a count of the arithmetic on it."""

import math
from dataclasses import dataclass

from gammahw.codegen.layout import Layout
from gammahw.codegen.nets import Net, Nets, is_literal
from gammahw.codegen.ports import Hardware

MULTIPLIER = 3
"""A multiplier's delay, in carry chains."""


@dataclass(frozen=True)
class CriticalPath:
    """`signals` runs from an input or register to a register. `adders` includes comparisons,
    and a sum of n terms counts as a tree of ⌈log₂ n⌉.
    """

    signals: tuple[str, ...] = ()
    multipliers: int = 0
    adders: int = 0

    @property
    def delay(self) -> int:
        return MULTIPLIER * self.multipliers + self.adders


def critical_path(hardware: Hardware) -> CriticalPath:
    nets = Nets(hardware)
    wires = Layout(nets).wires
    paths: dict[Net, CriticalPath] = {}
    for net in nets.order:
        if net.kind in ("input", "register"):
            paths[net] = CriticalPath((net.name,))
        elif before := [paths[arg] for arg in net.args if arg in paths]:
            path = max(before, key=lambda path: path.delay)
            paths[net] = CriticalPath(
                (*path.signals, *[net.name] * (net in wires)),
                path.multipliers + (net.kind == "mul"),
                path.adders + _adders(net),
            )
    ends = [(held.name, value) for held, value in nets.following.items()]
    ends += [(port.name, value) for port, value in nets.outputs.items()]
    name, value = max((end for end in ends if end[1] in paths), key=lambda end: paths[end[1]].delay)
    path = paths[value]
    return CriticalPath((*path.signals, name), path.multipliers, path.adders)


def _adders(net: Net) -> int:
    if net.kind == "sum":
        return math.ceil(math.log2(net.args[0].shape[-1]))
    if net.kind == "shl":
        return not is_literal(net.args[1])
    return net.kind in ("add", "sub", "neg", "less", "saturate", "lookup", "bit_length")
