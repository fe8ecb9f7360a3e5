"""All that the commands know of a datapath."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from gammahw import progress
from gammahw.arrays import Floats, Ints
from gammahw.codegen.ports import Hardware
from gammahw.datapaths.cases import Batch, TestCases
from gammahw.datapaths.core import Core
from gammahw.datapaths.ports import error_port, with_error_operand
from gammahw.design import Design, adapts
from gammahw.design.formats import ERROR_OPERAND, PORTS
from gammahw.errors import InputError
from gammahw.files import Content
from gammahw.graph.formats import MAX_BITS, Format
from gammahw.graph.graph import Graph
from gammahw.results import Check
from gammahw.signals.signal import Column
from gammahw.signals.stream import Pair
from gammahw.traces import Trace

DATAPATHS: dict[str, type["Datapath"]] = {}
"""Each subclass that has a `name`, by that name."""


class Choice(NamedTuple):
    """A derived value with its reason. One with no reason is not worth reporting."""

    value: Any
    why: str = ""


Choices = Mapping[str, Choice]
"""By the design's dotted key."""


def with_choices(design: Design, choices: Choices) -> Design:
    """The design with these choices made. A port whose format is a choice is not locked."""
    values = {key: choice.value for key, choice in choices.items()}
    for port in PORTS:
        if values.get(f"formats.{port}.format") and not design.formats[port].locked:
            values[f"formats.{port}.locked"] = False
    return design.updated(values) if values else design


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
        return tuple(Path(each) for each in given if isinstance(each, str | Path))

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


class Validation(NamedTuple):
    """A frozen datapath on unseen data: the check of its loss, its figures, the files that it read,
    and the `performance` check on that data."""

    check: Check
    figures: Any
    files: tuple[Path, ...]
    performance: Check | None = None


class Assessment(ABC):
    """A datapath in fixed point beside floating point, on its own data."""

    kind: ClassVar[str]
    """Names the module in `report.datapaths` that shows it."""
    datapath: "Datapath"

    @property
    @abstractmethod
    def frozen(self) -> "Datapath":
        """The datapath with what the fixed-point run learned, and nothing learning."""

    @abstractmethod
    def checks(self, *, advise: bool = True) -> list[Check]:
        """What `verify` accepts. Without `advise`, no time goes into remedies."""

    @abstractmethod
    def use_checks(self, *, advise: bool = True) -> list[Check]:
        """Those of them that say whether it is of use, and stays so."""

    @abstractmethod
    def validation(self, unseen: "Datapath") -> Validation:
        """The frozen datapath on the data of `unseen`."""

    @abstractmethod
    def data(self) -> dict[str, Any]:
        """For `report.json`."""

    @abstractmethod
    def attachments(self, folder: Path, learned: Design | None) -> dict[str, Content]:
        """The files for a report's folder. `learned` is the frozen design, if anything learns."""

    def unless_untested(self, checks: Sequence[Check]) -> list[Check]:
        """The checks, less the passes that any design would get on this data."""
        return list(checks)

    @abstractmethod
    def headline(self) -> str:
        """What it reaches, in a sentence or two."""

    def notes(self) -> tuple[str, ...]:
        """Sentences for the verdict's own line."""
        return ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Datapath(ABC):
    """A design with its data. Every command works through this class, and knows no other.

    `load` reads the data, `with_values` and `with_formats` derive what the design leaves out, and
    from then on the design is complete. A subclass with a `name` serves the designs that say
    `datapath = "name"`.

    Attributes:
        design: The design.
        notes: By dotted key, why each derived value was chosen.
        long_runs: Those already made on its own data, which its variants share.
    """

    name: ClassVar[str]

    design: Design
    notes: Mapping[str, str] = field(default_factory=dict)
    long_runs: dict[Design, Any] = field(default_factory=dict)

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            DATAPATHS[cls.name] = cls

    # Completing a design

    @classmethod
    @abstractmethod
    def require_valid(cls, design: Design) -> None:
        """Refuse a key that this datapath would ignore."""

    @classmethod
    @abstractmethod
    def load(cls, design: Design, data: Data) -> Self:
        """The design, still incomplete, with its own data or with `data`."""

    @classmethod
    @abstractmethod
    def feed(cls, design: Design, data: Data, playing: Playing) -> Feed:
        """The same data for `simulate`, which holds no more of it than it must."""

    @classmethod
    @abstractmethod
    def for_sweep(cls, design: Design, data: Data) -> "SweepData":
        """The same data for `sweep`."""

    @abstractmethod
    def with_values(self) -> Self:
        """With every value derived but the formats."""

    @abstractmethod
    def with_formats(self) -> Self:
        """With the formats derived too."""

    def completed(self, *, formats: bool = True) -> Self:
        """With all that the design leaves out, or all but the formats. Nothing given changes."""
        with progress.task("Deriving the design"):
            datapath = self.with_values()
            return datapath.with_formats().with_error_port() if formats else datapath

    def with_error_port(self) -> Self:
        """With a derived `error` widened to span the desired signal's format.

        The updates keep the range that they need, as `error_operand`.
        """
        if "formats.error.format" not in self.notes:
            return self
        formats = {name: each.format for name, each in self.design.formats.quantizers().items()}
        own = formats["error"]
        port = error_port(self.graph, formats, own.integer)
        if port.integer == own.integer:
            return self
        fraction = min(max(port.fraction, own.fraction), MAX_BITS - port.integer)
        choices = {
            "formats.error.format": Choice(Format(port.integer, fraction), "spans `desired`")
        }
        narrow = self.core.graph(with_error_operand(self.design))
        if ERROR_OPERAND in narrow.signals and ERROR_OPERAND not in formats:
            choices[f"formats.{ERROR_OPERAND}.format"] = Choice(
                own, self.notes["formats.error.format"]
            )
        return self.choosing(choices)

    def choosing(self, choices: Choices) -> Self:
        """With these keys set, and their reasons noted."""
        reasons = {key: choice.why for key, choice in choices.items() if choice.why}
        design = with_choices(self.design, choices)
        return replace(self.with_design(design), notes={**self.notes, **reasons})

    def with_design(self, design: Design) -> Self:
        """The same data with a variant of the design."""
        return replace(self, design=design)

    # The hardware

    @property
    @abstractmethod
    def core(self) -> Core:
        """What turns a design into its graph."""

    @property
    def graph(self) -> Graph:
        return self.core.graph(self.design)

    @property
    def completion(self) -> Completion:
        return Completion(self.core, self.design, self.notes)

    @property
    @abstractmethod
    def title(self) -> str:
        """What it is, in a few words."""

    @property
    @abstractmethod
    def steps(self) -> Mapping[str, str]:
        """The design's key for each step in use, with the signal of a register that it moves."""

    @property
    def ranges(self) -> Mapping[str, float]:
        """The magnitude up to which a signal must reach, where no run can tell."""
        return {}

    @property
    def idle(self) -> list[str]:
        """The signals that do nothing, since they only serve learning and nothing learns."""
        if adapts(self.design):
            return []
        return [name for name, signal in self.graph.signals.items() if signal.learning_only]

    @property
    def watched(self) -> list[str]:
        """The outputs that show what is learned, the smallest first."""
        graph, learned = self.graph, set(self.steps.values())
        outputs = [name for name, node in graph.outputs.items() if node.signal in learned]
        return sorted(outputs, key=lambda name: graph.outputs[name].size)

    def option(self, name: str) -> dict[str, Any]:
        """The keys that turn on a remedy or a cheaper rule; none if it does not apply."""
        return {}

    @abstractmethod
    def hardware(self, design: Design) -> Hardware:
        """The design, or a variant of it, as a module."""

    # The data

    @property
    @abstractmethod
    def label(self) -> str:
        """The data in a few words."""

    @property
    @abstractmethod
    def own(self) -> Batch:
        """The one case on which `verify` scores it."""

    @property
    def replay(self) -> Batch:
        """Data on which it can learn again and again with no reset."""
        return self.own

    @abstractmethod
    def stream(self) -> dict[str, Floats]:
        """One run of that data, for the graph's inputs."""

    @abstractmethod
    def unseen(self, data: Data) -> Self:
        """The same design with other data, which is read as its own was."""

    @abstractmethod
    def test_cases(
        self, *, samples: int | None = None, hold: bool = False, unseen: Self | None = None
    ) -> TestCases:
        """The cases for a search or a study.

        Args:
            samples: The length of a run. Left out, it is made long enough.
            hold: Keep part of the data unseen, unless there is `unseen` data.
            unseen: Other data to confirm on.
        """

    @abstractmethod
    def frozen(self, trace: Trace) -> Self:
        """With the values that a run on `own` learned, and nothing learning."""

    @abstractmethod
    def assess(self) -> Assessment:
        """Its runs in fixed point and in float, with the checks that apply to it."""

    @abstractmethod
    def attachments(self, folder: Path, design: Design | None = None) -> dict[str, Content]:
        """The files that must lie in `folder` beside the design, or beside a variant of it."""

    # What theory knows of it, if anything

    def misfit_db(self, fixed: Mapping[str, Floats], ideal: Mapping[str, Floats]) -> float | None:
        """What exact arithmetic loses with the `watched` values at `fixed`, not at `ideal`."""
        return None

    def same_valley(self, fixed: Mapping[str, Floats], ideal: Mapping[str, Floats]) -> bool:
        """Whether those two lead to one minimum of the error."""
        return True

    def insights(
        self, test_cases: TestCases, wide: Design, curves: Sequence[Any], limit_db: float
    ) -> Any:
        """Closed forms beside the loss curves of a study."""
        return None

    def caveats(self) -> list[str]:
        """Sentences on what `verify` will say of this design, whatever its formats are."""
        return []


class SweepData(ABC):
    """The data of a sweep, whose points may change the design's `[signal]`.

    Attributes:
        datapath: The unchanged design, still incomplete, with as much data as deriving needs.
        structure: The keys for each of whose values what the design leaves out is derived anew.
        outcome: The name of the figure that its batches give as their `outcome`.
    """

    datapath: Datapath
    structure: Sequence[str] = ()
    outcome = "mu"

    @abstractmethod
    def describe(self, changes: Mapping[str, Any]) -> tuple[int, Any, tuple[Path, ...]]:
        """With these keys of `[signal]`: the samples, what must be equal for two signals to run
        side by side, and the files."""

    @abstractmethod
    def identity(self, changes: Mapping[str, Any]) -> Iterator[bytes]:
        """What makes those samples, wherever their files lie."""

    @abstractmethod
    def batch(self, signals: Sequence[Mapping[str, Any]], original: Completion) -> Batch:
        """A case for each set of changes. It names no file, so that it can go to a worker."""

    def restructured(self, changes: Mapping[str, Any]) -> Design:
        """The incomplete design with these of the `structure` keys."""
        return self.datapath.design.updated(changes)

    def attachments(self, folder: Path, design: Design) -> dict[str, Content]:
        """The files that must lie beside the saved design."""
        return self.datapath.attachments(folder, design)
