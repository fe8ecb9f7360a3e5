"""All that the commands know of a datapath."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from gammahw import progress
from gammahw.arrays import Floats
from gammahw.codegen.ports import Hardware
from gammahw.datapaths.assessment import Assessment
from gammahw.datapaths.cases import Batch, TestCases
from gammahw.datapaths.choices import Choice, Choices, with_choices
from gammahw.datapaths.core import Core
from gammahw.datapaths.data import Completion, Data, Feed, Playing
from gammahw.datapaths.ports import error_port, with_error_operand
from gammahw.design import Design, adapts
from gammahw.design.formats import ERROR_OPERAND
from gammahw.files import Content
from gammahw.graph.formats import MAX_BITS, Format
from gammahw.graph.graph import Graph
from gammahw.traces import Trace

DATAPATHS: dict[str, type["Datapath"]] = {}
"""Each subclass that has a `name`, by that name."""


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
            return datapath.with_formats() if formats else datapath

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
            "formats.error.format": Choice(
                Format(port.integer, fraction), "spans the desired signal"
            )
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

    @property
    def endurance_samples(self) -> int:
        """How long `optimize` runs its result on that data, if that is longer than `drift` does."""
        return 0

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
