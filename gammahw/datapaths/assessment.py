"""What `verify` asks of a datapath's runs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from gammahw.design import Design
from gammahw.files import Content
from gammahw.results import Check

if TYPE_CHECKING:
    from gammahw.datapaths.protocol import Datapath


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

    @property
    @abstractmethod
    def frozen_defect(self) -> str:
        """Why `frozen` must not be handed over, though no check fails for it; else nothing."""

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
