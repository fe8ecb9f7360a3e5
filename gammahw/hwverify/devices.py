"""The FPGAs that `rtl --device` knows."""

from collections.abc import Mapping
from dataclasses import dataclass

from gammahw.errors import unknown


@dataclass(frozen=True)
class Device:
    """One FPGA, as Yosys and nextpnr know it.

    Attributes:
        family: Names the tools: `synth_FAMILY` and `nextpnr-FAMILY`.
        synthesis: The options of `synth_FAMILY`.
        part: The options of nextpnr that choose the part and its package.
        resources: nextpnr's name for the logic cells, the DSP blocks and the block RAMs.
        dsps: Its DSP blocks.
        times_dsps: nextpnr follows a path through a DSP that has no register.
        modelled: Yosys has a simulation model of every cell that it maps to.
    """

    name: str
    title: str
    family: str
    synthesis: str
    part: tuple[str, ...]
    resources: Mapping[str, str]
    dsps: int
    times_dsps: bool
    modelled: bool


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
