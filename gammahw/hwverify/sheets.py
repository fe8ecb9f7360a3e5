"""Captured traces as columns of text, from CSV, VCD and hex files."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, zip_longest
from pathlib import Path

from gammahw.errors import InputError
from gammahw.files import read_text
from gammahw.signals.cells import SPACES, is_comment, split

MAX_BYTES = 1 << 28
_MAX_ROWS = 1 << 24
_HEAD_LINES = 200

Sheet = dict[str, Sequence[str]]
"""Cells by header. A bit pattern starts with `0x` or `0b`."""
Meaning = Callable[[str], str | None]
"""The port that a header stands for, if any."""

_DATUM = re.compile(r"[-+.,]*[0-9].*|[0-9a-fxzu?]{2,}|[xzu]|[-+]?(nan|inf.*)", re.IGNORECASE)
_PREFIXES = {"hex": "0x", "binary": "0b"}


def read_sheet(path: Path, meaning: Meaning, *, hexadecimal: bool = False) -> Sheet:
    """The columns of a file, or of every hex file in a folder, whose names are their headers."""
    if path.is_dir():
        found = [file for file in sorted(path.glob("*.hex")) if meaning(file.stem)]
        return {file.stem: _words(file) for file in found}
    if path.suffix.lower() in (".hex", ".mem"):
        return {path.stem: _words(path)}
    if path.suffix.lower() == ".npz":
        from gammahw.signals.read import read_table

        return {name: list(map(repr, a.tolist())) for name, a in read_table(path).items()}
    text = read_text(path, limit=MAX_BYTES)
    if "$enddefinitions" in text:
        return _dump(text, meaning, path.name)
    return _table(text, meaning, path.name, "0x" * hexadecimal)


def _words(path: Path) -> list[str]:
    text = re.sub(r"//[^\n]*|/\*.*?\*/", " ", read_text(path, limit=MAX_BYTES), flags=re.DOTALL)
    words: list[str] = []
    for word in text.lower().split():
        if word[0] != "@":
            words.append("0x" + word.removeprefix("0x"))
        elif word[1:].lstrip("0") != f"{len(words):x}".lstrip("0"):
            raise InputError(f"{path.name}: the address {word:.20} skips words, or goes back")
    return words


def _table(text: str, meaning: Meaning, file: str, prefix: str) -> Sheet:
    """The header is the line that names the most ports."""
    lines = text.split("\n")
    headers = (
        (sum(bool(meaning(cell)) for cell in split(line.lstrip("#% "), separator)), -at, -rank)
        for at, line in enumerate(lines[:_HEAD_LINES])
        for rank, separator in enumerate((",", "\t", ";", "|", SPACES))
    )
    named, at, rank = max(headers)
    if not named:
        raise InputError(
            f"{file} has no header that names a port, such as out_y or output: add one, or give "
            f"--port out_y=COLUMN. It begins {text.lstrip()[:60]!r}"
        )
    separator = (",", "\t", ";", "|", SPACES)[-rank]
    header = split(lines[-at].lstrip("#% "), separator)
    rows = [
        cells
        for line in lines[1 - at :]
        if any(cells := split(line, separator)) and cells != header and not is_comment(line)
    ]
    prefixes = [prefix] * len(header)
    if rows and rows[0][0].lower().startswith("radix"):  # as Vivado's logic analyser writes
        radixes = [cell.lower().rpartition(" ")[2] for cell in rows.pop(0)]
        prefixes[: len(radixes)] = [_PREFIXES.get(radix, "") for radix in radixes]
    elif rows and not any(map(_DATUM.fullmatch, rows[0])):
        del rows[0]  # units, or formats
    for count, row in enumerate(rows, 1):
        if any(row[len(header) :]):
            raise InputError(
                f"{file}: row {count:,} has {len(row)} cells, the header {len(header)}"
            )
    columns = [*zip_longest(*rows, fillvalue=""), *[()] * len(header)]
    sheet: Sheet = {}
    for name, start, column in zip(header, prefixes, columns, strict=False):
        if name in sheet and meaning(name):
            raise InputError(f"{file} has two columns named {name!r}")
        sheet[name] = [c and start + c.removeprefix(start) for c in column] if start else column
    return sheet


def _dump(text: str, meaning: Meaning, file: str) -> Sheet:
    """A row for each rising edge of the clock, with the values just before it.

    A dump with no clock has a row for each step of time.
    """
    head, _, body = text.partition("$enddefinitions")
    codes = _variables(head, meaning)
    clock = next((code for name, code in codes.items() if meaning(name) == "clk"), None)
    now = dict.fromkeys(codes.values(), "x")
    rows: list[tuple[str, ...]] = []
    times: list[int] = []
    for time, changes in _steps(body, now, file):
        if clock is None:
            now |= changes
            times.append(time)
            rows.append(tuple(now.values()))
        else:
            if changes.get(clock) == "0b1" and now[clock] == "0b0":
                rows.append(tuple(now.values()))
            now |= changes
    if clock is None and len(times) > 1:
        steps = [after - before for before, after in pairwise(times)]
        period = min(steps)
        if period <= 0 or sum(steps) // period > _MAX_ROWS:
            raise InputError(f"{file} has no clock, nor even steps: give --port clk=NAME")
        last = rows[-1:] * bool(changes)
        rows = [
            row for row, step in zip(rows, steps, strict=False) for _ in range(round(step / period))
        ] + last
    columns = dict(zip(now, [*zip(*rows, strict=True)] or [()] * len(now), strict=True))
    return {name: columns[code] for name, code in codes.items()}


def _variables(head: str, meaning: Meaning) -> dict[str, str]:
    """The codes of the ports, by full name. Of two for one port, the better scope's wins."""
    scopes: dict[tuple[str, ...], dict[str, tuple[str, str]]] = {}
    path: list[str] = []
    for keyword, rest in re.findall(r"\$(scope|upscope|var)\b(.*?)\s\$end", head, re.DOTALL):
        words = rest.split()
        if keyword == "scope":
            path.append(words[-1] if words else "")
        elif keyword == "upscope":
            del path[-1:]
        elif len(words) >= 4:
            name = ".".join([*path, "".join(words[3:])])
            if port := meaning(name):
                scopes.setdefault(tuple(path), {})[port] = name, words[2]
    chosen: dict[str, tuple[str, str]] = {}
    for scope in sorted(scopes, key=lambda scope: (-len(scopes[scope]), len(scope))):
        # Short names inside a module are its inner signals, which need not be in step with a port.
        fresh = {port: pair for port, pair in scopes[scope].items() if port not in chosen}
        chosen |= {p: v for p, v in fresh.items() if not chosen or p == "clk"}
    return dict(chosen.values())


def _steps(body: str, wanted: dict[str, str], file: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each time, with the new values of the wanted codes."""
    tokens = (token for line in body.split("\n") for token in line.split())
    time: int | None = None
    changes: dict[str, str] = {}
    for token in tokens:
        kind = token[0]
        if kind in "bBrRsS":
            if (code := next(tokens, "")) in wanted:
                changes[code] = token[1:] if kind in "rRsS" else "0b" + token[1:]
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
            changes[token[1:]] = "0b" + kind
    yield time or 0, changes
