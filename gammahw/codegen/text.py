"""The text that every module has: its heading, its ports, and the layout of its lines."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from gammahw.codegen.constants import typed
from gammahw.codegen.ports import Hardware, Port
from gammahw.graph.equations import LEGEND, equations

_COLUMNS = 100
_CODES = (
    "Data ports carry raw codes; an array is flat, with element 0 in the low bits.",
    "In Qi.f the sign counts in i. Every wire is as wide as the values that it can hold.",
)


def module_text(hardware: Hardware, name: str, timing: Sequence[str], body: Sequence[str]) -> str:
    """A module's file. `timing` says in its heading how it takes samples and gives results."""
    about = (*hardware.about, "", *_equations(hardware), "", *LEGEND, "", *timing, *_CODES)
    head = [f"// {line}".rstrip() for line in about]
    lines = [*head, "", f"module {name} (", *_ports(hardware), ");", *indented(body)]
    return "\n".join(part for line in [*lines, "", "endmodule\n"] for part in _broken(line))


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" if line else "" for line in lines]


def _broken(line: str) -> list[str]:
    """A long statement over several lines: broken after its `=`, then between its choices."""
    if len(line) <= _COLUMNS or line.lstrip().startswith("//"):
        return [line]
    code, mark, comment = line.partition("  //")
    sign = " <= " if " <= " in code else " = "
    head, _, rest = code.partition(sign)
    if not rest or head.lstrip().startswith(("for", "localparam")) or code.count(";") > 1:
        return [line]
    margin = " " * (len(line) - len(line.lstrip()) + 4)
    if len(margin + rest) > _COLUMNS and " ? " in rest:
        parts = rest.replace(" : ", " :\n").split("\n")
    else:
        glued = rest.replace(" +: ", "\0+:\0")
        for operator in ("+", "-", "*", ">>>", ">>", "<<<", "<<"):
            glued = glued.replace(f" {operator} ", f" {operator}\0")
        wrapped = textwrap.wrap(
            glued, _COLUMNS - len(margin), break_long_words=False, break_on_hyphens=False
        )
        parts = [part.replace("\0", " ") for part in wrapped]
    return [head + sign.rstrip() + mark + comment, *(margin + part for part in parts)]


def _equations(hardware: Hardware) -> Iterator[str]:
    for line in equations(hardware.graph):
        yield from textwrap.wrap(
            line,
            _COLUMNS - len("// "),
            initial_indent="  ",
            subsequent_indent="      ",
            break_long_words=False,
            break_on_hyphens=False,
        )


def _ports(hardware: Hardware) -> list[str]:
    def row(direction: str, port: Port) -> tuple[str, str, str, str]:
        kind = typed(port.width, port.signed and not port.shape)
        if port.shape:
            kind = f" [{port.count}*{port.bits}-1:0]"
        return direction, kind, port.name, port.format + port.offset_note if port.width > 1 else ""

    rows = [
        ("input", "", "clk", ""),
        ("input", "", "rst", "synchronous, high"),
        ("input", "", "in_valid", ""),
        ("output", "", "in_ready", ""),
        *(row("input", port) for port in hardware.inputs),
        ("output", "", "out_valid", ""),
        *(row("output", port) for port in hardware.outputs),
    ]
    kinds, names = (max(len(each[at]) for each in rows) for at in (1, 2))
    lines = []
    for at, (direction, kind, name, comment) in enumerate(rows, 1):
        listed = f"{name}," if at < len(rows) else name
        line = f"  {direction:6} logic{kind:{kinds}} {listed:{names + 1}}"
        lines.append(f"{line}  // {comment}" if comment else line.rstrip())
    return lines


def clocked(resets: list[str], enable: str, updates: list[str]) -> list[str]:
    """Registers with a synchronous reset and an enable."""
    if len(updates) <= 1:
        lines = [f"if (rst) {line}" for line in resets]
        lines += [f"else if ({enable}) {line}" for line in updates]
    else:
        lines = ["if (rst) begin", *indented(resets), f"end else if ({enable}) begin"]
        lines += [*indented(updates), "end"]
    return ["always_ff @(posedge clk)", *indented(lines)] if lines else []
