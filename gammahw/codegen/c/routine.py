"""A program as the operations of one C function.

The arithmetic is the program's, simplified. Inputs are brought into their formats first, so that
no argument can break the ranges on which the types rest.
"""

from dataclasses import replace

from gammahw.codegen.c.words import BOOL, INT32, INT64, Word, narrowest
from gammahw.codegen.ports import VALID, Hardware, Port
from gammahw.graph import ops, rounding
from gammahw.graph.builder import Builder
from gammahw.graph.ops import Op
from gammahw.graph.program import Program
from gammahw.graph.rates import rates
from gammahw.graph.rewrite import Rewriter
from gammahw.graph.simplify import simplify


def port_word(port: Port) -> Word:
    """The type in which the caller gives or takes a port's codes."""
    if port.control and port.bits == 1:
        return BOOL
    if port.shape or port.control:
        return narrowest(port.low, port.high)
    return INT32 if INT32.holds(port.low, port.high) else INT64


class Routine:
    """The operations of one sample. They are its own copies, so a printer may rename them.

    Attributes:
        program: What reaches an output. A register's next value and an enable never read a
            register in place, so the registers can be updated one at a time.
        outputs: The operation of each output port.
        valid: The condition on which the outputs are due, if they are not always.
        guards: The condition on which an operation is needed, if it is not always.
    """

    def __init__(self, hardware: Hardware) -> None:
        shown = {key: hardware.program.outputs[key] for key in hardware.shown}
        program = replace(hardware.program, outputs=shown, score=None)
        program = _needed(_Entry(simplify(program), hardware).run())
        self.program = _with_snapshots(_needed(simplify(_with_known_enables(program))))
        self.outputs = {port: self.program.outputs[port.key].op for port in hardware.outputs}
        self.valid = self.program.outputs[VALID].op if hardware.decimates else None
        self.guards = {op: r.enable for op, r in rates(self.program, simulated=False).items()}


class _Entry(Rewriter):
    """Saturates the inputs, and makes plain selects of the enables in a scan, which is one loop."""

    def __init__(self, program: Program, hardware: Hardware) -> None:
        super().__init__(program)
        self._words = {port.key: port_word(port) for port in hardware.inputs}
        self._scanning = False

    def replacement(self, op: Op) -> Op | None:
        build = self.build
        if isinstance(op, ops.Previous | ops.Scan):
            self._scanning = isinstance(op, ops.Previous)
        elif isinstance(op, ops.Enabled) and self._scanning:
            return build.op(ops.Select, *op.args, shape=op.shape, within=op.within)
        elif isinstance(op, ops.Input) and op.name in self._words:
            return self._limited(op, self._words[op.name])
        return None

    def _limited(self, port: ops.Input, word: Word) -> Op | None:
        if (word.low, word.high) == (port.low, port.high):
            return None
        build = self.build
        given = build.append(replace(port, within=(build.each(word.low), build.each(word.high))))
        limited = rounding.fit(build, given, port.within, "saturate", str(port.signal))
        limited.name = f"{port.name}_limited"
        return limited


def _needed(program: Program) -> Program:
    return program.arranged(value.op for value in program.outputs.values())


def _with_known_enables(program: Program) -> Program:
    """An enable is 1 in an operation that runs only on that enable."""
    one = Builder(1, fixed=True).const(1)
    for op, rate in rates(program, simulated=False).items():
        if isinstance(op, ops.Enabled) and op.args[0] is rate.enable:
            op.args = (one, *op.args[1:])
    # A rewriter looks up every port, also one that reaches no output.
    return replace(program, ops=[one, *program.ops], inputs={})


def _with_snapshots(program: Program) -> Program:
    """Copies of what must outlast an update of the state, and of views that are viewed again."""
    copies: dict[Op, Op] = {}

    def kept(op: Op) -> Op:
        if not isinstance(op, ops.Register | ops.View):
            return op
        if op not in copies:
            name = f"{op.name}_now" if isinstance(op, ops.Register) else op.name
            copies[op] = ops.Copy((op,), op.shape, op.within, name=name, fractions=op.fractions)
        return copies[op]

    for op in program.ops:
        if isinstance(op, ops.Enabled) or (
            isinstance(op, ops.View) and isinstance(op.args[0], ops.View)
        ):
            op.args = (kept(op.args[0]), *op.args[1:])
    for held in program.registers.values():
        if held.enable:
            held.following.args = (held.enable, kept(held.taken), held)
        elif held.following is not held:
            held.following = kept(held.following)
    outputs = {
        key: replace(value, op=kept(value.op)) if key in ("output", VALID) else value
        for key, value in program.outputs.items()
    }
    listed = [each for op in program.ops for each in (op, copies.get(op)) if each]
    return _needed(replace(program, ops=listed, outputs=outputs))
