"""A program as the operations that a module is made of.

The arithmetic is the program's, simplified. `Min` and `Max` become selects, a `Project` becomes a
sum of products, and only what reaches an output stays.
"""

from dataclasses import replace

from gammahw.codegen.ports import VALID, Hardware
from gammahw.graph import ops
from gammahw.graph.affine import Affine
from gammahw.graph.ops import Op, is_number
from gammahw.graph.program import Program
from gammahw.graph.rewrite import Rewriter
from gammahw.graph.simplify import simplify


def is_literal(op: Op, value: int | None = None) -> bool:
    """Whether it is one number that has no name."""
    return is_number(op, value) and not op.name


def is_negation(op: Op) -> bool:
    return isinstance(op, ops.Sub) and is_literal(op.args[0], 0)


def is_wrap(op: Op) -> bool:
    """Whether it keeps only the low bits of its first argument: a wrap, or a shift's mask."""
    if isinstance(op, ops.And) and isinstance(op.args[0], ops.ShiftLeft):
        mask = op.args[1]
        return is_literal(mask) and mask.low.bit_count() == mask.width == op.width
    return isinstance(op, ops.Fit) and op.overflow == "wrap"


def is_saturation(op: Op) -> bool:
    return isinstance(op, ops.Fit) and op.overflow != "wrap"


def saturates_to_word(op: Op) -> bool:
    """Whether it saturates to all that its own signed word holds, which needs no comparator."""
    if not (isinstance(op, ops.Fit) and is_saturation(op) and op.signed):
        return False
    low, high = op.limits
    return low == ~high == -(1 << op.width - 1)


def viewed(op: Op) -> Op:
    """The array that a view reads, or else the operation itself."""
    return op.args[0] if isinstance(op, ops.View) else op


def is_state_array(op: Op) -> bool:
    """Whether it is an array of registers, or a view of one."""
    return isinstance(viewed(op), ops.Register) and viewed(op).size > 1


def fraction(op: Op) -> int | None:
    """Its fraction bits, unless it is a step inside a cast."""
    return None if op.fractions is None else int(op.fractions[0])


class Netlist:
    """The operations of one module. They are its own copies, so a printer may rename them.

    Attributes:
        order: The operations, each after its arguments.
        program: The same operations as a program, whose outputs are the module's.
        scans: For each operation of a scan, all of them: the body, then a `Copy` of each one that
            is read outside. A stage so reads no array that a later stage drives, which a
            simulator would take for a loop.
    """

    def __init__(self, hardware: Hardware, *passes: type[Rewriter]) -> None:
        program = simplify(_Expansion(hardware.program).run())
        rewriters: list[type[Rewriter]] = [_Idioms, *passes]
        for rewriter in rewriters:
            program = rewriter(program).run()
        for port in hardware.inputs:
            program.inputs[port.key].op.name = port.name
        self.outputs = {port: program.outputs[port.key].op for port in hardware.outputs}
        self.valid = program.outputs[VALID].op if hardware.decimates else None
        program = program.arranged([*self.outputs.values(), *filter(None, [self.valid])])
        self.registers = list(program.registers.values())
        self.order: list[Op] = []
        self.scans: dict[Op, list[Op]] = {}
        self._copy_out(program)
        shown = {port.key: op for port, op in self.outputs.items()}
        if self.valid:
            shown[VALID] = self.valid
        outputs = {key: replace(program.outputs[key], op=op) for key, op in shown.items()}
        self.program = replace(program, ops=self.order, outputs=outputs, score=None)

    def _copy_out(self, program: Program) -> None:
        copies: dict[Op, Op] = {}

        def outside(op: Op) -> Op:
            if op in program.scans and op not in copies:
                copies[op] = ops.Copy(
                    (op,), op.shape, op.within, name=op.name, fractions=op.fractions
                )
                op.name = op.name and f"{op.name}_stage"
            return copies.get(op, op)

        for op in program.ops:
            body = program.scans.get(op, ())
            op.args = tuple(arg if arg in body else outside(arg) for arg in op.args)
        for register in self.registers:
            register.following = outside(register.following)
        self.outputs = {port: outside(op) for port, op in self.outputs.items()}
        for op in program.ops:
            self.order.append(op)
            if isinstance(op, ops.Scan):
                made = [copies[member] for member in program.scans[op] if member in copies]
                self.order += made
                whole = program.scans[op] + made
                self.scans |= dict.fromkeys(whole, whole)


class _Expansion(Rewriter):
    def replacement(self, op: Op) -> Op | None:
        if isinstance(op, ops.Min | ops.Max):
            choices = op.args if isinstance(op, ops.Min) else op.args[::-1]
            below = self.build.op(ops.Less, *op.args)
            return self.build.op(ops.Select, below, *choices, within=op.within)
        if isinstance(op, ops.Project):
            return self._products(op)
        return None

    def _products(self, op: ops.Project) -> Op:
        build, vector, shape = self.build, op.args[0], op.matrix.shape
        matrix = build.array(op.matrix.tolist(), shape, coefficient=True)
        matrix.name, matrix.fractions = op.matrix_name, op.matrix_fractions
        rows = build.view(vector, shape, Affine(0, (0, int(vector.size > 1))))
        products = build.op(ops.Mul, matrix, rows)
        products.name, products.fractions = f"{op.matrix_name}_product", op.fractions
        return build.op(ops.Sum, products, shape=op.shape, within=op.within)


class _Idioms(Rewriter):
    """What an engineer would write otherwise, and what an index cannot express."""

    def replacement(self, op: Op) -> Op | None:
        build = self.build
        match op:
            case ops.Sub(args=(value, amount)) if is_literal(amount) and amount.low < 0:
                less = build.const(-amount.low)
                return build.op(ops.Add, value, less, shape=op.shape, within=op.within)
            case ops.Mul(args=(a, b)) if a.width == b.width == 1:
                return build.op(ops.And, a, b, within=op.within)
            case ops.View(args=(ops.View() as inner,)):
                return build.append(replace(op, args=(build.op(ops.Copy, inner),)))
            case ops.ShiftLeft(args=(_, amount)) if not is_literal(amount):
                # Icarus 11 miscompiles a variable shift that reads a word of a register array.
                op.args = tuple(build.op(ops.Copy, a) if is_state_array(a) else a for a in op.args)
                return None
            case _:
                return None
