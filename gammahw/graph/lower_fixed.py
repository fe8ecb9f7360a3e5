"""Lowers graphs to integer primitives, with the exact range of each."""

from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from typing import Literal

import numpy as np

from gammahw.errors import InputError
from gammahw.graph import nodes, ops, rounding
from gammahw.graph.builder import Builder
from gammahw.graph.formats import Quantizer, Rounding
from gammahw.graph.functions import evaluate
from gammahw.graph.graph import Graph
from gammahw.graph.halves import HalvingBuilder
from gammahw.graph.nodes import Node
from gammahw.graph.ops import Each, Op, Range
from gammahw.graph.program import Program, Value
from gammahw.graph.walk import Walk

Tuning = Literal["latency", "scalar", "throughput", "search", "reuse"]
"""What a processor's program is made for: short chains, for one run in vectors; few operations, for
one run without; few and narrow ones, for many runs; narrow ones, with the shifts that nearby
formats would need; or the same operations whatever the formats are, so that one kernel serves them
all."""

MAX_TABLE_BITS = 16
MAX_STATE_BITS = 53
"""State and traces are handed over as float64."""


def lower_fixed(*graphs: Graph, tuning: Tuning | None = None) -> Program:
    """One program for graphs of one `structure`; what differs between them is in its constants.

    Args:
        graphs: The variants, each with its own formats.
        tuning: Give the same bits by the operations that suit a processor, not hardware.

    Raises:
        InputError: If a signal has no format, or one that cannot serve.
        ValueError: If a register is given a value that its format does not hold.
    """
    return _FixedWalk(graphs, tuning).program()


class _FixedWalk(Walk):
    def __init__(self, graphs: Sequence[Graph], tuning: Tuning | None) -> None:
        count, general = len(graphs), tuning in ("search", "reuse")
        build = HalvingBuilder(count, general=general) if tuning else Builder(count, fixed=True)
        super().__init__(graphs, build)
        self.tuning = tuning
        scans = [node for node in graphs[0].nodes if isinstance(node, nodes.Scan)]
        self._scanned = {node for scan in scans for node in scan.body}
        self._fractions: dict[str | None, Each] = {}
        self._quantizers: dict[str | None, list[Quantizer]] = {}

    def quantizers(self, node: Node) -> list[Quantizer]:
        if node.signal not in self._quantizers:
            self._quantizers[node.signal] = [graph.quantizer(node) for graph in self.graphs]
        return self._quantizers[node.signal]

    def fractions(self, node: Node) -> Each:
        """One array for each signal, so that grids which no format can part are one object."""
        if node.signal not in self._fractions:
            found = [quantizer.format.fraction for quantizer in self.quantizers(node)]
            self._fractions[node.signal] = self.build.each(found)
        return self._fractions[node.signal]

    def limits(self, node: Node) -> Range:
        lows, highs = zip(*map(Graph.code_bounds, self.graphs, self.twins(node)), strict=True)
        return self.build.each(lows), self.build.each(highs)

    def aligned(self, *values: Value) -> Sequence[Value]:
        grids = {id(value.fractions): value.fractions for value in values}
        finest = reduce(np.maximum, grids.values())
        return [self._on_grid(value, finest) for value in values]

    def stored(self, node: Node, holder: Value, value: Value) -> Op:
        if (value.fractions <= holder.fractions).all():
            op, held = self._on_grid(value, holder.fractions).op, holder.op
            fits = (op.lows >= held.lows).all() and (op.highs <= held.highs).all()
            if fits and held.bits <= MAX_STATE_BITS:
                return op
        raise ValueError(f"the next value of {node!r} does not fit it: cast that first")

    def _on_grid(self, value: Value, fractions: Each) -> Value:
        if fractions is value.fractions:
            return value
        places = fractions - value.fractions
        if not places.any() and not self.build.general:
            return value
        return Value(self.build.by(ops.ShiftLeft, value.op, places), fractions)

    def _on_own_grid(self, node: Node, value: Value) -> Value:
        """The argument of a clamp, which may be coarser than its signal but not finer."""
        if (value.fractions > (fractions := self.fractions(node))).any():
            raise ValueError(f"the argument of {node!r} is not on its grid: round that first")
        return self._on_grid(value, fractions)

    def constant(self, node: nodes.Constant) -> Value:
        exact = [Fraction(number) for number in node.numbers]
        scale = max(number.denominator for number in exact)
        rows = [[int(number * scale) for number in exact]] * len(self.graphs)
        # Zero lies on every grid, so it must not refine the one that it is aligned to.
        fraction = scale.bit_length() - 1 if any(exact) else -1024
        return Value(self.build.array(rows, node.shape, literal=True), self.build.each(fraction))

    def coefficients(self, node: nodes.Coefficients) -> Value:
        fractions = self.fractions(node)
        codes = np.ldexp(self.loaded(node), fractions.astype(int)[:, None]).astype(np.int64)
        return Value(self.build.array(codes.tolist(), node.shape, coefficient=True), fractions)

    def shift(self, node: nodes.Shift, value: Value) -> Value:
        places = self.build.each([twin.places for twin in self.twins(node)])
        return Value(value.op, value.fractions - places)

    def scale(self, node: nodes.Scale, value: Value, exponent: Value) -> Value:
        if exponent.fractions.any():
            raise ValueError(f"the exponent of {node!r} is not an integer")
        least = exponent.op.lows
        amount = self.build.by(ops.Sub, exponent.op, least)
        return Value(self.build.op(ops.ShiftLeft, value.op, amount), value.fractions - least)

    def exponent(self, node: nodes.Exponent, value: Value) -> Value:
        build, lowest = self.build, [twin.lowest for twin in self.twins(node)]
        code = build.by(ops.Max, value.op, 0) if value.op.low < 0 else value.op
        found = build.by(ops.Sub, build.op(ops.BitLength, code), value.fractions + 1)
        found.name = node.name and f"{node.name}_unlimited"
        positive = build.op(ops.Less, build.const(0), code)
        limited = build.by(ops.Max, found, lowest)
        found = build.op(ops.Select, positive, limited, build.const(lowest))
        return Value(build.by(ops.ShiftRight, found, int(node.root)), build.zeros)

    def round(self, node: nodes.Round, value: Value) -> Value:
        build, site, fractions = self.build, node.site, self.fractions(node)
        value.op.name = value.op.name or f"{site}_exact"
        exact = self._on_grid(value, np.maximum(value.fractions, fractions)).op
        dropped = np.maximum(value.fractions - fractions, 0)
        if not self.quantizers(node)[0].error_feedback:
            return Value(self._rounded(node, exact, dropped), fractions)
        exact = build.by(ops.ShiftRight, exact, np.maximum(dropped - rounding.RESIDUE_BITS, 0))
        dropped = np.minimum(dropped, rounding.RESIDUE_BITS)
        within = 1 - (1 << dropped), (1 << dropped) - 1
        residue = self._own_state(f"{site}_residue", node.shape, within, fractions + dropped, 0)
        exact = build.op(ops.Add, exact, residue)
        exact.name = exact.name or f"{site}_with_residue"
        rounded = self._rounded(node, exact, dropped)
        left = build.op(ops.Sub, exact, build.by(ops.ShiftLeft, rounded, dropped), within=within)
        _feed_back(residue, left)
        return Value(rounded, fractions)

    def _rounded(self, node: nodes.Round, exact: Op, dropped: Each) -> Op:
        build, modes = self.build, [quantizer.rounding for quantizer in self.quantizers(node)]
        if modes[0] == "stochastic":
            biased = rounding.dither_bias(build, exact, dropped, self._dither(node.site))
        elif tuned := self._tuned(node, exact, dropped, modes):
            return tuned
        else:
            biased = rounding.round_bias(build, exact, dropped, modes)
        if self.tuning or not dropped.any():
            return build.by(ops.ShiftRight, biased, dropped)
        args = biased, build.const(dropped)
        within, signal = ops.Rounded.bounds(*args), str(node.signal)
        return build.append(
            ops.Rounded(
                args, node.shape, within, site=node.site, signal=signal, mode=modes[0], exact=exact
            )
        )

    def _tuned(
        self, node: nodes.Round, exact: Op, dropped: Each, modes: list[Rounding]
    ) -> Op | None:
        """The rounding in a form that suits the tuning better than the hardware's, if one does."""
        if self.tuning == "latency" and self._in_vectors(node):
            if modes == ["half-even"] and dropped.all():
                return rounding.shallow_half_even(self.build, exact, dropped)
        elif self.tuning in ("throughput", "search", "reuse") and set(modes) <= rounding.SIGN_BLIND:
            if self.tuning == "throughput" and rounding.can_part(exact, dropped):
                return rounding.parted_sum(self.build, exact, dropped, modes)
            if max(exact.bits, *dropped + 1) < 64:  # A choice cannot be carried as halves.
                return rounding.masked_rounding(self.build, exact, dropped, modes)
        return None

    def _in_vectors(self, node: Node) -> bool:
        """Whether one run has its elements side by side. A scan takes them a row at a time."""
        rows = node.shape[0] if node in self._scanned else 1
        return node.size // rows > 1

    def _dither(self, site: str) -> Op:
        within, seed = (self.build.zeros, self.build.each(0xFFFFFFFF)), rounding.dither_seed(site)
        generator = self._own_state(f"{site}_dither", (), within, self.build.zeros, seed)
        _feed_back(generator, rounding.next_dither(self.build, generator))
        return generator

    def _own_state(
        self, name: str, shape: nodes.Shape, within: Range, fractions: Each, start: int
    ) -> ops.Register:
        """A register that belongs to a cast, and so has no node."""
        initial = np.full((len(self.graphs), np.prod(shape, dtype=int)), float(start))
        held = ops.Register((), shape, within, name=name, fractions=fractions, initial=initial)
        return self.build.append(held)

    def fit(self, node: Node, value: Value) -> Value:
        overflow = self.quantizers(node)[0].overflow
        op = rounding.fit(self.build, value.op, self.limits(node), overflow, str(node.signal))
        return Value(op, value.fractions)

    def clamp(self, node: nodes.Clamp, value: Value) -> Value:
        value = self._on_own_grid(node, value)
        op = rounding.fit(self.build, value.op, self.limits(node), "clamp", str(node.signal))
        return Value(op, value.fractions)

    def project(self, node: nodes.Project, matrix: Value, vector: Value) -> Value:
        assert isinstance(matrix.op, ops.Const)
        codes = matrix.op.values[0].reshape(matrix.op.shape)
        plus, minus = np.maximum(codes, 0).sum(1)[:, None], np.minimum(codes, 0).sum(1)[:, None]
        lows, highs = vector.op.within
        within = (plus * lows + minus * highs).min(0), (plus * highs + minus * lows).max(0)
        op = ops.Project(
            (vector.op,),
            node.shape,
            within,
            matrix=codes.astype(np.int64),
            matrix_name=node.matrix.name,
            matrix_fractions=matrix.fractions,
        )
        return Value(self.build.append(op), matrix.fractions + vector.fractions)

    def table(self, node: nodes.Table, address: Value) -> Value:
        source = self.quantizers(node.address)[0].format
        if source.bits > MAX_TABLE_BITS:
            raise InputError(
                f"formats.{node.address.signal} = {source} addresses a table, so it may have "
                f"{MAX_TABLE_BITS} bits at most"
            )
        points = np.arange(source.min_code, source.max_code + 1) * source.lsb
        form = self.quantizers(node)[0].format
        entries = form.load(evaluate(node.function, points))
        within = self.build.each(int(entries.min())), self.build.each(int(entries.max()))
        index = self.build.by(ops.Sub, address.op, source.min_code)
        found = ops.Lookup(
            (index,), node.shape, within, entries=entries, table=node.name, entry_bits=form.bits
        )
        return self.fit(node, Value(self.build.append(found), self.fractions(node)))


def _feed_back(register: ops.Register, following: Op) -> None:
    register.following = following
    following.name = following.name or f"{register.name}_next"
