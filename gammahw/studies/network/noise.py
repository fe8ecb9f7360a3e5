"""The quantization noise at each stage of a network."""

from dataclasses import replace

import numpy as np

from gammahw.design import Design
from gammahw.engines.run import run
from gammahw.studies.network.bench import Bench, Part

_PROBED_VALUES = 1 << 23
_BEST_SQNR = 300.0
_MARGIN_DB = 1.0
"""Left for the test set to be noisier than the data that formats are chosen on."""


def stage_sqnr(bench: Bench, design: Design, part: Part) -> dict[str, float]:
    """Each stage's variance over the power of its difference from float, on the frames it gives.

    The difference includes what the stages below hand up, and the rounding of the weights.
    """
    graph, network = bench.graph(design, probes=True), bench.model.network
    frames = max(_PROBED_VALUES // len(graph.columns) // network.stride, 1) * network.stride
    examples = bench.examples(part)
    examples = examples[: max(frames // examples.inputs.shape[1], 1)].trimmed()
    u, present = (
        bench.ports(examples)["u"][:, -frames:],
        examples.mask(examples.inputs)[:, -frames:],
    )
    steps, step = {"input": 1, "memory.output": 1}, 1
    for layer in network.layers():
        step = steps[f"{layer.name}.output"] = step * layer.decimation
    steps = {name: step for name, step in steps.items() if name in graph.outputs}
    ideal, actual = (run(graph, {"u": u}, engine=e, record=steps) for e in ("float", "fixed"))
    found = {}
    for name, step in steps.items():
        given = np.s_[:, step - 1 :: step]
        wanted, got = (trace[name][given][present[given]] for trace in (ideal, actual))
        power = wanted.var(axis=0).mean() or np.mean(wanted**2)
        noise = np.mean((got - wanted) ** 2)
        with np.errstate(divide="ignore"):
            found[name] = (
                min(float(10 * np.log10(power / noise)), _BEST_SQNR) if noise else _BEST_SQNR
            )
    return found


def sqnr_shortfall(bench: Bench, design: Design) -> float:
    """How many dB the noisiest stage lacks on the validation data; 0 if no limit is given.

    A net that learns as it runs is judged as it starts.
    """
    if not design.limits.gives_sqnr:
        return 0.0
    still = replace(bench, online=False), design.updated({"adapt": None})
    return design.limits.sqnr + _MARGIN_DB - min(stage_sqnr(*still, "validation").values())
