"""States of the filter that never decay with no input, found by running many random ones."""

from dataclasses import dataclass

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.design import Design
from gammahw.engines.run import run
from gammahw.graph.graph import Graph
from gammahw.reference.discrete import settling_samples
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
    mu: float
    amplitude: int
    output_peak: float
    state: State


def limit_cycles(design: Design, mu: float, weights: Floats) -> list[LimitCycle]:
    """The largest cycle of each period, at the settled `mu` and at each limit that μ can reach."""
    graph, adapt = gamma_filter(design), design.adapt
    mus = [mu]
    if adapt and adapt.mu != "off":
        mus += [adapt.mu_min or mu, adapt.mu_max or mu]
    found = [cycle for at in dict.fromkeys(mus) for cycle in _at(design, graph, at, weights)]
    return sorted(found, key=lambda cycle: (cycle.period == 1, -cycle.amplitude))


def _at(design: Design, graph: Graph, mu: float, weights: Floats) -> list[LimitCycle]:
    def idle(samples: int, state: State, *record: str, every: int = 1) -> Trace:
        silence = np.full(samples, design.signal.offset or 0.0)
        inputs = {"u": np.broadcast_to(silence, (_STARTS, samples))}
        return run(graph, inputs, record=record or ["mu"], state=state, every=every)

    order = design.require_filter("limit cycles").order
    settling = min(2 * settling_samples(order + 1, mu), _MAX_SETTLING)
    start = idle(settling, _random_states(graph, mu, weights), every=settling).state
    course = idle(_WATCHED, start, "x", "output", "mu")
    taps, lsb = course["x"], graph.quantizers["tap"].format.lsb
    amplitudes = np.rint(np.abs(taps).max(axis=(1, 2)) / lsb)
    peaks = np.abs(course["output"]).max(axis=1)
    # A large start can push μ far away, where it would hide the cycles at this μ.
    drift = np.abs(course["mu"][:, 0] - mu) - graph.quantizers["mu"].format.lsb
    pending, cycles = (amplitudes > 0) & (drift <= 0.05 * mu), []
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
            cycles.append(
                LimitCycle(
                    period, float(course["mu"][at, 0]), int(amplitudes[at]), float(peaks[at]), state
                )
            )
            pending &= ~repeats
    return cycles


def _random_states(graph: Graph, mu: float, weights: Floats) -> State:
    """Taps from a few LSB to full scale. In half of the states the weights are 0, and stay so."""
    random, state = np.random.default_rng(0), {}
    for node in graph.registers.values():
        form, (low, high) = graph.quantizer(node).format, graph.code_bounds(node)
        shape = (_STARTS, *node.shape)
        if node.name == "mu":
            codes = np.full(shape, form.load(mu))
        elif node.name == "weight":
            codes = form.load(weights) * (np.arange(_STARTS) % 2)[:, None]
        elif node.name in ("tap", "sensitivity"):
            sizes = 2.0 ** random.uniform(1, form.bits, (_STARTS, 1))
            codes = np.rint(sizes * random.uniform(-1, 1, shape))
            # Taps that all start on one side come to rest farthest from 0.
            codes[:2], codes[2:4] = high, low
        else:
            continue
        state[node.name] = np.clip(codes, low, high) * form.lsb
    return state
