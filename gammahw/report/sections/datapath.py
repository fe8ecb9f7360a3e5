"""What the reports of `study` and `optimize` both say of the design and its data."""

from gammahw.datapaths.cases import TestCases
from gammahw.datapaths.protocol import Datapath
from gammahw.report.page import Block
from gammahw.report.sections.fixed_point import derived_blocks


def summary(datapath: Datapath, test_cases: TestCases) -> list[str]:
    """What the formats take for granted."""
    lines, ports = [*test_cases.cautions], datapath.graph.inputs.values()
    if levels := [f"{port.offset:.7g} from {port.signal}" for port in ports if port.offset]:
        lines.append(
            f"These formats hold only once the hardware has subtracted {' and '.join(levels)}."
        )
    if datapath.idle:
        lines.append(f"Nothing adapts, so {' and '.join(datapath.idle)} keep their formats.")
    return lines


def derived(datapath: Datapath) -> list[Block]:
    """The values other than formats that the design left out."""
    kept = {key: why for key, why in datapath.notes.items() if not key.startswith("formats.")}
    return derived_blocks(datapath.design, kept)
