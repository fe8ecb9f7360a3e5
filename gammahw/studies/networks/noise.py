"""The test of a network's quantization noise, a stage for each layer."""

from collections.abc import Sequence
from dataclasses import replace

from gammahw.design import Design
from gammahw.studies.networks.data import NetworkData, Part
from gammahw.studies.noise import NoiseTest, Probe

_PROBED_VALUES = 1 << 23
_MARGIN_DB = 1.0
"""Left for the test set to be noisier than the data that formats are chosen on."""


def noise_test(data: NetworkData, design: Design, part: Part) -> NoiseTest:
    """Each stage's noise includes what the stages below hand up, and the weights' rounding."""
    graph, examples = data.core.graph(design, probes=True), data.examples(part)
    probes, every = [Probe("input"), Probe("memory.output")], 1
    for layer in data.model.network.layers():
        every *= layer.decimation
        probes.append(Probe(f"{layer.name}.output", every))
    frames = max(_PROBED_VALUES // len(graph.columns) // every, 1) * every
    kept = slice(max(frames // examples.inputs.shape[1], 1)), slice(-frames, None)
    u, counted = data.ports(part)["u"][kept], examples.mask(examples.inputs)[kept]
    return NoiseTest(
        data.core, design, u, counted, [p for p in probes if p.output in graph.outputs]
    )


def sqnr_used(data: NetworkData, designs: Sequence[Design]) -> list[float]:
    """The fraction of `limits.sqnr` that each uses on the validation data; 0 if there is no limit.

    A net that learns as it runs is judged as it starts.
    """
    limits = designs[0].limits
    if not limits.gives_sqnr:
        return [0.0] * len(designs)
    test = noise_test(
        replace(data, online=False), designs[0].updated({"adapt": None}), "validation"
    )
    return [noise.used(test.stages, limits.sqnr + _MARGIN_DB) for noise in test.measure(designs)]
