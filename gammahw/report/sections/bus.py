"""The streams and the register map of an AXI wrapper."""

from collections.abc import Iterator

from gammahw.codegen.axi.layout import BusLayout
from gammahw.report.page import Block, Heading, Table, Text


def summary(bus: BusLayout) -> str:
    return f"{bus.name}.sv wraps it in AXI4-Stream and AXI4-Lite; {bus.name}.h has the registers."


def blocks(bus: BusLayout) -> Iterator[Block]:
    yield Heading("AXI wrapper")
    lanes = [
        [f"{stream}_tdata[{lane.stop - 1}:{lane.start}]", lane.port.name, lane.port.format]
        for stream, each in (("s_axis", bus.samples), ("m_axis", bus.rows))
        for lane in each
    ]
    yield Table(("Stream", "Port", "Format"), lanes)
    rows = [[f"0x{r.address:02X}", r.name, r.words, r.access, r.meaning] for r in bus.registers]
    yield Table(("Offset", "Register", "Words", "Access", "Holds"), rows)
    yield Text(
        f"The overflow flags, from bit 0: {', '.join(bus.flag_names)}. A device's figures include "
        "the wrapper. The other costs on this page are those of the module alone."
    )
