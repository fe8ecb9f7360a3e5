"""Limits on a memory's parameters within which it is stable wherever they go."""

from collections.abc import Mapping, Sequence
from itertools import pairwise, product

from gammahw.graph.nodes import Bounds
from gammahw.memories.base import Memory

Box = Mapping[str, Bounds]
"""A range for each parameter."""

_KEPT = 1 / 32
"""Limits keep this fraction of the decay that the narrower ones inside them have."""


def least_decay(memory: Memory, box: Box) -> float:
    """The least decay within a box. It is at a corner, since the stable region is convex."""
    return min(memory.decay(dict(zip(box, at, strict=True))) for at in product(*box.values()))


def stable_limits(memory: Memory, nested: Sequence[Box]) -> Box:
    """The last of some ever wider boxes, with each side drawn in only if stability needs it."""
    for inner, outer in pairwise(nested):
        least = _KEPT * least_decay(memory, inner)
        if least_decay(memory, outer) < least:
            return _grown(memory, inner, outer, 8 * least)
    return nested[-1]


def _grown(memory: Memory, inner: Box, outer: Box, least: float) -> Box:
    """The sides take turns to move out from `inner`, in steps that halve when one goes too far."""
    box = dict(inner)
    steps = {(p, side): 1 / 64 for p in memory.parameters for side in (0, 1)}
    for _ in range(96):
        for (p, side), step in steps.items():
            ends, goal = list(box[p.name]), outer[p.name][side]
            moved = ends[side] + step * (goal - inner[p.name][side])
            ends[side] = max(moved, goal) if side == 0 else min(moved, goal)
            wider = box | {p.name: (ends[0], ends[1])}
            if least_decay(memory, wider) >= least:
                box = wider
            else:
                steps[p, side] = step / 2
    for p in memory.parameters:
        low, high = box[p.name]
        tidy = min(p.tidy(low), inner[p.name][0]), max(p.tidy(high), inner[p.name][1])
        if least_decay(memory, box | {p.name: tidy}) >= least / 2:
            box[p.name] = tidy
    return box
