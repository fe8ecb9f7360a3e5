"""Spreads on the resistors and capacitors of a user's subcircuit.

ngspice draws them, as it evaluates a line anew for each instance of the subcircuit that holds it.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from gammahw.analog.spice.library import RANDOM, Library
from gammahw.analog.spice.statements import Block, blocks_of, called
from gammahw.analog.spice.text import number
from gammahw.design.tolerance import Spread, SpreadKey

KINDS: dict[str, SpreadKey] = {"r": "resistance", "c": "capacitance"}

_DEVICE = re.compile(r"(?i)[dqjmz]|\.model")
_OWN_RULE = re.compile(r"(?i)\bscale\s*=|\b[vi]\s*\(")
"""A part with a scale of its own, or one that depends on a signal."""


class VariedParts(NamedTuple):
    """The `library` with its spreads, how many lines of each kind have one, and which subcircuits
    and parts are left `exact`.
    """

    library: Library
    counts: Counter[SpreadKey]
    exact: list[str]


def common_parameter(kind: SpreadKey) -> str:
    """The name of the factor on all parts of a kind, which a deck must define."""
    return f"gammahw_common_{kind}"


def with_spreads(
    library: Library, top: str, spreads: Mapping[SpreadKey, Spread], distribution: str
) -> VariedParts:
    """Give a random scale to each resistor and capacitor of `top` and of what it calls.

    A subcircuit below `top` that has a semiconductor, a `.model` or a random parameter is taken
    for the model of one device, such as an op-amp, and is left as it is.
    """
    blocks = blocks_of(library.data)
    definitions = {block.subcircuit: block for block in blocks if block.subcircuit}
    counts, exact = Counter[SpreadKey](), list[str]()
    deviate = "aunif(0,1)" if distribution == "uniform" else "max(min(agauss(0,1,3),1),-1)"

    def varied(statement: str) -> str:
        kind = KINDS.get(statement[0].lower())
        if kind is None or not (spreads[kind].common or spreads[kind].mismatch):
            return statement
        if _OWN_RULE.search(statement) or RANDOM.search(statement):
            exact.append(statement.split()[0])
            return statement
        counts[kind] += 1
        mismatch = f"(1+{number(spreads[kind].mismatch)}*{deviate})"
        return f"{statement} scale={{{common_parameter(kind)}*{mismatch}}}"

    changed, waiting, seen = dict[Block, Block](), [top], {top}
    while waiting:
        name = waiting.pop()
        block = definitions[name]
        if name != top and (any(map(_DEVICE.match, block.statements)) or RANDOM.search(block.text)):
            exact.append(name)
            continue
        changed[block] = Block(tuple(map(varied, block.statements)))
        below = {each for each in map(called, block.statements) if each and each in definitions}
        waiting += sorted(below - seen)
        seen |= below
    text = "".join(changed.get(block, block).text for block in blocks)
    return VariedParts(replace(library, data=text.encode("latin-1")), counts, exact)
