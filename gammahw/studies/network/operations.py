"""The operations and storage of a network's datapath, for each stage and each input frame."""

from collections import Counter, defaultdict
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
    shares: dict[str, float] = {"memory": 1.0} if network.kind == "focused" else {}
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    arriving, rates = 1.0, {}
    for layer in network.layers():
        leaving = rates[f"{layer.name}.scaled"] = arriving / layer.decimation
        shares[layer.name], arriving = leaving if layer.smoother == "none" else arriving, leaving

    def stage(name: str) -> str:
        prefix = name.partition(".")[0]
        return prefix if prefix in shares else network.layers()[-1].name

    found, trained = cost(graph), network.shapes()
    products = dict.fromkeys(shares, 0.0)
    for group in found.products:
        owner = stage(group.name)
        counts[owner]["multipliers"] += group.count
        products[owner] += group.count * rates.get(group.name, shares[owner])
    for name, bits in found.registers.items():
        counts[stage(name)]["state"] += 0 if name in trained else bits
    for node in graph.nodes:
        if node.kind in ("coefficients", "register") and node.name in trained:
            counts[stage(node.name)]["weights"] += node.size * graph.quantizer(node).format.bits
        elif node.kind == "table":
            address, entry = (graph.quantizer(n).format.bits for n in (node.args[0], node))
            counts[stage(node.name)].update(units=node.size, table=entry << address)
    rows = [
        (c["multipliers"], products[n], c["units"] * share, c["weights"], c["state"], c["table"])
        for n, share in shares.items()
        for c in [counts[n]]
    ]
    stages = [StageCost(name, *row) for name, row in zip(shares, rows, strict=True)]
    return (*stages, StageCost("total", *map(sum, zip(*rows, strict=True))))
