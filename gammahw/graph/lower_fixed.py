"""Lowers graphs to integer primitives, with the exact range of each."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from gammahw.errors import InputError
from gammahw.graph import rounding
from gammahw.graph.builder import Range
from gammahw.graph.functions import evaluate
from gammahw.graph.graph import Graph
from gammahw.graph.halves import HalvingBuilder
from gammahw.graph.nodes import Node
from gammahw.graph.program import Each, Op, Program, Register, Value
from gammahw.graph.walk import Walk

MAX_TABLE_BITS = 16
MAX_STATE_BITS = 53
"""State and traces are handed over as float64."""


def lower_fixed(*graphs: Graph, for_processor: bool = False) -> Program:
    """One program for graphs of one `structure`; what differs between them is in its constants.

    `for_processor` gives the same bits by more operations, in shorter chains and narrower words.
    """
    return _FixedWalk(graphs, for_processor).program()


class _FixedWalk(Walk):
    fixed = True

    def __init__(self, graphs: Sequence[Graph], for_processor: bool) -> None:
        super().__init__(graphs)
        self.shallow = for_processor
        if for_processor:
            self.build = HalvingBuilder(len(graphs))

    def aligned(self, *values: Value) -> Sequence[Value]:
        finest = np.max([value.fractions for value in values], axis=0)
        return [self._on_grid(value, finest) for value in values]

    def stored(self, node: Node, register: Value, following: Value) -> Op:
        if (following.fractions <= register.fractions).all():
            op, held = self._on_grid(following, register.fractions).op, register.op
            fits = (op.lows >= held.lows).all() and (op.highs <= held.highs).all()
            if fits and held.bits <= MAX_STATE_BITS:
                return op
        raise ValueError(f"the next value of {node!r} does not fit it: cast that first")

    def _on_grid(self, value: Value, fractions: Each) -> Value:
        return Value(self.build.by("shl", value.op, fractions - value.fractions), fractions)

    def _fractions(self) -> Each:
        return self.build.each([g.quantizer(n).format.fraction for g, n in self.pairs()])

    def _limits(self) -> Range:
        lows, highs = zip(*(g.code_bounds(n) for g, n in self.pairs()), strict=True)
        return self.build.each(lows), self.build.each(highs)

    def _input(self, node: Node) -> Value:
        if node.signal is None:
            within, fractions = (self.build.zeros, self.build.each(1)), self.build.zeros
        else:
            within, fractions = self._limits(), self._fractions()
        offsets = self.across(lambda twin: twin.attrs["offset"])
        op = self.build.op(
            "input", shape=node.shape, within=within, offsets=offsets, signal=node.signal
        )
        return Value(op, fractions)

    def _constant(self, node: Node) -> Value:
        exact = [Fraction(number) for number in node.attrs["exact"]]
        scale = max(number.denominator for number in exact)
        rows = [[int(number * scale) for number in exact]] * len(self.graphs)
        # Zero lies on every grid, so it must not refine the one that it is aligned to.
        fraction = scale.bit_length() - 1 if any(exact) else -1024
        return Value(self.build.array(rows, node.shape, literal=True), self.build.each(fraction))

    def _coefficients(self, node: Node) -> Value:
        fractions = self._fractions()
        codes = np.ldexp(self.loaded(), fractions.astype(int)[:, None]).astype(np.int64)
        return Value(self.build.array(codes.tolist(), node.shape), fractions)

    def _register(self, node: Node) -> Value:
        return Value(self.state(node, self._limits()), self._fractions())

    def _delay(self, node: Node, value: Value) -> Value:
        within = np.minimum(value.op.lows, 0), np.maximum(value.op.highs, 0)
        return Value(self.state(node, within), value.fractions)

    def _counter(self, node: Node) -> Value:
        within = self.build.zeros, self.build.each(node.attrs["period"] - 1)
        return Value(self.state(node, within), self.build.zeros)

    def _shift(self, node: Node, value: Value) -> Value:
        return Value(value.op, value.fractions - self.across(lambda n: n.attrs["exponent"]))

    def _scale(self, node: Node, value: Value, exponent: Value) -> Value:
        if exponent.fractions.any():
            raise ValueError(f"the exponent of {node!r} is not an integer")
        least = exponent.op.lows
        amount = self.build.by("sub", exponent.op, least)
        return Value(self.build.op("shl", value.op, amount), value.fractions - least)

    def _exponent(self, node: Node, value: Value) -> Value:
        build, lowest = self.build, self.across(lambda twin: twin.attrs["lowest"])
        code = build.by("max", value.op, 0) if value.op.low < 0 else value.op
        found = build.by("sub", build.op("bit_length", code), value.fractions + 1)
        found.name = node.name and f"{node.name}_unlimited"
        positive = build.op("less", build.const(0), code)
        found = build.op("select", positive, build.by("max", found, lowest), build.const(lowest))
        return Value(build.by("shr", found, int(node.attrs["root"])), build.zeros)

    def _round(self, node: Node, value: Value) -> Value:
        build, site, fractions = self.build, node.attrs["site"], self._fractions()
        quantizer = self.graphs[0].quantizer(node)
        value.op.name = value.op.name or f"{site}_exact"
        op = self._on_grid(value, np.maximum(value.fractions, fractions)).op
        dropped = np.maximum(value.fractions - fractions, 0)
        if quantizer.error_feedback:
            op = build.by("shr", op, np.maximum(dropped - rounding.RESIDUE_BITS, 0))
            dropped = np.minimum(dropped, rounding.RESIDUE_BITS)
            within = 1 - (1 << dropped), (1 << dropped) - 1
            residue = build.op("register", shape=node.shape, within=within)
            op = build.op("add", op, residue)
            op.name = op.name or f"{site}_with_residue"
        modes = [g.quantizer(n).rounding for g, n in self.pairs()]
        if quantizer.rounding == "stochastic":
            biased = rounding.dither_bias(build, op, dropped, self._dither(site))
            rounded = build.by("shr", biased, dropped)
        elif self.shallow and node.shape and modes == ["half-even"] and dropped.all():
            rounded = rounding.shallow_half_even(build, op, dropped)
        else:
            rounded = build.by("shr", rounding.round_bias(build, op, dropped, modes), dropped)
        if dropped.any():
            rounded.attrs.update(site=site, exact=op, mode=quantizer.rounding)
        if quantizer.error_feedback:
            left = build.op("sub", op, build.by("shl", rounded, dropped), within=within)
            self._own_state(f"{site}_residue", residue, left, fractions + dropped, 0)
        return Value(rounded, fractions)

    def _dither(self, site: str) -> Op:
        within = self.build.zeros, self.build.each(0xFFFFFFFF)
        generator = self.build.op("register", shape=(), within=within)
        following = rounding.next_dither(self.build, generator)
        seed = rounding.dither_seed(site)
        self._own_state(f"{site}_dither", generator, following, self.build.zeros, seed)
        return generator

    def _own_state(self, name: str, op: Op, following: Op, fractions: Each, start: int) -> None:
        """A register that belongs to a cast, and so has no node."""
        op.name, op.fractions = name, fractions
        following.name = following.name or f"{name}_next"
        initial = np.full((len(self.graphs), op.size), float(start))
        self.registers[name] = Register(op, following, fractions, initial)

    def _fit(self, node: Node, value: Value) -> Value:
        overflow = self.graphs[0].quantizer(node).overflow
        op = rounding.fit(self.build, value.op, *self._limits(), overflow, str(node.signal))
        return Value(op, value.fractions)

    def _clamp(self, node: Node, value: Value) -> Value:
        lows, highs = self._limits()
        held = self.build.by("min", self.build.by("max", value.op, lows), highs)
        op = rounding.fit(self.build, held, lows, highs, "saturate", str(node.signal))
        op.attrs["clamped"] = value.op
        return Value(op, value.fractions)

    def _project(self, node: Node, matrix: Value, vector: Value) -> Value:
        codes = matrix.op.attrs["values"][0].reshape(matrix.op.shape)
        plus, minus = np.maximum(codes, 0).sum(1)[:, None], np.minimum(codes, 0).sum(1)[:, None]
        lows, highs = vector.op.lows, vector.op.highs
        within = (plus * lows + minus * highs).min(0), (plus * highs + minus * lows).max(0)
        op = self.build.op(
            "project",
            vector.op,
            shape=node.shape,
            within=within,
            matrix=codes.astype(np.int64),
            matrix_name=matrix.op.name,
        )
        return Value(op, matrix.fractions + vector.fractions)

    def _table(self, node: Node, address: Value) -> Value:
        source = self.graphs[0].quantizer(node.args[0]).format
        if source.bits > MAX_TABLE_BITS:
            raise InputError(
                f"formats.{node.args[0].signal} = {source} addresses a table, so it may have "
                f"{MAX_TABLE_BITS} bits at most"
            )
        points = np.arange(source.min_code, source.max_code + 1) * source.lsb
        entries = (
            self.graphs[0].quantizer(node).format.load(evaluate(node.attrs["function"], points))
        )
        within = self.build.each(int(entries.min())), self.build.each(int(entries.max()))
        index = self.build.by("sub", address.op, source.min_code)
        found = self.build.op("lookup", index, within=within, entries=entries)
        return self._fit(node, Value(found, self._fractions()))
