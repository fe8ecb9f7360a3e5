"""The page of `verify`."""

from importlib import import_module

from gammahw.commands.verify import Verification
from gammahw.report.page import Block, Page
from gammahw.report.sections import circuit, learning_circuit, memory


def build(result: Verification) -> Page:
    own = import_module(f"gammahw.report.datapaths.{result.assessment.kind}")
    summary = list(own.summary(result.assessment, result.validation))
    analog: list[Block] = []
    if circuits := result.circuits:
        summary += circuit.summary(circuits.circuit)
        analog += memory.blocks(circuits.memory, fitted=circuits.circuit.circuit.fitted)
        analog += circuit.blocks(circuits.circuit, summary)
        if circuits.learning_circuit:
            summary += learning_circuit.summary(circuits.learning_circuit)
            analog += learning_circuit.blocks(circuits.learning_circuit)
    blocks = [
        *own.blocks(result.assessment, result.validation),
        *analog,
        *own.closing(result.assessment),
    ]
    return Page(result.assessment.datapath.title, summary, blocks)
