"""Simplification: the pass that drops what the ranges and the exact constants decide.

It changes no bit of an output or of the state, and no peak or count of overflows. Coefficients are
never folded: they keep their names, and cost what an operand costs.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from gammahw.graph import ops
from gammahw.graph.affine import Affine
from gammahw.graph.ops import Each, Op, is_number
from gammahw.graph.program import Program
from gammahw.graph.rewrite import Rewriter


def simplify(program: Program) -> Program:
    """An integer program with constants folded, and without idle saturations and identities."""
    return _Simplifier(program).run()


class _Simplifier(Rewriter):
    def replacement(self, op: Op) -> Op | None:
        match op:
            case ops.Less() if op.low == op.high:
                return self.build.const(op.low)
            case ops.Binary():
                return self._folded(op, partial(op.function, dtype=object)) or self._identity(op)
            case ops.Fit() if not op.acts.any():
                return self._unlimited(op)
            case ops.Select():
                return self._chosen(*op.args) or self._folded(op, np.where)
            case ops.Register() if op.low == op.high == 0:
                # The residue of a cast that drops no bits. It stays, as state that nothing reads.
                self.build.append(op)
                return self.build.const(0)
            case ops.View() if isinstance(op.args[0], ops.Concatenate) and not op.args[0].name:
                return self._cut(op, op.args[0])
            case _:
                return None

    def _folded(self, op: Op, function: Callable[..., Each]) -> Op | None:
        exact = [arg for arg in op.args if isinstance(arg, ops.Const) and not arg.coefficient]
        if len(exact) < len(op.args):
            return None
        values = function(*(arg.values for arg in exact))
        values = np.broadcast_to(values, (self.build.variants, op.size))
        return self.build.array(values, op.shape, literal=all(arg.literal for arg in exact))

    def _identity(self, op: ops.Binary) -> Op | None:
        a, b = op.args
        if isinstance(op, ops.Add | ops.Mul):
            neutral = int(isinstance(op, ops.Mul))
            if is_number(a, neutral):
                return b
            return a if is_number(b, neutral) else None
        if isinstance(op, ops.Sub | ops.ShiftLeft | ops.ShiftRight) and is_number(b, 0):
            return a
        return None

    def _chosen(self, condition: Op, first: Op, second: Op) -> Op | None:
        if condition.low == condition.high:
            return first if condition.low else second
        return condition if is_number(first, 1) and is_number(second, 0) else None

    def _unlimited(self, fit: ops.Fit) -> Op:
        """The argument of a fit that cannot act. Its peak is still counted, off the data path."""
        value = fit.args[0]
        peak = ops.Peak((value,), fit.shape, value.within, fractions=fit.grid, signal=fit.signal)
        self.build.append(peak)
        if fit.name and value.name.endswith("_rounded"):
            value.name = fit.name
        return value

    def _cut(self, view: ops.View, joined: Op) -> Op | None:
        """Consecutive elements of a concatenation, as a concatenation of only what they need."""
        if view.rule != Affine.flat(view.shape, view.rule.offset):
            return None
        parts, start = [], view.rule.offset
        for part in joined.args:
            first, stop = max(start, 0), min(start + view.size, part.size)
            if stop - first == part.size:
                parts.append(part)
            elif first < stop:
                shape = (stop - first,)
                parts.append(self.build.view(part, shape, Affine.flat(shape, first)))
            start -= part.size
        if len(parts) == 1:
            return None
        return self.build.op(ops.Concatenate, *parts, shape=view.shape, within=view.within)
