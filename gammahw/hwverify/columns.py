"""The columns of a captured trace: reading them, and the ports and codes that they stand for."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

from gammahw.arrays import Ints
from gammahw.codegen.ports import Hardware, Port
from gammahw.errors import InputError, unknown
from gammahw.files import open_text, read_text
from gammahw.hwverify.exports import RESTART
from gammahw.hwverify.vcd import is_dump, read_dump
from gammahw.hwverify.wiring import HANDSHAKE
from gammahw.signals.buses import TableColumn, bit_range
from gammahw.signals.cells import read_cell
from gammahw.signals.layout import Ports
from gammahw.signals.read import read_table
from gammahw.signals.text import read_columns

MAX_BYTES = 1 << 28
CONTROL = "control"
"""The test bench's own file, whose lowest bit asks for a reset."""

_ALSO = {"in_u": ("input",), "in_d": ("desired",), "clk": ("clock",), "out_valid": ("valid",)}
HUGE = 1 << 61
"""Numbers are clipped to this, which is beyond every code and within int64."""


class Headers:
    """Gives each header's label: a port's name, or `NAME[i]` for one element of it."""

    def __init__(self, hardware: Hardware, names: Mapping[str, str]) -> None:
        labels = {name: name for name in (*HANDSHAKE, RESTART, CONTROL)}
        for port in hardware.ports.values():
            for alias in (port.name, port.key, port.name.removeprefix("out_")):
                labels[alias] = port.name
                for at in range(port.count if port.shape else 0):
                    labels |= {f"{alias}{end}": port.label(at) for end in (at, f"_{at}", f"[{at}]")}
        labels |= {alias: name for name, also in _ALSO.items() if name in labels for alias in also}
        for ours in names.keys() - labels.keys():
            raise InputError(f"--port OURS=YOURS: {unknown('port', ours, set(labels.values()))}")
        self.given = {theirs.lower(): labels[ours] for ours, theirs in names.items() if theirs}
        self.renamed = {labels[ours] for ours in names}
        self._labels = {
            a: label for a, label in labels.items() if label not in self.renamed
        } | self.given
        self._packed = {port.name for port in hardware.ports.values() if port.count > 1}
        self.label = cache(self._label)

    def ports(self, *, hexadecimal: bool) -> Ports:
        """What the table reader needs to know. A packed port is read as exact words."""
        if hexadecimal:
            return Ports(self.label, lambda header: 16)
        return Ports(self.label, lambda header: 10 if self.label(header) in self._packed else None)

    def _label(self, header: str) -> str | None:
        """Letter case, a bit range, a unit and the path of scopes ahead of a name do not count."""
        whole = " ".join(header.lower().split())
        name = bus.bus if (bus := bit_range(whole[-300:])) else whole[-300:]
        name = re.sub(r" ?\([^()]*\)$", "", re.sub(r"(?<=\w)\((\d+)\)$", r"[\1]", name))
        ends = [name[found.end() :] for found in re.finditer("^|[./|]", name)]
        return next(
            filter(None, map(self._labels.get, [whole, *ends, name.replace(" ", "_")])), None
        )


def read_trace(path: Path, headers: Headers, *, hexadecimal: bool) -> list[TableColumn]:
    """The columns of a table, a VCD, an NPZ, a hex file or a folder of hex files."""
    if path.is_dir():
        return [_hex_file(file) for file in sorted(path.glob("*.hex")) if headers.label(file.stem)]
    if path.suffix.lower() in (".hex", ".mem"):
        return [_hex_file(path)]
    if path.suffix.lower() in (".npz", ".mat"):
        return [TableColumn(name, values) for name, values in read_table(path).items()]
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
        with open_text(path) as file:
            if is_dump(head := file.read(1 << 16)):
                return read_dump(head + file.read(), headers.label, path.name)
        return read_columns(path, headers.ports(hexadecimal=hexadecimal))[1]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _hex_file(path: Path) -> TableColumn:
    """The words that `$readmemh` would read, under the file's name."""
    text = re.sub(r"//[^\n]*|/\*.*?\*/", " ", read_text(path, limit=MAX_BYTES), flags=re.DOTALL)
    words: list[float] = []
    for cell in text.lower().split():
        if (word := read_cell(cell.removeprefix("@"), 16)) is None:
            raise InputError(f"{path.name}, word {len(words) + 1:,}: {cell!r:.40} is not a number")
        if cell[0] != "@":
            words.append(word)
        elif word != len(words):
            raise InputError(f"{path.name}: the address {cell:.20} skips words, or goes back")
    return TableColumn(path.stem, words, 16)


class Column:
    """A column as `numbers`, with 0 where X, Z or NaN is `unknown`.

    It `is_words` if it holds bit patterns, or is `packed` with several codes in each.
    """

    def __init__(self, column: TableColumn, *, packed: bool) -> None:
        if column.fault:
            raise InputError(column.fault)
        self._column, self.is_words = column, packed or column.radix is not None
        self.unknown = ~np.isfinite(column.values)
        self.numbers = np.clip(np.where(self.unknown, 0, column.values), -HUGE, HUGE)
        self.whole = not (self.numbers % 1).any()
        if packed and not self.whole:
            raise InputError(f"{column.name} packs several codes: it must hold whole numbers")

    def codes(self, port: Port) -> Ints:
        """As codes of a port, shaped (rows, elements). A negative code may be written unsigned,
        unless the column has a minus sign: there a number past the top is an overflow.
        """
        bus = bit_range(self._column.name)
        if bus and bus.low < 0 and port.count == 1 and -bus.low != port.fraction:
            raise InputError(
                f"{bus.bus} has {-bus.low} fraction bits, but the design's {port.name} "
                f"is {port.format}"
            )
        if self.is_words:
            words = self._column.words(signed=port.signed and port.count == 1)
            rows = [[*lower, _top(top, port)] for *lower, top in map(port.unpacked, words)]
            codes = np.array(rows, dtype=np.int64).reshape(-1, port.count)
        elif ((codes := self.numbers.astype(np.int64)[:, None]) < 0).any():
            return codes
        return np.where((codes >= 0) & (codes >> port.bits == 0), port.wrapped(codes), codes)


def _top(word: int, port: Port) -> int:
    """The highest element of a word, which may be sign-extended to a whole number of digits."""
    extended = word - (1 << word.bit_length())
    if word > 0 and word.bit_length() % 4 == 0 and port.low <= extended and word >> port.bits:
        return extended
    return max(min(word, HUGE), -HUGE)
