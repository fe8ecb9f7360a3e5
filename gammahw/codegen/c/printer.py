"""Prints a datapath as a C99 header and source: no heap, no float, no undefined behaviour."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gammahw.codegen.c import helpers
from gammahw.codegen.c.expressions import Expressions, Text, assigned, binary
from gammahw.codegen.c.interface import Field, Interface
from gammahw.codegen.c.loops import Block, Loops, Statement
from gammahw.codegen.c.routine import Routine, port_word
from gammahw.codegen.c.words import Word, Words, file_text, indented, number, table
from gammahw.codegen.constants import described
from gammahw.codegen.indexing import Where, index_text
from gammahw.codegen.layout import Names
from gammahw.codegen.ports import Hardware, Port
from gammahw.graph import ops
from gammahw.graph.affine import Affine, Shape
from gammahw.graph.equations import LEGEND, equations
from gammahw.graph.ops import Op, signed_bits

_RESERVED = (
    "auto bool break case char const continue default do double else enum extern false float for "
    "goto if inline int long register restrict return short sizeof state struct switch true "
    "typedef union unsigned void volatile while"
)
_NOUNS: dict[type, str] = {
    ops.Add: "sum", ops.Sub: "difference", ops.Mul: "product", ops.Less: "test",
    ops.Sum: "total", ops.Concatenate: "terms", ops.Xor: "mixed", ops.Const: "factors",
}  # fmt: skip
_PREAMBLE = (
    "// C lets a compiler choose what >> does to a negative value. This one must keep the sign.",
    "typedef char shifts_keep_the_sign[-3 >> 1 == -2 && INT64_C(-3) >> 1 == -2 ? 1 : -1];",
)


@dataclass(frozen=True, eq=False)
class Code:
    """A datapath in C: the texts of `NAME.h` and `NAME.c`, and what they take.

    Attributes:
        constant_bytes: Coefficients, tables and starting values.
        array_bytes: The step's own arrays, which lie on the stack.
        wider_than_32: The variables that need 64 bits or more, each with its width.
    """

    interface: Interface
    header: str
    source: str
    constant_bytes: int
    array_bytes: int
    wider_than_32: dict[str, int]


def print_code(hardware: Hardware, *, name: str | None = None) -> Code:
    """The C code of a datapath. Its functions start with `name`, by default the graph's."""
    return _Printer(hardware, name or hardware.name).code()


def loop_places(shape: Shape) -> list[str | int]:
    """A loop variable for each axis that is longer than 1."""
    names = ["k"] if len(shape) == 1 else ["j", "k", *(f"k{n}" for n in range(2, len(shape)))]
    return [name if size > 1 else 0 for name, size in zip(names, shape, strict=False)]


def looped(shape: Shape, body: list[str]) -> list[str]:
    """`body` for every element of an array."""
    for size, place in reversed(list(zip(shape, loop_places(shape), strict=True))):
        if size > 1:
            head = f"for (int {place} = 0; {place} < {size}; {place}++) {{"
            body = [head, *indented(body), "}"]
    return body


class _Printer:
    def __init__(self, hardware: Hardware, name: str) -> None:
        self.hardware = hardware
        self.routine = routine = Routine(hardware)
        self.interface = Interface(hardware, routine, name)
        self.loops = Loops(routine, self.interface.written)
        self.words = Words(max(map(_bits_needed, routine.program.ops)))
        self.say = Expressions(self.words, self._element, self._entry)
        self.names = Names()
        arguments = [port.key for port in self.interface.arguments]
        for taken in (*_RESERVED.split(), *helpers.NAMES, *arguments):
            self.names.fresh(taken)
        if self.interface.result in self.interface.written:
            self.names.fresh("y")
        self._inputs = {port.key: port for port in hardware.inputs}
        self._name_variables()
        self._constants: dict[object, str] = {}
        self._constant_lines: list[str] = []
        self._constant_bytes = self._array_bytes = 0

    def code(self) -> Code:
        interface, step = self.interface, self._step()
        init = [line for field in interface.fields for line in self._initialized(field)]
        functions = ["", interface.init, "{", *indented(init), "}"]
        functions += ["", interface.step, "{", *indented(step), "}"]
        body = [*self._constant_lines, *functions]
        formulas = (f"  {line}" for line in equations(self.hardware.graph))
        about = *self.hardware.about[:1], "", *formulas, "", *LEGEND
        lines = [*(f"// {line}".rstrip() for line in about), f'#include "{interface.name}.h"']
        lines += ["", *_PREAMBLE, *helpers.helpers(body, self.words), *body]
        wider = {op.name: op.bits for op in self.loops.variables if op.bits > 32}
        sizes = self._constant_bytes, self._array_bytes
        return Code(interface, interface.header(), file_text(lines), *sizes, wider)

    # Names

    def _name_variables(self) -> None:
        """A variable that the graph left unnamed is called after the one that it leads to."""
        program = self.routine.program
        stems: dict[Op, str] = {op: port.key for port, op in self.routine.outputs.items()}
        stems |= {held.taken: f"{held.name}_next" for held in program.registers.values()}
        wanted: dict[Op, str] = {}
        for op in reversed(program.ops):
            own = op.name or stems.get(op)
            stem = own or wanted.get(op, "value")
            if not op.name and op in self.loops.variables:
                op.name = own or f"{stem}_{_NOUNS.get(type(op), 'value')}"
            elif not op.name and isinstance(op, ops.Const):
                op.name = "" if ops.is_number(op) else f"{stem}_factors"
            wanted |= dict.fromkeys(op.args, re.sub(r"_(exact|rounded|sum|next)$", "", stem))
        for op in self.loops.variables:
            op.name = self.names.fresh(op.name)

    def _word(self, op: Op) -> Word:
        """The type of a variable. Only an array gains by being narrower than the arithmetic."""
        if self._is_array(op) and not isinstance(op, ops.Sum):
            return self.words.stored(op.low, op.high)
        return self.words.computed(op.bits)

    def _is_array(self, op: Op) -> bool:
        return op.size > 1 and op not in self.loops.local

    def _element(self, op: Op, index: str) -> Text | None:
        if op in self.loops.variables:
            return Text(f"{op.name}[{index}]" if self._is_array(op) else op.name, self._word(op))
        if isinstance(op, ops.Register):
            return _member(self.interface.state[op], index)
        if isinstance(op, ops.Const):
            return self._constant(op.name, op.values[0].tolist(), index, described(op))
        if not isinstance(op, ops.Input):
            return None
        port = self._inputs[op.name]
        if port.control:
            return _member(self.interface.ports[port], index)
        return Text(f"{port.key}[{index}]" if port.shape else port.key, port_word(port))

    def _constant(self, name: str, codes: Sequence[int], index: str, comment: str = "") -> Text:
        """An element of a constant, which is defined when first used. Equal arrays are one."""
        word = self.words.stored(min(codes), max(codes))
        key = tuple(codes) if len(codes) > 1 else (name, codes[0])
        if key not in self._constants:
            defined = self._constants[key] = self.names.fresh(name.upper())
            self._constant_bytes += word.bytes * len(codes)
            lines = [f"static const {word.name} {defined} = {number(codes[0], word)};{comment}"]
            if len(codes) > 1:
                lines = list(table(defined, word, codes, comment))
            self._constant_lines += ["", *lines]
        defined = self._constants[key]
        return Text(f"{defined}[{index}]" if len(codes) > 1 else defined, word)

    def _entry(self, op: ops.Lookup, index: str) -> Text:
        comment = described(op, "from the most negative address")
        return self._constant(f"{op.table}_table", op.entries.tolist(), index, comment)

    # Statements

    def _initialized(self, field: Field) -> list[str]:
        first = number(field.initial[0]) if field.initial else "0"
        if len(set(field.initial)) > 1:
            first = assigned(self._constant(f"{field.name}_init", field.initial, "k"), field.word)
        return looped((field.count,), [f"state->{field.element('k')} = {first};"])

    def _step(self) -> list[str]:
        lines: list[str] = []
        for section in self.loops.sections:
            body = _paragraphs([list(self._block(block)) for block in section])
            if guard := section[0].guard:
                made = (
                    each.op for block in section for each in block.statements if not each.target
                )
                ahead = [self._declared(op, zero=True) for op in made if op in self.loops.hoisted]
                body = [
                    *ahead,
                    f"if ({self.say.condition(guard, ()).code}) {{",
                    *indented(body),
                    "}",
                ]
            lines += ["", *body] if lines else body
        for line, pointer in self.interface.pointers.items():
            assert isinstance(line, ops.DelayLine)
            at, last = f"state->{pointer.name}", line.samples - 1
            lines.append(f"{at} = ({pointer.word.name})({at} == {last} ? 0 : {at} + 1);")
        result = self.interface.result
        if self.routine.valid:
            lines.append(f"return {self.say.condition(self.routine.valid, ()).code};")
        elif result and self.interface.returns_result:
            y = self.say.value(self.routine.outputs[result], ())
            lines.append(f"return {assigned(y, port_word(result))};")
        used = set(re.findall(r"\w+", " ".join(line.partition("//")[0] for line in lines)))
        parameters = ("state", *(port.key for port in self.interface.arguments))
        return [*(f"(void){name};" for name in parameters if name not in used), *lines]

    def _declared(self, op: Op, *, zero: bool) -> str:
        word, extent, start = self._word(op), "", ""
        if self._is_array(op):
            extent = f"[{op.size}]"
            self._array_bytes += word.bytes * op.size
        if zero:
            start = " = {0}" if extent or word.wide else " = 0"
        return f"{word.name} {op.name}{extent}{start};{self._comment(op)}"

    def _comment(self, op: Op) -> str:
        if isinstance(op, ops.Fit):
            return described(op, op.overflow)
        return described(op, op.mode if isinstance(op, ops.Rounded) else "")

    def _block(self, block: Block) -> Iterator[str]:
        body: list[str] = []
        for statement in block.statements:
            op, where = statement.op, loop_places(block.shape)
            if statement.target:
                body.append(self._store(statement, where))
                continue
            if op not in self.loops.hoisted and (self._is_array(op) or isinstance(op, ops.Sum)):
                yield self._declared(op, zero=isinstance(op, ops.Sum))
            if isinstance(op, ops.Previous):
                yield from self._carry(op)
            body += self._computed(op, where)
        yield from looped(block.shape, body)

    def _store(self, statement: Statement, where: Where) -> str:
        target, index = statement.target, _index(statement.op.shape, where)
        if isinstance(target, Port) and target is self.interface.result:
            place = Text(f"y[{index}]", port_word(target))
        elif isinstance(target, Port):
            place = _member(self.interface.ports[target], index)
        else:
            assert target is not None
            place = _member(self.interface.state[target], index)
        return _assignment(place, self.say.value(statement.op, where))

    def _computed(self, op: Op, where: Where) -> Iterator[str]:
        match op:
            case ops.Sum():
                total = self.say.value(op, where[:-1])
                yield _accumulated(total, self.say.term(op.args[0], where, total.word))
            case ops.Project():
                yield from self._projection(op, where)
            case ops.Concatenate():
                yield from self._concatenation(op)
            case ops.DelayLine():
                oldest = f"state->{self.interface.pointers[op].name}"
                if op.size > 1:
                    oldest = f"{op.size}*{oldest}+{_index(op.shape, where)}"
                place = _member(self.interface.state[op], oldest)
                yield self._defined(op, where, place)
                yield _assignment(place, self.say.value(op.args[0], where))
            case ops.Previous():
                yield self._defined(op, where, self._carried(op, where[1:]))
                if len(self.routine.program.scans[op]) == 2:  # No stage depends on the one before.
                    yield f"(void){self.say.value(op, where).code};"
            case ops.Scan(args=(ops.Previous() as previous, _)):
                yield self._defined(op, where, self.say.definition(op, where))
                yield _assignment(self._carried(previous, where[1:]), self.say.value(op, where))
            case _:
                yield self._defined(op, where, self.say.definition(op, where))

    def _defined(self, op: Op, where: Where, value: Text) -> str:
        """The statement of a scalar, which declares it, or of an element of a declared array."""
        place = self.say.value(op, where)
        if self._is_array(op) or op in self.loops.hoisted:
            return _assignment(place, value)
        return f"const {place.word.name} {_assignment(place, value)}{self._comment(op)}"

    def _projection(self, op: ops.Project, where: Where) -> Iterator[str]:
        vector, columns = op.args[0], op.matrix.shape[1]
        word = self.words.computed(_bits_needed(op))
        total = Text(self.names.fresh(f"{op.name}_sum"), word)
        index = index_text(Affine.flat(op.matrix.shape), [*(where or [0]), "i"])
        comment = f"  // {op.size} rows of {columns}, with {op.matrix_fractions[0]} fraction bits"
        weight = self._constant(op.matrix_name, op.matrix.ravel().tolist(), index, comment)
        product = binary("*", weight, self.say.value(vector, ["i"]), word)
        yield f"{word.name} {total.code} = {'{0}' if word.wide else 0};"
        yield f"for (int i = 0; i < {columns}; i++) {{"
        yield from indented([_accumulated(total, product)])
        yield "}"
        yield self._defined(op, where, total)

    def _concatenation(self, op: ops.Concatenate) -> Iterator[str]:
        if op.size == 1:
            yield self._defined(op, (), self.say.value(op.args[0], ()))
            return
        start = 0
        for part in op.args:
            where = loop_places(part.shape)
            index = index_text(Affine.flat(part.shape, start), where)
            place = Text(f"{op.name}[{index}]", self._word(op))
            yield from looped(part.shape, [_assignment(place, self.say.value(part, where))])
            start += part.size

    def _carried(self, op: ops.Previous, where: Where) -> Text:
        """What one stage of a scan hands to the next."""
        name, first = f"{op.name}_carry", op.args[0]
        code = f"{name}[{_index(first.shape, where)}]" if first.size > 1 else name
        return Text(code, self.words.computed(op.bits))

    def _carry(self, op: ops.Previous) -> Iterator[str]:
        first = op.args[0]
        where = loop_places(first.shape)
        carry = self._carried(op, where)
        start = _assignment(carry, self.say.value(first, where))
        if first.size == 1:
            yield f"{carry.word.name} {start}"
            return
        self._array_bytes += carry.word.bytes * first.size
        yield f"{carry.word.name} {op.name}_carry[{first.size}];"
        yield from looped(first.shape, [start])


def _bits_needed(op: Op) -> int:
    """The width of an operation's arithmetic, which may be more than that of its result."""
    if isinstance(op, ops.ShiftLeft) or (isinstance(op, ops.ShiftRight) and op.args[1].args):
        return max(op.bits, op.args[1].high + 2)
    if isinstance(op, ops.Project):  # A partial sum may lie outside the range of the whole.
        vector = op.args[0]
        most = int(abs(op.matrix).sum(1).max()) * max(-vector.low, vector.high)
        return max(vector.bits, signed_bits(-most, most))
    return op.bits


def _index(shape: Shape, where: Where) -> str:
    return index_text(Affine.flat(shape), where)


def _member(field: Field, index: str) -> Text:
    return Text(f"state->{field.element(index)}", field.word)


def _assignment(place: Text, value: Text) -> str:
    return f"{place.code} = {assigned(value, place.word)};"


def _accumulated(total: Text, term: Text) -> str:
    if total.word.wide:
        return _assignment(total, binary("+", total, term, total.word))
    return f"{total.code} += {assigned(term, total.word)};"


def _paragraphs(blocks: list[list[str]]) -> list[str]:
    """The blocks in a row, with an empty line around each that has several lines."""
    lines: list[str] = []
    for before, block in zip([[], *blocks], blocks, strict=False):
        if before and max(len(before), len(block)) > 1:
            lines.append("")
        lines += block
    return lines
