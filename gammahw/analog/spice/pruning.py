"""Cutting a process library down to what one circuit uses.

ngspice copies every size bin of a device into each of its instances. So a whole library takes
seconds to load, where the few bins in use take milliseconds.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gammahw.analog.spice.library import Library
from gammahw.analog.spice.statements import COMMENT_BLOCK, Block, blocks_of, called

_NUMBER = r"\d*\.?\d+(?:e[-+]?\d+)?"
_EDGE = 0.01
"""A size within this fraction of a bin's edge keeps the bins on both sides."""


def pruned(library: Library, instances: Iterable[str]) -> Library:
    """A library with only the subcircuits, size bins, models and parameters that are needed.

    Args:
        library: The whole library.
        instances: The statements that use it.
    """
    users = Block(tuple(instances))
    kept = _needed(blocks_of(library.data), users)
    statements = [statement for block in (users, *kept) for statement in block.statements]
    scale = _scale(statements)
    kept = _needed([_with_bins_in_use(block, statements, scale) for block in kept], users)
    names = {block.subcircuit for block in kept}
    text = "".join([*_notices(library), *(block.text for block in kept)])
    return replace(
        library,
        data=text.encode("latin-1"),
        subcircuits={name: pins for name, pins in library.subcircuits.items() if name in names},
    )


def _needed(blocks: list[Block], users: Block) -> list[Block]:
    definitions: dict[str, list[Block]] = {}
    waiting = [users]
    for block in blocks:
        if not (names := block.defined):
            waiting.append(block)
        for name in names:
            definitions.setdefault(name, []).append(block)
    needed = set()
    while waiting:
        if (block := waiting.pop()) not in needed:
            needed.add(block)
            for word in block.words & definitions.keys():
                waiting += definitions.pop(word)
    return [block for block in blocks if block in needed]


def _notices(library: Library) -> Iterator[str]:
    """The first copyright notice of each holder, which a licence may ask a copy to keep."""
    yield "* Changed by gammahw: cut to the devices and sizes that one circuit uses.\n"
    notices: dict[str, str] = {}
    for comment in COMMENT_BLOCK.findall(library.data.decode("latin-1")):
        if found := re.search(r"(?i)(?m:^)\* *copyright[\d ,-]*(.*)\n(?:.*\n){,12}", comment):
            notices.setdefault(found[1], found[0])
    yield from notices.values()


def _number(statement: str, name: str) -> float | None:
    """The value of a parameter, if it is written as a plain number."""
    found = re.search(rf"(?i)[\s(+]{name}\s*=\s*({_NUMBER})(?![^\s)])", statement)
    return float(found[1]) if found else None


def _scale(statements: list[str]) -> float | None:
    """The metres in one unit of a size; None if that cannot be told."""
    options = " ".join(each for each in statements if each[:4].lower() == ".opt").lower()
    given = set(re.findall(r"\bscale\s*=\s*(\S+)", options))
    if all(re.fullmatch(r"1(\.0*)?(u|e-0*6)", each) for each in given):
        return 1e-6 if given else 1.0
    return None


def _with_bins_in_use(block: Block, statements: list[str], scale: float | None) -> Block:
    """A device less its other bins, if it passes `l` and `w` on and they are plain numbers."""
    transistors = [each for each in block.statements if each[0] in "mM"]
    if scale is None or block.subcircuit is None or len(transistors) != 1:
        return block
    if not all(re.search(rf"(?i)\s{n}\s*=\s*[{{']{n}[}}']", transistors[0]) for n in "lw"):
        return block
    sizes = set()
    for instance in (each for each in statements if called(each) == block.subcircuit):
        length, width = _number(instance, "l"), _number(instance, "w")
        fingers = _number(instance, "nf") if re.search(r"(?i)\bnf\s*=", instance) else 1.0
        if not (length and width and fingers):
            return block
        # ngspice bins by the whole width or by a finger's, according to its mode.
        sizes |= {(length * scale, width * scale), (length * scale, width * scale / fingers)}

    def in_use(statement: str) -> bool:
        if not re.match(r"(?i)\.model\s+\S+\.\d+\s", statement):
            return True
        edges = [_number(statement, name) for name in ("lmin", "lmax", "wmin", "wmax")]
        if len(known := [edge for edge in edges if edge is not None]) < len(edges):
            return True
        return any(_within(length, *known[:2]) and _within(w, *known[2:]) for length, w in sizes)

    return Block(tuple(filter(in_use, block.statements)))


def _within(size: float, least: float, most: float) -> bool:
    return least * (1 - _EDGE) <= size <= most * (1 + _EDGE)
