"""A format for each signal of a network, from one word length and the training data."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from gammahw.datapaths.choices import Choice, Choices, with_choices
from gammahw.datapaths.layers import TABLES, activation_signal
from gammahw.design import Design
from gammahw.design.filter import FROZEN
from gammahw.design.network import Layer
from gammahw.errors import InputError
from gammahw.graph.formats import MAX_BITS, Format
from gammahw.graph.functions import evaluate
from gammahw.graph.graph import Graph
from gammahw.graph.lower_fixed import MAX_TABLE_BITS
from gammahw.memories.clamps import least_decay
from gammahw.networks.memory import channel_values, network_memory
from gammahw.studies.evaluate import Evaluation, Outcome, largest_peaks
from gammahw.studies.networks.data import SEEN, NetworkData
from gammahw.studies.networks.noise import sqnr_used
from gammahw.studies.ranges import HEADROOM, merged_peaks, reach
from gammahw.studies.wordlength.search import shortest

WORD_LENGTHS = (8, 10, 12, 14, 16, 20, 24)
"""Those to choose from if the design has no `network.bits`."""

_GUARD_BITS = 4
_WIDENINGS = 6
_LEAST_PEAK = 2.0**-24


class Sized(NamedTuple):
    """A signal's format, and why it has it."""

    format: Format
    why: str = "the peak in training, with headroom"


@dataclass(frozen=True, eq=False)
class WordFormats:
    """The formats that `design` leaves out, from one length. It never runs the test set."""

    data: NetworkData
    design: Design

    @cached_property
    def _graph(self) -> Graph:
        return self.data.core.graph(self.design)

    @cached_property
    def _seen(self) -> list[Evaluation]:
        return [self.data.evaluation(self.design, part) for part in SEEN]

    @cached_property
    def _peaks(self) -> dict[str, float]:
        if any(part.unstable.any() for part in self._seen):
            raise InputError("the net diverges in floating point: lower adapt.weight_step")
        return merged_peaks(*(largest_peaks(part.floating) for part in self._seen))

    def choices(self) -> Choices:
        """Every missing format, with the word length and the overflows that are harmless."""
        if all(self.design.formats[name].format for name in self._graph.signals):
            return self._flat_ends(self.design)
        confirmed, allowed = cache(self._confirmed), self.data.limit(self.design) / 4

        def passes(bits: int) -> bool:
            runs = confirmed(bits)[1]
            change = max(map(self.data.change, self._seen, runs))
            return change <= allowed and sqnr_used(self.data, [runs[0].design])[0] <= 1

        bits, why = self.design.value("network.bits"), ""
        if bits is None:
            bits = shortest(WORD_LENGTHS, passes)
            why = "the shortest word that costs a quarter of the limit on training data"
        if bits is None:
            bits = WORD_LENGTHS[-1]
            why = "the longest word that is tried: none met a quarter of the limit"
        return {**confirmed(bits)[0], "network.bits": Choice(bits, why)}

    def at(self, bits: int, peaks: Mapping[str, float] | None = None) -> Choices:
        """The formats at one word length, sized for `peaks`: by default those of the float runs."""
        design, choices = self.design, {}
        sized = dict(self._formats(bits, peaks or self._peaks))
        addresses = {table.address.signal for table in self._graph.tables}
        for name in self._graph.signals:
            if design.formats[name].format is None:
                choices[f"formats.{name}.format"] = Choice(*sized[name])
                wraps_by_default = (
                    design.formats[name].overflow is None and design.formats.overflow == "wrap"
                )
                if name in addresses and wraps_by_default:
                    choices[f"formats.{name}.overflow"] = Choice("saturate")
        return {**choices, **self._flat_ends(with_choices(design, choices))}

    def ranges(self) -> dict[str, float]:
        """The range, headroom included, of each signal that follows the data and may not clip."""
        found, signals = {}, self._graph.signals
        for name, signal in signals.items():
            held = signals[signal.source or name]
            constant = signal.role == "coefficient" and not signal.variable
            if held.bounds:
                found[name] = HEADROOM * min(held.bounds[1], 1.0)
            elif not constant and not self.design.formats[name].allow_overflow:
                found[name] = self._reach(name, self._peaks)
        for layer in self.data.model.network.layers():
            if layer.activation in TABLES:
                found |= {activation_signal(layer): 1.0, f"{layer.name}.slope": HEADROOM}
        return found

    def _confirmed(self, bits: int) -> tuple[Choices, list[Outcome]]:
        """Rounding moves the peaks, so a range grows until the training data stays within it."""
        peaks = dict(self._peaks)
        for _ in range(_WIDENINGS):
            choices = self.at(bits, peaks)
            design = with_choices(self.design, choices)
            runs = [part.outcome(design) for part in self._seen]
            reached = merged_peaks(peaks, *(largest_peaks(run.trace) for run in runs))
            over = {
                name: reached[name]
                for run in runs
                for name, count in run.trace.overflows.items()
                if count.any()
                and f"formats.{name}.format" in choices
                and not design.formats[name].allow_overflow
            }
            if not over:
                break
            peaks |= over
        return choices, runs

    def _reach(self, name: str, peaks: Mapping[str, float]) -> float:
        return reach(self._graph, name, max(peaks[name], _LEAST_PEAK), growing=self.data.online)

    def _formats(self, bits: int, peaks: Mapping[str, float]) -> Iterator[tuple[str, Sized]]:
        """Each signal's format. A later one for the same signal replaces an earlier one."""

        def plain(name: str, more: int = 0, *, signed: bool = True) -> Format:
            return Format.holding(
                self._reach(name, peaks), min(bits + more, MAX_BITS), signed=signed
            )

        signals = self._graph.signals
        yield from ((name, Sized(plain(name))) for name in signals)
        for name in ("memory.tap", "memory.sensitivity"):
            if name in signals:
                why = "the word length, with guard bits for a running sum"
                yield name, Sized(plain(name, self._memory_leak_bits()), why)
        for name in self.data.model.network.poles():
            yield from self._pole(name, bits)
        for layer in self.data.model.network.layers():
            formats = self._layer(layer, bits, peaks, plain)
            yield from ((f"{layer.name}.{part}", sized) for part, sized in formats)

    def _layer(
        self, layer: Layer, bits: int, peaks: Mapping[str, float], plain: Callable[..., Format]
    ) -> Iterator[tuple[str, Sized]]:
        signals, step = self._graph.signals, (self.design.adapt or FROZEN).weight_step
        for part in ("weight", "bias", "weight_operand"):
            if (signal := signals.get(name := f"{layer.name}.{part}")) is None:
                continue
            if signal.role == "coefficient" and not signal.variable:
                yield (
                    part,
                    Sized(
                        Format.holding(max(peaks[name], _LEAST_PEAK), bits),
                        "holds the trained values",
                    ),
                )
            else:
                more = _register_bits(step) if signal.variable else 0
                form = Format.holding(
                    max(self._reach(name, peaks), 1.0), min(bits + more, MAX_BITS)
                )
                yield (
                    part,
                    Sized(form, "wide enough for small updates to add up") if more else Sized(form),
                )
        units, why = activation_signal(layer), f"the range of {layer.activation} units"
        if layer.activation in TABLES:
            tanh, length = layer.activation == "tanh", min(bits, MAX_TABLE_BITS)
            forms = (Format(integer, length - integer) for integer in range(1, 7))
            flat = next(form for form in forms if reaches_flat_ends(layer, form))
            address = min(
                flat,
                Format.holding(self._reach(f"{layer.name}.sum", peaks), length),
                key=lambda f: f.integer,
            )
            yield (
                "sum",
                Sized(address, "the table's address, out to its flat ends or the peak in training"),
            )
            yield "slope", Sized(Format.holding(1.0 if tanh else 0.25, bits, signed=False), why)
            value = Sized(Format(1, bits - 1) if tanh else Format(0, bits, False), why)
        else:
            value = Sized(plain(units, signed=layer.activation != "relu"))
        yield units.removeprefix(f"{layer.name}."), value
        if layer.smoother != "none":
            yield from self._smoother(layer, bits, value)

    def _smoother(self, layer: Layer, bits: int, units: Sized) -> Iterator[tuple[str, Sized]]:
        """An average's sum is exact. A gamma stage has enough bits below to have no dead band."""
        value = self.design.formats[activation_signal(layer)].format or units.format
        integer, fraction = value.integer + (not value.signed), value.fraction
        if layer.smoother == "average":
            integer += (layer.decimation - 1).bit_length()
            within = layer.decimation.bit_count() == 1
            scale = Format.holding(
                1 / layer.decimation, min(bits + _GUARD_BITS, MAX_BITS), signed=False
            )
            yield "scale", Sized(scale, "one over the decimation")
        else:
            mu = float(self.data.model.arrays[f"{layer.name}.mu"].max())
            integer += 1 + math.ceil(math.log2(max(mu / (2 - mu), 1.0)))
            fraction, within = fraction + _leak_bits(self._decay(f"{layer.name}.mu")), mu <= 1
        state = Format(integer, min(fraction, MAX_BITS - integer))
        yield "state", Sized(state, "the word length, with guard bits for a running sum")
        if within and layer.activation in TABLES:
            # It stays in its input's range, rounding included.
            yield "output", units

    def _pole(self, name: str, bits: int) -> Iterator[tuple[str, Sized]]:
        signal = self._graph.signals[name]
        if signal.variable and signal.bounds:
            # The operand of the least μ must not round to 0, nor that of the largest overflow.
            bits = max(bits, math.ceil(-math.log2(min(signal.bounds[0], self._decay(name)))) + 2)
            step = self.design.value(f"adapt.{name.removeprefix('memory.')}_step")
            wide = min(bits + _register_bits(step), MAX_BITS)
            yield (
                name,
                Sized(
                    Format.holding(1.0, wide, signed=False),
                    "wide enough for small updates to add up",
                ),
            )
            operand = Format.holding(1.0, min(bits, MAX_BITS), signed=False)
            yield f"{name}_operand", Sized(operand, "holds every value within its limits")
            return
        values = self.data.model.arrays[name]
        form = Format.holding(float(values.max()), bits, signed=False)
        while form.lsb > min(values.min(), self._decay(name)) and form.bits < MAX_BITS:
            form = Format(form.integer, form.fraction + 1, False)
        yield name, Sized(form, "holds the trained values")

    def _decay(self, name: str) -> float:
        """The least decay that the memory or smoother with this parameter can have."""
        arrays, signals = self.data.model.arrays, self._graph.signals
        if not name.startswith("memory."):
            return float(min(arrays[name].min(), 2 - arrays[name].max()))
        memory, boxes = network_memory(self.data.model.network), []
        for values in channel_values(memory, arrays):
            boxes.append({n: signals[f"memory.{n}"].bounds or (v, v) for n, v in values.items()})
        return min(least_decay(memory, box) for box in boxes)

    def _memory_leak_bits(self) -> int:
        arrays, memory = self.data.model.arrays, network_memory(self.data.model.network)
        channels, margin = channel_values(memory, arrays), 1.0
        if not channels:
            return 0
        poles, state = self.data.model.network.poles(), self._seen[-1].floating.state
        if learned := {n: state[n].ravel() for n in poles if self._graph.signals[n].variable}:
            channels, margin = channels + channel_values(memory, {**arrays, **learned}), 4.0
        return _leak_bits(min(map(memory.decay, channels)) / margin)

    def _flat_ends(self, design: Design) -> Choices:
        """A table's address may saturate where the function has stopped changing."""
        formats = design.formats.quantizers()
        return {
            f"formats.{name}.allow_overflow": Choice(True)
            for layer in self.data.model.network.layers()
            if (name := f"{layer.name}.sum") in formats
            and formats[name].overflow == "saturate"
            and reaches_flat_ends(layer, formats[name].format)
        }


def reaches_flat_ends(layer: Layer, form: Format) -> bool:
    """Whether saturating the table's address costs no more than rounding it does."""
    if not form.signed or form.integer < 2:
        return False
    middle, rounded, end = evaluate(TABLES[layer.activation], [0, form.lsb / 2, -form.min])
    return bool(1 - end <= rounded - middle)


def without_formats(design: Design) -> Design:
    """The design with its modes, and no format."""
    keys = ("format", "allow_overflow")
    return design.updated(
        {f"formats.{name}.{key}": None for name, _ in design.formats.signals for key in keys}
    )


def _leak_bits(decay: float) -> int:
    """A leaky stage stops moving when its decay times its difference is under half an LSB."""
    return math.ceil(-math.log2(decay)) + 2


def _register_bits(step: float | None) -> int:
    """How many more bits a register that learns has than its operand."""
    return max(round(-math.log2(step or 1.0)), 0) + _GUARD_BITS
