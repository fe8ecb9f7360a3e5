"""States of the filter that never decay with no input, found by running many random ones."""

from dataclasses import dataclass

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.gamma_filter import gamma_filter, learned_parameters
from gammahw.design import Design
from gammahw.design.filter import FROZEN, PARAMETERS
from gammahw.engines.run import run
from gammahw.graph.graph import Graph
from gammahw.memories import Values, memory_of
from gammahw.memories.least_squares import Fit
from gammahw.traces import State, Trace

MAX_PERIOD = 64
_STARTS = 64
_MAX_SETTLING = 1 << 16
_WATCHED = 4 * MAX_PERIOD


@dataclass(frozen=True, eq=False)
class LimitCycle:
    """From `state`, with both signals at their offsets, the filter repeats every `period` samples.

    A period of 1 is a dead band: the taps are stuck away from 0. `amplitude` is in their LSB.
    """

    period: int
    mu: float | None
    nu: float | None
    amplitude: int
    output_peak: float
    state: State


def limit_cycles(design: Design, settled: Fit) -> list[LimitCycle]:
    """The largest cycle of each period, at the settled parameters and at each of their limits."""
    design = design.updated({"filter.bulk_delay": 0})  # With no input it holds only zeros.
    memory, places = memory_of(design), [settled.values]
    for parameter in learned_parameters(memory, design.adapt):
        limits = (design.adapt or FROZEN).required_limits(parameter.name)
        places += [{**settled.values, parameter.name: limit} for limit in limits]
    distinct = {tuple(values.values()): values for values in places}.values()
    found = [
        cycle for at in distinct for cycle in _at(design, gamma_filter(design), at, settled.weights)
    ]
    return sorted(found, key=lambda cycle: (cycle.period == 1, -cycle.amplitude))


def _at(design: Design, graph: Graph, values: Values, weights: Floats) -> list[LimitCycle]:
    def idle(samples: int, state: State, *record: str, every: int = 1) -> Trace:
        silence = np.full(samples, design.signal.offset or 0.0)
        inputs = {"u": np.broadcast_to(silence, (_STARTS, samples))}
        return run(graph, inputs, record=record, state=state, every=every)

    settling = min(3 * memory_of(design).settling_samples(values), _MAX_SETTLING)
    start = idle(settling, _random_states(graph, values, weights), every=settling).state
    course = idle(_WATCHED, start, "x", "output", *values)
    taps, lsb = course["x"], graph.quantizers["tap"].format.lsb
    amplitudes = np.rint(np.abs(taps).max(axis=(1, 2)) / lsb)
    peaks = np.abs(course["output"]).max(axis=1)
    # A large start can push μ far away, where it would hide the cycles at this μ.
    pending, cycles = amplitudes > 0, []
    for name, value in values.items():
        pending &= (
            np.abs(course[name][:, 0] - value) - graph.quantizers[name].format.lsb <= 0.05 * value
        )
    for period in range(1, MAX_PERIOD + 1):
        repeats = pending & (taps[:, period:] == taps[:, :-period]).all(axis=(1, 2))
        if not repeats.any():
            continue
        later = idle(period, start).state
        for name in start:
            # A generator of dither runs on whatever the filter does.
            if not name.endswith("_dither"):
                repeats &= (later[name] == start[name]).reshape(_STARTS, -1).all(axis=1)
        if repeats.any():
            at = int(np.lexsort((peaks, amplitudes * repeats))[-1])
            state = {name: values[at] for name, values in start.items()}
            mu, nu = (float(course[name][at, 0]) if name in values else None for name in PARAMETERS)
            cycles.append(LimitCycle(period, mu, nu, int(amplitudes[at]), float(peaks[at]), state))
            pending &= ~repeats
    return cycles


def _random_states(graph: Graph, values: Values, weights: Floats) -> State:
    """Taps from a few LSB to full scale. In half of the states the weights are 0, and stay so."""
    random, state = np.random.default_rng(0), {}
    for node in graph.registers.values():
        form, (low, high) = graph.quantizer(node).format, graph.code_bounds(node)
        shape = (_STARTS, *node.shape)
        signal = graph.signals[str(node.signal)]
        if node.name in values:
            codes = np.full(shape, form.load(values[node.name]))
        elif signal.role == "coefficient":
            codes = form.load(weights) * (np.arange(_STARTS) % 2)[:, None]
        elif form.signed:
            sizes = 2.0 ** random.uniform(1, form.bits, (_STARTS, 1))
            codes = np.rint(sizes * random.uniform(-1, 1, shape))
            # Taps that all start on one side come to rest farthest from 0.
            codes[:2], codes[2:4] = high, low
        else:
            continue
        state[node.name] = np.clip(codes, low, high) * form.lsb
    return state
