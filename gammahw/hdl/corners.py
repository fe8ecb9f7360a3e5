"""The corners of a datapath, read off its lowering, and a program that reports when each is hit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from gammahw.arrays import Bools
from gammahw.engines.native.execute import Native
from gammahw.engines.request import Request
from gammahw.graph.builder import Builder
from gammahw.graph.program import Op, Value
from gammahw.hdl.ports import Codes, Hardware, Port
from gammahw.hdl.vectors import batch

_FLAGS_IN_A_WORD = 30


@dataclass(frozen=True)
class Corner:
    """Something that can go wrong at a signal. `proof` says why it cannot occur, if it cannot.

    One that is not `listed` is aimed at, but has no row in the coverage table.
    """

    signal: str
    name: str
    proof: str = ""
    listed: bool = True


class Probe:
    """`corners` are those that the ranges allow, and `excluded` the others."""

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self.corners: list[Corner] = []
        self.excluded: list[Corner] = []
        self._build = build = Builder(1, fixed=True)
        self._flags: list[Op] = []
        self._zeros: dict[Op, int] = {}
        program = hardware.program
        for port in hardware.inputs:
            self._port(port, program.inputs[port.key].op)
        live, varying = hardware.sources(*(port.key for port in hardware.outputs)), set[Op]()
        for op in program.ops:
            self._zeros[op] = self._trailing_zeros(op)
            if op in live and (op.kind in ("input", "register") or varying.intersection(op.args)):
                varying.add(op)
                if op.kind == "fit" and op.args[0].kind != "lookup":
                    self._limits(op)
                elif "site" in op.attrs:
                    self._rounding(op)
        words = {}
        for start in range(0, len(self._flags), _FLAGS_IN_A_WORD):
            flags = self._flags[start : start + _FLAGS_IN_A_WORD]
            placed = [build.by("shl", flag, at) for at, flag in enumerate(flags)]
            total = reduce(lambda a, b: build.op("add", a, b), placed)
            words[f"flags{start}"] = Value(total, build.zeros)
        ops = [*program.ops, *build.needed(word.op for word in words.values())]
        self._native = Native(replace(program, ops=ops, outputs=words, score=None), literal=True)
        self._request = Request(tuple((name, (0,)) for name in words), score=False, blocks=False)

    def hits(self, episodes: Sequence[Codes]) -> Iterator[Bools]:
        """For each episode, which samples hit each corner: shaped (corners, samples)."""
        rows = self._native.run(batch(self.hardware, episodes), self._request, 1, {}).rows[0]
        word, place = np.divmod(np.arange(len(self.corners)), _FLAGS_IN_A_WORD)
        masks = (1 << place).astype(np.int32)[:, None]
        for row, episode in zip(rows, episodes, strict=True):
            samples = len(next(iter(episode.values())))
            yield row[:samples].T.astype(np.int32, order="C")[word] & masks != 0

    def _add(self, corner: Corner, *conditions: Op) -> None:
        """The corner is hit when some element meets all of the conditions."""
        if corner.proof:
            self.excluded += [corner] * corner.listed
            return
        build = self._build
        count = reduce(lambda a, b: build.op("and", a, b), conditions)
        while count.shape:
            count = build.op("sum", count, shape=count.shape[:-1])
        self.corners.append(corner)
        self._flags.append(self._above(count, 0))

    def _above(self, op: Op, limit: int) -> Op:
        return self._build.op("less", self._build.const(limit), op)

    def _below(self, op: Op, limit: int) -> Op:
        return self._build.by("less", op, limit)

    def _equal(self, op: Op, value: int) -> tuple[Op, Op]:
        return self._above(op, value - 1), self._below(op, value + 1)

    def _port(self, port: Port, op: Op) -> None:
        self._add(
            Corner(port.name, "full scale" if port.bits > 1 else "high"),
            self._above(op, port.high - 1),
        )
        if port.bits > 1:
            name = "most negative code" if port.signed else "zero"
            self._add(Corner(port.name, name), self._below(op, port.low + 1))

    def _limits(self, op: Op) -> None:
        value, low, high = op.attrs.get("clamped", op.args[0]), op.args[1].low, op.args[2].low
        verb = "clamp" if "clamped" in op.attrs else op.attrs["overflow"]
        signal, lsb = op.name.removesuffix("_next") or op.attrs["signal"], _lsb(op)
        reach = _interpolated(value) or (value.low, value.high)
        why = "it is a weighted mean of values that fit, so " * (reach != (value.low, value.high))
        proof = f"{why}it never exceeds {reach[1] * lsb:.6g}" * (reach[1] <= high)
        self._add(Corner(signal, f"{verb} at the top", proof), self._above(value, high))
        proof = f"{why}it is never below {reach[0] * lsb:.6g}" * (reach[0] >= low)
        self._add(Corner(signal, f"{verb} at the bottom", proof), self._below(value, low))

    def _rounding(self, op: Op) -> None:
        """A mode decides at a tie, or if it is directed, on the grid: by sign and by parity."""
        build, site, exact = self._build, op.attrs["site"], op.attrs["exact"]
        if site in self.hardware.program.registers:
            least = 1 << self._zeros[exact]
            proof = "no increment is below one LSB" * (least >= 1 << op.args[1].low)
            moves = build.op("add", self._above(exact, 0), self._below(exact, 0))
            self._add(Corner(site, "dead band", proof), self._above(moves, 0), *self._equal(op, 0))
        if op.attrs["mode"] == "stochastic":
            return
        unit = 1 << op.args[1].low
        edge = unit // 2 if op.attrs["mode"].startswith("half") else 0
        what = "tie" if edge else "on the grid"
        rest = build.by("and", exact, 2 * unit - 1)
        sides = {
            "positive": (max(exact.low, 1), exact.high, self._above(exact, 0)),
            "negative": (exact.low, min(exact.high, -1), self._below(exact, 0)),
        }
        for side, (low, high, signed) in sides.items():
            for parity, residue in (("even", edge), ("odd", edge + unit)):
                proof = self._never(exact, low, high, residue, 2 * unit)
                corner = Corner(site, f"{what}, {side}, {parity}", proof)
                self._add(corner, signed, *self._equal(rest, residue))
        rest = build.by("and", exact, unit - 1)
        for residue in {(edge - 1) % unit, (edge + 1) % unit}:
            proof = self._never(exact, exact.low, exact.high, residue, unit)
            self._add(Corner(site, f"beside {what}", proof, False), *self._equal(rest, residue))

    def _never(self, op: Op, low: int, high: int, residue: int, modulus: int) -> str:
        """Why no value from `low` to `high` leaves that remainder, or nothing."""
        if low > high:
            return "it never has that sign"
        if residue % (1 << self._zeros[op]):
            return f"its low {self._zeros[op]} bits are always 0"
        return "its range holds no such value" * (low + (residue - low) % modulus > high)

    def _trailing_zeros(self, op: Op) -> int:
        """How many low bits are 0 in every value."""
        zeros = [self._zeros[arg] for arg in op.args]
        if op.kind == "const":
            codes = reduce(int.__or__, map(int, op.attrs["values"][0]))
            return (codes & -codes).bit_length() - 1 if codes else 256
        if op.kind in ("add", "sub", "gather", "sum", "min", "max"):
            return min(zeros)
        if op.kind == "select":
            return min(zeros[1:])
        if op.kind == "shl":
            return zeros[0] + op.args[1].low
        return sum(zeros) if op.kind == "mul" else 0


def _interpolated(total: Op) -> tuple[int, int] | None:
    """The range of x + round(m (a − x)) with 0 ≤ m ≤ 1, which a tap's update is.

    The exact sum lies between x and a, and no rounding moves it past a point of x's grid.
    """
    if total.kind != "add" or "site" not in total.args[1].attrs:
        return None
    held, rounded = total.args
    product = rounded.attrs["exact"]
    if product.kind != "mul" or product.args[1].kind != "sub" or rounded.kind != "shr":
        return None
    share, (toward, start), finer = product.args[0], product.args[1].args, 0
    if start.kind == "shl" and start.args[1].kind == "const":
        start, finer = start.args[0], start.args[1].low
    if start is not held or share.low < 0 or share.high << finer > 1 << rounded.args[1].low:
        return None
    low, high = min(held.low, toward.low >> finer), max(held.high, -(-toward.high >> finer))
    return max(low, total.low), min(high, total.high)


def _lsb(op: Op) -> float:
    return 1.0 if op.fractions is None else 2.0 ** -int(op.fractions[0])
