"""The analog half of `verify`: the frozen filter's circuit, and the one that learns."""

from dataclasses import dataclass
from typing import Any

from gammahw.analog.analysis.checks import CircuitOutcome, check_circuit
from gammahw.analog.analysis.memory_gap import MemoryGap
from gammahw.analog.fitting.circuit_design import CircuitJob
from gammahw.analog.learning.checks import LearningCircuit, check_learning_circuit
from gammahw.analog.topologies.registry import missing_circuit
from gammahw.datapaths.protocol import Datapath
from gammahw.design import Design
from gammahw.files import Content
from gammahw.results import Check
from gammahw.studies.records.datapath import RecordDatapath


@dataclass(frozen=True, eq=False)
class Circuits:
    """A design's circuits.

    Attributes:
        design: The design with its `[analog]` table filled in.
        circuit: That of the frozen filter.
        memory: The discrete memory beside the continuous one.
        learning_circuit: The adaptive filter as one circuit, if there is `[analog.learning]`.
    """

    design: Design
    circuit: CircuitOutcome
    memory: MemoryGap
    learning_circuit: LearningCircuit | None

    @property
    def frozen(self) -> Design:
        return self.circuit.design

    @property
    def checks(self) -> list[Check]:
        return [
            *self.circuit.checks,
            *(self.learning_circuit.checks if self.learning_circuit else ()),
        ]

    @property
    def notes(self) -> tuple[str, ...]:
        return self.circuit.notes

    def attachments(self) -> dict[str, Content]:
        return self.learning_circuit.attachments() if self.learning_circuit else {}

    def data(self) -> dict[str, Any]:
        memory = self.memory
        return {
            "memory": {
                "mu": memory.mu,
                "depth": memory.depth,
                "agrees_up_to": memory.agrees_up_to[-1],
            },
            "circuit": self.circuit.data(),
            "learning_circuit": self.learning_circuit and self.learning_circuit.data(),
        }


def verify_circuits(datapath: Datapath, frozen: Datapath) -> Circuits | None:
    """Build and check the circuits of a datapath and of its frozen form; None if it has none."""
    design = datapath.design
    if missing_circuit(design) or not isinstance(datapath, RecordDatapath):
        return None
    job = CircuitJob.of(datapath, frozen.design)
    circuit = check_circuit(job.design, job.u, job.fit)
    learner = check_learning_circuit(design, datapath.stimulus) if design.analog.learning else None
    design = design.updated({"analog": circuit.design.to_dict()["analog"]})
    memory = MemoryGap.of(circuit.design, datapath.stimulus.sample_rate)
    return Circuits(learner.setup.filled(design) if learner else design, circuit, memory, learner)
