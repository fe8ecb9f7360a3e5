"""The ports in a value change dump, as columns with a row for each clock."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from gammahw.errors import InputError
from gammahw.signals.buses import TableColumn, bit_range, join_buses
from gammahw.signals.cells import read_cell

_MAX_ROWS = 1 << 24
_WEAK = str.maketrans("LlHh", "0011")
"""VHDL's weak levels, which GHDL writes as they are."""
_PORT_STATES = str.maketrans("DdLlUuHhNnTAaBbCcFf", "00001111" + "x" * 11)
"""The states of an extended dump, as ModelSim's `vcd dumpports` writes it."""

Meaning = Callable[[str], str | None]
"""The port that a name stands for, if any."""


class _Variable(NamedTuple):
    code: str
    is_real: bool


def is_dump(head: str) -> bool:
    """Whether a file that begins so is a VCD."""
    return re.search(r"\$(date|version|timescale|scope|var|enddefinitions)\s", head) is not None


def read_dump(text: str, meaning: Meaning, file: str) -> list[TableColumn]:
    """The ports just before each rising edge of the clock; with no clock, at each step of time.

    Args:
        text: The whole dump.
        meaning: Says which variables are ports.
        file: Its name, for messages.

    Raises:
        InputError: If it is damaged, or has neither a clock nor even steps.
    """
    head, _, body = text.partition("$enddefinitions")
    ports = _variables(head, meaning)
    variables = {name: found for parts in ports.values() for name, found in parts.items()}
    clock = next((variable.code for variable in ports.get("clk", {}).values()), None)
    now = {variable.code: "x" for variable in variables.values()}
    rows = list(_clocked(body, now, clock, file) if clock else _stepped(body, now, file))
    history = dict(zip(now, [*zip(*rows, strict=True)] or [()] * len(now), strict=True))
    reals: list[TableColumn] = []
    buses: list[TableColumn] = []
    for name, (code, is_real) in variables.items():
        radix = None if is_real else 2
        known = {cell: read_cell(cell.translate(_WEAK), radix) for cell in set(history[code])}
        faults = [f"{file}, {name}: {c!r:.40} is not a number" for c in known if known[c] is None]
        values = [known[cell] or 0 for cell in history[code]]
        column = TableColumn(name, values, radix, min(faults, default=""))
        (reals if is_real else buses).append(column)
    return [*join_buses(buses), *reals]


def _clocked(body: str, now: dict[str, str], clock: str, file: str) -> Iterator[tuple[str, ...]]:
    for _, changes in _steps(body, now, file):
        if changes.get(clock) in ("1", "H", "h") and now[clock] in ("0", "L", "l"):
            yield tuple(now.values())
        now |= changes


def _stepped(body: str, now: dict[str, str], file: str) -> Iterator[tuple[str, ...]]:
    rows, times = [], []
    for time, changes in _steps(body, now, file):
        now |= changes
        times.append(time)
        rows.append(tuple(now.values()))
    steps = [after - before for before, after in pairwise(times)]
    period = min(steps, default=1)
    if period <= 0 or sum(steps) // period > _MAX_ROWS:
        raise InputError(f"{file} has no clock, nor even steps: give --port clk=NAME")
    for row, step in zip(rows, steps, strict=False):
        yield from [row] * round(step / period)
    if changes or not steps:
        yield rows[-1]


def _variables(head: str, meaning: Meaning) -> dict[str, dict[str, _Variable]]:
    """Each port's variable, or one for each of its bits, from the scope with the most ports."""
    scopes: dict[tuple[str, ...], dict[str, dict[str, dict[str, _Variable]]]] = {}
    path: list[str] = []
    for keyword, rest in re.findall(r"\$(scope|upscope|var)\b(.*?)\s\$end", head, re.DOTALL):
        words = rest.split()
        if keyword == "scope":
            path.append(words[-1] if words else "")
        elif keyword == "upscope":
            del path[-1:]
        elif len(words) >= 4:
            kind, size, code = words[:3]
            name = ".".join([*path, "".join(words[3:]).removeprefix("\\")])
            is_real = kind.startswith(("real", "shortreal", "string"))
            if not is_real and size != "1" and not bit_range(name):
                name += f"[{int(size) - 1}:0]" if re.fullmatch("[0-9]{1,4}", size) else size
            part = None if is_real else bit_range(name, single=True)
            bus = part.bus if part and meaning(part.bus) else name
            if port := meaning(bus):
                buses = scopes.setdefault(tuple(path), {}).setdefault(port, {})
                buses.setdefault(bus, {})[name] = _Variable(code, is_real)
    chosen: dict[str, dict[str, _Variable]] = {}
    ranked = sorted(scopes, key=lambda scope: (-len(scopes[scope]), len(scope)))
    for scope in ranked:
        for port, buses in scopes[scope].items():
            # Short names inside a module are inner signals, which need not be in step with a port.
            if scope == ranked[0] or (port == "clk" and port not in chosen):
                own = [bus for bus in buses if bus.lower().endswith(port)]
                chosen[port] = buses[(own or list(buses))[-1]]
    return chosen


def _steps(body: str, wanted: dict[str, str], file: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each time, with the new values of the wanted codes."""
    tokens = (token for line in body.split("\n") for token in line.split())
    time: int | None = None
    changes: dict[str, str] = {}
    for token in tokens:
        kind = token[0]
        if kind in "bBrRsS":
            if (code := next(tokens, "")) in wanted:
                changes[code] = token[1:]
        elif kind == "p":
            if (code := next((word for word in tokens if not word.isdigit()), "")) in wanted:
                changes[code] = token[1:].translate(_PORT_STATES)
        elif kind == "#":
            if not (token[1:].isascii() and token[1:].isdigit() and len(token) < 30):
                raise InputError(f"{file} is damaged: {token:.30} is no time")
            if time is not None and int(token[1:]) != time:
                yield time, changes
                changes = {}
            time = int(token[1:])
        elif token == "$comment":
            next((word for word in tokens if word == "$end"), None)
        elif kind != "$" and token[1:] in wanted:
            changes[token[1:]] = kind
    yield time or 0, changes
