"""The outside oracle: the graph as it stands before lowering, with fxpmath making every cast.

Between casts values are exact fractions. fxpmath itself is exact only within 53 bits, so a wider
value is first reduced to one that fits and that every mode treats alike.
"""

import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache
from threading import get_ident
from typing import Any

import numpy as np
from fxpmath import Fxp

from gammahw import progress
from gammahw.arrays import Floats
from gammahw.engines.request import Outcome, Request
from gammahw.errors import InputError
from gammahw.graph import rounding
from gammahw.graph.formats import Format
from gammahw.graph.functions import evaluate
from gammahw.graph.graph import Graph
from gammahw.graph.nodes import Node

FXPMATH_ROUNDING = {
    "floor": "floor",
    "ceil": "ceil",
    "toward-zero": "trunc",
    "half-up": "nearest_posinf",
    "half-away": "nearest_away",
    "half-even": "around",
    "stochastic": "floor",
}
MAX_SAMPLES = 1_000_000
_SPAN = 1 << 36
"""A multiple of every format's number of codes, and beyond them all."""
_TWO = Fraction(2)


@cache
def _rounder(mode: str, thread: int) -> Any:
    """An `Fxp` is slow to make and holds its value, so each thread keeps its own."""
    return Fxp(None, signed=True, n_word=40, n_frac=0, rounding=FXPMATH_ROUNDING[mode])


@cache
def _word(bits: int, signed: bool, overflow: str, thread: int) -> Any:
    return Fxp(None, signed=signed, n_word=bits, n_frac=0, overflow=overflow)


def rounded(values: list[Fraction], mode: str) -> list[int]:
    """To integers. fxpmath sees each value's sign, its low bits, two bits of its fraction and
    whether any lower bit is set, which is all that a rounding mode can depend on."""
    whole = [math.trunc(value / _SPAN) * _SPAN for value in values]
    quarters = [(value - part) * 4 for value, part in zip(values, whole, strict=True)]
    reduced = [(math.floor(quarter) + math.ceil(quarter)) / 8 for quarter in quarters]
    codes = _rounder(mode, get_ident()).set_val(np.array(reduced)).val.tolist()
    return [part + code for part, code in zip(whole, codes, strict=True)]


def fitted(codes: list[int], form: Format, overflow: str) -> list[int]:
    """Into a format. A huge code becomes one as far out of range, with the same low bits."""
    reduced = [
        code if abs(code) < _SPAN else code % _SPAN + (_SPAN if code > 0 else -2 * _SPAN)
        for code in codes
    ]
    word = _word(form.bits, form.signed, overflow, get_ident())
    return word.set_val(np.array(reduced)).val.tolist()


def _exact(values: Any, shape: tuple[int, ...]) -> Any:
    return np.array([Fraction(v) for v in np.ravel(values).tolist()], dtype=object).reshape(shape)


def _floor_log2(value: Fraction) -> int:
    return value.numerator.bit_length() - value.denominator.bit_length()


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "min": min,
    "max": max,
    "less": lambda a, b: Fraction(int(a < b)),
    "select": lambda condition, a, b: a if condition else b,
    "scale": lambda value, exponent: value * _TWO ** int(exponent),
}


class _Run:
    """One run of a graph. A method `_kind` evaluates each node that is not in `_ELEMENTWISE`."""

    def __init__(self, graph: Graph, state: Mapping[str, Floats]) -> None:
        self.graph = graph
        self.given = state
        self.state: dict[str, Any] = {}
        self.following: dict[str, Any] = {}
        self.peaks: dict[Any, float] = {}
        self.overflows: dict[Any, int] = {}
        self.samples: dict[str, Floats] = {}
        self.constants: dict[Node, Any] = {}

    def step(self, samples: Mapping[str, Floats]) -> dict[Node, Any]:
        self.samples = {p: samples[p] - n.attrs["offset"] for p, n in self.graph.inputs.items()}
        values = dict(self.constants)
        for node in self.graph.nodes:
            if node not in values:
                args = [values[arg] for arg in node.args]
                if node.kind in _ELEMENTWISE:
                    value = np.frompyfunc(_ELEMENTWISE[node.kind], len(args), 1)(*args)
                else:
                    value = getattr(self, f"_{node.kind}")(node, *args)
                values[node] = np.asarray(value, dtype=object).reshape(node.shape)
                if node.kind in ("constant", "coefficients"):
                    self.constants[node] = values[node]
        updates = {held.name: values[value] for held, value in self.graph.updates.items()}
        self.state = updates | self.following
        return values

    def _held(self, name: str, shape: tuple[int, ...], initial: Callable[[], Any]) -> Any:
        if name in self.state:
            return self.state[name]
        if name in self.given:
            return _exact(self.given[name], shape)
        return np.broadcast_to(np.asarray(initial(), dtype=object), shape)

    def _values(self, node: Node, codes: list[int]) -> Any:
        lsb = _TWO ** -self.graph.quantizer(node).format.fraction
        return np.array([code * lsb for code in codes], dtype=object).reshape(node.shape)

    def _in_lsbs(self, node: Node, values: Any) -> list[Fraction]:
        scale = _TWO ** self.graph.quantizer(node).format.fraction
        return [Fraction(value) * scale for value in np.ravel(values).tolist()]

    def _count(self, node: Node, before: list[int], after: list[int], lsb: float) -> None:
        peak = float(min(max(map(abs, before)), 1 << 1000)) * lsb
        self.peaks[node.signal] = max(self.peaks.get(node.signal, 0.0), peak)
        changed = sum(a != b for a, b in zip(before, after, strict=True))
        self.overflows[node.signal] = self.overflows.get(node.signal, 0) + changed

    def _load(self, node: Node, values: Any) -> tuple[list[int], list[int]]:
        codes = rounded(self._in_lsbs(node, values), "half-even")
        return codes, fitted(codes, self.graph.quantizer(node).format, "saturate")

    def _input(self, node: Node) -> Any:
        if node.signal is None:
            return Fraction(int(self.samples[node.name] > 0.5))
        wanted, codes = self._load(node, self.samples[node.name])
        self._count(node, wanted, codes, self.graph.quantizer(node).format.lsb)
        return self._values(node, codes)

    def _constant(self, node: Node) -> Any:
        return _exact(node.attrs["exact"], node.shape)

    def _coefficients(self, node: Node) -> Any:
        low, high = self.graph.code_bounds(node)
        codes = self._load(node, node.attrs["values"])[1]
        return self._values(node, [min(max(code, low), high) for code in codes])

    def _register(self, node: Node) -> Any:
        return self._held(node.name, node.shape, lambda: self._coefficients(node))

    def _delay(self, node: Node, *source: Any) -> Any:
        return self._held(node.name, node.shape, Fraction)

    _counter = _delay

    def _shift(self, node: Node, value: Any) -> Any:
        return value * _TWO ** node.attrs["exponent"]

    def _exponent(self, node: Node, value: Any) -> Any:
        least, per = _TWO ** node.attrs["lowest"], 1 + node.attrs["root"]
        return [Fraction(_floor_log2(max(v, least)) // per) for v in value.ravel()]

    def _gather(self, node: Node, *sources: Any) -> Any:
        return np.concatenate([source.ravel() for source in sources])[list(node.attrs["index"])]

    def _sum(self, node: Node, terms: Any) -> Any:
        return terms.sum(axis=-1)

    def _project(self, node: Node, matrix: Any, vector: Any) -> Any:
        """In integers, since fractions are slow for thousands of products."""
        scales = [max(v.denominator for v in array.ravel()) for array in (matrix, vector)]
        codes = np.frompyfunc(lambda v, scale: v.numerator * (scale // v.denominator), 2, 1)
        totals = codes(matrix, scales[0]) @ codes(vector, scales[1])
        return [Fraction(total, scales[0] * scales[1]) for total in totals]

    def _round(self, node: Node, value: Any) -> Any:
        quantizer, site = self.graph.quantizer(node), node.attrs["site"]
        exact = self._in_lsbs(node, value)
        if quantizer.error_feedback:
            kept = 1 << rounding.RESIDUE_BITS
            residues = self._in_lsbs(node, self._held(f"{site}_residue", node.shape, Fraction))
            exact = [
                Fraction(math.floor(v * kept), kept) + r
                for v, r in zip(exact, residues, strict=True)
            ]
        noise = self._dither(site) if quantizer.rounding == "stochastic" else 0
        codes = rounded([v + noise for v in exact], quantizer.rounding)
        if quantizer.error_feedback:
            left: list[Any] = [v - code for v, code in zip(exact, codes, strict=True)]
            self.following[f"{site}_residue"] = self._values(node, left)
        return self._values(node, codes)

    def _dither(self, site: str) -> Fraction:
        name = f"{site}_dither"
        word = following = int(self._held(name, (), lambda: rounding.dither_seed(site)).item())
        for shift in rounding.DITHER_SHIFTS:
            following ^= (following << shift if shift > 0 else following >> -shift) % (1 << 32)
        self.following[name] = _exact(following, ())
        return Fraction(word >> 32 - rounding.DITHER_BITS, 1 << rounding.DITHER_BITS)

    def _fit(self, node: Node, value: Any) -> Any:
        quantizer = self.graph.quantizer(node)
        wanted = [int(code) for code in self._in_lsbs(node, value)]
        codes = fitted(wanted, quantizer.format, quantizer.overflow)
        self._count(node, wanted, codes, quantizer.format.lsb)
        return self._values(node, codes)

    def _clamp(self, node: Node, value: Any) -> Any:
        low, high = self.graph.code_bounds(node)
        codes = [min(max(int(code), low), high) for code in self._in_lsbs(node, value)]
        return self._fit(node, self._values(node, codes))

    def _table(self, node: Node, address: Any) -> Any:
        real = evaluate(node.attrs["function"], address.astype(np.float64))
        return self._fit(node, self._values(node, self._load(node, real)[1]))


def run_oracle(
    graph: Graph,
    inputs: Mapping[str, Floats],
    request: Request,
    every: int,
    state: Mapping[str, Floats],
) -> Outcome:
    """As the native engine does for one variant, at some hundreds of samples a second."""
    runs, samples = next(iter(inputs.values())).shape[:2]
    if runs * samples > MAX_SAMPLES:
        raise InputError(
            f"fxpmath runs up to {MAX_SAMPLES:,} samples, not {runs * samples:,}: take a shorter "
            "stretch, or the fixed engine, which gives the same bits"
        )
    rows = np.zeros((1, runs, -(-samples // every), request.width))
    done = [
        _Run(graph, {name: held[0, run] for name, held in state.items()}) for run in range(runs)
    ]
    with progress.task("Running fxpmath", runs * samples) as advance:
        for run, sample in np.ndindex(runs, samples):
            values = done[run].step({port: data[run, sample] for port, data in inputs.items()})
            row = rows[0, run, sample // every]
            pieces = (values[graph.outputs[name]].ravel()[list(at)] for name, at in request.pieces)
            row[: request.width - request.score] = [value for piece in pieces for value in piece]
            if request.score and graph.score:
                output = values[graph.score.output].astype(np.float64)
                row[-1] += np.sum((done[run].samples[graph.score.target] - output) ** 2)
            advance(1)

    def joined(field: str, dtype: type) -> dict[str, Any]:
        tables = [getattr(run, field) for run in done]
        return {
            name: np.array([[table[name] for table in tables]]).astype(dtype) for name in tables[0]
        }

    return Outcome(rows, joined("state", float), joined("peaks", float), joined("overflows", int))
