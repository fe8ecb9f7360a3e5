"""The main job: a design's fixed-point datapath and its circuit, each against floating point."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gammahw.analog.verification import Circuits, verify_circuits
from gammahw.arguments import checked
from gammahw.background import in_background
from gammahw.commands.init import default_design
from gammahw.commands.loading import load_design
from gammahw.datapaths.assessment import Assessment, Validation
from gammahw.datapaths.data import Data
from gammahw.design import Design, DesignLike, adapts
from gammahw.files import Content
from gammahw.networks.training_data import DataLike
from gammahw.results import Check, Result
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.studies.derive import datapath_type

if TYPE_CHECKING:
    from gammahw.analog.analysis.checks import CircuitOutcome
    from gammahw.studies.filters.comparison import Learning


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Verification(Result):
    """A design's fixed-point datapath and its circuit, each compared with floating point.

    Attributes:
        assessment: The datapath's runs and all that was measured on them.
        learned: The design with what the fixed-point run learned and no `[adapt]`. None if it does
            not learn, or if it predicts or tracks and is of no use frozen.
        validation: The frozen datapath on unseen data, if any was given.
        circuits: None if the design has no circuit.
    """

    kind = "verify"

    assessment: Assessment
    learned: Design | None
    validation: Validation | None
    circuits: Circuits | None

    @property
    def derived(self) -> Mapping[str, str]:
        """Each key that the design left out, with the reason for its value."""
        return self.assessment.datapath.notes

    @property
    def learning(self) -> "Learning | None":
        """An adaptive filter's runs beside the Wiener minimum."""
        return getattr(self.assessment, "learning", None)

    @property
    def circuit(self) -> "CircuitOutcome | None":
        """The frozen filter's circuit, as `gammahw.circuit` gives it."""
        return self.circuits.circuit if self.circuits else None

    def attachments(self, folder: Path) -> dict[str, Content]:
        files = self.assessment.attachments(folder, self.learned)
        return files | self.circuits.attachments() if self.circuits else files

    def data(self) -> dict[str, Any]:
        data = self.assessment.data() | {"validation": self.validation and self.validation.figures}
        return data | self.circuits.data() if self.circuits else data


@checked
def verify(
    design: DesignLike | None = None,
    input: DataLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
    validate: DataLike | None = None,
    validate_desired: SignalLike | None = None,
) -> Verification:
    """Derive what a design leaves out, run it in fixed point and as a circuit, and judge both.

    Args:
        design: A design, its tables, or its file. By default an adaptive filter of order 4, which
            with no signal either identifies a gamma plant.
        input: A path, `Signal` or array in place of the design's input. For a network, whatever
            `train` takes.
        desired: The same for the desired signal.
        input_column: The header or number of the input's column, in a file that has several.
        desired_column: The same for the desired signal.
        validate: An unseen input on which to score the frozen design. It is read as `input` was.
        validate_desired: Its desired signal, if that has a file of its own.

    Raises:
        InputError: The design or a signal cannot be used.
        ToolError: ngspice fails.
    """
    has_signal = input is not None or desired is not None
    given = default_design(has_signal=has_signal) if design is None else load_design(design)
    other = Data.for_validation(validate, validate_desired)
    datapath = datapath_type(given).load(given, Data(input, desired, input_column, desired_column))
    unseen = datapath.unseen(other) if other else None  # refused before any time goes into deriving
    assessment = datapath.completed().assess()
    frozen, design = assessment.frozen, assessment.datapath.design
    with in_background("Checking the datapath", assessment.checks) as judged:  # while ngspice runs
        circuits = verify_circuits(assessment.datapath, frozen)
        checks = [*(circuits.checks if circuits else ()), *judged()]
    validation = assessment.validation(unseen) if unseen else None
    if validation:
        checks = [_on_both(check, validation.performance) for check in checks]
        checks.append(validation.check)
    learned = circuits.frozen if circuits else frozen.design
    notes, defect = circuits.notes if circuits else assessment.notes(), assessment.frozen_defect
    return Verification(
        design=circuits.design if circuits else design,
        checks=tuple(assessment.unless_untested(checks)),
        inputs=(*given.input_files(), *(validation.files if validation else ())),
        verdict_notes=(*notes, defect) if defect else notes,
        headline=assessment.headline(),
        assessment=assessment,
        learned=learned if adapts(design) and not defect else None,
        validation=validation,
        circuits=circuits,
    )


def _on_both(check: Check, unseen: Check | None) -> Check:
    """A check that has passed on the design's own data must pass on the unseen data too."""
    if unseen is None or check.name != unseen.name or check.status != "pass":
        return check
    if unseen.status == "pass":
        return replace(check, detail=f"{check.detail}; {unseen.value:.2f} dB on the unseen data")
    return replace(unseen, detail=f"on the unseen data, {unseen.detail}")
