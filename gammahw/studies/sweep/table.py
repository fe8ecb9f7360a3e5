"""The result of a sweep: a row for each point, as arrays and as CSV."""

import csv
import io
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from gammahw.arrays import Floats
from gammahw.design import Design, design_text
from gammahw.errors import unknown
from gammahw.files import Content, PathLike
from gammahw.folders import OutputFolder
from gammahw.results import Shown
from gammahw.studies.sweep.grid import Changes
from gammahw.studies.sweep.store import VERSION
from gammahw.studies.sweep.task import COLUMNS

FILES = ("results.csv", "results.npz", "design.toml")
_TYPES = {"learns": bool} | dict.fromkeys(
    ("overflows", "area", "register_bits", "multipliers"), int
)


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Shown, Mapping[str, NDArray[Any]]):
    """Columns by name: the grid's keys, then the results. `pandas.DataFrame(dict(it))` takes it.

    `design` is the completed design that the grid changes, and `resumed` counts the rows that an
    earlier run had finished.
    """

    kind = "sweep"

    design: Design
    columns: Mapping[str, NDArray[Any]]
    resumed: int = 0
    inputs: tuple[Path, ...] = ()
    attachments: Callable[[Path], Mapping[str, Content]] = lambda folder: {}
    """Gives the files that must lie beside the saved design, in a folder."""

    @property
    def rows(self) -> int:
        return len(self.columns["loss_db"])

    def csv(self) -> str:
        """The table, with an empty cell for a loss that means nothing."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(_cell, self.columns))
        cells = (map(_cell, column.tolist()) for column in self.columns.values())
        writer.writerows(zip(*cells, strict=True))
        return text.getvalue()

    def save(self, folder: PathLike, *, force: bool = False) -> list[Path]:
        """Write `results.csv`, `results.npz`, `design.toml` and `report.json`, which lists them.

        Args:
            folder: Where to write. It is made if need be.
            force: Replace files that gammahw did not write, or that were changed since.

        Raises:
            InputError: The folder cannot be written, or a file is in the way.
        """
        arrays: dict[str, Any] = {**self.columns, "version": VERSION}
        contents = self.csv(), partial(np.savez, **arrays), design_text(self.design, folder)
        files: dict[str, Content] = dict(zip(FILES, contents, strict=True))
        report = {"version": VERSION, "kind": self.kind, "rows": self.rows}
        output = output_folder(folder, self.inputs, force=force)
        return output.write(files | dict(self.attachments(Path(folder))), report)

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self.columns:
            raise KeyError(str(unknown("column", name, self.columns)))
        return self.columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def __repr__(self) -> str:
        return f"<Sweep of {self.rows:,} rows: {', '.join(self.columns)}>"


def output_folder(folder: PathLike, inputs: Sequence[Path], *, force: bool) -> OutputFolder:
    """A sweep's folder. One from release 0.1.0 has no record, and is known by its table."""
    try:
        with ZipFile(Path(folder, "results.npz")) as table:
            is_a_sweeps = {"version.npy", "loss_db.npy"} <= set(table.namelist())
    except (OSError, BadZipFile):
        is_a_sweeps = False
    return OutputFolder(folder, inputs=inputs, force=force, adopted=FILES if is_a_sweeps else ())


def tabled(rows: Sequence[Changes], results: Floats, outcome: str) -> dict[str, NDArray[Any]]:
    """The grid's keys beside `results`, which has a column for each of `COLUMNS`."""
    keys = dict.fromkeys(key for row in rows for key in row)
    columns = {key: _array([row.get(key) for row in rows]) for key in keys}
    named = zip([outcome if name == "mu" else name for name in COLUMNS], results.T, strict=True)
    return columns | {name: values.astype(_TYPES.get(name, float)) for name, values in named}


def _array(values: list[Any]) -> NDArray[Any]:
    """Numbers if all the values are, else text."""
    if all(isinstance(value, int | float) for value in values):
        array = np.array(values)
        if array.dtype != object:
            return array
    return np.array(
        [v if isinstance(v, str) else "" if v is None else json.dumps(v) for v in values]
    )


def _cell(value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        return ""
    if isinstance(value, bool):
        return int(value)
    # A spreadsheet would run such text as a formula.
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value
