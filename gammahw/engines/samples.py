"""Checks a caller's samples and state against a graph, and gives them one layout."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Floats
from gammahw.errors import InputError, unknown
from gammahw.graph import ops
from gammahw.graph.graph import Graph
from gammahw.graph.program import Program
from gammahw.signals.signal import as_samples
from gammahw.traces import State


class Samples:
    """The inputs of a run, checked against its graph.

    `ports` are float64 of shape (runs, samples, *port shape), and each run is contiguous.

    Beside a batch, a port given as a single run is shared by all of its runs.
    """

    def __init__(self, graph: Graph, inputs: Mapping[str, ArrayLike | None]) -> None:
        given: dict[str, Floats] = {}
        self.batch = False
        for port, data in inputs.items():
            if port not in graph.inputs:
                raise unknown("input", port, graph.inputs)
            if data is not None:
                array, shape = as_samples(data, port), graph.inputs[port].shape
                lead = array.ndim - len(shape)
                if lead not in (1, 2) or array.shape[lead:] != shape:
                    tail = "".join(f", {size}" for size in shape)
                    raise InputError(
                        f"{port} has the shape {array.shape}, but must be (samples{tail or ','}) "
                        f"or (runs, samples{tail})"
                    )
                if not array.size:
                    raise InputError(f"{port} has no samples")
                self.batch |= lead == 2
                array = array if lead == 2 else array[None]
                packed = array[0].flags.c_contiguous and array.flags.aligned
                given[port] = array if packed else np.array(array, order="C")
        for port, node in graph.inputs.items():
            if port not in given and not node.idle:
                raise InputError(f"the input {port} is needed")

        leader = max(given, key=lambda port: len(given[port]))
        self.runs, self.count = given[leader].shape[:2]
        self.ports: dict[str, Floats] = {}
        for port, node in graph.inputs.items():
            shape = (self.runs, self.count, *node.shape)
            if port in given:
                array = given[port]
            elif offset := node.offset:
                array = np.full((1, *shape[1:]), offset)
            else:
                array = np.zeros((1, *shape[1:]))
            if array.shape[1] != self.count or len(array) not in (1, self.runs):
                sizes = f"{_size(given[leader])} against {_size(array)}"
                raise InputError(f"{leader} and {port} do not match: {sizes}")
            if node.signal is None and port in given and not np.isin(array, (0, 1)).all():
                raise InputError(f"{port} is one bit, so its samples must be 0 or 1")
            self.ports[port] = array if array.shape == shape else np.broadcast_to(array, shape)

    def require_finite(self) -> None:
        """Raise, naming the first sample that is NaN or infinite."""
        for port, array in self.ports.items():
            if not (finite := np.isfinite(array)).all():
                place = np.unravel_index(np.argmin(finite), array.shape)
                run = f" of run {place[0]}" if self.batch else ""
                raise InputError(
                    f"{port} is {array[place]} at sample {place[1]}{run}, counting from 0"
                )

    def state(self, program: Program, states: Sequence[State]) -> dict[str, Floats]:
        """Each register that a variant's state gives, as (variants, runs, elements).

        One run's state may start a whole batch.
        """
        start: dict[str, Floats] = {}
        for variant, state in enumerate(states):
            for name, values in state.items():
                if name not in program.state:
                    raise unknown("register", name, program.state)
                register = program.state[name]
                array, shape = as_samples(values, name), register.state_shape
                if array.shape not in (shape, (self.runs, *shape)):
                    raise InputError(
                        f"the state of {name!r} is {array.shape}, not {shape} in shape"
                    )
                if name not in start:
                    start[name] = np.repeat(register.initial[:, None], self.runs, axis=1)
                start[name][variant] = array.reshape(-1, math.prod(shape))
        for name, held in start.items():
            if program.fixed and not _holds(program.state[name], held):
                raise InputError(f"the state of {name!r} has a value that its format cannot hold")
        return start


def _holds(register: ops.State, values: Floats) -> bool:
    codes = np.ldexp(values, register.grid.astype(np.int64)[:, None, None])
    ends = (end.astype(np.float64)[:, None, None] for end in register.within)
    return np.array_equal(codes, np.clip(np.rint(codes), *ends))


def _size(array: Floats) -> str:
    return f"{f'{len(array)} runs of ' if len(array) > 1 else ''}{array.shape[1]:,} samples"
