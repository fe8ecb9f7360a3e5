"""Vectors and coefficients in the formats of other tools."""

import io
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from gammahw.arrays import Ints
from gammahw.codegen.constants import in_rows
from gammahw.codegen.ports import Hardware, Port
from gammahw.graph.ops import Fit, Lookup, word
from gammahw.hwverify.vectors import Response, Vectors
from gammahw.hwverify.wiring import HANDSHAKE
from gammahw.hwverify.words import hex_text, hex_words

FORMATS = ("hex", "coe", "mif", "c", "csv", "vcd")
RESTART = "restart"
"""The column that is 1 on each sample that follows a reset."""


@dataclass(frozen=True, eq=False)
class Memory:
    """Words of a port's format: `codes` is shaped (words, elements)."""

    port: Port
    codes: Ints


def coefficients(hardware: Hardware) -> list[Memory]:
    """Constant coefficients, the values that weights and μ start from, and tables."""
    graph, found = hardware.graph, []
    for node in graph.parameters.values():
        form = graph.quantizer(node).format
        port = Port(node.name.replace(".", "_"), node.name, form.bits, form.signed, form.fraction)
        found.append(Memory(port, port.load(graph.loaded(node, fixed=True))))
    for op in hardware.program.ops:
        if isinstance(op, Fit) and isinstance(table := op.args[0], Lookup):
            low, high = op.limits
            name = f"{op.name.replace('.', '_')}_table"
            port = Port(name, op.name, word(low, high), low < 0, int(op.grid[0]))
            found.append(Memory(port, table.entries.reshape(-1, 1)))
    return found


def exports(
    hardware: Hardware, vectors: Vectors, response: Response, formats: Collection[str]
) -> dict[str, str | bytes]:
    """Files by relative name, apart from the vectors' hex files, which belong to the test bench."""
    flags = {RESTART: vectors.restarts} | (
        {"out_valid": response.valid} if hardware.decimates else {}
    )
    streams = [
        Memory(Port(name, name, 1, False, 0), values.astype(np.int64)[:, None])
        for name, values in flags.items()
    ]
    codes = {**vectors.inputs, **response.outputs}
    streams += [Memory(hardware.ports[name], values) for name, values in codes.items()]
    constants = coefficients(hardware)
    files: dict[str, str | bytes] = {}
    for folder, memories in (("vectors", streams), ("coefficients", constants)):
        for kind, write in (("coe", _coe), ("mif", _mif)):
            if kind in formats:
                files |= {f"{folder}/{each.port.name}.{kind}": write(each) for each in memories}
        if "c" in formats:
            files[f"{folder}/{folder}.h"] = "".join(_header(hardware.name, folder, memories))
    if "hex" in formats:
        files |= {
            f"coefficients/{m.port.name}.hex": hex_text(m.codes, m.port.bits) for m in constants
        }
    if "csv" in formats:
        files["vectors/vectors.csv"] = _table(streams, response)
        files["coefficients/coefficients.csv"] = "".join(_listing(constants))
    if "vcd" in formats:
        files["vectors/vectors.vcd"] = _waves(hardware, vectors, response)
    return files


def file_patterns(formats: Collection[str]) -> Iterator[str]:
    """Glob patterns for the files of `exports`, and for those that the test bench reads."""
    ports = ("in_*", "out_*", "freeze", "load", "load_*", "shift_*")
    yield from (f"vectors/{name}.hex" for name in (*ports, "control"))
    for kind in formats:
        if kind in ("coe", "mif"):
            yield from (f"vectors/{name}.{kind}" for name in (*ports, RESTART))
        if kind in ("hex", "coe", "mif"):
            yield f"coefficients/*.{kind}"
        else:
            suffix = "h" if kind == "c" else kind
            yield from (f"vectors/vectors.{suffix}", f"coefficients/coefficients.{suffix}")


def _coe(memory: Memory) -> str:
    """AMD's memory initialization file."""
    words = ",\n".join(hex_words(memory.codes, memory.port.bits))
    return (
        f"; {memory.port.name}: {memory.port.format}\nmemory_initialization_radix=16;\n"
        f"memory_initialization_vector=\n{words};\n"
    )


def _mif(memory: Memory) -> str:
    """Altera's memory initialization file."""
    words = hex_words(memory.codes, memory.port.bits)
    rows = "".join(f"{at} : {text.upper()};\n" for at, text in enumerate(words))
    return (
        f"-- {memory.port.name}: {memory.port.format}\nDEPTH = {len(words)};\n"
        f"WIDTH = {memory.port.width};\nADDRESS_RADIX = DEC;\nDATA_RADIX = HEX;\n"
        f"CONTENT\nBEGIN\n{rows}END;\n"
    )


def _header(module: str, what: str, memories: list[Memory]) -> Iterator[str]:
    guard = f"{module}_{what}_H".upper()
    yield f"/* The {what} of {module}, as raw codes. In Qi.f the sign counts in i. */\n"
    yield f"#ifndef {guard}\n#define {guard}\n\n#include <stdint.h>\n"
    for memory in memories:
        port, name = memory.port, f"{module}_{memory.port.name}"
        if port.shape:
            rows = [f"{{{str(row)[1:-1]}}}" for row in memory.codes.tolist()]
        else:
            rows = list(map(str, memory.codes[:, 0].tolist()))
        body = "".join(f"  {row},\n" for row in in_rows(rows, ", ", max(12 // port.count, 1)))
        extent = f"[{len(rows)}][{port.count}]" if port.shape else f"[{len(rows)}]"
        kind = f"int{port.padded_bits}_t" if port.signed else f"uint{port.padded_bits}_t"
        yield f"\n/* {port.format} */\n#define {name.upper()}_FRACTION ({port.fraction})\n"
        yield f"static const {kind} {name}{extent} = {{\n{body}}};\n"
    yield "\n#endif\n"


def _by_sample(codes: Ints, response: Response) -> Ints:
    """Rows beside their samples, each held until the next."""
    return np.vstack([codes[:1] * 0, codes])[np.cumsum(response.valid)]


def _table(streams: list[Memory], response: Response) -> str:
    header = [each.port.label(at) for each in streams for at in range(each.port.count)]
    columns = [
        each.codes if len(each.codes) == len(response.valid) else _by_sample(each.codes, response)
        for each in streams
    ]
    rows = (",".join(map(str, row)) for row in np.hstack(columns).tolist())
    return "\n".join([",".join(header), *rows, ""])


def _listing(memories: list[Memory]) -> Iterator[str]:
    yield "name,index,format,code,value\n"
    for memory in memories:
        port = memory.port
        for at, code in enumerate(memory.codes[:, 0].tolist()):
            yield f"{port.name},{at},{port.format},{code},{code * 2.0**-port.fraction!r}\n"


def _clocks(
    vectors: Vectors, response: Response, words: Mapping[str, list[int]]
) -> Iterator[dict[str, int]]:
    """What changes on the ports of the generated module at each rising edge."""
    given: dict[str, int] = {"out_valid": 0}
    rows = iter(range(response.rows))
    for at, (restart, gap) in enumerate(zip(vectors.restarts, vectors.gaps, strict=True)):
        resets = []
        if restart:
            resets = [0, 1] if at else [1]
        for reset in resets + [0] * int(gap):
            yield given | {"rst": reset, "in_ready": 1 - reset, "in_valid": 0}
            given = {"out_valid": 0}
        inputs = {name: words[name][at] for name in vectors.inputs}
        yield given | inputs | {"rst": 0, "in_ready": 1, "in_valid": 1}
        given = {"out_valid": int(response.valid[at])}
        if response.valid[at]:
            row = next(rows)
            given |= {name: words[name][row] for name in response.outputs}
    yield given | {"in_valid": 0}
    yield {"out_valid": 0}


def _waves(hardware: Hardware, vectors: Vectors, response: Response) -> str:
    from vcd import VCDWriter

    words = {
        name: [int(text, 16) for text in hex_words(codes, hardware.ports[name].bits)]
        for name, codes in {**vectors.inputs, **response.outputs}.items()
    }
    widths = dict.fromkeys(HANDSHAKE, 1)
    widths |= {name: port.width for name, port in hardware.ports.items()}
    text = io.StringIO()
    with VCDWriter(text, timescale="1 ns", date="", check_values=False) as writer:
        wires = {
            name: writer.register_var(hardware.name, name, "wire", size=width, init=0)
            for name, width in widths.items()
        }
        for clock, changes in enumerate(_clocks(vectors, response, words)):
            writer.change(wires["clk"], 10 * clock, 1)
            for name, value in changes.items():
                writer.change(wires[name], 10 * clock, value)
            writer.change(wires["clk"], 10 * clock + 5, 0)
    return text.getvalue()
