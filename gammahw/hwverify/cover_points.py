"""The cover points of a datapath, read off its lowering, and a program that watches for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from gammahw.arrays import Bools, Ints
from gammahw.codegen.ports import VALID, Codes, Hardware, Port
from gammahw.engines.native.execute import Native
from gammahw.engines.request import Request
from gammahw.graph import ops
from gammahw.graph.builder import Builder
from gammahw.graph.lower_fixed import lower_fixed
from gammahw.graph.ops import Op
from gammahw.graph.program import Program, Value
from gammahw.hwverify import proofs
from gammahw.hwverify.vectors import batch, length

_FLAGS_IN_A_WORD = 30
_FAULT = "fault at cover point"
"""A register with the number, from 1, of the cover point at which the program errs by one LSB."""


@dataclass(frozen=True)
class CoverPoint:
    """Something that can go wrong at a signal. `proof` says why it cannot occur, if it cannot.

    One that is not `listed` is aimed at, but has no row in the coverage table.
    """

    signal: str
    name: str
    proof: str = ""
    listed: bool = True


class Probe:
    """`cover points` are those that the ranges allow, and `excluded` the others."""

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self.points: list[CoverPoint] = []
        self.excluded: list[CoverPoint] = []
        program = lower_fixed(hardware.graph)
        self._build = build = Builder(1, fixed=True)
        self._flags: list[Op] = []
        self._zeros = proofs.trailing_zeros(program.ops)
        self._injectable: set[int] = set()
        self._faulty: dict[Op, Op] = {}
        within, zero = (build.zeros, build.each(1 << 20)), np.zeros((1, 1))
        self._fault = ops.Register((), (), within, name=_FAULT, fractions=build.zeros, initial=zero)
        self._fault.following = build.append(self._fault)

        ports = {program.inputs[port.key].op: port for port in hardware.inputs}
        live, varying = hardware.sources(*(port.key for port in hardware.outputs)), set[Op]()
        for op, twin in zip(program.ops, hardware.program.ops, strict=True):
            build.ops.append(op)
            source = isinstance(op, ops.Input | ops.Register | ops.Previous)
            if twin in live and (source or varying.intersection(op.args)):
                varying.add(op)
                if op in ports:
                    self._port(ports[op], op)
                elif isinstance(op, ops.Fit) and not isinstance(op.args[0], ops.Lookup):
                    self._limits(op)
                elif isinstance(op, ops.Rounded):
                    self._rounding(op)
        words = {}
        for start in range(0, len(self._flags), _FLAGS_IN_A_WORD):
            flags = self._flags[start : start + _FLAGS_IN_A_WORD]
            placed = [build.by(ops.ShiftLeft, flag, at) for at, flag in enumerate(flags)]
            total = reduce(lambda a, b: build.op(ops.Add, a, b), placed)
            words[f"flags {start}"] = Value(total, build.zeros)
        self._native = Native(self._rewired(program, words), literal=True)
        self._words = Request(tuple((name, (0,)) for name in words), score=False, blocks=False)
        shown = [(port.key, tuple(range(port.count))) for port in hardware.outputs]
        self._rows = Request((*shown, *[(VALID, (0,))] * hardware.decimates), False, False)

    def hits(self, sequences: Sequence[Codes]) -> Iterator[Bools]:
        """For each sequence, which samples hit each cover point: shaped (cover points, samples)."""
        rows = self._native.run(batch(self.hardware, sequences), self._words, 1, {}).rows[0]
        word, place = np.divmod(np.arange(len(self.points)), _FLAGS_IN_A_WORD)
        masks = (1 << place).astype(np.int32)[:, None]
        for row, sequence in zip(rows, sequences, strict=True):
            yield row[: length(sequence)].T.astype(np.int32, order="C")[word] & masks != 0

    def shows(self, point: int, sequences: Sequence[Codes]) -> Ints:
        """In each sequence, the first sample that shows a fault injected at that point, or -1."""
        if point not in self._injectable:
            return np.full(len(sequences), -1)
        ports, fault = batch(self.hardware, sequences), np.full((len(sequences), 1), point + 1.0)
        right, wrong = (
            self._native.run(ports, self._rows, 1, s).rows[0] for s in ({}, {_FAULT: fault})
        )
        differs = (right != wrong).any(axis=2) & (
            right[..., -1] != 0 if self.hardware.decimates else True
        )
        return first_true(differs)

    def _rewired(self, program: Program, words: dict[str, Value]) -> Program:
        """The program with each rounding and limit replaced by one that can take a fault."""

        def faulty(op: Op) -> Op:
            return self._faulty.get(op, op)

        for op in program.ops:
            op.args = tuple(map(faulty, op.args))
        for register in program.registers.values():
            register.following = faulty(register.following)
        outputs = {
            key: replace(value, op=faulty(value.op)) for key, value in program.outputs.items()
        }
        return replace(program, ops=self._build.ops, outputs=outputs | words, score=None).arranged()

    def _add(self, point: CoverPoint, *conditions: Op, fault: tuple[Op, Op] | None = None) -> None:
        """The cover point is hit when an element meets all of the conditions.

        `fault` has the operation that then errs, and the value that it gives.
        """
        if point.proof:
            self.excluded += [point] * point.listed
            return
        build = self._build
        count = met = reduce(lambda a, b: build.op(ops.And, a, b), conditions)
        while count.shape:
            count = build.op(ops.Sum, count, shape=count.shape[:-1])
        self.points.append(point)
        self._flags.append(self._above(count, 0))
        if fault:
            op, wrong = fault
            self._injectable.add(len(self.points) - 1)
            chosen = build.op(
                ops.And, met, build.op(ops.And, *self._equal(self._fault, len(self.points)))
            )
            choices = chosen, wrong, self._faulty.get(op, op)
            self._faulty[op] = build.op(
                ops.Select, *choices, shape=op.shape, within=(op.lows, op.highs)
            )

    def _above(self, op: Op, limit: int) -> Op:
        return self._build.op(ops.Less, self._build.const(limit), op)

    def _below(self, op: Op, limit: int) -> Op:
        return self._build.by(ops.Less, op, limit)

    def _equal(self, op: Op, value: int) -> tuple[Op, Op]:
        return self._above(op, value - 1), self._below(op, value + 1)

    def _port(self, port: Port, op: Op) -> None:
        top = "full scale" if port.bits > 1 else "high"
        self._add(CoverPoint(port.name, top), self._above(op, port.high - 1))
        if port.bits > 1:
            bottom = "most negative code" if port.signed else "zero"
            self._add(CoverPoint(port.name, bottom), self._below(op, port.low + 1))

    def _limits(self, op: ops.Fit) -> None:
        value, low, high = op.args[0], op.args[1].low, op.args[2].low
        signal = op.name.removesuffix("_next") or op.signal
        lsb = 2.0 ** -int(op.grid[0])
        why = proofs.no_overflow(value, low, high, lsb)
        for end, passes, inside in (
            ("top", self._above(value, high), max(op.high - 1, op.low)),
            ("bottom", self._below(value, low), min(op.low + 1, op.high)),
        ):
            point = CoverPoint(signal, f"{op.overflow} at the {end}", why[end])
            self._add(point, passes, fault=(op, self._build.const(inside)))

    def _rounding(self, op: ops.Rounded) -> None:
        """A mode decides at a tie, or if it is directed, on the grid: by sign and by parity."""
        build, site, exact = self._build, op.site, op.exact
        zeros, dropped = self._zeros[exact], op.args[1].low
        other = build.op(
            ops.Sub,
            build.by(
                ops.Add, build.by(ops.ShiftLeft, build.by(ops.ShiftRight, exact, dropped), 1), 1
            ),
            op,
        )
        fault = op, build.by(ops.Max, build.by(ops.Min, other, op.high), op.low)
        if site in self.hardware.program.registers:
            point = CoverPoint(
                site, "dead band", "no increment is below one LSB" * (zeros >= dropped)
            )
            moves = build.op(ops.Add, self._above(exact, 0), self._below(exact, 0))
            self._add(point, self._above(moves, 0), *self._equal(op, 0), fault=fault)
        if op.mode == "stochastic":
            return
        unit = 1 << dropped
        edge = unit // 2 if op.mode.startswith("half") else 0
        what = "tie" if edge else "on the grid"
        rest = build.by(ops.And, exact, 2 * unit - 1)
        sides = {
            "positive": (max(exact.low, 1), exact.high, self._above(exact, 0)),
            "negative": (exact.low, min(exact.high, -1), self._below(exact, 0)),
        }
        for side, (low, high, signed) in sides.items():
            for parity, residue in (("even", edge), ("odd", edge + unit)):
                proof = proofs.no_remainder(zeros, low, high, residue, 2 * unit)
                point = CoverPoint(site, f"{what}, {side}, {parity}", proof)
                self._add(point, signed, *self._equal(rest, residue), fault=fault)
        rest = build.by(ops.And, exact, unit - 1)
        for residue in sorted({(edge - 1) % unit, (edge + 1) % unit}):
            proof = proofs.no_remainder(zeros, exact.low, exact.high, residue, unit)
            point = CoverPoint(site, f"beside {what}", proof, listed=False)
            self._add(point, *self._equal(rest, residue), fault=fault)


def first_true(flags: Bools) -> Ints:
    """The first place in each row that is set, or -1."""
    return np.where(flags.any(axis=1), flags.argmax(axis=1), -1)
