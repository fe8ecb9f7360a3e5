"""What a caller of the C code sees: the state's fields, the two functions, and their header."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gammahw.codegen.c.routine import Routine, port_word
from gammahw.codegen.c.words import BOOL, Word, file_text, indented, narrowest
from gammahw.codegen.layout import Names
from gammahw.codegen.ports import Hardware, Port
from gammahw.graph import ops
from gammahw.graph.formats import spell
from gammahw.graph.ops import Op


@dataclass(frozen=True)
class Field:
    """A member of the state. It is an array if `count` is above 1.

    `initial` has a code for each element, or none if all start at 0.
    """

    name: str
    word: Word
    count: int
    format: str
    meaning: str = ""
    initial: Sequence[int] = ()

    def element(self, index: str) -> str:
        return f"{self.name}[{index}]" if self.count > 1 else self.name


class Interface:
    """The header of a datapath's C code.

    Attributes:
        arguments: The inputs that the step takes. Control inputs are fields of the state.
        result: The output that the step gives. The others are fields of the state.
        fields: The state, with the widest members first so that it needs no padding between them.
        state: The field of each register and delay line.
        pointers: The field that holds the place of each delay line's oldest sample.
        ports: The field of each port that has one.
        written: The outputs that the step stores. The other fields that show an output hold it
            before the step.
    """

    def __init__(self, hardware: Hardware, routine: Routine, name: str) -> None:
        self.hardware, self.name = hardware, name
        self.arguments = [port for port in hardware.inputs if not port.control]
        self.result = next((port for port in hardware.outputs if port.key == "output"), None)
        self.state: dict[Op, Field] = {}
        self.pointers: dict[Op, Field] = {}
        self.ports: dict[Port, Field] = {}
        self.written: list[Port] = []
        self._names = Names()
        for held in routine.program.state.values():
            self._add_state(held)
        for port, op in routine.outputs.items():
            self._add_output(port, op)
        for port in hardware.inputs:
            if port.control:
                meaning = "set by the caller; acts on each step"
                self.ports[port] = self._port_field(port, port.key, port_word(port), meaning)
        members = [*self.state.values(), *self.pointers.values(), *self.ports.values()]
        unique = {field.name: field for field in members}.values()
        self.fields = sorted(unique, key=lambda field: -field.word.bytes) or [
            Field("unused", BOOL, 1, "", "C has no empty structure")
        ]

    @property
    def returns_result(self) -> bool:
        """Whether the step returns y. Otherwise y goes into the caller's array."""
        return self.result is not None and not (self.result.shape or self.hardware.decimates)

    @property
    def state_bytes(self) -> int:
        """The size of the state, where each type is aligned to its own size."""
        alignment = self.fields[0].word.bytes
        return -(-sum(f.word.bytes * f.count for f in self.fields) // alignment) * alignment

    @property
    def init(self) -> str:
        return f"void {self.name}_init({self.name}_state *state)"

    @property
    def step(self) -> str:
        parameters = [f"{self.name}_state *state"]
        for port in self.arguments:
            declared = f"{port_word(port).name} {port.key}"
            parameters.append(f"const {declared}[{port.count}]" if port.shape else declared)
        returned = "bool" if self.hardware.decimates else "void"
        if self.result and self.returns_result:
            returned = port_word(self.result).name
        elif self.result:
            parameters.append(f"{port_word(self.result).name} y[{self.result.count}]")
        return f"{returned} {self.name}_step({', '.join(parameters)})"

    def header(self) -> str:
        """The text of `NAME.h`."""
        guard = f"{self.name.upper()}_H"
        members = [f"{f.word.name} {f.element(str(f.count))};" for f in self.fields]
        column = max(map(len, members))
        notes = ["; ".join(filter(None, (f.format, f.meaning))) for f in self.fields]
        rows = (f"{member:{column}}  // {n}" for member, n in zip(members, notes, strict=True))
        return file_text([
            *(f"// {line}" for line in self.hardware.about[:1]),
            "// Values are raw codes. A code of Qi.f means code / 2^f, and the sign counts in i.",
            f"#ifndef {guard}", f"#define {guard}", "",
            "#include <stdbool.h>", "#include <stdint.h>", "",
            "#ifdef __cplusplus", 'extern "C" {', "#endif", "",
            *self._fractions(), "",
            *self._offset_macros(),
            "// All that lasts between samples. A value that you write must be within its range.",
            "typedef struct {", *indented(rows), f"}} {self.name}_state;", "",
            "// Puts the state where the design starts.",
            f"{self.init};", "",
            *(f"// {line}" for line in self._step_comment()),
            f"{self.step};", "",
            "#ifdef __cplusplus", "}", "#endif", "",
            "#endif",
        ])  # fmt: skip

    def _fractions(self) -> Iterator[str]:
        named = {port.key: port for port in self.arguments}
        if self.result:
            named["y"] = self.result
        named |= {field.name: port for port, field in self.ports.items() if not port.control}
        yield "// Fraction bits"
        for name, port in named.items():
            yield f"#define {self.name.upper()}_{name.upper()}_FRACTION ({port.fraction})"

    def _offsets(self) -> dict[str, float]:
        """What the real value of each argument is less by. y shares the offset of d."""
        offsets = {port.key: port.offset for port in self.arguments}
        if self.result:
            offsets["y"] = offsets.get("d", 0.0)
        return offsets

    def _offset_macros(self) -> Iterator[str]:
        if self.hardware.scalings:
            return
        yield "// Offsets, in the signals' own units: value = OFFSET + code / 2^FRACTION"
        for name, offset in self._offsets().items():
            yield f"#define {self.name.upper()}_{name.upper()}_OFFSET ({offset:.9g})"
        yield ""

    def _step_comment(self) -> Iterator[str]:
        yield "Takes one sample. An input beyond its format saturates."
        for port in self.arguments:
            yield f"  {port.key}: {port.format}{port.offset_note}"
        if self.result and self.returns_result:
            offset = self._offsets()["y"]
            less = f", the output less {offset:.9g}" if offset else ""
            yield f"Returns y: {self.result.format}{less}."
        elif self.result:
            yield f"  y: {self.result.format}, the output. It must not overlap an input."
        if self.hardware.decimates:
            period = 1 / self.hardware.program.output_rate
            yield f"Writes its outputs, and returns true, on the last of every {period} samples."
        if self.hardware.scalings:
            yield "The codes are in the network's own units: apply the model's scaling outside."

    def _add_state(self, held: ops.State) -> None:
        name, word = self._names.fresh(held.name), narrowest(held.low, held.high)
        form = spell(held.width, int(held.grid[0]), held.signed)
        if isinstance(held, ops.DelayLine):
            self.state[held] = Field(name, word, held.samples * held.size, form, "a ring")
            pointer, places = self._names.fresh(f"{name}_oldest"), narrowest(0, held.samples - 1)
            self.pointers[held] = Field(pointer, places, 1, "", "a place in the ring")
            return
        limits = f"{held.low} to {held.high}" if held.clamped else ""
        initial = held.initial_codes if held.initial.any() else []
        self.state[held] = Field(name, word, held.size, form, limits, initial)

    def _add_output(self, port: Port, op: Op) -> None:
        word = narrowest(port.low, port.high)
        if port is self.result:
            if not self.returns_result:
                self.written.append(port)
        elif isinstance(op, ops.Register):
            self.ports[port] = self.state[op]
        elif isinstance(op, ops.Const) and op.coefficient:
            meaning, codes = "a copy of a constant: writing it has no effect", op.values[0].tolist()
            self.ports[port] = self._port_field(port, op.name, word, meaning, codes)
        else:
            self.ports[port] = self._port_field(port, port.key, word, "of the last sample")
            self.written.append(port)

    def _port_field(
        self, port: Port, name: str, word: Word, meaning: str, initial: Sequence[int] = ()
    ) -> Field:
        form = "" if word is BOOL else port.element_format
        return Field(self._names.fresh(name), word, port.count, form, meaning, initial)
