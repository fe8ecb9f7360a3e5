"""The FPGAs that `--device` knows, and what word lengths cost on them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from gammahw.errors import unknown
from gammahw.graph.cost import Cost

_DSP_CELLS = 100
"""The logic cells that a DSP block is worth."""
_EXCESS_CELLS = 8
"""For each bit of an operand past a DSP's width. Only the widest operands decide on the blocks,
so without this a search gains nothing by narrowing one of two that are too wide."""
_RAM_BITS = 16
"""Bits of state or of a table that are worth one logic cell."""


@dataclass(frozen=True)
class Device:
    """One FPGA, as Yosys and nextpnr know it.

    Attributes:
        family: Names the tools: `synth_FAMILY` and `nextpnr-FAMILY`.
        synthesis: The options of `synth_FAMILY`.
        part: The options of nextpnr that choose the part and its package.
        resources: nextpnr's name for the logic cells, the DSP blocks and the block RAMs.
        dsps: Its DSP blocks.
        dsp_bits: The widest signed operand of one block.
        times_dsps: nextpnr knows the delay inside a DSP block.
        modelled: Yosys has a simulation model of every cell that it maps to.
    """

    name: str
    title: str
    family: str
    synthesis: str
    part: tuple[str, ...]
    resources: Mapping[str, str]
    dsps: int
    dsp_bits: int
    times_dsps: bool
    modelled: bool

    def blocks(self, operands: tuple[int, int]) -> int:
        """The most DSP blocks that a multiplier of these signed widths takes.

        Yosys builds the product by a single bit that is left over from logic cells.
        """
        return math.prod(max(-(-(bits - 1) // self.dsp_bits), 1) for bits in operands)

    def price(self, cost: Cost) -> int:
        """A datapath that is folded onto one multiplier, in logic cells, to compare formats by."""
        if cost.logic_bits is None:
            raise ValueError("a device's price needs the cost of one graph alone")
        stored = cost.register_bits + cost.ram_bits + sum(table.bits for table in cost.tables)
        widths = [bits for operands in cost.operands for bits in operands]
        excess = sum(max(bits - self.dsp_bits, 0) for bits in widths)
        logic = cost.logic_bits + sum(widths) + _EXCESS_CELLS * excess + stored // _RAM_BITS
        return logic + _DSP_CELLS * self.blocks(cost.widest_operands)


DEVICES = {
    device.name: device
    for device in (
        Device(
            "ice40-up5k",
            "iCE40 UP5K",
            "ice40",
            "-dsp",
            ("--up5k", "--package", "sg48"),
            {"logic cells": "ICESTORM_LC", "DSPs": "ICESTORM_DSP", "RAMs": "ICESTORM_RAM"},
            dsps=8,
            dsp_bits=16,
            times_dsps=False,
            modelled=True,
        ),
        Device(
            "ecp5",
            "ECP5 LFE5U-25F",
            "ecp5",
            "",
            ("--25k", "--package", "CABGA256", "--speed", "6"),
            {"logic cells": "TRELLIS_COMB", "DSPs": "MULT18X18D", "RAMs": "DP16KD"},
            dsps=28,
            dsp_bits=18,
            times_dsps=True,
            modelled=False,
        ),
    )
}


def device_named(name: str) -> Device:
    """The device of a name, in any case.

    Raises:
        InputError: There is no such device.
    """
    if name.lower() not in DEVICES:
        raise unknown("device", name, DEVICES)
    return DEVICES[name.lower()]
