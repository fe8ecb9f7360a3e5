"""The focused net, with its on-line rule. `docs/networks-fixed.md` has the equations."""

from collections.abc import Mapping

from gammahw.arrays import Floats
from gammahw.datapaths.gamma_filter import control, learned_parameters, parameter_keys
from gammahw.datapaths.layers import port, show, units, weighted_sum
from gammahw.datapaths.ports import error_operand
from gammahw.design import Design, adapts
from gammahw.design.filter import FROZEN, Adapt
from gammahw.design.model import Model
from gammahw.design.network import Layer
from gammahw.errors import InputError, required
from gammahw.graph.graph import Graph, Score
from gammahw.graph.nodes import Node, select
from gammahw.memories import Memory
from gammahw.memories.clamps import require_stable
from gammahw.networks.memory import channel_values, network_memory

MAX_LEARNING_WEIGHTS = 1 << 14
"""Each one's update is code of its own, and compiling takes longer than in proportion."""


def require_online_rule(memory: Memory, adapt: Adapt) -> None:
    """Refuse the keys of `[adapt]` that only the filter has."""
    keys = ["weights", "weight_step", *parameter_keys(memory)]
    what = f"a focused net on the {memory.title} memory, which learns by plain backpropagation"
    adapt.require_only(keys, what)
    for key in ("weights", *(parameter.name for parameter in memory.parameters)):
        if (rule := adapt.rule(key)) not in ("lms", "off"):
            raise InputError(
                f"adapt.{key} = {rule!r} is for a [filter]: a focused net learns by "
                'backpropagation, so give "lms" or "off"'
            )


def focused_net(design: Design, model: Model, *, probes: bool = False) -> Graph:
    """The input is `u`, in the network's own units, and the output is `output`.

    A net that learns starts from `model`. It also has the inputs `d` and, with `[rtl]`, `freeze`,
    and the outputs `error`, `mu` and `nu`, as far as its memory has them. Each array that learns
    is a register of that array's name.
    `probes` adds `input`, `memory.output` and each `layerN.output`.
    """
    adapt, arrays, layers = design.adapt or FROZEN, model.arrays, model.network.layers()
    memory = network_memory(model.network)
    require_online_rule(memory, adapt)
    if adapt.weights != "off" and (count := model.network.weight_count()) > MAX_LEARNING_WEIGHTS:
        raise InputError(
            f"a net that learns as it runs has at most {MAX_LEARNING_WEIGHTS:,} weights, not "
            f"{count:,}: make it smaller, or train it off line and leave out [adapt]"
        )
    graph = Graph("focused_net", design.formats.quantizers())
    u = port(graph, "u", "input", layers[0].inputs)
    learning = [parameter.name for parameter in learned_parameters(memory, adapt)]
    poles, operands = _parameters(graph, memory, arrays, adapt)
    form = memory.gradients[0] if learning else "ladder"
    taps = memory.build(u, operands, prefix="memory.", gradient=form)

    frames = [graph.cast("memory.output", taps.line.reshape(-1))]
    stages = [_Stage(layer, arrays, adapt, adapts(design)) for layer in layers]
    for stage in stages:
        frames.append(stage.forward(frames[-1]))
    output = show("output", frames[-1])
    if probes:
        show("input", u)
        for name, frame in zip(["memory", *(layer.name for layer in layers)], frames, strict=True):
            show(f"{name}.output", frame)
    if not adapts(design):
        return graph

    d = port(graph, "d", "desired", output.size, idle=True)
    error = graph.cast("error", d - frames[-1])
    show("error", error)
    for name, pole in poles.items():
        show(name, pole)
    graph.score = Score("d", output)

    learned: dict[Node, Node] = {}
    error = error_operand(design, error)
    for index, stage in reversed(list(enumerate(stages))):
        delta = _delta(stage.layer, error, frames[index + 1])
        if adapt.weights != "off":
            learned |= stage.learn(delta, frames[index])
        if index:
            error = graph.cast(f"{layers[index - 1].name}.error", stage.back(delta, 0))
        elif learning:
            error = graph.cast("memory.error", stage.back(delta, u.size)).reshape(-1, u.size)
            for name in learning:
                change = taps.gradient(name, error).times_power_of_two(
                    _given(adapt, f"{name}_step")
                )
                learned[poles[name]] = graph.add(poles[name], change)
    control(graph, design, {}, learned)
    return graph


def _parameters(
    graph: Graph, memory: Memory, arrays: Mapping[str, Floats], adapt: Adapt
) -> tuple[dict[str, Node], dict[str, Node]]:
    """The memory's parameters for each channel: as held, and as the multipliers see them."""
    poles, operands = dict[str, Node](), dict[str, Node]()
    for name in (parameter.name for parameter in memory.parameters):
        signal = f"memory.{name}"
        if adapt.rule(name) == "off":
            poles[name] = operands[name] = graph.coefficients(signal, signal, arrays[signal])
            continue
        bounds = adapt.required_limits(name)
        poles[name] = graph.parameter(signal, signal, arrays[signal], bounds=bounds, variable=True)
        operands[name] = graph.cast(f"{signal}_operand", poles[name])
    require_stable(memory, channel_values(memory, arrays))
    return poles, operands


class _Stage:
    """One layer's weights: constants, or registers with a narrower operand for the products."""

    def __init__(
        self, layer: Layer, arrays: Mapping[str, Floats], adapt: Adapt, passes_errors: bool
    ) -> None:
        self.layer, self.arrays, self.adapt = layer, arrays, adapt
        self.passes_errors = passes_errors
        self.held: dict[str, Node] = {}

    def forward(self, frame: Node) -> Node:
        graph, layer = frame.graph, self.layer
        if not self.passes_errors:
            return units(layer, weighted_sum(layer, self.arrays, frame))
        learns = self.adapt.weights != "off"
        for part, shape in {"weight": (layer.width, -1), "bias": (-1,)}.items():
            if (name := f"{layer.name}.{part}") in self.arrays:
                values = self.arrays[name].reshape(shape)
                self.held[part] = graph.parameter(name, name, values, variable=learns)
        self.operand = self.held["weight"]
        if self.adapt.weights != "off":
            self.operand = graph.cast(f"{layer.name}.weight_operand", self.operand)
        total = (self.operand * frame).named(f"{layer.name}.product").sum()
        return units(layer, total + self.held["bias"] if layer.bias else total)

    def back(self, delta: Node, first: int) -> Node:
        """The error at the layer's inputs, from input `first` on."""
        return (self.operand[:, first:].transpose() * delta).named(f"{self.layer.name}.back").sum()

    def learn(self, delta: Node, frame: Node) -> dict[Node, Node]:
        """The next value of each register."""
        changes = {"weight": delta.reshape(-1, 1) * frame, "bias": delta}
        step = _given(self.adapt, "weight_step")
        return {
            held: held.graph.add(held, changes[part].times_power_of_two(step))
            for part, held in self.held.items()
        }


def _given(adapt: Adapt, key: str) -> float:
    return float(required(getattr(adapt, key), f"adapt.{key}"))


def _delta(layer: Layer, error: Node, value: Node) -> Node:
    """The error times the units' slope, which follows from their value without a second table."""
    graph = error.graph
    if layer.activation == "linear":
        return error
    if layer.activation == "relu":
        return select(value > 0, error, 0).named(f"{layer.name}.delta")
    square = (value * value).named(f"{layer.name}.square")
    exact = 1 - square if layer.activation == "tanh" else value - square
    return graph.cast(f"{layer.name}.delta", error * graph.cast(f"{layer.name}.slope", exact))
