"""The data that a user gives a datapath, and how `simulate` plays it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gammahw.arrays import Ints
from gammahw.datapaths.core import Core
from gammahw.design import Design
from gammahw.errors import InputError
from gammahw.graph.graph import Graph
from gammahw.signals.selection import is_path
from gammahw.signals.signal import Column
from gammahw.signals.stream import Pair


@dataclass(frozen=True, eq=False)
class Data:
    """What a user gives in place of a design's own data: files, arrays or `Signal`s."""

    input: Any = None
    desired: Any = None
    input_column: Column = None
    desired_column: Column = None

    @property
    def columns(self) -> dict[str, Any]:
        return {"input_column": self.input_column, "desired_column": self.desired_column}

    @property
    def files(self) -> tuple[Path, ...]:
        given = (self.input, self.desired)
        return tuple(Path(each) for each in given if is_path(each))

    @classmethod
    def for_validation(cls, input: Any, desired: Any) -> "Data | None":
        """The data of `--validate` and `--validate-desired`, if there is any."""
        if input is None and desired is not None:
            raise InputError(
                "--validate-desired needs the input that caused it: give --validate too"
            )
        return None if input is None else cls(input, desired)


@dataclass(frozen=True, eq=False)
class Completion:
    """A complete design that can be run without its data, and why each value was derived."""

    core: Core
    design: Design
    notes: Mapping[str, str]

    @property
    def graph(self) -> Graph:
        return self.core.graph(self.design)


class Playing(NamedTuple):
    """What a run of `simulate` asks of its signals.

    Attributes:
        samples: The length of a built-in stimulus, or how much of a recording to take.
        formats: The engine needs formats.
        needs_desired: The desired signal has an effect on what is recorded.
        continues: It starts from the state of an earlier run.
        to_file: The trace goes to a file.
    """

    samples: int | None
    formats: bool
    needs_desired: bool
    continues: bool
    to_file: bool


@dataclass(frozen=True, eq=False)
class Feed:
    """The signals that `simulate` plays into a datapath, in real units.

    Attributes:
        samples: The length of a run.
        runs: How many runs there are along the first axis; None for one run with no such axis.
        has_desired: Whether there is a desired signal.
        whole: Gives the signals in one piece.
        complete: Gives the complete design.
        outline: The design with the same outputs, at once. It is complete if it is `settled`.
        settled: Nothing that the design leaves out depends on the samples.
        chunks: Gives one run piece by piece, if it need not be held whole.
        sample_rate: In hertz, if it is not the design's.
        lengths: The samples of each run, if they are sequences, which may end in padding.
        files: Those that the signals are read from.
    """

    samples: int
    runs: int | None
    has_desired: bool
    whole: Callable[[], Pair]
    complete: Callable[[], Completion]
    outline: Completion
    settled: bool
    chunks: Callable[[], Iterator[Pair]] | None = None
    sample_rate: float | None = None
    lengths: Ints | None = None
    files: tuple[Path, ...] = ()
