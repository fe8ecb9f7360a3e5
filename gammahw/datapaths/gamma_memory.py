"""A filter's memory alone."""

from functools import lru_cache

from gammahw.datapaths.gamma_filter import control, memory_parameters
from gammahw.design import Design
from gammahw.graph.graph import Graph
from gammahw.memories import memory_of
from gammahw.memories.base import clear_on_redefinition


@lru_cache(maxsize=64)
def gamma_memory(design: Design) -> Graph:
    """The taps of a design at its starting parameters, as the output `taps`: x₁ to x_K.

    The input is `u`, and with `rtl.load` also `load` and a port for each parameter, as `load_mu`.
    """
    memory, graph = memory_of(design), Graph("gamma_memory", design.formats.quantizers())
    port = graph.input("u", "input", offset=design.signal.offset or 0.0)
    u = graph.delay_line("bulk_delay", port, memory.bulk_delay)
    parameters = memory_parameters(graph, design, memory, [])
    if parameters:
        control(graph, design.updated({"rtl.freeze": False}), parameters, {})
    memory.build(
        u, {name: graph.cast(f"{name}_operand", held) for name, held in parameters.items()}
    )
    graph.output("taps", graph.registers["tap"])
    return graph


clear_on_redefinition(gamma_memory.cache_clear)
