"""Limits on a memory's parameters within which it is stable wherever they go."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product

from gammahw.errors import InputError
from gammahw.graph.nodes import Bounds
from gammahw.memories.base import Memory, Values

Box = Mapping[str, Bounds]
"""A range for each parameter."""

_KEPT = 1 / 4
"""Limits that are drawn in keep this fraction of the decay of the narrower ones inside them."""


def corners(box: Box) -> list[Values]:
    """Every way to put each parameter at one end of its range."""
    return [dict(zip(box, at, strict=True)) for at in product(*box.values())]


def require_stable(memory: Memory, places: Iterable[Values], what: str = "") -> None:
    """Refuse parameters at which the memory is not stable. `what` says where they come from."""
    for values in places:
        if memory.decay(values) <= 0:
            where = " and ".join(f"{name} = {value:.6g}" for name, value in values.items())
            raise InputError(
                f"the {memory.title} memory is not stable at {where}{what}: it needs "
                f"{memory.stable_where}"
            )


def require_stable_limits(memory: Memory, box: Box) -> None:
    """Refuse clamps that let the parameters reach a place where the memory is not stable."""
    require_stable(memory, corners(box), ", which the limits in [adapt] allow")


def least_decay(memory: Memory, box: Box) -> float:
    """The least decay within a box. It is at a corner, since the stable region is convex."""
    return min(map(memory.decay, corners(box)))


def stable_when_rounded(memory: Memory, box: Box, lsbs: Mapping[str, float]) -> bool:
    """Whether it is stable throughout a box whose sides move out to grids of these spacings."""
    rounded = {
        name: (math.floor(low / lsbs[name]) * lsbs[name], math.ceil(high / lsbs[name]) * lsbs[name])
        for name, (low, high) in box.items()
    }
    return least_decay(memory, rounded) >= 0


def stable_limits(memory: Memory, nested: Sequence[Box]) -> Box:
    """The last of some ever wider boxes, with each side drawn in only if stability needs it.

    Raises:
        InputError: The memory is not stable throughout the first.
    """
    require_stable_limits(memory, nested[0])
    box = nested[0]
    for outer in nested[1:]:
        least = _KEPT * least_decay(memory, box)
        rooms = [p.room(end) for p in memory.parameters for end in outer[p.name]]
        stable = least_decay(memory, outer) >= min([least, *(_KEPT * room for room in rooms)])
        box = outer if stable else _grown(memory, box, outer, least)
    return box


def _grown(memory: Memory, inner: Box, outer: Box, least: float) -> Box:
    """The sides take turns to move out from `inner`, in steps that halve when one goes too far."""
    box = dict(inner)
    steps = {(p, side): size for p in memory.parameters for side, size in enumerate((-0.1, 0.1))}
    for _ in range(100):
        for (p, side), step in steps.items():
            ends = list(box[p.name])
            moved = p.scaled(ends[side], 2**step)
            ends[side] = sorted([ends[side], moved, outer[p.name][side]])[1]
            wider = box | {p.name: (ends[0], ends[1])}
            if least_decay(memory, wider) >= least:
                box = wider
            else:
                steps[p, side] = step / 2
    return box
