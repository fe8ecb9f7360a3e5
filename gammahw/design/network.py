"""The `[network]` table: an MSDNN, a focused gamma net or a general gamma net."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, ValidationError, WrapSerializer, model_validator

from gammahw.design.filter import MAX_ORDER, MEMORY_PARAMETERS, Mu, Nu
from gammahw.design.table import FilePath, Table, explain
from gammahw.design.training import FrontEnd, Training
from gammahw.design.values import Whole, Word, listed
from gammahw.errors import InputError, unknown

MAX_LAYERS = 32
MAX_WIDTH = 4096
MAX_WEIGHTS = 10_000_000

Kind = Literal["msdnn", "focused", "general"]
Activation = Literal["tanh", "logistic", "relu", "linear"]
Smoother = Literal["none", "average", "gamma"]

Width = Annotated[Whole, Field(ge=1, le=MAX_WIDTH)]
Span = Annotated[Whole, Field(ge=1, le=MAX_ORDER)]

T = TypeVar("T")


def _unlisted(value: Any, dump: Any) -> Any:
    values = dump(value)
    return values[0] if len(values) == 1 else values


PerLayer = Annotated[tuple[T, ...], BeforeValidator(listed), WrapSerializer(_unlisted)]
"""One value for every layer, or a list with one for each."""

_MSDNN = {"hidden": (16,) * 5, "fan_in": 2, "decimation": 2, "order": 0, "readout": "mean"}

STRUCTURE = (
    "kind", "inputs", "hidden", "outputs", "fan_in", "decimation", "smoother", "memory", "order",
    "activation", "output_activation", "bias", "readout",
)  # fmt: skip
"""The keys that a trained model is tied to."""


@dataclass(frozen=True)
class Layer:
    """One layer with nothing left to resolve. On the frames x[t] below it, zero before t = 0:

        sum[t]        = bias + Σ_j weight[:, j, :] @ x[t − j]          j = 0..fan_in − 1
        activation[t] = f(sum[t])
        s[t]          = activation[t]                                  smoother "none"
                        mean of the last `decimation` activations      "average"
                        s[t − 1] + mu (activation[t] − s[t − 1])       "gamma", a μ for each unit
        output[n]     = s[(n + 1) decimation − 1]

    The first layer of a focused net reads the memory's tap j in place of x[t − j].
    """

    name: str
    inputs: int
    width: int
    fan_in: int
    decimation: int
    activation: Activation
    bias: bool
    smoother: Smoother


class Network(Table):
    """A network's structure, the file with its trained values, and how to train it."""

    kind: Annotated[Kind, Word] = "msdnn"
    inputs: Width | None = None
    """Values in one frame. Like `outputs`, it follows from the data."""
    hidden: Annotated[tuple[Width, ...], BeforeValidator(listed)] = (8,)
    """The width of each hidden layer. The output layer comes after them."""
    outputs: Width | None = None
    fan_in: PerLayer[Span] = (1,)
    decimation: PerLayer[Span] = (1,)
    smoother: PerLayer[Annotated[Smoother, Word]] = ("none",)
    """A single value is for the layers that decimate."""
    memory: Annotated[str, Word] = "gamma"
    """That of a focused net, as in `[filter]`."""
    order: Annotated[Whole, Field(ge=0, le=MAX_ORDER)] = 4
    mu: Mu = 0.5
    """Where every memory and gamma smoother starts."""
    nu: Nu | None = None
    """Where a gamma II memory starts; by default, at half of the most that is stable."""
    activation: PerLayer[Annotated[Activation, Word]] = ("tanh",)
    output_activation: Annotated[Activation, Word] = "linear"
    bias: bool = True
    readout: Annotated[Literal["mean", "last"], Word] = "last"
    """Which of a sequence's output frames name its class."""
    bits: Annotated[Whole, Field(ge=2, le=32)] | None = None
    """The word length of the weights and activations whose formats are derived."""
    model: FilePath | None = None
    data: FilePath | None = None
    """A folder of WAVs or an NPZ of sequences. Without it, the data is the design's `[signal]`."""
    front_end: FrontEnd | None = None
    training: Training = Field(default_factory=Training)

    @classmethod
    def _prepare(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and str(data.get("kind", "msdnn")).strip().lower() == "msdnn":
            return {**_MSDNN, **data}
        return data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        depth = len(self.hidden) + 1
        if depth > MAX_LAYERS:
            raise InputError(f"{depth} layers are more than the limit of {MAX_LAYERS}")
        for key in ("fan_in", "decimation", "smoother"):
            if len(getattr(self, key)) not in (1, depth):
                raise InputError(
                    f"{key} takes one value, or {depth}: one for each hidden layer and one for "
                    f"the output layer, not {len(getattr(self, key))}"
                )
        if len(self.activation) not in (1, depth - 1):
            raise InputError(
                f"activation takes one value, or one for each of the {depth - 1} hidden layers; "
                "the last layer's is output_activation"
            )
        if self.kind == "msdnn":
            if self.order:
                raise InputError('an MSDNN has a fan_in, and no order: is kind = "focused" meant?')
        elif {*self.fan_in, *self.decimation, *self.smoother} != {1, "none"}:
            raise InputError("fan_in, decimation and smoother belong to an MSDNN: give an order")
        elif self.order == 0:
            raise InputError("a gamma net's order is at least 1")
        if self.kind == "general" and depth > 2:
            raise InputError("a general gamma net has no layers: hidden is one number of neurons")
        if self.memory not in MEMORY_PARAMETERS:
            raise unknown("memory", self.memory, MEMORY_PARAMETERS)
        if self.kind != "focused" and self.memory != "gamma":
            raise InputError('only a network of kind "focused" has a choice of memory')
        for key in {"mu", "nu"}.difference(MEMORY_PARAMETERS[self.memory]):
            if getattr(self, key) != Network.model_fields[key].default:
                raise InputError(f"{key} does not apply to the memory {self.memory!r}: remove it")
        if (count := self.weight_count()) > MAX_WEIGHTS:
            raise InputError(f"{count:,} weights are more than the limit of {MAX_WEIGHTS:,}")
        return self

    def changed(self, **keys: Any) -> "Network":
        """A validated copy with those keys set."""
        try:
            return Network.model_validate({**dict(self), **keys})
        except ValidationError as error:
            raise InputError(f"network: {explain(error)}") from None

    def layers(self) -> tuple[Layer, ...]:
        """The layers from `layer1` to the output layer. Sizes not yet derived count as 1."""
        widths = (self.inputs or 1, *self.hidden, self.outputs or 1)
        layers = []
        for index in range(len(widths) - 1):
            decimation = self.decimation[index % len(self.decimation)]
            smoother = self.smoother[index % len(self.smoother)]
            if decimation == 1 and (smoother == "average" or len(self.smoother) == 1):
                smoother = "none"
            taps = self.order + 1 if index == 0 else 1
            fan_in = self.fan_in[index % len(self.fan_in)] if self.kind == "msdnn" else taps
            activation = self.output_activation
            if index < len(self.hidden):
                activation = self.activation[index % len(self.activation)]
            name, inputs, width = f"layer{index + 1}", widths[index], widths[index + 1]
            layers.append(
                Layer(name, inputs, width, fan_in, decimation, activation, self.bias, smoother)
            )
        return tuple(layers)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each trained array, by its dotted name."""
        inputs = self.inputs or 1
        shapes: dict[str, tuple[int, ...]] = {}
        if self.kind == "general":
            neurons = sum(self.hidden) + (self.outputs or 1)
            shapes["neurons.weight"] = (neurons, self.order + 1, inputs + neurons)
            shapes["memory.mu"] = (inputs + neurons,)
            return shapes | ({"neurons.bias": (neurons,)} if self.bias else {})
        if self.kind == "focused":
            shapes |= dict.fromkeys(self.poles(), (inputs,))
        for layer in self.layers():
            shapes[f"{layer.name}.weight"] = (layer.width, layer.fan_in, layer.inputs)
            if layer.bias:
                shapes[f"{layer.name}.bias"] = (layer.width,)
            if layer.smoother == "gamma":
                shapes[f"{layer.name}.mu"] = (layer.width,)
        return shapes

    def poles(self) -> list[str]:
        """The names of the trained arrays that hold a μ or a ν."""
        smoothers = [f"{layer.name}.mu" for layer in self.layers() if layer.smoother == "gamma"]
        memory = [f"memory.{name}" for name in MEMORY_PARAMETERS[self.memory]]
        return smoothers if self.kind == "msdnn" else memory

    def start_of(self, pole: str) -> float:
        """Where one of `poles` starts."""
        if pole.endswith(".mu"):
            return self.mu
        return self.nu or math.sqrt(self.mu * (2 - self.mu)) / 2

    def weight_count(self) -> int:
        """Every trained number: weights, biases and μs."""
        shapes = self.shapes()
        # In a general net, tap 0 of a neuron reaches only the neurons after it.
        neurons = shapes["neurons.weight"][0] if self.kind == "general" else 0
        return sum(map(math.prod, shapes.values())) - neurons * (neurons + 1) // 2

    @property
    def stride(self) -> int:
        """Input frames for each output frame."""
        return math.prod(layer.decimation for layer in self.layers())

    @property
    def context(self) -> int:
        """Input frames that reach one output frame, not counting the tails of gamma stages."""
        frames, spacing = 1, 1
        for layer in self.layers():
            averaged = layer.decimation - 1 if layer.smoother == "average" else 0
            frames += (layer.fan_in - 1 + averaged) * spacing
            spacing *= layer.decimation
        return frames
