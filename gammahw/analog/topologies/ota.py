"""A ladder of sky130 transconductors in weak inversion: one bias current sets μ."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gammahw.analog.solver.model import INPUT, Equations, Form
from gammahw.analog.spice.library import Library
from gammahw.analog.spice.process import TYPICAL, find_pdk
from gammahw.analog.spice.text import NetlistBuilder
from gammahw.analog.topologies.circuit import Circuit, Requirements
from gammahw.analog.topologies.components import Component
from gammahw.analog.topologies.ladder import GammaLadder
from gammahw.analog.topologies.ota_devices import (
    BiasSource,
    Chip,
    MimCapacitor,
    plate_side,
)
from gammahw.analog.topologies.ota_schematic import draw_transistors
from gammahw.analog.topologies.ota_sizing import (
    BIASES,
    COMPRESSION,
    USUAL_KNEE,
    Ranges,
    offset_spread,
    operation,
    operation_for,
    ranges,
)
from gammahw.analog.topologies.schematic import Schematic
from gammahw.arrays import Floats
from gammahw.design.analog import Analog, Ota
from gammahw.design.values import show_si
from gammahw.errors import InputError

USUAL_SUPPLY, MOST_SUPPLY = 1.8, 1.98
USUAL_CAPACITANCE = 20e-12
CAPACITANCES = (0.5e-12, 10e-9)
MOST_ORDER = 64

_USUAL_MU = 0.1
_USUAL_BIASES = (0.25e-9, 150e-9)
_LEAST_USUAL_CAPACITANCE = 10e-12


class OtaLadder(GammaLadder):
    name = "ota"
    description = "sky130 OTA ladder"
    keys = frozenset({"ota", "supply"})
    buffered = False
    on_chip = True
    control = "bias current"
    stage_width = 5.8
    height = 4.8

    def __init__(self, required: Requirements, capacitance: float) -> None:
        self.chip = _chip(required)
        if not CAPACITANCES[0] <= capacitance <= CAPACITANCES[1]:
            least, most = (show_si(each, "F") for each in CAPACITANCES)
            raise InputError(
                f"a capacitor of {show_si(capacitance, 'F')} does not suit a chip, where they are "
                f"{least} to {most}: change analog.capacitance, or the depth"
            )
        if bias := self.chip.spec.bias:
            self.typical = operation(self.chip, bias, capacitance)
        else:
            self.typical = operation_for(self.chip, required.rate, capacitance)
        self.source = BiasSource(self.typical.bias)
        self.capacitors = [MimCapacitor(str(tap), capacitance) for tap in required.taps]
        stages = [self.chip.stage(tap) for tap in required.taps]
        alike = zip(*stages, strict=True)
        self.transistors = [self.chip.reference, *(each for role in alike for each in role)]
        self._nominal = self.chip, self.typical.bias, capacitance
        self._sum_rails = required.opamp.rails if required.spec.summing == "opamp" else None

    @classmethod
    def usual_capacitance(cls, required: Requirements) -> float:
        """20 pF, or up to 50 pF at a small μ, where the taps are faint beside what the transistors
        feed through. It is changed if the bias would be near either end of its range.
        """
        chip = _chip(required)
        if bias := chip.spec.bias:
            capacitance = USUAL_CAPACITANCE
            for _ in range(3):  # The transistors add a little capacitance of their own.
                ratio = operation(chip, bias, capacitance).rate / required.rate
                capacitance = float(f"{max(capacitance * ratio, CAPACITANCES[0] / 2):.5g}")
            return capacitance
        least, most = (bias / (USUAL_KNEE * required.rate) for bias in _USUAL_BIASES)
        usual = USUAL_CAPACITANCE * min(max(_USUAL_MU / required.mu, 1.0), 2.5)
        return float(f"{max(min(usual, most), least, _LEAST_USUAL_CAPACITANCE):.2g}")

    @classmethod
    def exact_spec(cls, spec: Analog) -> Analog:
        ota = spec.ota and spec.ota.model_copy(update={"bias": None})
        return super().exact_spec(spec).model_copy(update={"ota": ota})

    def components(self) -> list[Component]:
        return [*self.capacitors, self.source, *self.transistors]

    def connect(self, netlist: NetlistBuilder, circuit: Circuit) -> None:
        netlist.raw_spice += self.chip.bias_text(float(circuit.value(self.source.bias)))
        super().connect(netlist, circuit)

    def connect_stage(self, netlist: NetlistBuilder, circuit: Circuit, tap: int) -> None:
        capacitance = circuit.value(self.capacitors[tap - 1].capacitance)
        netlist.raw_spice += self.chip.stage_text(tap, float(capacitance))

    def process(self) -> Path:
        return self.chip.pdk

    def libraries(self, circuit: Circuit) -> list[Library]:
        return [self.chip.models(circuit.corner or TYPICAL)]

    def draw(self, schematic: Schematic) -> None:
        super().draw(schematic)
        draw_transistors(schematic, self.chip, self.source)

    def draw_stage(self, schematic: Schematic, tap: int, start: float, end: float) -> None:
        schematic.wire((start, 0), (start + 0.7, 0), (start + 0.7, 0.5), (start + 1.2, 0.5))
        schematic.follower("", start + 1.2, end)
        schematic.text((start + 2.4, 1.4), f"OTA: XMT{tap}, XMA{tap} to XMF{tap}")
        schematic.shunt_capacitor(self.capacitors[tap - 1], end)
        schematic.text((end + 0.4, -2.3), "vss", "left")

    def rates(self, circuit: Circuit) -> Floats:
        stronger = circuit.value(self.source.bias)[..., None] / self.typical.bias
        larger = self.capacitances(circuit) / circuit.capacitance
        return np.asarray(self.typical.rate * stronger / larger)

    def retuned(self, circuit: Circuit, factor: Floats) -> Circuit:
        return circuit.with_values({self.source.bias: circuit.value(self.source.bias) * factor})

    @property
    def ranges(self) -> Ranges:
        return ranges(*self._nominal)

    def linear_range(self, circuit: Circuit) -> float:
        return self.ranges.common

    def approximate_taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        """Stages with the tanh that has the transistors' linear range."""
        taps, rates = [INPUT], self.rates(circuit)
        knee = self.ranges.across / math.sqrt(3 * COMPRESSION)
        for index in range(circuit.order):
            voltage = equations.state(slew=rates[..., index] * knee, soft=True)
            equations.drive(voltage, (taps[-1] - voltage) * rates[..., index])
            taps.append(voltage)
        return taps

    def figures(self, circuit: Circuit) -> dict[str, float | None]:
        gates = sum(each.width * each.length for each in self.transistors)
        return {
            "bias": self.typical.bias,
            "supply": self.chip.supply,
            "power": self.chip.supply * self.typical.supply_current,
            "capacitor_area": 1e-12 * circuit.order * plate_side(circuit.capacitance) ** 2,
            "transistor_area": 1e-12 * gates,
            "linear_range": self.ranges.across,
            "input_range": self.ranges.common,
            "offset_sigma": offset_spread(*self._nominal),
        }

    def remarks(self, circuit: Circuit) -> Iterator[str]:
        figures = {key: value or 0.0 for key, value in self.figures(circuit).items()}

        def shown(key: str, unit: str) -> str:
            return show_si(figures[key], unit, digits=3)

        yield (
            f"A bias of {shown('bias', 'A')} gives that depth, and the ladder takes "
            f"{shown('power', 'W')} from {self.chip.supply:g} V. Its capacitors cover "
            f"{1e12 * figures['capacitor_area']:,.0f} µm², and its transistors' gates "
            f"{1e12 * figures['transistor_area']:,.0f} µm²."
        )
        yield (
            f"A stage is linear to {COMPRESSION:.0%} for ±{shown('linear_range', 'V')} across it, "
            f"and for ±{shown('input_range', 'V')} about the signal's ground, which is "
            f"{self.chip.spec.common_mode:g} V above vss."
        )
        if figures["offset_sigma"]:
            yield (
                f"From chip to chip, mismatch gives x{circuit.order} an offset with σ = "
                f"{shown('offset_sigma', 'V')}."
            )

    def caveats(self) -> tuple[str, ...]:
        said = [
            "The transistors are typical and matched: gammahw tolerance runs corners and mismatch."
        ]
        if self._sum_rails:
            said.append(
                "The op-amps of the sum are not on the chip's supply: their rails are at "
                f"{self._sum_rails[0]:g} V and {self._sum_rails[1]:g} V (analog.opamp.rails)."
            )
        return tuple(said)

    def structure_advice(self, circuit: Circuit) -> str:
        return (
            "The transistors' own capacitance and finite gain show: raise analog.capacitance, or "
            "lower analog.scale if they are driven far past their linear range."
        )

    @classmethod
    def rate_key(cls, spec: Analog) -> str | None:
        return "analog.ota.bias" if spec.ota and spec.ota.bias else None

    def offset_remedy(self, spec: Analog) -> str:
        return (
            "for mismatch, enlarge analog.ota.pair and analog.ota.mirror, with analog.capacitance; "
            "for a typical chip's offset, move analog.ota.common_mode up if it is positive, and "
            "down if it is negative"
        )

    def larger_signal_advice(self) -> str:
        return (
            "raise analog.scale, if limits.distortion leaves room, or filter from the input what "
            "is too fast for the memory"
        )


def _chip(required: Requirements) -> Chip:
    spec = required.spec
    ota = spec.ota or Ota()
    if required.order > MOST_ORDER:
        raise InputError(f"a ladder of transistors has at most {MOST_ORDER} stages")
    if required.has_vendor_opamps:
        raise InputError(
            "a vendor's op-amp cannot share a deck with sky130, whose models scale every "
            "transistor's size: remove analog.opamp.model"
        )
    if ota.bias and not BIASES[0] <= ota.bias <= BIASES[1]:
        least, most = (show_si(each, "A") for each in BIASES)
        raise InputError(f"analog.ota.bias must be from {least} to {most}")
    supply = required.chip_supply or USUAL_SUPPLY
    if supply > MOST_SUPPLY:
        raise InputError(
            f"analog.supply is {supply:g} V, and these {USUAL_SUPPLY:g} V transistors take at most "
            f"{MOST_SUPPLY:g} V"
        )
    return Chip(required.order, ota, supply, spec.temperature, find_pdk(spec.pdk))
