"""Proofs, from worst-case gains, that a linear part of a datapath never overflows.

Ranges alone let every tap be at full scale at once, with the sign of its weight. Here each value is
a linear form in the registers and in bounded unknowns: the inputs, each rounding's error, and the
result of any operation that is not linear. Its bound is then the L1 norm of its impulse responses.
Saturations are taken to be idle, and kept so only if that bound proves it, by induction over time.
"""

from collections.abc import Collection, Mapping

import numpy as np

from gammahw.arrays import Floats
from gammahw.graph import ops
from gammahw.graph.ops import Op
from gammahw.graph.program import Program
from gammahw.hwverify.ranges import Range

_MOST_STATES = 300
_MOST_ELEMENTS = 4000
_MOST_TERMS = 1 << 15
"""Of an impulse response. The registers' own ranges bound the rest."""
_BLOCK = 32
_SLACK = 1e-9
"""The relative error allowed for floating point."""


def linear_bounds(program: Program, ranges: Mapping[Op, Range]) -> dict[Op, tuple[float, float]]:
    """For each saturation that `ranges` leave open, bounds on the codes that it gets."""
    states = sum(register.size for register in program.registers.values())
    if states > _MOST_STATES or sum(op.size for op in program.ops) > _MOST_ELEMENTS:
        return {}
    constants = {op: low.astype(float) for op, (low, high) in ranges.items() if (low == high).all()}
    fits = [op for op in program.ops if isinstance(op, ops.Fit) and op not in constants]
    given = {op: (ranges[op.args[0]][0].min(), ranges[op.args[0]][1].max()) for op in fits}
    safe: set[Op] = {op for op in fits if _within(given[op], op)}
    watched: list[Op] = [op for op in fits if op not in safe]
    idle = set(watched)
    while watched:
        bounds = _Linear(program, constants, safe | idle).bounds(watched)
        acting = [op for op in watched if op in idle and not _within(bounds[op], op)]
        if not acting:
            return bounds
        # A register's own saturation goes first, since it may be all that makes the others act.
        updates = {register.following for register in program.registers.values()}
        idle -= updates.intersection(acting) or set(acting)
    return {}


def _limits(fit: Op) -> tuple[int, int]:
    return fit.args[1].low, fit.args[2].low


def _within(bounds: tuple[float, float], fit: Op) -> bool:
    low, high = _limits(fit)
    return low <= bounds[0] and bounds[1] <= high


class _Linear:
    """A program as linear forms: for each operation, a row of coefficients for each element.

    The first columns stand for the registers that start at 0, and the others for the unknowns.
    """

    def __init__(self, program: Program, constants: Mapping[Op, Floats], idle: Collection[Op]):
        self._constants, self._idle = constants, idle
        self._forms: dict[Op, Floats] = {}
        self._columns: dict[Op, int] = {}
        self._ranges: list[tuple[float, float]] = []
        self._registers = [r for r in program.registers.values() if not r.initial.any()]
        for register in self._registers:
            self._forms[register] = self._unknowns(register)
        self._states = len(self._ranges)
        for op in program.ops:
            if op not in self._forms:
                self._follow(op)
            if isinstance(op, ops.Scan):
                # Each pass over the body gets one more stage right.
                for _ in range(op.shape[0] - 1):
                    for inner in program.scans[op]:
                        self._follow(inner)

    def _follow(self, op: Op) -> None:
        form = self._linear(op)
        self._forms[op] = self._unknowns(op) if form is None else form

    def bounds(self, fits: list[Op]) -> dict[Op, tuple[float, float]]:
        """The range of each fit's argument. One that passes both limits may be infinite."""
        lows, highs = np.array(self._ranges).T
        states = self._states
        empty = np.zeros((0, len(lows)))
        following = np.vstack([empty, *(self._form(r.following) for r in self._registers)])
        rows = np.vstack([self._form(op.args[0]) for op in fits])
        sizes = [op.size for op in fits]
        floor, ceiling = np.repeat(np.array([_limits(op) for op in fits], float), sizes, 0).T
        least, most, rest = np.zeros(len(rows)), np.zeros(len(rows)), np.zeros(len(rows))
        for term in range(_MOST_TERMS):
            ends = rows[:, states:] * lows[states:], rows[:, states:] * highs[states:]
            least += np.minimum(*ends).sum(axis=1)
            most += np.maximum(*ends).sum(axis=1)
            rest = np.abs(rows[:, :states]) @ np.maximum(highs, -lows)[:states]
            lost = (least < floor) & (most > ceiling)
            if term % _BLOCK == 0 and (lost | (rest < 0.01)).all():
                break
            rows = np.where(lost[:, None], 0.0, rows[:, :states] @ following)
            least[lost], most[lost] = -np.inf, np.inf
        edges = np.cumsum(sizes)[:-1]
        lower = np.split(np.ceil((least - rest) * (1 + _SLACK)), edges)
        upper = np.split(np.floor((most + rest) * (1 + _SLACK)), edges)
        return {
            op: (float(low.min()), float(high.max()))
            for op, low, high in zip(fits, lower, upper, strict=True)
        }

    def _unknowns(self, op: Op, within: tuple[float, float] | None = None) -> Floats:
        """An unknown for each element. Its range includes 0, its value before a reset."""
        low, high = within or (op.low, op.high)
        if op not in self._columns:
            self._columns[op] = len(self._ranges)
            self._ranges += [(min(float(low), 0.0), max(float(high), 0.0))] * op.size
        return np.eye(op.size, len(self._ranges), self._columns[op])

    def _form(self, op: Op, size: int | None = None) -> Floats:
        form = self._forms[op]
        padded = np.pad(form, ((0, 0), (0, len(self._ranges) - form.shape[1])))
        return np.broadcast_to(padded, (size or op.size, len(self._ranges)))

    def _linear(self, op: Op) -> Floats | None:
        if op in self._constants:
            return self._unknowns(op, (0, 1)) * self._constants[op][:, None]
        match op:
            case ops.Add() | ops.Sub():
                return op.function(*(self._form(arg, op.size) for arg in op.args))
            case ops.Mul():
                for factor, other in (op.args, op.args[::-1]):
                    if factor in self._constants:
                        return self._form(other, op.size) * self._constants[factor][:, None]
            case ops.ShiftLeft() if op.args[1] in self._constants:
                return self._form(op.args[0], op.size) * 2.0 ** self._constants[op.args[1]][:, None]
            case ops.Rounded():
                most = 0.5 if op.mode.startswith("half") else 1.0
                error = self._unknowns(op, (-most, most))
                return self._form(op.exact) * 2.0 ** -op.args[1].low + error
            case ops.View():
                return self._form(op.args[0])[op.rule.positions(op.shape)]
            case ops.Concatenate():
                return np.vstack([self._form(arg) for arg in op.args])
            case ops.Sum():
                terms = self._form(op.args[0])
                return terms.reshape(op.size, -1, terms.shape[1]).sum(axis=1)
            case ops.Project():
                return op.matrix @ self._form(op.args[0])
            case ops.Fit() if op in self._idle:
                return self._form(op.args[0])
            case ops.Previous():
                first = self._form(op.args[0])
                if op.following not in self._forms:
                    return np.resize(first, (op.size, first.shape[1]))
                return np.vstack([first, self._form(op.following)])[: op.size]
            case ops.Scan():
                return self._form(op.args[1])
        return None
