"""The analog half of `verify` alone: size a circuit, check it and analyse it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from gammahw.analog.analysis.checks import CircuitOutcome, check_circuit
from gammahw.analog.fitting.circuit_design import circuit_job
from gammahw.analog.topologies.parts_list import bill_of_materials
from gammahw.analog.topologies.registry import topology_of
from gammahw.analog.topologies.schematic import schematic_svg
from gammahw.arguments import checked
from gammahw.commands.loading import load_design
from gammahw.design import DesignLike
from gammahw.files import Content
from gammahw.results import Result
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.signals.stimulus import Stimulus

BILL_FILE, SCHEMATIC_FILE = "bom.csv", "schematic.svg"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CircuitResult(Result):
    """What `circuit` returns: the parts, waveforms, margins and analyses, as `verify` has."""

    kind: ClassVar[str] = "circuit"

    stimulus: Stimulus
    circuit: CircuitOutcome

    def data(self) -> dict[str, Any]:
        return {"circuit": self.circuit.data()}

    def attachments(self, folder: Path) -> dict[str, Content]:
        built = self.circuit.circuit
        board = {BILL_FILE: bill_of_materials(built), SCHEMATIC_FILE: schematic_svg(built)}
        return self.stimulus.attachments() | board


@checked
def circuit(
    design: DesignLike,
    input: SignalLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
) -> CircuitResult:
    """Build a design's circuit, and run its checks and analyses without those of the datapath.

    An adaptive design first learns its weights and μ, and the result's design has them frozen.
    With a desired signal or a target, the circuit's own rate and weights are fitted to that.

    Args:
        design: A design, its tables, or the path of its file.
        input: A path, `Signal` or array to use in place of the design's input.
        desired: The same for its desired signal.
        input_column: The name or number of the input's column, in a file that has several.
        desired_column: The same for the desired signal.

    Raises:
        InputError: If the design or a signal is wrong, or the design has no circuit.
        ToolError: If a run of ngspice fails.
    """
    given = load_design(design)
    topology_of(given)  # refuses a design with no circuit before the work
    job = circuit_job(
        given, input, desired, input_column=input_column, desired_column=desired_column
    )
    outcome = check_circuit(job.design, job.u, job.fit)
    return CircuitResult(
        design=outcome.design,
        checks=outcome.checks,
        inputs=given.input_files(),
        stimulus=job.stimulus,
        circuit=outcome,
        verdict_notes=outcome.notes,
    )
