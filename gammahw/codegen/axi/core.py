"""What a bus adds to a datapath: inputs that shift the steps, and outputs that flag overflows.

They are nodes of the graph, so the engines, the golden vectors and every printer have them. With
the shifts at 0, no bit of the datapath changes.
"""

from collections import defaultdict
from functools import reduce

from gammahw.graph import nodes
from gammahw.graph.editing import editable_copy, sort_nodes
from gammahw.graph.graph import VALID, Graph
from gammahw.graph.nodes import Node, select

SHIFT_BITS = 4
_MOST_SHIFT = (1 << SHIFT_BITS) - 1
WEIGHT_SHIFT, MU_SHIFT = "shift_w", "shift_mu"
"""The inputs that divide the steps by a power of two. The memory's parameters share the second."""
OVERFLOW = "overflow_"
"""With a signal's name after it, the output that is 1 if that overflowed since the last row."""


def with_bus_ports(graph: Graph) -> Graph:
    """A copy of a graph, with the step shifts and the overflow flags."""
    graph = editable_copy(graph)
    _flag_overflows(graph)
    _shift_steps(graph)
    sort_nodes(graph)
    return graph


def _shift_steps(graph: Graph) -> None:
    """Scale each increment of a parameter before it is rounded, as a smaller step would."""
    parameters, places = set[Node](graph.parameters.values()), dict[str, Node]()
    for node in list(graph.nodes):
        match node:
            case nodes.Add(args=(nodes.Register() as held, nodes.Round() as increment)) if (
                held in parameters and increment.signal == held.signal
            ):
                port = MU_SHIFT if held.bounds else WEIGHT_SHIFT
                if port not in places:
                    places[port] = (_MOST_SHIFT - _number(graph, port)).named(f"{port}_left")
                least = increment.args[0].times_power_of_two(2.0**-_MOST_SHIFT)
                increment.args = (least.times_power_of_two(places[port]),)


def _number(graph: Graph, port: str) -> Node:
    """A control input of several bits, as an unsigned number."""
    bits = graph.control(port, (SHIFT_BITS,))
    return reduce(Node.__add__, (bits[at].times_power_of_two(2.0**at) for at in range(SHIFT_BITS)))


def _either(first: Node, second: Node) -> Node:
    return select(first, 1, second)


def _flag_overflows(graph: Graph) -> None:
    flags: dict[str, list[Node]] = defaultdict(list)
    for node in list(graph.nodes):
        if isinstance(node, nodes.Fit):
            form, value = graph.quantizer(node).format, node.args[0]
            beyond = _either(value < form.min_code * form.lsb, value > form.max_code * form.lsb)
            flags[str(node.signal)].append(beyond.reshape(-1).sum() > 0 if node.shape else beyond)
    learned = {held.signal for held in graph.parameters.values() if held.variable}
    for signal, casts in flags.items():
        flag, name = reduce(_either, casts), OVERFLOW + signal.replace(".", "_")
        if signal in learned:  # An update that is thrown away has not overflowed anything.
            for port in ("freeze", "load"):
                if port in graph.inputs:
                    flag = select(graph.inputs[port], 0, flag)
        if VALID in graph.outputs:
            earlier = graph.delay(f"{name}_pending", flag)
            flag = _either(earlier, flag)
            graph.updates[earlier] = select(graph.outputs[VALID], 0, flag)
        graph.output(name, flag)
