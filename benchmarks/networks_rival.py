"""The networks' arithmetic written without the graph: in APyTypes arrays, and as a loop in C."""

import ctypes
import math
from collections.abc import Callable

import numpy as np
from apytypes import APyFixedArray, OverflowMode, QuantizationMode

from benchmarks.harness import compile_c
from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.design.model import Model
from gammahw.design.network import Layer
from gammahw.graph.formats import Format

_ROUNDINGS = {
    "floor": QuantizationMode.TRN,
    "ceil": QuantizationMode.TRN_INF,
    "toward-zero": QuantizationMode.TRN_ZERO,
    "half-up": QuantizationMode.RND,
    "half-away": QuantizationMode.RND_INF,
    "half-even": QuantizationMode.RND_CONV,
}
_FUNCTIONS = {"tanh": np.tanh, "logistic": lambda x: 1 / (1 + np.exp(-x))}


def _table(function: str, address: Format, entry: Format) -> Floats:
    points = np.arange(address.min_code, address.max_code + 1) * address.lsb
    return entry.load(_FUNCTIONS[function](points))


class ApyMsdnn:
    """A saturating MSDNN, a layer at a time over a whole batch, on only the frames that are kept.

    APyTypes has no unsigned words, so those get a sign bit that stays 0.
    """

    def __init__(self, design: Design, model: Model) -> None:
        self.words, self.layers = design.formats.quantizers(), model.network.layers()
        self.held, self.tables = {}, {}
        for name, values in model.arrays.items():
            if name.endswith(".weight"):  # oldest frame first, as the frames lie in memory
                values = values[:, ::-1].reshape(len(values), -1).T
            self.held[name] = self.load(name, values)
        for layer in self.layers:
            if layer.activation in _FUNCTIONS:
                forms = (self.words[n].format for n in (f"{layer.name}.sum", self.unit(layer)))
                codes = _table(layer.activation, *forms)
                self.tables[layer.name] = codes * self.words[self.unit(layer)].format.lsb

    def __call__(self, u: Floats) -> Floats:
        """The output frames for inputs shaped (runs, frames, channels)."""
        x = self.load("input", u)
        for layer in self.layers:
            x = self.units(layer, x)
            if layer.smoother != "none":
                x = self.smoothed(layer, x)
        return x.to_numpy()

    @staticmethod
    def unit(layer: Layer) -> str:
        return f"{layer.name}.{'output' if layer.smoother == 'none' else 'activation'}"

    def size(self, signal: str) -> dict[str, int]:
        form = self.words[signal].format
        return {"int_bits": form.integer + (not form.signed), "frac_bits": form.fraction}

    def load(self, signal: str, values: Floats) -> APyFixedArray:
        form = self.words[signal].format
        return APyFixedArray.from_array(form.load(values) * form.lsb, **self.size(signal))

    def cast(self, signal: str, value: APyFixedArray) -> APyFixedArray:
        mode = _ROUNDINGS[self.words[signal].rounding]
        return value.cast(**self.size(signal), quantization=mode, overflow=OverflowMode.SAT)

    def units(self, layer: Layer, x: APyFixedArray) -> APyFixedArray:
        runs, frames, _ = x.shape
        step = layer.decimation if layer.smoother == "none" else 1
        if layer.fan_in == step:
            rows = x.reshape((runs * frames // step, -1))
        else:
            padded = np.pad(x.to_numpy(), ((0, 0), (layer.fan_in - 1, 0), (0, 0)))
            times = np.arange(step - 1, frames, step)[:, None] + np.arange(layer.fan_in)
            windows = padded[:, times].reshape(runs * len(times), -1)
            rows = APyFixedArray.from_array(windows, int_bits=x.int_bits, frac_bits=x.frac_bits)
        total = rows @ self.held[f"{layer.name}.weight"]
        if layer.bias:
            total = total + self.held[f"{layer.name}.bias"]
        if layer.name in self.tables:
            form = self.words[f"{layer.name}.sum"].format
            codes = self.cast(f"{layer.name}.sum", total).to_numpy() / form.lsb - form.min_code
            entries = self.tables[layer.name][codes.astype(np.intp)]
            total = APyFixedArray.from_array(entries, **self.size(self.unit(layer)))
        else:
            total = self.cast(self.unit(layer), total)
            if layer.activation == "relu":
                total = self.load(self.unit(layer), np.maximum(total.to_numpy(), 0))
        return total.reshape((runs, frames // step, layer.width))

    def smoothed(self, layer: Layer, x: APyFixedArray) -> APyFixedArray:
        name, count, frames = f"{layer.name}.state", layer.decimation, []
        state = rest = self.load(name, np.zeros((x.shape[0], layer.width)))
        grid = {"int_bits": 40, "frac_bits": state.frac_bits}
        for t in range(x.shape[1]):
            change = x[:, t]
            if layer.smoother == "gamma":
                change = self.held[f"{layer.name}.mu"] * (change - state)
            change = change.cast(**grid, quantization=_ROUNDINGS[self.words[name].rounding])
            value = state = self.cast(name, state + change)
            if t % count == count - 1:
                if layer.smoother == "average":
                    scale = APyFixedArray.from_float([1 / count], int_bits=1, frac_bits=16)
                    if count.bit_count() > 1:
                        scale = self.load(f"{layer.name}.scale", np.array([1 / count]))
                    value, state = state * scale, rest
                frames.append(self.cast(f"{layer.name}.output", value).to_numpy())
        return self.load(f"{layer.name}.output", np.stack(frames, axis=1))


def c_loop(design: Design, model: Model, engine: str) -> Callable[[Floats, Floats], Floats]:
    """The C loop for a focused net of one tanh layer, with default modes and no counters."""
    adapt, arrays = design.adapt, model.arrays
    formats = {name: q.format for name, q in design.formats.quantizers().items()}
    low, high = formats["memory.mu"].codes_within(adapt.mu_min, adapt.mu_max)
    defines = {
        "K": model.network.order,
        "H": model.network.hidden[0],
        "WEIGHT_SHIFT": -round(math.log2(adapt.weight_step)),
        "MU_SHIFT": -round(math.log2(adapt.mu_step)),
        "MU_MIN": adapt.mu_min,
        "MU_MAX": adapt.mu_max,
        "MU_LOW": low,
        "MU_HIGH": high,
    }
    for name, form in formats.items():
        sizes = {"F": form.fraction, "LOW": form.min_code, "HIGH": form.max_code}
        for key, value in {**sizes, "SCALE": 1 / form.lsb}.items():
            defines[f"{name.upper().replace('.', '_')}_{key}"] = f"({value})"
    function = getattr(compile_c("networks_rival.c", **defines), f"learn_{engine}")
    function.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_int64] + [ctypes.c_void_p] * 2
    names = ("layer1.weight", "layer1.bias", "layer2.weight", "layer2.bias", "memory.mu")
    parts = (formats[n].load(arrays[n]) if engine == "fixed" else arrays[n] for n in names)
    values = np.concatenate([part.T.ravel() for part in parts])
    table = _table("tanh", formats["layer1.sum"], formats["layer1.output"]).astype(np.int32)

    def loop(u: Floats, d: Floats) -> Floats:
        out = np.empty_like(u)
        function(
            *(a.ctypes.data for a in (u, d, out)), len(u), values.ctypes.data, table.ctypes.data
        )
        return out

    return loop
