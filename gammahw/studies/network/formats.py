"""A format for each signal of a network, from a word length and the training data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gammahw.datapaths.layers import TABLES, activation_signal
from gammahw.design import Design
from gammahw.design.network import Layer
from gammahw.errors import InputError
from gammahw.graph.formats import MAX_BITS, Format
from gammahw.graph.functions import evaluate
from gammahw.graph.lower_fixed import MAX_TABLE_BITS
from gammahw.studies.network.bench import SEEN, Bench, Run
from gammahw.studies.network.noise import sqnr_shortfall

HEADROOM = 1.5
"""A signal's range over its peak in training."""
LEARNING_HEADROOM = 3.0
"""The same in a net that learns as it runs, whose weights go on growing."""
WORD_LENGTHS = (8, 10, 12, 14, 16, 20, 24)
"""Tried in turn if the design has no `network.bits`."""

_GUARD_BITS = 4
_WIDENINGS = 6
_LEAST_PEAK = 2.0**-24


@dataclass(frozen=True, eq=False)
class Sizing:
    """Fills in the formats that `design` leaves out. It never runs the test set."""

    bench: Bench
    design: Design

    @cached_property
    def floating(self) -> list[Run]:
        return [self.bench.run(self.design, part, "float") for part in SEEN]

    def complete(self) -> tuple[Design, dict[str, str]]:
        """The design with every format, and why each derived key has its value."""
        assert self.design.network is not None
        given = self.design.formats.quantizers()
        missing = [name for name in self.bench.graph(self.design).signals if name not in given]
        if not missing:
            return self.design.updated(self._flat_ends(self.design)), {}
        bits, notes = self.design.network.bits, {}
        if bits is None:
            bits, notes["network.bits"] = self._least_bits()
        design = self.at(bits)[0]
        notes |= {f"formats.{name}.format": self._reason(name) for name in missing}
        return design, notes

    def at(self, bits: int) -> tuple[Design, list[Run]]:
        """The design at one word length, and its runs on the training data.

        Rounding moves the peaks, so a range grows until those runs no longer overflow it.
        """
        peaks = _largest(self.floating)
        if not all(map(math.isfinite, peaks.values())):
            raise InputError("the net diverges in floating point: lower adapt.weight_step")
        given = self.design.formats.quantizers()
        for _ in range(_WIDENINGS):
            design = self.guess(bits, peaks)
            runs = [self.bench.run(design, part) for part in SEEN]
            reached = _largest(runs)
            over = {
                name: max(reached[name], peaks[name])
                for run in runs
                for name, count in run.overflows.items()
                if count and name not in given and not design.formats[name].allow_overflow
            }
            if not over:
                break
            peaks |= over
        return design, runs

    def guess(self, bits: int, peaks: Mapping[str, float] | None = None) -> Design:
        """The design at one word length, sized for `peaks`, by default those of the float run."""
        given = self.design.formats.quantizers()
        changes: dict[str, Any] = {"network.bits": bits}
        for name, peak in (peaks or _largest(self.floating)).items():
            if name not in given:
                changes[f"formats.{name}.format"] = self._format(name, peak, bits)
                if name.endswith(".sum") and self.design.formats[name].overflow is None:
                    wraps = self.design.formats.overflow == "wrap"
                    changes[f"formats.{name}.overflow"] = "saturate" if wraps else None
        design = self.design.updated(changes)
        return design.updated(self._flat_ends(design))

    def ranges(self) -> dict[str, float]:
        """The range, headroom included, of each signal that follows the data and may not clip."""
        graph, adapt = self.bench.graph(self.design), self.design.adapt
        constants = {node.signal for node in graph.parameters.values() if not node.variable}
        tables = {node.signal for node in graph.tables}
        found = {}
        for name, peak in _largest(self.floating).items():
            if name in tables or name.endswith(".slope"):
                found[name] = 1.0 if name in tables else 1.5
            elif adapt and adapt.mu_max and adapt.mu != "off" and name.startswith("memory.mu"):
                found[name] = 1.5 * min(adapt.mu_max, 1.0)
            elif name not in constants and not self.design.formats[name].allow_overflow:
                found[name] = peak * self._headroom
        return found

    @property
    def _headroom(self) -> float:
        return LEARNING_HEADROOM if self.bench.online else HEADROOM

    def _least_bits(self) -> tuple[int, str]:
        allowed = self.bench.limit(self.design) / 4
        for bits in WORD_LENGTHS:
            design, runs = self.at(bits)
            changes = map(self.bench.change, map(self.bench.examples, SEEN), runs, self.floating)
            if max(changes) <= allowed and sqnr_shortfall(self.bench, design) <= 0:
                return bits, "the shortest word that costs a quarter of the limit on training data"
        return bits, "the longest word that is tried: none met a quarter of the limit"

    def _format(self, name: str, peak: float, bits: int) -> Format:
        layer, part = self._layer(name), name.rpartition(".")[2]
        adapt, online = self.design.adapt, self.bench.online
        reach = max(peak, _LEAST_PEAK) * self._headroom
        if part in ("mu", "mu_operand"):
            return self._mu(name, bits)
        if layer and part in ("weight", "bias", "weight_operand"):
            if not (online and adapt and adapt.weights != "off"):
                return Format.holding(max(peak, _LEAST_PEAK), bits)
            more = 0 if part == "weight_operand" else _register_bits(adapt.weight_step)
            return Format.holding(max(reach, 1.0), min(bits + more, MAX_BITS))
        if layer and part == "scale":
            return Format.holding(peak, min(bits + _GUARD_BITS, MAX_BITS), signed=False)
        if layer and part == "sum":
            bits = min(bits, MAX_TABLE_BITS)
            forms = (Format(integer, bits - integer) for integer in range(1, 7))
            flat = next(form for form in forms if reaches_flat_ends(layer, form))
            return min(flat, Format.holding(reach, bits), key=lambda form: form.integer)
        if layer and part == "slope":
            return Format.holding(1.0 if layer.activation == "tanh" else 0.25, bits, signed=False)
        if layer and part == "state":
            return self._state(layer, bits)
        if part in ("tap", "sensitivity"):
            return Format.holding(reach, min(bits + self._leak_bits("memory.mu"), MAX_BITS))
        if layer and part in ("activation", "output"):
            if layer.activation in TABLES and name == activation_signal(layer):
                return Format(1, bits - 1) if layer.activation == "tanh" else Format(0, bits, False)
            if layer.activation in TABLES and self._smooths_within(layer):
                return self._format(activation_signal(layer), peak, bits)
            unsigned = layer.activation == "relu" and name == activation_signal(layer)
            return Format.holding(reach, bits, signed=not unsigned)
        return Format.holding(reach, bits)

    def _mu(self, name: str, bits: int) -> Format:
        adapt = self.design.adapt
        if name.startswith("memory") and adapt and adapt.mu != "off":
            # The operand of the least μ must not round to 0, nor that of the largest overflow.
            least = math.ceil(-math.log2(adapt.mu_min or 1.0)) + 2
            bits = max(bits, least) + (_register_bits(adapt.mu_step) if name == "memory.mu" else 0)
            return Format.holding(1.0, min(bits, MAX_BITS), signed=False)
        values = self.bench.model.arrays[name]
        form = Format.holding(float(values.max()), bits, signed=False)
        while form.lsb > values.min() and form.bits < MAX_BITS:
            form = Format(form.integer, form.fraction + 1, False)
        return form

    def _state(self, layer: Layer, bits: int) -> Format:
        """An average's sum is exact. A gamma stage has enough bits below to have no dead band."""
        signal = activation_signal(layer)
        value = self.design.formats[signal].format
        value = value or self._format(signal, _largest(self.floating)[signal], bits)
        integer, fraction = value.integer + (not value.signed), value.fraction
        if layer.smoother == "average":
            integer += (layer.decimation - 1).bit_length()
        else:
            mu = float(self.bench.model.arrays[f"{layer.name}.mu"].max())
            integer += 1 + math.ceil(math.log2(max(mu / (2 - mu), 1.0)))
            fraction += self._leak_bits(f"{layer.name}.mu")
        return Format(integer, min(fraction, MAX_BITS - integer))

    def _leak_bits(self, name: str) -> int:
        """A leaky stage stops moving when μ times its difference is under half an LSB."""
        least, adapt = float(self.bench.model.arrays[name].min()), self.design.adapt
        if adapt and adapt.mu != "off":
            least = min(least, float(self.floating[-1].trace.state[name].min())) / 4
        return math.ceil(-math.log2(min(least, 2 - least))) + 2

    def _smooths_within(self, layer: Layer) -> bool:
        """Whether the smoother's output stays in the range of its input, rounding included."""
        if layer.smoother == "average":
            return layer.decimation.bit_count() == 1
        return bool(self.bench.model.arrays[f"{layer.name}.mu"].max() <= 1)

    def _flat_ends(self, design: Design) -> dict[str, bool]:
        """A table's address may saturate where the function has stopped changing."""
        formats = design.formats.quantizers()
        return {
            f"formats.{name}.allow_overflow": True
            for layer in self.bench.model.network.layers()
            if (name := f"{layer.name}.sum") in formats
            and formats[name].overflow == "saturate"
            and reaches_flat_ends(layer, formats[name].format)
        }

    def _layer(self, name: str) -> Layer | None:
        layers = self.bench.model.network.layers()
        return next((layer for layer in layers if name.startswith(f"{layer.name}.")), None)

    def _reason(self, name: str) -> str:
        layer, part = self._layer(name), name.rpartition(".")[2]
        if part in ("weight", "bias", "mu", "scale") and not self.bench.online:
            return "holds the trained values"
        if part in ("weight", "bias", "mu"):
            return "wide enough for small updates to add up"
        if part == "mu_operand":
            return "holds every μ from adapt.mu_min up"
        if part == "sum":
            return "the table's address, out to its flat ends or the peak in training"
        if part in ("tap", "sensitivity", "state"):
            return "the word length, with guard bits for a running sum"
        if layer and layer.activation in TABLES and part in ("activation", "output", "slope"):
            return f"the range of {layer.activation} units"
        return "the peak in training, with headroom"


def reaches_flat_ends(layer: Layer, form: Format) -> bool:
    """Whether saturating the table's address costs no more than rounding it does."""
    if not form.signed or form.integer < 2:
        return False
    middle, rounded, end = evaluate(TABLES[layer.activation], [0, form.lsb / 2, -form.min])
    return bool(1 - end <= rounded - middle)


def _register_bits(step: float | None) -> int:
    """How many more bits a register that learns has than its operand."""
    return max(round(-math.log2(step or 1.0)), 0) + _GUARD_BITS


def _largest(runs: list[Run]) -> dict[str, float]:
    peaks = [run.peaks for run in runs]
    return {name: float(np.max([each[name] for each in peaks])) for name in peaks[0]}
