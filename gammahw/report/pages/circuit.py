"""The page of `circuit`."""

from gammahw.analog.topologies.assembly import memory_title
from gammahw.analog.topologies.parts_list import parts_list
from gammahw.commands.circuit import CircuitResult
from gammahw.report.page import Page
from gammahw.report.sections import circuit


def build(result: CircuitResult) -> Page:
    outcome = result.circuit
    valued = [f"{part.names} = {part.shown}" for part in parts_list(outcome.circuit) if part.value]
    more = " and more" if len(valued) > 8 else ""
    summary = [
        f"Signal: {result.stimulus.label}.",
        *circuit.summary(outcome),
        f"Parts: {'; '.join(valued[:8])}{more}.",
    ]
    if outcome.analyses and (bits := outcome.analyses.effective_bits) is not None:
        summary.append(f"Dynamic range: {bits:.1f} effective bits.")
    title = f"{memory_title(outcome.circuit)} as a circuit"
    return Page(title, summary, circuit.blocks(outcome, summary))
