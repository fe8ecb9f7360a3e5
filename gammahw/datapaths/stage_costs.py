"""The operations and storage of a network's datapath, for each stage and each input frame."""

import math
from dataclasses import dataclass

from gammahw.design.network import Network
from gammahw.graph.cost import cost
from gammahw.graph.graph import Graph


@dataclass(frozen=True)
class StageCost:
    """`multipliers` is the count at one frame a clock.

    `products` and `lookups` are means for each input frame, to which a layer that idles adds
    nothing: they are what a datapath that shares its multipliers must get through.
    """

    name: str
    multipliers: int
    products: float
    lookups: float
    weight_bits: int
    """Weights, biases and μ, whether constant or learning."""
    state_bits: int
    table_bits: int
    """One table, which the stage's units can share."""


def stage_costs(network: Network, graph: Graph) -> tuple[StageCost, ...]:
    """The memory, if there is one, then each layer, and last their total."""
    names = [layer.name for layer in network.layers()]
    if network.kind == "focused":
        names.insert(0, "memory")
    found, trained = cost(graph), network.shapes()
    parameters = [node for name, node in graph.parameters.items() if name in trained]

    def stage_cost(stage: str) -> StageCost:
        def within(name: str) -> bool:
            prefix = name.partition(".")[0]
            return stage in ("total", prefix if prefix in names else names[-1])

        products = [group for group in found.products if within(group.name)]
        tables = [table for table in found.tables if within(table.name)]
        return StageCost(
            stage,
            sum(group.count for group in products),
            math.fsum(group.count * group.rate for group in products),
            math.fsum(table.count * table.rate for table in tables),
            sum(n.size * graph.quantizer(n).format.bits for n in parameters if within(n.name)),
            sum(bits for n, bits in found.registers.items() if within(n) and n not in trained),
            sum(table.bits for table in tables),
        )

    return tuple(map(stage_cost, [*names, "total"]))
