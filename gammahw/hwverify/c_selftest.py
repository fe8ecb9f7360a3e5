"""The self-test of generated C: the golden vectors and a loop over them, in one file.

It is meant to run on the target too, so it keeps the vectors small: the inputs and y as they are,
and for the other outputs one checksum a row.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from gammahw.arrays import Ints
from gammahw.codegen.c.interface import Interface
from gammahw.codegen.c.printer import looped
from gammahw.codegen.c.routine import port_word
from gammahw.codegen.c.words import BOOL, Word, file_text, indented, narrowest, table
from gammahw.codegen.ports import Port
from gammahw.hwverify.vectors import Response, Vectors

_FACTOR = 16777619
"""Odd, so that a change to any one code of up to 32 bits changes the checksum."""
_UINT32 = Word("uint32_t", 32, signed=False)


class SelfTest:
    """The `text` of `NAME_test.c`, whose vectors take `vector_bytes`."""

    def __init__(self, interface: Interface, vectors: Vectors, response: Response) -> None:
        self.interface, self.vectors, self.response = interface, vectors, response
        shown = [port for port in interface.ports if not port.control]
        self._before = [port for port in shown if port not in interface.written]
        self._after = [port for port in shown if port in interface.written]
        self._tables = self._vector_tables()
        self.vector_bytes = sum(word.bytes * codes.size for word, codes in self._tables.values())
        self.text = file_text(self._lines())

    def _vector_tables(self) -> dict[str, tuple[Word, Ints]]:
        interface, response = self.interface, self.response
        tables = {"RESTART": (BOOL, self.vectors.restarts.astype(np.int64))}
        for port in interface.hardware.inputs:
            word = port_word(port) if port.shape else narrowest(port.low, port.high)
            tables[port.name.upper()] = word, self.vectors.inputs[port.name]
        if interface.hardware.decimates:
            tables["DUE"] = BOOL, response.valid.astype(np.int64)
        if result := interface.result:
            tables["OUT_Y"] = narrowest(result.low, result.high), response.outputs[result.name]
        if checked := [*self._before, *self._after]:
            sums = np.zeros(response.rows, dtype=np.uint32)
            for column in np.hstack([response.outputs[port.name] for port in checked]).T:
                sums = (sums + column.astype(np.uint32)) * np.uint32(_FACTOR)
            tables["CHECKSUM"] = _UINT32, sums.astype(np.int64)
        return tables

    def _lines(self) -> Iterator[str]:
        name, samples = self.interface.name, len(self.vectors)
        yield from (
            f"// The self-test of {name}.c on {samples:,} samples of golden vectors.",
            f"//   cc -std=c99 -O2 -o selftest {name}_test.c {name}.c && ./selftest",
            f"// On a target, define {name.upper()}_NO_MAIN and call {name}_self_test().",
            f'#include "{name}.h"',
        )
        for table_name, (word, codes) in self._tables.items():
            yield ""
            yield from table(table_name, word, codes.ravel().tolist() or [0])
        if "CHECKSUM" in self._tables:
            yield from (
                "",
                "static uint32_t checksum(uint32_t sum, int64_t code)",
                "{",
                f"    return (uint32_t)((sum + (uint64_t)code) * {_FACTOR}u);",
                "}",
            )
        body = [
            f"static {name}_state state;",
            "long row = 0;",
            f"for (long n = 0; n < {samples}; n++) {{",
            *indented(self._sample()),
            "}",
            f"return row == {self.response.rows} ? 0 : {samples};",
        ]
        yield from (
            "",
            "// Returns 0 if every bit is the model's, or else the first wrong sample, from 1.",
            f"long {name}_self_test(void);",
            f"long {name}_self_test(void)",
            "{", *indented(body), "}",
            "",
            f"#ifndef {name.upper()}_NO_MAIN",
            "#include <stdio.h>",
            "",
            "int main(void)",
            "{",
            f"    const long wrong = {name}_self_test();",
            "    if (wrong) {",
            f'        printf("FAIL: sample %ld of {samples} differs from the model\\n", wrong);',
            "        return 1;",
            "    }",
            f'    printf("PASS: {samples} samples\\n");',
            "    return 0;",
            "}",
            "#endif",
        )  # fmt: skip

    def _sample(self) -> Iterator[str]:
        interface, result = self.interface, self.interface.result
        yield f"if (RESTART[n]) {interface.name}_init(&state);"
        for port, field in interface.ports.items():
            if port.control:
                given = _element(port.name.upper(), "n", port)
                yield from looped((port.count,), [f"state.{field.element('k')} = {given};"])
        if "CHECKSUM" in self._tables:
            yield "uint32_t sum = 0;"
        yield from self._summed(self._before)
        arguments = ["&state"]
        for port in interface.arguments:
            codes = port.name.upper()
            arguments.append(f"&{codes}[{port.count}*n]" if port.shape else f"{codes}[n]")
        if result and not interface.returns_result:
            yield f"{port_word(result).name} y[{result.count}];"
            arguments.append("y")
        call = f"{interface.name}_step({', '.join(arguments)})"
        if interface.hardware.decimates:
            yield f"if ({call} != DUE[n]) return n + 1;"
            yield "if (!DUE[n]) continue;"
        elif interface.returns_result:
            yield f"if ({call} != OUT_Y[row]) return n + 1;"
        else:
            yield f"{call};"
        if result and not interface.returns_result:
            y, wanted = "y[k]" if result.count > 1 else "y[0]", _element("OUT_Y", "row", result)
            yield from looped((result.count,), [f"if ({y} != {wanted}) return n + 1;"])
        yield from self._summed(self._after)
        if "CHECKSUM" in self._tables:
            yield "if (sum != CHECKSUM[row]) return n + 1;"
        yield "row++;"

    def _summed(self, ports: Sequence[Port]) -> Iterator[str]:
        for port in ports:
            code = f"state.{self.interface.ports[port].element('k')}"
            yield from looped((port.count,), [f"sum = checksum(sum, {code});"])


def _element(codes: str, row: str, port: Port) -> str:
    return f"{codes}[{port.count}*{row}+k]" if port.count > 1 else f"{codes}[{row}]"
