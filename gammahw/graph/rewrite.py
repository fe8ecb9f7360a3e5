"""The frame of a pass that turns one program into another."""

from abc import ABC, abstractmethod
from dataclasses import replace

from gammahw.graph import ops
from gammahw.graph.builder import Builder
from gammahw.graph.ops import Op
from gammahw.graph.program import Program, Value


class Rewriter(ABC):
    """A pass over a program's operations, in order. The program that it reads stays as it was."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.build = Builder(program.variants, fixed=program.fixed)

    @abstractmethod
    def replacement(self, op: Op) -> Op | None:
        """What takes the place of `op`, or None to keep it.

        `op` is a copy whose arguments are already rewritten. A replacement has its shape or is a
        scalar, and takes its name and its grid if it has none.
        """

    def run(self) -> Program:
        new: dict[Op, Op] = {}
        fed_back = []
        for original in self.program.ops:
            op = object.__new__(type(original))  # as `copy.copy`, in a fifth of the time
            op.__dict__.update(original.__dict__)
            op.args = tuple([new[arg] for arg in op.args])
            if isinstance(op, ops.View):  # an index into its source, whose range may have shrunk
                op = replace(op, within=op.args[0].within)
            elif isinstance(op, ops.Rounded):
                op.exact = new.get(op.exact, op.args[0])
            elif isinstance(op, ops.Register | ops.Previous):
                fed_back.append(op)
            other = self.replacement(op)
            new[original] = self.build.append(op) if other is None else self._in_place(op, other)
        for held in fed_back:
            held.following = new[held.following]

        def moved(value: Value) -> Value:
            return Value(new[value.op], value.fractions)

        score = self.program.score
        return replace(
            self.program,
            ops=self.build.ops,
            inputs={port: moved(value) for port, value in self.program.inputs.items()},
            outputs={name: moved(value) for name, value in self.program.outputs.items()},
            score=(score[0], moved(score[1])) if score else None,
        ).arranged()

    def _in_place(self, op: Op, other: Op) -> Op:
        other = self.build.spread(other, op.shape)
        if not ops.is_number(other):
            other.name = other.name or op.name
            if other.fractions is None:
                other.fractions = op.fractions
        return other
