"""The `[analog]` table: the circuit that realises the memory."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from gammahw.design.learning import AnalogLearning
from gammahw.design.table import FilePath, Table
from gammahw.design.tolerance import Celsius, Tolerance
from gammahw.design.values import NonNegative, Number, Positive, Word, parse_si
from gammahw.errors import InputError, unknown

Series = Literal["E6", "E12", "E24", "E48", "E96", "E192"]
Dialect = Literal["spice", "pspice", "ltspice"]

PINS = ("in+", "in-", "v+", "v-", "out")
UNUSED_PINS = ("ground", "open")
SPICE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_./+-]{0,99}")


def _spice_name(name: str) -> str:
    if not SPICE_NAME.fullmatch(name):
        raise InputError(f"{name!r:.60} is not a SPICE name: use letters, digits and _ . / + -")
    return name


def _pin(name: str) -> str:
    role = name.strip().lower().replace("−", "-")
    if role not in PINS + UNUSED_PINS:
        raise unknown("pin", name[:60], PINS + UNUSED_PINS)
    return role


def _rails(value: Any) -> Any:
    rail = parse_si(value.strip().removeprefix("±")) if isinstance(value, str) else value
    return (-rail, rail) if isinstance(rail, int | float) else rail


def _slew(value: Any) -> Any:
    """Data sheets give it in V/µs."""
    match = isinstance(value, str) and re.fullmatch(r"(.*V) */ *([uµμnm])s *", value)
    return parse_si(match[1]) / parse_si(f"1{match[2]}") if match else value


def _density(value: Any) -> Any:
    return re.sub(r" */ *(√|rt|sqrt) *\(?Hz\)? *$", "", value) if isinstance(value, str) else value


SpiceName = Annotated[str, AfterValidator(_spice_name)]
"""Safe to write into a deck: it can neither end a line nor start a second word."""

PartValue = Annotated[Number, Field(ge=1e-21, le=1e15)]


class OpAmp(Table):
    """The op-amps of the `opamp` ladder and of a real summing stage."""

    gain: Annotated[Number, Field(ge=1, le=1e12)] = 1e6
    """Open-loop gain in V/V."""
    gbw: PartValue = 10e6
    """Gain-bandwidth product in Hz."""
    offset: Number = 100e-6
    slew: Annotated[PartValue, BeforeValidator(_slew)] = 10e6
    """Slew rate in V/s."""
    rails: Annotated[tuple[Number, Number], BeforeValidator(_rails)] = (-5.0, 5.0)
    """The output's limits, and a vendor model's supplies. One number means ± that."""
    noise: Annotated[NonNegative, BeforeValidator(_density)] = 10e-9
    """White input noise in V/√Hz."""
    bias_current: Annotated[Number, Field(ge=-1e-3, le=1e-3)] | None = None
    """The amperes that flow into each input."""
    output_resistance: Annotated[Number, Field(ge=0, le=1e6)] | None = None
    """Open-loop, in ohms."""
    model: FilePath | None = None
    """A vendor's SPICE file, used in place of the figures above."""
    name: SpiceName | None = None
    """The subcircuit in that file, if it holds several."""
    pins: tuple[Annotated[str, AfterValidator(_pin)], ...] = PINS
    dialect: Annotated[Dialect, Word] | None = None
    """By default PSpice if the file uses what only PSpice has."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        low, high = self.rails
        if not low < 0 < high:
            raise InputError(
                f"rails = [{low:g}, {high:g}] must lie either side of the signal's ground: "
                "for one supply, give analog.supply in their place"
            )
        for pin in ("in+", "in-", "out"):
            if self.pins.count(pin) != 1:
                raise InputError(f"pins must hold {pin!r} once, not {list(self.pins)}")
        if self.model is None and (self.name is not None or self.pins != PINS):
            raise InputError("name and pins describe a vendor's model: give its file as model")
        return self


class Transconductor(Table):
    """The differential pair of a `gm-c` stage: I = bias · tanh(V / (2 · slope · kT/q))."""

    bias: PartValue | None = None
    """Tail current in A; by default the one that gives the design's μ."""
    slope: Annotated[Number, Field(ge=1, le=1000)] = 1.0
    """1 for bipolar transistors, about 1.5 for MOS in weak inversion, more with degeneration."""
    offset: Number = 0.0
    noise_factor: Annotated[Number, Field(ge=1, le=1000)] = 4.0
    """Its noise power over the pair's alone. Each of an OTA's three mirrors adds as much again."""


Size = tuple[Annotated[Number, Field(ge=0.42, le=100)], Annotated[Number, Field(ge=0.15, le=20)]]
"""A transistor's width and length in micrometres, within what sky130's models cover."""


class Ota(Table):
    """The transconductors of the `ota` ladder."""

    bias: PartValue | None = None
    """The mirror's current in A; by default the one that gives the design's μ."""
    common_mode: Annotated[Number, Field(gt=0, le=1.5)] = 0.5
    """The volts from the lower end of the supply to the signal's ground."""
    pair: Size = (40.0, 3.0)
    mirror: Size = (1.5, 19.0)
    cascode: Size = (12.0, 1.0)
    tail: Size = (6.0, 19.0)


class Analog(Table):
    """A topology and its parts.

    Which names there are, and which keys each takes, is checked by the topologies' own registry.
    """

    topology: Annotated[str, Word] = "buffered"
    rate: Positive | None = None
    """1/RC. By default it is fitted to the circuit's job, or with no job is μ · sample rate."""
    weights: tuple[Number, ...] | None = None
    """The circuit's own. By default they are fitted too, or with no job are the filter's."""
    ideal_weights: tuple[Number, ...] | None = None
    """Those of the ideal memory that y equals, where `weights` make up for the op-amps' lag."""
    capacitance: PartValue | None = None
    resistance: PartValue | None = None
    """By default the one that gives the design's μ with the capacitance."""
    series: Annotated[Series, BeforeValidator(lambda name: str(name).strip().upper())] | None = None
    taper: Annotated[Number, Field(ge=1, le=1000)] = 1.0
    """How many times a `passive` stage's impedance exceeds that of the stage before."""
    summing: Annotated[Literal["ideal", "opamp"], Word] = "ideal"
    scale: Positive | None = None
    """Volts in the circuit for one unit of the signal."""
    temperature: Celsius = 27.0
    """In °C."""
    supply: Annotated[Number, Field(ge=0.5, le=1000)] | None = None
    """The volts of one supply, in place of `opamp.rails`."""
    source_resistance: Annotated[Number, Field(ge=0, le=1e9)] | None = None
    """That of what drives the input."""
    load_resistance: Annotated[Number, Field(ge=1, le=1e15)] | None = None
    """From y to ground, as is `load_capacitance`."""
    load_capacitance: Annotated[Number, Field(ge=0, le=1)] | None = None
    noise_signal: Annotated[Literal["stimulus", "sine"], Word] | None = None
    """What `noise` compares with under a built-in stimulus: by default a sine, if none is named.
    Transistors then also get white noise within their band only."""
    opamp: OpAmp | None = None
    gm: Transconductor | None = None
    ota: Ota | None = None
    pdk: FilePath | None = None
    """sky130's library of models, or a folder that holds it; by default `PDK_ROOT`."""
    tolerance: Tolerance | None = None
    learning: AnalogLearning | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.load_resistance or self.load_capacitance) and self.summing != "opamp":
            raise InputError('an ideal sum does not feel a load: set summing = "opamp"')
        return self

    @model_serializer(mode="wrap")
    def _without_unused_rails(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        table: dict[str, Any] = dump(self)
        if self.supply and self.opamp and self.opamp.rails == OpAmp().rails and table.get("opamp"):
            table["opamp"].pop("rails", None)
        return table
