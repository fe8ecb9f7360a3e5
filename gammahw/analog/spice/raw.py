"""Reading ngspice's raw files, binary or ASCII."""

import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammahw.errors import ToolError

RawBytes = bytes | mmap.mmap


@dataclass(frozen=True, eq=False)
class RawPlot:
    """One analysis. Vectors have lower-case names, with `v(x1)` also known as `x1`."""

    name: str
    vectors: dict[str, NDArray[Any]]

    def __getitem__(self, name: str) -> NDArray[Any]:
        for spelling in (name, f"v({name})"):
            if spelling in self.vectors:
                return self.vectors[spelling]
        raise ToolError(f"the {self.name} holds no vector {name!r}")


def read_raw(path: Path) -> list[RawPlot]:
    """The plots of a file. Binary data is mapped, not copied, so a large file takes no memory."""
    if not path.is_file() or path.stat().st_size == 0:
        return []
    with path.open("rb") as file:
        return parse_raw(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def parse_raw(data: RawBytes) -> list[RawPlot]:
    """The plots in the bytes of a raw file. Anything malformed raises `ToolError`."""
    plots, position = [], 0
    try:
        while position < len(data):
            plot, position = _plot(data, position)
            plots.append(plot)
    except (ValueError, KeyError, IndexError, OverflowError) as error:
        raise ToolError(f"the raw file is cut short or damaged ({error})") from None
    return plots


def _plot(data: RawBytes, position: int) -> tuple[RawPlot, int]:
    header: dict[str, str] = {}
    names: list[str] = []
    while not header.keys() & {"binary", "values"}:
        end = data.find(b"\n", position)
        if end < 0:
            raise ValueError("its header does not end")
        line, position = data[position:end].decode("latin-1"), end + 1
        if "variables" in header and line[:1].isspace():
            names.append(line.split()[1].lower())
        else:
            key, _, value = line.partition(":")
            header[key.lower()] = value.strip()
    points, parts = int(header["no. points"]), 2 if "complex" in header["flags"] else 1
    if points < 0 or not 0 < len(names) == int(header["no. variables"]):
        raise ValueError("its counts do not agree")
    width = len(names) * parts
    if "binary" in header:
        table = np.frombuffer(data, np.float64, points * width, position).reshape(points, width)
        position += table.nbytes
    else:
        end = data.find(b"Title:", position)
        end = len(data) if end < 0 else end
        words = data[position:end].replace(b",", b" ").split()
        table = np.array([float(word) for word in words]).reshape(points, width + 1)[:, 1:].copy()
        position = end
    columns = table.view(np.complex128) if parts == 2 else table
    vectors: dict[str, NDArray[Any]] = dict(zip(names, columns.T, strict=True))
    if "frequency" in vectors:
        vectors["frequency"] = vectors["frequency"].real  # ngspice leaves the other half unset
    return RawPlot(header["plotname"], vectors), position
