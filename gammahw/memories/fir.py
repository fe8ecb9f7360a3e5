"""The plain delay line, which makes the filter an FIR."""

from collections.abc import Mapping
from typing import NoReturn

import numpy as np

from gammahw.graph.nodes import Node, concatenate
from gammahw.memories.base import Memory, System, Taps, Values


class DelayLine(Memory):
    """x_k[n] = u[n − k]. The input is cast to `tap` once, and no stage has a multiplier."""

    name = "fir"
    title = "FIR"

    def build(
        self, u: Node, operands: Mapping[str, Node], *, prefix: str = "", gradient: str = "ladder"
    ) -> Taps:
        graph, tap = u.graph, f"{prefix}tap"
        taps = graph.register(tap, tap, np.zeros((self.order, *u.shape)))
        first = graph.cast(tap, u, name=f"{tap}_first").reshape(1, *u.shape)
        graph.assign(taps, concatenate([first, taps[:-1]]) if self.order > 1 else first)
        return Taps(concatenate([u.reshape(1, *u.shape), taps]).named(f"{prefix}line"), _none)

    def state_space(self, values: Values) -> System:
        return np.eye(self.order, k=-1), np.eye(1, self.order)[0]

    def decay(self, values: Values) -> float:
        return 1.0

    def filling_samples(self, values: Values) -> int:
        return self.bulk_delay + self.order


def _none(parameter: str, weights: Node) -> NoReturn:
    raise ValueError(f"a delay line has no parameter {parameter!r}")
