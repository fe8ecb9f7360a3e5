"""Prints the AXI wrapper, and the C header of its registers."""

from pathlib import Path

from gammahw.codegen.axi import layout as places
from gammahw.codegen.axi.core import SHIFT_BITS
from gammahw.codegen.axi.layout import Bank, BusLayout
from gammahw.codegen.constants import in_rows, literal
from gammahw.codegen.ports import Port


def bus_files(layout: BusLayout) -> dict[str, str]:
    """The texts of `NAME_axi.sv` and `NAME_axi.h`, by name."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    values = {
        "bus": layout,
        "core": layout.hardware,
        "commands": places.COMMANDS,
        "shift_bits": SHIFT_BITS,
        # Three rows are under way when one leaves on every clock.
        "depth": 2 if layout.stride > 1 or layout.hardware.multipliers else 4,
        "extended": _extended,
        "initial": _initial,
    }
    return {
        f"{layout.name}{ending}": environment.get_template(f"axi{ending}").render(values)
        for ending in (".sv", ".h")
    }


def _extended(code: str, port: Port, bits: int) -> str:
    """An element of a port in a wider word, with its sign if it has one."""
    if bits == port.bits:
        return code
    return f"{bits}'($signed({code}))" if port.signed else f"{bits}'({code})"


def _initial(bank: Bank) -> list[str]:
    """The lines of a bank's value after a reset."""
    if not any(bank.initial):
        return ["'0"]
    items = [literal(code, bank.port.bits, bank.port.signed) for code in reversed(bank.initial)]
    return ("{" + ",\n".join(in_rows(items, ", ", 6)) + "}").split("\n")
