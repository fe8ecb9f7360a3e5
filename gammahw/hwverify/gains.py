"""Proofs, from worst-case gains, that a linear part of a datapath never overflows.

Ranges alone let every tap be at full scale at once, with the sign of its weight. Here each value is
a linear form in the registers and in bounded unknowns: the inputs, each rounding's error, and the
result of any operation that is not linear. Its bound is then the L1 norm of its impulse responses.
Saturations are taken to be idle, and kept so only if that bound proves it, by induction over time.

A recursion whose coefficient learns, as μ does, is linear in each sample, and affine in that
coefficient. Its worst case has the coefficient at one of its limits on every sample, so a branch
and bound over those sequences gives its gain.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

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
_MOST_BRANCHED = 1 << 23
"""The coefficients that one branch and bound may compute."""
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
    watched = [op for op in fits if op not in safe]
    idle, bounds = set[Op](watched), dict[Op, tuple[float, float]]()
    updates = {register.following for register in program.registers.values()}
    while watched:
        bounds = _Linear(program, constants, safe | idle).bounds(watched)
        acting = [op for op in watched if op in idle and not _within(bounds[op], op)]
        if not acting:
            break
        # A register's own saturation goes first, since it may be all that makes the others act.
        idle -= updates.intersection(acting) or set(acting)
    for op in watched:
        if op in updates and op not in idle and (factor := _learning_factor(op, ranges)):
            vertices = [
                _Linear(program, constants, {*safe, *idle, op}, (factor, float(end[0])))
                for end in ranges[factor]
            ]
            bounds[op] = _branched_bounds(vertices, op) or bounds[op]
    return bounds


def _learning_factor(update: Op, ranges: Mapping[Op, Range]) -> Op | None:
    """The nearest scalar that multiplies a part of an update, and varies but stays positive."""
    found = [update]
    for op in found:
        for arg in op.args:
            if isinstance(op, ops.Mul) and arg.size == 1 and 0 < ranges[arg][0] < ranges[arg][1]:
                return arg
            if arg not in found:
                found.append(arg)
    return None


def _branched_bounds(vertices: "Sequence[_Linear]", fit: ops.Fit) -> tuple[float, float] | None:
    """Bounds within a fit's limits, whichever of the `vertices` each sample runs; else None."""
    floor, ceiling = fit.limits
    rows = np.vstack([each.form(fit.args[0]) for each in vertices])
    steps = [each.following for each in vertices]
    least, most = np.zeros(len(rows)), np.zeros(len(rows))
    lowest, highest, effort = 0.0, 0.0, _MOST_BRANCHED
    while len(rows):
        less, more, rest = vertices[0].reach(rows)
        least, most, effort = least + less, most + more, effort - rows.size
        if least.min() < floor or most.max() > ceiling or effort < 0:
            return None
        lower, upper = _outwards(least - rest, most + rest)
        open_ = (lower < floor) | (upper > ceiling)
        lowest, highest = lower[~open_].min(initial=lowest), upper[~open_].max(initial=highest)
        rows = np.vstack([rows[open_, : len(step)] @ step for step in steps])
        least, most = (np.tile(ends[open_], len(steps)) for ends in (least, most))
    return float(lowest), float(highest)


def _outwards(lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
    """The whole codes between bounds that were computed in floating point."""
    return np.ceil(lows * (1 + _SLACK)), np.floor(highs * (1 + _SLACK))


def _within(bounds: tuple[float, float], fit: ops.Fit) -> bool:
    low, high = fit.limits
    return low <= bounds[0] and bounds[1] <= high


class _Linear:
    """A program as linear forms: for each operation, a row of coefficients for each element.

    The first columns stand for the registers that start at 0, and the others for the unknowns.
    With a `factor` and its value, a product by that is linear too, as long as no form then has the
    value to a higher power than the first.
    """

    def __init__(
        self,
        program: Program,
        constants: Mapping[Op, Floats],
        idle: Collection[Op],
        factor: tuple[Op, float] | None = None,
    ) -> None:
        self._constants, self._idle, self._factor = constants, idle, factor
        self._scaled: set[Op] = set()
        """The forms that may depend on the factor's value."""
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
        if isinstance(op, ops.Previous) or (form is not None and self._scaled & {*op.args}):
            self._scaled.add(op)

    @property
    def following(self) -> Floats:
        """The form of each register's next value."""
        empty = np.zeros((0, len(self._ranges)))
        return np.vstack([empty, *(self.form(r.following) for r in self._registers)])

    def reach(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        """For each form, the least and the most that the unknowns add, and what registers can."""
        lows, highs = self._ends
        states = self._states
        ends = rows[:, states:] * lows[states:], rows[:, states:] * highs[states:]
        rest = np.abs(rows[:, :states]) @ np.maximum(highs, -lows)[:states]
        return np.minimum(*ends).sum(axis=1), np.maximum(*ends).sum(axis=1), rest

    @cached_property
    def _ends(self) -> Floats:
        return np.array(self._ranges).T

    def bounds(self, fits: list[ops.Fit]) -> dict[Op, tuple[float, float]]:
        """The range of each fit's argument. One that passes both limits may be infinite."""
        following = self.following
        rows = np.vstack([self.form(op.args[0]) for op in fits])
        sizes = [op.size for op in fits]
        floor, ceiling = np.repeat(np.array([op.limits for op in fits], float), sizes, 0).T
        least, most, rest = np.zeros(len(rows)), np.zeros(len(rows)), np.zeros(len(rows))
        for term in range(_MOST_TERMS):
            less, more, rest = self.reach(rows)
            least, most = least + less, most + more
            lost = (least < floor) & (most > ceiling)
            if term % _BLOCK == 0 and (lost | (rest < 0.01)).all():
                break
            rows = np.where(lost[:, None], 0.0, rows[:, : self._states] @ following)
            least[lost], most[lost] = -np.inf, np.inf
        edges = np.cumsum(sizes)[:-1]
        lower, upper = (np.split(ends, edges) for ends in _outwards(least - rest, most + rest))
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

    def form(self, op: Op, size: int | None = None) -> Floats:
        form = self._forms[op]
        padded = np.pad(form, ((0, 0), (0, len(self._ranges) - form.shape[1])))
        return np.broadcast_to(padded, (size or op.size, len(self._ranges)))

    def _linear(self, op: Op) -> Floats | None:
        if op in self._constants:
            return self._unknowns(op, (0, 1)) * self._constants[op][:, None]
        match op:
            case ops.Add() | ops.Sub():
                return op.function(*(self.form(arg, op.size) for arg in op.args))
            case ops.Mul():
                for factor, other in (op.args, op.args[::-1]):
                    if factor in self._constants:
                        return self.form(other, op.size) * self._constants[factor][:, None]
                    if self._factor and factor is self._factor[0] and other not in self._scaled:
                        self._scaled.add(op)
                        return self.form(other, op.size) * self._factor[1]
            case ops.ShiftLeft() if op.args[1] in self._constants:
                return self.form(op.args[0], op.size) * 2.0 ** self._constants[op.args[1]][:, None]
            case ops.Rounded():
                most = 0.5 if op.mode.startswith("half") else 1.0
                error = self._unknowns(op, (-most, most))
                return self.form(op.exact) * 2.0 ** -op.args[1].low + error
            case ops.View():
                return self.form(op.args[0])[op.rule.positions(op.shape)]
            case ops.Concatenate():
                return np.vstack([self.form(arg) for arg in op.args])
            case ops.Sum():
                terms = self.form(op.args[0])
                return terms.reshape(op.size, -1, terms.shape[1]).sum(axis=1)
            case ops.Project():
                return op.matrix @ self.form(op.args[0])
            case ops.Fit() if op in self._idle:
                return self.form(op.args[0])
            case ops.Previous():
                first = self.form(op.args[0])
                if op.following not in self._forms:
                    return np.resize(first, (op.size, first.shape[1]))
                return np.vstack([first, self.form(op.following)])[: op.size]
            case ops.Scan():
                return self.form(op.args[1])
        return None
