"""The longest path of a routed iCE40 design, with the delay inside its DSP blocks.

nextpnr takes every pin of such a block for a register's, whether or not the block has one there.
So the paths are added up again from its SDF file, with each block as its parameters make it.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from graphlib import TopologicalSorter
from typing import Any

_THROUGH, _FROM_REGISTER = 9050, 2010
"""Picoseconds through a whole SB_MAC16, and from its output register to its pins: the worst of
IceStorm's timings for the UP5K. The first also bounds each part of a block that is pipelined."""
_CLOCK_PINS = ("CLK", "RCLK", "WCLK")
_DELAY = r"\(\d+:\d+:(\d+)\)"


class Paths:
    """The delays between the pins of a design with one clock, in picoseconds.

    Args:
        sdf: The text of nextpnr's `--sdf`.
    """

    def __init__(self, sdf: str) -> None:
        self._arcs: dict[str, dict[str, int]] = defaultdict(dict)  # by sink, then by source
        self._launches: dict[str, int] = {}
        self._setups: dict[str, int] = {}
        sdf = sdf.replace("\\", "")
        for source, sink, delay in re.findall(rf"\(INTERCONNECT (\S+) (\S+) {_DELAY}", sdf):
            self._arcs[sink][source] = int(delay)
        for text in sdf.split("(INSTANCE ")[1:]:
            cell = text.partition(")\n")[0]
            for source, sink, delay in re.findall(rf"\(IOPATH (\w+) (\w+) {_DELAY}", text):
                if source in _CLOCK_PINS:
                    self._launches[f"{cell}/{sink}"] = int(delay)
                else:
                    self._arcs[f"{cell}/{sink}"][f"{cell}/{source}"] = int(delay)
            for pin, delay in re.findall(rf"\(SETUPHOLD \(posedge (\w+)\) \S+ \S+ {_DELAY}", text):
                self._setups[f"{cell}/{pin}"] = int(delay)

    def add_dsps(self, routed: Mapping[str, Any]) -> None:
        """Give each DSP block its delays. `routed` is the JSON of nextpnr's `--write`."""
        for module in routed["modules"].values():
            for name, cell in module["cells"].items():
                if cell["type"] == "ICESTORM_DSP":
                    settings = {key: int(bits, 2) for key, bits in cell["parameters"].items()}
                    self._add_dsp(name.replace("\\", ""), settings)

    def _add_dsp(self, cell: str, settings: Mapping[str, int]) -> None:
        inside = f"{cell}/inside"
        self._launches[inside] = _THROUGH
        self._setups[inside] = 0
        for port in "ABCD":
            for bit in range(16) if not settings[f"{port}_REG"] else ():
                self._arcs[inside][f"{cell}/{port}_{bit}"] = _THROUGH
        for half, bits in (("BOT", range(16)), ("TOP", range(16, 32))):
            for pin in (f"{cell}/O_{bit}" for bit in bits):
                if settings[f"{half}OUTPUT_SELECT"] == 1:  # the accumulator's register
                    self._launches[pin] = _FROM_REGISTER
                else:
                    self._arcs[pin][inside] = 0

    def longest(self) -> int:
        """From a register to a register, with the set-up time. Paths at the pins do not count."""
        arrivals = dict(self._launches)
        for pin in TopologicalSorter(self._arcs).static_order():
            for source, delay in self._arcs.get(pin, {}).items():
                if source in arrivals:
                    arrivals[pin] = max(arrivals.get(pin, 0), arrivals[source] + delay)
        return max(arrivals[pin] + setup for pin, setup in self._setups.items() if pin in arrivals)
