"""The cover points of a datapath, read off its lowering, and a program that watches for them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from gammahw.arrays import Bools, Floats, Ints
from gammahw.codegen.ports import Codes, Hardware, Port
from gammahw.engines.native.execute import Native
from gammahw.engines.native.options import Options
from gammahw.engines.request import Request
from gammahw.graph import ops
from gammahw.graph.builder import Builder
from gammahw.graph.lower_fixed import lower_fixed
from gammahw.graph.ops import Op
from gammahw.graph.program import Program, Value
from gammahw.hwverify import proofs
from gammahw.hwverify.gains import linear_bounds
from gammahw.hwverify.ranges import element_ranges
from gammahw.hwverify.vectors import batch, length
from gammahw.traces import State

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

    @property
    def label(self) -> str:
        return f"{self.signal}: {self.name}"


@dataclass(frozen=True)
class Limit:
    """The cover point at which the probe's `output` passes `code`, upwards if `sign` is 1.

    A `slow` value is a parameter or its operand, which only moves by its updates.
    """

    signal: str
    output: str
    code: int
    sign: int
    slow: bool


@dataclass(frozen=True, eq=False)
class Watched:
    """Runs of the probe. `hit` is shaped (runs, cover points), and `values` has its outputs."""

    hit: Bools
    limits: Mapping[int, Limit]
    values: Mapping[str, Floats]
    states: Mapping[str, Floats]

    def distances(self, point: int) -> Floats:
        """For each run and sample, the codes by which the nearest element is short of a limit."""
        limit = self.limits[point]
        extreme = reduce(
            np.maximum if limit.sign > 0 else np.minimum,
            np.moveaxis(self.values[limit.output], 2, 0),
        )
        return limit.sign * (limit.code - extreme)

    def state(self, run: int) -> State:
        return {name: held[0, run].reshape(1, 1, -1) for name, held in self.states.items()}


class Probe:
    """A datapath's program, with flags for its cover points and a fault to inject at each.

    `points` are those that no proof excludes, and `excluded` the others. `limits` describes the
    saturations and clamps among `points`, by their numbers.
    """

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self.points: list[CoverPoint] = []
        self.excluded: list[CoverPoint] = []
        self.limits: dict[int, Limit] = {}
        program = lower_fixed(hardware.graph)
        self._ranges = element_ranges(program)
        self._bounds = linear_bounds(program, self._ranges)
        self._limited: dict[str, Value] = {}
        self._build = build = Builder(1, fixed=True)
        self._flags: list[Op] = []
        self._zeros = proofs.trailing_zeros(program.ops)
        self._steps = proofs.register_steps(program, self._zeros)
        self._injectable: set[int] = set()
        self._faulty: dict[Op, Op] = {}
        within, zero = (build.zeros, build.each(1 << 20)), np.zeros((1, 1))
        self._fault = ops.Register((), (), within, name=_FAULT, fractions=build.zeros, initial=zero)
        self._fault.following = build.append(self._fault)

        ports = {program.inputs[port.key].op: port for port in hardware.inputs}
        varying = set[Op]()
        for op, twin in zip(program.ops, hardware.program.ops, strict=True):
            build.ops.append(op)
            source = isinstance(op, ops.Input | ops.Register | ops.Previous)
            if twin in hardware.live and (source or varying.intersection(op.args)):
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
        self._native = Native(self._rewired(program, words | self._limited), Options(literal=True))
        self._words = Request(tuple((name, (0,)) for name in words), score=False, blocks=False)
        shown = ((key, tuple(range(hardware.graph.outputs[key].size))) for key in hardware.shown)
        self._rows = Request(tuple(shown), score=False, blocks=False)

    def hits(self, sequences: Sequence[Codes]) -> Iterator[Bools]:
        """For each sequence, which samples hit each cover point: shaped (cover points, samples)."""
        rows = self._native.run(batch(self.hardware, sequences), self._words, 1, {}).rows[0]
        word, place = np.divmod(np.arange(len(self.points)), _FLAGS_IN_A_WORD)
        masks = (1 << place).astype(np.int32)[:, None]
        for row, sequence in zip(rows, sequences, strict=True):
            yield row[: length(sequence)].T.astype(np.int32, order="C")[word] & masks != 0

    def watch(self, sequences: Sequence[Codes], state: State, points: Iterable[int]) -> Watched:
        """Run sequences of one length from a state, and record the values limited at `points`."""
        names = dict.fromkeys(self.limits[at].output for at in points if at in self.limits)
        sizes = [self._limited[name].op.size for name in names]
        pieces = [(name, tuple(range(size))) for name, size in zip(names, sizes, strict=True)]
        request = replace(self._words, pieces=(*self._words.pieces, *pieces))
        outcome = self._native.run(batch(self.hardware, sequences), request, 1, state)
        edges = np.cumsum([self._words.width, *sizes])[:-1]
        flags, *values = np.split(outcome.rows[0], edges, axis=2)
        words = np.bitwise_or.reduce(flags.transpose(0, 2, 1).astype(np.int32, order="C"), axis=2)
        word, place = np.divmod(np.arange(len(self.points)), _FLAGS_IN_A_WORD)
        hit = words[:, word] >> place & 1 != 0
        return Watched(hit, self.limits, dict(zip(names, values, strict=True)), outcome.state)

    def rows(self, sequences: Sequence[Codes], fault: int | None = None) -> Floats:
        """The outputs, shaped (runs, samples, columns), with a `fault` at that point or none."""
        state = {} if fault is None else {_FAULT: np.full((len(sequences), 1), fault + 1.0)}
        return self._native.run(batch(self.hardware, sequences), self._rows, 1, state).rows[0]

    def shows(self, point: int, sequences: Sequence[Codes], right: Floats) -> Ints:
        """In each sequence, the first sample that shows a fault injected at that point, or -1.

        `right` are the `rows` of these sequences with no fault.
        """
        if point not in self._injectable:
            return np.full(len(sequences), -1)
        differs = (right != self.rows(sequences, point)).any(axis=2)
        if self.hardware.decimates:
            differs &= right[..., -1] != 0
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
            if point.listed:
                self.excluded.append(point)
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
        value, (low, high) = op.args[0], op.limits
        signal = op.name.removesuffix("_next") or op.signal
        lsb = 2.0 ** -int(op.grid[0])
        least, most = self._ranges[value]
        ranges = {
            "": (value.low, value.high),
            "by the range of each tap and coefficient, ": (least.min(), most.max()),
            "by its worst-case gain, ": self._bounds.get(op),
        }
        why = proofs.no_overflow(ranges, low, high, lsb)
        signals, output = self.hardware.graph.signals, f"limited {len(self._limited)}"
        slow = signals[signals[op.signal].source or op.signal].variable
        for end, passes, inside in (
            ("top", self._above(value, high), max(op.high - 1, op.low)),
            ("bottom", self._below(value, low), min(op.low + 1, op.high)),
        ):
            point = CoverPoint(signal, f"{op.overflow} at the {end}", why[end])
            if not point.proof:
                self._limited[output] = Value(value, self._build.zeros)
                code, sign = (high, 1) if end == "top" else (low, -1)
                self.limits[len(self.points)] = Limit(op.signal, output, code, sign, slow)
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
            proof = proofs.no_dead_band(op, self._zeros, self._ranges)
            point = CoverPoint(site, "dead band", proof)
            moves = build.op(ops.Add, self._above(exact, 0), self._below(exact, 0))
            self._add(point, self._above(moves, 0), *self._equal(op, 0), fault=fault)
        if op.mode == "stochastic":
            return
        unit = 1 << dropped
        edge = unit // 2 if op.mode.startswith("half") else 0
        what = "tie" if edge else "on the grid"
        rest = build.by(ops.And, exact, 2 * unit - 1)
        least, most = int(self._ranges[exact][0].min()), int(self._ranges[exact][1].max())
        sides = {
            "positive": (max(least, 1), most, self._above(exact, 0)),
            "negative": (least, min(most, -1), self._below(exact, 0)),
        }
        never = proofs.no_such_function_value(exact, self._zeros, edge, unit)
        for side, (low, high, signed) in sides.items():
            for parity, residue in (("even", edge), ("odd", edge + unit)):
                proof = (
                    proofs.no_remainder(zeros, low, high, residue, 2 * unit)
                    or proofs.never_steps_to(self._steps.get(exact), residue, 2 * unit)
                    or never
                    or proofs.no_such_function_value(exact, self._zeros, residue, 2 * unit)
                )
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
