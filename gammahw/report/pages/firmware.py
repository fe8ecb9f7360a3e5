"""The page of `gammahw firmware`."""

from collections.abc import Iterator

from gammahw.commands.firmware import FirmwareResult
from gammahw.report.page import Block, Code, Heading, Page, Table, Text
from gammahw.report.sections import coverage
from gammahw.report.sections.fixed_point import derived_blocks


def summary(result: FirmwareResult) -> str:
    """The work of a step, in one sentence."""
    widest = max(result.code.wider_than_32.values(), default=32)
    arithmetic = "32-bit arithmetic" if widest == 32 else f"values of up to {widest} bits"
    return (
        f"{result.module}.c takes {result.cost.multiplications:,.6g} multiplications a sample, "
        f"with {arithmetic}."
    )


def memory(result: FirmwareResult) -> str:
    """The bytes that the code takes, in one sentence."""
    sizes = result.memory_bytes
    return (
        f"Memory: {sizes['state']:,} bytes of state, {sizes['constants']:,} of constants, and "
        f"{sizes['stack_arrays']:,} of arrays on the stack."
    )


def build(result: FirmwareResult) -> Page:
    name, sizes = result.module, result.memory_bytes
    lines = [
        summary(result),
        memory(result),
        f"{name}_test.c tests it on {len(result.self_test.vectors):,} samples, which take "
        f"{sizes['vectors']:,} bytes.",
        coverage.summary(result.coverage),
    ]
    blocks = [
        *_interface(result),
        *_wide_values(result),
        *coverage.blocks(result.coverage),
        *derived_blocks(result.design, result.target.notes),
    ]
    return Page(f"C firmware: {name}", lines, blocks)


def _interface(result: FirmwareResult) -> Iterator[Block]:
    interface, name = result.code.interface, result.module
    yield Heading("Interface")
    yield Code(f"{interface.init};\n{interface.step};")
    named = [(port.key, port) for port in interface.arguments]
    if interface.result:
        named.append(("y", interface.result))
    yield Table(("Value", "Format"), [[key, port.format] for key, port in named])
    rows = [[f.name, f.word.name, f.count, f.format, f.meaning] for f in interface.fields]
    yield Table(("Field of the state", "Type", "Elements", "Format", "Note"), rows)
    yield Text("To run the self-test, in this folder:")
    yield Code(f"cc -std=c99 -O2 -o selftest {name}_test.c {name}.c && ./selftest")


def _wide_values(result: FirmwareResult) -> Iterator[Block]:
    wider = result.code.wider_than_32
    if not wider:
        return
    yield Heading("Values of more than 32 bits")
    yield Table(("Variable", "Bits"), [[name, bits] for name, bits in wider.items()])
    yield Text(
        "Up to 64 bits these are int64_t, which costs a 32-bit processor little in a sum of "
        "products. Beyond that they are computed in several words, which is many times slower: "
        "narrow the formats of their operands."
    )
