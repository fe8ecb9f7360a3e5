"""What a notebook shows of a deck: its notes, its parts and its first lines."""

from gammahw.commands.netlist import Netlist
from gammahw.report.page import Code, Page, Table

_MOST_LINES = 80


def build(deck: Netlist) -> Page:
    lines = deck.text.splitlines()
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"* ... and {len(lines) - _MOST_LINES:,} more lines"]
    parts = [(part.names, part.shown, part.kind) for part in deck.parts]
    blocks = Table(("Parts", "Value", "Kind"), parts), Code("\n".join(lines))
    return Page("Netlist", deck.notes, blocks)
