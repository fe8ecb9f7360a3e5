"""The outside oracle: the graph as it stands before lowering, with fxpmath making every cast.

Between casts values are exact fractions. fxpmath itself is exact only within 53 bits, so a wider
value is first reduced to one that fits and that every mode treats alike.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import cache
from threading import get_ident
from typing import Any, assert_never

import numpy as np
from fxpmath import Fxp

from gammahw import progress
from gammahw.arrays import Floats
from gammahw.engines.request import Outcome, Request
from gammahw.errors import InputError
from gammahw.graph import nodes, rounding
from gammahw.graph.formats import Format
from gammahw.graph.functions import evaluate
from gammahw.graph.graph import Graph
from gammahw.graph.nodes import AnyNode, Node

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


def _each(function: Callable[..., Any], *args: Any) -> Any:
    return np.frompyfunc(function, len(args), 1)(*args)


class _Run:
    """One run of a graph, a sample at a time, on arrays of exact fractions."""

    def __init__(self, graph: Graph, state: Mapping[str, Floats]) -> None:
        self.graph = graph
        self.given = state
        self.state: dict[str, Any] = {}
        self.following: dict[str, Any] = {}
        self.peaks: dict[Any, float] = {}
        self.overflows: dict[Any, int] = {}
        self.samples: dict[str, Floats] = {}
        self.constants: dict[Node, Any] = {}
        self.row: Any = ...
        """The rows of a node that are being evaluated: all, or one within a scan."""
        scans = [node for node in graph.nodes if isinstance(node, nodes.Scan)]
        self.in_scans = {node for scan in scans for node in scan.body}

    def step(self, samples: Mapping[str, Floats]) -> dict[Node, Any]:
        self.samples = {port: samples[port] - n.offset for port, n in self.graph.inputs.items()}
        self.following = {}
        values = dict(self.constants)
        for node in self.graph.nodes:
            if isinstance(node, nodes.Scan):
                self._scan(node, values)
            if node not in values and node not in self.in_scans:
                value = self._evaluate(node, *(values[arg] for arg in node.args))
                values[node] = np.asarray(value, dtype=object).reshape(node.shape)
                if isinstance(node, nodes.Constant | nodes.Coefficients):
                    self.constants[node] = values[node]
        updates = {held.name: values[value] for held, value in self.graph.updates.items()}
        self.state = updates | self.following
        return values

    def _scan(self, scan: nodes.Scan, values: dict[Node, Any]) -> None:
        """Evaluate the body a row at a time, and hand each result to the next row."""
        previous, result = scan.args
        values |= {node: np.empty(scan.shape, dtype=object) for node in scan.body}
        for row in range(scan.shape[0]):
            self.row = slice(row, row + 1)
            if row:
                values[previous][row] = values[result][row - 1]
            for node in scan.body:
                args = (values[arg][self.row] if arg.shape else values[arg] for arg in node.args)
                value = np.asarray(self._evaluate(node, *args), dtype=object)
                values[node][self.row] = value.reshape(1, *scan.shape[1:])
        self.row = ...

    def _evaluate(self, node: AnyNode, *args: Any) -> Any:
        """A node's elements, in its shape or flat."""
        match node:
            case nodes.Add():
                return args[0] + args[1]
            case nodes.Sub():
                return args[0] - args[1]
            case nodes.Mul():
                return args[0] * args[1]
            case nodes.Min():
                return _each(min, *args)
            case nodes.Max():
                return _each(max, *args)
            case nodes.Less():
                return _each(lambda a, b: Fraction(int(a < b)), *args)
            case nodes.Select():
                return _each(lambda condition, a, b: a if condition else b, *args)
            case nodes.Scale():
                return _each(lambda value, exponent: value * _TWO ** int(exponent), *args)
            case nodes.Shift():
                return args[0] * _TWO**node.places
            case nodes.Exponent():
                least, per = _TWO**node.lowest, 1 + node.root
                return [Fraction(_floor_log2(max(v, least)) // per) for v in args[0].ravel()]
            case nodes.View():
                return args[0].ravel()[node.rule.positions(node.shape)]
            case nodes.Concatenate():
                return np.concatenate([part.ravel() for part in args])
            case nodes.Sum():
                return args[0].sum(axis=-1)
            case nodes.Project():
                return _project(*args)
            case nodes.Round():
                return self._round(node, *args)
            case nodes.Fit():
                return self._fit(node, *args)
            case nodes.Clamp():
                return self._fit(node, self._clamped(node, self._in_lsbs(node, args[0])))
            case nodes.Table():
                real = evaluate(node.function, args[0].astype(np.float64))
                return self._fit(node, self._values(node, self._load(node, real)[1]))
            case nodes.Input():
                return self._input(node)
            case nodes.Constant():
                return _exact(node.numbers, node.shape)
            case nodes.Coefficients():
                return self._loaded(node)
            case nodes.Register():
                return self._held(node.name, node.shape, lambda: self._loaded(node))
            case nodes.Delay() | nodes.Counter():
                return self._held(node.name, node.shape, Fraction)
            case nodes.DelayLine():
                line = self._held(node.name, (node.samples, *node.shape), Fraction)
                self.following[node.name] = np.concatenate([line[1:], args[0][None]])
                return line[0]
            case nodes.Previous():  # `_scan` replaces all rows but the first
                return np.broadcast_to(args[0], node.shape).copy()
            case nodes.Scan():
                return args[1]
            case _:
                assert_never(node)

    def _held(self, name: str, shape: tuple[int, ...], initial: Callable[[], Any]) -> Any:
        if name in self.state:
            return self.state[name]
        if name in self.given:
            return _exact(self.given[name], shape)
        return np.broadcast_to(np.asarray(initial(), dtype=object), shape)

    def _values(self, node: Node, codes: list[Any]) -> Any:
        lsb = _TWO ** -self.graph.quantizer(node).format.fraction
        shape = node.shape if self.row is ... else (1, *node.shape[1:])
        return np.array([code * lsb for code in codes], dtype=object).reshape(shape)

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

    def _input(self, node: nodes.Input) -> Any:
        if node.signal is None:
            return Fraction(int(self.samples[node.name] > 0.5))
        wanted, codes = self._load(node, self.samples[node.name])
        self._count(node, wanted, codes, self.graph.quantizer(node).format.lsb)
        return self._values(node, codes)

    def _loaded(self, node: nodes.Stored) -> Any:
        return self._clamped(node, self._load(node, node.values)[1])

    def _clamped(self, node: Node, codes: Sequence[Fraction | int]) -> Any:
        low, high = self.graph.code_bounds(node)
        return self._values(node, [min(max(int(code), low), high) for code in codes])

    def _round(self, node: nodes.Round, value: Any) -> Any:
        quantizer, name = self.graph.quantizer(node), f"{node.site}_residue"
        exact = self._in_lsbs(node, value)
        if quantizer.error_feedback:
            kept = 1 << rounding.RESIDUE_BITS
            residues = self._in_lsbs(node, self._held(name, node.shape, Fraction)[self.row])
            exact = [
                Fraction(math.floor(v * kept), kept) + r
                for v, r in zip(exact, residues, strict=True)
            ]
        noise = self._dither(node.site) if quantizer.rounding == "stochastic" else 0
        codes = rounded([v + noise for v in exact], quantizer.rounding)
        if quantizer.error_feedback:
            left = self._values(node, [v - code for v, code in zip(exact, codes, strict=True)])
            self.following.setdefault(name, np.empty(node.shape, dtype=object))[self.row] = left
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


def _project(matrix: Any, vector: Any) -> Any:
    """In integers, since fractions are slow for thousands of products."""
    scales = [max(v.denominator for v in array.ravel()) for array in (matrix, vector)]
    codes = np.frompyfunc(lambda v, scale: v.numerator * (scale // v.denominator), 2, 1)
    totals = codes(matrix, scales[0]) @ codes(vector, scales[1])
    return [Fraction(total, scales[0] * scales[1]) for total in totals]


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
            "segment, or the fixed engine, which gives the same bits"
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
